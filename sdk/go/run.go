package agentkernel

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// Run is a handle on a run, and needs no closing. The run belongs to the kernel: ending a context or leaving a loop
// does not stop it. [Run.Cancel] does.
type Run struct {
	session *Session
	id      string
	// The run's events come after startSeq, unless it mayBeOlder than this handle.
	startSeq   int64
	mayBeOlder bool
	hasOutput  bool
	// parked collects events for the first reader, who thus need not go to the log. It is closed if none comes soon.
	parked atomic.Pointer[feed]
	// ended is how the run ended, once that has been seen, for when its session has been deleted since.
	ended atomic.Pointer[protocol.RunDetails]
}

func (s *Session) start(ctx context.Context, command string, payload any, mayJoin bool, outputSchema any) (*Run, error) {
	// Before the send: if the socket drops before the first event, this has the cursor to go on from.
	f, err := s.openFeed(ctx)
	if err != nil {
		return nil, err
	}
	report, err := typed[protocol.RunReport](ctx, s, command, payload)
	if err != nil {
		f.close()
		return nil, err
	}
	run := &Run{session: s, id: report.RunID, startSeq: f.cursor, mayBeOlder: mayJoin, hasOutput: outputSchema != nil}
	run.parked.Store(f)
	time.AfterFunc(linger, func() {
		if f := run.parked.Swap(nil); f != nil {
			f.close()
		}
	})
	return run, nil
}

// ID is the run's id, which [Session.Follow] takes.
func (r *Run) ID() string { return r.id }

// Result waits for the end, whether or not the events are read. A failed run is an error; a cancelled one is not.
func (r *Run) Result(ctx context.Context) (*protocol.RunDetails, error) {
	details, err := r.get(ctx, true)
	if ended := r.ended.Load(); ended != nil && hasCode(err, CodeNotFound) {
		details, err = new(*ended), nil
	}
	if err != nil {
		return nil, err
	}
	r.ended.Store(new(*details))
	if err := failureOf(details); err != nil {
		return nil, err
	}
	return details, nil
}

// Cancel stops the run and keeps its text so far. It does nothing to a run that has ended.
func (r *Run) Cancel(ctx context.Context) error {
	// With no id the kernel would cancel whichever run is active.
	if r.id == "" {
		return errorf(CodeInvalidRequest, "The run's id is empty; give Follow the id of a run.")
	}
	_, err := r.session.RunCancel(ctx, protocol.RunChoice{RunID: r.id})
	return err
}

// Events gives the run's events, from its first each time that it is ranged over, and ends after its last.
// An error comes last: the run's failure, the context's, or that of an outage longer than Options.RetryFor.
func (r *Run) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := r.stream(ctx, func(event Event) bool { return yield(event, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

func (r *Run) stream(ctx context.Context, yield func(Event) bool) (err error) {
	f := r.parked.Swap(nil)
	if f == nil {
		if f, err = r.session.openFeed(ctx); err != nil {
			return err
		}
		if !r.mayBeOlder {
			f.rewind(r.startSeq)
		}
	}
	defer f.close()
	if r.mayBeOlder {
		if err := r.findStart(ctx, f); err != nil {
			return err
		}
	}
	var t transcript
	o := outcome{hasOutput: r.hasOutput}
	read := func(event *frame) Event {
		if details := o.note(event); details != nil {
			r.ended.CompareAndSwap(nil, details)
		}
		return t.read(event)
	}
	for {
		next, err := f.next(ctx)
		switch {
		case err != nil:
			return err
		case next == nil:
			// The log may lack the last event, as when the session was deleted while the socket was down.
			details, err := r.get(ctx, false)
			if err != nil {
				return err
			}
			if details.Status != "queued" && details.Status != "running" && f.isDrained() {
				return failureOf(details)
			}
		case next.RunID != r.id:
		case !yield(read(next)):
			return nil
		case next.EventType == protocol.EventRunFailed:
			return refusal(next.Payload)
		case endsRun(next.EventType):
			return nil
		}
	}
}

// findStart walks the log backwards, since the run is likely among a long session's last.
func (r *Run) findStart(ctx context.Context, f *feed) error {
	// This answer comes behind the opening event of a run that has only just been made.
	if _, err := r.get(ctx, false); err != nil {
		return err
	}
	opens := func(event *frame) bool { return event.RunID == r.id && opensRun(event.EventType) }
	if f.hasQueued(opens) {
		return nil
	}
	cursor := f.cursor - pageSize
	for ; cursor > 0; cursor -= pageSize {
		events, _, err := f.pull(ctx, cursor)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(events, opens) {
			break
		}
	}
	f.rewind(max(cursor, 0))
	return nil
}

func (r *Run) get(ctx context.Context, wait bool) (*protocol.RunDetails, error) {
	details, err := r.session.RunGet(ctx, protocol.RunQuery{RunID: r.id, Wait: wait})
	if err == nil && details.SessionID != r.session.id {
		return nil, errorf(CodeNotFound, "This session has no run %q; follow it on its own session.", r.id)
	}
	return details, err
}

func failureOf(details *protocol.RunDetails) error {
	if details.Status != "failed" {
		return nil
	}
	return &Error{
		Code:      Code(details.Code),
		Message:   details.Error,
		Retryable: details.Retryable != nil && *details.Retryable,
		RunID:     details.RunID,
		Usage:     &details.Usage,
	}
}
