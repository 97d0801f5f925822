package agentkernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"agentkernel.internal/agentkernel/protocol"
)

func TestARunGivesTheSameEventsLiveAgainAndToAFollower(t *testing.T) {
	ctx, session := newSession(t)
	must(session.Send(ctx, say("say "+strings.Repeat("word ", 700))))
	run := must(session.Stream(ctx, say("ponder")))
	live := must(readAll(ctx, run))
	must(session.Send(ctx, say("say "+strings.Repeat("word ", 700))))
	_, other := connect(t, Options{})

	gist := func(events []Event) (lines []string) {
		for _, event := range events {
			lines = append(lines, fmt.Sprint(event.Seq, event.Type, event.Thinking, event.TextSoFar))
		}
		return lines
	}
	equal(t, live[0].Type, protocol.EventRunStarted)
	equal(t, last(live).TextSoFar, "Yes.")
	equal(t, slices.ContainsFunc(live, func(e Event) bool { return e.Thinking == "Let " }), true)
	equal(t, gist(must(readAll(ctx, run))), gist(live))
	equal(t, gist(must(readAll(ctx, other.Session(session.ID()).Follow(run.ID())))), gist(live))
	failsWith(t, errorOf(readAll(ctx, other.NewSession().Follow(run.ID()))), CodeNotFound)
}

func TestARepeatedKeyStreamsTheFirstRun(t *testing.T) {
	ctx, session := newSession(t)
	send := protocol.Send{Message: "say it once", IdempotencyKey: "order-17"}
	for range 2 {
		equal(t, last(must(readAll(ctx, must(session.Stream(ctx, send))))).TextSoFar, "say it once")
	}
	equal(t, must(session.Get(ctx)).MessageCount, 2)
}

func TestAFailedRunIsAnErrorEverywhereAndCanBeRetried(t *testing.T) {
	ctx, session := newSession(t)
	failsWith(t, errorOf(session.Send(ctx, say("refuse"))), CodeProviderAuth)
	run := must(session.Retry(ctx, protocol.Retry{}))
	events, err := readAll(ctx, run)
	equal(t, last(events).Type, protocol.EventRunFailed)
	for _, err := range []error{err, errorOf(run.Result(ctx))} {
		failure, _ := errors.AsType[*Error](err)
		equal(t, failure.Code, CodeProviderAuth)
		equal(t, failure.RunID, run.ID())
	}
}

func TestAnEndedContextLeavesTheRunGoing(t *testing.T) {
	ctx, session := newSession(t)
	run := must(session.Stream(ctx, say("stall")))
	brief, cancel := context.WithCancel(ctx)
	defer cancel()
	var ending error
	for event, err := range run.Events(brief) {
		if ending = err; event.Text != "" {
			cancel()
		}
	}
	failsWith(t, ending, context.Canceled)
	failsWith(t, errorOf(session.Send(ctx, say("hi"))), CodeSessionBusy)

	queued := must(session.Stream(ctx, protocol.Send{Message: "say next", IfBusy: "queue"}))
	check(run.Cancel(ctx))
	equal(t, must(run.Result(ctx)).Content, "One ")
	equal(t, last(must(readAll(ctx, queued))).TextSoFar, "say next")
}

func TestAStreamEndsWhenItsSessionWasDeletedDuringAnOutage(t *testing.T) {
	network := newRelay(t)
	ctx, client := connect(t, Options{URL: network.address})
	_, other := connect(t, Options{})
	session := client.NewSession()
	run := must(session.Stream(ctx, say("stall")))
	network.cut(true)
	must(other.Session(session.ID()).Delete(ctx, protocol.Delete{Permanent: true}))
	network.cut(false)
	failsWith(t, errorOf(readAll(ctx, run)), CodeNotFound)
}

func TestAResultOutlastsItsSessionOnceItHasBeenSeen(t *testing.T) {
	extract := protocol.Send{Message: "extract", OutputSchema: map[string]any{"type": "object"}}
	for _, send := range []protocol.Send{say("act"), say("stall"), extract} {
		ctx, session := newSession(t)
		send.Metadata, send.Account = map[string]any{"user": 7}, "acme"
		run := must(session.Stream(ctx, send))
		for event, err := range run.Events(ctx) {
			if check(err); send.Message == "stall" && event.Text != "" {
				check(run.Cancel(ctx))
			}
		}
		asked := session.Follow(run.ID())
		want := must(asked.Result(ctx))
		must(session.Delete(ctx, protocol.Delete{Permanent: true}))

		equal(t, must(asked.Result(ctx)), want)
		equal(t, must(run.Result(ctx)), want)
		failsWith(t, errorOf(session.Follow(run.ID()).Result(ctx)), CodeNotFound)
	}
}

