package agentkernel

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	compactionAttempts = 3
	cleanUpTimeout     = 2 * time.Second
)

// Compaction configures [Session.AutoCompact]. The zero value works.
type Compaction struct {
	// PauseAt is the percent of the window at which to compact, by default 75.
	PauseAt int64
	// Keep is the percent of the window that stays word for word, by default a third of PauseAt.
	Keep int64
	// Instructions replace the system prompt of the summariser.
	Instructions string
	// Summarize replaces the summariser, which is the session's own model. It gets the summary so far and the
	// messages to fold into it.
	Summarize func(ctx context.Context, summary string, older []protocol.Message) (string, error)
}

// AutoCompact has the session's runs pause when the view fills. This client then summarises the older part, compacts
// and resumes, until [Session.Release]. If no summary can be had, it logs why and resumes all the same.
func (s *Session) AutoCompact(ctx context.Context, options Compaction) error {
	options.PauseAt = cmp.Or(options.PauseAt, 75)
	options.Keep = cmp.Or(options.Keep, options.PauseAt/3)
	if options.Keep < 0 || options.Keep >= options.PauseAt || options.PauseAt > 100 {
		const format = "Keep is %d and PauseAt is %d; give percents, with Keep the smaller."
		return errorf(CodeInvalidRequest, format, options.Keep, options.PauseAt)
	}
	if _, err := s.ContextConfigure(ctx, protocol.Configure{PauseAt: &options.PauseAt}); err != nil {
		return err
	}
	subscription, err := s.client.subscriptions.hold(ctx, s.id)
	if err != nil {
		return err
	}
	all := s.client.compactor
	all.link.mu.Lock()
	defer all.link.mu.Unlock()
	if w := all.watches[s.id]; w != nil {
		w.options = options
		subscription.holders--
	} else {
		all.watches[s.id] = &watch{session: s, options: options, subscription: subscription}
	}
	all.look(all.watches[s.id])
	return nil
}

type watch struct {
	session      *Session
	subscription *subscription
	options      Compaction
	// While a goroutine works for the watch: stop ends its present look, done is closed when it has gone, and
	// runID is the paused run that it has found.
	stop      context.CancelFunc
	done      chan struct{}
	runID     string
	lookAgain bool
}

type compactor struct {
	link    *link
	watches map[string]*watch
}

func newCompactor(l *link) *compactor { return &compactor{link: l, watches: map[string]*watch{}} }

func (c *compactor) forget(sessionID string) {
	if w := c.watches[sessionID]; w != nil {
		delete(c.watches, sessionID)
		w.subscription.holders--
		if w.lookAgain = false; w.stop != nil {
			w.stop()
		}
	}
}

// finish gives summarisers time to clean up. A paused run stays paused, for the next process that compacts.
func (c *compactor) finish(ctx context.Context) {
	var working []chan struct{}
	c.link.mu.Lock()
	for id, w := range c.watches {
		if c.forget(id); w.done != nil {
			working = append(working, w.done)
		}
	}
	c.link.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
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
		c.look(w)
	}
}

func (c *compactor) received(event *frame) {
	switch w := c.watches[event.SessionID]; {
	case w == nil:
	case event.EventType == protocol.EventRunPaused:
		c.look(w)
	case event.EventType == protocol.EventSessionDeleted:
		c.forget(event.SessionID)
	case endsRun(event.EventType) && event.RunID == w.runID:
		w.stop()
	}
}

func (c *compactor) look(w *watch) {
	if w.lookAgain = w.done != nil; w.lookAgain {
		return
	}
	ctx, stop := context.WithCancel(c.link.life)
	w.stop, w.done = stop, make(chan struct{})
	go func(options Compaction) {
		// After a lost connection, connected looks again. A conflict means that someone else resumed the run.
		err := c.relieve(ctx, w, options)
		if err != nil && ctx.Err() == nil && !hasCode(err, CodeClosed, CodeUnreachable, CodeConnectionLost, CodeConflict) {
			c.link.log.Error("A session may be left paused.", "session_id", w.session.id, "error", err)
		}
		stop()
		c.link.mu.Lock()
		defer c.link.mu.Unlock()
		close(w.done)
		if w.stop, w.done, w.runID = nil, nil, ""; w.lookAgain {
			c.look(w)
		}
	}(w.options)
}

func (c *compactor) relieve(ctx context.Context, w *watch, options Compaction) error {
	for attempt := 1; ; attempt++ {
		state, err := w.session.State(ctx, protocol.MediaOption{OmitMedia: true})
		if err != nil || state.ActiveRun == nil || state.ActiveRun.Phase != "paused" {
			return err
		}
		c.link.mu.Lock()
		w.runID = state.ActiveRun.RunID
		c.link.mu.Unlock()
		err = compact(ctx, w.session, options)
		if ctx.Err() != nil || hasCode(err, CodeUnreachable) {
			return err
		}
		// Someone else edited the context or finished first, or a fork's answer was lost.
		if hasCode(err, CodeConflict, CodeNotFound, CodeConnectionLost) && attempt < compactionAttempts {
			continue
		}
		if err != nil {
			c.link.log.Error("A session goes on uncompacted.", "session_id", w.session.id, "error", err)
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
	// A provider that refused a view well inside the window has a smaller one than the kernel was told.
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
	summarize := options.Summarize
	if summarize == nil {
		summarize = summarizer{s, cmp.Or(options.Instructions, defaultInstructions), int(window)}.summarize
	}
	through := older[len(older)-1].MessageID
	summary, err := summarize(ctx, strings.Join(summaries, "\n"), older)
	if err != nil {
		return err
	}
	if strings.TrimSpace(summary) == "" {
		return errorf(CodeOutputInvalid, "The summary is empty, so the older messages stay in view.")
	}
	// The first version would also refuse the summary for a seed that the application has changed meanwhile.
	now, err := s.ContextPreview(ctx, protocol.PreviewQuery{OmitMedia: true})
	if err != nil {
		return err
	}
	before, after := view.ActiveContext.Rules, now.ActiveContext.Rules
	if before.BaseSeedIDs, after.BaseSeedIDs = nil, nil; !reflect.DeepEqual(before, after) {
		return errorf(CodeConflict, "The view was edited while it was summarised.")
	}
	edit := protocol.Compact{Summary: summary, ThroughMessageID: through, ExpectedVersion: &now.ActiveContext.Version}
	if _, err = s.ContextCompact(ctx, edit); err == nil && options.Summarize == nil {
		deleteLeftovers(ctx, s)
	}
	return err
}

// olderPart gives all but the newest keep tokens. A call stays with its results.
func olderPart(messages []protocol.Message, keep, window int64) []protocol.Message {
	cut, kept := len(messages), int64(0)
	for i := len(messages) - 1; i >= 0; i-- {
		if kept += messages[i].TokenEstimate; messages[i].Kind == "tool_result" {
			continue
		}
		// The model should read what it is to answer word for word: input always, and results if they leave it room.
		isAwaited := cut == len(messages) && (messages[i].Role == "user" || kept <= window/2)
		if kept > keep && !isAwaited {
			break
		}
		cut = i
	}
	return messages[:cut]
}
