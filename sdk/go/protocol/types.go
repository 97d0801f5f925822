// Code generated from the command table by `make generate`. DO NOT EDIT.

// Package protocol has the payloads of commands and events. An optional field is not sent if it is zero.
package protocol

type ActiveContext struct {
	ContextID string `json:"context_id"`

	SessionID string `json:"session_id"`

	// Values: "full", "sliding", "compacted".
	Mode string `json:"mode"`

	Rules ContextRules `json:"rules"`

	CreatedAt string `json:"created_at"`

	// Increases with each edit of the rules or the seeds.
	Version int64 `json:"version"`
}

type ActiveRun struct {
	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	DurationMS int64 `json:"duration_ms"`

	// Values: "running", "cancelling".
	Status string `json:"status"`

	// Values: "model", "budget", "waiting", "paused".
	Phase string `json:"phase"`
}

// Has only the fields that `agent.put` was given.
type Agent struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Name string `json:"name"`

	Version int64 `json:"version"`

	Description string `json:"description"`

	// When this version was stored.
	CreatedAt string `json:"created_at"`

	SystemPrompt string `json:"system_prompt,omitzero"`

	// Only an operator sees `extra_body`, `provider_tools` and the query of `base_url`.
	Provider map[string]any `json:"provider,omitzero"`

	SharedTools []string `json:"shared_tools,omitzero"`

	Toolsets []string `json:"toolsets,omitzero"`

	Limits map[string]any `json:"limits,omitzero"`

	Context map[string]any `json:"context,omitzero"`

	Handoffs []string `json:"handoffs,omitzero"`

	Hooks map[string]any `json:"hooks,omitzero"`

	RetentionDays *float64 `json:"retention_days,omitzero"`
}

// The fields of `context.configure`.
type AgentContext struct {
	// The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`.
	// Unchanged if absent.
	Thresholds []int64 `json:"thresholds,omitzero"`

	// A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns
	// pausing off. Unchanged if absent.
	PauseAt *int64 `json:"pause_at,omitzero"`

	// A paused run resumes automatically after this time. Initially 600000. Unchanged if absent.
	PauseTimeoutMS int64 `json:"pause_timeout_ms,omitzero"`

	// With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run.
	// Initially `wait`. Unchanged if absent. Values: "wait", "summarize".
	OnPause string `json:"on_pause,omitzero"`

	// For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must
	// be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent.
	Keep *int64 `json:"keep,omitzero"`

	// The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged
	// if absent.
	Instructions string `json:"instructions,omitzero"`
}

type AgentDelete struct {
	Name string `json:"name"`
}

type AgentDeleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Name string `json:"name"`

	// False if there was no such agent.
	Deleted bool `json:"deleted"`
}

type AgentList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// The newest version of each agent, sorted by name.
	Agents []AgentSummary `json:"agents"`

	// Null on the last page.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type AgentListQuery struct {
	// The `next_cursor` of the previous page. If absent, the list starts from the first name.
	Cursor string `json:"cursor,omitzero"`

	// The maximum number of agents, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

// A whole definition. A field that is absent is not part of the new version.
type AgentPut struct {
	Name string `json:"name"`

	// What the agent is for. The models of agents that may hand off to this one see it.
	Description string `json:"description,omitzero"`

	// If absent, the tenant's default prompt applies.
	SystemPrompt *string `json:"system_prompt,omitzero"`

	// It may not hold a key, so name a profile that has one. If absent, the default provider is used.
	Provider *ProviderChoice `json:"provider,omitzero"`

	// Names or globs of the shared tools to offer the model. If absent, all are offered.
	SharedTools []string `json:"shared_tools,omitzero"`

	// The built-in toolsets to offer the model. If absent, none is offered.
	Toolsets []string `json:"toolsets,omitzero"`

	// The limits of runs whose session does not set them. If absent, the defaults apply.
	Limits *Limits `json:"limits,omitzero"`

	// Thresholds, pausing and summaries. If absent, the defaults apply.
	Context *AgentContext `json:"context,omitzero"`

	// The agents that the model may hand the session to, or start as child agents. If absent, there are none.
	Handoffs []string `json:"handoffs,omitzero"`

	// If absent, no text is screened.
	Hooks *Hooks `json:"hooks,omitzero"`

	// The agent's sessions are deleted this long after their last message. If 0 or absent, they are kept.
	RetentionDays *float64 `json:"retention_days,omitzero"`

	// The command fails with `conflict` unless this is the newest version, or is 0 and there is no such agent. If
	// absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	// The earlier version that this definition restores. The provider settings that only an operator can see are
	// then copied from that version. If absent, those of the newest version are kept.
	FromVersion int64 `json:"from_version,omitzero"`

	// If true, the definition is checked and compared with the newest version, but not stored. It cannot be combined
	// with `expected_version`.
	DryRun bool `json:"dry_run,omitzero"`
}

type AgentQuery struct {
	Name string `json:"name"`

	// If absent, returns the newest version.
	Version int64 `json:"version,omitzero"`
}

type AgentStored struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Name string `json:"name"`

	// The newest version. After a dry run, it is 0 if there is no such agent.
	Version int64 `json:"version"`

	// False if the newest version already had this content. After a dry run, true if a version would be created.
	Created bool `json:"created"`

	// Only after a dry run: the fields as the kernel would store them, and as `agent.get` would show them.
	Definition map[string]any `json:"definition,omitzero"`
}

type AgentSummary struct {
	Name string `json:"name"`

	Version int64 `json:"version"`

	Description string `json:"description"`

	// When this version was stored.
	CreatedAt string `json:"created_at"`
}

type AgentUpdated struct {
	// The child's session id.
	AgentID string `json:"agent_id"`

	// Values: "queued", "running", "completed", "cancelled", "failed", "deleted".
	Status string `json:"status"`
}

type Approval struct {
	ApprovalID string `json:"approval_id"`

	SessionID string `json:"session_id"`

	CallID string `json:"call_id"`

	// `committed` means that the approval is waiting for a decision. Values: "pending", "committed", "approved",
	// "denied", "redeemed", "cancelled".
	Status string `json:"status"`

	// Values: "deferred", "blocking".
	Mode string `json:"mode"`

	ToolName string `json:"tool_name"`

	// The input that the tool gets if the call is approved.
	Input map[string]any `json:"input"`

	// The input that the model asked for. Present only if the decision changed it.
	RequestedInput map[string]any `json:"requested_input,omitzero"`

	RunMetadata map[string]any `json:"run_metadata"`

	// The model's reason for asking. If the decision has a reason, that reason replaces it.
	Reason string `json:"reason"`

	// The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a
	// decision.
	DecidedBy string `json:"decided_by"`

	CreatedAt string `json:"created_at"`
}

type ApprovalList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// At most 1,000 approvals, oldest first.
	Approvals []Approval `json:"approvals"`

	HasMore bool `json:"has_more"`
}

type ApprovalQuery struct {
	// Returns only approvals with this status. If absent, returns all approvals. Values: "pending", "committed",
	// "approved", "denied", "redeemed", "cancelled".
	Status string `json:"status,omitzero"`

	// Returns only approvals after this approval. If absent, starts from the first approval.
	AfterApprovalID string `json:"after_approval_id,omitzero"`
}

type Archived struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`

	// In this response only, `session.metadata` also has `archived_at`.
	Archived bool `json:"archived"`
}

type Audio struct {
	// The content in base64.
	Data string `json:"data"`

	// The audio format, such as `wav` or `mp3`.
	Format string `json:"format"`
}

type Budget struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Account string `json:"account"`

	// Whether the account has its own budget or that of `*`. Null if it has neither. Values: "account", "default".
	Source string `json:"source"`

	MaxCostUsd *float64 `json:"max_cost_usd"`

	MaxTokens *int64 `json:"max_tokens"`

	// Values: "day", "month", "total".
	Period string `json:"period"`

	// In the present period. It is zero for `*`, since each account counts apart.
	Spent Spending `json:"spent"`

	// By requests in progress.
	Reserved Spending `json:"reserved"`

	// When the next period starts. Null for `total`.
	ResetsAt string `json:"resets_at"`
}

type BudgetChoice struct {
	// `*` is the default for each account that has no budget of its own.
	Account string `json:"account"`
}

type BudgetDeleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Account string `json:"account"`

	// False if the account had no budget of its own.
	Deleted bool `json:"deleted"`
}

// A whole budget. It needs `max_cost_usd`, `max_tokens` or both.
type BudgetSet struct {
	// `*` is the default for each account that has no budget of its own.
	Account string `json:"account"`

	// If absent, the cost is not capped.
	MaxCostUsd *float64 `json:"max_cost_usd,omitzero"`

	// The maximum total of input and output tokens. If absent, tokens are not capped.
	MaxTokens *int64 `json:"max_tokens,omitzero"`

	// Spending counts from the start of the day or the month, in UTC. If absent, all spending counts. Values: "day",
	// "month", "total".
	Period string `json:"period,omitzero"`
}

type CallAccepted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	// False if the call already has a result. For a progress report, also false if no executor may run the call.
	Accepted bool `json:"accepted"`
}

type CallChoice struct {
	CallID string `json:"call_id"`
}

type CallClaim struct {
	CallID string `json:"call_id"`

	// A new random id for each delivery of the call. Reuse an id only to retry the same claim.
	ClaimID string `json:"claim_id"`
}

type CallClaimed struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	// Run the tool only if this is true.
	Claimed bool `json:"claimed"`
}

type CallDetach struct {
	CallID string `json:"call_id"`

	// Required for a tool with `ack`: the id that the call was claimed with.
	ClaimID string `json:"claim_id,omitzero"`

	// How long to wait for the result, after which the outcome is unknown. If 0 or absent, the call waits until its
	// run ends.
	TimeoutMS int64 `json:"timeout_ms,omitzero"`
}

type CallDetached struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	// False if the call already has a result.
	Detached bool `json:"detached"`
}

type CallList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Oldest first.
	Calls []OpenCall `json:"calls"`

	// Null on the last page.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type CallProgress struct {
	CallID string `json:"call_id"`

	// Any JSON value. If absent, the command only reports that the call is still running.
	Progress any `json:"progress,omitzero"`
}

type CallQuery struct {
	// Returns only calls in this state. If absent, returns all open calls. Values: "awaiting_approval", "pending",
	// "delivered", "claimed", "detached".
	State string `json:"state,omitzero"`

	// The `next_cursor` of the previous page. If absent, the list starts from the oldest call.
	Cursor string `json:"cursor,omitzero"`

	// The maximum number of calls, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

type CallResult struct {
	CallID string `json:"call_id"`

	// Any JSON value. A value that is not a string reaches the model as JSON text. If absent, the result is `null`.
	Result any `json:"result,omitzero"`

	// If true, the model is told that the call failed. False if absent.
	IsError bool `json:"is_error,omitzero"`

	// Images in the same format as in `session.send`.
	Images []string `json:"images,omitzero"`
}

type CallStatus struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	SessionID string `json:"session_id"`

	ToolName string `json:"tool_name"`

	// Values: "awaiting_approval", "pending", "delivered", "claimed", "detached", "settled".
	State string `json:"state"`

	Attempt int64 `json:"attempt"`

	Result string `json:"result,omitzero"`

	IsError *bool `json:"is_error,omitzero"`

	// Values: "outcome_unknown", "not_run".
	Code string `json:"code,omitzero"`

	Shortened *bool `json:"shortened,omitzero"`

	// A result that arrived after the call had ended as `outcome_unknown`.
	LateResult *LateResult `json:"late_result,omitzero"`
}

// A source of a model's text. A field is absent if the provider does not give it.
type Citation struct {
	URL string `json:"url,omitzero"`

	// The title of the page, or the name of the document or file.
	Title string `json:"title,omitzero"`

	// The passage of the source, cut to 2,000 characters.
	CitedText string `json:"cited_text,omitzero"`

	// The provider's id of the file.
	FileID string `json:"file_id,omitzero"`

	// Where the supported text starts, in Unicode code points.
	Start *int64 `json:"start,omitzero"`

	// Where the supported text ends. The code point at this offset is not part of it.
	End *int64 `json:"end,omitzero"`
}

type Closed struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Closed bool `json:"closed"`

	Unloaded bool `json:"unloaded"`

	Note string `json:"note"`
}

type CommandFrame struct {
	Command string `json:"command"`

	// The response repeats this id. If absent, the response's `request_id` is empty.
	RequestID string `json:"request_id,omitzero"`

	// Up to 256 characters, with no control characters. If absent or empty, the command has no session.
	SessionID string `json:"session_id,omitzero"`

	// The command's fields. If absent, the payload is an empty object.
	Payload map[string]any `json:"payload,omitzero"`

	// An `event_seq` of the session, or 0. If the session was deleted after that event, the command fails with
	// `not_found`, even if the id is in use again. If absent, a command that writes creates the session again.
	UnlessDeletedSince *int64 `json:"unless_deleted_since,omitzero"`
}

type Compact struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Summary string `json:"summary"`

	// The last message to hide. A tool call stays visible if its results do.
	ThroughMessageID string `json:"through_message_id"`
}

type Configure struct {
	// The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`.
	// Unchanged if absent.
	Thresholds []int64 `json:"thresholds,omitzero"`

	// A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns
	// pausing off. Unchanged if absent.
	PauseAt *int64 `json:"pause_at,omitzero"`

	// A paused run resumes automatically after this time. Initially 600000. Unchanged if absent.
	PauseTimeoutMS int64 `json:"pause_timeout_ms,omitzero"`

	// With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run.
	// Initially `wait`. Unchanged if absent. Values: "wait", "summarize".
	OnPause string `json:"on_pause,omitzero"`

	// For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must
	// be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent.
	Keep *int64 `json:"keep,omitzero"`

	// The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged
	// if absent.
	Instructions *string `json:"instructions,omitzero"`
}

