package agentkernel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"agentkernel.internal/agentkernel/protocol"
)

// Now makes [Session.Events] give only what happens from the start of the loop on.
const Now int64 = -1

// Session is a handle on one conversation, and cheap: make one whenever you need it.
// The kernel creates the session at its first change.
type Session struct {
	client *Client
	id     string
}

// Session gives the handle for an id of 1 to 256 characters. With a bad id, each of its methods fails.
func (c *Client) Session(id string) *Session { return &Session{client: c, id: id} }

// NewSession gives the handle for a random id.
func (c *Client) NewSession() *Session { return c.Session("session-" + strings.ToLower(rand.Text())) }

// ID is the session's id.
func (s *Session) ID() string { return s.id }

// check is needed although the kernel checks too: an empty id would mean the whole tenant, JSON would turn distinct
// invalid ids into one, and a bad one would fail the batch that other sessions subscribe in.
func (s *Session) check() error {
	length := utf8.RuneCountInString(s.id)
	if length < 1 || length > 256 || !utf8.ValidString(s.id) || strings.ContainsFunc(s.id, unicode.IsControl) {
		return errorf(CodeInvalidRequest, "A session id has 1 to 256 characters of UTF-8, and no control character.")
	}
	return nil
}

// Call sends a command by its name, for this session, and decodes the answer into result, which may be nil.
func (s *Session) Call(ctx context.Context, command string, payload, result any) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.client.call(ctx, command, s.id, payload, result)
}

// Send runs the model loop on a message and waits for the end. A failed run is an error; a cancelled one is not.
// The run belongs to the kernel, and goes on if the context ends.
func (s *Session) Send(ctx context.Context, send protocol.Send) (*protocol.RunReport, error) {
	return typed[protocol.RunReport](ctx, s, "session.send", send)
}

// SendFor is [Session.Send] for an answer of the type T, whose schema is [SchemaFor]'s unless send has one.
func SendFor[T any](ctx context.Context, s *Session, send protocol.Send) (output T, _ *protocol.RunReport, err error) {
	if send.OutputSchema == nil {
		if send.OutputSchema, err = SchemaFor[T](); err != nil {
			return output, nil, err
		}
	}
	send.Wait = nil
	report, err := s.Send(ctx, send)
	if err != nil {
		return output, nil, err
	}
	if report.Status != "completed" {
		failure := errorf(CodeInterrupted, "The run was cancelled before it had an answer; retry it.")
		failure.RunID = report.RunID
		return output, report, failure
	}
	data, err := json.Marshal(report.Output)
	if err == nil {
		err = decode(data, &output)
	}
	if err != nil {
		return output, report, errorf(CodeOutputInvalid, "The answer does not fit %T (%w); narrow the schema.", output, err)
	}
	return output, report, nil
}

// Stream starts a run on a message, and returns once the kernel has stored that.
func (s *Session) Stream(ctx context.Context, send protocol.Send) (*Run, error) {
	send.Wait = new(false)
	return s.start(ctx, "session.send", send, send.IdempotencyKey != "" || send.IfBusy == "steer", send.OutputSchema)
}

// Retry is Stream from unfinished history, with no new message.
func (s *Session) Retry(ctx context.Context, retry protocol.Retry) (*Run, error) {
	retry.Wait = new(false)
	return s.start(ctx, "session.retry", retry, retry.IdempotencyKey != "", retry.OutputSchema)
}

// Follow gives a run of this session that anyone started, finished or not.
func (s *Session) Follow(runID string) *Run { return &Run{session: s, id: runID, mayBeOlder: true} }

// Events gives all of the session's events after sinceSeq: 0 for the whole log, or [Now].
// It ends only with an error, such as the context's.
func (s *Session) Events(ctx context.Context, sinceSeq int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f, err := s.openFeed(ctx)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer f.close()
		if sinceSeq != Now {
			f.rewind(sinceSeq)
		}
		var t transcript
		for {
			next, err := f.next(ctx)
			if err != nil {
				yield(Event{}, err)
				return
			}
			if next != nil && !yield(t.read(next), nil) {
				return
			}
		}
	}
}

func (s *Session) openFeed(ctx context.Context) (*feed, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	return s.client.subscriptions.openFeed(ctx, s.id)
}

// Register serves a tool for this session and its child agents. The client keeps it until [Session.Release].
func (s *Session) Register(ctx context.Context, tool Tool) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.client.registry.add(ctx, s.id, tool)
}

// Unregister removes a tool from the session. Calls in hand finish.
func (s *Session) Unregister(ctx context.Context, name string) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.client.registry.remove(ctx, s.id, name)
}

// Release stops compacting the session and unregisters this client's tools for it, so that the client keeps
// nothing of it.
func (s *Session) Release(ctx context.Context) error {
	if err := s.check(); err != nil {
		return err
	}
	s.client.link.mu.Lock()
	s.client.compactor.forget(s.id)
	names := s.client.registry.names(s.id)
	s.client.link.mu.Unlock()
	for _, name := range names {
		if err := s.Unregister(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
