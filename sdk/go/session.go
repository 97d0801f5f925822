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

// Now makes [Session.Events] yield only events that happen after the loop starts.
const Now int64 = -1

// Session is a lightweight handle for one conversation. The kernel creates the session on the first write.
type Session struct {
	client *Client
	id     string
	agent  *agentChoice
}

// Session returns a handle for an id of 1 to 256 characters. With an invalid id, every method of the handle fails.
func (c *Client) Session(id string) *Session { return &Session{client: c, id: id} }

// NewSession returns a handle with a random id.
func (c *Client) NewSession() *Session { return c.Session("session-" + strings.ToLower(rand.Text())) }

// ID is the session's id.
func (s *Session) ID() string { return s.id }

// check validates the id before the kernel does. An empty id would address the whole tenant, JSON encoding would merge
// different invalid UTF-8 ids, and one invalid id would fail a whole batch of subscriptions.
func (s *Session) check() error {
	length := utf8.RuneCountInString(s.id)
	if length < 1 || length > 256 || !utf8.ValidString(s.id) || strings.ContainsFunc(s.id, unicode.IsControl) {
		return errorf(CodeInvalidRequest, "A session id has 1 to 256 characters of UTF-8, and no control character.")
	}
	return nil
}

// Call sends any command by name, for this session, and decodes the response into result, which may be nil.
func (s *Session) Call(ctx context.Context, command string, payload, result any) error {
	if err := s.check(); err != nil {
		return err
	}
	payload, err := s.prepareAgent(ctx, command, payload)
	if err != nil {
		return err
	}
	return s.client.call(ctx, command, s.id, payload, result)
}

// Send sends a message and waits for the run to end. A failed run is an error; a cancelled run is not. If the context
// ends, the run continues in the kernel.
func (s *Session) Send(ctx context.Context, send protocol.Send) (*protocol.RunReport, error) {
	return typed[protocol.RunReport](ctx, s, "session.send", send)
}

// SendFor is [Session.Send] for an answer of type T. The schema comes from [SchemaFor], unless send has a schema.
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
		err = decodeExact(data, &output, "output")
	}
	if err != nil {
		return output, report, errorf(CodeOutputInvalid, "The answer does not fit %T (%w); narrow the schema.", output, err)
	}
	return output, report, nil
}

// Stream sends a message, and returns the run once the kernel has stored the message.
func (s *Session) Stream(ctx context.Context, send protocol.Send) (*Run, error) {
	send.Wait = new(false)
	origin := runOrigin{metadata: send.Metadata, account: send.Account}
	return s.start(ctx, "session.send", send, send.IdempotencyKey != "" || send.IfBusy == "steer", send.OutputSchema, origin)
}

// Retry is like Stream, but continues from unfinished history without a new message.
func (s *Session) Retry(ctx context.Context, retry protocol.Retry) (*Run, error) {
	retry.Wait = new(false)
	origin := runOrigin{metadata: retry.Metadata, account: retry.Account}
	return s.start(ctx, "session.retry", retry, retry.IdempotencyKey != "", retry.OutputSchema, origin)
}

// Follow returns an existing run of this session. The run may be finished, or started by another client.
func (s *Session) Follow(runID string) *Run { return &Run{session: s, id: runID, mayBeOlder: true} }

// Events yields the session's events after sinceSeq. Pass 0 for the whole log, or [Now].
// It ends only with an error, such as the context's.
func (s *Session) Events(ctx context.Context, sinceSeq int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		reader, err := s.openReader(ctx)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer reader.close()
		if sinceSeq != Now {
			reader.seek(sinceSeq)
		}
		var decoder eventDecoder
		for {
			next, err := reader.next(ctx)
			if err != nil {
				yield(Event{}, err)
				return
			}
			if next != nil && !yield(decoder.read(next), nil) {
				return
			}
		}
	}
}

func (s *Session) openReader(ctx context.Context) (*eventReader, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	return s.client.subscriptions.openReader(ctx, s.id)
}

// Register registers a tool for this session and its child agents. The client keeps it until [Session.Release].
func (s *Session) Register(ctx context.Context, tool Tool) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.client.registry.add(ctx, s.id, tool)
}

// Unregister removes a tool from the session. Calls in flight finish.
func (s *Session) Unregister(ctx context.Context, name string) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.client.registry.remove(ctx, s.id, name)
}

// Release unregisters this client's tools for the session and ends its AutoCompact, which frees all state kept for it.
func (s *Session) Release(ctx context.Context) error {
	if err := s.check(); err != nil {
		return err
	}
	if err := s.stopCompacting(ctx); err != nil {
		return err
	}
	s.client.connection.mu.Lock()
	names := s.client.registry.names(s.id)
	s.client.connection.mu.Unlock()
	for _, name := range names {
		if err := s.Unregister(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