type Configured struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Settings ContextSettings `json:"settings"`
}

type ContextEdit struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`
}

type ContextEdited struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	ActiveContext ActiveContext `json:"active_context"`
}

type ContextOverflow struct {
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	Error string `json:"error"`
}

type ContextRules struct {
	// The excluded ranges. Each range is a pair of its first and last message id.
	ExcludeRanges [][]string `json:"exclude_ranges"`

	// The ranges that were excluded with `results_only`, in the same form.
	ResultsOnlyRanges [][]string `json:"results_only_ranges"`

	Trim Trim `json:"trim"`

	// The last message that the summary of a compaction or an eviction covers. Null if there is no compaction.
	CompactedThroughMessageID string `json:"compacted_through_message_id,omitzero"`

	BaseSeedIDs []string `json:"base_seed_ids"`
}

type ContextSettings struct {
	Thresholds []int64 `json:"thresholds"`

	PauseAt int64 `json:"pause_at"`

	PauseTimeoutMS int64 `json:"pause_timeout_ms"`

	// Values: "wait", "summarize".
	OnPause string `json:"on_pause"`

	// Null means a third of `pause_at`.
	Keep *int64 `json:"keep"`

	Instructions string `json:"instructions"`
}

type ContextStats struct {
	// The number of messages in history, including hidden messages.
	MessageCount int64 `json:"message_count"`

	// The estimated size of the view and the tool definitions.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`
}

type ContextUpdated struct {
	Action string `json:"action"`

	Context ActiveContext `json:"context"`
}

type Decided struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	ApprovalID string `json:"approval_id"`

	SessionID string `json:"session_id"`

	CallID string `json:"call_id"`

	// `committed` means that the approval is waiting for a decision. Values: "pending", "committed", "approved",
	// "denied", "redeemed", "cancelled".
	Status string `json:"status"`

	// Values: "deferred", "blocking".
	Mode string `json:"mode"`

	ToolName string `json:"tool_name"`

	// The input that the tool gets if the call is approved.
	Input map[string]any `json:"input"`

	// The input that the model asked for. Present only if the decision changed it.
	RequestedInput map[string]any `json:"requested_input,omitzero"`

	RunMetadata map[string]any `json:"run_metadata"`

	// The model's reason for asking. If the decision has a reason, that reason replaces it.
	Reason string `json:"reason"`

	// The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a
	// decision.
	DecidedBy string `json:"decided_by"`

	CreatedAt string `json:"created_at"`

	// False if the approval was already decided or cancelled. The first decision wins.
	Accepted bool `json:"accepted"`
}

type Decision struct {
	ApprovalID string `json:"approval_id"`

	Approve bool `json:"approve"`

	// The reason for the decision, which the model sees.
	Reason string `json:"reason,omitzero"`

	// Replaces the call's whole input, and must fit the tool's schema. The model is told of the change. If absent,
	// the tool gets the input that the model asked for.
	Input map[string]any `json:"input,omitzero"`

	// Who decided, in your own terms, such as a user's id. The kernel stores it as `decided_by`, and does not verify
	// it. If absent, the connection's id is stored.
	Actor string `json:"actor,omitzero"`
}

type DefaultProvider struct {
	Protocol string `json:"protocol"`

	BaseURL string `json:"base_url"`

	Model string `json:"model"`

	ContextWindowTokens int64 `json:"context_window_tokens"`
}

type Delete struct {
	// Must be true, to confirm the delete.
	Permanent bool `json:"permanent,omitzero"`
}

type Deleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Deleted bool `json:"deleted"`

	Permanent bool `json:"permanent"`
}

type Document struct {
	// `application/pdf`, or a `text/` type with an optional `charset`.
	MediaType string `json:"media_type"`

	// The content in base64.
	Data string `json:"data"`

	// The name that the model sees. If absent, the name is `document`.
	Name string `json:"name,omitzero"`
}

// What the session's next model call will use.
type EffectiveSettings struct {
	SystemPrompt Setting `json:"system_prompt"`

	// A null value offers all shared tools.
	SharedTools Setting `json:"shared_tools"`

	Toolsets Setting `json:"toolsets"`

	Handoffs Setting `json:"handoffs"`

	// By point, the list of the hooks that run, in order.
	Hooks map[string]Setting `json:"hooks"`

	RetentionDays Setting `json:"retention_days"`

	Limits map[string]Setting `json:"limits"`

	Context map[string]Setting `json:"context"`

	// The fields of `provider.get`.
	Provider map[string]Setting `json:"provider"`
}

type EventFrame struct {
	Type string `json:"type"`

	ID string `json:"id"`

	EventType string `json:"event_type"`

	SessionID string `json:"session_id"`

	// Empty if the event belongs to no run.
	RunID string `json:"run_id"`

	TraceID string `json:"trace_id"`

	// The time in RFC 3339 format, in UTC.
	Timestamp string `json:"timestamp"`

	// The event's sequence number. It starts at 1 in each session, only increases, and is never reused. It is 0 in
	// `hook.request`.
	EventSeq int64 `json:"event_seq"`

	Payload map[string]any `json:"payload"`
}

// The payload of a failed response, and of `run.failed`.
type Failure struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Says what went wrong and how to fix it.
	Error string `json:"error"`

	// Values: "parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy",
	// "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured",
	// "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded",
	// "output_invalid", "interrupted", "blocked", "hook_unavailable".
	Code string `json:"code"`

	// The component that failed, such as `kernel`, `provider` or `storage`.
	Source string `json:"source"`

	Stage string `json:"stage"`

	// Whether the same command may succeed later. If there is a `run_id`: whether `session.retry` may succeed.
	Retryable bool `json:"retryable"`

	// Present only if a run had started.
	RunID string `json:"run_id,omitzero"`

	// Present only if a run had started.
	Usage *Usage `json:"usage,omitzero"`

	// The tokens that the run's child agents had used when the run ended. Absent if they had used none.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type FeedItem struct {
	// The type of the session's event. Values: "run.completed", "run.cancelled", "run.failed", "run.paused",
	// "approval.updated", "tool.call.detached".
	Type string `json:"type"`

	// Store this once the item is handled, to continue after it.
	Cursor string `json:"cursor"`

	Time string `json:"time"`

	// Null once the session has been deleted.
	SessionID string `json:"session_id"`

	// Null for a deferred approval that changed while the session had no run.
	RunID string `json:"run_id"`

	// Present for a call or an approval.
	CallID string `json:"call_id,omitzero"`

	// Present for an approval.
	ApprovalID string `json:"approval_id,omitzero"`

	// Present for an approval: its status at that time. Values: "pending", "committed", "approved", "denied",
	// "redeemed", "cancelled".
	Status string `json:"status,omitzero"`
}

type FeedPage struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Items []FeedItem `json:"items"`

	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type FeedQuery struct {
	// The `next_cursor` of an earlier response, an item's `cursor`, or `now` to skip all items so far. If absent,
	// the feed starts from the oldest item that is kept.
	Cursor string `json:"cursor,omitzero"`

	// How long to wait if there is no item yet, capped at 60,000. If absent, the response comes at once.
	WaitMS int64 `json:"wait_ms,omitzero"`

	// The maximum number of items, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

type ForcedTool struct {
	Name string `json:"name"`
}

type Fork struct {
	// The session to copy. It may be absent if `run_id` is given.
	SourceSessionID string `json:"source_session_id,omitzero"`

	NewSessionID string `json:"new_session_id"`

	// The last message to copy. If absent, the whole history is copied.
	ThroughMessageID string `json:"through_message_id,omitzero"`

	// With `step`: copies the session as it was just before that step, with that step's prompt, tools, seeds and
	// provider. If absent, the session is copied as it is now.
	RunID string `json:"run_id,omitzero"`

	// The step's number in `run.steps`. Required with `run_id`.
	Step int64 `json:"step,omitzero"`

	// If true, deleting the source also deletes the fork, and `tool.call.list` and `approval.list` include the fork
	// only when given its `session_id`. If absent, the fork is independent of its source.
	Temporary bool `json:"temporary,omitzero"`
}

type Forked struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SourceSessionID string `json:"source_session_id"`

	NewSessionID string `json:"new_session_id"`

	Session Session `json:"session"`

	Forked bool `json:"forked"`
}

// The payload of the first frame, which is a response with the request id `hello`.
type Hello struct {
	ConnectionID string `json:"connection_id"`

	ServerVersion string `json:"server_version"`

	Commands []string `json:"commands"`

	ProtocolVersion int64 `json:"protocol_version"`

	// The kernel's settings whose names begin with `max_`.
	Limits map[string]int64 `json:"limits"`

	// Empty for an end user.
	Tenant string `json:"tenant"`

	// Values: "observer", "client", "admin", "user".
	Role string `json:"role"`
}

type HookAnswered struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	HookID string `json:"hook_id"`

	// False if this connection has no such request, or if the kernel is known to have stopped waiting.
	Accepted bool `json:"accepted"`
}

type HookRegister struct {
	Name string `json:"name"`

	// How long the kernel waits for each answer. If absent, 10 seconds.
	TimeoutMS int64 `json:"timeout_ms,omitzero"`
}

