package agentkernel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	// The kernel never resends a settled call. Remembering call ids guards against a proxy that duplicates frames.
	maxRememberedCalls  = 10_000
	maxErrorLength      = 8000
	finalResultsTimeout = 2 * time.Second
	shutdownMessage     = "The tool's process shut down while the tool was running. It may or may not have had its effect."
)

type stage int

const (
	queued stage = iota
	claiming
	running
	detaching
	reporting
)

type job struct {
	tool Tool
	call *ToolCall
	// id is a copy of the call's id, because the handler may modify its ToolCall.
	id         string
	needsClaim bool
	claimID    string
	cancel     context.CancelFunc
	done       chan struct{}
	// dequeued is closed when the job stops waiting for a slot, and ahead when the job before it does.
	dequeued, ahead chan struct{}

	stage            stage
	progressInFlight bool
	nextProgress     *request
}

// isRedeliverable reports whether the kernel delivers the call again if this client ignores it.
func (j *job) isRedeliverable() bool { return j.needsClaim || j.tool.Idempotent }

// executor runs tool calls: it claims each call, runs it once, and keeps the result until the kernel has stored it.
type executor struct {
	connection *connection
	registry   *registry
	slots      chan struct{}
	jobs       map[string]*job
	// Ids of executed calls, in two generations. The older generation is dropped when the newer is full.
	executed, executedBefore map[string]bool
	closing                  bool
	// lastDequeued is the newest job's dequeued.
	lastDequeued chan struct{}
}

func newExecutor(conn *connection, r *registry, limit int) *executor {
	return &executor{
		connection: conn,
		registry:   r,
		slots:      make(chan struct{}, limit),
		jobs:       map[string]*job{},
		executed:   setOf(),
	}
}

func (e *executor) received(event *frame) {
	switch event.EventType {
	case protocol.EventToolCallRequest:
		e.onRequest(event)
	case protocol.EventToolCallCancelled:
		var cancelled protocol.ToolCallCancelled
		if decode(event.Payload, &cancelled) == nil && e.jobs[cancelled.CallID] != nil {
			e.jobs[cancelled.CallID].cancel()
		}
	}
}

func (e *executor) onRequest(event *frame) {
	var request struct {
		ToolCall
		ToolSessionID string `json:"tool_session_id"`
		Ack           bool   `json:"ack"`
	}
	if err := decode(event.Payload, &request); err != nil {
		e.connection.log.Error("A tool call cannot be read.", "error", err)
		return
	}
	call := &request.ToolCall
	if e.jobs[call.ID] != nil || e.executed[call.ID] || e.executedBefore[call.ID] {
		return
	}
	found := e.registry.tools[request.ToolSessionID][call.ToolName]
	if found == nil {
		if !request.Ack {
			// Without a claim, the kernel assumes that this client is running the call, and would wait forever.
			text := fmt.Sprintf("The tool was not run, because its client no longer serves %q.", call.ToolName)
			go e.sendResult(call.ID, errorResult(text))
		}
		return
	}
	if found.tool.External {
		// The kernel sent this call before the tool became external. The application answers it.
		return
	}
	j := &job{tool: found.tool, call: call, id: call.ID, needsClaim: request.Ack, claimID: rand.Text()}
	if e.closing && j.isRedeliverable() {
		return
	}
	call.SessionID, call.RunID = event.SessionID, event.RunID
	call.progress = func(value any) { e.progress(j, value) }
	ctx, cancel := context.WithCancel(WithCall(e.connection.lifetime, call))
	j.cancel, j.done = cancel, make(chan struct{})
	j.dequeued, j.ahead = make(chan struct{}), e.lastDequeued
	e.jobs[j.id], e.lastDequeued = j, j.dequeued
	go func() {
		err := e.serve(ctx, j)
		if err != nil && ctx.Err() == nil && !hasCode(err, CodeClosed, CodeNotFound) {
			e.connection.log.Error("No result was sent for a tool call.", "tool", j.tool.Name, "call_id", j.id, "error", err)
		}
		cancel()
		e.connection.mu.Lock()
		defer e.connection.mu.Unlock()
		delete(e.jobs, j.id)
		close(j.done)
	}()
}

