// Code generated from the command table by `make generate`. DO NOT EDIT.

// Package protocol has the payloads of commands and events. An optional field at its zero is not sent.
package protocol

type ActiveContext struct {
	ContextID string `json:"context_id"`

	SessionID string `json:"session_id"`

	// Values: "full", "sliding", "compacted".
	Mode string `json:"mode"`

	Rules ContextRules `json:"rules"`

	CreatedAt string `json:"created_at"`

	// Rises with each edit of the rules or the seeds.
	Version int64 `json:"version"`
}

type ActiveRun struct {
	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	DurationMS int64 `json:"duration_ms"`

	// Values: "running", "cancelling".
	Status string `json:"status"`

	// Values: "model", "waiting", "paused".
	Phase string `json:"phase"`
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

	// `committed` means that a decision is asked for. Values: "pending", "committed", "approved", "denied",
	// "redeemed", "cancelled".
	Status string `json:"status"`

	// Values: "deferred", "blocking".
	Mode string `json:"mode"`

	ToolName string `json:"tool_name"`

	Input map[string]any `json:"input"`

	RunMetadata map[string]any `json:"run_metadata"`

	// The model's reason for asking, until a decision gives one of its own.
	Reason string `json:"reason"`

	// The connection or the parent agent that decided; empty until then.
	DecidedBy string `json:"decided_by"`

	CreatedAt string `json:"created_at"`
}

type ApprovalList struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	// Oldest first, and at most 1,000.
	Approvals []Approval `json:"approvals"`

	HasMore bool `json:"has_more"`
}

type ApprovalQuery struct {
	// Absent: all approvals. Values: "pending", "committed", "approved", "denied", "redeemed", "cancelled".
	Status string `json:"status,omitzero"`

	// Only later approvals; absent: from the first.
	AfterApprovalID string `json:"after_approval_id,omitzero"`
}

type Archived struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`

	// In this response only, `session.metadata` also has `archived_at`.
	Archived bool `json:"archived"`
}

type Audio struct {
	// Base64.
	Data string `json:"data"`

	// Such as `wav` or `mp3`.
	Format string `json:"format"`
}

type CallAccepted struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	// False if the call was settled already, or for progress if no executor may run it.
	Accepted bool `json:"accepted"`
}

type CallChoice struct {
	CallID string `json:"call_id"`
}

type CallClaim struct {
	CallID string `json:"call_id"`

	// Random for each delivery; reused only to retry this claim.
	ClaimID string `json:"claim_id"`
}

type CallClaimed struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	// Run the tool only if this is true.
	Claimed bool `json:"claimed"`
}

type CallProgress struct {
	CallID string `json:"call_id"`

	// Any JSON value; absent: only a sign of life.
	Progress any `json:"progress,omitzero"`
}

type CallResult struct {
	CallID string `json:"call_id"`

	// Any JSON value; one that is not a string reaches the model as JSON text. Absent: `null`.
	Result any `json:"result,omitzero"`

	// True: the model is told that the call failed. Absent: false.
	IsError bool `json:"is_error,omitzero"`

	// As in `session.send`.
	Images []string `json:"images,omitzero"`
}

type CallStatus struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	CallID string `json:"call_id"`

	SessionID string `json:"session_id"`

	ToolName string `json:"tool_name"`

	// Values: "awaiting_approval", "pending", "delivered", "claimed", "settled".
	State string `json:"state"`

	Attempt int64 `json:"attempt"`

	Result string `json:"result,omitzero"`

	IsError *bool `json:"is_error,omitzero"`

	// Values: "outcome_unknown", "not_run".
	Code string `json:"code,omitzero"`

	// A result that came after `outcome_unknown`.
	LateResult *LateResult `json:"late_result,omitzero"`
}

type Closed struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Closed bool `json:"closed"`

	Unloaded bool `json:"unloaded"`

	Note string `json:"note"`
}

type CommandFrame struct {
	Command string `json:"command"`

	// Echoed in the response; absent: the response has an empty one.
	RequestID string `json:"request_id,omitzero"`

	// Up to 256 characters, none of them a control character; absent or empty: no session.
	SessionID string `json:"session_id,omitzero"`

	// Absent: an empty object.
	Payload map[string]any `json:"payload,omitzero"`
}

type Compact struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Summary string `json:"summary"`

	// The last message to hide. A call whose results would stay in view stays too.
	ThroughMessageID string `json:"through_message_id"`
}

type Configure struct {
	// Percents of the window that fire `context.threshold.reached`; absent: unchanged, at first `[80]`.
	Thresholds []int64 `json:"thresholds,omitzero"`

	// The percent at which a run pauses before a model call; 0: off. Absent: unchanged, at first 0.
	PauseAt *int64 `json:"pause_at,omitzero"`

	// A paused run resumes by itself after this; absent: unchanged, at first 600000.
	PauseTimeoutMS int64 `json:"pause_timeout_ms,omitzero"`
}

type Configured struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Settings ContextSettings `json:"settings"`
}

type ContextEdit struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`
}

