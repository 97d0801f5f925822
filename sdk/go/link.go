package agentkernel

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"agentkernel.internal/agentkernel/protocol"
	"github.com/coder/websocket"
)

const (
	pingInterval = 20 * time.Second
	steadyAfter  = time.Second
)

// frame is a response or an event.
type frame struct {
	Type      string          `json:"type"`
	RequestID json.RawMessage `json:"request_id"`
	Success   bool            `json:"success"`
	EventType string          `json:"event_type"`
	SessionID string          `json:"session_id"`
	RunID     string          `json:"run_id"`
	TraceID   string          `json:"trace_id"`
	Timestamp time.Time       `json:"timestamp"`
	Seq       int64           `json:"event_seq"`
	Payload   json.RawMessage `json:"payload"`
}

// A listener is called with the lock held, and must not block.
type listener interface {
	// connected tells of a new socket. What is submitted here goes ahead of all that waited for it.
	connected()
	received(event *frame)
}

type socket struct {
	conn      *websocket.Conn
	stream    *stream
	unwritten []*request
	work      chan struct{}
}

// link carries commands and their responses over as many sockets as it takes.
type link struct {
	address  *address
	retryFor time.Duration
	log      *slog.Logger
	lastID   atomic.Int64
	// life ends when the link has ended for good.
	life context.Context
	stop context.CancelFunc

	// mu guards the rest of the link and all of its listeners, so that each frame changes them in one step.
	// Unexported methods expect it to be held, unless they take a context or say otherwise.
	mu           sync.Mutex
	listeners    []listener
	disconnected func()
	socket       *socket
	hello        protocol.Hello
	unanswered   map[int64]*request
	failure      error
}

func (l *link) open(ctx context.Context, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	for failures := 0; ; failures++ {
		s, hello, err := l.address.dial(ctx)
		if err == nil {
			go l.keep(l.life, l.adopt(s, hello))
			return nil
		}
		if !hasCode(err, CodeUnreachable) || !time.Now().Before(deadline) {
			return err
		}
		if ended := sleep(ctx, backoff(failures)); ended != nil {
			return fmt.Errorf("%w (%w)", err, ended)
		}
	}
}

// adopt takes the lock.
func (l *link) adopt(s *socket, hello protocol.Hello) *socket {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return s
	}
	l.socket, l.hello = s, hello
	waiting := slices.Sorted(maps.Keys(l.unanswered))
	for _, each := range l.listeners {
		each.connected()
	}
	for _, id := range waiting {
		if r := l.unanswered[id]; r != nil {
			l.queue(r)
		}
	}
	return s
}

func (l *link) keep(ctx context.Context, s *socket) {
	for failures := 0; s != nil; failures++ {
		opened := time.Now()
		err := l.talk(ctx, s)
		l.mu.Lock()
		l.lost(err)
		ended := l.failure != nil
		l.mu.Unlock()
		if ended {
			return
		}
		l.log.Warn("Lost the kernel; reconnecting.", "url", l.address.url, "error", err)
		if time.Since(opened) > steadyAfter {
			failures = 0
		}
		s = l.dialAgain(ctx, failures)
	}
}

func (l *link) dialAgain(ctx context.Context, failures int) *socket {
	deadline := time.Now().Add(l.retryFor)
	for ; sleep(ctx, backoff(failures)) == nil; failures++ {
		s, hello, err := l.address.dial(ctx)
		if err == nil {
			return l.adopt(s, hello)
		}
		l.mu.Lock()
		if !hasCode(err, CodeUnreachable) {
			l.end(err)
			l.stop()
		} else if time.Now().After(deadline) {
			for _, r := range l.unanswered {
				if r.persistence != untilAnswered {
					l.settle(r, nil, err)
				}
			}
		}
		l.mu.Unlock()
	}
	return nil
}

