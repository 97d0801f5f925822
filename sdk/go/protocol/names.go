// Code generated from the command table by `make generate`. DO NOT EDIT.

package protocol

// Version is the protocol that these types describe.
const Version = 1

// The types of events.
const (
	// A run was queued behind another run. Payload: [RunQueued].
	EventRunQueued = "run.queued"

	// A run started. If the run has input, its `message.added` follows. Payload: [RunStarted].
	EventRunStarted = "run.started"

	// A model call is being retried. Discard the deltas since the last `model.step`. Payload: [RunRetrying].
	EventRunRetrying = "run.retrying"

	// The model's request differs from what was asked for, so that the provider takes it. Payload: [RunWarning].
	EventRunWarning = "run.warning"

	// A run paused, and is waiting for `run.resume`. Payload: [RunPaused].
	EventRunPaused = "run.paused"

	// A run resumed. Discard the deltas since the last `model.step`. Payload: [RunResumed].
	EventRunResumed = "run.resumed"

	// A run ended with an answer. Payload: [RunCompleted].
	EventRunCompleted = "run.completed"

	// A run was cancelled. Payload: [RunCancelled].
	EventRunCancelled = "run.cancelled"

	// A run failed. Payload: [Failure].
	EventRunFailed = "run.failed"

	// User input or an inserted message entered history. Payload: [MessageAdded].
	EventMessageAdded = "message.added"

	// A message's content was replaced with a note. Drop your copies of it. Payload: [MessageRedacted].
	EventMessageRedacted = "message.redacted"

	// The model streamed a piece of text or thinking. Payload: [ModelDelta].
	EventModelDelta = "model.delta"

	// A model call ended, and its message is stored. Payload: [ModelStep].
	EventModelStep = "model.step"

	// The model gave its final answer. Payload: [ModelCompleted].
	EventModelCompleted = "model.completed"

	// The model streamed a piece of a tool call's arguments. Payload: [ToolInputDelta].
	EventToolInputDelta = "tool.input.delta"

	// Run this tool call now. Only the executor gets this event. Payload: [ToolCallRequest].
	EventToolCallRequest = "tool.call.request"

	// A copy of `tool.call.request` for other clients and replays. Do not run it. Payload: [ToolCallRequest].
	EventToolCallObserved = "tool.call.observed"

	// A tool call has no executor, and waits for a result from any client. Payload: [ToolCallDetached].
	EventToolCallDetached = "tool.call.detached"

	// An executor reported progress. Payload: [ToolCallProgress].
	EventToolCallProgress = "tool.call.progress"

	// The kernel no longer needs the result of a tool call. Payload: [ToolCallCancelled].
	EventToolCallCancelled = "tool.call.cancelled"

	// A tool call has its result. Payload: [ToolCallResult].
	EventToolCallResult = "tool.call.result"

	// Checks that tool calls and results pair up. Sent at a run's first step, and when the view needed repair.
	// Payload: [ToolChainDiagnosed].
	EventToolChainDiagnosed = "tool_chain.diagnosed"

	// A session's tool was registered, even if its definition did not change. Payload: [ToolChanged].
	EventToolRegistered = "tool.registered"

	// A session's tool was removed. Payload: [ToolChanged].
	EventToolUnregistered = "tool.unregistered"

	// Usage of the context window crossed a threshold. Payload: [ThresholdReached].
	EventContextThresholdReached = "context.threshold.reached"

	// The provider refused the view as too long. Payload: [ContextOverflow].
	EventContextOverflow = "context.overflow"

	// The rules that hide messages changed. Payload: [ContextUpdated].
	EventContextUpdated = "context.updated"

	// A seed was added. Payload: [SeedChanged].
	EventContextSeedAdded = "context.seed.added"

	// A seed replaced all seeds of its kind. Payload: [SeedChanged].
	EventContextSeedUpdated = "context.seed.updated"

	// A seed was deleted. Payload: [SeedRemoved].
	EventContextSeedDeleted = "context.seed.deleted"

	// Seeds were cleared. Payload: [SeedsRemoved].
	EventContextSeedCleared = "context.seed.cleared"

	// An approval was created or has a new status. Payload: [Approval].
	EventApprovalUpdated = "approval.updated"

	// A child agent of this session has a new status. Payload: [AgentUpdated].
	EventAgentUpdated = "agent.updated"

	// Screen this text, and send `hook.result`. One connection gets it. It is not stored, and its `event_seq` is 0.
	// Payload: [HookRequest].
	EventHookRequest = "hook.request"

	// The session was created. This is its first event. Payload: [SessionCreated].
	EventSessionCreated = "session.created"

	// `session.update` was applied. Payload: [SessionUpdated].
	EventSessionUpdated = "session.updated"

	// The session was closed. Payload: [SessionClosed].
	EventSessionClosed = "session.closed"

	// The session was archived. Payload: [SessionArchived].
	EventSessionArchived = "session.archived"

	// The session was unarchived. Payload: [SessionChanged].
	EventSessionUnarchived = "session.unarchived"

	// The session was erased. A replay from a cursor in the erased events begins with this event, whose `id` and
	// `timestamp` are then not the original ones. Payload: [SessionDeleted].
	EventSessionDeleted = "session.deleted"
)