type ContextEdited struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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
	// Pairs of a first and a last message id.
	ExcludeRanges [][]string `json:"exclude_ranges"`

	// Likewise, for `results_only`.
	ResultsOnlyRanges [][]string `json:"results_only_ranges"`

	Trim Trim `json:"trim"`

	// The last message that the summary of a compaction or an eviction describes; null if there is none.
	CompactedThroughMessageID string `json:"compacted_through_message_id,omitzero"`

	BaseSeedIDs []string `json:"base_seed_ids"`
}

type ContextSettings struct {
	Thresholds []int64 `json:"thresholds"`

	PauseAt int64 `json:"pause_at"`

	PauseTimeoutMS int64 `json:"pause_timeout_ms"`
}

type ContextStats struct {
	// All of history, hidden messages too.
	MessageCount int64 `json:"message_count"`

	// The view with its tools.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`
}

type ContextUpdated struct {
	Action string `json:"action"`

	Context ActiveContext `json:"context"`
}

type Decided struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	ApprovalID string `json:"approval_id"`

	SessionID string `json:"session_id"`

	CallID string `json:"call_id"`

	// `committed` means that a decision is asked for. Values: "pending", "committed", "approved", "denied",
	// "redeemed", "cancelled".
	Status string `json:"status"`

	// Values: "deferred", "blocking".
	Mode string `json:"mode"`

	ToolName string `json:"tool_name"`

	Input map[string]any `json:"input"`

	RunMetadata map[string]any `json:"run_metadata"`

	// The model's reason for asking, until a decision gives one of its own.
	Reason string `json:"reason"`

	// The connection or the parent agent that decided; empty until then.
	DecidedBy string `json:"decided_by"`

	CreatedAt string `json:"created_at"`

	// False if it had been decided or cancelled already; the first decision wins.
	Accepted bool `json:"accepted"`
}

type Decision struct {
	ApprovalID string `json:"approval_id"`

	Approve bool `json:"approve"`

	// The model is told it.
	Reason string `json:"reason,omitzero"`
}

type DefaultProvider struct {
	Protocol string `json:"protocol"`

	BaseURL string `json:"base_url"`

	Model string `json:"model"`

	ContextWindowTokens int64 `json:"context_window_tokens"`
}

type Delete struct {
	// Must be true.
	Permanent bool `json:"permanent,omitzero"`
}

type Deleted struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Deleted bool `json:"deleted"`

	Permanent bool `json:"permanent"`
}

type Document struct {
	// `application/pdf`, or a `text/` type with an optional `charset`.
	MediaType string `json:"media_type"`

	// Base64.
	Data string `json:"data"`

	// The model is shown it; absent: `document`.
	Name string `json:"name,omitzero"`
}

type EventFrame struct {
	Type string `json:"type"`

	ID string `json:"id"`

	EventType string `json:"event_type"`

	SessionID string `json:"session_id"`

	// Empty if the event belongs to no run.
	RunID string `json:"run_id"`

	TraceID string `json:"trace_id"`

	// RFC 3339, UTC.
	Timestamp string `json:"timestamp"`

	// Counts from 1 in each session, only rises, and is never reused.
	EventSeq int64 `json:"event_seq"`

	Payload map[string]any `json:"payload"`
}

// The payload of a failed response, and of `run.failed`.
type Failure struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	// A sentence that names the cause and the mend.
	Error string `json:"error"`

	// Values: "parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy",
	// "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured",
	// "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded",
	// "output_invalid", "interrupted".
	Code string `json:"code"`

	// Where the fault is, such as `kernel`, `provider` or `storage`.
	Source string `json:"source"`

	Stage string `json:"stage"`

	// Whether the same command may succeed later; with a `run_id`, whether `session.retry` may.
	Retryable bool `json:"retryable"`

	// Absent unless a run had begun.
	RunID string `json:"run_id,omitzero"`

	// Absent unless a run had begun.
	Usage *Usage `json:"usage,omitzero"`

	// What its child agents had used by its end; absent if they had used nothing.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type ForcedTool struct {
	Name string `json:"name"`
}

type Fork struct {
	SourceSessionID string `json:"source_session_id"`

	NewSessionID string `json:"new_session_id"`

	// Absent: all of history.
	ThroughMessageID string `json:"through_message_id,omitzero"`
}

type Forked struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SourceSessionID string `json:"source_session_id"`

	NewSessionID string `json:"new_session_id"`

	Session Session `json:"session"`

	Forked bool `json:"forked"`
}

// The payload of the first frame, a response with the request id `hello`.
type Hello struct {
	ConnectionID string `json:"connection_id"`

	ServerVersion string `json:"server_version"`

	Commands []string `json:"commands"`

	ProtocolVersion int64 `json:"protocol_version"`

	// The kernel's `max_` settings.
	Limits map[string]int64 `json:"limits"`

	Tenant string `json:"tenant"`

	// Values: "observer", "client", "admin".
	Role string `json:"role"`
}

type ImageBlock struct {
	Type string `json:"type"`

	Source MediaSource `json:"source"`
}

type Insert struct {
	// Values: "user", "assistant".
	Role string `json:"role"`

	Content string `json:"content"`

	// A repeat in this session inserts nothing; absent: every command inserts.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

type Inserted struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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
	// Model calls in a run and its child agents; absent: the session's limit, else 200.
	MaxSteps int64 `json:"max_steps,omitzero"`

	// Input and output tokens of those calls; absent: the session's limit, else none.
	MaxTotalTokens int64 `json:"max_total_tokens,omitzero"`

	// From the start of a run; absent: the session's limit, else none.
	MaxDurationMS int64 `json:"max_duration_ms,omitzero"`
}

