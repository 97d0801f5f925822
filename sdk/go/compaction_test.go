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

func TestCompactionGoesOnAfterTheClientThatAskedHasClosed(t *testing.T) {
	ctx, session := newSession(t)
	fill(ctx, session, 4000, 4)
	_, other := connect(t, Options{})
	check(other.Session(session.ID()).AutoCompact(ctx, Compaction{}))
	check(other.Close())

	run := must(session.Stream(ctx, protocol.Send{Message: "say on", Account: session.ID()}))
	equal(t, must(run.Result(ctx)).Content, "say on")
	equal(t, summariesOf(ctx, session), []string{"Ada keeps bees."})
	records := must(session.client.UsageList(ctx, protocol.UsageQuery{Account: new(session.ID())})).Records
	equal(t, []string{records[0].Purpose, last(records).Purpose}, []string{"summary", "step"})
}

func TestASecondAutoCompactReplacesTheFirstAndReleaseEndsIt(t *testing.T) {
	ctx, session := newSession(t)
	settings := func() []any {
		now := must(session.ContextPreview(ctx, protocol.PreviewQuery{})).Settings
		return []any{now.OnPause, int(now.PauseAt), int(*now.Keep), now.Instructions}
	}
	check(session.AutoCompact(ctx, Compaction{PauseAt: 90, Keep: 80, Instructions: "Be brief."}))
	equal(t, settings(), []any{"summarize", 90, 80, "Be brief."})
	check(session.AutoCompact(ctx, Compaction{}))
	_, other := connect(t, Options{})
	check(other.Session(session.ID()).Release(ctx))
	equal(t, settings(), []any{"summarize", 75, 25, ""})
	check(session.Release(ctx))
	equal(t, settings(), []any{"wait", 0, 25, ""})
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
