package agentkernel

import (
	"context"
	"slices"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	pageSize        = 500
	mostQueued      = 2000
	mostQueuedBytes = 4 << 20
)

// feed gives one reader a session's events, each once and in order. It holds a cursor and a short queue of live
// events. When that queue has a hole, because the socket dropped or the reader fell behind, the feed reads the
// kernel's log from its cursor. So no reader can stall the socket or make the client grow.
//
// Only push and interrupt expect the lock to be held.
type feed struct {
	*subscription
	news chan struct{}

	// These are the reader's own.
	cursor          int64
	page            []*frame
	pulling, pulled bool

	// These are under the lock. With hasHole, events are missing after those in live.
	live      []*frame
	liveBytes int
	hasHole   bool
}

// openFeed gives a feed of all that happens from now on.
func (all *subscriptions) openFeed(ctx context.Context, sessionID string) (*feed, error) {
	s, err := all.hold(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	all.link.mu.Lock()
	defer all.link.mu.Unlock()
	f := &feed{subscription: s, news: make(chan struct{}, 1), cursor: s.seq, hasHole: !s.standing}
	s.feeds[f] = true
	return f, nil
}

func (f *feed) close() {
	f.link.mu.Lock()
	delete(f.feeds, f)
	f.link.mu.Unlock()
	f.release()
}

func (f *feed) push(event *frame) {
	f.hasHole = f.hasHole || len(f.live) >= mostQueued || f.liveBytes >= mostQueuedBytes
	if !f.hasHole {
		f.live = append(f.live, event)
		f.liveBytes += len(event.Payload)
	}
	signal(f.news)
}

func (f *feed) interrupt() {
	f.hasHole = true
	signal(f.news)
}

func (f *feed) rewind(cursor int64) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	f.cursor, f.live, f.liveBytes = cursor, nil, 0
	f.interrupt()
}

func (f *feed) isDrained() bool {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	return f.standing && len(f.live) == 0 && !f.hasHole
}

func (f *feed) hasQueued(wanted func(*frame) bool) bool {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	return slices.ContainsFunc(f.live, wanted)
}

func (f *feed) pull(ctx context.Context, sinceSeq int64) (events []*frame, hasMore bool, err error) {
	var page struct {
		Events  []*frame `json:"events"`
		HasMore bool     `json:"has_more"`
	}
	payload := protocol.Pull{SinceSeq: sinceSeq, Limit: pageSize}
	err = f.link.ask(ctx, f.link.newRequest("events.pull", f.sessionID, payload, repeat), &page)
	return page.Events, page.HasMore, err
}

// next gives nil each time that it has caught up from the log.
func (f *feed) next(ctx context.Context) (event *frame, err error) {
	for ctx.Err() == nil {
		switch {
		case len(f.page) > 0:
			event = shift(&f.page)
		case f.pulling:
			if f.page, f.pulling, err = f.pull(ctx, f.cursor); err != nil {
				return nil, err
			}
			f.pulled = true
		case f.pulled:
			f.pulled = false
			return nil, nil
		default:
			if event = f.nextLive(); event == nil && !f.pulling {
				select {
				case <-f.news:
				case <-ctx.Done():
				}
			}
		}
		if event != nil && event.Seq > f.cursor {
			f.cursor = event.Seq
			return event, nil
		}
	}
	return nil, ctx.Err()
}

func (f *feed) nextLive() *frame {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	if len(f.live) > 0 {
		f.liveBytes -= len(f.live[0].Payload)
		return shift(&f.live)
	}
	// Live events are kept from before the log is read, so the two overlap and leave no seam.
	f.pulling, f.hasHole = f.hasHole, false
	return nil
}
