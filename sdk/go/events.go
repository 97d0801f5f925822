package agentkernel

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

// Event is one of the protocol's events.
type Event struct {
	// Type is one of the protocol package's Event constants. A tool call is always tool.call.request, whoever runs it.
	Type      string
	Seq       int64
	SessionID string
	RunID     string
	TraceID   string
	Time      time.Time
	Payload   json.RawMessage

	// Text and Thinking are what a delta adds, and empty for any other event.
	Text, Thinking string
	// Voided and VoidedThinking are the end of what came so far, which is no part of the answer after all.
	// Take it off the screen.
	Voided, VoidedThinking string
	// TextSoFar is the running run's text in this stream, over all steps, less what was voided.
	TextSoFar string
}

// Decode reads the payload into its type from the protocol package.
func (e Event) Decode(into any) error { return decode(e.Payload, into) }

func opensRun(eventType string) bool {
	return eventType == protocol.EventRunQueued || eventType == protocol.EventRunStarted
}

func endsRun(eventType string) bool {
	return eventType == protocol.EventRunCompleted || eventType == protocol.EventRunCancelled ||
		eventType == protocol.EventRunFailed
}

// transcript turns frames into events, and knows which text a retry, a restart or a rejected answer voids.
type transcript struct {
	text, stepThinking strings.Builder
	stepStart          int
}

func (t *transcript) read(f *frame) Event {
	event := Event{Type: f.EventType, Seq: f.Seq, SessionID: f.SessionID, RunID: f.RunID, TraceID: f.TraceID}
	// A copy, since all of the session's readers get the same frame.
	event.Time, event.Payload = f.Timestamp, bytes.Clone(f.Payload)
	switch f.EventType {
	case protocol.EventModelDelta:
		var delta protocol.ModelDelta
		if json.Unmarshal(f.Payload, &delta) == nil && delta.EventType == "text" {
			event.Text = delta.Delta
			t.text.WriteString(delta.Delta)
		} else if delta.EventType == "thinking" {
			event.Thinking = delta.Delta
			t.stepThinking.WriteString(delta.Delta)
		}
	case protocol.EventRunRetrying, protocol.EventRunResumed:
		event.Voided, event.VoidedThinking = t.voidStep()
	case protocol.EventModelStep:
		var step struct{ Rejected bool }
		if json.Unmarshal(f.Payload, &step) == nil && step.Rejected {
			event.Voided, event.VoidedThinking = t.voidStep()
		}
		t.stepStart = t.text.Len()
		t.stepThinking.Reset()
	case protocol.EventRunStarted:
		*t = transcript{}
	case protocol.EventToolCallObserved:
		event.Type = protocol.EventToolCallRequest
	}
	event.TextSoFar = t.text.String()
	return event
}

// voidStep drops what the model has written since its last step, and returns it.
func (t *transcript) voidStep() (text, thinking string) {
	all, thinking := t.text.String(), t.stepThinking.String()
	t.text.Reset()
	t.text.WriteString(all[:t.stepStart])
	t.stepThinking.Reset()
	return all[t.stepStart:], thinking
}