// takeSlot gives out slots in the order in which the calls arrived. It reports false if the call is cancelled first.
func (e *executor) takeSlot(ctx context.Context, j *job) bool {
	defer close(j.dequeued)
	if j.ahead != nil {
		select {
		case <-j.ahead:
		case <-ctx.Done():
			return false
		}
	}
	select {
	case e.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (e *executor) serve(ctx context.Context, j *job) error {
	// Claim only after getting a slot, so that a waiting call can go to a replica with free capacity.
	if !e.takeSlot(ctx, j) {
		return nil
	}
	result, err := e.claimAndRun(ctx, j)
	<-e.slots
	if detached, ok := errors.AsType[detachment](err); ok {
		return e.detach(j, detached.timeout)
	}
	if result == nil {
		return err
	}
	err = e.sendResult(j.id, *result)
	if refused, ok := errors.AsType[*Error](err); ok && !hasCode(err, CodeClosed, CodeNotFound) {
		e.connection.log.Error("A tool's result was refused.", "tool", j.tool.Name, "call_id", j.id, "error", err)
		text := "The tool ran, but its result could not be delivered. " + refused.Message
		return e.sendResult(j.id, errorResult(text))
	}
	return err
}

func (e *executor) detach(j *job, timeout time.Duration) error {
	payload := protocol.CallDetach{CallID: j.id, ClaimID: j.claimID, TimeoutMS: timeout.Milliseconds()}
	request := e.connection.newRequest("tool.call.detach", "", payload, retryForever)
	err := e.connection.roundTrip(e.connection.lifetime, request, nil)
	if refused, ok := errors.AsType[*Error](err); ok && !hasCode(err, CodeClosed, CodeNotFound) {
		e.connection.log.Error("A tool call could not be detached.", "tool", j.tool.Name, "call_id", j.id, "error", err)
		text := "The tool ran, but cannot wait for its result. " + refused.Message
		return e.sendResult(j.id, errorResult(text))
	}
	return err
}

// claimAndRun returns a nil result if there is none to send to the kernel. The error may then be a detachment.
func (e *executor) claimAndRun(ctx context.Context, j *job) (*protocol.CallResult, error) {
	if !e.advance(ctx, j, claiming) {
		return nil, nil
	}
	if j.needsClaim {
		var response protocol.CallClaimed
		if err := e.connection.roundTrip(ctx, e.claimRequest(j, retryForever), &response); err != nil || !response.Claimed {
			return nil, err
		}
	}
	if !e.advance(ctx, j, running) {
		return nil, nil
	}
	result, err := e.run(ctx, j)
	if errors.Is(err, ErrDetach) {
		e.advance(ctx, j, detaching)
		return nil, err
	}
	// A cancelled handler's successful result is still sent, and the kernel stores it as a late result.
	if wanted := e.advance(ctx, j, reporting); err != nil {
		if !wanted {
			return nil, nil
		}
		result = errorResult(err.Error())
	}
	return &result, nil
}

// advance sets the job's stage, and reports whether the kernel still waits for the result.
func (e *executor) advance(ctx context.Context, j *job, to stage) bool {
	e.connection.mu.Lock()
	defer e.connection.mu.Unlock()
	if j.stage = to; to == running {
		if len(e.executed) >= maxRememberedCalls {
			e.executed, e.executedBefore = setOf(), e.executed
		}
		e.executed[j.id] = true
	}
	return ctx.Err() == nil
}

// run calls the handler in another goroutine, so that even runtime.Goexit in a handler produces a result.
func (e *executor) run(ctx context.Context, j *job) (result protocol.CallResult, err error) {
	err = errors.New("the tool's goroutine exited without a result")
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		defer func() {
			if reason := recover(); reason != nil {
				e.connection.log.Error("A tool panicked.", "tool", j.tool.Name, "panic", reason, "stack", string(debug.Stack()))
				err = fmt.Errorf("the tool panicked: %v", reason)
			}
		}()
		value, failure := j.tool.Handler(ctx, j.call)
		if detached, ok := errors.AsType[detachment](failure); ok {
			err = detached
		} else if failure != nil {
			// Call Error here, where a panic is recovered: it panics on a nil pointer inside an interface.
			err = errors.New(failure.Error())
		} else if result, err = resultOf(value); err != nil {
			err = fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
		}
	}()
	<-finished
	return result, err
}

func errorResult(text string) protocol.CallResult {
	if len(text) > maxErrorLength {
		// The cut may split a character.
		text = strings.ToValidUTF8(text[:maxErrorLength], "")
	}
	return protocol.CallResult{Result: text, IsError: true}
}

func (e *executor) claimRequest(j *job, policy retryPolicy) *request {
	return e.connection.newRequest("tool.call.ack", "", protocol.CallClaim{CallID: j.id, ClaimID: j.claimID}, policy)
}

// sendResult takes the lock.
func (e *executor) sendResult(callID string, result protocol.CallResult) error {
	result.CallID = callID
	_, err := e.connection.sendResult(e.connection.lifetime, result, retryForever)
	return err
}

// progress takes the lock.
func (e *executor) progress(j *job, value any) {
	r := e.connection.newRequest("tool.call.progress", "", protocol.CallProgress{CallID: j.id, Progress: value}, retryUntilTimeout)
	e.connection.mu.Lock()
	defer e.connection.mu.Unlock()
	j.nextProgress = r
	e.sendProgress(j)
}

func (e *executor) sendProgress(j *job) {
	r := j.nextProgress
	if r == nil || j.progressInFlight || j.stage != running {
		return
	}
	j.nextProgress, j.progressInFlight = nil, true
	e.connection.submit(r, func(_ json.RawMessage, err error) {
		if hasCode(err, CodeInvalidRequest, CodeLimitExceeded) {
			e.connection.log.Warn("A tool's progress was dropped.", "tool", j.tool.Name, "error", err)
		}
		j.progressInFlight = false
		e.sendProgress(j)
	})
}

// connected tells the kernel which calls are still in flight, and cancels those that it settled during the outage.
func (e *executor) connected() {
	for _, j := range e.jobs {
		// A queued call that needs a claim is checked when it is claimed. Without a claim, the kernel lets a
		// connection detach a call only if it knows that the connection has the call. A result may wait long for a
		// hook, and the kernel must not give the call up meanwhile.
		if j.stage != running && j.stage != reporting && j.needsClaim {
			continue
		}
		r := e.claimRequest(j, retryOnThisSocket)
		if !j.needsClaim {
			r = e.connection.newRequest("tool.call.progress", "", protocol.CallProgress{CallID: j.id}, retryOnThisSocket)
		}
		e.connection.submit(r, func(payload json.RawMessage, err error) {
			var response struct{ Claimed, Accepted bool }
			settled := err == nil && json.Unmarshal(payload, &response) == nil && !response.Claimed && !response.Accepted
			if settled || hasCode(err, CodeNotFound) {
				j.cancel()
			}
		})
	}
}

func (e *executor) stopAccepting() {
	e.closing = true
	for _, j := range e.jobs {
		if j.stage == queued && j.isRedeliverable() {
			j.cancel()
		}
	}
}

// finish waits for the calls in flight, and abandons them if the context ends first.
func (e *executor) finish(ctx context.Context) error {
	for {
		var done chan struct{}
		e.connection.mu.Lock()
		for _, j := range e.jobs {
			done = j.done
			break
		}
		e.connection.mu.Unlock()
		if done == nil {
			return nil
		}
		select {
		case <-done:
		case <-e.connection.lifetime.Done():
			return nil
		case <-ctx.Done():
			e.abandon()
			return ctx.Err()
		}
	}
}

// abandon cancels the calls in flight, and tells the model that their effect is unknown. It takes the lock.
func (e *executor) abandon() {
	e.connection.mu.Lock()
	responded, sent := make(chan struct{}, len(e.jobs)), 0
	for _, j := range e.jobs {
		e.connection.log.Warn("Closing with a tool call unfinished.", "tool", j.tool.Name, "call_id", j.id)
		if j.cancel(); j.stage == running && !j.tool.Idempotent && e.connection.socket != nil {
			sent++
			result := protocol.CallResult{CallID: j.id, Result: shutdownMessage, IsError: true}
			r := e.connection.newRequest("tool.execute.result", "", result, retryForever)
			e.connection.submit(r, func(json.RawMessage, error) { responded <- struct{}{} })
		}
	}
	e.connection.mu.Unlock()
	for timeout := time.After(finalResultsTimeout); sent > 0; sent-- {
		select {
		case <-responded:
		case <-timeout:
			return
		}
	}
}
