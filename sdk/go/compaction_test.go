package agentkernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"agentkernel.internal/agentkernel/protocol"
)

// fill sets the session's context window, and adds about 1,000 tokens for each page.
func fill(ctx context.Context, session *Session, window int64, pages int) {
	must(session.ProviderUpdate(ctx, protocol.ProviderUpdate{ContextWindowTokens: window}))
	for i := range pages {
		role := []string{"user", "assistant"}[i%2]
		must(session.MessageInsert(ctx, protocol.Insert{Role: role, Content: strings.Repeat("bee ", 1000)}))
	}
}

func summariesOf(ctx context.Context, session *Session) (texts []string) {
	for _, seed := range must(session.ContextPreview(ctx, protocol.PreviewQuery{})).Seeds {
		texts = append(texts, seed.Content)
	}
	return texts
}

func TestHistoryThatTheModelCannotTakeAtOnceIsSummarisedInPieces(t *testing.T) {
	// The model takes 20,000 tokens. Told of a far larger window, the kernel finds out only when it is refused.
	for _, window := range []int64{20_000, 1_000_000} {
		ctx, session := newSession(t)
		fill(ctx, session, window, 50)
		check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) { return "done", nil })))
		check(session.AutoCompact(ctx, Compaction{Keep: 10}))
		equal(t, must(session.Send(ctx, say("act"))).Content, "done")
		equal(t, summariesOf(ctx, session), []string{"Ada keeps bees."})
		forks := must(session.client.SessionList(ctx, protocol.SessionQuery{Metadata: map[string]any{scratchKey: session.ID()}}))
		equal(t, forks.Total, 0)
	}
}

func TestARunThatPausedEarlierIsCompactedWithTheGivenSummariser(t *testing.T) {
	ctx, session := newSession(t)
	fill(ctx, session, 4000, 4)
	must(session.ContextSeedSet(ctx, protocol.SeedSet{Kind: "compaction_summary", Content: "Before."}))
	must(session.ContextConfigure(ctx, protocol.Configure{PauseAt: new(int64(75))}))
	run := must(session.Stream(ctx, say("say on")))
	until(ctx, run, protocol.EventRunPaused)

	summarize := func(_ context.Context, summary string, older []protocol.Message) (string, error) {
		return summary + " " + older[0].Text[:3], nil
	}
	check(session.AutoCompact(ctx, Compaction{Summarize: summarize}))
	equal(t, must(run.Result(ctx)).Content, "say on")
	equal(t, summariesOf(ctx, session), []string{"Before. bee"})
}

func TestAFailingSummariserHidesNothingAndTheRunGoesOn(t *testing.T) {
	for _, failing := range []func() (string, error){
		func() (string, error) { return "", errors.New("no") },
		func() (string, error) { return " ", nil },
		func() (string, error) { panic("no") },
	} {
		ctx, session := newSession(t)
		fill(ctx, session, 4000, 4)
		summarize := func(context.Context, string, []protocol.Message) (string, error) { return failing() }
		check(session.AutoCompact(ctx, Compaction{Summarize: summarize}))
		run := must(session.Stream(ctx, say("say on")))
		until(ctx, run, protocol.EventRunResumed)
		equal(t, must(run.Result(ctx)).Content, "say on")
		equal(t, must(session.ContextPreview(ctx, protocol.PreviewQuery{})).Counts.ActiveMessages, 6)
	}
}

func TestCancellingAPausedRunStopsItsSummariser(t *testing.T) {
	ctx, session := newSession(t)
	fill(ctx, session, 4000, 4)
	summarizing := make(chan context.Context)
	summarize := func(ctx context.Context, _ string, _ []protocol.Message) (string, error) {
		summarizing <- ctx
		<-ctx.Done()
		return "", ctx.Err()
	}
	failsWith(t, session.AutoCompact(ctx, Compaction{PauseAt: 50, Keep: 50}), CodeInvalidRequest)
	check(session.AutoCompact(ctx, Compaction{Summarize: summarize}))
	run := must(session.Stream(ctx, say("say on")))
	work := <-summarizing
	check(run.Cancel(ctx))
	<-work.Done()
	equal(t, must(run.Result(ctx)).Status, "cancelled")
}

func TestASeedChangeKeepsTheSummaryButAnExclusionDiscardsIt(t *testing.T) {
	ctx, session := newSession(t)
	fill(ctx, session, 4000, 4)
	attempts := 0
	summarize := func(ctx context.Context, _ string, older []protocol.Message) (string, error) {
		must(session.ContextSeedSet(ctx, protocol.SeedSet{Kind: "world_state", Content: "Changed."}))
		if attempts++; attempts == 1 {
			must(session.ContextExclude(ctx, protocol.RangeEdit{StartMessageID: older[0].MessageID}))
		}
		return fmt.Sprint("Attempt ", attempts), nil
	}
	check(session.AutoCompact(ctx, Compaction{Summarize: summarize}))
	must(session.Send(ctx, say("say on")))
	equal(t, slices.Sorted(slices.Values(summariesOf(ctx, session))), []string{"Attempt 2", "Changed."})
}

func TestARefusalIsNotTakenForASummary(t *testing.T) {
	ctx, session := newSession(t)
	// Ollama's API does not mark a refusal.
	must(session.ProviderUpdate(ctx, protocol.ProviderUpdate{Protocol: "openai", Model: "prim"}))
	fill(ctx, session, 4000, 4)
	check(session.AutoCompact(ctx, Compaction{}))
	run := must(session.Stream(ctx, say("say on")))
	until(ctx, run, protocol.EventRunPaused)
	equal(t, must(run.Result(ctx)).Content, "say on")
	equal(t, summariesOf(ctx, session), nil)
}