type ListedModel struct {
	ID string `json:"id"`

	// Null, like the fields after it, where the provider does not say.
	ContextWindowTokens *int64 `json:"context_window_tokens"`

	SupportsImage *bool `json:"supports_image"`

	SupportsAudio *bool `json:"supports_audio"`

	SupportsDocuments *bool `json:"supports_documents"`
}

type ListedProfile struct {
	Name string `json:"name"`

	// Values: "openai", "claude", "ollama", "openai_responses".
	Protocol string `json:"protocol"`

	BaseURL string `json:"base_url"`

	Model string `json:"model"`

	// True if the config file does not name it.
	Builtin bool `json:"builtin"`

	HasKey bool `json:"has_key"`
}

type MediaOption struct {
	// True: media blocks come with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`
}

type MediaSource struct {
	Type string `json:"type"`

	MediaType string `json:"media_type"`

	// Empty under `omit_media`.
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

	// The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame.
	Text string `json:"text"`

	// Whether the view leaves it out.
	Hidden bool `json:"hidden"`
}

type MessageAdded struct {
	MessageID string `json:"message_id"`

	// Values: "user", "assistant".
	Role string `json:"role"`

	Content string `json:"content"`

	ImageCount int64 `json:"image_count"`

	AudioCount int64 `json:"audio_count"`

	// Present for an inserted message.
	SessionID string `json:"session_id,omitzero"`
}

type MessagePage struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Page int64 `json:"page"`

	Limit int64 `json:"limit"`

	// Values: "asc", "desc".
	Order string `json:"order"`

	Total int64 `json:"total"`

	Pages int64 `json:"pages"`

	Messages []Message `json:"messages"`

	// True if the page was cut short to fit a frame.
	HasMore bool `json:"has_more"`
}

type MessageQuery struct {
	// True: media blocks come with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`

	// From 0.
	Page int64 `json:"page,omitzero"`

	// More than 200 is 200; absent: 50.
	Limit int64 `json:"limit,omitzero"`

	// Absent: oldest first. Values: "asc", "desc".
	Order string `json:"order,omitzero"`

	// A substring of `text`, in any case; absent: all messages.
	Query string `json:"query,omitzero"`

	// Absent: both. Tool results have the role `user`. Values: "user", "assistant".
	Role string `json:"role,omitzero"`

	// Absent: the messages of all runs, and inserted ones.
	RunID string `json:"run_id,omitzero"`

	// Only later messages; absent: from the first.
	AfterMessageID string `json:"after_message_id,omitzero"`
}

type ModelCompleted struct {
	Content string `json:"content"`
}

type ModelDelta struct {
	Delta string `json:"delta"`

	// Values: "text", "thinking".
	EventType string `json:"event_type"`
}

type ModelList struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	Models []ListedModel `json:"models"`

	// The profiles that the caller may choose.
	Profiles []ListedProfile `json:"profiles"`

	// Why `models` is empty, when no profile was named and the provider could not be asked.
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

	// True if the answer does not fit `output_schema`, which voids the step's deltas; absent otherwise.
	Rejected *bool `json:"rejected,omitzero"`
}

// The command takes no payload.
type NoParams struct{}

type PendingTool struct {
	CallID string `json:"call_id"`

	ToolName string `json:"tool_name"`
}

type Preview struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	ActiveContext ActiveContext `json:"active_context"`

	Stats ContextStats `json:"stats"`

	Counts PreviewCounts `json:"counts"`

	// `estimated_tokens`, by part.
	Tokens TokenParts `json:"tokens"`

	Settings ContextSettings `json:"settings"`

	Messages []Message `json:"messages"`

	Seeds []Seed `json:"seeds"`

	// The view as text for people, with long lines cut.
	Preview string `json:"preview"`

	HasMore bool `json:"has_more"`

	// Present if it was asked for. Only an operator sees `extra_body` in it.
	Request map[string]any `json:"request,omitzero"`
}

type PreviewCounts struct {
	AllMessages int64 `json:"all_messages"`

	// What the rules let through.
	ActiveMessages int64 `json:"active_messages"`

	// The enabled seeds, and the messages that the model gets.
	ModelInputMessages int64 `json:"model_input_messages"`

	Seeds int64 `json:"seeds"`
}

type PreviewQuery struct {
	// True: also give the body that the provider would get.
	Request bool `json:"request,omitzero"`

	// True: media blocks come with empty `data`.
	OmitMedia bool `json:"omit_media,omitzero"`
}

type Prompt struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SystemPrompt string `json:"system_prompt"`

	IsSessionOverride bool `json:"is_session_override"`
}

type PromptSet struct {
	// Empty: no prompt, and not the default one.
	SystemPrompt string `json:"system_prompt"`
}

