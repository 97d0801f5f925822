// Generated from the command table by `make generate`. Do not edit.

export interface ActiveContext {
  context_id: string;
  session_id: string;
  mode: "full" | "sliding" | "compacted";
  rules: ContextRules;
  created_at: string;
  /** Increases with each edit of the rules or the seeds. */
  version: number;
}

export interface ActiveRun {
  session_id: string;
  run_id: string;
  duration_ms: number;
  status: "running" | "cancelling";
  phase: "model" | "budget" | "waiting" | "paused";
}

/** Has only the fields that `agent.put` was given. */
export interface Agent {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  name: string;
  version: number;
  description: string;
  /** When this version was stored. */
  created_at: string;
  system_prompt?: string | null;
  /** Only an operator sees `extra_body`, `provider_tools` and the query of `base_url`. */
  provider?: Record<string, any> | null;
  shared_tools?: Array<string> | null;
  toolsets?: Array<string> | null;
  limits?: Record<string, any> | null;
  context?: Record<string, any> | null;
  handoffs?: Array<string> | null;
  hooks?: Record<string, any> | null;
  retention_days?: number | null;
}

/** The fields of `context.configure`. */
export interface AgentContext {
  /** The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`. Unchanged if absent. */
  thresholds?: Array<number> | null;
  /** A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns pausing off. Unchanged if absent. */
  pause_at?: number | null;
  /** A paused run resumes automatically after this time. Initially 600000. Unchanged if absent. */
  pause_timeout_ms?: number | null;
  /** With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run. Initially `wait`. Unchanged if absent. */
  on_pause?: "wait" | "summarize" | null;
  /** For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent. */
  keep?: number | null;
  /** The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged if absent. */
  instructions?: string | null;
}

export interface AgentDelete {
  name: string;
}

export interface AgentDeleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  name: string;
  /** False if there was no such agent. */
  deleted: boolean;
}

export interface AgentList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** The newest version of each agent, sorted by name. */
  agents: Array<AgentSummary>;
  /** Null on the last page. */
  next_cursor: string | null;
  has_more: boolean;
}

export interface AgentListQuery {
  /** The `next_cursor` of the previous page. If absent, the list starts from the first name. */
  cursor?: string | null;
  /** The maximum number of agents, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

/** A whole definition. A field that is absent is not part of the new version. */
export interface AgentPut {
  name: string;
  /** What the agent is for. The models of agents that may hand off to this one see it. */
  description?: string;
  /** If absent, the tenant's default prompt applies. */
  system_prompt?: string | null;
  /** It may not hold a key, so name a profile that has one. If absent, the default provider is used. */
  provider?: ProviderChoice | null;
  /** Names or globs of the shared tools to offer the model. If absent, all are offered. */
  shared_tools?: Array<string> | null;
  /** The built-in toolsets to offer the model. If absent, none is offered. */
  toolsets?: Array<"context" | "agents"> | null;
  /** The limits of runs whose session does not set them. If absent, the defaults apply. */
  limits?: Limits | null;
  /** Thresholds, pausing and summaries. If absent, the defaults apply. */
  context?: AgentContext | null;
  /** The agents that the model may hand the session to, or start as child agents. If absent, there are none. */
  handoffs?: Array<string> | null;
  /** If absent, no text is screened. */
  hooks?: Hooks | null;
  /** The agent's sessions are deleted this long after their last message. If 0 or absent, they are kept. */
  retention_days?: number | null;
  /** The command fails with `conflict` unless this is the newest version, or is 0 and there is no such agent. If absent, the version is not checked. */
  expected_version?: number | null;
  /** The earlier version that this definition restores. The provider settings that only an operator can see are then copied from that version. If absent, those of the newest version are kept. */
  from_version?: number | null;
  /** If true, the definition is checked and compared with the newest version, but not stored. It cannot be combined with `expected_version`. */
  dry_run?: boolean;
}

export interface AgentQuery {
  name: string;
  /** If absent, returns the newest version. */
  version?: number | null;
}

export interface AgentStored {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  name: string;
  /** The newest version. After a dry run, it is 0 if there is no such agent. */
  version: number;
  /** False if the newest version already had this content. After a dry run, true if a version would be created. */
  created: boolean;
  /** Only after a dry run: the fields as the kernel would store them, and as `agent.get` would show them. */
  definition?: Record<string, any> | null;
}

export interface AgentSummary {
  name: string;
  version: number;
  description: string;
  /** When this version was stored. */
  created_at: string;
}

export interface AgentUpdated {
  /** The child's session id. */
  agent_id: string;
  status: "queued" | "running" | "completed" | "cancelled" | "failed" | "deleted";
}

export interface Approval {
  approval_id: string;
  session_id: string;
  call_id: string;
  /** `committed` means that the approval is waiting for a decision. */
  status: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled";
  mode: "deferred" | "blocking";
  tool_name: string;
  /** The input that the tool gets if the call is approved. */
  input: Record<string, any>;
  /** The input that the model asked for. Present only if the decision changed it. */
  requested_input?: Record<string, any> | null;
  run_metadata: Record<string, any>;
  /** The model's reason for asking. If the decision has a reason, that reason replaces it. */
  reason: string;
  /** The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a decision. */
  decided_by: string;
  created_at: string;
}

export interface ApprovalList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** At most 1,000 approvals, oldest first. */
  approvals: Array<Approval>;
  has_more: boolean;
}

export interface ApprovalQuery {
  /** Returns only approvals with this status. If absent, returns all approvals. */
  status?: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled" | null;
  /** Returns only approvals after this approval. If absent, starts from the first approval. */
  after_approval_id?: string;
}

export interface Archived {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
  /** In this response only, `session.metadata` also has `archived_at`. */
  archived: boolean;
}

export interface Audio {
  /** The content in base64. */
  data: string;
  /** The audio format, such as `wav` or `mp3`. */
  format: string;
}

export interface AudioBlock {
  type: "audio";
  source: AudioSource;
}

export interface AudioSource {
  /** The audio in base64. Empty if the command set `omit_media`. */
  data: string;
  format: string;
}

export interface Budget {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  account: string;
  /** Whether the account has its own budget or that of `*`. Null if it has neither. */
  source: "account" | "default" | null;
  max_cost_usd: number | null;
  max_tokens: number | null;
  period: "day" | "month" | "total";
  /** In the present period. It is zero for `*`, since each account counts apart. */
  spent: Spending;
  /** By requests in progress. */
  reserved: Spending;
  /** When the next period starts. Null for `total`. */
  resets_at: string | null;
}

export interface BudgetChoice {
  /** `*` is the default for each account that has no budget of its own. */
  account: string;
}

export interface BudgetDeleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  account: string;
  /** False if the account had no budget of its own. */
  deleted: boolean;
}

/** A whole budget. It needs `max_cost_usd`, `max_tokens` or both. */
export interface BudgetSet {
  /** `*` is the default for each account that has no budget of its own. */
  account: string;
  /** If absent, the cost is not capped. */
  max_cost_usd?: number | null;
  /** The maximum total of input and output tokens. If absent, tokens are not capped. */
  max_tokens?: number | null;
  /** Spending counts from the start of the day or the month, in UTC. If absent, all spending counts. */
  period?: "day" | "month" | "total";
}

export interface CallAccepted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  call_id: string;
  /** False if the call already has a result. For a progress report, also false if no executor may run the call. */
  accepted: boolean;
}

export interface CallChoice {
  call_id: string;
}

export interface CallClaim {
  call_id: string;
  /** A new random id for each delivery of the call. Reuse an id only to retry the same claim. */
  claim_id: string;
}

export interface CallClaimed {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  call_id: string;
  /** Run the tool only if this is true. */
  claimed: boolean;
}

export interface CallDetach {
  call_id: string;
  /** Required for a tool with `ack`: the id that the call was claimed with. */
  claim_id?: string | null;
  /** How long to wait for the result, after which the outcome is unknown. If 0 or absent, the call waits until its run ends. */
  timeout_ms?: number;
}

export interface CallDetached {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  call_id: string;
  /** False if the call already has a result. */
  detached: boolean;
}

export interface CallList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** Oldest first. */
  calls: Array<OpenCall>;
  /** Null on the last page. */
  next_cursor: string | null;
  has_more: boolean;
}

export interface CallProgress {
  call_id: string;
  /** Any JSON value. If absent, the command only reports that the call is still running. */
  progress?: any;
}

export interface CallQuery {
  /** Returns only calls in this state. If absent, returns all open calls. */
  state?: "awaiting_approval" | "pending" | "delivered" | "claimed" | "detached" | null;
  /** The `next_cursor` of the previous page. If absent, the list starts from the oldest call. */
  cursor?: string | null;
  /** The maximum number of calls, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

export interface CallResult {
  call_id: string;
  /** Any JSON value. A value that is not a string reaches the model as JSON text. If absent, the result is `null`. */
  result?: any;
  /** If true, the model is told that the call failed. False if absent. */
  is_error?: boolean;
  /** Images in the same format as in `session.send`. */
  images?: Array<string>;
}

export interface CallStatus {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  call_id: string;
  session_id: string;
  tool_name: string;
  state: "awaiting_approval" | "pending" | "delivered" | "claimed" | "detached" | "settled";
  attempt: number;
  result?: string | null;
  is_error?: boolean | null;
  code?: "outcome_unknown" | "not_run" | null;
  shortened?: boolean | null;
  /** A result that arrived after the call had ended as `outcome_unknown`. */
  late_result?: LateResult | null;
}

/** A source of a model's text. A field is absent if the provider does not give it. */
export interface Citation {
  url?: string | null;
  /** The title of the page, or the name of the document or file. */
  title?: string | null;
  /** The passage of the source, cut to 2,000 characters. */
  cited_text?: string | null;
  /** The provider's id of the file. */
  file_id?: string | null;
  /** Where the supported text starts, in Unicode code points. */
  start?: number | null;
  /** Where the supported text ends. The code point at this offset is not part of it. */
  end?: number | null;
}

export interface Closed {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  closed: boolean;
  unloaded: boolean;
  note: string;
}

export interface CommandFrame {
  command: string;
  /** The response repeats this id. If absent, the response's `request_id` is empty. */
  request_id?: string | number | null;
  /** Up to 256 characters, with no control characters. If absent or empty, the command has no session. */
  session_id?: string | number | null;
  /** The command's fields. If absent, the payload is an empty object. */
  payload?: Record<string, any> | null;
  /** An `event_seq` of the session, or 0. If the session was deleted after that event, the command fails with `not_found`, even if the id is in use again. If absent, a command that writes creates the session again. */
  unless_deleted_since?: number | null;
}

