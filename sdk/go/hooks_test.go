package agentkernel

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

func TestAHookAllowsReplacesBlocksAndFailsClosed(t *testing.T) {
	ctx, client := connect(t, Options{})
	screen := func(_ context.Context, request HookRequest) (string, error) {
		switch request.Text {
		case "say secret":
			return "say " + request.Point + " " + request.SessionID, nil
		case "empty":
			return "", nil
		case "block":
			return "", fmt.Errorf("wrapped: %w", Block("Not here"))
		case "error":
			return request.Text, errors.New(request.Text)
		case "panic":
			panic(request.Text)
		case "exit":
			runtime.Goexit()
		}
		return request.Text, nil
	}
	check(client.RegisterHook(ctx, Hook{Name: "screen", Handler: screen}))
	must(client.AgentPut(ctx, protocol.AgentPut{Name: "screened", Hooks: &protocol.Hooks{Input: "screen"}, RetentionDays: new(30.0)}))
	session := client.Session("screened").WithAgent("screened")
	equal(t, must(session.Send(ctx, say("say same"))).Content, "say same")
	equal(t, must(session.Send(ctx, say("say secret"))).Content, "say input screened")

	const failed = "The input was blocked by the hook 'screen': The hook failed; see the log of its process."
	for text, message := range map[string]string{
		"empty": "A hook removed all of the input.",
		"block": "The input was blocked by the hook 'screen': Not here.",
		"error": failed, "panic": failed, "exit": failed,
	} {
		equal(t, errorOf(session.Send(ctx, say(text))).Error(), "agentkernel: blocked: "+message)
	}
}

func TestAHookRunsBesideBusyToolsSurvivesAReconnectAndCanBeUnregistered(t *testing.T) {
	way := newRelay(t)
	ctx, worker := connect(t, Options{URL: way.address, MaxConcurrentTools: 1})
	_, session := newSession(t)
	busy, started := worker.NewSession(), make(chan struct{})
	check(busy.Register(ctx, act(func(ctx context.Context, _ *ToolCall) (any, error) {
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	})))
	held := must(busy.Stream(ctx, say("act")))
	<-started
	var asked atomic.Int32
	check(worker.RegisterHook(ctx, Hook{Name: "pooled", Handler: func(ctx context.Context, _ HookRequest) (string, error) {
		if asked.Add(1) == 1 {
			way.cut(false)
			<-ctx.Done()
		}
		return "say worker", ctx.Err()
	}}))
	must(session.Update(ctx, protocol.Update{Hooks: &protocol.Hooks{Input: "pooled"}}))
	equal(t, must(session.Send(ctx, say("Hello"))).Content, "say worker")

	check(worker.UnregisterHook(ctx, "pooled"))
	other := func(context.Context, HookRequest) (string, error) { return "say other", nil }
	check(session.client.RegisterHook(ctx, Hook{Name: "pooled", Handler: other}))
	equal(t, must(session.Send(ctx, say("Hello"))).Content, "say other")
	check(held.Cancel(ctx))
}

func TestAResultIsSentAgainUntilAHookScreensItOrItsRunIsCancelled(t *testing.T) {
	ctx, session := newSession(t)
	var ran, asked atomic.Int32
	check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) {
		return fmt.Sprint("secret ", ran.Add(1)), nil
	})))
	must(session.Update(ctx, protocol.Update{Hooks: &protocol.Hooks{ToolResult: "slow"}}))
	stall := func(ctx context.Context, _ HookRequest) (string, error) {
		asked.Add(1)
		<-ctx.Done()
		return "", ctx.Err()
	}
	startStalled := func() *Run {
		asked.Store(0)
		check(session.client.RegisterHook(ctx, Hook{Name: "slow", Handler: stall, Timeout: 20 * time.Millisecond}))
		run := must(session.Stream(ctx, say("act")))
		eventually(t, func() bool { return asked.Load() > 1 })
		return run
	}
	run := startStalled()
	check(session.client.RegisterHook(ctx, Hook{Name: "slow", Handler: func(_ context.Context, request HookRequest) (string, error) {
		return strings.ReplaceAll(request.Text, "secret", "masked"), nil
	}}))
	for _, event := range must(readAll(ctx, run)) {
		equal(t, strings.Contains(string(event.Payload), "secret"), false)
	}
	equal(t, must(run.Result(ctx)).Content, "masked 1")

	check(startStalled().Cancel(ctx))
	// Closing fails if a result is still being sent.
	check(session.client.Close())
}
