package agentkernel

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// Run is a handle for a run, and does not need to be closed. Ending a context or leaving a loop does not stop the run
// in the kernel. Call [Run.Cancel] for that.
type Run struct {
	session *Session
	id      string
	// The run's events come after startSeq, unless mayBeOlder says that the run may have started before this handle.
	startSeq   int64
	mayBeOlder bool
	hasOutput  bool
	// origin is from the request that started the run.
	origin runOrigin
	// initialReader buffers events for the first call of Events, which then need not fetch the log. It is closed if unused.
	initialReader atomic.Pointer[eventReader]
	// ended is the run's result once it is known. Result returns it if the session has since been deleted.
	ended atomic.Pointer[protocol.RunDetails]
}

func (s *Session) start(ctx context.Context, command string, payload any, mayJoin bool, outputSchema any, origin runOrigin) (*Run, error) {
	// Subscribe before sending, to have a cursor to resume from if the socket drops before the first event.
	reader, err := s.openReader(ctx)
	if err != nil {
		return nil, err
	}
	report, err := typed[protocol.RunReport](ctx, s, command, payload)
	if err != nil {
		reader.close()
		return nil, err
	}
	run := &Run{session: s, id: report.RunID, startSeq: reader.cursor, mayBeOlder: mayJoin, hasOutput: outputSchema != nil}
	run.origin.retried, run.origin.account = report.Retried, origin.account
	// Decode the metadata as run.get would. The kernel has accepted it, so it is JSON.
	if data, err := encode(origin.metadata); err == nil {
		_ = decode(data, &run.origin.metadata)
	}
	run.initialReader.Store(reader)
	time.AfterFunc(idleTimeout, func() {
		if reader := run.initialReader.Swap(nil); reader != nil {
			reader.close()
		}
	})
	return run, nil
}

// ID is the run's id, which [Session.Follow] takes.
func (r *Run) ID() string { return r.id }

// Result waits for the run to end, whether or not its events are read. A failed run is an error; a cancelled run is
// not.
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

// Events yields all of the run's events, starting from the first each time that it is ranged over. An error is always
// the last item: the run's failure, the context's error, or an outage longer than Options.RetryFor.
func (r *Run) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := r.stream(ctx, func(event Event) bool { return yield(event, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

func (r *Run) stream(ctx context.Context, yield func(Event) bool) (err error) {
	reader := r.initialReader.Swap(nil)
	if reader == nil {
		if reader, err = r.session.openReader(ctx); err != nil {
			return err
		}
		if !r.mayBeOlder {
			reader.seek(r.startSeq)
		}
	}
	defer reader.close()
	origin := r.origin
	if r.mayBeOlder {
		// If the run has just started, its first event arrives before this response.
		details, err := r.get(ctx, false)
		if err != nil {
			return err
		}
		origin = runOrigin{details.Metadata, details.Retried, details.Account}
		if err := r.findStart(ctx, reader); err != nil {
			return err
		}
	}
	var decoder eventDecoder
	o := newRunOutcome(origin, r.hasOutput)
	read := func(event *frame) Event {
		if details := o.record(event); details != nil {
			// A retry inherits options, and a joined run has another request's. If events cannot give all of the
			// result, fetch it now, because the caller may delete the session next.
			if r.ended.Load() == nil && (r.mayBeOlder || origin.retried != nil || o.isIncomplete()) {
				if stored, err := r.get(ctx, false); err == nil {
					details = stored
				}
			}
			r.ended.CompareAndSwap(nil, details)
		}
		if event.EventType == protocol.EventRunWarning {
			r.session.client.connection.warnings.report(r.id, payloadOf[protocol.RunWarning](event).Message)
		}
		return decoder.read(event)
	}
	for {
		next, err := reader.next(ctx)
		switch {
		case err != nil:
			return err
		case next == nil:
			// The log may lack the last event, as when the session was deleted while the socket was down.
			details, err := r.get(ctx, false)
			if err != nil {
				return err
			}
			if details.Status != "queued" && details.Status != "running" && reader.isDrained() {
				return failureOf(details)
			}
		case next.RunID != r.id:
		case !yield(read(next)):
			return nil
		case next.EventType == protocol.EventRunFailed:
			return errorFromPayload(next.Payload)
		case endsRun(next.EventType):
			return nil
		}
	}
}

// findStart reads the event log backwards, because the run is usually among the session's latest.
func (r *Run) findStart(ctx context.Context, reader *eventReader) error {
	isStart := func(event *frame) bool { return event.RunID == r.id && startsRun(event.EventType) }
	if reader.hasQueued(isStart) {
		return nil
	}
	cursor := reader.cursor - pageSize
	for ; cursor > 0; cursor -= pageSize {
		events, _, err := reader.pull(ctx, cursor)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(events, isStart) {
			break
		}
	}
	reader.seek(max(cursor, 0))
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
