package agentkernel

import (
	"cmp"
	"context"

	"agentkernel.internal/agentkernel/protocol"
)

// Compaction configures [Session.AutoCompact]. The zero value works.
type Compaction struct {
	// PauseAt is the percentage of the context window at which to compact. It defaults to 75.
	PauseAt int64
	// Keep is the percentage of the context window to keep unsummarised. It defaults to a third of PauseAt.
	Keep int64
	// Instructions replace the system prompt of the summariser.
	Instructions string
	// Summarize replaces the default summariser, which is the session's model. It receives the summary so far and the
	// messages to add to that summary. It runs in this client, which must therefore stay connected.
	Summarize func(ctx context.Context, summary string, older []protocol.Message) (string, error)
}

// AutoCompact makes the session's runs pause when the context fills. The kernel then summarises the older messages,
// compacts the context and resumes the run, even with no client connected, until [Session.Release] is called. If
// summarising fails, the run continues with a warning.
func (s *Session) AutoCompact(ctx context.Context, options Compaction) error {
	options.PauseAt = cmp.Or(options.PauseAt, 75)
	options.Keep = cmp.Or(options.Keep, options.PauseAt/3)
	if options.Keep < 0 || options.Keep >= options.PauseAt || options.PauseAt > 100 {
		const format = "Keep is %d and PauseAt is %d; give percents, with Keep the smaller."
		return errorf(CodeInvalidRequest, format, options.Keep, options.PauseAt)
	}
	settings := protocol.Configure{
		OnPause: "summarize", PauseAt: &options.PauseAt, Keep: &options.Keep, Instructions: &options.Instructions,
	}
	if options.Summarize != nil {
		settings.OnPause = "wait"
	}
	if err := s.Call(ctx, "context.configure", settings, nil); err != nil {
		return err
	}
	c := s.client.compactor
	if options.Summarize != nil {
		return c.watch(ctx, s, options)
	}
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	c.forget(s.id)
	c.inKernel[s.id] = true
	return nil
}

// stopCompacting leaves the settings alone unless this client called AutoCompact for the session.
func (s *Session) stopCompacting(ctx context.Context) error {
	c := s.client.compactor
	c.connection.mu.Lock()
	inKernel := c.inKernel[s.id]
	c.connection.mu.Unlock()
	if inKernel {
		// Configuring a session that another client has deleted would create the session again.
		info, err := s.Info(ctx)
		if err == nil && info.Session != nil {
			_, err = s.ContextConfigure(ctx, protocol.Configure{OnPause: "wait", PauseAt: new(int64)})
		}
		if err != nil {
			return err
		}
	}
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	c.forget(s.id)
	return nil
}