func TestARetryAndAFollowerKeepTheOptionsThatTheyDidNotGive(t *testing.T) {
	ctx, session := newSession(t)
	send := protocol.Send{Message: "extract", OutputSchema: map[string]any{"type": "object"}, Metadata: map[string]any{"user": 7}}
	followed := session.Follow(must(session.Send(ctx, send)).RunID)
	answer := last(must(session.Messages(ctx, protocol.MessageQuery{})).Messages)
	runs := []*Run{followed, must(session.Retry(ctx, protocol.Retry{FromMessageID: answer.MessageID}))}
	var stored []*protocol.RunDetails
	for _, run := range runs {
		must(readAll(ctx, run))
		stored = append(stored, must(session.RunGet(ctx, protocol.RunQuery{RunID: run.ID()})))
	}
	equal(t, *stored[1].Retried && stored[1].Output != nil && len(stored[1].Metadata) == 1, true)
	must(session.Delete(ctx, protocol.Delete{Permanent: true}))
	for i, run := range runs {
		equal(t, must(run.Result(ctx)), stored[i])
	}
}

func TestAResultSaysThatAFailureIsWorthARetryEvenOnceItsSessionIsGone(t *testing.T) {
	ctx, session := newSession(t)
	run := must(session.Stream(ctx, say("overload")))
	_, streamed := readAll(ctx, run)
	equal(t, streamed.(*Error).Retryable, true)
	equal(t, errorOf(session.Follow(run.ID()).Result(ctx)), streamed)
	must(session.Delete(ctx, protocol.Delete{Permanent: true}))
	equal(t, errorOf(run.Result(ctx)), streamed)
}

func TestAnAnswerIsDecodedIntoItsType(t *testing.T) {
	type person struct {
		Name string `json:"name"`
		ID   int64  `json:"id"`
	}
	ctx, session := newSession(t)
	got, _, err := SendFor[person](ctx, session, say("extract"))
	check(err)
	equal(t, got, person{"Ada", 9007199254740993})
	_, _, err = SendFor[struct{ Name int }](ctx, session, protocol.Send{Message: "extract", OutputSchema: must(SchemaFor[person]())})
	failsWith(t, err, CodeOutputInvalid)
	_, _, err = SendFor[struct{ ID float64 }](ctx, session, protocol.Send{Message: "extract", OutputSchema: must(SchemaFor[person]())})
	failsWith(t, err, CodeOutputInvalid)
	contains(t, err.Error(), "output.id is 9007199254740993")
}

func TestASessionsEventsComeFromACursorAndThenLive(t *testing.T) {
	ctx, session := newSession(t)
	insert := func(text string) { must(session.MessageInsert(ctx, protocol.Insert{Role: "user", Content: text})) }
	insert("one")
	cursor := must(session.State(ctx, protocol.MediaOption{})).CurrentSeq
	insert("two")
	var texts []string
	for event, err := range session.Events(ctx, cursor) {
		var added protocol.MessageAdded
		check(errors.Join(err, event.Decode(&added)))
		if texts = append(texts, added.Content); len(texts) == 2 {
			break
		}
		insert("three")
	}
	equal(t, texts, []string{"two", "three"})
}

func TestASlowReaderHoldsUpNobodyAndCostsBoundedMemory(t *testing.T) {
	ctx, session := newSession(t)
	message := "say " + strings.Repeat("a ", 3*maxQueuedEvents) + "end"
	run := must(session.Stream(ctx, say(message)))
	var text string
	for event, err := range run.Events(ctx) {
		if check(err); event.Type == protocol.EventRunStarted {
			must(run.Result(ctx))
			queued := 0
			session.client.connection.mu.Lock()
			for f := range session.client.subscriptions.sessions[session.id].readers {
				queued += len(f.live)
			}
			session.client.connection.mu.Unlock()
			equal(t, queued <= maxQueuedEvents, true)
		}
		text += event.Text
	}
	equal(t, text, message)
}

func TestManyGoroutinesLoseNothingWhileTheConnectionKeepsDroppingAndNothingIsKept(t *testing.T) {
	const sessions, turns = 20, 3
	network := newRelay(t)
	ctx, client := connect(t, Options{URL: network.address, MaxConcurrentTools: 4})
	var calls atomic.Int64
	var all sync.WaitGroup
	for range sessions {
		all.Go(func() {
			session := client.NewSession()
			answer := strings.Repeat("word ", 20) + session.ID()
			check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) {
				if calls.Add(1)%15 == 0 {
					network.cut(false)
				}
				return answer, nil
			})))
			for range turns {
				end := last(must(readAll(ctx, must(session.Stream(ctx, say("act"))))))
				if end.TextSoFar != answer || end.Type != protocol.EventRunCompleted {
					t.Errorf("The stream ended in %s with %q.", end.Type, end.TextSoFar)
				}
			}
			check(session.Release(ctx))
		})
	}
	all.Wait()
	equal(t, calls.Load(), sessions*turns)
	eventually(t, func() bool {
		client.connection.mu.Lock()
		defer client.connection.mu.Unlock()
		client.subscriptions.unsubscribeIdle()
		return len(client.subscriptions.sessions)+len(client.registry.tools)+len(client.executor.jobs)+len(client.connection.pending) == 0
	})
}
