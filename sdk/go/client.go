// Package agentkernel is a client of AgentKernel. It serves tools and streams answers, and it reconnects, claims
// calls and keeps cursors by itself. All methods are safe for concurrent use.
package agentkernel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// The SDK keeps state for these, which a bare command would leave wrong.
var methodFor = map[string]string{
	"events.subscribe":   "Session.Events",
	"events.unsubscribe": "Session.Events",
	"tool.register":      "Register",
	"tool.unregister":    "Unregister",
}

// Options configure a [Client]. The zero value works.
type Options struct {
	// URL defaults to AGENTKERNEL_URL, else ws://127.0.0.1:9991/ws.
	URL string
	// Token defaults to AGENTKERNEL_TOKEN.
	Token string
	// MaxConcurrentTools defaults to 64. Further calls wait unclaimed, so that another replica can take them.
	MaxConcurrentTools int
	// Wait is how long Connect keeps trying if the kernel is not up yet.
	Wait time.Duration
	// RetryFor is how long commands and streams wait out an outage, by default two minutes.
	// The client itself reconnects for ever.
	RetryFor time.Duration
	// HTTPClient makes the handshake. Give one for a private certificate authority or a proxy.
	HTTPClient *http.Client
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Client is one connection to a kernel, for any number of sessions and goroutines.
type Client struct {
	link          *link
	subscriptions *subscriptions
	registry      *registry
	executor      *executor
	compactor     *compactor
}

// Connect opens a client. The context bounds the connecting only.
func Connect(ctx context.Context, options Options) (*Client, error) {
	if options.MaxConcurrentTools < 0 {
		return nil, errorf(CodeInvalidRequest, "MaxConcurrentTools is %d; give 1 or more.", options.MaxConcurrentTools)
	}
	address, err := addressOf(options)
	if err != nil {
		return nil, err
	}
	l := &link{
		address:    address,
		retryFor:   cmp.Or(options.RetryFor, 2*time.Minute),
		log:        cmp.Or(options.Logger, slog.Default()),
		unanswered: map[int64]*request{},
	}
	l.life, l.stop = context.WithCancel(context.Background())
	c := &Client{link: l, subscriptions: newSubscriptions(l), registry: newRegistry(l), compactor: newCompactor(l)}
	c.executor = newExecutor(l, c.registry, cmp.Or(options.MaxConcurrentTools, 64))
	// Subscriptions are first, so that nothing which a new socket sets off is missed.
	l.listeners = []listener{c.subscriptions, c.registry, c.executor, c.compactor}
	l.disconnected = c.subscriptions.disconnected
	if err := l.open(ctx, options.Wait); err != nil {
		l.stop()
		return nil, err
	}
	go c.subscriptions.sweepEvery(l.life, linger)
	return c, nil
}

// Hello is the kernel's latest greeting: its version and limits, and this client's tenant and role.
func (c *Client) Hello() protocol.Hello {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	hello := c.link.hello
	hello.Limits, hello.Commands = maps.Clone(hello.Limits), slices.Clone(hello.Commands)
	return hello
}

// Connected reports whether a socket is open now, as for a readiness probe.
func (c *Client) Connected() bool {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.link.socket != nil && c.link.failure == nil
}

// Done is closed when the client has ended for good: it was closed, or the kernel no longer accepts its token.
func (c *Client) Done() <-chan struct{} { return c.link.life.Done() }

// Err says why the client ended, and is nil until then.
func (c *Client) Err() error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.link.failure
}

// Shutdown withdraws from shared tools, finishes the calls in hand, and disconnects. Runs go on in the kernel.
// If the context ends first, handlers are cancelled, the model is told that their effect is unknown, and the
// context's error is returned. Since it waits for handlers, one of them must call it in a goroutine of its own.
func (c *Client) Shutdown(ctx context.Context) error {
	defer c.link.close()
	c.link.mu.Lock()
	c.executor.takeNoMore()
	withdrawn := c.registry.withdrawAll()
	c.link.mu.Unlock()
	// Calls that were sent before the kernel read the withdrawal arrive ahead of its answer.
	select {
	case <-withdrawn:
	case <-ctx.Done():
	}
	err := c.executor.finish(ctx)
	c.compactor.finish(ctx)
	return err
}

// Close is Shutdown with 30 seconds to finish.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return c.Shutdown(ctx)
}

// Register serves a shared tool, which all of the tenant's sessions are offered.
// Clients that register the same name form a pool.
func (c *Client) Register(ctx context.Context, tool Tool) error { return c.registry.add(ctx, "", tool) }

// Unregister withdraws this client from a shared tool. Calls in hand finish.
func (c *Client) Unregister(ctx context.Context, name string) error {
	return c.registry.remove(ctx, "", name)
}

// Call sends a command by its name, with no session, and decodes the answer into result, which may be nil.
func (c *Client) Call(ctx context.Context, command string, payload, result any) error {
	return c.call(ctx, command, "", payload, result)
}

func (c *Client) call(ctx context.Context, command, sessionID string, payload, result any) error {
	if method := methodFor[command]; method != "" {
		return errorf(CodeInvalidRequest, "The SDK sends %s itself; use %s.", command, method)
	}
	persistence := unlessLost
	if repeatable[command] {
		persistence = repeat
	}
	if keyed[command] || command == "run.cancel" {
		fields, err := fieldsOf(payload)
		if err != nil {
			return notJSON(command, err)
		}
		if keyed[command] && isBlank(fields["idempotency_key"]) {
			fields["idempotency_key"] = json.RawMessage(`"` + rand.Text() + `"`)
		}
		if !isBlank(fields["run_id"]) {
			persistence = repeat
		}
		payload = fields
	}
	if sessionID != "" && (command == "session.send" || command == "session.retry") {
		subscription, err := c.subscriptions.hold(ctx, sessionID)
		if err != nil {
			return err
		}
		defer subscription.release()
	}
	err := c.link.ask(ctx, c.link.newRequest(command, sessionID, payload, persistence), result)
	if err == nil && command == "session.delete" {
		c.link.mu.Lock()
		defer c.link.mu.Unlock()
		c.registry.forget(sessionID)
		c.compactor.forget(sessionID)
	}
	return err
}

func fieldsOf(payload any) (fields map[string]json.RawMessage, err error) {
	data, err := encode(payload)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	return fields, err
}

func isBlank(value json.RawMessage) bool {
	return len(value) == 0 || string(value) == `""` || string(value) == "null"
}

type caller interface {
	Call(ctx context.Context, command string, payload, result any) error
}

func typed[Result any](ctx context.Context, to caller, command string, payload any) (*Result, error) {
	result := new(Result)
	if err := to.Call(ctx, command, payload, result); err != nil {
		return nil, err
	}
	return result, nil
}

func setOf(names ...string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
