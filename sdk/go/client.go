// Package agentkernel is the Go SDK for AgentKernel. It serves tools and streams answers. It reconnects, claims tool
// calls and resumes event streams automatically. All methods are safe for concurrent use.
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

// The SDK keeps state for these commands, and sending one directly would make that state wrong.
var methodFor = map[string]string{
	"events.subscribe":   "Session.Events",
	"events.unsubscribe": "Session.Events",
	"hook.register":      "RegisterHook",
	"hook.unregister":    "UnregisterHook",
	"tool.register":      "Register",
	"tool.unregister":    "Unregister",
}

// Options configure a [Client]. The zero value works.
type Options struct {
	// URL defaults to AGENTKERNEL_URL, then to ws://127.0.0.1:9991/ws.
	URL string
	// Token defaults to AGENTKERNEL_TOKEN.
	Token string
	// MaxConcurrentTools defaults to 64. Further calls wait unclaimed, so that another replica can take them.
	MaxConcurrentTools int
	// Wait is how long Connect keeps trying if the kernel is not up yet.
	Wait time.Duration
	// RetryFor is how long commands and streams keep retrying in an outage. It defaults to two minutes. The client
	// never stops reconnecting.
	RetryFor time.Duration
	// HTTPClient makes the handshake. Set it to use a private certificate authority or a proxy.
	HTTPClient *http.Client
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Client is one connection to a kernel, for any number of sessions and goroutines.
type Client struct {
	connection    *connection
	subscriptions *subscriptions
	registry      *registry
	executor      *executor
	compactor     *compactor
	hooks         *hooks
}

// Connect isStart a client. The context applies only to the first connection.
func Connect(ctx context.Context, options Options) (*Client, error) {
	if options.MaxConcurrentTools < 0 {
		return nil, errorf(CodeInvalidRequest, "MaxConcurrentTools is %d; give 1 or more.", options.MaxConcurrentTools)
	}
	address, err := addressOf(options)
	if err != nil {
		return nil, err
	}
	conn := &connection{
		address:  address,
		retryFor: cmp.Or(options.RetryFor, 2*time.Minute),
		log:      cmp.Or(options.Logger, slog.Default()),
		pending:  map[int64]*request{},
	}
	conn.warnings = newWarningLog(conn.log)
	conn.lifetime, conn.stop = context.WithCancel(context.Background())
	c := &Client{
		connection:    conn,
		subscriptions: newSubscriptions(conn),
		registry:      newRegistry(conn),
		compactor:     newCompactor(conn),
		hooks:         newHooks(conn),
	}
	c.executor = newExecutor(conn, c.registry, cmp.Or(options.MaxConcurrentTools, 64))
	// Subscriptions are restored first, so that no event caused by the other listeners is missed.
	conn.listeners = []listener{c.subscriptions, c.hooks, c.registry, c.executor, c.compactor}
	conn.disconnected = func() {
		c.subscriptions.disconnected()
		c.hooks.disconnected()
	}
	if err := conn.open(ctx, options.Wait); err != nil {
		conn.stop()
		return nil, err
	}
	go c.subscriptions.unsubscribeIdleEvery(conn.lifetime, idleTimeout)
	return c, nil
}

// Hello returns the kernel's latest hello message: its version and limits, and this client's tenant and role.
func (c *Client) Hello() protocol.Hello {
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	hello := c.connection.hello
	hello.Limits, hello.Commands = maps.Clone(hello.Limits), slices.Clone(hello.Commands)
	return hello
}

// Connected reports whether a socket is open now. Use it in a readiness probe.
func (c *Client) Connected() bool {
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	return c.connection.socket != nil && c.connection.failure == nil
}

// Done is closed when the client stops permanently: it was closed, or the kernel no longer accepts its token.
func (c *Client) Done() <-chan struct{} { return c.connection.lifetime.Done() }

// Err returns why the client stopped, or nil if it has not.
func (c *Client) Err() error {
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	return c.connection.failure
}

// Shutdown unregisters shared tools, waits for calls in flight, and disconnects. Runs continue in the kernel. If the
// context ends first, Shutdown cancels the handlers, tells the model that their effect is unknown, and returns the
// context's error. Shutdown waits for handlers, so a handler must call it in a separate goroutine.
func (c *Client) Shutdown(ctx context.Context) error {
	defer c.connection.close()
	c.connection.mu.Lock()
	c.executor.stopAccepting()
	withdrawn := c.registry.withdrawAll()
	c.connection.mu.Unlock()
	// Calls that the kernel sent before it read the unregister commands arrive before their responses.
	select {
	case <-withdrawn:
	case <-ctx.Done():
	}
	err := c.executor.finish(ctx)
	c.compactor.finish(ctx)
	return err
}

// Close is Shutdown with a timeout of 30 seconds.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return c.Shutdown(ctx)
}

// Register registers a shared tool, which is offered to all of the tenant's sessions.
// Clients that register the same name form a pool.
func (c *Client) Register(ctx context.Context, tool Tool) error { return c.registry.add(ctx, "", tool) }

// Unregister stops serving a shared tool. Calls in flight finish.
func (c *Client) Unregister(ctx context.Context, name string) error {
	return c.registry.remove(ctx, "", name)
}

// Call sends any command by name, without a session, and decodes the response into result, which may be nil.
func (c *Client) Call(ctx context.Context, command string, payload, result any) error {
	return c.call(ctx, command, "", payload, result)
}

func (c *Client) call(ctx context.Context, command, sessionID string, payload, result any) error {
	if method := methodFor[command]; method != "" {
		return errorf(CodeInvalidRequest, "The SDK sends %s itself; use %s.", command, method)
	}
	policy := retryIfNoEffect
	if repeatable[command] {
		policy = retryUntilTimeout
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
			policy = retryUntilTimeout
		}
		payload = fields
	}
	request := c.connection.newRequest(command, sessionID, payload, policy)
	if sessionID != "" && (command == "session.send" || command == "session.retry") {
		subscription, err := c.subscriptions.acquire(ctx, sessionID)
		if err != nil {
			return err
		}
		defer subscription.release()
		c.connection.mu.Lock()
		request.sentAtSeq = new(subscription.seq)
		c.connection.mu.Unlock()
	}
	err := c.connection.roundTrip(ctx, request, result)
	if err == nil && command == "session.delete" {
		c.connection.mu.Lock()
		defer c.connection.mu.Unlock()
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
