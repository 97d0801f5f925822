package agentkernel

import (
	"encoding/json"
	"regexp"
	"strings"

	"agentkernel.internal/agentkernel/protocol"
)

// As run.get gives times.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// The kernel allows a code fence around an answer that must be JSON.
var fenced = regexp.MustCompile("(?s)^```\\w*\\s(.*)```$")

// outcome learns how a run ended from its events alone. The kernel forgets a run when its session is deleted.
type outcome struct {
	details   protocol.RunDetails
	hasOutput bool
}

// note gives the details with the run's last event, and nil before. No event has Metadata or UsageByModel.
func (o *outcome) note(event *frame) *protocol.RunDetails {
	d := &o.details
	if d.CreatedAt == "" {
		d.SessionID, d.RunID, d.CreatedAt = event.SessionID, event.RunID, event.Timestamp.Format(timeLayout)
	}
	switch event.EventType {
	case protocol.EventModelStep:
		step := payloadOf[protocol.ModelStep](event)
		d.Traces, d.StopReason = step.Step, step.StopReason
	case protocol.EventToolCallResult:
		d.ToolCallsMade++
	case protocol.EventModelCompleted:
		d.Content = payloadOf[protocol.ModelCompleted](event).Content
	case protocol.EventRunCompleted:
		end := payloadOf[protocol.RunCompleted](event)
		d.Status, d.ToolCallsMade = "completed", end.ToolCallsMade
		d.Usage, d.ChildrenUsage, d.DurationMS = end.Usage, end.ChildrenUsage, end.DurationMS
		if o.hasOutput {
			// An answer that is no JSON leaves Output nil.
			_ = decode([]byte(fenced.ReplaceAllString(strings.TrimSpace(d.Content), "$1")), &d.Output)
		}
	case protocol.EventRunCancelled:
		end := payloadOf[protocol.RunCancelled](event)
		d.Status, d.Content, d.PartialPreserved = "cancelled", end.PartialContent, end.Preserved
		d.Usage, d.ChildrenUsage, d.DurationMS = end.Usage, end.ChildrenUsage, end.DurationMS
	case protocol.EventRunFailed:
		end := payloadOf[protocol.Failure](event)
		d.Status, d.Code, d.Error, d.Retryable = "failed", end.Code, end.Error, &end.Retryable
		if end.Usage != nil {
			d.Usage = *end.Usage
		}
	}
	if d.Status == "" {
		return nil
	}
	d.FinishedAt = event.Timestamp.Format(timeLayout)
	return d
}

// payloadOf leaves at its zero whatever does not fit.
func payloadOf[T any](event *frame) (payload T) {
	_ = json.Unmarshal(event.Payload, &payload)
	return payload
}