type HookRegistered struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Registered string `json:"registered"`
}

type HookRequest struct {
	HookID string `json:"hook_id"`

	Name string `json:"name"`

	// Values: "input", "tool_result", "output".
	Point string `json:"point"`

	Text string `json:"text"`

	// Present for `tool_result`.
	ToolName string `json:"tool_name,omitzero"`

	RunMetadata map[string]any `json:"run_metadata"`

	SessionMetadata map[string]any `json:"session_metadata"`

	// The kernel waits this long for `hook.result`.
	TimeoutMS int64 `json:"timeout_ms"`
}

type HookResult struct {
	HookID string `json:"hook_id"`

	// Values: "allow", "replace", "block".
	Action string `json:"action"`

	// The text to use instead. It is required for `replace`, and refused for the other actions.
	Text string `json:"text,omitzero"`

	// For `block`: why. It is stored, and shown to the sender or the model, so it must not quote the text.
	Reason string `json:"reason,omitzero"`
}

type HookUnregister struct {
	Name string `json:"name"`
}

type HookUnregistered struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Unregistered string `json:"unregistered"`
}

// The name of the hook for each point. In a session, an empty string turns the agent's hook off.
type Hooks struct {
	// Screens sends, steers, inserts, scheduled messages, text documents, the reasons of approvals, results that an
	// end user sends, and what a parent agent tells its child.
	Input string `json:"input,omitzero"`

	// Screens the result of every tool call.
	ToolResult string `json:"tool_result,omitzero"`

	// Screens the text of each step. The text is then not streamed, and thinking is dropped.
	Output string `json:"output,omitzero"`
}

type ImageBlock struct {
	Type string `json:"type"`

	Source MediaSource `json:"source"`
}

type Insert struct {
	// Values: "user", "assistant".
	Role string `json:"role"`

	Content string `json:"content"`

	// Repeating this key in the session inserts no second message. If absent, every command inserts a message.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

type Inserted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	MessageID string `json:"message_id"`

	SessionID string `json:"session_id"`

	// Values: "user", "assistant".
	Role string `json:"role"`
}

type LateResult struct {
	Result string `json:"result"`

	IsError bool `json:"is_error"`
}

type Limits struct {
	// The maximum number of model calls in a run and its child agents. If absent, the session's limit applies, or
	// else 200.
	MaxSteps int64 `json:"max_steps,omitzero"`

	// The maximum total of input and output tokens in a run and its child agents. If absent, the session's limit
	// applies, or else there is no limit.
	MaxTotalTokens int64 `json:"max_total_tokens,omitzero"`

	// The maximum cost of a run and its child agents. If absent, the session's limit applies, or else there is no
	// limit. A retry inherits the original run's.
	MaxCostUsd *float64 `json:"max_cost_usd,omitzero"`

	// The maximum time from the start of a run. If absent, the session's limit applies, or else there is no limit.
	MaxDurationMS int64 `json:"max_duration_ms,omitzero"`
}

type ListedModel struct {
	ID string `json:"id"`

	// Null if the provider does not report it. The same applies to the `supports_` fields.
	ContextWindowTokens *int64 `json:"context_window_tokens"`

	SupportsImage *bool `json:"supports_image"`

	SupportsAudio *bool `json:"supports_audio"`

	SupportsDocuments *bool `json:"supports_documents"`

	SupportsVideo *bool `json:"supports_video"`
}

type ListedProfile struct {
	Name string `json:"name"`

	// Values: "openai", "claude", "ollama", "openai_responses".
	Protocol string `json:"protocol"`

	BaseURL string `json:"base_url"`

	Model string `json:"model"`

	// True if the profile is built in and the config file does not define it.
	Builtin bool `json:"builtin"`

	HasKey bool `json:"has_key"`
}

type MediaOption struct {
	// If true, media blocks are returned with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`
}

type MediaSource struct {
	Type string `json:"type"`

	MediaType string `json:"media_type"`

	// The media in base64. Empty if the command set `omit_media`.
	Data string `json:"data"`
}

type Message struct {
	MessageID string `json:"message_id"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "user", "assistant".
	Role string `json:"role"`

	// Values: "normal", "tool_result".
	Kind string `json:"kind"`

	Content []Block `json:"content"`

	TokenEstimate int64 `json:"token_estimate"`

	CreatedAt string `json:"created_at"`

	Metadata map[string]any `json:"metadata"`

	// The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would
	// fill the frame.
	Text string `json:"text"`

	// Whether the message is hidden from the model.
	Hidden bool `json:"hidden"`

	// True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent.
	Excluded *bool `json:"excluded,omitzero"`
}

type MessageAdded struct {
	MessageID string `json:"message_id"`

	// Values: "user", "assistant".
	Role string `json:"role"`

	Content string `json:"content"`

	ImageCount int64 `json:"image_count"`

	AudioCount int64 `json:"audio_count"`

	// Present only for an inserted message.
	SessionID string `json:"session_id,omitzero"`

	// True if a schedule or the decision of an approval wrote the message. Absent otherwise.
	Automatic *bool `json:"automatic,omitzero"`
}

type MessagePage struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Page int64 `json:"page"`

	Limit int64 `json:"limit"`

	// Values: "asc", "desc".
	Order string `json:"order"`

	Total int64 `json:"total"`

	Pages int64 `json:"pages"`

	Messages []Message `json:"messages"`

	// True if the page was cut short to fit in a frame.
	HasMore bool `json:"has_more"`
}

type MessageQuery struct {
	// If true, media blocks are returned with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`

	// The page number, starting at 0.
	Page int64 `json:"page,omitzero"`

	// The number of messages on a page, capped at 200. If absent, the limit is 50.
	Limit int64 `json:"limit,omitzero"`

	// If absent, the oldest message comes first. Values: "asc", "desc".
	Order string `json:"order,omitzero"`

	// Returns only messages whose `text` contains this string, ignoring case. If absent, returns all messages.
	Query string `json:"query,omitzero"`

	// Returns only messages with this role. Tool results have the role `user`. If absent, returns both roles.
	// Values: "user", "assistant".
	Role string `json:"role,omitzero"`

	// Returns only this run's messages. If absent, returns the messages of all runs, and inserted messages.
	RunID string `json:"run_id,omitzero"`

	// Returns only messages after this message. If absent, starts from the first message.
	AfterMessageID string `json:"after_message_id,omitzero"`
}

type MessageRedacted struct {
	MessageID string `json:"message_id"`
}

type ModelCompleted struct {
	Content string `json:"content"`

	// The sources of `content`, with offsets in that text. Absent if there are none.
	Citations []Citation `json:"citations,omitzero"`

	// Why the model or its provider declined to answer. Absent if neither did.
	Refusal string `json:"refusal,omitzero"`
}

type ModelDelta struct {
	Delta string `json:"delta"`

	// Values: "text", "thinking".
	EventType string `json:"event_type"`
}

type ModelList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Models []ListedModel `json:"models"`

	// The profiles that the caller may choose.
	Profiles []ListedProfile `json:"profiles"`

	// Explains why `models` is empty, if the command named no profile and the provider could not be queried.
	ModelsError string `json:"models_error,omitzero"`
}

type ModelStep struct {
	Step int64 `json:"step"`

	MessageID string `json:"message_id"`

	Provider string `json:"provider"`

	Model string `json:"model"`

	StopReason string `json:"stop_reason"`

	Usage Usage `json:"usage"`

	FirstTokenMS int64 `json:"first_token_ms"`

	DurationMS int64 `json:"duration_ms"`

	// True if the answer does not match `output_schema`. Discard the step's deltas in that case. Absent otherwise.
	Rejected *bool `json:"rejected,omitzero"`

	// The sources of the step's text, with offsets in that text. Absent if there are none.
	Citations []Citation `json:"citations,omitzero"`

	// Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`.
	Refusal string `json:"refusal,omitzero"`
}

// The command takes no payload.
type NoParams struct{}

type OpenCall struct {
	CallID string `json:"call_id"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	ToolName string `json:"tool_name"`

	// Values: "awaiting_approval", "pending", "delivered", "claimed", "detached".
	State string `json:"state"`

	Input map[string]any `json:"input"`

	Attempt int64 `json:"attempt"`

	CreatedAt string `json:"created_at"`

	// True if the tool is `external`, and the call needs no further approval. Absent otherwise.
	External *bool `json:"external,omitzero"`
}

type PendingTool struct {
	CallID string `json:"call_id"`

	ToolName string `json:"tool_name"`
}

type Preview struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	ActiveContext ActiveContext `json:"active_context"`

	Stats ContextStats `json:"stats"`

	Counts PreviewCounts `json:"counts"`

	// A breakdown of `estimated_tokens`.
	Tokens TokenParts `json:"tokens"`

	Settings ContextSettings `json:"settings"`

	Messages []Message `json:"messages"`

	Seeds []Seed `json:"seeds"`

	// The view as human-readable text, with long lines shortened.
	Preview string `json:"preview"`

	HasMore bool `json:"has_more"`

	// The provider's request body, if the command set `request`. Only an operator sees the fields from `extra_body`.
	Request map[string]any `json:"request,omitzero"`

	// Present for a past step: whether the rebuilt request has the checksum that was stored when it was sent.
	Exact *bool `json:"exact,omitzero"`

	// Present for a past step: its `tool_choice` and any `output_schema`, as `session.send` takes them.
	RunOptions map[string]any `json:"run_options,omitzero"`
}

type PreviewCounts struct {
	AllMessages int64 `json:"all_messages"`

	// The number of messages that the rules do not hide.
	ActiveMessages int64 `json:"active_messages"`

	// The number of enabled seeds plus the number of messages that the model gets.
	ModelInputMessages int64 `json:"model_input_messages"`

	Seeds int64 `json:"seeds"`
}

type PreviewQuery struct {
	// With `step`: shows what the model was sent in that step. The frame then needs no `session_id`. If absent,
	// shows what the model would be sent now.
	RunID string `json:"run_id,omitzero"`

	// The step's number in `run.steps`. Required with `run_id`.
	Step int64 `json:"step,omitzero"`

	// The attempt's number in `run.steps`. If absent, shows the step's last attempt.
	Attempt int64 `json:"attempt,omitzero"`

	// If true, the response includes the request body that the provider would get.
	Request bool `json:"request,omitzero"`

	// If true, media blocks are returned with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`
}

type Prompt struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SystemPrompt string `json:"system_prompt"`

	IsSessionOverride bool `json:"is_session_override"`
}

type PromptSet struct {
	// An empty string means no system prompt. It does not restore the default prompt.
	SystemPrompt string `json:"system_prompt"`
}

type PromptUpdated struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SystemPrompt string `json:"system_prompt"`

	IsSessionOverride bool `json:"is_session_override"`

	Updated bool `json:"updated"`
}

// The settings that the session's next model call will use.
type Provider struct {
	// Null for the default provider.
	Profile string `json:"profile"`

	// Values: "openai", "claude", "ollama", "openai_responses".
	Protocol string `json:"protocol"`

	BaseURL string `json:"base_url"`

	// A mask in place of the key. Empty if no key is sent to the provider.
	APIKey string `json:"api_key"`

	Model string `json:"model"`

	MaxTokens *int64 `json:"max_tokens"`

	Temperature *float64 `json:"temperature"`

	SupportsImage bool `json:"supports_image"`

	SupportsAudio bool `json:"supports_audio"`

	SupportsDocuments bool `json:"supports_documents"`

	SupportsVideo bool `json:"supports_video"`

	ContextWindowTokens int64 `json:"context_window_tokens"`

	// Values: "minimal", "low", "medium", "high", "xhigh", "max".
	Thinking any `json:"thinking"`

	// Values: "standard", "text_match".
	ToolsMode string `json:"tools_mode"`

	Fallbacks []string `json:"fallbacks"`

	// Empty unless the caller is an operator.
	ExtraBody map[string]any `json:"extra_body"`

	// Empty unless the caller is an operator.
	ProviderTools []map[string]any `json:"provider_tools"`
}

