package agentkernel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const maxReasonLength = 4096

// Hook screens text before the kernel stores it. An agent or a session chooses its hooks by name.
type Hook struct {
	Name string
	// Handler returns the text to use: the request's Text to allow it, or another string to replace it. To block the
	// text, return the error of [Block]. Any other error or a panic also blocks it. The context is cancelled when the
	// kernel no longer waits for the answer.
	Handler func(ctx context.Context, request HookRequest) (string, error)
	// Timeout is how long the kernel waits for each answer. It defaults to 10 seconds.
	Timeout time.Duration
}

// HookRequest is a text to screen, and where it comes from.
type HookRequest struct {
	protocol.HookRequest
	SessionID string
	// RunID is empty if the text has no run yet.
	RunID string
}

// Block returns the error with which a hook blocks a text. The reason is stored, and shown to the sender or the model,
// so it must not quote the text.
func Block(reason string) error { return blocked{reason} }

type blocked struct{ reason string }

func (b blocked) Error() string { return "agentkernel: blocked: " + b.reason }

// RegisterHook serves a hook for all of the tenant's sessions. Clients that register the same name form a pool.
func (c *Client) RegisterHook(ctx context.Context, hook Hook) error { return c.hooks.add(ctx, hook) }

// UnregisterHook stops serving a hook. Requests in flight are answered.
func (c *Client) UnregisterHook(ctx context.Context, name string) error {
	return c.hooks.remove(ctx, name)
}

// verdict is a [protocol.HookResult] whose replacement may be empty.
type verdict struct {
	HookID string  `json:"hook_id"`
	Action string  `json:"action"`
	Text   *string `json:"text,omitzero"`
	Reason string  `json:"reason,omitzero"`
}

// The kernel stores the reason, and an error's message may quote the text.
var hookFailed = verdict{Action: "block", Reason: "The hook failed; see the log of its process."}

type hookEntry struct {
	Hook
	// A withdrawn hook is not registered again, but still answers requests that the kernel has already sent.
	withdrawn bool
}

// hooks has the hooks that this client serves. They run outside the executor, so busy tools never delay them.
type hooks struct {
	connection *connection
	entries    map[string]*hookEntry
	// awaited cancels each request whose handler is running, by the request's id.
	awaited map[string]context.CancelFunc
}

func newHooks(conn *connection) *hooks {
	return &hooks{connection: conn, entries: map[string]*hookEntry{}, awaited: map[string]context.CancelFunc{}}
}

func (h *hooks) add(ctx context.Context, hook Hook) error {
	if hook.Handler == nil {
		return errorf(CodeInvalidRequest, "The hook %q has no Handler; give it one.", hook.Name)
	}
	if hook.Timeout != 0 && hook.Timeout < time.Millisecond {
		return errorf(CodeInvalidRequest, "The hook's Timeout is %v; give a millisecond or more.", hook.Timeout)
	}
	added, responded := &hookEntry{Hook: hook}, make(chan error, 1)
	h.connection.mu.Lock()
	before := h.entries[hook.Name]
	h.entries[hook.Name] = added
	h.register(added, retryUntilTimeout, func(_ json.RawMessage, err error) {
		if err != nil && h.entries[hook.Name] == added {
			if added.withdrawn = true; before != nil {
				h.entries[hook.Name] = before
			}
		}
		responded <- err
	})
	h.connection.mu.Unlock()
	return waitFor(ctx, responded)
}

func (h *hooks) register(e *hookEntry, policy retryPolicy, done func(json.RawMessage, error)) {
	payload := protocol.HookRegister{Name: e.Name, TimeoutMS: e.Timeout.Milliseconds()}
	request := h.connection.newRequest("hook.register", "", payload, policy)
	request.obsolete = func() bool { return e.withdrawn || h.entries[e.Name] != e }
	h.connection.submit(request, done)
}

func (h *hooks) remove(ctx context.Context, name string) error {
	request := h.connection.newRequest("hook.unregister", "", protocol.HookUnregister{Name: name}, retryUntilTimeout)
	responded := make(chan error, 1)
	h.connection.mu.Lock()
	if e := h.entries[name]; e != nil {
		e.withdrawn = true
	}
	h.connection.submit(request, func(_ json.RawMessage, err error) { responded <- err })
	h.connection.mu.Unlock()
	return waitFor(ctx, responded)
}

func (h *hooks) connected() {
	for name, e := range h.entries {
		h.register(e, retryOnThisSocket, func(_ json.RawMessage, err error) {
			if err != nil && !hasCode(err, CodeConnectionLost, CodeClosed) {
				h.connection.log.Error("A hook could not be registered again.", "hook", name, "error", err)
			}
		})
	}
}

// disconnected cancels the handlers, because only the socket that got a request can answer it. The kernel asks again.
func (h *hooks) disconnected() {
	for _, cancel := range h.awaited {
		cancel()
	}
}

func (h *hooks) received(event *frame) {
	if event.EventType != protocol.EventHookRequest {
		return
	}
	request := HookRequest{SessionID: event.SessionID, RunID: event.RunID}
	if err := decode(event.Payload, &request.HookRequest); err != nil {
		h.connection.log.Error("A hook's request cannot be read.", "error", err)
		return
	}
	e := h.entries[request.Name]
	if e == nil {
		h.answer(request, hookFailed)
		return
	}
	ctx, cancel := context.WithTimeout(h.connection.lifetime, time.Duration(request.TimeoutMS)*time.Millisecond)
	h.awaited[request.HookID] = cancel
	go h.serve(ctx, e.Hook, request)
}

// serve answers in a deferred call, so that a panic or runtime.Goexit in the handler blocks the text.
func (h *hooks) serve(ctx context.Context, hook Hook, request HookRequest) {
	result := hookFailed
	defer func() {
		if reason := recover(); reason != nil {
			h.connection.log.Error("A hook panicked.", "hook", hook.Name, "panic", reason, "stack", string(debug.Stack()))
		}
		h.connection.mu.Lock()
		defer h.connection.mu.Unlock()
		if ctx.Err() == nil {
			h.answer(request, result)
		}
		if cancel := h.awaited[request.HookID]; cancel != nil {
			cancel()
			delete(h.awaited, request.HookID)
		}
	}()
	text, err := hook.Handler(ctx, request)
	switch block, isBlocked := errors.AsType[blocked](err); {
	case isBlocked:
		result = verdict{Action: "block", Reason: fmt.Sprintf("%.*s", maxReasonLength, block.reason)}
	case err == nil && text == request.Text:
		result = verdict{Action: "allow"}
	case err == nil:
		result = verdict{Action: "replace", Text: &text}
	case ctx.Err() == nil:
		h.connection.log.Error("A hook failed, so the text was blocked.", "hook", hook.Name, "error", err)
	}
}

func (h *hooks) answer(request HookRequest, result verdict) {
	payload := result
	payload.HookID = request.HookID
	r := h.connection.newRequest("hook.result", "", payload, retryOnThisSocket)
	h.connection.submit(r, func(_ json.RawMessage, err error) {
		if err == nil || hasCode(err, CodeConnectionLost, CodeClosed) {
			return
		}
		h.connection.log.Error("A hook's answer was refused.", "hook", request.Name, "error", err)
		if result != hookFailed && hasCode(err, CodeInvalidRequest, CodeLimitExceeded) {
			h.answer(request, hookFailed)
		}
	})
}