export interface Compact {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  summary: string;
  /** The last message to hide. A tool call stays visible if its results do. */
  through_message_id: string;
}

export interface Configure {
  /** The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`. Unchanged if absent. */
  thresholds?: Array<number> | null;
  /** A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns pausing off. Unchanged if absent. */
  pause_at?: number | null;
  /** A paused run resumes automatically after this time. Initially 600000. Unchanged if absent. */
  pause_timeout_ms?: number | null;
  /** With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run. Initially `wait`. Unchanged if absent. */
  on_pause?: "wait" | "summarize" | null;
  /** For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent. */
  keep?: number | null;
  /** The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged if absent. */
  instructions?: string | null;
}

export interface Configured {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  settings: ContextSettings;
}

export interface ContextEdit {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
}

export interface ContextEdited {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  active_context: ActiveContext;
}

export interface ContextOverflow {
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  error: string;
}

export interface ContextRules {
  /** The excluded ranges. Each range is a pair of its first and last message id. */
  exclude_ranges: Array<Array<string>>;
  /** The ranges that were excluded with `results_only`, in the same form. */
  results_only_ranges: Array<Array<string>>;
  trim: Trim;
  /** The last message that the summary of a compaction or an eviction covers. Null if there is no compaction. */
  compacted_through_message_id?: string | null;
  base_seed_ids: Array<string>;
}

export interface ContextSettings {
  thresholds: Array<number>;
  pause_at: number;
  pause_timeout_ms: number;
  on_pause: "wait" | "summarize";
  /** Null means a third of `pause_at`. */
  keep: number | null;
  instructions: string;
}

export interface ContextStats {
  /** The number of messages in history, including hidden messages. */
  message_count: number;
  /** The estimated size of the view and the tool definitions. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
}

export interface ContextUpdated {
  action: string;
  context: ActiveContext;
}

export interface Decided {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  approval_id: string;
  session_id: string;
  call_id: string;
  /** `committed` means that the approval is waiting for a decision. */
  status: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled";
  mode: "deferred" | "blocking";
  tool_name: string;
  /** The input that the tool gets if the call is approved. */
  input: Record<string, any>;
  /** The input that the model asked for. Present only if the decision changed it. */
  requested_input?: Record<string, any> | null;
  run_metadata: Record<string, any>;
  /** The model's reason for asking. If the decision has a reason, that reason replaces it. */
  reason: string;
  /** The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a decision. */
  decided_by: string;
  created_at: string;
  /** False if the approval was already decided or cancelled. The first decision wins. */
  accepted: boolean;
}

export interface Decision {
  approval_id: string;
  approve: boolean;
  /** The reason for the decision, which the model sees. */
  reason?: string;
  /** Replaces the call's whole input, and must fit the tool's schema. The model is told of the change. If absent, the tool gets the input that the model asked for. */
  input?: Record<string, any> | null;
  /** Who decided, in your own terms, such as a user's id. The kernel stores it as `decided_by`, and does not verify it. If absent, the connection's id is stored. */
  actor?: string;
}

export interface DefaultProvider {
  protocol: string;
  base_url: string;
  model: string;
  context_window_tokens: number;
}

export interface Delete {
  /** Must be true, to confirm the delete. */
  permanent?: boolean;
}

export interface Deleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  deleted: boolean;
  permanent: boolean;
}

export interface Document {
  /** `application/pdf`, or a `text/` type with an optional `charset`. */
  media_type: string;
  /** The content in base64. */
  data: string;
  /** The name that the model sees. If absent, the name is `document`. */
  name?: string;
}

export interface DocumentBlock {
  type: "document";
  source: MediaSource;
  name: string;
}

/** What the session's next model call will use. */
export interface EffectiveSettings {
  system_prompt: Setting;
  /** A null value offers all shared tools. */
  shared_tools: Setting;
  toolsets: Setting;
  handoffs: Setting;
  /** By point, the list of the hooks that run, in order. */
  hooks: Record<string, Setting>;
  retention_days: Setting;
  limits: Record<string, Setting>;
  context: Record<string, Setting>;
  /** The fields of `provider.get`. */
  provider: Record<string, Setting>;
}

export interface EventFrame {
  type: "event";
  id: string;
  event_type: string;
  session_id: string;
  /** Empty if the event belongs to no run. */
  run_id: string;
  trace_id: string;
  /** The time in RFC 3339 format, in UTC. */
  timestamp: string;
  /** The event's sequence number. It starts at 1 in each session, only increases, and is never reused. It is 0 in `hook.request`. */
  event_seq: number;
  payload: Record<string, any>;
}

/** The payload of a failed response, and of `run.failed`. */
export interface Failure {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** Says what went wrong and how to fix it. */
  error: string;
  code: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted" | "blocked" | "hook_unavailable";
  /** The component that failed, such as `kernel`, `provider` or `storage`. */
  source: string;
  stage: string;
  /** Whether the same command may succeed later. If there is a `run_id`: whether `session.retry` may succeed. */
  retryable: boolean;
  /** Present only if a run had started. */
  run_id?: string | null;
  /** Present only if a run had started. */
  usage?: Usage | null;
  /** The tokens that the run's child agents had used when the run ended. Absent if they had used none. */
  children_usage?: Usage | null;
}

export interface FeedItem {
  /** The type of the session's event. */
  type: "run.completed" | "run.cancelled" | "run.failed" | "run.paused" | "approval.updated" | "tool.call.detached";
  /** Store this once the item is handled, to continue after it. */
  cursor: string;
  time: string;
  /** Null once the session has been deleted. */
  session_id: string | null;
  /** Null for a deferred approval that changed while the session had no run. */
  run_id: string | null;
  /** Present for a call or an approval. */
  call_id?: string | null;
  /** Present for an approval. */
  approval_id?: string | null;
  /** Present for an approval: its status at that time. */
  status?: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled" | null;
}

export interface FeedPage {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  items: Array<FeedItem>;
  next_cursor: string;
  has_more: boolean;
}

export interface FeedQuery {
  /** The `next_cursor` of an earlier response, an item's `cursor`, or `now` to skip all items so far. If absent, the feed starts from the oldest item that is kept. */
  cursor?: string | null;
  /** How long to wait if there is no item yet, capped at 60,000. If absent, the response comes at once. */
  wait_ms?: number;
  /** The maximum number of items, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

export interface ForcedTool {
  name: string;
}

export interface Fork {
  /** The session to copy. It may be absent if `run_id` is given. */
  source_session_id?: string | number;
  new_session_id: string | number;
  /** The last message to copy. If absent, the whole history is copied. */
  through_message_id?: string | null;
  /** With `step`: copies the session as it was just before that step, with that step's prompt, tools, seeds and provider. If absent, the session is copied as it is now. */
  run_id?: string | null;
  /** The step's number in `run.steps`. Required with `run_id`. */
  step?: number | null;
  /** If true, deleting the source also deletes the fork, and `tool.call.list` and `approval.list` include the fork only when given its `session_id`. If absent, the fork is independent of its source. */
  temporary?: boolean;
}

export interface Forked {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  source_session_id: string;
  new_session_id: string;
  session: Session;
  forked: boolean;
}

/** The payload of the first frame, which is a response with the request id `hello`. */
export interface Hello {
  connection_id: string;
  server_version: string;
  commands: Array<string>;
  protocol_version: number;
  /** The kernel's settings whose names begin with `max_`. */
  limits: Record<string, number>;
  /** Empty for an end user. */
  tenant: string;
  role: "observer" | "client" | "admin" | "user";
}

export interface HookAnswered {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  hook_id: string;
  /** False if this connection has no such request, or if the kernel is known to have stopped waiting. */
  accepted: boolean;
}

export interface HookRegister {
  name: string;
  /** How long the kernel waits for each answer. If absent, 10 seconds. */
  timeout_ms?: number;
}

export interface HookRegistered {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  registered: string;
}

export interface HookRequest {
  hook_id: string;
  name: string;
  point: "input" | "tool_result" | "output";
  text: string;
  /** Present for `tool_result`. */
  tool_name?: string | null;
  run_metadata: Record<string, any>;
  session_metadata: Record<string, any>;
  /** The kernel waits this long for `hook.result`. */
  timeout_ms: number;
}

export interface HookResult {
  hook_id: string;
  action: "allow" | "replace" | "block";
  /** The text to use instead. It is required for `replace`, and refused for the other actions. */
  text?: string | null;
  /** For `block`: why. It is stored, and shown to the sender or the model, so it must not quote the text. */
  reason?: string;
}

export interface HookUnregister {
  name: string;
}

export interface HookUnregistered {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  unregistered: string;
}

/** The name of the hook for each point. In a session, an empty string turns the agent's hook off. */
export interface Hooks {
  /** Screens sends, steers, inserts, scheduled messages, text documents, the reasons of approvals, results that an end user sends, and what a parent agent tells its child. */
  input?: string | null;
  /** Screens the result of every tool call. */
  tool_result?: string | null;
  /** Screens the text of each step. The text is then not streamed, and thinking is dropped. */
  output?: string | null;
}

export interface ImageBlock {
  type: "image";
  source: MediaSource;
}

export interface Insert {
  role: "user" | "assistant";
  content: string;
  /** Repeating this key in the session inserts no second message. If absent, every command inserts a message. */
  idempotency_key?: string | null;
}

export interface Inserted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  message_id: string;
  session_id: string;
  role: "user" | "assistant";
}

export interface LateResult {
  result: string;
  is_error: boolean;
}

export interface Limits {
  /** The maximum number of model calls in a run and its child agents. If absent, the session's limit applies, or else 200. */
  max_steps?: number | null;
  /** The maximum total of input and output tokens in a run and its child agents. If absent, the session's limit applies, or else there is no limit. */
  max_total_tokens?: number | null;
  /** The maximum cost of a run and its child agents. If absent, the session's limit applies, or else there is no limit. A retry inherits the original run's. */
  max_cost_usd?: number | null;
  /** The maximum time from the start of a run. If absent, the session's limit applies, or else there is no limit. */
  max_duration_ms?: number | null;
}

export interface ListedModel {
  id: string;
  /** Null if the provider does not report it. The same applies to the `supports_` fields. */
  context_window_tokens: number | null;
  supports_image: boolean | null;
  supports_audio: boolean | null;
  supports_documents: boolean | null;
  supports_video: boolean | null;
}

export interface ListedProfile {
  name: string;
  protocol: "openai" | "claude" | "ollama" | "openai_responses";
  base_url: string;
  model: string;
  /** True if the profile is built in and the config file does not define it. */
  builtin: boolean;
  has_key: boolean;
}