type PromptUpdated struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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

	// A mask, or empty if no key is sent.
	APIKey string `json:"api_key"`

	Model string `json:"model"`

	MaxTokens *int64 `json:"max_tokens"`

	Temperature *float64 `json:"temperature"`

	SupportsImage bool `json:"supports_image"`

	SupportsAudio bool `json:"supports_audio"`

	SupportsDocuments bool `json:"supports_documents"`

	ContextWindowTokens int64 `json:"context_window_tokens"`

	// Values: "minimal", "low", "medium", "high", "xhigh", "max".
	Thinking any `json:"thinking"`

	// Values: "standard", "text_match".
	ToolsMode string `json:"tools_mode"`

	Fallbacks []string `json:"fallbacks"`

	// Empty for all but an operator.
	ExtraBody map[string]any `json:"extra_body"`
}

type ProviderInfo struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// Whether the session has provider settings of its own.
	IsOverride bool `json:"is_override"`

	Provider Provider `json:"provider"`
}

// Asks a provider which models it serves.
type ProviderModels struct {
	// Left out: the session's provider, or with no session the default one.
	Profile string `json:"profile,omitzero"`
}

// Changes one session's provider. A field that is left out keeps its value.
type ProviderUpdate struct {
	// A configured or built-in profile, or `default`. Changing it drops the session's other provider settings.
	Profile string `json:"profile,omitzero"`

	// The wire API; `anthropic` is read as `claude`. Never set: the profile's. Values: "openai", "claude", "ollama",
	// "openai_responses", "anthropic".
	Protocol string `json:"protocol,omitzero"`

	// A bare host, a path that ends in a version, or the whole endpoint. No stored key follows it to another origin.
	BaseURL string `json:"base_url,omitzero"`

	// Sent only to the origin that it is given for. The mask changes nothing.
	APIKey string `json:"api_key,omitzero"`

	// Never set: the profile's.
	Model string `json:"model,omitzero"`

	// The most output of one model call. Never set: the provider's default, or for `claude` the kernel's.
	MaxTokens int64 `json:"max_tokens,omitzero"`

	// Never set: not sent.
	Temperature *float64 `json:"temperature,omitzero"`

	// Never set: what the provider says of the model, else true for most profiles.
	SupportsImage *bool `json:"supports_image,omitzero"`

	// Never set: what the provider says of the model, else false for most profiles. Only `openai` can carry audio.
	SupportsAudio *bool `json:"supports_audio,omitzero"`

	// Whether the model takes PDFs. Never set: what the provider says, else its profile's, else as `supports_image`.
	SupportsDocuments *bool `json:"supports_documents,omitzero"`

	// Never set, or set for an earlier model: the model's own, where that can be found.
	ContextWindowTokens int64 `json:"context_window_tokens,omitzero"`

	// On or off, a level of effort, or a budget in tokens. Never set: the model's default. Values: "minimal", "low",
	// "medium", "high", "xhigh", "max".
	Thinking any `json:"thinking,omitzero"`

	// `text_match` is for models with no tool calling. Never set: `standard`. Values: "standard", "text_match".
	ToolsMode string `json:"tools_mode,omitzero"`

	// Profiles to try, in order, when the provider fails. Never set: the profile's.
	Fallbacks []string `json:"fallbacks,omitzero"`

	// Merged into each request body, where a null removes a field. Never set: the profile's.
	ExtraBody map[string]any `json:"extra_body,omitzero"`

	// Drops the session's provider settings before the other fields apply.
	Reset bool `json:"reset,omitzero"`
}

type ProviderUpdated struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Provider Provider `json:"provider"`
}

type Pull struct {
	// Only later events; absent: from the first.
	SinceSeq int64 `json:"since_seq,omitzero"`

	// Absent: all that fit in a frame.
	Limit int64 `json:"limit,omitzero"`
}

type Pulled struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SinceSeq int64 `json:"since_seq"`

	CurrentSeq int64 `json:"current_seq"`

	Count int64 `json:"count"`

	Events []EventFrame `json:"events"`

	HasMore bool `json:"has_more"`
}

type QueuedRun struct {
	RunID string `json:"run_id"`

	CreatedAt string `json:"created_at"`
}

type RangeEdit struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	StartMessageID string `json:"start_message_id"`

	// Absent: only the start message.
	EndMessageID string `json:"end_message_id,omitzero"`

	// True: concerns only tool output and media, for which the model sees a short note. Absent: whole messages.
	ResultsOnly bool `json:"results_only,omitzero"`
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

	// The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame.
	Text string `json:"text"`

	// Whether the view leaves it out.
	Hidden bool `json:"hidden"`

	HasToolUse bool `json:"has_tool_use"`

	HasToolResult bool `json:"has_tool_result"`
}

type ResponseFrame struct {
	Type string `json:"type"`

	RequestID string `json:"request_id"`

	Success bool `json:"success"`

	Payload map[string]any `json:"payload"`
}

type Retry struct {
	// How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10.
	MaxRepeatedToolCalls int64 `json:"max_repeated_tool_calls,omitzero"`

	// False: answer once the input is stored. Absent: answer when the run ends.
	Wait *bool `json:"wait,omitzero"`

	// A repeat in this session joins the first run or gives its result; absent: every command is a new run.
	IdempotencyKey string `json:"idempotency_key,omitzero"`

	// Hides that message and all later ones as the run starts; absent: hides nothing.
	FromMessageID string `json:"from_message_id,omitzero"`

	// Past one the run fails as `budget_exceeded`; absent: the session's limits.
	Limits *Limits `json:"limits,omitzero"`

	// `required` and `{name}` apply to the first step only; absent: the model chooses. Values: "auto", "none",
	// "required".
	ToolChoice any `json:"tool_choice,omitzero"`

	// The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run.
	OutputSchema any `json:"output_schema,omitzero"`

	// Under a provider's limit, higher goes first; absent: 0, or a retried run's.
	Priority int64 `json:"priority,omitzero"`

	// Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it.
	Metadata map[string]any `json:"metadata,omitzero"`

	// W3C trace context; absent or malformed: the run starts a trace.
	Traceparent string `json:"traceparent,omitzero"`

	// What to do while another run is unfinished; absent: fail with `session_busy`. Values: "reject", "interrupt".
	IfBusy string `json:"if_busy,omitzero"`
}

