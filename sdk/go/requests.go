package agentkernel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"
)

// retryPolicy says when a command is sent again.
type retryPolicy int

const (
	// retryOnThisSocket is for commands that set up a socket. They are not resent on the next socket.
	retryOnThisSocket retryPolicy = iota
	// retryIfNoEffect resends a command only if it certainly had no effect, and for up to Options.RetryFor.
	retryIfNoEffect
	// retryUntilTimeout also resends a command whose response was lost.
	retryUntilTimeout
	// retryForever is like retryUntilTimeout, with no time limit.
	retryForever
)

type request struct {
	id          int64
	command     string
	frame       []byte
	retryPolicy retryPolicy
	// encodeErr is set if the command could not be encoded.
	encodeErr error
	// done is called at most once, with the lock held.
	done func(payload json.RawMessage, err error)
	// obsolete, if set, is called before each write, with the lock held. If it returns true, the command is dropped.
	obsolete func() bool
	// sentAtSeq, if set, is the session's newest event. A repeat after a lost response then fails with not_found if the
	// session has been deleted since.
	sentAtSeq *int64

	written      bool
	retries      int
	firstFailure time.Time
}

// guardAgainstDelete makes the command fail, instead of creating the session again, if the session was deleted after
// that event. It copies the frame, which a lost socket may still be writing.
func (r *request) guardAgainstDelete(sinceSeq int64) {
	r.frame = fmt.Appendf(nil, `%s,"unless_deleted_since":%d}`, bytes.TrimSuffix(r.frame, []byte("}")), sinceSeq)
}

func backoff(failures int) time.Duration {
	longest := min(50*time.Millisecond<<min(failures, 10), 3*time.Second)
	return longest/2 + rand.N(longest/2)
}

// newRequest does not need the lock.
func (c *connection) newRequest(command, sessionID string, payload any, policy retryPolicy) *request {
	r := &request{id: c.lastID.Add(1), command: command, retryPolicy: policy}
	frame, err := encode(struct {
		Command   string `json:"command"`
		RequestID int64  `json:"request_id"`
		SessionID string `json:"session_id,omitempty"`
		Payload   any    `json:"payload,omitempty"`
	}{command, r.id, sessionID, payload})
	if r.frame = frame; err != nil {
		r.encodeErr = notJSON(command, err)
	}
	return r
}

func notJSON(command string, err error) error {
	return errorf(CodeInvalidRequest, "The payload of %s is not a JSON object (%w); convert it.", command, err)
}

// roundTrip sends a command and decodes its response into result, which may be nil. It takes the lock.
func (c *connection) roundTrip(ctx context.Context, r *request, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var payload json.RawMessage
	responded := make(chan error, 1)
	c.mu.Lock()
	c.submit(r, func(response json.RawMessage, err error) {
		payload = response
		responded <- err
	})
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		c.mu.Lock()
		delete(c.pending, r.id)
		c.mu.Unlock()
		return ctx.Err()
	case err := <-responded:
		if err != nil || result == nil {
			return err
		}
	}
	if err := decode(payload, result); err != nil {
		return errorf(CodeInternal, "The response to %s does not fit %T (%w).", r.command, result, err)
	}
	return nil
}

// submit queues a command. Commands are sent in call order.
func (c *connection) submit(r *request, done func(json.RawMessage, error)) {
	r.done = done
	c.pending[r.id] = r
	switch {
	case c.failure != nil:
		c.settle(r, nil, c.failure)
	case r.encodeErr != nil:
		c.settle(r, nil, r.encodeErr)
	default:
		c.queue(r)
	}
}

func (c *connection) queue(r *request) {
	if c.socket != nil {
		c.socket.outgoing = append(c.socket.outgoing, r)
		signal(c.socket.wakeup)
	}
}

func (c *connection) settle(r *request, payload json.RawMessage, err error) {
	if c.pending[r.id] == r {
		delete(c.pending, r.id)
		if r.done != nil {
			r.done(payload, err)
		}
	}
}

func (c *connection) onFailure(r *request, err *Error) {
	if r.firstFailure.IsZero() {
		r.firstFailure = time.Now()
	}
	inTime := r.retryPolicy == retryForever || r.retryPolicy == retryOnThisSocket || time.Since(r.firstFailure) < c.retryFor
	if !hasCode(err, CodeOverloaded, CodeStorageError) || err.RunID != "" || !inTime {
		c.settle(r, nil, err)
		return
	}
	socket := c.socket
	time.AfterFunc(backoff(r.retries), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		// If the socket was replaced, the new socket has already queued the request.
		if c.socket == socket {
			c.queue(r)
		}
	})
	r.retries++
}

func tooLarge(r *request, limit string) error {
	return errorf(CodeLimitExceeded, "This %s is %d bytes, more than %s; send less.", r.command, len(r.frame), limit)
}

// signal wakes the receiver of a channel with capacity one, and never blocks.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
