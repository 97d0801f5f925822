package agentkernel

import (
	"bytes"
	"log/slog"
	"sync"
)

const maxRememberedWarnings = 10_000

type runWarning struct{ runID, message string }

// warningLog logs each of a run's warnings once, although the warning comes in an event and again in every report.
type warningLog struct {
	log *slog.Logger

	mu     sync.Mutex
	logged map[runWarning]bool
	order  []runWarning
}

func newWarningLog(log *slog.Logger) *warningLog {
	return &warningLog{log: log, logged: map[runWarning]bool{}}
}

func (w *warningLog) report(runID, message string) {
	if w.remember(runWarning{runID, message}) {
		w.log.Warn(message, "run_id", runID)
	}
}

// reportResponse logs the warnings in a run's report or failure.
func (w *warningLog) reportResponse(response *frame) {
	// Few responses have warnings, so most are not decoded a second time.
	if !bytes.Contains(response.Payload, []byte(`"warnings"`)) {
		return
	}
	report := payloadOf[struct {
		RunID    string   `json:"run_id"`
		Warnings []string `json:"warnings"`
	}](response)
	if report.RunID == "" {
		return
	}
	for _, message := range report.Warnings {
		w.report(report.RunID, message)
	}
}

// remember returns false if the warning is already known.
func (w *warningLog) remember(warning runWarning) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.logged[warning] {
		return false
	}
	w.logged[warning] = true
	if w.order = append(w.order, warning); len(w.order) > maxRememberedWarnings {
		delete(w.logged, w.order[0])
		w.order = w.order[1:]
	}
	return true
}
