package agentkernel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	// The kernel never asks for a settled call again; this is for frames that something in between repeats.
	rememberedCalls = 10_000
	longestError    = 8000
	lastWords       = 2 * time.Second
	cutShort        = "The tool's process shut down while the tool was running. It may or may not have had its effect."
)

type stage int

const (
	queued stage = iota
	claiming
	running
	reporting
)

type job struct {
	tool Tool
	call *ToolCall
	// id is the call's, kept apart because the handler may write to its ToolCall.
	id         string
	needsClaim bool
	claimID    string
	cancel     context.CancelFunc
	done       chan struct{}

	stage           stage
	progressIsOnWay bool
	nextProgress    *request
}

// canGoElsewhere reports whether the kernel hands the call over again if it is left alone.
func (j *job) canGoElsewhere() bool { return j.needsClaim || j.tool.Idempotent }

// executor runs tool calls: it claims each, runs it once, and keeps the result until the kernel has it.
type executor struct {
	link     *link
	registry *registry
	slots    chan struct{}
	jobs     map[string]*job
	// Calls that ran, in two generations, of which the older is dropped when the newer is full.
	ran, ranBefore map[string]bool
	closing        bool
}

func newExecutor(l *link, r *registry, limit int) *executor {
	return &executor{link: l, registry: r, slots: make(chan struct{}, limit), jobs: map[string]*job{}, ran: setOf()}
}

func (e *executor) received(event *frame) {
	switch event.EventType {
	case protocol.EventToolCallRequest:
		e.requested(event)
	case protocol.EventToolCallCancelled:
		var cancelled protocol.ToolCallCancelled
		if decode(event.Payload, &cancelled) == nil && e.jobs[cancelled.CallID] != nil {
			e.jobs[cancelled.CallID].cancel()
		}
	}
}

func (e *executor) requested(event *frame) {
	var request struct {
		ToolCall
		ToolSessionID string `json:"tool_session_id"`
		Ack           bool   `json:"ack"`
	}
	if err := decode(event.Payload, &request); err != nil {
		e.link.log.Error("A tool call cannot be read.", "error", err)
		return
	}
	call := &request.ToolCall
	if e.jobs[call.ID] != nil || e.ran[call.ID] || e.ranBefore[call.ID] {
		return
	}
	found := e.registry.tools[request.ToolSessionID][call.ToolName]
	if found == nil {
		if !request.Ack {
			// The kernel takes this connection to be running it, and would wait for ever.
			text := fmt.Sprintf("The tool was not run, because its client no longer serves %q.", call.ToolName)
			e.link.submit(e.resultRequest(call.ID, errorResult(text)), nil)
		}
		return
	}
	j := &job{tool: found.tool, call: call, id: call.ID, needsClaim: request.Ack, claimID: rand.Text()}
	if e.closing && j.canGoElsewhere() {
		return
	}
	call.SessionID, call.RunID = event.SessionID, event.RunID
	call.progress = func(value any) { e.progress(j, value) }
	ctx, cancel := context.WithCancel(WithCall(e.link.life, call))
	j.cancel, j.done = cancel, make(chan struct{})
	e.jobs[j.id] = j
	go func() {
		err := e.serve(ctx, j)
		if err != nil && ctx.Err() == nil && !hasCode(err, CodeClosed, CodeNotFound) {
			e.link.log.Error("A tool call is left unanswered.", "tool", j.tool.Name, "call_id", j.id, "error", err)
		}
		cancel()
		e.link.mu.Lock()
		defer e.link.mu.Unlock()
		delete(e.jobs, j.id)
		close(j.done)
	}()
}

func (e *executor) serve(ctx context.Context, j *job) error {
	// The claim comes after the wait for a slot, so that a call stuck here can go to a replica that has room.
	select {
	case e.slots <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	result, err := e.claimAndRun(ctx, j)
	<-e.slots
	if result == nil {
		return err
	}
	err = e.link.ask(e.link.life, e.resultRequest(j.id, *result), nil)
	if refused, ok := errors.AsType[*Error](err); ok && !hasCode(err, CodeClosed, CodeNotFound) {
		e.link.log.Error("A tool's result was refused.", "tool", j.tool.Name, "call_id", j.id, "error", err)
		text := "The tool ran, but its result could not be delivered. " + refused.Message
		return e.link.ask(e.link.life, e.resultRequest(j.id, errorResult(text)), nil)
	}
	return err
}

// claimAndRun gives no result if there is nothing to tell the kernel.
func (e *executor) claimAndRun(ctx context.Context, j *job) (*protocol.CallResult, error) {
	if !e.advance(ctx, j, claiming) {
		return nil, nil
	}
	if j.needsClaim {
		var answer protocol.CallClaimed
		if err := e.link.ask(ctx, e.claimRequest(j, untilAnswered), &answer); err != nil || !answer.Claimed {
			return nil, err
		}
	}
	if !e.advance(ctx, j, running) {
		return nil, nil
	}
	result, err := e.run(ctx, j)
	// What a cancelled handler achieved is still sent, and the kernel keeps it as a late result.
	if wanted := e.advance(ctx, j, reporting); err != nil {
		if !wanted {
			return nil, nil
		}
		result = errorResult(err.Error())
	}
	return &result, nil
}

// advance reports whether the call is still wanted.
func (e *executor) advance(ctx context.Context, j *job, to stage) bool {
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	if j.stage = to; to == running {
		if len(e.ran) >= rememberedCalls {
			e.ran, e.ranBefore = setOf(), e.ran
		}
		e.ran[j.id] = true
	}
	return ctx.Err() == nil
}

// run uses another goroutine, so that not even runtime.Goexit in a handler loses the call.
func (e *executor) run(ctx context.Context, j *job) (result protocol.CallResult, err error) {
	err = errors.New("the tool's goroutine exited without a result")
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		defer func() {
			if reason := recover(); reason != nil {
				e.link.log.Error("A tool panicked.", "tool", j.tool.Name, "panic", reason, "stack", string(debug.Stack()))
				err = fmt.Errorf("the tool panicked: %v", reason)
			}
		}()
		if value, failure := j.tool.Handler(ctx, j.call); failure != nil {
			// Its text is taken here, since Error panics on a nil pointer in an interface.
			err = errors.New(failure.Error())
		} else {
			result, err = resultOf(value)
		}
	}()
	<-finished
	return result, err
}

