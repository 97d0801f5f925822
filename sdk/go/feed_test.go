package agentkernel

import (
	"context"
	"testing"

	"agentkernel.internal/agentkernel/protocol"
)

func TestTheFeedKeepsItsPlaceAcrossAnOutage(t *testing.T) {
	way := newRelay(t)
	ctx, client := connect(t, Options{URL: way.address})
	_, session := newSession(t)
	read := func(ctx context.Context, cursor string, count int) (items []protocol.FeedItem, err error) {
		for item, err := range client.Feed(ctx, cursor) {
			if item.SessionID == session.id {
				items = append(items, item)
			}
			if err != nil || len(items) == count {
				return items, err
			}
		}
		panic("The feed ended with no error.")
	}
	must(session.Send(ctx, say("say before")))
	before, found := client.connection.lastID.Load(), make(chan []protocol.FeedItem)
	go func() { found <- must(read(ctx, FeedNow, 2)) }()
	// The second request is the long poll.
	eventually(t, func() bool { return client.connection.lastID.Load() >= before+2 })
	way.cut(true)
	runs := []string{must(session.Send(ctx, say("say one"))).RunID, must(session.Send(ctx, say("say two"))).RunID}
	way.cut(false)

	items := <-found
	equal(t, []string{items[0].RunID, items[1].RunID}, runs)
	equal(t, must(read(ctx, items[0].Cursor, 1)), items[1:])
	failsWith(t, errorOf(read(ctx, "999999999", 1)), CodeConflict)
}
