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
	// registration is encoded once, so that the caller may go on to change what it was made of.
	registration json.RawMessage
	// A withdrawn tool is not registered again, but serves the calls that are already on their way.
	withdrawn bool
}

// registry has the tools that this client serves. Each new socket is told of them again.
type registry struct {
	link *link
	// tools is by session id, which is empty for shared tools, and then by name.
	tools   map[string]map[string]*entry
	closing bool
}

func newRegistry(l *link) *registry { return &registry{link: l, tools: map[string]map[string]*entry{}} }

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
	added, answered := &entry{tool: tool, registration: registration}, make(chan error, 1)
	request := r.link.newRequest("tool.register", sessionID, added.registration, repeat)
	request.obsolete = func() bool { return added.withdrawn }
	r.link.mu.Lock()
	if r.closing {
		r.link.mu.Unlock()
		return errorf(CodeClosed, "This client is closed; connect again.")
	}
	before := r.tools[sessionID][tool.Name]
	r.set(sessionID, tool.Name, added)
	r.link.submit(request, func(_ json.RawMessage, err error) {
		if err != nil && r.tools[sessionID][tool.Name] == added {
			r.set(sessionID, tool.Name, before)
		}
		answered <- err
	})
	r.link.mu.Unlock()
	return waitFor(ctx, answered)
}

func (r *registry) remove(ctx context.Context, sessionID, name string) error {
	answered := make(chan error, 1)
	r.link.mu.Lock()
	removed := r.tools[sessionID][name]
	if removed != nil {
		removed.withdrawn = true
	}
	r.unregister(sessionID, name, repeat, func(_ json.RawMessage, err error) {
		if r.tools[sessionID][name] == removed {
			r.set(sessionID, name, nil)
		}
		answered <- err
	})
	r.link.mu.Unlock()
	return waitFor(ctx, answered)
}

// waitFor leaves the command standing if the context ends, so that the kernel and the registry come to agree.
func waitFor(ctx context.Context, answered chan error) error {
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *registry) unregister(sessionID, name string, persistence persistence, done func(json.RawMessage, error)) {
	r.link.submit(r.link.newRequest("tool.unregister", sessionID, protocol.ToolChoice{ToolName: name}, persistence), done)
}

// withdrawAll gives a channel that is closed once the kernel knows. A session's tools stay registered, so that
// their calls wait for the next process.
func (r *registry) withdrawAll() <-chan struct{} {
	r.closing = true
	withdrawn, waiting := make(chan struct{}), 1
	answered := func(json.RawMessage, error) {
		if waiting--; waiting == 0 {
			close(withdrawn)
		}
	}
	for sessionID, tools := range r.tools {
		for name, e := range tools {
			if sessionID == "" && !e.withdrawn && r.link.socket != nil {
				waiting++
				r.unregister("", name, thisSocket, answered)
			}
			e.withdrawn = true
		}
	}
	answered(nil, nil)
	return withdrawn
}

func (r *registry) connected() {
	for sessionID, tools := range r.tools {
		for name, e := range tools {
			request := r.link.newRequest("tool.register", sessionID, e.registration, thisSocket)
			request.obsolete = func() bool { return e.withdrawn || r.tools[sessionID][name] != e }
			r.link.submit(request, func(_ json.RawMessage, err error) {
				if err != nil && !hasCode(err, CodeConnectionLost, CodeClosed) {
					r.link.log.Error("A tool could not be registered again.", "tool", name, "error", err)
				}
			})
		}
	}
}

func (r *registry) received(event *frame) {
	if event.EventType == protocol.EventSessionDeleted {
		r.forget(event.SessionID)
	}
}
