package agentkernel

import (
	"context"
	"iter"

	"agentkernel.internal/agentkernel/protocol"
)

// FeedNow is the cursor for [Client.Feed] that skips all items from before the loop starts.
const FeedNow = "now"

const feedWaitMS = 30_000

// Feed yields the tenant's run endings and pauses, approvals and detached calls, and waits for more. The cursor is an
// item's Cursor, [FeedNow], or empty for the oldest item that is kept. A reconnect skips and repeats no item. An error
// is always the last item, and has [CodeConflict] if the cursor has expired.
func (c *Client) Feed(ctx context.Context, cursor string) iter.Seq2[protocol.FeedItem, error] {
	return func(yield func(protocol.FeedItem, error) bool) {
		for query := (protocol.FeedQuery{Cursor: cursor}); ; {
			// A long poll from "now" that is sent again after a reconnect would skip the items of the outage.
			if query.Cursor != FeedNow {
				query.WaitMS = feedWaitMS
			}
			page, err := c.FeedPull(ctx, query)
			if err != nil {
				yield(protocol.FeedItem{}, err)
				return
			}
			for _, item := range page.Items {
				if ctx.Err() != nil {
					yield(protocol.FeedItem{}, ctx.Err())
					return
				}
				if !yield(item, nil) {
					return
				}
			}
			query.Cursor = page.NextCursor
		}
	}
}