// The fields of `provider.update`, for an agent or for one run.
type ProviderChoice struct {
	// A configured or built-in profile, or `default`. Changing it drops the session's other provider settings.
	Profile string `json:"profile,omitzero"`

	// The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used. Values:
	// "openai", "claude", "ollama", "openai_responses", "anthropic".
	Protocol string `json:"protocol,omitzero"`

	// A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not
	// sent to the new origin.
	BaseURL string `json:"base_url,omitzero"`

	// The key is sent only to the origin that it was set for. Sending the mask back changes nothing.
	APIKey string `json:"api_key,omitzero"`

	// The model's name. If never set, the profile's model is used.
	Model string `json:"model,omitzero"`

	// The maximum output of one model call. If never set, the provider's default applies, or for `claude` the
	// kernel's default.
	MaxTokens int64 `json:"max_tokens,omitzero"`

	// If never set, no temperature is sent to the provider.
	Temperature *float64 `json:"temperature,omitzero"`

	// Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for
	// most profiles.
	SupportsImage *bool `json:"supports_image,omitzero"`

	// Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the
	// provider reports, or else false for most profiles.
	SupportsAudio *bool `json:"supports_audio,omitzero"`

	// Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's
	// value, or else `supports_image`.
	SupportsDocuments *bool `json:"supports_documents,omitzero"`

	// Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the
	// provider reports, or else false for most profiles.
	SupportsVideo *bool `json:"supports_video,omitzero"`

	// The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's
	// own size when it can find that size.
	ContextWindowTokens int64 `json:"context_window_tokens,omitzero"`

	// True, false, a level of effort, or a budget in tokens. If never set, the model's default applies. Values:
	// "minimal", "low", "medium", "high", "xhigh", "max".
	Thinking any `json:"thinking,omitzero"`

	// Use `text_match` for models with no native tool calling. If never set, the mode is `standard`. Values:
	// "standard", "text_match".
	ToolsMode string `json:"tools_mode,omitzero"`

	// Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used.
	Fallbacks []string `json:"fallbacks,omitzero"`

	// Fields to merge into each request body. A null removes a field. If never set, the profile's value is used.
	ExtraBody map[string]any `json:"extra_body,omitzero"`

	// Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may
	// set them. If never set, the profile's value is used.
	ProviderTools []map[string]any `json:"provider_tools,omitzero"`

	// The session's own values to drop, before other fields are applied. The key stays unless the origin changes.
	Unset []string `json:"unset,omitzero"`

	// If true, the session's provider settings are dropped before the other fields are applied.
	Reset bool `json:"reset,omitzero"`
}

type ProviderInfo struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// Whether the session has provider settings of its own.
	IsOverride bool `json:"is_override"`

	Provider Provider `json:"provider"`
}

// Asks a provider which models it serves.
type ProviderModels struct {
	// The profile to ask. If absent, asks the session's provider, or the default provider if there is no session.
	Profile string `json:"profile,omitzero"`
}

// Changes one session's provider. A field that is absent keeps its value.
type ProviderUpdate struct {
	// A configured or built-in profile, or `default`. Changing it drops the session's other provider settings.
	Profile string `json:"profile,omitzero"`

	// The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used. Values:
	// "openai", "claude", "ollama", "openai_responses", "anthropic".
	Protocol string `json:"protocol,omitzero"`

	// A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not
	// sent to the new origin.
	BaseURL string `json:"base_url,omitzero"`

	// The key is sent only to the origin that it was set for. Sending the mask back changes nothing.
	APIKey string `json:"api_key,omitzero"`

	// The model's name. If never set, the profile's model is used.
	Model string `json:"model,omitzero"`

	// The maximum output of one model call. If never set, the provider's default applies, or for `claude` the
	// kernel's default.
	MaxTokens int64 `json:"max_tokens,omitzero"`

	// If never set, no temperature is sent to the provider.
	Temperature *float64 `json:"temperature,omitzero"`

	// Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for
	// most profiles.
	SupportsImage *bool `json:"supports_image,omitzero"`

	// Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the
	// provider reports, or else false for most profiles.
	SupportsAudio *bool `json:"supports_audio,omitzero"`

	// Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's
	// value, or else `supports_image`.
	SupportsDocuments *bool `json:"supports_documents,omitzero"`

	// Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the
	// provider reports, or else false for most profiles.
	SupportsVideo *bool `json:"supports_video,omitzero"`

	// The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's
	// own size when it can find that size.
	ContextWindowTokens int64 `json:"context_window_tokens,omitzero"`

	// True, false, a level of effort, or a budget in tokens. If never set, the model's default applies. Values:
	// "minimal", "low", "medium", "high", "xhigh", "max".
	Thinking any `json:"thinking,omitzero"`

	// Use `text_match` for models with no native tool calling. If never set, the mode is `standard`. Values:
	// "standard", "text_match".
	ToolsMode string `json:"tools_mode,omitzero"`

	// Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used.
	Fallbacks []string `json:"fallbacks,omitzero"`

	// Fields to merge into each request body. A null removes a field. If never set, the profile's value is used.
	ExtraBody map[string]any `json:"extra_body,omitzero"`

	// Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may
	// set them. If never set, the profile's value is used.
	ProviderTools []map[string]any `json:"provider_tools,omitzero"`

	// The session's own values to drop, before other fields are applied. The key stays unless the origin changes.
	Unset []string `json:"unset,omitzero"`

	// If true, the session's provider settings are dropped before the other fields are applied.
	Reset bool `json:"reset,omitzero"`
}

type ProviderUpdated struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Provider Provider `json:"provider"`
}

type Pull struct {
	// Returns only events after this sequence number. If absent, starts from the first event.
	SinceSeq int64 `json:"since_seq,omitzero"`

	// The maximum number of events. If absent, returns as many as fit in a frame.
	Limit int64 `json:"limit,omitzero"`
}

type Pulled struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SinceSeq int64 `json:"since_seq"`

	CurrentSeq int64 `json:"current_seq"`

	Count int64 `json:"count"`

	Events []EventFrame `json:"events"`

	HasMore bool `json:"has_more"`
}

// At least one filter must be non-empty, and a session must match all.
type Purge struct {
	// Matches a session's own account, and not that of a single run.
	Account *string `json:"account,omitzero"`

	// Matches if the session's metadata has all of these keys with equal values.
	Metadata map[string]any `json:"metadata,omitzero"`

	// Must be true.
	Permanent bool `json:"permanent,omitzero"`
}

type Purged struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// The sessions that matched. Their child agents are deleted too, even if those do not match.
	DeletedCount int64 `json:"deleted_count"`

	// The schedules that matched. The schedules of the deleted sessions are deleted too.
	DeletedScheduleCount int64 `json:"deleted_schedule_count"`
}

type QueuedRun struct {
	RunID string `json:"run_id"`

	CreatedAt string `json:"created_at"`
}

type RangeEdit struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	StartMessageID string `json:"start_message_id"`

	// The last message of the range. If absent, the range is only the start message.
	EndMessageID string `json:"end_message_id,omitzero"`

	// If true, applies only to tool output and media, which a short note replaces while they are excluded. If
	// absent, applies to whole messages.
	ResultsOnly bool `json:"results_only,omitzero"`

	// For `context.exclude` of whole messages: parts of the range that are shown instead, even if they were
	// excluded. Each is a pair of its first and last message id. Tool output that `results_only` excluded stays
	// excluded.
	ExceptRanges [][]string `json:"except_ranges,omitzero"`
}

type RecentMessage struct {
	MessageID string `json:"message_id"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "user", "assistant".
	Role string `json:"role"`

	// Values: "normal", "tool_result".
	Kind string `json:"kind"`

	Content []Block `json:"content"`

	TokenEstimate int64 `json:"token_estimate"`

	CreatedAt string `json:"created_at"`

	Metadata map[string]any `json:"metadata"`

	// The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would
	// fill the frame.
	Text string `json:"text"`

	// Whether the message is hidden from the model.
	Hidden bool `json:"hidden"`

	// True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent.
	Excluded *bool `json:"excluded,omitzero"`

	HasToolUse bool `json:"has_tool_use"`

	HasToolResult bool `json:"has_tool_result"`
}

type Redact struct {
	MessageID string `json:"message_id"`
}

type Redacted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	MessageID string `json:"message_id"`

	// Whether the session's summary covered the message. The messages that it replaced are then visible again.
	SummaryDropped bool `json:"summary_dropped"`
}

type ResponseFrame struct {
	Type string `json:"type"`

	RequestID string `json:"request_id"`

	Success bool `json:"success"`

	Payload map[string]any `json:"payload"`
}

type Retry struct {
	// How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent,
	// the limit is 10.
	MaxRepeatedToolCalls int64 `json:"max_repeated_tool_calls,omitzero"`

	// If false, the response comes as soon as the input is stored. If absent, it comes when the run ends.
	Wait *bool `json:"wait,omitzero"`

	// Repeating this key in the session joins the first run or returns its result. If absent, every command starts a
	// new run.
	IdempotencyKey string `json:"idempotency_key,omitzero"`

	// When the run starts, this message and all later messages are hidden. If absent, nothing is hidden.
	FromMessageID string `json:"from_message_id,omitzero"`

	// A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply.
	Limits *Limits `json:"limits,omitzero"`

	// Who pays for this run and its retries. A session with no account takes the account of its first run. If
	// absent, the session's account pays.
	Account string `json:"account,omitzero"`

	// Provider settings for this run only, over those of the session and its agent. A retry inherits them.
	Provider *ProviderChoice `json:"provider,omitzero"`

	// Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a
	// retry inherits the original run's.
	SharedTools []string `json:"shared_tools,omitzero"`

	// External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A
	// retry does not inherit them.
	Tools []RunTool `json:"tools,omitzero"`

	// `required` and `{name}` apply only to the first step. If absent, the model chooses. Values: "auto", "none",
	// "required".
	ToolChoice any `json:"tool_choice,omitzero"`

	// A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is
	// free text, but a retry inherits the original run's schema.
	OutputSchema any `json:"output_schema,omitzero"`

	// When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a
	// retry inherits the original run's priority.
	Priority int64 `json:"priority,omitzero"`

	// Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it.
	Metadata map[string]any `json:"metadata,omitzero"`

	// The W3C trace context. If absent or malformed, the run starts a new trace.
	Traceparent string `json:"traceparent,omitzero"`

	// What to do if the session has an unfinished run. If absent, the command fails with `session_busy`. Values:
	// "reject", "interrupt".
	IfBusy string `json:"if_busy,omitzero"`
}

type Revert struct {
	// One of the 20 versions before the present one.
	Version int64 `json:"version"`

	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`
}

