package agentkernel

import (
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"strings"

	"agentkernel.internal/agentkernel/protocol"
)

// timeLayout is the format of times in the response to run.get.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// The kernel allows a code fence around an answer that must be JSON.
var fenced = regexp.MustCompile("(?s)^```\\w*\\s(.*)```$")

// runOutcome builds a run's result from its events, for when the session was deleted and run.get no longer finds the
// run.
type runOutcome struct {
	details   protocol.RunDetails
	hasOutput bool
	callIDs   map[string]bool
}

// runOrigin has the fields of a result that no event carries.
type runOrigin struct {
	metadata map[string]any
	retried  *bool
	account  string
}

func newRunOutcome(origin runOrigin, hasOutput bool) *runOutcome {
	details := protocol.RunDetails{Retried: origin.retried, Metadata: map[string]any{}, UsageByModel: map[string]protocol.Usage{}}
	details.Account = origin.account
	maps.Copy(details.Metadata, origin.metadata)
	return &runOutcome{details: details, hasOutput: hasOutput, callIDs: setOf()}
}

// isIncomplete reports whether the result lacks what no event has: the agent's version after a hand-off, or the
// tokens of a summary or an unfinished model call.
func (o *runOutcome) isIncomplete() bool {
	if o.details.Agent != "" && o.details.AgentVersion == nil {
		return true
	}
	var steps protocol.Usage
	for _, usage := range o.details.UsageByModel {
		steps = addUsage(steps, usage)
	}
	total := o.details.Usage
	// The costs are pointers, and the token counts alone show a missing call.
	steps.CostUsd, total.CostUsd = nil, nil
	return steps != total
}

// addUsage adds as the kernel does: money in whole nanodollars, and no cost if either cost is unknown.
func addUsage(total, usage protocol.Usage) protocol.Usage {
	if total == (protocol.Usage{}) {
		return usage
	}
	total.InputTokens += usage.InputTokens
	total.OutputTokens += usage.OutputTokens
	total.CacheReadTokens += usage.CacheReadTokens
	total.CacheCreationTokens += usage.CacheCreationTokens
	total.ReasoningTokens += usage.ReasoningTokens
	total.Estimated = total.Estimated || usage.Estimated
	if total.CostUsd == nil || usage.CostUsd == nil {
		total.CostUsd = nil
	} else {
		total.CostUsd = new(math.Round((*total.CostUsd+*usage.CostUsd)*1e9) / 1e9)
	}
	return total
}

// record returns the details on the run's last event, and nil before.
func (o *runOutcome) record(event *frame) *protocol.RunDetails {
	d := &o.details
	if d.CreatedAt == "" {
		d.SessionID, d.RunID, d.CreatedAt = event.SessionID, event.RunID, event.Timestamp.Format(timeLayout)
		d.SinceSeq = event.Seq - 1
	}
	switch event.EventType {
	case protocol.EventRunStarted:
		start := payloadOf[protocol.RunStarted](event)
		d.Account, d.Agent, d.AgentVersion = start.Account, start.Agent, start.AgentVersion
	case protocol.EventSessionUpdated:
		// Only a hand-off emits this event for a run.
		d.Agent, d.AgentVersion = payloadOf[protocol.SessionUpdated](event).Session.Agent, nil
	case protocol.EventModelStep:
		step := payloadOf[protocol.ModelStep](event)
		d.Traces, d.StopReason, d.Refusal = step.Step, step.StopReason, step.Refusal
		d.UsageByModel[step.Model] = addUsage(d.UsageByModel[step.Model], step.Usage)
	case protocol.EventRunWarning:
		d.Warnings = append(d.Warnings, payloadOf[protocol.RunWarning](event).Message)
	case protocol.EventToolCallResult:
		o.callIDs[payloadOf[protocol.ToolCallResult](event).CallID] = true
		d.ToolCallsMade = int64(len(o.callIDs))
	case protocol.EventModelCompleted:
		answer := payloadOf[protocol.ModelCompleted](event)
		d.Content, d.Citations = answer.Content, answer.Citations
	case protocol.EventRunCompleted:
		end := payloadOf[protocol.RunCompleted](event)
		d.Status, d.ToolCallsMade = "completed", end.ToolCallsMade
		d.Usage, d.ChildrenUsage, d.DurationMS = end.Usage, end.ChildrenUsage, end.DurationMS
		if o.hasOutput {
			// If the answer is not JSON, Output stays nil.
			_ = decode([]byte(fenced.ReplaceAllString(strings.TrimSpace(d.Content), "$1")), &d.Output)
		}
	case protocol.EventRunCancelled:
		end := payloadOf[protocol.RunCancelled](event)
		d.Status, d.Content, d.PartialPreserved = "cancelled", end.PartialContent, end.Preserved
		d.Usage, d.ChildrenUsage, d.DurationMS = end.Usage, end.ChildrenUsage, end.DurationMS
	case protocol.EventRunFailed:
		end := payloadOf[protocol.Failure](event)
		d.Status, d.Code, d.Error, d.Retryable = "failed", end.Code, end.Error, &end.Retryable
		d.ChildrenUsage = end.ChildrenUsage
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

// payloadOf decodes an event's payload. Fields that cannot be decoded keep their zero value.
func payloadOf[T any](event *frame) (payload T) {
	_ = json.Unmarshal(event.Payload, &payload)
	return payload
}