export interface MediaOption {
  /** If true, media blocks are returned with empty `data`. */
  omit_media?: boolean;
}

export interface MediaSource {
  type: "base64";
  media_type: string;
  /** The media in base64. Empty if the command set `omit_media`. */
  data: string;
}

export interface Message {
  message_id: string;
  session_id: string;
  run_id: string;
  role: "user" | "assistant";
  kind: "normal" | "tool_result";
  content: Array<TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock>;
  token_estimate: number;
  created_at: string;
  metadata: Record<string, any>;
  /** The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would fill the frame. */
  text: string;
  /** Whether the message is hidden from the model. */
  hidden: boolean;
  /** True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent. */
  excluded?: boolean | null;
}

export interface MessageAdded {
  message_id: string;
  role: "user" | "assistant";
  content: string;
  image_count: number;
  audio_count: number;
  /** Present only for an inserted message. */
  session_id?: string | null;
  /** True if a schedule or the decision of an approval wrote the message. Absent otherwise. */
  automatic?: boolean | null;
}

export interface MessagePage {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  page: number;
  limit: number;
  order: "asc" | "desc";
  total: number;
  pages: number;
  messages: Array<Message>;
  /** True if the page was cut short to fit in a frame. */
  has_more: boolean;
}

export interface MessageQuery {
  /** If true, media blocks are returned with empty `data`. */
  omit_media?: boolean;
  /** The page number, starting at 0. */
  page?: number;
  /** The number of messages on a page, capped at 200. If absent, the limit is 50. */
  limit?: number;
  /** If absent, the oldest message comes first. */
  order?: "asc" | "desc";
  /** Returns only messages whose `text` contains this string, ignoring case. If absent, returns all messages. */
  query?: string;
  /** Returns only messages with this role. Tool results have the role `user`. If absent, returns both roles. */
  role?: "user" | "assistant" | null;
  /** Returns only this run's messages. If absent, returns the messages of all runs, and inserted messages. */
  run_id?: string | null;
  /** Returns only messages after this message. If absent, starts from the first message. */
  after_message_id?: string | null;
}

export interface MessageRedacted {
  message_id: string;
}

export interface ModelCompleted {
  content: string;
  /** The sources of `content`, with offsets in that text. Absent if there are none. */
  citations?: Array<Citation> | null;
  /** Why the model or its provider declined to answer. Absent if neither did. */
  refusal?: string | null;
}

export interface ModelDelta {
  delta: string;
  event_type: "text" | "thinking";
}

export interface ModelList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  models: Array<ListedModel>;
  /** The profiles that the caller may choose. */
  profiles: Array<ListedProfile>;
  /** Explains why `models` is empty, if the command named no profile and the provider could not be queried. */
  models_error?: string | null;
}

export interface ModelStep {
  step: number;
  message_id: string;
  provider: string;
  model: string;
  stop_reason: string;
  usage: Usage;
  first_token_ms: number;
  duration_ms: number;
  /** True if the answer does not match `output_schema`. Discard the step's deltas in that case. Absent otherwise. */
  rejected?: boolean | null;
  /** The sources of the step's text, with offsets in that text. Absent if there are none. */
  citations?: Array<Citation> | null;
  /** Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`. */
  refusal?: string | null;
}

/** The command takes no payload. */
export interface NoParams {
}

export interface OpenCall {
  call_id: string;
  session_id: string;
  run_id: string;
  tool_name: string;
  state: "awaiting_approval" | "pending" | "delivered" | "claimed" | "detached";
  input: Record<string, any>;
  attempt: number;
  created_at: string;
  /** True if the tool is `external`, and the call needs no further approval. Absent otherwise. */
  external?: boolean | null;
}

export interface PendingTool {
  call_id: string;
  tool_name: string;
}

export interface Preview {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  active_context: ActiveContext;
  stats: ContextStats;
  counts: PreviewCounts;
  /** A breakdown of `estimated_tokens`. */
  tokens: TokenParts;
  settings: ContextSettings;
  messages: Array<Message>;
  seeds: Array<Seed>;
  /** The view as human-readable text, with long lines shortened. */
  preview: string;
  has_more: boolean;
  /** The provider's request body, if the command set `request`. Only an operator sees the fields from `extra_body`. */
  request?: Record<string, any> | null;
  /** Present for a past step: whether the rebuilt request has the checksum that was stored when it was sent. */
  exact?: boolean | null;
  /** Present for a past step: its `tool_choice` and any `output_schema`, as `session.send` takes them. */
  run_options?: Record<string, any> | null;
}

export interface PreviewCounts {
  all_messages: number;
  /** The number of messages that the rules do not hide. */
  active_messages: number;
  /** The number of enabled seeds plus the number of messages that the model gets. */
  model_input_messages: number;
  seeds: number;
}

export interface PreviewQuery {
  /** With `step`: shows what the model was sent in that step. The frame then needs no `session_id`. If absent, shows what the model would be sent now. */
  run_id?: string | null;
  /** The step's number in `run.steps`. Required with `run_id`. */
  step?: number | null;
  /** The attempt's number in `run.steps`. If absent, shows the step's last attempt. */
  attempt?: number | null;
  /** If true, the response includes the request body that the provider would get. */
  request?: boolean;
  /** If true, media blocks are returned with empty `data`. */
  omit_media?: boolean;
}

export interface Prompt {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  system_prompt: string;
  is_session_override: boolean;
}

export interface PromptSet {
  /** An empty string means no system prompt. It does not restore the default prompt. */
  system_prompt: string;
}

export interface PromptUpdated {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  system_prompt: string;
  is_session_override: boolean;
  updated: boolean;
}

/** The settings that the session's next model call will use. */
export interface Provider {
  /** Null for the default provider. */
  profile: string | null;
  protocol: "openai" | "claude" | "ollama" | "openai_responses";
  base_url: string;
  /** A mask in place of the key. Empty if no key is sent to the provider. */
  api_key: string;
  model: string;
  max_tokens: number | null;
  temperature: number | null;
  supports_image: boolean;
  supports_audio: boolean;
  supports_documents: boolean;
  supports_video: boolean;
  context_window_tokens: number;
  thinking: boolean | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | number | null;
  tools_mode: "standard" | "text_match";
  fallbacks: Array<string>;
  /** Empty unless the caller is an operator. */
  extra_body: Record<string, any>;
  /** Empty unless the caller is an operator. */
  provider_tools: Array<Record<string, any>>;
}

/** The fields of `provider.update`, for an agent or for one run. */
export interface ProviderChoice {
  /** A configured or built-in profile, or `default`. Changing it drops the session's other provider settings. */
  profile?: string | null;
  /** The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used. */
  protocol?: "openai" | "claude" | "ollama" | "openai_responses" | "anthropic" | "" | null;
  /** A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not sent to the new origin. */
  base_url?: string | null;
  /** The key is sent only to the origin that it was set for. Sending the mask back changes nothing. */
  api_key?: string | null;
  /** The model's name. If never set, the profile's model is used. */
  model?: string | null;
  /** The maximum output of one model call. If never set, the provider's default applies, or for `claude` the kernel's default. */
  max_tokens?: number | null;
  /** If never set, no temperature is sent to the provider. */
  temperature?: number | null;
  /** Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for most profiles. */
  supports_image?: boolean | null;
  /** Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles. */
  supports_audio?: boolean | null;
  /** Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's value, or else `supports_image`. */
  supports_documents?: boolean | null;
  /** Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles. */
  supports_video?: boolean | null;
  /** The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's own size when it can find that size. */
  context_window_tokens?: number | null;
  /** True, false, a level of effort, or a budget in tokens. If never set, the model's default applies. */
  thinking?: boolean | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | number | null;
  /** Use `text_match` for models with no native tool calling. If never set, the mode is `standard`. */
  tools_mode?: "standard" | "text_match" | null;
  /** Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used. */
  fallbacks?: Array<string> | null;
  /** Fields to merge into each request body. A null removes a field. If never set, the profile's value is used. */
  extra_body?: Record<string, any> | null;
  /** Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may set them. If never set, the profile's value is used. */
  provider_tools?: Array<Record<string, any>> | null;
  /** The session's own values to drop, before other fields are applied. The key stays unless the origin changes. */
  unset?: Array<"protocol" | "base_url" | "model" | "max_tokens" | "temperature" | "supports_image" | "supports_audio" | "supports_documents" | "supports_video" | "context_window_tokens" | "thinking" | "tools_mode" | "fallbacks" | "extra_body" | "provider_tools">;
  /** If true, the session's provider settings are dropped before the other fields are applied. */
  reset?: boolean;
}

export interface ProviderInfo {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  /** Whether the session has provider settings of its own. */
  is_override: boolean;
  provider: Provider;
}

/** Asks a provider which models it serves. */
export interface ProviderModels {
  /** The profile to ask. If absent, asks the session's provider, or the default provider if there is no session. */
  profile?: string | null;
}

/** Changes one session's provider. A field that is absent keeps its value. */
export interface ProviderUpdate {
  /** A configured or built-in profile, or `default`. Changing it drops the session's other provider settings. */
  profile?: string | null;
  /** The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used. */
  protocol?: "openai" | "claude" | "ollama" | "openai_responses" | "anthropic" | "" | null;
  /** A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not sent to the new origin. */
  base_url?: string | null;
  /** The key is sent only to the origin that it was set for. Sending the mask back changes nothing. */
  api_key?: string | null;
  /** The model's name. If never set, the profile's model is used. */
  model?: string | null;
  /** The maximum output of one model call. If never set, the provider's default applies, or for `claude` the kernel's default. */
  max_tokens?: number | null;
  /** If never set, no temperature is sent to the provider. */
  temperature?: number | null;
  /** Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for most profiles. */
  supports_image?: boolean | null;
  /** Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles. */
  supports_audio?: boolean | null;
  /** Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's value, or else `supports_image`. */
  supports_documents?: boolean | null;
  /** Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles. */
  supports_video?: boolean | null;
  /** The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's own size when it can find that size. */
  context_window_tokens?: number | null;
  /** True, false, a level of effort, or a budget in tokens. If never set, the model's default applies. */
  thinking?: boolean | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | number | null;
  /** Use `text_match` for models with no native tool calling. If never set, the mode is `standard`. */
  tools_mode?: "standard" | "text_match" | null;
  /** Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used. */
  fallbacks?: Array<string> | null;
  /** Fields to merge into each request body. A null removes a field. If never set, the profile's value is used. */
  extra_body?: Record<string, any> | null;
  /** Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may set them. If never set, the profile's value is used. */
  provider_tools?: Array<Record<string, any>> | null;
  /** The session's own values to drop, before other fields are applied. The key stays unless the origin changes. */
  unset?: Array<"protocol" | "base_url" | "model" | "max_tokens" | "temperature" | "supports_image" | "supports_audio" | "supports_documents" | "supports_video" | "context_window_tokens" | "thinking" | "tools_mode" | "fallbacks" | "extra_body" | "provider_tools">;
  /** If true, the session's provider settings are dropped before the other fields are applied. */
  reset?: boolean;
}