func errorResult(text string) protocol.CallResult {
	return protocol.CallResult{Result: head(text, longestError), IsError: true}
}

func (e *executor) claimRequest(j *job, persistence persistence) *request {
	return e.link.newRequest("tool.call.ack", "", protocol.CallClaim{CallID: j.id, ClaimID: j.claimID}, persistence)
}

func (e *executor) resultRequest(callID string, result protocol.CallResult) *request {
	result.CallID = callID
	return e.link.newRequest("tool.execute.result", "", result, untilAnswered)
}

// progress takes the lock.
func (e *executor) progress(j *job, value any) {
	r := e.link.newRequest("tool.call.progress", "", protocol.CallProgress{CallID: j.id, Progress: value}, repeat)
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	j.nextProgress = r
	e.sendProgress(j)
}

func (e *executor) sendProgress(j *job) {
	r := j.nextProgress
	if r == nil || j.progressIsOnWay || j.stage != running {
		return
	}
	j.nextProgress, j.progressIsOnWay = nil, true
	e.link.submit(r, func(_ json.RawMessage, err error) {
		if hasCode(err, CodeInvalidRequest, CodeLimitExceeded) {
			e.link.log.Warn("A tool's progress was dropped.", "tool", j.tool.Name, "error", err)
		}
		j.progressIsOnWay = false
		e.sendProgress(j)
	})
}

// connected says which calls are still in hand, and learns which were given up meanwhile.
func (e *executor) connected() {
	for _, j := range e.jobs {
		// A queued call that needs a claim finds out when it claims.
		if j.stage == reporting || (j.stage != running && j.needsClaim) {
			continue
		}
		r := e.claimRequest(j, thisSocket)
		if !j.needsClaim {
			r = e.link.newRequest("tool.call.progress", "", protocol.CallProgress{CallID: j.id}, thisSocket)
		}
		e.link.submit(r, func(payload json.RawMessage, err error) {
			var answer struct{ Claimed, Accepted bool }
			settled := err == nil && json.Unmarshal(payload, &answer) == nil && !answer.Claimed && !answer.Accepted
			if settled || hasCode(err, CodeNotFound) {
				j.cancel()
			}
		})
	}
}

func (e *executor) takeNoMore() {
	e.closing = true
	for _, j := range e.jobs {
		if j.stage == queued && j.canGoElsewhere() {
			j.cancel()
		}
	}
}

// finish waits for the calls in hand, and cuts them short if the context ends first.
func (e *executor) finish(ctx context.Context) error {
	for {
		var done chan struct{}
		e.link.mu.Lock()
		for _, j := range e.jobs {
			done = j.done
			break
		}
		e.link.mu.Unlock()
		if done == nil {
			return nil
		}
		select {
		case <-done:
		case <-e.link.life.Done():
			return nil
		case <-ctx.Done():
			e.abandon()
			return ctx.Err()
		}
	}
}

// abandon takes the lock.
func (e *executor) abandon() {
	e.link.mu.Lock()
	answered, told := make(chan struct{}, len(e.jobs)), 0
	for _, j := range e.jobs {
		e.link.log.Warn("Closing with a tool call unfinished.", "tool", j.tool.Name, "call_id", j.id)
		if j.cancel(); j.stage == running && !j.tool.Idempotent && e.link.socket != nil {
			told++
			e.link.submit(e.resultRequest(j.id, errorResult(cutShort)), func(json.RawMessage, error) { answered <- struct{}{} })
		}
	}
	e.link.mu.Unlock()
	for timeout := time.After(lastWords); told > 0; told-- {
		select {
		case <-answered:
		case <-timeout:
			return
		}
	}
}
