package agentkernel

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// idleTimeout is the minimum time that an unused subscription is kept, in case the session is used again.
const idleTimeout = 5 * time.Second

type subscription struct {
	connection *connection
	sessionID  string
	// ready is closed when the kernel first responds. err is set if the kernel rejected the subscription.
	ready chan struct{}
	err   error
	// seq is the session's newest sequence number. It may be stale unless the subscription is active on this socket.
	seq      int64
	active   bool
	refCount int
	readers  map[*eventReader]bool
	// runs has the runs in progress. The subscription is kept until they end, or this connection could become their
	// fallback executor.
	runs         map[string]bool
	recentlyUsed bool
}

// release takes the lock.
func (s *subscription) release() {
	s.connection.mu.Lock()
	defer s.connection.mu.Unlock()
	s.refCount--
	s.recentlyUsed = true
}

// subscriptions subscribes and unsubscribes in batches, because the kernel runs each such command in order with all
// others.
type subscriptions struct {
	connection *connection
	sessions   map[string]*subscription
	// queued is the next batch, and inFlight is the batch that awaits a response.
	queued, inFlight map[string]*subscription
	unsubscribing    bool
}

func newSubscriptions(conn *connection) *subscriptions {
	return &subscriptions{connection: conn, sessions: map[string]*subscription{}, queued: map[string]*subscription{}}
}

// acquire keeps the session subscribed, across reconnects, until the subscription is released.
func (subs *subscriptions) acquire(ctx context.Context, sessionID string) (*subscription, error) {
	subs.connection.mu.Lock()
	s := subs.sessions[sessionID]
	if s == nil {
		s = &subscription{connection: subs.connection, sessionID: sessionID, ready: make(chan struct{})}
		s.readers, s.runs = map[*eventReader]bool{}, map[string]bool{}
		subs.sessions[sessionID], subs.queued[sessionID] = s, s
		subs.sendNextBatch()
	}
	s.refCount++
	subs.connection.mu.Unlock()
	select {
	case <-ctx.Done():
		s.release()
		return nil, ctx.Err()
	case <-s.ready:
		return s, s.err
	}
}

func (subs *subscriptions) sendNextBatch() {
	// Send one command at a time, so that a retried unsubscribe cannot arrive after a newer subscribe.
	if subs.inFlight != nil || subs.unsubscribing || len(subs.queued) == 0 {
		return
	}
	batch := subs.queued
	subs.inFlight, subs.queued = batch, map[string]*subscription{}
	subs.subscribe(batch, retryUntilTimeout, func(err error) {
		for id, s := range batch {
			if s.err, s.recentlyUsed = err, true; err != nil {
				delete(subs.sessions, id)
			}
			close(s.ready)
		}
		subs.inFlight = nil
		subs.sendNextBatch()
	})
}

func (subs *subscriptions) subscribe(batch map[string]*subscription, policy retryPolicy, done func(error)) {
	payload := protocol.Subscribe{SessionIDs: slices.Collect(maps.Keys(batch)), Mode: "add", Observe: true}
	r := subs.connection.newRequest("events.subscribe", "", payload, policy)
	subs.connection.submit(r, func(response json.RawMessage, err error) {
		var subscribed protocol.Subscribed
		if err == nil {
			err = json.Unmarshal(response, &subscribed)
		}
		if err == nil {
			for id, s := range batch {
				s.seq, s.active = subscribed.CurrentSeqBySession[id], true
				// If the subscribe was retried, a reader may have fetched the log before the subscription was active.
				for reader := range s.readers {
					reader.markGap()
				}
			}
		}
		done(err)
	})
}

func (subs *subscriptions) isReady(id string) bool {
	return subs.queued[id] == nil && subs.inFlight[id] == nil
}

func (subs *subscriptions) unsubscribeIdleEvery(ctx context.Context, interval time.Duration) {
	for sleep(ctx, interval) == nil {
		subs.connection.mu.Lock()
		subs.unsubscribeIdle()
		subs.connection.mu.Unlock()
	}
}

func (subs *subscriptions) unsubscribeIdle() {
	if subs.unsubscribing {
		return
	}
	var idle []string
	for id, s := range subs.sessions {
		if subs.isReady(id) && s.refCount == 0 && len(s.runs) == 0 && !s.recentlyUsed {
			idle = append(idle, id)
			delete(subs.sessions, id)
		}
		s.recentlyUsed = false
	}
	if len(idle) > 0 && subs.connection.socket != nil {
		subs.unsubscribing = true
		r := subs.connection.newRequest("events.unsubscribe", "", protocol.Unsubscribe{SessionIDs: idle}, retryOnThisSocket)
		subs.connection.submit(r, func(json.RawMessage, error) {
			subs.unsubscribing = false
			subs.sendNextBatch()
		})
	}
}

func (subs *subscriptions) connected() {
	batch := maps.Clone(subs.sessions)
	maps.DeleteFunc(batch, func(id string, _ *subscription) bool { return !subs.isReady(id) })
	if len(batch) == 0 {
		return
	}
	socket := subs.connection.socket
	subs.subscribe(batch, retryOnThisSocket, func(err error) {
		if err != nil && !hasCode(err, CodeConnectionLost, CodeClosed) {
			subs.connection.log.Error("The subscriptions could not be restored; reconnecting.", "error", err)
			go socket.conn.CloseNow()
		}
	})
}

func (subs *subscriptions) disconnected() {
	for _, s := range subs.sessions {
		s.active = false
		clear(s.runs)
		for reader := range s.readers {
			reader.markGap()
		}
	}
}

func (subs *subscriptions) received(event *frame) {
	// A hook's request is not one of the session's events, and its text is not screened yet.
	if event.EventType == protocol.EventHookRequest {
		return
	}
	s := subs.sessions[event.SessionID]
	// Until the subscription is active, only events for the executor arrive, and earlier events may be missing.
	if s == nil || !s.active {
		return
	}
	s.seq = max(s.seq, event.Seq)
	if startsRun(event.EventType) {
		s.runs[event.RunID] = true
	} else if endsRun(event.EventType) {
		delete(s.runs, event.RunID)
	}
	for reader := range s.readers {
		reader.push(event)
	}
}
