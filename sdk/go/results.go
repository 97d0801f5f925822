package agentkernel

import (
	"context"

	"agentkernel.internal/agentkernel/protocol"
)

// sendResult sends a tool call's result, and sends it again while no hook can screen it. It reports false if the call
// was settled without this result. It takes the lock.
func (c *connection) sendResult(ctx context.Context, result protocol.CallResult, policy retryPolicy) (bool, error) {
	for failures := 0; ; failures++ {
		var response struct{ Accepted bool }
		err := c.roundTrip(ctx, c.newRequest("tool.execute.result", "", result, policy), &response)
		if !hasCode(err, CodeHookUnavailable) {
			return response.Accepted, err
		}
		if failures == 0 {
			c.log.Warn("A tool's result waits for a hook.", "call_id", result.CallID, "error", err)
		}
		if err := sleep(ctx, backoff(failures)); err != nil {
			return false, err
		}
		// A late result is screened too, so the kernel would go on refusing it.
		var status protocol.CallStatus
		query := c.newRequest("tool.call.status", "", map[string]string{"call_id": result.CallID}, policy)
		if err := c.roundTrip(ctx, query, &status); err != nil || status.State == "settled" {
			return false, err
		}
	}
}