type RunCancelled struct {
	Reason string `json:"reason"`

	PartialContent string `json:"partial_content"`

	Preserved bool `json:"preserved"`

	DurationMS int64 `json:"duration_ms"`

	Usage Usage `json:"usage"`

	// The tokens that the run's child agents had used when the run ended. Absent if they had used none.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type RunCancelling struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Values: "cancelling", "not_found".
	Status string `json:"status"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	Cancelled bool `json:"cancelled"`
}

type RunChoice struct {
	// If absent, the command applies to the session's active run.
	RunID string `json:"run_id,omitzero"`
}

type RunCompleted struct {
	Status string `json:"status"`

	InputTokens int64 `json:"input_tokens"`

	OutputTokens int64 `json:"output_tokens"`

	TotalTokens int64 `json:"total_tokens"`

	ToolCallsMade int64 `json:"tool_calls_made"`

	DurationMS int64 `json:"duration_ms"`

	Usage Usage `json:"usage"`

	// The tokens that the run's child agents had used when the run ended. Absent if they had used none.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type RunDetails struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "queued", "running", "completed", "cancelled", "failed".
	Status string `json:"status"`

	// The final answer, or a cancelled run's partial text.
	Content string `json:"content"`

	PartialPreserved bool `json:"partial_preserved"`

	Usage Usage `json:"usage"`

	// The tokens that the run's child agents had used when the run ended. Absent if they had used none.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`

	// The number of model calls that returned a reply.
	Traces int64 `json:"traces"`

	ToolCallsMade int64 `json:"tool_calls_made"`

	// Why the model last stopped, such as `end_turn` or `max_tokens`.
	StopReason string `json:"stop_reason"`

	// The sources of `content`, with offsets in that text. Absent if there are none.
	Citations []Citation `json:"citations,omitzero"`

	// Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`.
	Refusal string `json:"refusal,omitzero"`

	// The parsed answer. Present if the run has an `output_schema`.
	Output any `json:"output,omitzero"`

	// The agent that the run started with, or was last handed to. Absent or null if it has none so far.
	Agent string `json:"agent,omitzero"`

	AgentVersion *int64 `json:"agent_version,omitzero"`

	// Present only in the response to `session.retry`.
	Retried *bool `json:"retried,omitzero"`

	Metadata map[string]any `json:"metadata"`

	Account string `json:"account"`

	// What the run is doing. Null unless its status is `running`. In the phase `budget`, it waits for other requests
	// under the same cap to end. Values: "model", "budget", "waiting", "paused".
	Phase string `json:"phase"`

	// All the run's events come after this sequence number.
	SinceSeq int64 `json:"since_seq"`

	UsageByModel map[string]Usage `json:"usage_by_model"`

	CreatedAt string `json:"created_at"`

	FinishedAt string `json:"finished_at"`

	DurationMS int64 `json:"duration_ms"`

	// Present if the run failed.
	Error string `json:"error,omitzero"`

	// Present if the run failed. Values: "parse_error", "unknown_command", "invalid_request", "not_found",
	// "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal",
	// "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow",
	// "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable".
	Code string `json:"code,omitzero"`

	// Present if the run failed.
	Retryable *bool `json:"retryable,omitzero"`
}

type RunList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Runs []RunDetails `json:"runs"`

	// Always present, so that a job can store the cursor and continue from it later.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type RunListQuery struct {
	// The `next_cursor` of an earlier response. If absent, the list starts from the first run.
	Cursor string `json:"cursor,omitzero"`

	// The maximum number of runs, capped at 1,000. If absent, the limit is 100.
	Limit int64 `json:"limit,omitzero"`
}

type RunPaused struct {
	// Values: "context_threshold", "context_overflow".
	Reason string `json:"reason"`
}

type RunQuery struct {
	RunID string `json:"run_id"`

	// If true, the response comes when the run ends. If absent, it comes immediately.
	Wait bool `json:"wait,omitzero"`
}

type RunQueued struct {
	// The run's position in the queue, starting at 1.
	Position int64 `json:"position"`
}

type RunReport struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "queued", "running", "completed", "cancelled", "failed".
	Status string `json:"status"`

	// The final answer, or a cancelled run's partial text.
	Content string `json:"content"`

	PartialPreserved bool `json:"partial_preserved"`

	Usage Usage `json:"usage"`

	// The tokens that the run's child agents had used when the run ended. Absent if they had used none.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`

	// The number of model calls that returned a reply.
	Traces int64 `json:"traces"`

	ToolCallsMade int64 `json:"tool_calls_made"`

	// Why the model last stopped, such as `end_turn` or `max_tokens`.
	StopReason string `json:"stop_reason"`

	// The sources of `content`, with offsets in that text. Absent if there are none.
	Citations []Citation `json:"citations,omitzero"`

	// Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`.
	Refusal string `json:"refusal,omitzero"`

	// The parsed answer. Present if the run has an `output_schema`.
	Output any `json:"output,omitzero"`

	// The agent that the run started with, or was last handed to. Absent or null if it has none so far.
	Agent string `json:"agent,omitzero"`

	AgentVersion *int64 `json:"agent_version,omitzero"`

	// Present only in the response to `session.retry`.
	Retried *bool `json:"retried,omitzero"`
}

type RunResumed struct {
	// Values: "requested", "timeout", "restart".
	Reason string `json:"reason"`
}

type RunResuming struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	Resumed bool `json:"resumed"`
}

type RunRetrying struct {
	Source string `json:"source"`

	// `output_schema` if the model is asked to repair its answer. The rejected answer's `model.step` follows.
	// `thinking` if streamed text turned out to be thinking, or the reverse. The same reply is then sent again,
	// corrected, and the model is not called again.
	Stage string `json:"stage"`

	Attempt int64 `json:"attempt"`

	NextAttempt int64 `json:"next_attempt"`

	MaxRetries int64 `json:"max_retries"`

	MaxAttempts int64 `json:"max_attempts"`

	DelayMS int64 `json:"delay_ms"`

	Error string `json:"error"`

	Retryable bool `json:"retryable"`

	// The model of the next attempt.
	Model string `json:"model"`
}

type RunStarted struct {
	Provider string `json:"provider"`

	Model string `json:"model"`

	// Absent if the run has no account.
	Account string `json:"account,omitzero"`

	// Absent if the run has no agent.
	Agent string `json:"agent,omitzero"`

	AgentVersion *int64 `json:"agent_version,omitzero"`
}

type RunTool struct {
	Name string `json:"name"`

	// Tells the model what the tool is for. Empty if absent.
	Description string `json:"description,omitzero"`

	// The JSON Schema of the tool's input. If absent, the tool accepts any object.
	Parameters map[string]any `json:"parameters,omitzero"`

	// If true, running a call twice is harmless, so every claim of a call is granted.
	Idempotent bool `json:"idempotent,omitzero"`
}

type RunWarning struct {
	// Values: "parameter_changed", "media_refused", "thinking_dropped", "no_answer", "summary_failed".
	Code string `json:"code"`

	// The same text as in the run's `warnings`.
	Message string `json:"message"`

	Model string `json:"model"`

	// For `parameter_changed`: the setting or option that was changed or left out, such as `temperature`.
	Parameter string `json:"parameter,omitzero"`

	// For `media_refused`: the message that holds the media.
	MessageID string `json:"message_id,omitzero"`
}

type RunningSessions struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	RunningSessionCount int64 `json:"running_session_count"`

	RunningRunCount int64 `json:"running_run_count"`

	Sessions []string `json:"sessions"`

	Runs []ActiveRun `json:"runs"`
}

type Schedule struct {
	Name string `json:"name"`

	// Changes with the fields of `schedule.put`, and not when the schedule fires.
	Version string `json:"version"`

	Message string `json:"message"`

	SessionID string `json:"session_id"`

	Agent string `json:"agent"`

	At string `json:"at"`

	Cron string `json:"cron"`

	Timezone string `json:"timezone"`

	Account string `json:"account"`

	Metadata map[string]any `json:"metadata"`

	// Null once an `at` schedule has fired. It is in the past while a message is refused as retryable.
	NextAt string `json:"next_at"`

	LastFiredAt string `json:"last_fired_at"`

	LastRunID string `json:"last_run_id"`

	// Null if the last run has been deleted.
	LastSessionID string `json:"last_session_id"`

	// Why the last message was refused, or why the last run failed.
	LastError *ScheduleError `json:"last_error"`
}

type ScheduleChoice struct {
	Name string `json:"name"`
}

type ScheduleDeleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Name string `json:"name"`

	// False if there was no such schedule.
	Deleted bool `json:"deleted"`
}

type ScheduleError struct {
	// Values: "parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy",
	// "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured",
	// "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded",
	// "output_invalid", "interrupted", "blocked", "hook_unavailable".
	Code string `json:"code"`

	Error string `json:"error"`

	Time string `json:"time"`
}

type ScheduleList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Sorted by name.
	Schedules []Schedule `json:"schedules"`

	// Null on the last page.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

// A whole schedule. If its timing is unchanged, it keeps its next time, so a repeat fires nothing again.
type SchedulePut struct {
	Name string `json:"name"`

	Message string `json:"message"`

	// The session in which the message is queued. Give this or `agent`.
	SessionID string `json:"session_id,omitzero"`

	// Each message goes to a new session of this agent.
	Agent string `json:"agent,omitzero"`

	// One time, in RFC 3339. A time in the past fires at once. Give this or `cron`.
	At string `json:"at,omitzero"`

	// A cron expression of five fields, or of six if the first is the second.
	Cron string `json:"cron,omitzero"`

	// An IANA name such as `Europe/Paris`, for `cron`, or for an `at` that has no offset. If absent, `cron` is in
	// UTC.
	Timezone string `json:"timezone,omitzero"`

	// Who pays, as in `session.send`. If absent, the session's account pays.
	Account string `json:"account,omitzero"`

	// The metadata of each run, and of each new session of `agent`.
	Metadata map[string]any `json:"metadata,omitzero"`

	// The command fails with `conflict` unless the schedule has this version, or this is an empty string and there
	// is no such schedule. It also succeeds if the schedule already has this content. If absent, the version is not
	// checked.
	ExpectedVersion string `json:"expected_version,omitzero"`
}

type ScheduleQuery struct {
	// The `next_cursor` of the previous page. If absent, the list starts from the first name.
	Cursor string `json:"cursor,omitzero"`

	// The maximum number of schedules, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

type ScheduleStored struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Name string `json:"name"`

	// Changes with the fields of `schedule.put`, and not when the schedule fires.
	Version string `json:"version"`

	Message string `json:"message"`

	SessionID string `json:"session_id"`

	Agent string `json:"agent"`

	At string `json:"at"`

	Cron string `json:"cron"`

	Timezone string `json:"timezone"`

	Account string `json:"account"`

	Metadata map[string]any `json:"metadata"`

	// Null once an `at` schedule has fired. It is in the past while a message is refused as retryable.
	NextAt string `json:"next_at"`

	LastFiredAt string `json:"last_fired_at"`

	LastRunID string `json:"last_run_id"`

	// Null if the last run has been deleted.
	LastSessionID string `json:"last_session_id"`

	// Why the last message was refused, or why the last run failed.
	LastError *ScheduleError `json:"last_error"`
}

type Seed struct {
	SeedID string `json:"seed_id"`

	SessionID string `json:"session_id"`

	// Values: "system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind"`

	Content string `json:"content"`

	Enabled bool `json:"enabled"`

	Priority int64 `json:"priority"`

	// Values: "start", "end".
	Position string `json:"position"`
}

type SeedAdd struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Content string `json:"content"`

	// The seed's kind. If absent or unknown, the kind is `system_memory`.
	Kind string `json:"kind,omitzero"`

	// If false, the seed is stored but the model does not see it. If absent, the seed is enabled.
	Enabled *bool `json:"enabled,omitzero"`

	// The model sees seeds with a lower priority first. If absent, the priority is 0.
	Priority int64 `json:"priority,omitzero"`

	// `end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If
	// absent, the seed follows the system prompt. Values: "start", "end".
	Position string `json:"position,omitzero"`

	// Repeating this key in the session adds no second seed. If absent, every command adds a seed.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

