package agentkernel

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

func TestAnAbsentKernelIsExplainedAndCanBeWaitedFor(t *testing.T) {
	network := newRelay(t)
	network.cut(true)
	_, err := Connect(t.Context(), Options{URL: network.address})
	failsWith(t, err, CodeUnreachable)
	contains(t, err.Error(), "agentkernel serve")

	time.AfterFunc(100*time.Millisecond, func() { network.cut(false) })
	_, client := connect(t, Options{URL: network.address, Wait: time.Minute})
	equal(t, client.Connected(), true)
}

func TestTheEnvironmentGivesTheURLAndTheToken(t *testing.T) {
	t.Setenv("AGENTKERNEL_URL", "http://"+kernelAddress)
	_, err := Connect(t.Context(), Options{Wait: time.Hour})
	failsWith(t, err, CodeUnauthorized)
	contains(t, err.Error(), "AGENTKERNEL_TOKEN")
	failsWith(t, errorOf(Connect(t.Context(), Options{Token: "wrong"})), CodeUnauthorized)

	t.Setenv("AGENTKERNEL_TOKEN", testToken+"\n")
	client := must(Connect(t.Context(), Options{}))
	defer client.Close()
	equal(t, client.Hello().Role, "admin")
}

func TestBadOptionsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for _, options := range []Options{
		{URL: "ftp://" + kernelAddress},
		{URL: "ws://ada:secret@" + kernelAddress},
		{URL: kernelAddress, Token: "secret\r\nX: y"},
		{URL: kernelAddress, MaxConcurrentTools: -1},
	} {
		_, err := Connect(t.Context(), options)
		failsWith(t, err, CodeInvalidRequest)
		equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}

func TestAPrivateCertificateIsTrustedThroughTheHTTPClient(t *testing.T) {
	server := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: kernelAddress}))
	t.Cleanup(server.Close)
	contains(t, errorOf(Connect(t.Context(), Options{URL: server.URL})).Error(), "Options.HTTPClient")
	ctx, client := connect(t, Options{URL: server.URL, HTTPClient: server.Client()})
	equal(t, must(client.NewSession().Send(ctx, say("say hello"))).Content, "say hello")
}

func TestARedirectIsNotFollowedWithTheToken(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("http://"+kernelAddress+"/ws", http.StatusFound))
	defer server.Close()
	contains(t, errorOf(Connect(t.Context(), Options{URL: server.URL, Token: testToken})).Error(), "HTTP 302")
}

func TestAClientEndsWhenItsTokenIsNoLongerAccepted(t *testing.T) {
	network := newRelay(t)
	ctx, client := connect(t, Options{URL: network.address, HTTPClient: &http.Client{Transport: &revoking{}}})
	network.cut(false)
	<-client.Done()
	failsWith(t, client.Err(), CodeUnauthorized)
	failsWith(t, errorOf(client.SystemStats(ctx)), CodeUnauthorized)
}

// revoking lets only the first handshake have its token.
type revoking struct{ used bool }

func (r *revoking) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.used {
		request.Header.Set("Authorization", "Bearer revoked")
	}
	r.used = true
	return http.DefaultTransport.RoundTrip(request)
}

func TestZeroValuesThatMeanSomethingAreSent(t *testing.T) {
	ctx, session := newSession(t)
	must(session.Update(ctx, protocol.Update{Title: new("Bees")}))
	equal(t, must(session.Update(ctx, protocol.Update{})).Session.Title, "Bees")
	equal(t, must(session.Update(ctx, protocol.Update{Title: new("")})).Session.Title, "")
	equal(t, must(session.ProviderUpdate(ctx, protocol.ProviderUpdate{Temperature: new(0.0)})).Provider.Temperature, new(0.0))
	equal(t, must(session.ContextSeedAdd(ctx, protocol.SeedAdd{Content: "x"})).Seed.Enabled, true)
	equal(t, must(session.ContextSeedAdd(ctx, protocol.SeedAdd{Content: "x", Enabled: new(false)})).Seed.Enabled, false)
}

