package agentkernel

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"agentkernel.internal/agentkernel/protocol"
)

type entry struct {
	tool Tool
	// registration is encoded once, so that the caller may modify the tool's schema and slices afterwards.
	registration json.RawMessage
	// A withdrawn tool is not registered again, but still serves calls that the kernel has already sent.
	withdrawn bool
	// Until the kernel has confirmed it, the first registration is still pending, and may create the session.
	confirmed bool
	// registeredAtSeq is the session's newest event when the kernel confirmed the registration.
	registeredAtSeq int64
}

// registry has the tools that this client serves. They are registered again after each reconnect.
type registry struct {
	connection *connection
	// tools is keyed by session id (empty for shared tools), then by tool name.
	tools   map[string]map[string]*entry
	closing bool
}

func newRegistry(conn *connection) *registry {
	return &registry{connection: conn, tools: map[string]map[string]*entry{}}
}

func (r *registry) names(sessionID string) []string {
	return slices.Collect(maps.Keys(r.tools[sessionID]))
}

func (r *registry) forget(sessionID string) { delete(r.tools, sessionID) }

// set removes the tool if e is nil.
func (r *registry) set(sessionID, name string, e *entry) {
	if r.tools[sessionID] == nil {
		r.tools[sessionID] = map[string]*entry{}
	}
	if r.tools[sessionID][name] = e; e == nil {
		delete(r.tools[sessionID], name)
	}
	if len(r.tools[sessionID]) == 0 {
		r.forget(sessionID)
	}
}

func (r *registry) add(ctx context.Context, sessionID string, tool Tool) error {
	if err := tool.check(); err != nil {
		return err
	}
	registration, err := encode(tool.registration())
	if err != nil {
		return notJSON("tool.register", err)
	}
	added, responded := &entry{tool: tool, registration: registration}, make(chan error, 1)
	request := r.connection.newRequest("tool.register", sessionID, added.registration, retryUntilTimeout)
	request.obsolete = func() bool { return added.withdrawn }
	r.connection.mu.Lock()
	if r.closing {
		r.connection.mu.Unlock()
		return errorf(CodeClosed, "This client is closed; connect again.")
	}
	before := r.tools[sessionID][tool.Name]
	r.set(sessionID, tool.Name, added)
	r.connection.submit(request, func(payload json.RawMessage, err error) {
		var response protocol.ToolRegistered
		added.confirmed = err == nil
		if json.Unmarshal(payload, &response) == nil && response.CurrentSeq != nil {
			added.registeredAtSeq = *response.CurrentSeq
		}
		if err != nil && r.tools[sessionID][tool.Name] == added {
			r.set(sessionID, tool.Name, before)
		}
		responded <- err
	})
	r.connection.mu.Unlock()
	return waitFor(ctx, responded)
}

func (r *registry) remove(ctx context.Context, sessionID, name string) error {
	responded := make(chan error, 1)
	r.connection.mu.Lock()
	removed := r.tools[sessionID][name]
	if removed != nil {
		removed.withdrawn = true
	}
	r.unregister(sessionID, name, retryUntilTimeout, func(_ json.RawMessage, err error) {
		if r.tools[sessionID][name] == removed {
			r.set(sessionID, name, nil)
		}
		responded <- err
	})
	r.connection.mu.Unlock()
	return waitFor(ctx, responded)
}

// waitFor leaves the command pending if the context ends, so that the kernel and the registry still end up agreeing.
func waitFor(ctx context.Context, responded chan error) error {
	select {
	case err := <-responded:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *registry) unregister(sessionID, name string, policy retryPolicy, done func(json.RawMessage, error)) {
	r.connection.submit(r.connection.newRequest("tool.unregister", sessionID, protocol.ToolChoice{ToolName: name}, policy), done)
}

// withdrawAll unregisters the shared tools, and returns a channel that is closed once the kernel has responded. Session
// tools stay registered, so that their calls wait for the next process.
func (r *registry) withdrawAll() <-chan struct{} {
	r.closing = true
	withdrawn, waiting := make(chan struct{}), 1
	responded := func(json.RawMessage, error) {
		if waiting--; waiting == 0 {
			close(withdrawn)
		}
	}
	for sessionID, tools := range r.tools {
		for name, e := range tools {
			if sessionID == "" && !e.withdrawn && r.connection.socket != nil {
				waiting++
				r.unregister("", name, retryOnThisSocket, responded)
			}
			e.withdrawn = true
		}
	}
	responded(nil, nil)
	return withdrawn
}

func (r *registry) connected() {
	for sessionID, tools := range r.tools {
		for name, e := range tools {
			request := r.connection.newRequest("tool.register", sessionID, e.registration, retryOnThisSocket)
			request.obsolete = func() bool { return e.withdrawn || r.tools[sessionID][name] != e }
			request.guardAgainstDelete(e.registeredAtSeq)
			r.connection.submit(request, func(_ json.RawMessage, err error) {
				if hasCode(err, CodeNotFound) {
					if e.confirmed && r.tools[sessionID][name] == e {
						r.set(sessionID, name, nil)
					}
				} else if err != nil && !hasCode(err, CodeConnectionLost, CodeClosed) {
					r.connection.log.Error("A tool could not be registered again.", "tool", name, "error", err)
				}
			})
		}
	}
}

func (r *registry) received(event *frame) {
	if event.EventType != protocol.EventSessionDeleted {
		return
	}
	// A tool that was registered after the delete belongs to a new session with the same id.
	for name, e := range r.tools[event.SessionID] {
		if e.confirmed && e.registeredAtSeq < event.Seq {
			r.set(event.SessionID, name, nil)
		}
	}
}
