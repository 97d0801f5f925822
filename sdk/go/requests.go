package agentkernel

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"
)

// persistence says when a command is sent again.
type persistence int

const (
	// thisSocket is for what sets a socket up, which the next socket does anew.
	thisSocket persistence = iota
	// unlessLost repeats a command only if it surely had no effect.
	unlessLost
	// repeat also repeats one whose answer was lost.
	repeat
	// untilAnswered does so however long the kernel is away.
	untilAnswered
)

type request struct {
	id          int64
	command     string
	frame       []byte
	persistence persistence
	// unsendable is why the command could not be encoded.
	unsendable error
	// done is called at most once, with the lock held.
	done func(payload json.RawMessage, err error)
	// obsolete, if set, is asked before each write, with the lock held.
	obsolete func() bool

	written      bool
	refusals     int
	firstRefused time.Time
}

func backoff(failures int) time.Duration {
	longest := min(50*time.Millisecond<<min(failures, 10), 3*time.Second)
	return longest/2 + rand.N(longest/2)
}

// newRequest does not need the lock.
func (l *link) newRequest(command, sessionID string, payload any, persistence persistence) *request {
	r := &request{id: l.lastID.Add(1), command: command, persistence: persistence}
	frame, err := encode(struct {
		Command   string `json:"command"`
		RequestID int64  `json:"request_id"`
		SessionID string `json:"session_id,omitempty"`
		Payload   any    `json:"payload,omitempty"`
	}{command, r.id, sessionID, payload})
	if r.frame = frame; err != nil {
		r.unsendable = notJSON(command, err)
	}
	return r
}

func notJSON(command string, err error) error {
	return errorf(CodeInvalidRequest, "The payload of %s is not a JSON object (%w); convert it.", command, err)
}

// ask sends a command and decodes its answer into result, which may be nil. It takes the lock.
func (l *link) ask(ctx context.Context, r *request, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var payload json.RawMessage
	answered := make(chan error, 1)
	l.mu.Lock()
	l.submit(r, func(answer json.RawMessage, err error) {
		payload = answer
		answered <- err
	})
	l.mu.Unlock()
	select {
	case <-ctx.Done():
		l.mu.Lock()
		delete(l.unanswered, r.id)
		l.mu.Unlock()
		return ctx.Err()
	case err := <-answered:
		if err != nil || result == nil {
			return err
		}
	}
	if err := decode(payload, result); err != nil {
		return errorf(CodeInternal, "The answer to %s does not fit %T (%w).", r.command, result, err)
	}
	return nil
}

// submit queues a command. Commands go out in the order of these calls.
func (l *link) submit(r *request, done func(json.RawMessage, error)) {
	r.done = done
	l.unanswered[r.id] = r
	switch {
	case l.failure != nil:
		l.settle(r, nil, l.failure)
	case r.unsendable != nil:
		l.settle(r, nil, r.unsendable)
	default:
		l.queue(r)
	}
}

func (l *link) queue(r *request) {
	if l.socket != nil {
		l.socket.unwritten = append(l.socket.unwritten, r)
		signal(l.socket.work)
	}
}

func (l *link) settle(r *request, payload json.RawMessage, err error) {
	if l.unanswered[r.id] == r {
		delete(l.unanswered, r.id)
		if r.done != nil {
			r.done(payload, err)
		}
	}
}

func (l *link) refused(r *request, err *Error) {
	if r.firstRefused.IsZero() {
		r.firstRefused = time.Now()
	}
	patient := r.persistence == untilAnswered || r.persistence == thisSocket || time.Since(r.firstRefused) < l.retryFor
	if !hasCode(err, CodeOverloaded, CodeStorageError) || err.RunID != "" || !patient {
		l.settle(r, nil, err)
		return
	}
	socket := l.socket
	time.AfterFunc(backoff(r.refusals), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		// A newer socket has queued it already.
		if l.socket == socket {
			l.queue(r)
		}
	})
	r.refusals++
}

func tooLarge(r *request, limit string) error {
	return errorf(CodeLimitExceeded, "This %s is %d bytes, more than %s; send less.", r.command, len(r.frame), limit)
}

// signal wakes the reader of a channel with room for one, and never blocks.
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