type SeedChanged struct {
	Seed Seed `json:"seed"`
}

type SeedClear struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	// Deletes only seeds of this kind. If absent, deletes all seeds. Values: "system_memory", "compaction_summary",
	// "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind,omitzero"`
}

type SeedDelete struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	SeedID string `json:"seed_id"`
}

type SeedDeleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SeedID string `json:"seed_id"`

	Removed Seed `json:"removed"`
}

type SeedRemoved struct {
	SeedID string `json:"seed_id"`
}

type SeedSet struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Content string `json:"content"`

	// All seeds of this kind are replaced. If absent, the kind is `system_memory`. Values: "system_memory",
	// "compaction_summary", "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind,omitzero"`

	// If false, the seed is stored but the model does not see it. If absent, the seed is enabled.
	Enabled *bool `json:"enabled,omitzero"`

	// The model sees seeds with a lower priority first. If absent, the priority is 0.
	Priority int64 `json:"priority,omitzero"`

	// `end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If
	// absent, the seed follows the system prompt. Values: "start", "end".
	Position string `json:"position,omitzero"`

	// The id of the new seed. If absent, the kernel generates an id.
	SeedID string `json:"seed_id,omitzero"`
}

type SeedStored struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Seed Seed `json:"seed"`
}

type SeedsCleared struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// Values: "system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind"`

	Removed []Seed `json:"removed"`
}

type SeedsRemoved struct {
	// Values: "system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind"`

	RemovedCount int64 `json:"removed_count"`
}

type Send struct {
	// How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent,
	// the limit is 10.
	MaxRepeatedToolCalls int64 `json:"max_repeated_tool_calls,omitzero"`

	// If false, the response comes as soon as the input is stored. If absent, it comes when the run ends.
	Wait *bool `json:"wait,omitzero"`

	// Repeating this key in the session joins the first run or returns its result. If absent, every command starts a
	// new run.
	IdempotencyKey string `json:"idempotency_key,omitzero"`

	// When the run starts, this message and all later messages are hidden. If absent, nothing is hidden.
	FromMessageID string `json:"from_message_id,omitzero"`

	// A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply.
	Limits *Limits `json:"limits,omitzero"`

	// Who pays for this run and its retries. A session with no account takes the account of its first run. If
	// absent, the session's account pays.
	Account string `json:"account,omitzero"`

	// Provider settings for this run only, over those of the session and its agent. A retry inherits them.
	Provider *ProviderChoice `json:"provider,omitzero"`

	// Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a
	// retry inherits the original run's.
	SharedTools []string `json:"shared_tools,omitzero"`

	// External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A
	// retry does not inherit them.
	Tools []RunTool `json:"tools,omitzero"`

	// `required` and `{name}` apply only to the first step. If absent, the model chooses. Values: "auto", "none",
	// "required".
	ToolChoice any `json:"tool_choice,omitzero"`

	// A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is
	// free text, but a retry inherits the original run's schema.
	OutputSchema any `json:"output_schema,omitzero"`

	// When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a
	// retry inherits the original run's priority.
	Priority int64 `json:"priority,omitzero"`

	// Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it.
	Metadata map[string]any `json:"metadata,omitzero"`

	// The W3C trace context. If absent or malformed, the run starts a new trace.
	Traceparent string `json:"traceparent,omitzero"`

	// The user's text. It may be empty only if the command includes media.
	Message string `json:"message,omitzero"`

	// Each image is a data URL or plain base64. The type of plain base64 is detected from its bytes.
	Images []string `json:"images,omitzero"`

	Audio []Audio `json:"audio,omitzero"`

	// Each video is a data URL or plain base64 of an MP4, QuickTime, WebM or MPEG file.
	Videos []string `json:"videos,omitzero"`

	Documents []Document `json:"documents,omitzero"`

	// Your own id for the message, which is stored in its `metadata`. If absent, none is stored.
	ClientMessageID string `json:"client_message_id,omitzero"`

	// Sets the session's agent as `session.update` does, in this command's own commit. Unchanged if absent.
	Agent string `json:"agent,omitzero"`

	// Pins the session to this version of `agent`. If absent, the session follows the newest version.
	AgentVersion int64 `json:"agent_version,omitzero"`

	// What to do if the session has an unfinished run. If absent, the command fails with `session_busy`. Values:
	// "reject", "queue", "interrupt", "steer".
	IfBusy string `json:"if_busy,omitzero"`
}

type Session struct {
	SessionID string `json:"session_id"`

	Type string `json:"type"`

	Title string `json:"title"`

	// Values: "active", "closed", "archived".
	Status string `json:"status"`

	CreatedAt string `json:"created_at"`

	UpdatedAt string `json:"updated_at"`

	SessionType string `json:"session_type"`

	ActiveContextID string `json:"active_context_id"`

	Metadata map[string]any `json:"metadata"`

	// The session's agent. Absent if it has none.
	Agent string `json:"agent,omitzero"`
}

type SessionArchived struct {
	SessionID string `json:"session_id"`

	ArchivedAt string `json:"archived_at,omitzero"`
}

type SessionBrief struct {
	SessionID string `json:"session_id"`

	Type string `json:"type"`

	Title string `json:"title"`

	// Values: "active", "closed", "archived".
	Status string `json:"status"`

	CreatedAt string `json:"created_at"`

	UpdatedAt string `json:"updated_at"`
}

type SessionChanged struct {
	SessionID string `json:"session_id"`
}

type SessionClosed struct {
	SessionID string `json:"session_id"`

	Reason string `json:"reason,omitzero"`
}

type SessionContext struct {
	// The number of messages in history, including hidden messages.
	MessageCount int64 `json:"message_count"`

	// The estimated size of the view and the tool definitions.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	SeedCount int64 `json:"seed_count"`
}

type SessionCreated struct {
	SessionID string `json:"session_id"`

	ForkedFrom string `json:"forked_from,omitzero"`

	// True if the session was created because a command used its id. False for a fork or an import.
	AutoCreated *bool `json:"auto_created,omitzero"`
}

type SessionDeleted struct {
	SessionID string `json:"session_id"`

	Permanent *bool `json:"permanent,omitzero"`
}

type SessionInfo struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// Null if the session is unknown.
	Session *SessionBrief `json:"session"`

	Context SessionContext `json:"context"`

	ProviderOverride bool `json:"provider_override"`

	SystemPromptOverride bool `json:"system_prompt_override"`

	ToolCount int64 `json:"tool_count"`

	Usage Usage `json:"usage"`

	Account string `json:"account"`

	Metadata map[string]any `json:"metadata"`

	Toolsets []string `json:"toolsets"`

	ParentSessionID string `json:"parent_session_id"`

	// The session's agent, or null.
	Agent string `json:"agent"`

	// The version that a new run would use. Null if there is no agent, or if it was deleted.
	AgentVersion *int64 `json:"agent_version"`

	AgentPinned bool `json:"agent_pinned"`

	// The agent that a client last chose, if a hand-off has replaced it.
	HandedOffFrom string `json:"handed_off_from"`

	Settings EffectiveSettings `json:"settings"`
}

type SessionPage struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Page int64 `json:"page"`

	Limit int64 `json:"limit"`

	Total int64 `json:"total"`

	Pages int64 `json:"pages"`

	Sessions []SessionSummary `json:"sessions"`

	// True if the page was cut short to fit in a frame.
	HasMore bool `json:"has_more"`
}

type SessionQuery struct {
	// The page number, starting at 0.
	Page int64 `json:"page,omitzero"`

	// The number of sessions on a page, capped at 100. If absent, the limit is 20.
	Limit int64 `json:"limit,omitzero"`

	// Returns only sessions with this status. An unknown status matches no session, and causes a warning. If absent,
	// returns all sessions that are not archived. Values: "active", "closed", "archived".
	Status string `json:"status,omitzero"`

	// Returns only sessions whose metadata has these keys with exactly these values. If absent, returns all
	// sessions.
	Metadata map[string]any `json:"metadata,omitzero"`

	// Returns only the child agents of this session. If absent, returns all sessions.
	ParentSessionID string `json:"parent_session_id,omitzero"`

	// Returns only sessions whose id or title contains this string, ignoring case. If absent, returns all sessions.
	Query string `json:"query,omitzero"`

	// If true, `query` also matches the text of any message or tool result. This reads all of the tenant's messages.
	// False if absent.
	SearchMessages bool `json:"search_messages,omitzero"`

	// Returns only sessions that follow this agent now. If absent, returns all sessions.
	Agent string `json:"agent,omitzero"`

	// Returns only sessions of this account. If absent, returns all sessions.
	Account string `json:"account,omitzero"`

	// If true, returns only sessions in which any run has failed. False if absent.
	HasFailedRun bool `json:"has_failed_run,omitzero"`
}