export interface ProviderUpdated {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  provider: Provider;
}

export interface Pull {
  /** Returns only events after this sequence number. If absent, starts from the first event. */
  since_seq?: number;
  /** The maximum number of events. If absent, returns as many as fit in a frame. */
  limit?: number | null;
}

export interface Pulled {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  since_seq: number;
  current_seq: number;
  count: number;
  events: Array<EventFrame>;
  has_more: boolean;
}

/** At least one filter must be non-empty, and a session must match all. */
export interface Purge {
  /** Matches a session's own account, and not that of a single run. */
  account?: string | null;
  /** Matches if the session's metadata has all of these keys with equal values. */
  metadata?: Record<string, any>;
  /** Must be true. */
  permanent?: boolean;
}

export interface Purged {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** The sessions that matched. Their child agents are deleted too, even if those do not match. */
  deleted_count: number;
  /** The schedules that matched. The schedules of the deleted sessions are deleted too. */
  deleted_schedule_count: number;
}

export interface QueuedRun {
  run_id: string;
  created_at: string;
}

export interface RangeEdit {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  start_message_id: string;
  /** The last message of the range. If absent, the range is only the start message. */
  end_message_id?: string | null;
  /** If true, applies only to tool output and media, which a short note replaces while they are excluded. If absent, applies to whole messages. */
  results_only?: boolean;
  /** For `context.exclude` of whole messages: parts of the range that are shown instead, even if they were excluded. Each is a pair of its first and last message id. Tool output that `results_only` excluded stays excluded. */
  except_ranges?: Array<Array<string>>;
}

export interface RecentMessage {
  message_id: string;
  session_id: string;
  run_id: string;
  role: "user" | "assistant";
  kind: "normal" | "tool_result";
  content: Array<TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock>;
  token_estimate: number;
  created_at: string;
  metadata: Record<string, any>;
  /** The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would fill the frame. */
  text: string;
  /** Whether the message is hidden from the model. */
  hidden: boolean;
  /** True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent. */
  excluded?: boolean | null;
  has_tool_use: boolean;
  has_tool_result: boolean;
}

export interface Redact {
  message_id: string;
}

export interface Redacted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  message_id: string;
  /** Whether the session's summary covered the message. The messages that it replaced are then visible again. */
  summary_dropped: boolean;
}

export interface ResponseFrame {
  type: "response";
  request_id: string | number;
  success: boolean;
  payload: Record<string, any>;
}

export interface Retry {
  /** How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10. */
  max_repeated_tool_calls?: number;
  /** If false, the response comes as soon as the input is stored. If absent, it comes when the run ends. */
  wait?: boolean;
  /** Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run. */
  idempotency_key?: string | null;
  /** When the run starts, this message and all later messages are hidden. If absent, nothing is hidden. */
  from_message_id?: string | null;
  /** A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply. */
  limits?: Limits | null;
  /** Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays. */
  account?: string | null;
  /** Provider settings for this run only, over those of the session and its agent. A retry inherits them. */
  provider?: ProviderChoice | null;
  /** Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's. */
  shared_tools?: Array<string> | null;
  /** External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them. */
  tools?: Array<RunTool>;
  /** `required` and `{name}` apply only to the first step. If absent, the model chooses. */
  tool_choice?: "auto" | "none" | "required" | ForcedTool;
  /** A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema. */
  output_schema?: Record<string, any> | null;
  /** When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority. */
  priority?: number;
  /** Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it. */
  metadata?: Record<string, any>;
  /** The W3C trace context. If absent or malformed, the run starts a new trace. */
  traceparent?: string | null;
  /** What to do if the session has an unfinished run. If absent, the command fails with `session_busy`. */
  if_busy?: "reject" | "interrupt";
}

export interface Revert {
  /** One of the 20 versions before the present one. */
  version: number;
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
}

export interface RunCancelled {
  reason: string;
  partial_content: string;
  preserved: boolean;
  duration_ms: number;
  usage: Usage;
  /** The tokens that the run's child agents had used when the run ended. Absent if they had used none. */
  children_usage?: Usage | null;
}

export interface RunCancelling {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  status: "cancelling" | "not_found";
  session_id: string;
  run_id: string;
  cancelled: boolean;
}

export interface RunChoice {
  /** If absent, the command applies to the session's active run. */
  run_id?: string | null;
}

export interface RunCompleted {
  status: "completed";
  input_tokens: number;
  output_tokens: number;
  total_tokens: number;
  tool_calls_made: number;
  duration_ms: number;
  usage: Usage;
  /** The tokens that the run's child agents had used when the run ended. Absent if they had used none. */
  children_usage?: Usage | null;
}

export interface RunDetails {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  status: "queued" | "running" | "completed" | "cancelled" | "failed";
  /** The final answer, or a cancelled run's partial text. */
  content: string;
  partial_preserved: boolean;
  usage: Usage;
  /** The tokens that the run's child agents had used when the run ended. Absent if they had used none. */
  children_usage?: Usage | null;
  /** The number of model calls that returned a reply. */
  traces: number;
  tool_calls_made: number;
  /** Why the model last stopped, such as `end_turn` or `max_tokens`. */
  stop_reason: string | null;
  /** The sources of `content`, with offsets in that text. Absent if there are none. */
  citations?: Array<Citation> | null;
  /** Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`. */
  refusal?: string | null;
  /** The parsed answer. Present if the run has an `output_schema`. */
  output?: any;
  /** The agent that the run started with, or was last handed to. Absent or null if it has none so far. */
  agent?: string | null;
  agent_version?: number | null;
  /** Present only in the response to `session.retry`. */
  retried?: boolean | null;
  metadata: Record<string, any>;
  account: string;
  /** What the run is doing. Null unless its status is `running`. In the phase `budget`, it waits for other requests under the same cap to end. */
  phase: "model" | "budget" | "waiting" | "paused" | null;
  /** All the run's events come after this sequence number. */
  since_seq: number;
  usage_by_model: Record<string, Usage>;
  created_at: string;
  finished_at: string | null;
  duration_ms: number;
  /** Present if the run failed. */
  error?: string | null;
  /** Present if the run failed. */
  code?: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted" | "blocked" | "hook_unavailable" | null;
  /** Present if the run failed. */
  retryable?: boolean | null;
}

export interface RunList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  runs: Array<RunDetails>;
  /** Always present, so that a job can store the cursor and continue from it later. */
  next_cursor: string;
  has_more: boolean;
}

export interface RunListQuery {
  /** The `next_cursor` of an earlier response. If absent, the list starts from the first run. */
  cursor?: string | null;
  /** The maximum number of runs, capped at 1,000. If absent, the limit is 100. */
  limit?: number;
}

export interface RunPaused {
  reason: "context_threshold" | "context_overflow";
}

export interface RunQuery {
  run_id: string;
  /** If true, the response comes when the run ends. If absent, it comes immediately. */
  wait?: boolean;
}

export interface RunQueued {
  /** The run's position in the queue, starting at 1. */
  position: number;
}

export interface RunReport {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  status: "queued" | "running" | "completed" | "cancelled" | "failed";
  /** The final answer, or a cancelled run's partial text. */
  content: string;
  partial_preserved: boolean;
  usage: Usage;
  /** The tokens that the run's child agents had used when the run ended. Absent if they had used none. */
  children_usage?: Usage | null;
  /** The number of model calls that returned a reply. */
  traces: number;
  tool_calls_made: number;
  /** Why the model last stopped, such as `end_turn` or `max_tokens`. */
  stop_reason: string | null;
  /** The sources of `content`, with offsets in that text. Absent if there are none. */
  citations?: Array<Citation> | null;
  /** Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`. */
  refusal?: string | null;
  /** The parsed answer. Present if the run has an `output_schema`. */
  output?: any;
  /** The agent that the run started with, or was last handed to. Absent or null if it has none so far. */
  agent?: string | null;
  agent_version?: number | null;
  /** Present only in the response to `session.retry`. */
  retried?: boolean | null;
}

export interface RunResumed {
  reason: "requested" | "timeout" | "restart";
}

export interface RunResuming {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  resumed: boolean;
}

export interface RunRetrying {
  source: string;
  /** `output_schema` if the model is asked to repair its answer. The rejected answer's `model.step` follows. `thinking` if streamed text turned out to be thinking, or the reverse. The same reply is then sent again, corrected, and the model is not called again. */
  stage: string;
  attempt: number;
  next_attempt: number;
  max_retries: number;
  max_attempts: number;
  delay_ms: number;
  error: string;
  retryable: boolean;
  /** The model of the next attempt. */
  model: string;
}

export interface RunStarted {
  provider: string;
  model: string;
  /** Absent if the run has no account. */
  account?: string | null;
  /** Absent if the run has no agent. */
  agent?: string | null;
  agent_version?: number | null;
}

export interface RunTool {
  name: string;
  /** Tells the model what the tool is for. Empty if absent. */
  description?: string;
  /** The JSON Schema of the tool's input. If absent, the tool accepts any object. */
  parameters?: Record<string, any> | null;
  /** If true, running a call twice is harmless, so every claim of a call is granted. */
  idempotent?: boolean;
}

export interface RunWarning {
  code: "parameter_changed" | "media_refused" | "thinking_dropped" | "no_answer" | "summary_failed";
  /** The same text as in the run's `warnings`. */
  message: string;
  model: string;
  /** For `parameter_changed`: the setting or option that was changed or left out, such as `temperature`. */
  parameter?: string | null;
  /** For `media_refused`: the message that holds the media. */
  message_id?: string | null;
}

export interface RunningSessions {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  running_session_count: number;
  running_run_count: number;
  sessions: Array<string>;
  runs: Array<ActiveRun>;
}

export interface Schedule {
  name: string;
  /** Changes with the fields of `schedule.put`, and not when the schedule fires. */
  version: string;
  message: string;
  session_id: string | null;
  agent: string | null;
  at: string | null;
  cron: string | null;
  timezone: string | null;
  account: string | null;
  metadata: Record<string, any>;
  /** Null once an `at` schedule has fired. It is in the past while a message is refused as retryable. */
  next_at: string | null;
  last_fired_at: string | null;
  last_run_id: string | null;
  /** Null if the last run has been deleted. */
  last_session_id: string | null;
  /** Why the last message was refused, or why the last run failed. */
  last_error: ScheduleError | null;
}

