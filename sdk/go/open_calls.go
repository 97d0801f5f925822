package agentkernel

import (
	"context"
	"fmt"
	"iter"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// ErrDetach is not a failure. A handler returns it as its error to end, but leave the call open until any client sends
// the result with [Client.Answer].
var ErrDetach = DetachFor(0)

// DetachFor is like [ErrDetach], but the call's outcome is unknown if no result comes in time. Zero means no limit.
func DetachFor(timeout time.Duration) error {
	if timeout != 0 && timeout < time.Millisecond {
		return fmt.Errorf("the timeout of DetachFor is %v; give a millisecond or more", timeout)
	}
	return detachment{timeout}
}

type detachment struct{ timeout time.Duration }

func (detachment) Error() string { return "agentkernel: the call is detached" }

// Is makes every detachment match [ErrDetach].
func (detachment) Is(target error) bool { return target == detachment{} }

// OpenCalls yields the tenant's open tool calls, oldest first. The query's Limit is the size of each page that is
// fetched. An error is always the last item.
func (c *Client) OpenCalls(ctx context.Context, query protocol.CallQuery) iter.Seq2[protocol.OpenCall, error] {
	return openCalls(ctx, c, query)
}

// OpenCalls is like [Client.OpenCalls], for this session.
func (s *Session) OpenCalls(ctx context.Context, query protocol.CallQuery) iter.Seq2[protocol.OpenCall, error] {
	return openCalls(ctx, s, query)
}

func openCalls(ctx context.Context, from caller, first protocol.CallQuery) iter.Seq2[protocol.OpenCall, error] {
	return func(yield func(protocol.OpenCall, error) bool) {
		for query := first; ; {
			page, err := typed[protocol.CallList](ctx, from, "tool.call.list", query)
			if err != nil {
				yield(protocol.OpenCall{}, err)
				return
			}
			for _, call := range page.Calls {
				if !yield(call, nil) {
					return
				}
			}
			if query.Cursor = page.NextCursor; !page.HasMore {
				return
			}
		}
	}
}

// Answer sends an open call's result, which is any value that a handler may return. It reports false if the call
// already has a result.
func (c *Client) Answer(ctx context.Context, callID string, result any) (bool, error) {
	payload, err := resultOf(result)
	if err != nil {
		return false, errorf(CodeInvalidRequest, "The result is not JSON (%w); convert it.", err)
	}
	payload.CallID = callID
	return c.connection.sendResult(ctx, payload, retryUntilTimeout)
}
