package agentkernel

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// linger is how long an unused subscription is kept at least, for the session's next turn.
const linger = 5 * time.Second

type subscription struct {
	link      *link
	sessionID string
	// settled is closed once the kernel has first answered, with err if it refused.
	settled chan struct{}
	err     error
	// seq is the session's newest event. It is behind unless the subscription stands on the present socket.
	seq      int64
	standing bool
	holders  int
	feeds    map[*feed]bool
	// While a run that this connection started goes on, only the subscription keeps it from being made the executor
	// of other clients' tools.
	runs         map[string]bool
	recentlyUsed bool
}

// release takes the lock.
func (s *subscription) release() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.holders--
	s.recentlyUsed = true
}

// subscriptions starts and ends them in batches, since the kernel orders each such command with all others.
type subscriptions struct {
	link     *link
	sessions map[string]*subscription
	// wanted wait for the next batch, and asked are those of the batch that is unanswered.
	wanted, asked map[string]*subscription
	leaving       bool
}

func newSubscriptions(l *link) *subscriptions {
	return &subscriptions{link: l, sessions: map[string]*subscription{}, wanted: map[string]*subscription{}}
}

// hold keeps the session subscribed, across reconnects, until the subscription is released.
func (all *subscriptions) hold(ctx context.Context, sessionID string) (*subscription, error) {
	all.link.mu.Lock()
	s := all.sessions[sessionID]
	if s == nil {
		s = &subscription{link: all.link, sessionID: sessionID, settled: make(chan struct{})}
		s.feeds, s.runs = map[*feed]bool{}, map[string]bool{}
		all.sessions[sessionID], all.wanted[sessionID] = s, s
		all.askForWanted()
	}
	s.holders++
	all.link.mu.Unlock()
	select {
	case <-ctx.Done():
		s.release()
		return nil, ctx.Err()
	case <-s.settled:
		return s, s.err
	}
}

func (all *subscriptions) askForWanted() {
	// One command at a time: an unsubscribe that is refused and sent again must not overtake a subscribe.
	if all.asked != nil || all.leaving || len(all.wanted) == 0 {
		return
	}
	batch := all.wanted
	all.asked, all.wanted = batch, map[string]*subscription{}
	all.subscribe(batch, repeat, func(err error) {
		for id, s := range batch {
			if s.err, s.recentlyUsed = err, true; err != nil {
				delete(all.sessions, id)
			}
			close(s.settled)
		}
		all.asked = nil
		all.askForWanted()
	})
}

func (all *subscriptions) subscribe(batch map[string]*subscription, persistence persistence, done func(error)) {
	payload := protocol.Subscribe{SessionIDs: slices.Collect(maps.Keys(batch)), Mode: "add", Observe: true}
	r := all.link.newRequest("events.subscribe", "", payload, persistence)
	all.link.submit(r, func(answer json.RawMessage, err error) {
		var subscribed protocol.Subscribed
		if err == nil {
			err = json.Unmarshal(answer, &subscribed)
		}
		if err == nil {
			for id, s := range batch {
				s.seq, s.standing = subscribed.CurrentSeqBySession[id], true
				// If the kernel refused it at first, a feed may have read the log before the subscription stood.
				for f := range s.feeds {
					f.interrupt()
				}
			}
		}
		done(err)
	})
}

func (all *subscriptions) isSettled(id string) bool {
	return all.wanted[id] == nil && all.asked[id] == nil
}

func (all *subscriptions) sweepEvery(ctx context.Context, interval time.Duration) {
	for sleep(ctx, interval) == nil {
		all.link.mu.Lock()
		all.sweep()
		all.link.mu.Unlock()
	}
}

func (all *subscriptions) sweep() {
	if all.leaving {
		return
	}
	var idle []string
	for id, s := range all.sessions {
		if all.isSettled(id) && s.holders == 0 && len(s.runs) == 0 && !s.recentlyUsed {
			idle = append(idle, id)
			delete(all.sessions, id)
		}
		s.recentlyUsed = false
	}
	if len(idle) > 0 && all.link.socket != nil {
		all.leaving = true
		r := all.link.newRequest("events.unsubscribe", "", protocol.Unsubscribe{SessionIDs: idle}, thisSocket)
		all.link.submit(r, func(json.RawMessage, error) {
			all.leaving = false
			all.askForWanted()
		})
	}
}

func (all *subscriptions) connected() {
	batch := maps.Clone(all.sessions)
	maps.DeleteFunc(batch, func(id string, _ *subscription) bool { return !all.isSettled(id) })
	if len(batch) == 0 {
		return
	}
	socket := all.link.socket
	all.subscribe(batch, thisSocket, func(err error) {
		if err != nil && !hasCode(err, CodeConnectionLost, CodeClosed) {
			all.link.log.Error("The subscriptions could not be restored; reconnecting.", "error", err)
			go socket.conn.CloseNow()
		}
	})
}

func (all *subscriptions) disconnected() {
	for _, s := range all.sessions {
		s.standing = false
		clear(s.runs)
		for f := range s.feeds {
			f.interrupt()
		}
	}
}

func (all *subscriptions) received(event *frame) {
	s := all.sessions[event.SessionID]
	// Before it stands, an event comes only to the executor, and says nothing of those before it.
	if s == nil || !s.standing {
		return
	}
	s.seq = max(s.seq, event.Seq)
	if opensRun(event.EventType) {
		s.runs[event.RunID] = true
	} else if endsRun(event.EventType) {
		delete(s.runs, event.RunID)
	}
	for f := range s.feeds {
		f.push(event)
	}
}
