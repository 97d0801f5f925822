// Code generated from the command table by `make generate`. DO NOT EDIT.

package protocol

// Version is the protocol that these types describe.
const Version = 1

// The types of events.
const (
	// A run waits behind another. Payload: [RunQueued].
	EventRunQueued = "run.queued"

	// A run begins; the `message.added` of any input follows. Payload: [RunStarted].
	EventRunStarted = "run.started"

	// A model call is tried again. Voids the deltas since the last `model.step`. Payload: [RunRetrying].
	EventRunRetrying = "run.retrying"

	// A run waits for `run.resume`. Payload: [RunPaused].
	EventRunPaused = "run.paused"

	// A run goes on. Voids the deltas since the last `model.step`. Payload: [RunResumed].
	EventRunResumed = "run.resumed"

	// A run ended with an answer. Payload: [RunCompleted].
	EventRunCompleted = "run.completed"

	// A run was cancelled. Payload: [RunCancelled].
	EventRunCancelled = "run.cancelled"

	// A run failed. Payload: [Failure].
	EventRunFailed = "run.failed"

	// User input or an insert entered history. Payload: [MessageAdded].
	EventMessageAdded = "message.added"

	// A piece of text or thinking. Payload: [ModelDelta].
	EventModelDelta = "model.delta"

	// A model call ended, and its message is stored. Payload: [ModelStep].
	EventModelStep = "model.step"

	// The final answer. Payload: [ModelCompleted].
	EventModelCompleted = "model.completed"

	// A piece of a call's arguments. Payload: [ToolInputDelta].
	EventToolInputDelta = "tool.input.delta"

	// Run this call now. Only the executor gets it. Payload: [ToolCallRequest].
	EventToolCallRequest = "tool.call.request"

	// A `tool.call.request` as all others, and all replays, get it. Payload: [ToolCallRequest].
	EventToolCallObserved = "tool.call.observed"

	// An executor reported progress. Payload: [ToolCallProgress].
	EventToolCallProgress = "tool.call.progress"

	// The call's result is no longer awaited. Payload: [ToolCallCancelled].
	EventToolCallCancelled = "tool.call.cancelled"

	// A call is settled. Payload: [ToolCallResult].
	EventToolCallResult = "tool.call.result"

	// At a run's first step, and when the view needed repair. Payload: [ToolChainDiagnosed].
	EventToolChainDiagnosed = "tool_chain.diagnosed"

	// A session's tool was registered, with or without a change. Payload: [ToolChanged].
	EventToolRegistered = "tool.registered"

	// A session's tool was removed. Payload: [ToolChanged].
	EventToolUnregistered = "tool.unregistered"

	// The view crossed a threshold. Payload: [ThresholdReached].
	EventContextThresholdReached = "context.threshold.reached"

	// The provider refused the view as too long. Payload: [ContextOverflow].
	EventContextOverflow = "context.overflow"

	// The rules changed. Payload: [ContextUpdated].
	EventContextUpdated = "context.updated"

	// A seed was added. Payload: [SeedChanged].
	EventContextSeedAdded = "context.seed.added"

	// A seed replaced those of its kind. Payload: [SeedChanged].
	EventContextSeedUpdated = "context.seed.updated"

	// A seed was deleted. Payload: [SeedRemoved].
	EventContextSeedDeleted = "context.seed.deleted"

	// Seeds were cleared. Payload: [SeedsRemoved].
	EventContextSeedCleared = "context.seed.cleared"

	// An approval was made or has a new status. Payload: [Approval].
	EventApprovalUpdated = "approval.updated"

	// A child agent of this session has a new status. Payload: [AgentUpdated].
	EventAgentUpdated = "agent.updated"

	// A session's first event. Payload: [SessionCreated].
	EventSessionCreated = "session.created"

	// `session.update` was applied. Payload: [SessionUpdated].
	EventSessionUpdated = "session.updated"

	// The session was closed. Payload: [SessionClosed].
	EventSessionClosed = "session.closed"

	// The session was archived. Payload: [SessionArchived].
	EventSessionArchived = "session.archived"

	// The session left the archive. Payload: [SessionChanged].
	EventSessionUnarchived = "session.unarchived"

	// The session was erased. Sent live only. Payload: [SessionDeleted].
	EventSessionDeleted = "session.deleted"
)