type RunCancelled struct {
	Reason string `json:"reason"`

	PartialContent string `json:"partial_content"`

	Preserved bool `json:"preserved"`

	DurationMS int64 `json:"duration_ms"`

	Usage Usage `json:"usage"`

	// What its child agents had used by its end; absent if they had used nothing.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type RunCancelling struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	// Values: "cancelling", "not_found".
	Status string `json:"status"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	Cancelled bool `json:"cancelled"`
}

type RunChoice struct {
	// Absent: the session's active run.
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

	// What its child agents had used by its end; absent if they had used nothing.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`
}

type RunDetails struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "queued", "running", "completed", "cancelled", "failed".
	Status string `json:"status"`

	// The final answer, or a cancelled run's partial text.
	Content string `json:"content"`

	PartialPreserved bool `json:"partial_preserved"`

	Usage Usage `json:"usage"`

	// What its child agents had used by its end; absent if they had used nothing.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`

	// The number of model calls that were answered.
	Traces int64 `json:"traces"`

	ToolCallsMade int64 `json:"tool_calls_made"`

	// Why the model last stopped, such as `end_turn` or `max_tokens`.
	StopReason string `json:"stop_reason"`

	// Present under `output_schema`.
	Output any `json:"output,omitzero"`

	// Present for `session.retry`.
	Retried *bool `json:"retried,omitzero"`

	Metadata map[string]any `json:"metadata"`

	// Null unless the run is running. Values: "model", "waiting", "paused".
	Phase string `json:"phase"`

	UsageByModel map[string]Usage `json:"usage_by_model"`

	CreatedAt string `json:"created_at"`

	FinishedAt string `json:"finished_at"`

	DurationMS int64 `json:"duration_ms"`

	// Present if the run failed.
	Error string `json:"error,omitzero"`

	// Present if the run failed. Values: "parse_error", "unknown_command", "invalid_request", "not_found",
	// "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal",
	// "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow",
	// "tool_loop", "budget_exceeded", "output_invalid", "interrupted".
	Code string `json:"code,omitzero"`

	// Present if the run failed.
	Retryable *bool `json:"retryable,omitzero"`
}

type RunList struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	Runs []RunDetails `json:"runs"`

	// Always given, so that a biller can keep it and ask again later.
	NextCursor string `json:"next_cursor"`

	HasMore bool `json:"has_more"`
}

type RunListQuery struct {
	// A `next_cursor`; absent: from the first run.
	Cursor string `json:"cursor,omitzero"`

	// More than 1,000 is 1,000; absent: 100.
	Limit int64 `json:"limit,omitzero"`
}

type RunPaused struct {
	// Values: "context_threshold", "context_overflow".
	Reason string `json:"reason"`
}

type RunQuery struct {
	RunID string `json:"run_id"`

	// True: answer when the run ends. Absent: answer now.
	Wait bool `json:"wait,omitzero"`
}

type RunQueued struct {
	// From 1.
	Position int64 `json:"position"`
}

type RunReport struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	// Values: "queued", "running", "completed", "cancelled", "failed".
	Status string `json:"status"`

	// The final answer, or a cancelled run's partial text.
	Content string `json:"content"`

	PartialPreserved bool `json:"partial_preserved"`

	Usage Usage `json:"usage"`

	// What its child agents had used by its end; absent if they had used nothing.
	ChildrenUsage *Usage `json:"children_usage,omitzero"`

	// The number of model calls that were answered.
	Traces int64 `json:"traces"`

	ToolCallsMade int64 `json:"tool_calls_made"`

	// Why the model last stopped, such as `end_turn` or `max_tokens`.
	StopReason string `json:"stop_reason"`

	// Present under `output_schema`.
	Output any `json:"output,omitzero"`

	// Present for `session.retry`.
	Retried *bool `json:"retried,omitzero"`
}

type RunResumed struct {
	// Values: "requested", "timeout", "restart".
	Reason string `json:"reason"`
}

type RunResuming struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	RunID string `json:"run_id"`

	Resumed bool `json:"resumed"`
}

type RunRetrying struct {
	Source string `json:"source"`

	// `output_schema` if an answer is sent back for repair; its `model.step` follows.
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
}

type RunningSessions struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	RunningSessionCount int64 `json:"running_session_count"`

	RunningRunCount int64 `json:"running_run_count"`

	Sessions []string `json:"sessions"`

	Runs []ActiveRun `json:"runs"`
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
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Content string `json:"content"`

	// Absent or unknown: `system_memory`.
	Kind string `json:"kind,omitzero"`

	// False: the seed is kept, and the model is not shown it. Absent: true.
	Enabled *bool `json:"enabled,omitzero"`

	// Seeds are shown by rising priority; absent: 0.
	Priority int64 `json:"priority,omitzero"`

	// `end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt.
	// Values: "start", "end".
	Position string `json:"position,omitzero"`

	// A repeat in this session adds nothing; absent: every command adds a seed.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