type SessionResult struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`
}

type SessionSize struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// The number of messages in history, including hidden messages.
	MessageCount int64 `json:"message_count"`

	// The estimated size of the view and the tool definitions.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	SessionID string `json:"session_id"`
}

type SessionState struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	ActiveRun *ActiveRun `json:"active_run"`

	PendingTools []PendingTool `json:"pending_tools"`

	// Up to 30 messages, newest first.
	RecentMessages []RecentMessage `json:"recent_messages"`

	Context ContextStats `json:"context"`

	SeedCount int64 `json:"seed_count"`

	CurrentSeq int64 `json:"current_seq"`

	// The text that the current model call had streamed at exactly `current_seq`.
	PartialText string `json:"partial_text"`

	QueuedRuns []QueuedRun `json:"queued_runs"`

	// Steers and queued messages, which are not in history yet, as far as they fit in the frame. Absent if none.
	UnreadMessages []UnreadMessage `json:"unread_messages,omitzero"`

	HasMore bool `json:"has_more"`
}

type SessionSummary struct {
	SessionID string `json:"session_id"`

	Type string `json:"type"`

	Title string `json:"title"`

	// Values: "active", "closed", "archived".
	Status string `json:"status"`

	CreatedAt string `json:"created_at"`

	UpdatedAt string `json:"updated_at"`

	// The start of the first user message, on one line. Empty if the session has a `title`.
	DefaultTitle string `json:"default_title"`

	MessageCount int64 `json:"message_count"`

	EstimatedTokens int64 `json:"estimated_tokens"`

	ProviderOverride bool `json:"provider_override"`

	SystemPromptOverride bool `json:"system_prompt_override"`

	// The start of the last message.
	Summary string `json:"summary"`

	Metadata map[string]any `json:"metadata"`

	ForkedFrom string `json:"forked_from"`

	ParentSessionID string `json:"parent_session_id"`

	Agent string `json:"agent"`
}

type SessionUpdated struct {
	SessionID string `json:"session_id"`

	Session Session `json:"session"`
}

type Setting struct {
	Value any `json:"value"`

	// Who set the value. A profile's values count for the layer that named it. `tenant` covers all defaults. Values:
	// "run", "session", "agent", "tenant".
	Source string `json:"source"`
}

// The part of a long result that the model is given.
type ShownPart struct {
	// The number of characters from the start.
	Start int64 `json:"start"`

	// The number of characters from the end.
	End int64 `json:"end"`
}

type Spending struct {
	Tokens int64 `json:"tokens"`

	// Leaves out requests whose price is unknown.
	CostUsd float64 `json:"cost_usd"`
}

type Stats struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionCount int64 `json:"session_count"`

	ToolCount int64 `json:"tool_count"`

	DefaultProvider DefaultProvider `json:"default_provider"`

	// The length in UTF-8 bytes.
	SystemPromptLength int64 `json:"system_prompt_length"`
}

// One request to a provider.
type StepAttempt struct {
	// The model call's number in the run, from 1.
	Step int64 `json:"step"`

	// The request's number in the step, from 1.
	Attempt int64 `json:"attempt"`

	Agent string `json:"agent"`

	AgentVersion *int64 `json:"agent_version"`

	// Null for the default provider.
	Profile string `json:"profile"`

	// The model that was asked for.
	Model string `json:"model"`

	// `interrupted` means that the kernel stopped. After a crash, the request may never have been sent. Values:
	// "running", "completed", "failed", "cancelled", "interrupted".
	Outcome string `json:"outcome"`

	Usage Usage `json:"usage"`

	StartedAt string `json:"started_at"`

	// Null while the attempt runs, and after a crash.
	FinishedAt string `json:"finished_at"`

	DurationMS *int64 `json:"duration_ms"`

	// Null if nothing was streamed.
	FirstTokenMS *int64 `json:"first_token_ms"`

	// The provider's id for the request, from the response's headers.
	RequestID string `json:"request_id"`

	// The provider's id for the reply.
	ResponseID string `json:"response_id"`

	// The model that the provider says it used.
	ResponseModel string `json:"response_model"`

	// Present if the attempt failed. Values: "parse_error", "unknown_command", "invalid_request", "not_found",
	// "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal",
	// "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow",
	// "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable".
	Code string `json:"code,omitzero"`

	// Present if the attempt failed.
	Error string `json:"error,omitzero"`
}

type StepList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	Steps []StepAttempt `json:"steps"`

	HasMore bool `json:"has_more"`
}

type StepQuery struct {
	RunID string `json:"run_id"`

	// How many attempts to skip, after a response with `has_more`. If absent, none is skipped.
	Offset int64 `json:"offset,omitzero"`
}

type StoreDelete struct {
	Key string `json:"key"`

	// The command fails with `conflict` unless the key has this version, or this is an empty string and there is no
	// such key. If absent, the version is not checked.
	ExpectedVersion string `json:"expected_version,omitzero"`
}

type StoreDeleted struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Key string `json:"key"`

	// False if there was no such key.
	Deleted bool `json:"deleted"`
}

type StoreEntry struct {
	Key string `json:"key"`

	// Null if there is no such key.
	Value any `json:"value"`

	// Empty if there is no such key.
	Version string `json:"version"`
}

type StoreKey struct {
	Key string `json:"key"`
}

type StoreList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Sorted by key.
	Entries []StoreEntry `json:"entries"`

	// Null on the last page.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type StoreQuery struct {
	// Returns only keys that start with this text. If absent, returns all keys.
	Prefix string `json:"prefix,omitzero"`

	// The `next_cursor` of the previous page. If absent, the list starts from the first key.
	Cursor string `json:"cursor,omitzero"`

	// The maximum number of entries, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

type StoreSet struct {
	Key string `json:"key"`

	// The command fails with `conflict` unless the key has this version, or this is an empty string and there is no
	// such key. If absent, the version is not checked.
	ExpectedVersion string `json:"expected_version,omitzero"`

	// Any JSON value but null, of up to 64 KiB.
	Value any `json:"value"`
}

type StoreValue struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Key string `json:"key"`

	// Null if there is no such key.
	Value any `json:"value"`

	// Empty if there is no such key.
	Version string `json:"version"`
}

type StoreWritten struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Key string `json:"key"`

	// New with each write.
	Version string `json:"version"`
}

type Subscribe struct {
	// The sessions to subscribe to, in addition to the frame's `session_id` and the keys of `cursors`.
	SessionIDs []string `json:"session_ids,omitzero"`

	// Replays the events after this sequence number. If 0 or absent, only live events are sent.
	SinceSeq int64 `json:"since_seq,omitzero"`

	// `add` keeps the connection's other subscriptions. If absent or `replace`, they end. Values: "replace", "add".
	Mode string `json:"mode,omitzero"`

	// A `since_seq` for each session. Here, 0 replays all events.
	Cursors map[string]int64 `json:"cursors,omitzero"`

	// If true, this subscription never causes the connection to be chosen as an executor.
	Observe bool `json:"observe,omitzero"`
}

type Subscribed struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SessionIDs []string `json:"session_ids"`

	Subscribed bool `json:"subscribed"`

	AlreadySubscribed bool `json:"already_subscribed"`

	// Values: "replace", "add".
	Mode string `json:"mode"`

	ReplacedSessionIDs []string `json:"replaced_session_ids"`

	SinceSeq int64 `json:"since_seq"`

	// A number for one session, or a map by session id for several sessions.
	CurrentSeq any `json:"current_seq"`

	CurrentSeqBySession map[string]int64 `json:"current_seq_by_session"`

	// A number for one session, or a map by session id for several sessions.
	Replayed any `json:"replayed"`

	ReplayedBySession map[string]int64 `json:"replayed_by_session"`
}

type Summarize struct {
	// The last message to summarise. If absent, `keep` decides.
	ThroughMessageID string `json:"through_message_id,omitzero"`

	// The percentage of the context window, in the newest messages, to leave out of the summary. If absent, only
	// what the model has not yet answered is left out.
	Keep *int64 `json:"keep,omitzero"`

	// The system prompt for writing the summary. If absent, the session's `instructions` apply.
	Instructions string `json:"instructions,omitzero"`
}

type Summary struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// It includes the session's earlier summary, if there is one.
	Summary string `json:"summary"`

	// Pass it to `context.compact`. Null, with an empty `summary`, if `keep` leaves nothing to summarise.
	ThroughMessageID string `json:"through_message_id"`

	// The version of the context that was summarised, for `expected_version`.
	Version int64 `json:"version"`

	Usage Usage `json:"usage"`
}

type ThresholdReached struct {
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	Threshold int64 `json:"threshold"`
}

type TokenIssue struct {
	// The one session that the token may use. Give this or `session_prefix`.
	SessionID string `json:"session_id,omitzero"`

	// The token may use the sessions whose ids start with this. It must end in `/` or `:`.
	SessionPrefix string `json:"session_prefix,omitzero"`

	// The agent of the sessions that the token creates.
	Agent string `json:"agent"`

	// Who pays for the token's runs. The token cannot use a session of another account.
	Account string `json:"account"`

	// The metadata of the token's runs, up to 64 KiB. The user never sees it. Empty if absent.
	Metadata map[string]any `json:"metadata,omitzero"`

	// How long the token lasts, up to a day. If absent, an hour.
	TtlSeconds *float64 `json:"ttl_seconds,omitzero"`

	// Lets the user also see tools' input and output, or the model's thinking. If absent, neither.
	Show []string `json:"show,omitzero"`

	// If true, the user may decide the approvals of the token's sessions.
	CanApprove bool `json:"can_approve,omitzero"`
}

type TokenIssued struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Token string `json:"token"`

	ExpiresAt string `json:"expires_at"`
}

type TokenParts struct {
	SystemPrompt int64 `json:"system_prompt"`

	Tools int64 `json:"tools"`

	Seeds int64 `json:"seeds"`

	Messages int64 `json:"messages"`
}

type ToolCallCancelled struct {
	CallID string `json:"call_id"`
}

type ToolCallDetached struct {
	ToolName string `json:"tool_name"`

	CallID string `json:"call_id"`

	Input map[string]any `json:"input"`

	// How long the call waits for its result. 0 means until the run ends.
	TimeoutMS int64 `json:"timeout_ms"`

	RunMetadata map[string]any `json:"run_metadata"`

	SessionMetadata map[string]any `json:"session_metadata"`

	// True if the tool is `external`. Absent otherwise.
	External *bool `json:"external,omitzero"`
}

type ToolCallProgress struct {
	CallID string `json:"call_id"`

	ToolName string `json:"tool_name"`

	Progress any `json:"progress"`
}

type ToolCallRequest struct {
	ToolName string `json:"tool_name"`

	CallID string `json:"call_id"`

	Input map[string]any `json:"input"`

	// The tool's timeout. 0 means no limit.
	TimeoutMS int64 `json:"timeout_ms"`

	// Starts at 1, and increases with each request for this call, including a request that found no executor.
	Attempt int64 `json:"attempt"`

	RunMetadata map[string]any `json:"run_metadata"`

	SessionMetadata map[string]any `json:"session_metadata"`

	// The session that registered the tool: the event's session or, for a child agent, an ancestor. Empty for a
	// shared tool.
	ToolSessionID string `json:"tool_session_id"`

	// If true, claim the call with `tool.call.ack` before you run it.
	Ack bool `json:"ack"`

	// The W3C trace context to use as the parent of the executor's spans.
	Traceparent string `json:"traceparent"`

	// True if the tool is `external`. Absent otherwise.
	External *bool `json:"external,omitzero"`
}

type ToolCallResult struct {
	ToolName string `json:"tool_name"`

	CallID string `json:"call_id"`

	Result string `json:"result"`

	IsError bool `json:"is_error"`

	// Present if the kernel produced this result instead of an executor. Values: "outcome_unknown", "not_run".
	Code string `json:"code,omitzero"`

	// True if the model gets only the start and the end of the result. Absent otherwise.
	Shortened *bool `json:"shortened,omitzero"`
}

type ToolChainDiagnosed struct {
	// Each list in the report has only its last 50 ids.
	Report ToolChainReport `json:"report"`
}

type ToolChainReport struct {
	OriginalMessageCount int64 `json:"original_message_count"`

	SanitizedMessageCount int64 `json:"sanitized_message_count"`

	CompleteToolCallIDs []string `json:"complete_tool_call_ids"`

	DroppedIncompleteToolCallIDs []string `json:"dropped_incomplete_tool_call_ids"`

	DroppedOrphanToolResultIDs []string `json:"dropped_orphan_tool_result_ids"`
}

type ToolChanged struct {
	ToolName string `json:"tool_name"`

	ClientID string `json:"client_id"`

	SessionID string `json:"session_id"`
}

type ToolChoice struct {
	ToolName string `json:"tool_name"`
}

type ToolDefinition struct {
	Name string `json:"name"`

	Description string `json:"description"`

	InputSchema map[string]any `json:"input_schema"`

	// The schema as the `claude` and `openai` APIs accept it, with a plain object at its root.
	CompiledSchemas map[string]map[string]any `json:"compiled_schemas"`
}

type ToolDetails struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Tool ToolDefinition `json:"tool"`

	Registration ToolRegistration `json:"registration"`
}

type ToolInputDelta struct {
	CallID string `json:"call_id"`

	ToolName string `json:"tool_name"`

	Delta string `json:"delta"`
}

type ToolList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Count int64 `json:"count"`

	Tools []ToolSummary `json:"tools"`

	HasMore bool `json:"has_more"`
}

type ToolRegister struct {
	// Any name. If the provider would refuse it, the kernel sends the provider a valid name and maps calls back.
	ToolName string `json:"tool_name"`

	// Tells the model what the tool is for. Empty if absent.
	Description string `json:"description,omitzero"`

	// The JSON Schema that validates the tool's input. A loose schema is rewritten in standard form. If absent, the
	// tool accepts any object.
	Schema any `json:"schema,omitzero"`

	// Your own label for the executor. If absent, the label is the connection's id.
	ClientID string `json:"client_id,omitzero"`

	// Your own labels. The kernel stores them, but does not enforce them.
	Permissions []string `json:"permissions,omitzero"`

	// How long a call may run without a result or progress. If 0 or absent, there is no limit.
	TimeoutMS int64 `json:"timeout_ms,omitzero"`

	// Your own labels.
	Tags []string `json:"tags,omitzero"`

	// If true, the executor claims each call before running it, so the kernel can safely redeliver an unclaimed
	// call.
	Ack bool `json:"ack,omitzero"`

	// If true, running a call twice is harmless, so the kernel redelivers a call until a result arrives. Cannot be
	// combined with `ack`.
	Idempotent bool `json:"idempotent,omitzero"`

	// With `blocking`, the run waits for a decision. With `deferred`, the run continues and the model is told the
	// decision later. Values: "never", "deferred", "blocking".
	Approval string `json:"approval,omitzero"`

	// A JSON Schema. Only input that matches it needs approval. If absent, all input needs approval.
	ApprovalWhen any `json:"approval_when,omitzero"`

	// If true, the tool has no executor. Each call is detached at once, or after its approval, and any client may
	// send its result. Only for a session's tool.
	External bool `json:"external,omitzero"`

	// If true, a shared tool of the same name takes the place of this session's tool. If absent, this tool wins.
	Overridable bool `json:"overridable,omitzero"`

	// The model gets only the start and the end of a longer result, and can read the rest with `result_read`. If
	// absent, a result is shortened only if it could not fit the model's window.
	MaxResultTokens int64 `json:"max_result_tokens,omitzero"`
}

type ToolRegistered struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Registered string `json:"registered"`

	SessionID string `json:"session_id"`

	// For a session's tool, the session's newest `event_seq`. Give it as `unless_deleted_since` after a reconnect.
	CurrentSeq *int64 `json:"current_seq,omitzero"`
}

type ToolRegistration struct {
	ToolName string `json:"tool_name"`

	Description string `json:"description"`

	ClientID string `json:"client_id"`

	Permissions []string `json:"permissions"`

	TimeoutMS int64 `json:"timeout_ms"`

	Tags []string `json:"tags"`

	Ack bool `json:"ack"`

	Idempotent bool `json:"idempotent"`

	// Values: "never", "deferred", "blocking".
	Approval string `json:"approval"`

	ApprovalWhen any `json:"approval_when"`

	External bool `json:"external"`

	MaxResultTokens *int64 `json:"max_result_tokens"`
}

type ToolSummary struct {
	Name string `json:"name"`

	Description string `json:"description"`

	ClientID string `json:"client_id"`

	TimeoutMS int64 `json:"timeout_ms"`

	Tags []string `json:"tags"`

	Shared bool `json:"shared"`

	// The number of open connections that have registered the tool.
	Executors int64 `json:"executors"`
}

type ToolUnregistered struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Unregistered string `json:"unregistered"`

	SessionID string `json:"session_id"`
}

type Trim struct {
	// Values: "none", "keep_recent_messages", "include_after", "checkpoint".
	Mode string `json:"mode"`

	KeepMessages *int64 `json:"keep_messages,omitzero"`

	MessageID string `json:"message_id,omitzero"`

	TriggerMaxContextMessages *int64 `json:"trigger_max_context_messages,omitzero"`

	RetainRecentTurns *int64 `json:"retain_recent_turns,omitzero"`

	// The message after which the `checkpoint` trim made its last cut.
	AppliedAfterMessageID string `json:"applied_after_message_id,omitzero"`
}

type TrimSet struct {
	// The edit fails with `conflict` unless the context has this version. If absent, the version is not checked.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	// Values: "none", "keep_recent_messages", "include_after", "checkpoint".
	Mode string `json:"mode"`

	// For `keep_recent_messages`: how many of the newest messages stay visible.
	KeepMessages int64 `json:"keep_messages,omitzero"`

	// For `include_after`: the last message to hide.
	MessageID string `json:"message_id,omitzero"`

	// For `checkpoint`: a cut is made when a user turn begins with more than this many messages in the view.
	TriggerMaxContextMessages int64 `json:"trigger_max_context_messages,omitzero"`

	// For `checkpoint`: how many user turns a cut keeps, including the new turn.
	RetainRecentTurns int64 `json:"retain_recent_turns,omitzero"`
}

type Unarchived struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`

	Unarchived bool `json:"unarchived"`
}