func (l *link) talk(ctx context.Context, s *socket) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Reads and writes get no context of their own, which would cost each of them a timer.
	context.AfterFunc(ctx, func() { s.conn.CloseNow() })
	go l.write(ctx, s)
	go func() {
		defer cancel()
		s.untilSilent(ctx, pingInterval)
	}()
	for {
		_, data, err := s.conn.Read(context.Background())
		if err != nil {
			return err
		}
		f := new(frame)
		if err := json.Unmarshal(data, f); err != nil {
			return fmt.Errorf("a frame cannot be read: %w", err)
		}
		l.mu.Lock()
		l.take(f)
		l.mu.Unlock()
	}
}

// untilSilent pings the kernel, and returns once nothing has come for two intervals. Any bytes count, since a busy
// kernel may not have read the pings.
func (s *socket) untilSilent(ctx context.Context, interval time.Duration) {
	for silences := 0; silences < 2 && sleep(ctx, interval) == nil; silences++ {
		if s.stream.heard.Swap(false) {
			silences = -1
		}
		go func() {
			// The library closes the connection if a write outlasts its context, so that must not be a short one.
			pinging, cancel := context.WithTimeout(ctx, pingInterval)
			defer cancel()
			s.conn.Ping(pinging)
		}()
	}
}

func (l *link) write(ctx context.Context, s *socket) {
	for {
		s.stream.waitForRoom()
		l.mu.Lock()
		r := l.nextToWrite(s)
		l.mu.Unlock()
		if r != nil {
			// After a failed write the reader finds out why, which may be a close code.
			if s.conn.Write(context.Background(), websocket.MessageText, r.frame) != nil {
				return
			}
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-s.work:
		}
	}
}

func (l *link) nextToWrite(s *socket) *request {
	for l.socket == s && len(s.unwritten) > 0 {
		r, limit := shift(&s.unwritten), l.hello.Limits["max_frame_bytes"]
		switch {
		case l.unanswered[r.id] != r:
		case r.obsolete != nil && r.obsolete():
			l.settle(r, nil, nil)
		case limit > 0 && int64(len(r.frame)) > limit:
			l.settle(r, nil, tooLarge(r, fmt.Sprintf("the kernel's max_frame_bytes (%d)", limit)))
		default:
			r.written = true
			return r
		}
	}
	return nil
}

func (l *link) take(f *frame) {
	if f.Type == "event" {
		for _, each := range l.listeners {
			each.received(f)
		}
		return
	}
	id, _ := strconv.ParseInt(string(f.RequestID), 10, 64)
	if r := l.unanswered[id]; r != nil {
		if r.written = false; f.Success {
			l.settle(r, f.Payload, nil)
		} else {
			l.refused(r, refusal(f.Payload))
		}
	}
}

func (l *link) lost(reason error) {
	l.socket = nil
	var largest *request
	for _, r := range l.unanswered {
		if r.written && (largest == nil || len(r.frame) > len(largest.frame)) {
			largest = r
		}
	}
	if largest != nil && websocket.CloseStatus(reason) == websocket.StatusMessageTooBig {
		l.settle(largest, nil, tooLarge(largest, "a proxy before the kernel allows"))
	}
	for _, r := range l.unanswered {
		if r.persistence == thisSocket || (r.written && r.persistence == unlessLost) {
			const format = "The connection dropped before %s was answered; check whether it took effect."
			l.settle(r, nil, errorf(CodeConnectionLost, format, r.command))
		}
		r.written = false
	}
	l.disconnected()
}

func (l *link) end(failure error) {
	if l.failure == nil {
		l.failure = failure
	}
	for _, r := range l.unanswered {
		l.settle(r, nil, l.failure)
	}
	l.disconnected()
}

// close takes the lock.
func (l *link) close() {
	l.mu.Lock()
	l.end(errorf(CodeClosed, "This client is closed; connect again."))
	s := l.socket
	l.mu.Unlock()
	if s != nil {
		// A kernel that does not answer the closing handshake is not waited for long.
		defer time.AfterFunc(time.Second, l.stop).Stop()
		s.conn.Close(websocket.StatusNormalClosure, "")
	}
	l.stop()
}

// shift takes a queue's first item, and leaves no reference to it behind.
func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return first
}
