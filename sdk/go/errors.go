package agentkernel

import (
	"encoding/json"
	"errors"
	"fmt"

	"agentkernel.internal/agentkernel/protocol"
)

// Code says what kind of failure an [Error] is. It is an error itself, so errors.Is(err, CodeSessionBusy) works.
type Code string

// The SDK's own codes.
const (
	// CodeUnreachable means that no kernel answers.
	CodeUnreachable Code = "unreachable"
	// CodeUnauthorized means that the token is missing, wrong or revoked.
	CodeUnauthorized Code = "unauthorized"
	// CodeConnectionLost means that a command which is not safe to repeat may or may not have taken effect.
	CodeConnectionLost Code = "connection_lost"
	// CodeClosed means that the client was closed.
	CodeClosed Code = "closed"
)

func (c Code) Error() string { return string(c) }

// Error is a rejected command, a failed run, or an unreachable kernel.
type Error struct {
	Code Code
	// Message says what went wrong and how to fix it.
	Message   string
	Retryable bool
	// RunID is set if a run had started, and Usage is what that run used.
	RunID string
	Usage *protocol.Usage

	cause error
}

func (e *Error) Error() string { return fmt.Sprintf("agentkernel: %s: %s", e.Code, e.Message) }

// Is reports whether target is this error's [Code].
func (e *Error) Is(target error) bool { return target == e.Code }

func (e *Error) Unwrap() error { return e.cause }

func errorf(code Code, format string, args ...any) *Error {
	wrapped := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: wrapped.Error(), Retryable: code == CodeUnreachable, cause: errors.Unwrap(wrapped)}
}

func errorFromPayload(payload json.RawMessage) *Error {
	var failure protocol.Failure
	if err := json.Unmarshal(payload, &failure); err != nil {
		return errorf(CodeInternal, "The kernel's failure cannot be read (%w); install the SDK that came with it.", err)
	}
	return &Error{
		Code:      Code(failure.Code),
		Message:   failure.Error,
		Retryable: failure.Retryable,
		RunID:     failure.RunID,
		Usage:     failure.Usage,
	}
}

func hasCode(err error, codes ...Code) bool {
	for _, code := range codes {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}
