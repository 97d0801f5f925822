package agentkernel

import (
	"context"
	"slices"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	pageSize            = 500
	maxQueuedEvents     = 2000
	maxQueuedEventBytes = 4 << 20
)

// eventReader reads a session's events exactly once and in order. It has a cursor and a bounded queue of live events.
// If the socket drops or the queue fills, the queue has a gap, and the reader fetches the kernel's event log from its
// cursor. A slow consumer therefore cannot stall the socket or use unbounded memory.
//
// Only push and markGap expect the caller to hold the lock.
type eventReader struct {
	*subscription
	wakeup chan struct{}

	// Only the consuming goroutine uses these fields.
	cursor          int64
	page            []*frame
	pulling, pulled bool

	// The lock guards these fields. If hasGap is set, events are missing after those in live.
	live      []*frame
	liveBytes int
	hasGap    bool
}

// openReader returns a reader of the session's events from now on.
func (subs *subscriptions) openReader(ctx context.Context, sessionID string) (*eventReader, error) {
	s, err := subs.acquire(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	subs.connection.mu.Lock()
	defer subs.connection.mu.Unlock()
	r := &eventReader{subscription: s, wakeup: make(chan struct{}, 1), cursor: s.seq, hasGap: !s.active}
	s.readers[r] = true
	return r, nil
}

func (r *eventReader) close() {
	r.connection.mu.Lock()
	delete(r.readers, r)
	r.connection.mu.Unlock()
	r.release()
}

func (r *eventReader) push(event *frame) {
	r.hasGap = r.hasGap || len(r.live) >= maxQueuedEvents || r.liveBytes >= maxQueuedEventBytes
	if !r.hasGap {
		r.live = append(r.live, event)
		r.liveBytes += len(event.Payload)
	}
	signal(r.wakeup)
}

func (r *eventReader) markGap() {
	r.hasGap = true
	signal(r.wakeup)
}

func (r *eventReader) seek(cursor int64) {
	r.connection.mu.Lock()
	defer r.connection.mu.Unlock()
	r.cursor, r.live, r.liveBytes = cursor, nil, 0
	r.markGap()
}

func (r *eventReader) isDrained() bool {
	r.connection.mu.Lock()
	defer r.connection.mu.Unlock()
	return r.active && len(r.live) == 0 && !r.hasGap
}

func (r *eventReader) hasQueued(wanted func(*frame) bool) bool {
	r.connection.mu.Lock()
	defer r.connection.mu.Unlock()
	return slices.ContainsFunc(r.live, wanted)
}

func (r *eventReader) pull(ctx context.Context, sinceSeq int64) (events []*frame, hasMore bool, err error) {
	var page struct {
		Events  []*frame `json:"events"`
		HasMore bool     `json:"has_more"`
	}
	payload := protocol.Pull{SinceSeq: sinceSeq, Limit: pageSize}
	err = r.connection.roundTrip(ctx, r.connection.newRequest("events.pull", r.sessionID, payload, retryUntilTimeout), &page)
	return page.Events, page.HasMore, err
}

// next returns the next event, or nil after catching up from the event log.
func (r *eventReader) next(ctx context.Context) (event *frame, err error) {
	for ctx.Err() == nil {
		switch {
		case len(r.page) > 0:
			event = shift(&r.page)
		case r.pulling:
			if r.page, r.pulling, err = r.pull(ctx, r.cursor); err != nil {
				return nil, err
			}
			r.pulled = true
		case r.pulled:
			r.pulled = false
			return nil, nil
		default:
			if event = r.nextLive(); event == nil && !r.pulling {
				select {
				case <-r.wakeup:
				case <-ctx.Done():
				}
			}
		}
		if event != nil && event.Seq > r.cursor {
			r.cursor = event.Seq
			return event, nil
		}
	}
	return nil, ctx.Err()
}

func (r *eventReader) nextLive() *frame {
	r.connection.mu.Lock()
	defer r.connection.mu.Unlock()
	if len(r.live) > 0 {
		r.liveBytes -= len(r.live[0].Payload)
		return shift(&r.live)
	}
	// Resume queueing live events before fetching the log, so that the two overlap and no event is missed.
	r.pulling, r.hasGap = r.hasGap, false
	return nil
}