export interface ScheduleChoice {
  name: string;
}

export interface ScheduleDeleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  name: string;
  /** False if there was no such schedule. */
  deleted: boolean;
}

export interface ScheduleError {
  code: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted" | "blocked" | "hook_unavailable";
  error: string;
  time: string;
}

export interface ScheduleList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** Sorted by name. */
  schedules: Array<Schedule>;
  /** Null on the last page. */
  next_cursor: string | null;
  has_more: boolean;
}

/** A whole schedule. If its timing is unchanged, it keeps its next time, so a repeat fires nothing again. */
export interface SchedulePut {
  name: string;
  message: string;
  /** The session in which the message is queued. Give this or `agent`. */
  session_id?: string | number | null;
  /** Each message goes to a new session of this agent. */
  agent?: string | null;
  /** One time, in RFC 3339. A time in the past fires at once. Give this or `cron`. */
  at?: string | null;
  /** A cron expression of five fields, or of six if the first is the second. */
  cron?: string | null;
  /** An IANA name such as `Europe/Paris`, for `cron`, or for an `at` that has no offset. If absent, `cron` is in UTC. */
  timezone?: string | null;
  /** Who pays, as in `session.send`. If absent, the session's account pays. */
  account?: string | null;
  /** The metadata of each run, and of each new session of `agent`. */
  metadata?: Record<string, any>;
  /** The command fails with `conflict` unless the schedule has this version, or this is an empty string and there is no such schedule. It also succeeds if the schedule already has this content. If absent, the version is not checked. */
  expected_version?: string | null;
}

export interface ScheduleQuery {
  /** The `next_cursor` of the previous page. If absent, the list starts from the first name. */
  cursor?: string | null;
  /** The maximum number of schedules, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

export interface ScheduleStored {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  name: string;
  /** Changes with the fields of `schedule.put`, and not when the schedule fires. */
  version: string;
  message: string;
  session_id: string | null;
  agent: string | null;
  at: string | null;
  cron: string | null;
  timezone: string | null;
  account: string | null;
  metadata: Record<string, any>;
  /** Null once an `at` schedule has fired. It is in the past while a message is refused as retryable. */
  next_at: string | null;
  last_fired_at: string | null;
  last_run_id: string | null;
  /** Null if the last run has been deleted. */
  last_session_id: string | null;
  /** Why the last message was refused, or why the last run failed. */
  last_error: ScheduleError | null;
}

export interface Seed {
  seed_id: string;
  session_id: string;
  kind: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin";
  content: string;
  enabled: boolean;
  priority: number;
  position: "start" | "end";
}

export interface SeedAdd {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  content: string;
  /** The seed's kind. If absent or unknown, the kind is `system_memory`. */
  kind?: string;
  /** If false, the seed is stored but the model does not see it. If absent, the seed is enabled. */
  enabled?: boolean;
  /** The model sees seeds with a lower priority first. If absent, the priority is 0. */
  priority?: number;
  /** `end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If absent, the seed follows the system prompt. */
  position?: "start" | "end";
  /** Repeating this key in the session adds no second seed. If absent, every command adds a seed. */
  idempotency_key?: string | null;
}

export interface SeedChanged {
  seed: Seed;
}

export interface SeedClear {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  /** Deletes only seeds of this kind. If absent, deletes all seeds. */
  kind?: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin" | null;
}

export interface SeedDelete {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  seed_id: string;
}

export interface SeedDeleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  seed_id: string;
  removed: Seed;
}

export interface SeedRemoved {
  seed_id: string;
}

export interface SeedSet {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  content: string;
  /** All seeds of this kind are replaced. If absent, the kind is `system_memory`. */
  kind?: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin";
  /** If false, the seed is stored but the model does not see it. If absent, the seed is enabled. */
  enabled?: boolean;
  /** The model sees seeds with a lower priority first. If absent, the priority is 0. */
  priority?: number;
  /** `end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If absent, the seed follows the system prompt. */
  position?: "start" | "end";
  /** The id of the new seed. If absent, the kernel generates an id. */
  seed_id?: string | null;
}

export interface SeedStored {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  seed: Seed;
}

export interface SeedsCleared {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  kind: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin" | null;
  removed: Array<Seed>;
}

export interface SeedsRemoved {
  kind: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin" | null;
  removed_count: number;
}

export interface Send {
  /** How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10. */
  max_repeated_tool_calls?: number;
  /** If false, the response comes as soon as the input is stored. If absent, it comes when the run ends. */
  wait?: boolean;
  /** Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run. */
  idempotency_key?: string | null;
  /** When the run starts, this message and all later messages are hidden. If absent, nothing is hidden. */
  from_message_id?: string | null;
  /** A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply. */
  limits?: Limits | null;
  /** Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays. */
  account?: string | null;
  /** Provider settings for this run only, over those of the session and its agent. A retry inherits them. */
  provider?: ProviderChoice | null;
  /** Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's. */
  shared_tools?: Array<string> | null;
  /** External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them. */
  tools?: Array<RunTool>;
  /** `required` and `{name}` apply only to the first step. If absent, the model chooses. */
  tool_choice?: "auto" | "none" | "required" | ForcedTool;
  /** A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema. */
  output_schema?: Record<string, any> | null;
  /** When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority. */
  priority?: number;
  /** Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it. */
  metadata?: Record<string, any>;
  /** The W3C trace context. If absent or malformed, the run starts a new trace. */
  traceparent?: string | null;
  /** The user's text. It may be empty only if the command includes media. */
  message?: string;
  /** Each image is a data URL or plain base64. The type of plain base64 is detected from its bytes. */
  images?: Array<string>;
  audio?: Array<Audio>;
  /** Each video is a data URL or plain base64 of an MP4, QuickTime, WebM or MPEG file. */
  videos?: Array<string>;
  documents?: Array<Document>;
  /** Your own id for the message, which is stored in its `metadata`. If absent, none is stored. */
  client_message_id?: string | null;
  /** Sets the session's agent as `session.update` does, in this command's own commit. Unchanged if absent. */
  agent?: string | null;
  /** Pins the session to this version of `agent`. If absent, the session follows the newest version. */
  agent_version?: number | null;
  /** What to do if the session has an unfinished run. If absent, the command fails with `session_busy`. */
  if_busy?: "reject" | "queue" | "interrupt" | "steer";
}

export interface Session {
  session_id: string;
  type: "chat";
  title: string;
  status: "active" | "closed" | "archived";
  created_at: string;
  updated_at: string;
  session_type: "chat";
  active_context_id: string;
  metadata: Record<string, any>;
  /** The session's agent. Absent if it has none. */
  agent?: string | null;
}

export interface SessionArchived {
  session_id: string;
  archived_at?: string | null;
}

export interface SessionBrief {
  session_id: string;
  type: "chat";
  title: string;
  status: "active" | "closed" | "archived";
  created_at: string;
  updated_at: string;
}

export interface SessionChanged {
  session_id: string;
}

export interface SessionClosed {
  session_id: string;
  reason?: "closed" | null;
}

export interface SessionContext {
  /** The number of messages in history, including hidden messages. */
  message_count: number;
  /** The estimated size of the view and the tool definitions. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  seed_count: number;
}

export interface SessionCreated {
  session_id: string;
  forked_from?: string | null;
  /** True if the session was created because a command used its id. False for a fork or an import. */
  auto_created?: boolean | null;
}

export interface SessionDeleted {
  session_id: string;
  permanent?: boolean | null;
}

export interface SessionInfo {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  /** Null if the session is unknown. */
  session: SessionBrief | null;
  context: SessionContext;
  provider_override: boolean;
  system_prompt_override: boolean;
  tool_count: number;
  usage: Usage;
  account: string;
  metadata: Record<string, any>;
  toolsets: Array<string>;
  parent_session_id: string | null;
  /** The session's agent, or null. */
  agent: string | null;
  /** The version that a new run would use. Null if there is no agent, or if it was deleted. */
  agent_version: number | null;
  agent_pinned: boolean;
  /** The agent that a client last chose, if a hand-off has replaced it. */
  handed_off_from: string | null;
  settings: EffectiveSettings;
}

export interface SessionPage {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  page: number;
  limit: number;
  total: number;
  pages: number;
  sessions: Array<SessionSummary>;
  /** True if the page was cut short to fit in a frame. */
  has_more: boolean;
}

export interface SessionQuery {
  /** The page number, starting at 0. */
  page?: number;
  /** The number of sessions on a page, capped at 100. If absent, the limit is 20. */
  limit?: number;
  /** Returns only sessions with this status. An unknown status matches no session, and causes a warning. If absent, returns all sessions that are not archived. */
  status?: "active" | "closed" | "archived" | null;
  /** Returns only sessions whose metadata has these keys with exactly these values. If absent, returns all sessions. */
  metadata?: Record<string, any>;
  /** Returns only the child agents of this session. If absent, returns all sessions. */
  parent_session_id?: string | null;
  /** Returns only sessions whose id or title contains this string, ignoring case. If absent, returns all sessions. */
  query?: string;
  /** If true, `query` also matches the text of any message or tool result. This reads all of the tenant's messages. False if absent. */
  search_messages?: boolean;
  /** Returns only sessions that follow this agent now. If absent, returns all sessions. */
  agent?: string;
  /** Returns only sessions of this account. If absent, returns all sessions. */
  account?: string;
  /** If true, returns only sessions in which any run has failed. False if absent. */
  has_failed_run?: boolean;
}

export interface SessionResult {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
}

export interface SessionSize {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** The number of messages in history, including hidden messages. */
  message_count: number;
  /** The estimated size of the view and the tool definitions. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  session_id: string;
}

export interface SessionState {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  active_run: ActiveRun | null;
  pending_tools: Array<PendingTool>;
  /** Up to 30 messages, newest first. */
  recent_messages: Array<RecentMessage>;
  context: ContextStats;
  seed_count: number;
  current_seq: number;
  /** The text that the current model call had streamed at exactly `current_seq`. */
  partial_text: string;
  queued_runs: Array<QueuedRun>;
  /** Steers and queued messages, which are not in history yet, as far as they fit in the frame. Absent if none. */
  unread_messages?: Array<UnreadMessage> | null;
  has_more: boolean;
}