type UnreadMessage struct {
	RunID string `json:"run_id"`

	MessageID string `json:"message_id"`

	Content []Block `json:"content"`
}

type Unsubscribe struct {
	// The sessions to unsubscribe from, in addition to the frame's `session_id`.
	SessionIDs []string `json:"session_ids,omitzero"`

	// If true, ends all of the connection's subscriptions. If absent, ends only the named subscriptions.
	ClearAll bool `json:"clear_all,omitzero"`
}

type Unsubscribed struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SessionIDs []string `json:"session_ids"`

	Unsubscribed bool `json:"unsubscribed"`

	WasSubscribed bool `json:"was_subscribed"`

	RemovedSessionIDs []string `json:"removed_session_ids"`

	ClearAll bool `json:"clear_all"`
}

type Update struct {
	// The session's title. Unchanged if absent.
	Title *string `json:"title,omitzero"`

	// Replaces the session's metadata, which executors get as `session_metadata`. Unchanged if absent.
	Metadata map[string]any `json:"metadata,omitzero"`

	// The built-in toolsets to offer the model. Initially none. Unchanged if absent.
	Toolsets []string `json:"toolsets,omitzero"`

	// Names or globs of the shared tools to offer the model. Initially all shared tools. Unchanged if absent.
	SharedTools []string `json:"shared_tools,omitzero"`

	// Replaces the session's limits, which apply to runs that do not set their own. Unchanged if absent.
	Limits *Limits `json:"limits,omitzero"`

	// Sets the session's own hook for each point that it names, over its agent's. An empty object drops them all.
	// Unchanged if absent.
	Hooks *Hooks `json:"hooks,omitzero"`

	// The session is deleted this long after its last message. 0 keeps it, whatever its agent says. Unchanged if
	// absent.
	RetentionDays *float64 `json:"retention_days,omitzero"`

	// Who pays for the session's later runs. It outlives the session, so it must not be personal data. Initially an
	// empty string. Unchanged if absent.
	Account *string `json:"account,omitzero"`

	// The agent whose definition the session follows. An empty string detaches it. Unchanged if absent.
	Agent *string `json:"agent,omitzero"`

	// Pins the session to this version of `agent`. If absent, the session follows the newest version.
	AgentVersion int64 `json:"agent_version,omitzero"`

	// The session's own settings to drop, before the other fields are applied. The agent's or the tenant's then
	// apply.
	Reset []string `json:"reset,omitzero"`
}

type Usage struct {
	// Includes `cache_read_tokens` and `cache_creation_tokens`.
	InputTokens int64 `json:"input_tokens"`

	// Includes `reasoning_tokens`.
	OutputTokens int64 `json:"output_tokens"`

	CacheReadTokens int64 `json:"cache_read_tokens"`

	CacheCreationTokens int64 `json:"cache_creation_tokens"`

	// 0 if the provider does not count them apart. Absent only in events that an earlier release stored.
	ReasoningTokens int64 `json:"reasoning_tokens,omitzero"`

	// Whether any of the counts is the kernel's estimate. Absent only in events that an earlier release stored.
	Estimated bool `json:"estimated,omitzero"`

	// Null if the price of any of the tokens is unknown. Absent only in events that an earlier release stored.
	CostUsd *float64 `json:"cost_usd,omitzero"`
}

type UsageGroup struct {
	// The account, the agent, the model or the date. It is empty for records with no account or no agent.
	Key string `json:"key"`

	Usage Usage `json:"usage"`

	Requests int64 `json:"requests"`

	// The cost of the requests whose price is known. It equals `usage.cost_usd` unless that is null.
	KnownCostUsd float64 `json:"known_cost_usd"`
}

type UsageList struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	Records []UsageRecord `json:"records"`

	// Always present, so that a billing job can store the cursor and continue from it later.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type UsageQuery struct {
	// The `next_cursor` of an earlier response. If absent, the list starts from the first record.
	Cursor string `json:"cursor,omitzero"`

	// If absent, lists the records of all accounts.
	Account *string `json:"account,omitzero"`

	// The maximum number of records, capped at 1,000. If absent, the limit is 1,000.
	Limit int64 `json:"limit,omitzero"`
}

// One request to a provider.
type UsageRecord struct {
	// Unique in the tenant, and rises in the order of the list.
	RecordID int64 `json:"record_id"`

	// When the record was stored: at the request's end, or at the recovery from a crash.
	Time string `json:"time"`

	// Null for a summary that was asked for outside a run, or that ended after its run.
	RunID string `json:"run_id"`

	// Null once the session has been deleted.
	SessionID string `json:"session_id"`

	Account string `json:"account"`

	Agent string `json:"agent"`

	// Null for the default provider.
	Profile string `json:"profile"`

	Model string `json:"model"`

	// Values: "step", "summary".
	Purpose string `json:"purpose"`

	// `interrupted` means that the kernel stopped. After a crash, the request may never have been sent. Values:
	// "completed", "failed", "cancelled", "interrupted".
	Outcome string `json:"outcome"`

	Usage Usage `json:"usage"`
}

type UsageSummary struct {
	// Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none.
	Warnings []string `json:"warnings,omitzero"`

	// Sorted by key.
	Groups []UsageGroup `json:"groups"`

	// Null on the last page. A page has up to 5,000 groups.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type UsageSummaryQuery struct {
	// A `day` is in UTC. Values: "account", "agent", "model", "day".
	GroupBy string `json:"group_by"`

	// Counts records from this time on: RFC 3339, or a date, which means 00:00 UTC. If absent, from the first.
	Since string `json:"since,omitzero"`

	// Counts records before this time, written as `since` is. If absent, up to the last.
	Until string `json:"until,omitzero"`

	// If absent, counts the records of all accounts.
	Account *string `json:"account,omitzero"`

	// The `next_cursor` of the previous page. If absent, the list starts from the first key.
	Cursor string `json:"cursor,omitzero"`
}

// Block is a piece of a message. Its Type says which fields are set.
type Block struct {
	Type string `json:"type,omitzero"`

	Text string `json:"text,omitzero"`

	// Present only on imported messages.
	ReasoningContent string `json:"reasoning_content,omitzero"`

	// Their offsets are in this block's `text`. Absent if there are none.
	Citations []Citation `json:"citations,omitzero"`

	Thinking string `json:"thinking,omitzero"`

	Signature string `json:"signature,omitzero"`

	// The tool call's `call_id`.
	ID string `json:"id,omitzero"`

	Name string `json:"name,omitzero"`

	Input map[string]any `json:"input,omitzero"`

	ToolUseID string `json:"tool_use_id,omitzero"`

	Content string `json:"content,omitzero"`

	IsError bool `json:"is_error,omitzero"`

	Images []ImageBlock `json:"images,omitzero"`

	// Present if the model gets only a part of `content`.
	Shown *ShownPart `json:"shown,omitzero"`

	Source *BlockSource `json:"source,omitzero"`
}

type BlockSource struct {
	Type string `json:"type,omitzero"`

	MediaType string `json:"media_type,omitzero"`

	// The audio in base64. Empty if the command set `omit_media`.
	Data string `json:"data,omitzero"`

	Format string `json:"format,omitzero"`
}