type SeedChanged struct {
	Seed Seed `json:"seed"`
}

type SeedClear struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	// Absent: all seeds. Values: "system_memory", "compaction_summary", "user_preference", "world_state",
	// "agent_state", "pin".
	Kind string `json:"kind,omitzero"`
}

type SeedDelete struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	SeedID string `json:"seed_id"`
}

type SeedDeleted struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SeedID string `json:"seed_id"`

	Removed Seed `json:"removed"`
}

type SeedRemoved struct {
	SeedID string `json:"seed_id"`
}

type SeedSet struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	Content string `json:"content"`

	// The kind whose seeds are replaced; absent: `system_memory`. Values: "system_memory", "compaction_summary",
	// "user_preference", "world_state", "agent_state", "pin".
	Kind string `json:"kind,omitzero"`

	// False: the seed is kept, and the model is not shown it. Absent: true.
	Enabled *bool `json:"enabled,omitzero"`

	// Seeds are shown by rising priority; absent: 0.
	Priority int64 `json:"priority,omitzero"`

	// `end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt.
	// Values: "start", "end".
	Position string `json:"position,omitzero"`

	// Absent: a new id.
	SeedID string `json:"seed_id,omitzero"`
}

type SeedStored struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Seed Seed `json:"seed"`
}

type SeedsCleared struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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
	// How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10.
	MaxRepeatedToolCalls int64 `json:"max_repeated_tool_calls,omitzero"`

	// False: answer once the input is stored. Absent: answer when the run ends.
	Wait *bool `json:"wait,omitzero"`

	// A repeat in this session joins the first run or gives its result; absent: every command is a new run.
	IdempotencyKey string `json:"idempotency_key,omitzero"`

	// Hides that message and all later ones as the run starts; absent: hides nothing.
	FromMessageID string `json:"from_message_id,omitzero"`

	// Past one the run fails as `budget_exceeded`; absent: the session's limits.
	Limits *Limits `json:"limits,omitzero"`

	// `required` and `{name}` apply to the first step only; absent: the model chooses. Values: "auto", "none",
	// "required".
	ToolChoice any `json:"tool_choice,omitzero"`

	// The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run.
	OutputSchema any `json:"output_schema,omitzero"`

	// Under a provider's limit, higher goes first; absent: 0, or a retried run's.
	Priority int64 `json:"priority,omitzero"`

	// Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it.
	Metadata map[string]any `json:"metadata,omitzero"`

	// W3C trace context; absent or malformed: the run starts a trace.
	Traceparent string `json:"traceparent,omitzero"`

	// May be empty only beside media.
	Message string `json:"message,omitzero"`

	// Data URLs, or base64 whose type is read from its bytes.
	Images []string `json:"images,omitzero"`

	Audio []Audio `json:"audio,omitzero"`

	Documents []Document `json:"documents,omitzero"`

	// What to do while another run is unfinished; absent: fail with `session_busy`. Values: "reject", "queue",
	// "interrupt", "steer".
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
	// All of history, hidden messages too.
	MessageCount int64 `json:"message_count"`

	// The view with its tools.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	SeedCount int64 `json:"seed_count"`
}

type SessionCreated struct {
	SessionID string `json:"session_id"`

	ForkedFrom string `json:"forked_from,omitzero"`

	// True if a command created the session by naming it; false for a fork or an import.
	AutoCreated *bool `json:"auto_created,omitzero"`
}

type SessionDeleted struct {
	SessionID string `json:"session_id"`

	Permanent *bool `json:"permanent,omitzero"`
}

type SessionInfo struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	// Null if the session is unknown.
	Session *SessionBrief `json:"session"`

	Context SessionContext `json:"context"`

	ProviderOverride bool `json:"provider_override"`

	SystemPromptOverride bool `json:"system_prompt_override"`

	ToolCount int64 `json:"tool_count"`

	Usage Usage `json:"usage"`

	Metadata map[string]any `json:"metadata"`

	Toolsets []string `json:"toolsets"`

	ParentSessionID string `json:"parent_session_id"`
}

type SessionPage struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	Page int64 `json:"page"`

	Limit int64 `json:"limit"`

	Total int64 `json:"total"`

	Pages int64 `json:"pages"`

	Sessions []SessionSummary `json:"sessions"`

	// True if the page was cut short to fit a frame.
	HasMore bool `json:"has_more"`
}

type SessionQuery struct {
	// From 0.
	Page int64 `json:"page,omitzero"`

	// More than 100 is 100; absent: 20.
	Limit int64 `json:"limit,omitzero"`

	// Absent: all but the archived. Any other text matches no session, with a warning. Values: "active", "closed",
	// "archived".
	Status string `json:"status,omitzero"`

	// Only sessions whose metadata has these keys with exactly these values; absent: all sessions.
	Metadata map[string]any `json:"metadata,omitzero"`

	// Only the child agents of this session; absent: all sessions.
	ParentSessionID string `json:"parent_session_id,omitzero"`

	// A substring of the id or the title, in any case; absent: all sessions.
	Query string `json:"query,omitzero"`
}