export interface SessionSummary {
  session_id: string;
  type: "chat";
  title: string;
  status: "active" | "closed" | "archived";
  created_at: string;
  updated_at: string;
  /** The start of the first user message, on one line. Empty if the session has a `title`. */
  default_title: string;
  message_count: number;
  estimated_tokens: number;
  provider_override: boolean;
  system_prompt_override: boolean;
  /** The start of the last message. */
  summary: string;
  metadata: Record<string, any>;
  forked_from: string | null;
  parent_session_id: string | null;
  agent: string | null;
}

export interface SessionUpdated {
  session_id: string;
  session: Session;
}

export interface Setting {
  value: any;
  /** Who set the value. A profile's values count for the layer that named it. `tenant` covers all defaults. */
  source: "run" | "session" | "agent" | "tenant";
}

/** The part of a long result that the model is given. */
export interface ShownPart {
  /** The number of characters from the start. */
  start: number;
  /** The number of characters from the end. */
  end: number;
}

export interface Spending {
  tokens: number;
  /** Leaves out requests whose price is unknown. */
  cost_usd: number;
}

export interface Stats {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_count: number;
  tool_count: number;
  default_provider: DefaultProvider;
  /** The length in UTF-8 bytes. */
  system_prompt_length: number;
}

/** One request to a provider. */
export interface StepAttempt {
  /** The model call's number in the run, from 1. */
  step: number;
  /** The request's number in the step, from 1. */
  attempt: number;
  agent: string | null;
  agent_version: number | null;
  /** Null for the default provider. */
  profile: string | null;
  /** The model that was asked for. */
  model: string;
  /** `interrupted` means that the kernel stopped. After a crash, the request may never have been sent. */
  outcome: "running" | "completed" | "failed" | "cancelled" | "interrupted";
  usage: Usage;
  started_at: string;
  /** Null while the attempt runs, and after a crash. */
  finished_at: string | null;
  duration_ms: number | null;
  /** Null if nothing was streamed. */
  first_token_ms: number | null;
  /** The provider's id for the request, from the response's headers. */
  request_id: string | null;
  /** The provider's id for the reply. */
  response_id: string | null;
  /** The model that the provider says it used. */
  response_model: string | null;
  /** Present if the attempt failed. */
  code?: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted" | "blocked" | "hook_unavailable" | null;
  /** Present if the attempt failed. */
  error?: string | null;
}

export interface StepList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  steps: Array<StepAttempt>;
  has_more: boolean;
}

export interface StepQuery {
  run_id: string;
  /** How many attempts to skip, after a response with `has_more`. If absent, none is skipped. */
  offset?: number;
}

export interface StoreDelete {
  key: string;
  /** The command fails with `conflict` unless the key has this version, or this is an empty string and there is no such key. If absent, the version is not checked. */
  expected_version?: string | null;
}

export interface StoreDeleted {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  key: string;
  /** False if there was no such key. */
  deleted: boolean;
}

export interface StoreEntry {
  key: string;
  /** Null if there is no such key. */
  value: any;
  /** Empty if there is no such key. */
  version: string;
}

export interface StoreKey {
  key: string;
}

export interface StoreList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** Sorted by key. */
  entries: Array<StoreEntry>;
  /** Null on the last page. */
  next_cursor: string | null;
  has_more: boolean;
}

export interface StoreQuery {
  /** Returns only keys that start with this text. If absent, returns all keys. */
  prefix?: string;
  /** The `next_cursor` of the previous page. If absent, the list starts from the first key. */
  cursor?: string | null;
  /** The maximum number of entries, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

export interface StoreSet {
  key: string;
  /** The command fails with `conflict` unless the key has this version, or this is an empty string and there is no such key. If absent, the version is not checked. */
  expected_version?: string | null;
  /** Any JSON value but null, of up to 64 KiB. */
  value: any;
}

export interface StoreValue {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  key: string;
  /** Null if there is no such key. */
  value: any;
  /** Empty if there is no such key. */
  version: string;
}

export interface StoreWritten {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  key: string;
  /** New with each write. */
  version: string;
}

export interface Subscribe {
  /** The sessions to subscribe to, in addition to the frame's `session_id` and the keys of `cursors`. */
  session_ids?: Array<string | number>;
  /** Replays the events after this sequence number. If 0 or absent, only live events are sent. */
  since_seq?: number;
  /** `add` keeps the connection's other subscriptions. If absent or `replace`, they end. */
  mode?: "replace" | "add";
  /** A `since_seq` for each session. Here, 0 replays all events. */
  cursors?: Record<string, number>;
  /** If true, this subscription never causes the connection to be chosen as an executor. */
  observe?: boolean;
}

export interface Subscribed {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  session_ids: Array<string>;
  subscribed: boolean;
  already_subscribed: boolean;
  mode: "replace" | "add";
  replaced_session_ids: Array<string>;
  since_seq: number;
  /** A number for one session, or a map by session id for several sessions. */
  current_seq: number | Record<string, number>;
  current_seq_by_session: Record<string, number>;
  /** A number for one session, or a map by session id for several sessions. */
  replayed: number | Record<string, number>;
  replayed_by_session: Record<string, number>;
}

export interface Summarize {
  /** The last message to summarise. If absent, `keep` decides. */
  through_message_id?: string | null;
  /** The percentage of the context window, in the newest messages, to leave out of the summary. If absent, only what the model has not yet answered is left out. */
  keep?: number | null;
  /** The system prompt for writing the summary. If absent, the session's `instructions` apply. */
  instructions?: string | null;
}

export interface Summary {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  /** It includes the session's earlier summary, if there is one. */
  summary: string;
  /** Pass it to `context.compact`. Null, with an empty `summary`, if `keep` leaves nothing to summarise. */
  through_message_id: string | null;
  /** The version of the context that was summarised, for `expected_version`. */
  version: number;
  usage: Usage;
}

export interface TextBlock {
  type: "text";
  text: string;
  /** Present only on imported messages. */
  reasoning_content?: string | null;
  /** Their offsets are in this block's `text`. Absent if there are none. */
  citations?: Array<Citation> | null;
}

export interface ThinkingBlock {
  type: "thinking";
  thinking: string;
  signature?: string | null;
}

export interface ThresholdReached {
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  threshold: number;
}

export interface TokenIssue {
  /** The one session that the token may use. Give this or `session_prefix`. */
  session_id?: string | number | null;
  /** The token may use the sessions whose ids start with this. It must end in `/` or `:`. */
  session_prefix?: string | null;
  /** The agent of the sessions that the token creates. */
  agent: string;
  /** Who pays for the token's runs. The token cannot use a session of another account. */
  account: string;
  /** The metadata of the token's runs, up to 64 KiB. The user never sees it. Empty if absent. */
  metadata?: Record<string, any>;
  /** How long the token lasts, up to a day. If absent, an hour. */
  ttl_seconds?: number;
  /** Lets the user also see tools' input and output, or the model's thinking. If absent, neither. */
  show?: Array<"tools" | "thinking">;
  /** If true, the user may decide the approvals of the token's sessions. */
  can_approve?: boolean;
}

export interface TokenIssued {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  token: string;
  expires_at: string;
}

export interface TokenParts {
  system_prompt: number;
  tools: number;
  seeds: number;
  messages: number;
}

export interface ToolCallCancelled {
  call_id: string;
}

export interface ToolCallDetached {
  tool_name: string;
  call_id: string;
  input: Record<string, any>;
  /** How long the call waits for its result. 0 means until the run ends. */
  timeout_ms: number;
  run_metadata: Record<string, any>;
  session_metadata: Record<string, any>;
  /** True if the tool is `external`. Absent otherwise. */
  external?: boolean | null;
}

export interface ToolCallProgress {
  call_id: string;
  tool_name: string;
  progress: any;
}

export interface ToolCallRequest {
  tool_name: string;
  call_id: string;
  input: Record<string, any>;
  /** The tool's timeout. 0 means no limit. */
  timeout_ms: number;
  /** Starts at 1, and increases with each request for this call, including a request that found no executor. */
  attempt: number;
  run_metadata: Record<string, any>;
  session_metadata: Record<string, any>;
  /** The session that registered the tool: the event's session or, for a child agent, an ancestor. Empty for a shared tool. */
  tool_session_id: string;
  /** If true, claim the call with `tool.call.ack` before you run it. */
  ack: boolean;
  /** The W3C trace context to use as the parent of the executor's spans. */
  traceparent: string;
  /** True if the tool is `external`. Absent otherwise. */
  external?: boolean | null;
}

export interface ToolCallResult {
  tool_name: string;
  call_id: string;
  result: string;
  is_error: boolean;
  /** Present if the kernel produced this result instead of an executor. */
  code?: "outcome_unknown" | "not_run" | null;
  /** True if the model gets only the start and the end of the result. Absent otherwise. */
  shortened?: boolean | null;
}

export interface ToolChainDiagnosed {
  /** Each list in the report has only its last 50 ids. */
  report: ToolChainReport;
}

export interface ToolChainReport {
  original_message_count: number;
  sanitized_message_count: number;
  complete_tool_call_ids: Array<string>;
  dropped_incomplete_tool_call_ids: Array<string>;
  dropped_orphan_tool_result_ids: Array<string>;
}

export interface ToolChanged {
  tool_name: string;
  client_id: string;
  session_id: string;
}

export interface ToolChoice {
  tool_name: string;
}

export interface ToolDefinition {
  name: string;
  description: string;
  input_schema: Record<string, any>;
  /** The schema as the `claude` and `openai` APIs accept it, with a plain object at its root. */
  compiled_schemas: Record<string, Record<string, any>>;
}

export interface ToolDetails {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  tool: ToolDefinition;
  registration: ToolRegistration;
}

export interface ToolInputDelta {
  call_id: string;
  tool_name: string;
  delta: string;
}

export interface ToolList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  count: number;
  tools: Array<ToolSummary>;
  has_more: boolean;
}

