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
	// Type is an Event constant of the protocol package. A tool call is always tool.call.request, whichever client runs
	// it.
	Type      string
	Seq       int64
	SessionID string
	RunID     string
	TraceID   string
	Time      time.Time
	Payload   json.RawMessage

	// Text and Thinking are the new text of a delta. They are empty for other events.
	Text, Thinking string
	// Voided and VoidedThinking are text that was already streamed but has been discarded. Remove it from the end of
	// what you display.
	Voided, VoidedThinking string
	// TextSoFar is the current run's text in this stream, across all steps, without voided text.
	TextSoFar string
}

// Decode reads the payload into its type from the protocol package.
func (e Event) Decode(into any) error { return decode(e.Payload, into) }

func startsRun(eventType string) bool {
	return eventType == protocol.EventRunQueued || eventType == protocol.EventRunStarted
}

func endsRun(eventType string) bool {
	return eventType == protocol.EventRunCompleted || eventType == protocol.EventRunCancelled ||
		eventType == protocol.EventRunFailed
}

// eventDecoder turns frames into events, and tracks which text a retry, a restart or a rejected answer discards.
type eventDecoder struct {
	text, stepThinking strings.Builder
	stepStart          int
}

func (d *eventDecoder) read(f *frame) Event {
	event := Event{Type: f.EventType, Seq: f.Seq, SessionID: f.SessionID, RunID: f.RunID, TraceID: f.TraceID}
	// Copy the payload, because all of the session's readers get the same frame.
	event.Time, event.Payload = f.Timestamp, bytes.Clone(f.Payload)
	switch f.EventType {
	case protocol.EventModelDelta:
		var delta protocol.ModelDelta
		if json.Unmarshal(f.Payload, &delta) == nil && delta.EventType == "text" {
			event.Text = delta.Delta
			d.text.WriteString(delta.Delta)
		} else if delta.EventType == "thinking" {
			event.Thinking = delta.Delta
			d.stepThinking.WriteString(delta.Delta)
		}
	case protocol.EventRunRetrying, protocol.EventRunResumed:
		event.Voided, event.VoidedThinking = d.voidStep()
	case protocol.EventModelStep:
		var step struct{ Rejected bool }
		if json.Unmarshal(f.Payload, &step) == nil && step.Rejected {
			event.Voided, event.VoidedThinking = d.voidStep()
		}
		d.stepStart = d.text.Len()
		d.stepThinking.Reset()
	case protocol.EventRunStarted:
		*d = eventDecoder{}
	case protocol.EventToolCallObserved:
		event.Type = protocol.EventToolCallRequest
	}
	event.TextSoFar = d.text.String()
	return event
}

// voidStep drops what the model has written since its last step, and returns it.
func (d *eventDecoder) voidStep() (text, thinking string) {
	all, thinking := d.text.String(), d.stepThinking.String()
	d.text.Reset()
	d.text.WriteString(all[:d.stepStart])
	d.stepThinking.Reset()
	return all[d.stepStart:], thinking
}
