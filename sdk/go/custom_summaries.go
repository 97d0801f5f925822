package agentkernel

import (
	"context"
	"reflect"
	"strings"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	maxCompactionAttempts = 3
	cleanupTimeout        = 2 * time.Second
)

// watch is a session with a [Compaction.Summarize]. The kernel cannot call that function, so the client compacts and
// resumes the session's paused runs.
type watch struct {
	session      *Session
	subscription *subscription
	options      Compaction
	// These are set while a goroutine checks the session: stop cancels the check, done is closed when the goroutine
	// exits, and runID is the paused run that it found.
	stop       context.CancelFunc
	done       chan struct{}
	runID      string
	checkAgain bool
}

type compactor struct {
	connection *connection
	watches    map[string]*watch
	// inKernel has the sessions that this client asked the kernel to compact.
	inKernel map[string]bool
}

func newCompactor(conn *connection) *compactor {
	return &compactor{connection: conn, watches: map[string]*watch{}, inKernel: setOf()}
}

// watch takes the lock.
func (c *compactor) watch(ctx context.Context, s *Session, options Compaction) error {
	subscription, err := s.client.subscriptions.acquire(ctx, s.id)
	if err != nil {
		return err
	}
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	delete(c.inKernel, s.id)
	if w := c.watches[s.id]; w != nil {
		w.options = options
		subscription.refCount--
	} else {
		c.watches[s.id] = &watch{session: s, options: options, subscription: subscription}
	}
	c.scheduleCheck(c.watches[s.id])
	return nil
}

func (c *compactor) forget(sessionID string) {
	delete(c.inKernel, sessionID)
	if w := c.watches[sessionID]; w != nil {
		delete(c.watches, sessionID)
		w.subscription.refCount--
		if w.checkAgain = false; w.stop != nil {
			w.stop()
		}
	}
}

// finish waits for summarisers to clean up. A paused run stays paused until another process calls AutoCompact.
func (c *compactor) finish(ctx context.Context) {
	var working []chan struct{}
	c.connection.mu.Lock()
	for id, w := range c.watches {
		if c.forget(id); w.done != nil {
			working = append(working, w.done)
		}
	}
	c.connection.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	for _, done := range working {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// connected looks for runs that paused while the socket was down.
func (c *compactor) connected() {
	for _, w := range c.watches {
		c.scheduleCheck(w)
	}
}

func (c *compactor) received(event *frame) {
	switch w := c.watches[event.SessionID]; {
	case w == nil:
	case event.EventType == protocol.EventRunPaused:
		c.scheduleCheck(w)
	case event.EventType == protocol.EventSessionDeleted:
		c.forget(event.SessionID)
	case endsRun(event.EventType) && event.RunID == w.runID:
		w.stop()
	}
}

func (c *compactor) scheduleCheck(w *watch) {
	if w.checkAgain = w.done != nil; w.checkAgain {
		return
	}
	ctx, stop := context.WithCancel(c.connection.lifetime)
	w.stop, w.done = stop, make(chan struct{})
	go func(options Compaction) {
		// After a lost connection, connected checks again. A conflict means that another client resumed the run.
		err := c.compactAndResume(ctx, w, options)
		if err != nil && ctx.Err() == nil && !hasCode(err, CodeClosed, CodeUnreachable, CodeConnectionLost, CodeConflict) {
			c.connection.log.Error("A session may be left paused.", "session_id", w.session.id, "error", err)
		}
		stop()
		c.connection.mu.Lock()
		defer c.connection.mu.Unlock()
		close(w.done)
		if w.stop, w.done, w.runID = nil, nil, ""; w.checkAgain {
			c.scheduleCheck(w)
		}
	}(w.options)
}

func (c *compactor) compactAndResume(ctx context.Context, w *watch, options Compaction) error {
	for attempt := 1; ; attempt++ {
		state, err := w.session.State(ctx, protocol.MediaOption{OmitMedia: true})
		if err != nil || state.ActiveRun == nil || state.ActiveRun.Phase != "paused" {
			return err
		}
		c.connection.mu.Lock()
		w.runID = state.ActiveRun.RunID
		c.connection.mu.Unlock()
		err = compact(ctx, w.session, options)
		if ctx.Err() != nil || hasCode(err, CodeUnreachable) {
			return err
		}
		// Another client edited the context or compacted first, or a response was lost.
		if hasCode(err, CodeConflict, CodeNotFound, CodeConnectionLost) && attempt < maxCompactionAttempts {
			continue
		}
		if err != nil {
			c.connection.log.Error("A session continues without compaction.", "session_id", w.session.id, "error", err)
		}
		_, err = w.session.RunResume(ctx, protocol.RunChoice{RunID: state.ActiveRun.RunID})
		return err
	}
}

func compact(ctx context.Context, s *Session, options Compaction) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = errorf(CodeInternal, "Summarize panicked: %v", reason)
		}
	}()
	view, err := s.ContextPreview(ctx, protocol.PreviewQuery{OmitMedia: true})
	if err != nil {
		return err
	}
	// If the provider rejected a context far below the configured window, the real window is smaller.
	window := min(view.Stats.WindowTokens, view.Stats.EstimatedTokens*100/options.PauseAt)
	older := olderPart(view.Messages, window*options.Keep/100, window)
	if len(older) == 0 {
		return nil
	}
	var summaries []string
	for _, seed := range view.Seeds {
		if seed.Kind == "compaction_summary" && seed.Enabled {
			summaries = append(summaries, seed.Content)
		}
	}
	through := older[len(older)-1].MessageID
	summary, err := options.Summarize(ctx, strings.Join(summaries, "\n"), older)
	if err != nil {
		return err
	}
	if strings.TrimSpace(summary) == "" {
		return errorf(CodeOutputInvalid, "The summary is empty, so the older messages stay in view.")
	}
	// Compare the rules, not the version: the version also changes when the application edits a seed.
	now, err := s.ContextPreview(ctx, protocol.PreviewQuery{OmitMedia: true})
	if err != nil {
		return err
	}
	before, after := view.ActiveContext.Rules, now.ActiveContext.Rules
	if before.BaseSeedIDs, after.BaseSeedIDs = nil, nil; !reflect.DeepEqual(before, after) {
		return errorf(CodeConflict, "The view was edited while it was summarised.")
	}
	edit := protocol.Compact{Summary: summary, ThroughMessageID: through, ExpectedVersion: &now.ActiveContext.Version}
	_, err = s.ContextCompact(ctx, edit)
	return err
}

// olderPart returns all messages but the newest keep tokens. A tool call is never separated from its results.
func olderPart(messages []protocol.Message, keep, window int64) []protocol.Message {
	cut, kept := len(messages), int64(0)
	for i := len(messages) - 1; i >= 0; i-- {
		if kept += messages[i].TokenEstimate; messages[i].Kind == "tool_result" {
			continue
		}
		// Keep what the model must answer next: user input always, and tool results if they fit in half the window.
		mustKeep := cut == len(messages) && (messages[i].Role == "user" || kept <= window/2)
		if kept > keep && !mustKeep {
			break
		}
		cut = i
	}
	return messages[:cut]
}