export interface ToolRegister {
  /** Any name. If the provider would refuse it, the kernel sends the provider a valid name and maps calls back. */
  tool_name: string;
  /** Tells the model what the tool is for. Empty if absent. */
  description?: string;
  /** The JSON Schema that validates the tool's input. A loose schema is rewritten in standard form. If absent, the tool accepts any object. */
  schema?: Record<string, any> | null;
  /** Your own label for the executor. If absent, the label is the connection's id. */
  client_id?: string;
  /** Your own labels. The kernel stores them, but does not enforce them. */
  permissions?: Array<string>;
  /** How long a call may run without a result or progress. If 0 or absent, there is no limit. */
  timeout_ms?: number;
  /** Your own labels. */
  tags?: Array<string>;
  /** If true, the executor claims each call before running it, so the kernel can safely redeliver an unclaimed call. */
  ack?: boolean;
  /** If true, running a call twice is harmless, so the kernel redelivers a call until a result arrives. Cannot be combined with `ack`. */
  idempotent?: boolean;
  /** With `blocking`, the run waits for a decision. With `deferred`, the run continues and the model is told the decision later. */
  approval?: "never" | "deferred" | "blocking";
  /** A JSON Schema. Only input that matches it needs approval. If absent, all input needs approval. */
  approval_when?: Record<string, any> | null;
  /** If true, the tool has no executor. Each call is detached at once, or after its approval, and any client may send its result. Only for a session's tool. */
  external?: boolean;
  /** If true, a shared tool of the same name takes the place of this session's tool. If absent, this tool wins. */
  overridable?: boolean;
  /** The model gets only the start and the end of a longer result, and can read the rest with `result_read`. If absent, a result is shortened only if it could not fit the model's window. */
  max_result_tokens?: number | null;
}

export interface ToolRegistered {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  registered: string;
  session_id: string;
  /** For a session's tool, the session's newest `event_seq`. Give it as `unless_deleted_since` after a reconnect. */
  current_seq?: number | null;
}

export interface ToolRegistration {
  tool_name: string;
  description: string;
  client_id: string;
  permissions: Array<string>;
  timeout_ms: number;
  tags: Array<string>;
  ack: boolean;
  idempotent: boolean;
  approval: "never" | "deferred" | "blocking";
  approval_when: Record<string, any> | null;
  external: boolean;
  max_result_tokens: number | null;
}

export interface ToolResultBlock {
  type: "tool_result";
  tool_use_id: string;
  content: string;
  is_error: boolean;
  images?: Array<ImageBlock> | null;
  /** Present if the model gets only a part of `content`. */
  shown?: ShownPart | null;
}

export interface ToolSummary {
  name: string;
  description: string;
  client_id: string;
  timeout_ms: number;
  tags: Array<string>;
  shared: boolean;
  /** The number of open connections that have registered the tool. */
  executors: number;
}

export interface ToolUnregistered {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  unregistered: string;
  session_id: string;
}

export interface ToolUseBlock {
  type: "tool_use";
  /** The tool call's `call_id`. */
  id: string;
  name: string;
  input: Record<string, any>;
}

export interface Trim {
  mode: "none" | "keep_recent_messages" | "include_after" | "checkpoint";
  keep_messages?: number | null;
  message_id?: string | null;
  trigger_max_context_messages?: number | null;
  retain_recent_turns?: number | null;
  /** The message after which the `checkpoint` trim made its last cut. */
  applied_after_message_id?: string | null;
}

export interface TrimSet {
  /** The edit fails with `conflict` unless the context has this version. If absent, the version is not checked. */
  expected_version?: number | null;
  mode: "none" | "keep_recent_messages" | "include_after" | "checkpoint";
  /** For `keep_recent_messages`: how many of the newest messages stay visible. */
  keep_messages?: number | null;
  /** For `include_after`: the last message to hide. */
  message_id?: string | null;
  /** For `checkpoint`: a cut is made when a user turn begins with more than this many messages in the view. */
  trigger_max_context_messages?: number | null;
  /** For `checkpoint`: how many user turns a cut keeps, including the new turn. */
  retain_recent_turns?: number | null;
}

export interface Unarchived {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
  unarchived: boolean;
}

export interface UnreadMessage {
  run_id: string;
  message_id: string;
  content: Array<TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock>;
}

export interface Unsubscribe {
  /** The sessions to unsubscribe from, in addition to the frame's `session_id`. */
  session_ids?: Array<string | number>;
  /** If true, ends all of the connection's subscriptions. If absent, ends only the named subscriptions. */
  clear_all?: boolean;
}

export interface Unsubscribed {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  session_id: string;
  session_ids: Array<string>;
  unsubscribed: boolean;
  was_subscribed: boolean;
  removed_session_ids: Array<string>;
  clear_all: boolean;
}

export interface Update {
  /** The session's title. Unchanged if absent. */
  title?: string | null;
  /** Replaces the session's metadata, which executors get as `session_metadata`. Unchanged if absent. */
  metadata?: Record<string, any> | null;
  /** The built-in toolsets to offer the model. Initially none. Unchanged if absent. */
  toolsets?: Array<"context" | "agents"> | null;
  /** Names or globs of the shared tools to offer the model. Initially all shared tools. Unchanged if absent. */
  shared_tools?: Array<string> | null;
  /** Replaces the session's limits, which apply to runs that do not set their own. Unchanged if absent. */
  limits?: Limits | null;
  /** Sets the session's own hook for each point that it names, over its agent's. An empty object drops them all. Unchanged if absent. */
  hooks?: Hooks | null;
  /** The session is deleted this long after its last message. 0 keeps it, whatever its agent says. Unchanged if absent. */
  retention_days?: number | null;
  /** Who pays for the session's later runs. It outlives the session, so it must not be personal data. Initially an empty string. Unchanged if absent. */
  account?: string | null;
  /** The agent whose definition the session follows. An empty string detaches it. Unchanged if absent. */
  agent?: string | null;
  /** Pins the session to this version of `agent`. If absent, the session follows the newest version. */
  agent_version?: number | null;
  /** The session's own settings to drop, before the other fields are applied. The agent's or the tenant's then apply. */
  reset?: Array<"system_prompt" | "provider" | "shared_tools" | "toolsets" | "limits" | "context" | "hooks" | "retention_days">;
}

export interface Usage {
  /** Includes `cache_read_tokens` and `cache_creation_tokens`. */
  input_tokens: number;
  /** Includes `reasoning_tokens`. */
  output_tokens: number;
  cache_read_tokens: number;
  cache_creation_tokens: number;
  /** 0 if the provider does not count them apart. Absent only in events that an earlier release stored. */
  reasoning_tokens?: number;
  /** Whether any of the counts is the kernel's estimate. Absent only in events that an earlier release stored. */
  estimated?: boolean;
  /** Null if the price of any of the tokens is unknown. Absent only in events that an earlier release stored. */
  cost_usd?: number | null;
}

export interface UsageGroup {
  /** The account, the agent, the model or the date. It is empty for records with no account or no agent. */
  key: string;
  usage: Usage;
  requests: number;
  /** The cost of the requests whose price is known. It equals `usage.cost_usd` unless that is null. */
  known_cost_usd: number;
}

export interface UsageList {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  records: Array<UsageRecord>;
  /** Always present, so that a billing job can store the cursor and continue from it later. */
  next_cursor: string;
  has_more: boolean;
}

export interface UsageQuery {
  /** The `next_cursor` of an earlier response. If absent, the list starts from the first record. */
  cursor?: string | null;
  /** If absent, lists the records of all accounts. */
  account?: string | null;
  /** The maximum number of records, capped at 1,000. If absent, the limit is 1,000. */
  limit?: number;
}

/** One request to a provider. */
export interface UsageRecord {
  /** Unique in the tenant, and rises in the order of the list. */
  record_id: number;
  /** When the record was stored: at the request's end, or at the recovery from a crash. */
  time: string;
  /** Null for a summary that was asked for outside a run, or that ended after its run. */
  run_id: string | null;
  /** Null once the session has been deleted. */
  session_id: string | null;
  account: string;
  agent: string | null;
  /** Null for the default provider. */
  profile: string | null;
  model: string;
  purpose: "step" | "summary";
  /** `interrupted` means that the kernel stopped. After a crash, the request may never have been sent. */
  outcome: "completed" | "failed" | "cancelled" | "interrupted";
  usage: Usage;
}

export interface UsageSummary {
  /** Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none. */
  warnings?: Array<string> | null;
  /** Sorted by key. */
  groups: Array<UsageGroup>;
  /** Null on the last page. A page has up to 5,000 groups. */
  next_cursor: string | null;
  has_more: boolean;
}

export interface UsageSummaryQuery {
  /** A `day` is in UTC. */
  group_by: "account" | "agent" | "model" | "day";
  /** Counts records from this time on: RFC 3339, or a date, which means 00:00 UTC. If absent, from the first. */
  since?: string | null;
  /** Counts records before this time, written as `since` is. If absent, up to the last. */
  until?: string | null;
  /** If absent, counts the records of all accounts. */
  account?: string | null;
  /** The `next_cursor` of the previous page. If absent, the list starts from the first key. */
  cursor?: string | null;
}

export interface VideoBlock {
  type: "video";
  source: MediaSource;
}