type SessionResult struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`
}

type SessionSize struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	// All of history, hidden messages too.
	MessageCount int64 `json:"message_count"`

	// The view with its tools.
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	SessionID string `json:"session_id"`
}

type SessionState struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	ActiveRun *ActiveRun `json:"active_run"`

	PendingTools []PendingTool `json:"pending_tools"`

	// Up to 30, newest first.
	RecentMessages []RecentMessage `json:"recent_messages"`

	Context ContextStats `json:"context"`

	SeedCount int64 `json:"seed_count"`

	CurrentSeq int64 `json:"current_seq"`

	// The text of the model call in progress, exactly as of `current_seq`.
	PartialText string `json:"partial_text"`

	QueuedRuns []QueuedRun `json:"queued_runs"`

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

	MessageCount int64 `json:"message_count"`

	EstimatedTokens int64 `json:"estimated_tokens"`

	ProviderOverride bool `json:"provider_override"`

	SystemPromptOverride bool `json:"system_prompt_override"`

	// The start of the last message.
	Summary string `json:"summary"`

	Metadata map[string]any `json:"metadata"`

	ForkedFrom string `json:"forked_from"`

	ParentSessionID string `json:"parent_session_id"`
}

type SessionUpdated struct {
	SessionID string `json:"session_id"`

	Session Session `json:"session"`
}

type Stats struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionCount int64 `json:"session_count"`

	ToolCount int64 `json:"tool_count"`

	DefaultProvider DefaultProvider `json:"default_provider"`

	// In bytes of UTF-8.
	SystemPromptLength int64 `json:"system_prompt_length"`
}

type Subscribe struct {
	// Taken together with the frame's session and the keys of `cursors`.
	SessionIDs []string `json:"session_ids,omitzero"`

	// Replays later events; 0 or absent: live events only.
	SinceSeq int64 `json:"since_seq,omitzero"`

	// Absent: the connection's other subscriptions end. Values: "replace", "add".
	Mode string `json:"mode,omitzero"`

	// A `since_seq` for each session; here 0 replays all.
	Cursors map[string]int64 `json:"cursors,omitzero"`

	// True: this subscription never makes the connection an executor.
	Observe bool `json:"observe,omitzero"`
}

type Subscribed struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SessionIDs []string `json:"session_ids"`

	Subscribed bool `json:"subscribed"`

	AlreadySubscribed bool `json:"already_subscribed"`

	// Values: "replace", "add".
	Mode string `json:"mode"`

	ReplacedSessionIDs []string `json:"replaced_session_ids"`

	SinceSeq int64 `json:"since_seq"`

	// A map if there are several sessions.
	CurrentSeq any `json:"current_seq"`

	CurrentSeqBySession map[string]int64 `json:"current_seq_by_session"`

	// A map if there are several sessions.
	Replayed any `json:"replayed"`

	ReplayedBySession map[string]int64 `json:"replayed_by_session"`
}

type ThresholdReached struct {
	EstimatedTokens int64 `json:"estimated_tokens"`

	WindowTokens int64 `json:"window_tokens"`

	UsagePercent int64 `json:"usage_percent"`

	Threshold int64 `json:"threshold"`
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

type ToolCallProgress struct {
	CallID string `json:"call_id"`

	ToolName string `json:"tool_name"`

	Progress any `json:"progress"`
}

type ToolCallRequest struct {
	ToolName string `json:"tool_name"`

	CallID string `json:"call_id"`

	Input map[string]any `json:"input"`

	// 0: no limit.
	TimeoutMS int64 `json:"timeout_ms"`

	// From 1. It rises with each request for the call, also one that found no executor.
	Attempt int64 `json:"attempt"`

	RunMetadata map[string]any `json:"run_metadata"`

	SessionMetadata map[string]any `json:"session_metadata"`

	// Where the tool was registered: the event's session, an ancestor of a child agent's, or empty if it is shared.
	ToolSessionID string `json:"tool_session_id"`

	// True: claim the call with `tool.call.ack` before you run it.
	Ack bool `json:"ack"`

	// W3C trace context for the executor's own spans.
	Traceparent string `json:"traceparent"`
}

type ToolCallResult struct {
	ToolName string `json:"tool_name"`

	CallID string `json:"call_id"`

	Result string `json:"result"`

	IsError bool `json:"is_error"`

	// Present if the kernel settled the call, and no executor did. Values: "outcome_unknown", "not_run".
	Code string `json:"code,omitzero"`
}

type ToolChainDiagnosed struct {
	// Each list has its last 50 ids.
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

	// The schema with a plain object at its root, as the `claude` and `openai` APIs take it.
	CompiledSchemas map[string]map[string]any `json:"compiled_schemas"`
}

type ToolDetails struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Count int64 `json:"count"`

	Tools []ToolSummary `json:"tools"`

	HasMore bool `json:"has_more"`
}

type ToolRegister struct {
	// Any name; the kernel maps it to one that the provider accepts, and back.
	ToolName string `json:"tool_name"`

	// Tells the model what the tool is for; absent: empty.
	Description string `json:"description,omitzero"`

	// A JSON Schema that input is checked against. A loose one is stored in standard form. Absent: any object.
	Schema any `json:"schema,omitzero"`

	// A label of your own; absent: the connection's id.
	ClientID string `json:"client_id,omitzero"`

	// Labels of your own, which the kernel stores and does not enforce.
	Permissions []string `json:"permissions,omitzero"`

	// How long a call may go without a result or progress; 0 or absent: no limit.
	TimeoutMS int64 `json:"timeout_ms,omitzero"`

	// Labels of your own.
	Tags []string `json:"tags,omitzero"`

	// True: the executor claims each call before it runs it, so an unclaimed call can be handed over again.
	Ack bool `json:"ack,omitzero"`

	// True: running a call twice is harmless, so it is handed over until a result arrives. Not with `ack`.
	Idempotent bool `json:"idempotent,omitzero"`

	// `blocking`: the run waits for a decision. `deferred`: the model goes on, and is told the decision later.
	// Values: "never", "deferred", "blocking".
	Approval string `json:"approval,omitzero"`

	// A JSON Schema: only input that fits it needs approval. Absent: all input does.
	ApprovalWhen any `json:"approval_when,omitzero"`
}

type ToolRegistered struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	Registered string `json:"registered"`

	SessionID string `json:"session_id"`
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
}

type ToolSummary struct {
	Name string `json:"name"`

	Description string `json:"description"`

	ClientID string `json:"client_id"`

	TimeoutMS int64 `json:"timeout_ms"`

	Tags []string `json:"tags"`

	Shared bool `json:"shared"`

	// How many live connections have registered it.
	Executors int64 `json:"executors"`
}

type ToolUnregistered struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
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

	// Where a checkpoint last cut.
	AppliedAfterMessageID string `json:"applied_after_message_id,omitzero"`
}

type TrimSet struct {
	// The edit is a `conflict` unless the context has this version; absent: no check.
	ExpectedVersion *int64 `json:"expected_version,omitzero"`

	// Values: "none", "keep_recent_messages", "include_after", "checkpoint".
	Mode string `json:"mode"`

	// For `keep_recent_messages`.
	KeepMessages int64 `json:"keep_messages,omitzero"`

	// For `include_after`.
	MessageID string `json:"message_id,omitzero"`

	// For `checkpoint`: cut when a user turn begins with more messages than this in view.
	TriggerMaxContextMessages int64 `json:"trigger_max_context_messages,omitzero"`

	// For `checkpoint`: how many user turns a cut keeps, the new one included.
	RetainRecentTurns int64 `json:"retain_recent_turns,omitzero"`
}

type Unarchived struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	Session Session `json:"session"`

	Unarchived bool `json:"unarchived"`
}

type Unsubscribe struct {
	// Taken together with the frame's session.
	SessionIDs []string `json:"session_ids,omitzero"`

	// True: ends all of the connection's subscriptions. Absent: only those named.
	ClearAll bool `json:"clear_all,omitzero"`
}

type Unsubscribed struct {
	// What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing.
	Warnings []string `json:"warnings,omitzero"`

	SessionID string `json:"session_id"`

	SessionIDs []string `json:"session_ids"`

	Unsubscribed bool `json:"unsubscribed"`

	WasSubscribed bool `json:"was_subscribed"`

	RemovedSessionIDs []string `json:"removed_session_ids"`

	ClearAll bool `json:"clear_all"`
}

type Update struct {
	// Absent: unchanged.
	Title *string `json:"title,omitzero"`

	// Replaces the metadata; executors get it as `session_metadata`. Absent: unchanged.
	Metadata map[string]any `json:"metadata,omitzero"`

	// The built-in tools to offer; absent: unchanged, at first none.
	Toolsets []string `json:"toolsets,omitzero"`

	// Names or globs of the shared tools to offer; absent: unchanged, at first all.
	SharedTools []string `json:"shared_tools,omitzero"`

	// Replaces the limits for runs that give none; absent: unchanged.
	Limits *Limits `json:"limits,omitzero"`
}

type Usage struct {
	// Includes both cache figures.
	InputTokens int64 `json:"input_tokens"`

	OutputTokens int64 `json:"output_tokens"`

	CacheReadTokens int64 `json:"cache_read_tokens"`

	CacheCreationTokens int64 `json:"cache_creation_tokens"`
}

// Block is a piece of a message. Its Type says which fields are set.
type Block struct {
	Type string `json:"type,omitzero"`

	Text string `json:"text,omitzero"`

	// Only on imported messages.
	ReasoningContent string `json:"reasoning_content,omitzero"`

	Thinking string `json:"thinking,omitzero"`

	Signature string `json:"signature,omitzero"`

	// The `call_id`.
	ID string `json:"id,omitzero"`

	Name string `json:"name,omitzero"`

	Input map[string]any `json:"input,omitzero"`

	ToolUseID string `json:"tool_use_id,omitzero"`

	Content string `json:"content,omitzero"`

	IsError bool `json:"is_error,omitzero"`

	Images []ImageBlock `json:"images,omitzero"`

	Source *BlockSource `json:"source,omitzero"`
}

type BlockSource struct {
	Type string `json:"type,omitzero"`

	MediaType string `json:"media_type,omitzero"`

	// Base64; empty under `omit_media`.
	Data string `json:"data,omitzero"`

	Format string `json:"format,omitzero"`
}