func TestBadInputIsAnErrorAndTheClientGoesOn(t *testing.T) {
	ctx, client := connect(t, Options{})
	for _, id := range []string{"", "a\nb", "\xff", strings.Repeat("x", 257)} {
		failsWith(t, errorOf(client.Session(id).Stream(ctx, say("hi"))), CodeInvalidRequest)
		failsWith(t, errorOf(client.Session(id).SystemPromptSet(ctx, protocol.PromptSet{SystemPrompt: "x"})), CodeInvalidRequest)
	}
	session := client.Session(strings.Repeat("蜂", 256))
	for _, depth := range []int{200, 5000} {
		deep := map[string]any{}
		for range depth {
			deep = map[string]any{"a": deep}
		}
		failsWith(t, errorOf(session.Update(ctx, protocol.Update{Metadata: deep})), CodeLimitExceeded)
	}
	failsWith(t, errorOf(session.Update(ctx, protocol.Update{Metadata: map[string]any{"f": t.Name}})), CodeInvalidRequest)
	failsWith(t, client.Call(ctx, "no.such", nil, nil), CodeUnknownCommand)
	failsWith(t, client.Call(ctx, "events.unsubscribe", nil, nil), CodeInvalidRequest)
	failsWith(t, session.Follow("").Cancel(ctx), CodeInvalidRequest)
	equal(t, must(session.Send(ctx, say("say 你好\u2028\x00"))).Content, "say 你好\u2028\x00")
}

func TestALostResponseRepeatsOnlyWhatIsSafeToRepeat(t *testing.T) {
	network := newRelay(t)
	ctx, client := connect(t, Options{URL: network.address})
	_, witness := connect(t, Options{})
	session, fork := client.NewSession(), witness.NewSession()
	size := func(s *Session) int64 { return must(witness.Session(s.ID()).Get(ctx)).MessageCount }

	network.loseAnswers()
	inserted, forked := make(chan error), make(chan error)
	go func() {
		inserted <- errorOf(session.MessageInsert(ctx, protocol.Insert{Role: "user", Content: "Once"}))
	}()
	eventually(t, func() bool { return size(session) == 1 })
	go func() {
		forked <- errorOf(client.SessionFork(ctx, protocol.Fork{SourceSessionID: session.ID(), NewSessionID: fork.ID()}))
	}()
	eventually(t, func() bool { return size(fork) == 1 })
	network.cut(false)

	failsWith(t, <-forked, CodeConnectionLost)
	check(<-inserted)
	equal(t, size(session), 1)
}

func TestALongOutageFailsCommandsAndTheClientStillComesBack(t *testing.T) {
	network := newRelay(t)
	ctx, client := connect(t, Options{URL: network.address, RetryFor: time.Millisecond})
	run := must(client.NewSession().Stream(ctx, say("stall")))
	network.cut(true)
	failsWith(t, errorOf(readAll(ctx, run)), CodeUnreachable)
	failure, _ := errors.AsType[*Error](errorOf(client.SystemStats(ctx)))
	equal(t, failure.Code, CodeUnreachable)
	equal(t, failure.Retryable, true)

	network.cut(false)
	eventually(t, client.Connected)
	check(run.Cancel(ctx))
	equal(t, last(must(readAll(ctx, run))).Type, protocol.EventRunCancelled)
}

func TestClosingEndsStreamsAndLeavesNoGoroutine(t *testing.T) {
	ctx, client := connect(t, Options{})
	session := client.NewSession()
	summarize := func(context.Context, string, []protocol.Message) (string, error) { return "Short.", nil }
	check(session.AutoCompact(ctx, Compaction{Summarize: summarize}))
	run := must(session.Stream(ctx, say("stall")))
	ended := make(chan error, 2)
	go func() { ended <- errorOf(readAll(ctx, run)) }()
	go func() { ended <- errorOf(run.Result(ctx)) }()
	check(client.Close())

	failsWith(t, <-ended, CodeClosed)
	failsWith(t, <-ended, CodeClosed)
	failsWith(t, client.Register(ctx, act(func(context.Context, *ToolCall) (any, error) { return nil, nil })), CodeClosed)
	check(client.Close())
	eventually(t, func() bool {
		stacks := make([]byte, 1<<20)
		text := string(stacks[:runtime.Stack(stacks, true)])
		return !strings.Contains(text, "(*connection)") && !strings.Contains(text, "(*subscriptions)") &&
			!strings.Contains(text, "coder/websocket")
	})
}
