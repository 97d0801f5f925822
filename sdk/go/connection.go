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
	stableAfter  = time.Second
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
	// connected is called when a new socket isStart. Requests submitted here are sent before those that were waiting.
	connected()
	received(event *frame)
}

type socket struct {
	conn     *websocket.Conn
	stream   *stream
	outgoing []*request
	wakeup   chan struct{}
}

// connection sends commands and matches their responses. It reconnects and resends when the socket drops.
type connection struct {
	address  *address
	retryFor time.Duration
	log      *slog.Logger
	warnings *warningLog
	lastID   atomic.Int64
	// lifetime ends when the connection is permanently closed.
	lifetime context.Context
	stop     context.CancelFunc

	// mu guards the fields below and all listeners, so that each frame updates them atomically. Unexported methods
	// expect the caller to hold mu, unless they take a context or say otherwise.
	mu           sync.Mutex
	listeners    []listener
	disconnected func()
	socket       *socket
	hello        protocol.Hello
	pending      map[int64]*request
	failure      error
}

func (c *connection) open(ctx context.Context, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	for failures := 0; ; failures++ {
		s, hello, err := c.address.openSocket(ctx)
		if err == nil {
			go c.run(c.lifetime, c.useSocket(s, hello))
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

// useSocket takes the lock.
func (c *connection) useSocket(s *socket, hello protocol.Hello) *socket {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return s
	}
	c.socket, c.hello = s, hello
	waiting := slices.Sorted(maps.Keys(c.pending))
	for _, each := range c.listeners {
		each.connected()
	}
	for _, id := range waiting {
		if r := c.pending[id]; r != nil {
			c.queue(r)
		}
	}
	return s
}

func (c *connection) run(ctx context.Context, s *socket) {
	for failures := 0; s != nil; failures++ {
		opened := time.Now()
		err := c.readLoop(ctx, s)
		c.mu.Lock()
		c.onSocketLost(err)
		ended := c.failure != nil
		c.mu.Unlock()
		if ended {
			return
		}
		c.log.Warn("Lost the connection to the kernel; reconnecting.", "url", c.address.url, "error", err)
		if time.Since(opened) > stableAfter {
			failures = 0
		}
		s = c.reconnect(ctx, failures)
	}
}

func (c *connection) reconnect(ctx context.Context, failures int) *socket {
	deadline := time.Now().Add(c.retryFor)
	for ; sleep(ctx, backoff(failures)) == nil; failures++ {
		s, hello, err := c.address.openSocket(ctx)
		if err == nil {
			return c.useSocket(s, hello)
		}
		c.mu.Lock()
		if !hasCode(err, CodeUnreachable) {
			c.terminate(err)
			c.stop()
		} else if time.Now().After(deadline) {
			for _, r := range c.pending {
				if r.retryPolicy != retryForever {
					c.settle(r, nil, err)
				}
			}
		}
		c.mu.Unlock()
	}
	return nil
}

func (c *connection) readLoop(ctx context.Context, s *socket) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Reads and writes use no cancellable context, which would cost a timer for each.
	context.AfterFunc(ctx, func() { s.conn.CloseNow() })
	go c.writeLoop(ctx, s)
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
		c.mu.Lock()
		c.handleFrame(f)
		c.mu.Unlock()
	}
}

// untilSilent pings the kernel, and returns when no bytes arrive for two intervals. Any bytes count, because a busy
// kernel may not answer pings.
func (s *socket) untilSilent(ctx context.Context, interval time.Duration) {
	for silences := 0; silences < 2 && sleep(ctx, interval) == nil; silences++ {
		if s.stream.receivedBytes.Swap(false) {
			silences = -1
		}
		go func() {
			// The library closes the connection if a write outlasts its context, so this timeout must be long.
			pinging, cancel := context.WithTimeout(ctx, pingInterval)
			defer cancel()
			s.conn.Ping(pinging)
		}()
	}
}

func (c *connection) writeLoop(ctx context.Context, s *socket) {
	for {
		s.stream.waitForRoom()
		c.mu.Lock()
		frame := c.nextToWrite(s)
		c.mu.Unlock()
		if frame != nil {
			// After a failed write, the read loop reports the cause, which may be a close code.
			if s.conn.Write(context.Background(), websocket.MessageText, frame) != nil {
				return
			}
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wakeup:
		}
	}
}

func (c *connection) nextToWrite(s *socket) []byte {
	for c.socket == s && len(s.outgoing) > 0 {
		r, limit := shift(&s.outgoing), c.hello.Limits["max_frame_bytes"]
		switch {
		case c.pending[r.id] != r:
		case r.obsolete != nil && r.obsolete():
			c.settle(r, nil, nil)
		case limit > 0 && int64(len(r.frame)) > limit:
			c.settle(r, nil, tooLarge(r, fmt.Sprintf("the kernel's max_frame_bytes (%d)", limit)))
		default:
			r.written = true
			return r.frame
		}
	}
	return nil
}

func (c *connection) handleFrame(f *frame) {
	if f.Type == "event" {
		for _, each := range c.listeners {
			each.received(f)
		}
		return
	}
	id, _ := strconv.ParseInt(string(f.RequestID), 10, 64)
	if r := c.pending[id]; r != nil {
		c.warnings.reportResponse(f)
		if r.written = false; f.Success {
			c.settle(r, f.Payload, nil)
		} else {
			c.onFailure(r, errorFromPayload(f.Payload))
		}
	}
}

func (c *connection) onSocketLost(reason error) {
	c.socket = nil
	var largest *request
	for _, r := range c.pending {
		if r.written && (largest == nil || len(r.frame) > len(largest.frame)) {
			largest = r
		}
	}
	if largest != nil && websocket.CloseStatus(reason) == websocket.StatusMessageTooBig {
		c.settle(largest, nil, tooLarge(largest, "a proxy in front of the kernel allows"))
	}
	for _, r := range c.pending {
		if r.retryPolicy == retryOnThisSocket || (r.written && r.retryPolicy == retryIfNoEffect) {
			const format = "The connection dropped before %s was answered; check whether it took effect."
			c.settle(r, nil, errorf(CodeConnectionLost, format, r.command))
		} else if r.written && r.sentAtSeq != nil {
			r.guardAgainstDelete(*r.sentAtSeq)
			r.sentAtSeq = nil
		}
		r.written = false
	}
	c.disconnected()
}

func (c *connection) terminate(failure error) {
	if c.failure == nil {
		c.failure = failure
	}
	for _, r := range c.pending {
		c.settle(r, nil, c.failure)
	}
	c.disconnected()
}

// close takes the lock.
func (c *connection) close() {
	c.mu.Lock()
	c.terminate(errorf(CodeClosed, "This client is closed; connect again."))
	s := c.socket
	c.mu.Unlock()
	if s != nil {
		// Wait at most a second for the kernel to answer the closing handshake.
		defer time.AfterFunc(time.Second, c.stop).Stop()
		s.conn.Close(websocket.StatusNormalClosure, "")
	}
	c.stop()
}

// shift removes and returns a queue's first item, and clears the slot so that the item can be collected.
func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return first
}