export interface Commands {
  /** Adds user input and runs the model loop. */
  "session.send": { params: Send; result: RunReport };
  /** Runs again from unfinished history, or regenerates with `from_message_id`. */
  "session.retry": { params: Retry; result: RunReport };
  /** Reads a run, or waits for its end. */
  "run.get": { params: RunQuery; result: RunDetails };
  /** Lists each request that a run made to a provider. */
  "run.steps": { params: StepQuery; result: StepList };
  /** Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false. */
  "run.cancel": { params: RunChoice; result: RunCancelling };
  /** Continues a paused run. */
  "run.resume": { params: RunChoice; result: RunResuming };
  /** Lists finished runs in order of finishing. */
  "run.list": { params: RunListQuery; result: RunList };
  /** Lists the runs in progress. */
  "runtime.sessions": { params: NoParams; result: RunningSessions };
  /** Lists one record for each request to a provider, for billing. */
  "usage.list": { params: UsageQuery; result: UsageList };
  /** Sums usage by account, agent, model or day. */
  "usage.summary": { params: UsageSummaryQuery; result: UsageSummary };
  /** Caps what an account may spend. */
  "budget.set": { params: BudgetSet; result: Budget };
  /** Reads the budget that applies to an account, and what the account has spent. */
  "budget.get": { params: BudgetChoice; result: Budget };
  /** Removes an account's own budget. */
  "budget.delete": { params: BudgetChoice; result: BudgetDeleted };
  /** Issues a short-lived token with which an end user can chat in their own sessions. */
  "token.issue": { params: TokenIssue; result: TokenIssued };
  /** Stores an agent's whole definition as a new version, unless it is unchanged. */
  "agent.put": { params: AgentPut; result: AgentStored };
  /** Reads one version of an agent. */
  "agent.get": { params: AgentQuery; result: Agent };
  /** Lists the tenant's agents. */
  "agent.list": { params: AgentListQuery; result: AgentList };
  /** Deletes all versions of an agent. Runs in progress finish. */
  "agent.delete": { params: AgentDelete; result: AgentDeleted };
  /** Adds or replaces a tool, and makes this connection its executor. With no session it is shared. */
  "tool.register": { params: ToolRegister; result: ToolRegistered };
  /** Removes a session's tool, or withdraws this connection from a shared one. */
  "tool.unregister": { params: ToolChoice; result: ToolUnregistered };
  /** Lists the tools that the model is offered. */
  "tool.list": { params: NoParams; result: ToolList };
  /** Reads one tool. */
  "tool.get": { params: ToolChoice; result: ToolDetails };
  /** Settles a call. The first result wins. */
  "tool.execute.result": { params: CallResult; result: CallAccepted };
  /** Claims a call before running it. */
  "tool.call.ack": { params: CallClaim; result: CallClaimed };
  /** Reports progress, which restarts the call's timeout. */
  "tool.call.progress": { params: CallProgress; result: CallAccepted };
  /** Lets go of a call, which stays open until any client sends its result. */
  "tool.call.detach": { params: CallDetach; result: CallDetached };
  /** Lists a session's open calls, or the tenant's. */
  "tool.call.list": { params: CallQuery; result: CallList };
  /** Reads a call. */
  "tool.call.status": { params: CallChoice; result: CallStatus };
  /** Makes this connection serve a hook. Several connections form a pool. */
  "hook.register": { params: HookRegister; result: HookRegistered };
  /** Withdraws this connection from a hook. */
  "hook.unregister": { params: HookUnregister; result: HookUnregistered };
  /** Answers a `hook.request`, on the connection that got it. */
  "hook.result": { params: HookResult; result: HookAnswered };
  /** Adds or replaces a schedule, which sends a message at set times. */
  "schedule.put": { params: SchedulePut; result: ScheduleStored };
  /** Lists the tenant's schedules. */
  "schedule.list": { params: ScheduleQuery; result: ScheduleList };
  /** Deletes a schedule. Its runs and sessions stay. */
  "schedule.delete": { params: ScheduleChoice; result: ScheduleDeleted };
  /** Reads, or waits for, the tenant's run endings and pauses, approvals and detached calls. */
  "feed.pull": { params: FeedQuery; result: FeedPage };
  /** Lists a session's approvals, or the tenant's. */
  "approval.list": { params: ApprovalQuery; result: ApprovalList };
  /** Approves or denies a call. The first decision wins. */
  "approval.decide": { params: Decision; result: Decided };
  /** Adds a message and starts no run. */
  "session.message.insert": { params: Insert; result: Inserted };
  /** Replaces a message's content with a note, wherever the session has stored it. */
  "session.message.redact": { params: Redact; result: Redacted };
  /** Pages and searches history. */
  "session.messages": { params: MessageQuery; result: MessagePage };
  /** Reads how full the context is. */
  "session.get": { params: NoParams; result: SessionSize };
  /** Reads a session's settings and totals. */
  "session.info": { params: NoParams; result: SessionInfo };
  /** Returns what a client needs to show a session, and the cursor to follow it from. */
  "session.state": { params: MediaOption; result: SessionState };
  /** Pages sessions, most recently changed first. */
  "session.list": { params: SessionQuery; result: SessionPage };
  /** Sets a session's title, metadata, account, agent and other settings, or drops its own settings. */
  "session.update": { params: Update; result: SessionResult };
  /** Copies a session's messages, view, seeds, tools and settings, as they are now or were at a past step. */
  "session.fork": { params: Fork; result: Forked };
  /** Cancels a session's runs and keeps its history. A later send reopens it. */
  "session.close": { params: NoParams; result: Closed };
  /** Takes a session out of the usual listing. */
  "session.archive": { params: NoParams; result: Archived };
  /** Undoes `session.archive`. */
  "session.unarchive": { params: NoParams; result: Unarchived };
  /** Cancels a session's runs and erases it, with its child agents. */
  "session.delete": { params: Delete; result: Deleted };
  /** Deletes every session and schedule with this account or metadata. */
  "session.purge": { params: Purge; result: Purged };
  /** Stores a value that no model, observer or session file is given. */
  "session.store.set": { params: StoreSet; result: StoreWritten };
  /** Reads a value of the session's private store. */
  "session.store.get": { params: StoreKey; result: StoreValue };
  /** Lists the keys and values of the session's private store. */
  "session.store.list": { params: StoreQuery; result: StoreList };
  /** Removes a key from the session's private store. */
  "session.store.delete": { params: StoreDelete; result: StoreDeleted };
  /** Reads the system prompt. With no session: the tenant's default. */
  "system_prompt.get": { params: NoParams; result: Prompt };
  /** Sets the system prompt. With no session: the tenant's default. */
  "system_prompt.set": { params: PromptSet; result: PromptUpdated };
  /** Counts the tenant's sessions and tools. */
  "system.stats": { params: NoParams; result: Stats };
  /** Shows what the model would see now, or what it was sent in a past step. */
  "context.preview": { params: PreviewQuery; result: Preview };
  /** Sets how much of the start of history is hidden. */
  "context.trim.set": { params: TrimSet; result: ContextEdited };
  /** Hides a range of messages, or only their tool output and media. */
  "context.exclude": { params: RangeEdit; result: ContextEdited };
  /** Undoes `context.exclude` for a range. */
  "context.include": { params: RangeEdit; result: ContextEdited };
  /** Sets the summary seed and hides history through a message, in one commit. */
  "context.compact": { params: Compact; result: ContextEdited };
  /** Has the session's model summarise the view. It changes nothing, but the requests are billed. */
  "context.summarize": { params: Summarize; result: Summary };
  /** Drops the trim, the exclusions and the summary. */
  "context.reset": { params: ContextEdit; result: ContextEdited };
  /** Brings back the rules and seeds of an earlier version, as a new version. */
  "context.revert": { params: Revert; result: ContextEdited };
  /** Sets thresholds, pausing, and whether the kernel summarises when a run pauses. */
  "context.configure": { params: Configure; result: Configured };
  /** Adds a seed: text that stays in the context whatever is hidden. */
  "context.seed.add": { params: SeedAdd; result: SeedStored };
  /** Replaces all seeds of a kind. */
  "context.seed.set": { params: SeedSet; result: SeedStored };
  /** Deletes a seed. */
  "context.seed.delete": { params: SeedDelete; result: SeedDeleted };
  /** Deletes all seeds, or those of a kind. */
  "context.seed.clear": { params: SeedClear; result: SeedsCleared };
  /** Reads stored events. */
  "events.pull": { params: Pull; result: Pulled };
  /** Replays missed events, answers, and then sends live ones. */
  "events.subscribe": { params: Subscribe; result: Subscribed };
  /** Ends subscriptions. */
  "events.unsubscribe": { params: Unsubscribe; result: Unsubscribed };
  /** Reads the provider, with its key masked. */
  "provider.get": { params: NoParams; result: ProviderInfo };
  /** Changes a session's provider from its next model call. */
  "provider.update": { params: ProviderUpdate; result: ProviderUpdated };
  /** Lists a provider's models, and the profiles. */
  "provider.models": { params: ProviderModels; result: ModelList };
}

export interface Events {
  /** A run was queued behind another run. */
  "run.queued": RunQueued;
  /** A run started. If the run has input, its `message.added` follows. */
  "run.started": RunStarted;
  /** A model call is being retried. Discard the deltas since the last `model.step`. */
  "run.retrying": RunRetrying;
  /** The model's request differs from what was asked for, so that the provider takes it. */
  "run.warning": RunWarning;
  /** A run paused, and is waiting for `run.resume`. */
  "run.paused": RunPaused;
  /** A run resumed. Discard the deltas since the last `model.step`. */
  "run.resumed": RunResumed;
  /** A run ended with an answer. */
  "run.completed": RunCompleted;
  /** A run was cancelled. */
  "run.cancelled": RunCancelled;
  /** A run failed. */
  "run.failed": Failure;
  /** User input or an inserted message entered history. */
  "message.added": MessageAdded;
  /** A message's content was replaced with a note. Drop your copies of it. */
  "message.redacted": MessageRedacted;
  /** The model streamed a piece of text or thinking. */
  "model.delta": ModelDelta;
  /** A model call ended, and its message is stored. */
  "model.step": ModelStep;
  /** The model gave its final answer. */
  "model.completed": ModelCompleted;
  /** The model streamed a piece of a tool call's arguments. */
  "tool.input.delta": ToolInputDelta;
  /** Run this tool call now. Only the executor gets this event. */
  "tool.call.request": ToolCallRequest;
  /** A copy of `tool.call.request` for other clients and replays. Do not run it. */
  "tool.call.observed": ToolCallRequest;
  /** A tool call has no executor, and waits for a result from any client. */
  "tool.call.detached": ToolCallDetached;
  /** An executor reported progress. */
  "tool.call.progress": ToolCallProgress;
  /** The kernel no longer needs the result of a tool call. */
  "tool.call.cancelled": ToolCallCancelled;
  /** A tool call has its result. */
  "tool.call.result": ToolCallResult;
  /** Checks that tool calls and results pair up. Sent at a run's first step, and when the view needed repair. */
  "tool_chain.diagnosed": ToolChainDiagnosed;
  /** A session's tool was registered, even if its definition did not change. */
  "tool.registered": ToolChanged;
  /** A session's tool was removed. */
  "tool.unregistered": ToolChanged;
  /** Usage of the context window crossed a threshold. */
  "context.threshold.reached": ThresholdReached;
  /** The provider refused the view as too long. */
  "context.overflow": ContextOverflow;
  /** The rules that hide messages changed. */
  "context.updated": ContextUpdated;
  /** A seed was added. */
  "context.seed.added": SeedChanged;
  /** A seed replaced all seeds of its kind. */
  "context.seed.updated": SeedChanged;
  /** A seed was deleted. */
  "context.seed.deleted": SeedRemoved;
  /** Seeds were cleared. */
  "context.seed.cleared": SeedsRemoved;
  /** An approval was created or has a new status. */
  "approval.updated": Approval;
  /** A child agent of this session has a new status. */
  "agent.updated": AgentUpdated;
  /** Screen this text, and send `hook.result`. One connection gets it. It is not stored, and its `event_seq` is 0. */
  "hook.request": HookRequest;
  /** The session was created. This is its first event. */
  "session.created": SessionCreated;
  /** `session.update` was applied. */
  "session.updated": SessionUpdated;
  /** The session was closed. */
  "session.closed": SessionClosed;
  /** The session was archived. */
  "session.archived": SessionArchived;
  /** The session was unarchived. */
  "session.unarchived": SessionChanged;
  /** The session was erased. A replay from a cursor in the erased events begins with this event, whose `id` and `timestamp` are then not the original ones. */
  "session.deleted": SessionDeleted;
}
