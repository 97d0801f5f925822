package agentkernel

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

func TestAnotherClientListsAndAnswersDetachedAndExternalCalls(t *testing.T) {
	ctx, worker := connect(t, Options{MaxConcurrentTools: 1})
	_, other := connect(t, Options{})
	detaching := func(err error) Tool {
		return NewTool("act", "", func(context.Context, orderInput) (string, error) { return "", err })
	}
	runs := map[string]*Run{}
	for tool, timeoutMS := range map[*Tool]int64{
		new(detaching(ErrDetach)): 0,
		new(detaching(fmt.Errorf("waiting: %w", DetachFor(time.Hour)))): 3_600_000,
		new(NewExternalTool[orderInput]("act", "")):                     0,
	} {
		session := worker.NewSession()
		check(session.Register(ctx, *tool))
		run := must(session.Stream(ctx, say("order")))
		var detached protocol.ToolCallDetached
		check(until(ctx, run, protocol.EventToolCallDetached).Decode(&detached))
		equal(t, detached.TimeoutMS, timeoutMS)
		runs[run.ID()] = run
	}
	for call, err := range other.OpenCalls(ctx, protocol.CallQuery{State: "detached", Limit: 1}) {
		check(err)
		equal(t, call.Input["id"], any(json.Number("9007199254740993")))
		equal(t, must(other.Answer(ctx, call.CallID, call.Input["id"])), true)
		equal(t, must(other.Answer(ctx, call.CallID, "Again")), false)
		equal(t, must(runs[call.RunID].Result(ctx)).Content, "9007199254740993")
		delete(runs, call.RunID)
	}
	equal(t, len(runs), 0)
	failsWith(t, errorOf(other.Answer(ctx, "absent", "Blue")), CodeNotFound)
}

func TestATimeoutWithoutAUnitDoesNotDetach(t *testing.T) {
	ctx, session := newSession(t)
	check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) { return nil, DetachFor(30) })))
	contains(t, must(session.Send(ctx, say("act"))).Content, "a millisecond or more")
}

func TestAnApproverChangesTheInputAndIsNamed(t *testing.T) {
	ctx, session := newSession(t)
	tool := NewTool("act", "", func(_ context.Context, in orderInput) (orderInput, error) { return in, nil })
	tool.Approval = "blocking"
	check(session.Register(ctx, tool))
	run := must(session.Stream(ctx, say("order")))
	var approval protocol.Approval
	check(until(ctx, run, protocol.EventApprovalUpdated).Decode(&approval))
	approval.Input["items"] = []string{"milk"}
	decision := protocol.Decision{ApprovalID: approval.ApprovalID, Approve: true, Input: approval.Input, Actor: "user-7"}
	equal(t, must(session.client.ApprovalDecide(ctx, decision)).DecidedBy, "user-7")
	contains(t, lastResult(ctx, run).Result, `{"id":9007199254740993,"items":["milk"]}`)
}

func TestAResultOverMaxResultTokensIsShortenedForTheModel(t *testing.T) {
	ctx, session := newSession(t)
	tool := act(func(context.Context, *ToolCall) (any, error) { return strings.Repeat("A line. ", 500), nil })
	tool.MaxResultTokens = 200
	check(session.Register(ctx, tool))
	equal(t, lastResult(ctx, must(session.Stream(ctx, say("act")))).Shortened, new(true))
}
