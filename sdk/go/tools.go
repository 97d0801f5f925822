package agentkernel

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// Tool is a function that the model may call. [NewTool] makes one from a typed function.
type Tool struct {
	Name        string
	Description string
	// Schema is any value that marshals to a JSON Schema. The kernel checks input against it. Nil allows any object.
	Schema any
	// Handler runs in a goroutine of its own, and its context ends if the call is cancelled. A string reaches the
	// model as it is, and any other value as JSON. An error or a panic becomes an error result, except
	// [ErrDetach].
	Handler func(ctx context.Context, call *ToolCall) (any, error)
	// External says that the tool has no Handler. Each call waits until any client sends its result with
	// [Client.Answer]. Only a session can have such a tool.
	External bool

	// Timeout is how long a call may run without a result or progress. Zero means no limit.
	Timeout time.Duration
	// Idempotent says that running a call twice is harmless, so the kernel redelivers it until a result arrives.
	// Otherwise each call is claimed first, and runs at most once.
	Idempotent bool
	// Approval is "blocking" or "deferred" if calls need a decision first.
	Approval string
	// ApprovalWhen is a JSON Schema that limits Approval to matching input.
	ApprovalWhen any
	// MaxResultTokens shortens a longer result for the model, which can read the rest. Zero means no limit.
	MaxResultTokens int64
	// Tags and Permissions are labels of your own.
	Tags, Permissions []string

	// schemaErr is reported by Register, so that NewTool returns one value and can be used as an argument.
	schemaErr error
}

// NewTool makes a tool whose schema is [SchemaFor] of In, a struct or a map. Use [CallFrom] to get the [ToolCall].
func NewTool[In, Out any](name, description string, handler func(context.Context, In) (Out, error)) Tool {
	tool := Tool{Name: name, Description: description}
	if schema, err := SchemaFor[In](); err != nil {
		tool.schemaErr = err
	} else if schema.Type != "object" {
		tool.schemaErr = errorf(CodeInvalidRequest, "The input of %q is %T; make it a struct or a map.", name, *new(In))
	} else {
		tool.Schema = schema
	}
	if handler != nil {
		tool.Handler = func(ctx context.Context, call *ToolCall) (any, error) {
			var input In
			if err := call.Decode(&input); err != nil {
				return nil, fmt.Errorf("the tool was not run, because its input is invalid: %w", err)
			}
			return handler(ctx, input)
		}
	}
	return tool
}

// NewExternalTool makes an External tool whose schema is [SchemaFor] of In, a struct or a map.
func NewExternalTool[In any](name, description string) Tool {
	tool := NewTool[In, any](name, description, nil)
	tool.External = true
	return tool
}

func (t *Tool) check() error {
	switch {
	case t.schemaErr != nil && t.Schema == nil:
		return t.schemaErr
	case t.Handler == nil && !t.External:
		return errorf(CodeInvalidRequest, "The tool %q has no Handler; give it one, or set External.", t.Name)
	case t.Handler != nil && t.External:
		return errorf(CodeInvalidRequest, "The tool %q is External and has a Handler; remove one of the two.", t.Name)
	case t.Timeout != 0 && t.Timeout < time.Millisecond:
		return errorf(CodeInvalidRequest, "The Timeout of %q is %v; give a millisecond or more.", t.Name, t.Timeout)
	}
	return nil
}

func (t *Tool) registration() protocol.ToolRegister {
	return protocol.ToolRegister{
		ToolName:        t.Name,
		Description:     t.Description,
		Schema:          t.Schema,
		TimeoutMS:       t.Timeout.Milliseconds(),
		Ack:             !t.Idempotent && !t.External,
		External:        t.External,
		MaxResultTokens: t.MaxResultTokens,
		Idempotent:      t.Idempotent,
		Approval:        t.Approval,
		ApprovalWhen:    t.ApprovalWhen,
		Tags:            t.Tags,
		Permissions:     t.Permissions,
	}
}

// ToolCall is one call of a tool.
type ToolCall struct {
	// ID is the same on every attempt. Use it as an idempotency key for the tool's side effects.
	ID       string `json:"call_id"`
	ToolName string `json:"tool_name"`
	// SessionID is the session that made the call, which may be a child agent's.
	SessionID string          `json:"session_id"`
	RunID     string          `json:"run_id"`
	Input     json.RawMessage `json:"input"`
	Attempt   int             `json:"attempt"`
	// RunMetadata and SessionMetadata are the application's own data, which the model neither sees nor sets.
	RunMetadata     map[string]any `json:"run_metadata"`
	SessionMetadata map[string]any `json:"session_metadata"`
	// Traceparent is W3C trace context for the tool's own spans.
	Traceparent string `json:"traceparent"`

	progress func(any)
}

// Decode reads the input without changing a number, which json.Unmarshal may do. An untyped number becomes a
// json.Number, and a number that a float would round is an error.
func (c *ToolCall) Decode(into any) error { return decodeExact(c.Input, into, "input") }

// Progress sends a progress event and restarts the tool's Timeout. It never blocks. If values come faster than the
// kernel accepts them, only the newest is sent.
func (c *ToolCall) Progress(value any) {
	if c != nil && c.progress != nil {
		c.progress(value)
	}
}

type callKey struct{}

// CallFrom returns the call of a handler's context, or nil.
func CallFrom(ctx context.Context) *ToolCall {
	call, _ := ctx.Value(callKey{}).(*ToolCall)
	return call
}

// WithCall returns a context that carries the call. Use it to test a handler without a kernel.
func WithCall(ctx context.Context, call *ToolCall) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// ToolResult is what a handler returns to include images, or an error with structured content.
type ToolResult struct {
	Content any
	// Images are the bytes of PNG, JPEG, GIF or WebP files.
	Images  [][]byte
	IsError bool
}

func resultOf(value any) (protocol.CallResult, error) {
	result := ToolResult{Content: value}
	if given, ok := value.(ToolResult); ok {
		result = given
	} else if given, ok := value.(*ToolResult); ok && given != nil {
		result = *given
	}
	text, err := asText(result.Content)
	payload := protocol.CallResult{Result: text, IsError: result.IsError}
	for _, image := range result.Images {
		payload.Images = append(payload.Images, base64.StdEncoding.EncodeToString(image))
	}
	return payload, err
}
