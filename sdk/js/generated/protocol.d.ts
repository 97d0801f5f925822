// Generated from the command table by `make generate`. Do not edit.

export interface ActiveContext {
  context_id: string;
  session_id: string;
  mode: "full" | "sliding" | "compacted";
  rules: ContextRules;
  created_at: string;
  /** Rises with each edit of the rules or the seeds. */
  version: number;
}

export interface ActiveRun {
  session_id: string;
  run_id: string;
  duration_ms: number;
  status: "running" | "cancelling";
  phase: "model" | "waiting" | "paused";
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
  /** `committed` means that a decision is asked for. */
  status: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled";
  mode: "deferred" | "blocking";
  tool_name: string;
  input: Record<string, any>;
  run_metadata: Record<string, any>;
  /** The model's reason for asking, until a decision gives one of its own. */
  reason: string;
  /** The connection or the parent agent that decided; empty until then. */
  decided_by: string;
  created_at: string;
}

export interface ApprovalList {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  /** Oldest first, and at most 1,000. */
  approvals: Array<Approval>;
  has_more: boolean;
}

export interface ApprovalQuery {
  /** Absent: all approvals. */
  status?: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled" | null;
  /** Only later approvals; absent: from the first. */
  after_approval_id?: string;
}

export interface Archived {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
  /** In this response only, `session.metadata` also has `archived_at`. */
  archived: boolean;
}

export interface Audio {
  /** Base64. */
  data: string;
  /** Such as `wav` or `mp3`. */
  format: string;
}

export interface AudioBlock {
  type: "audio";
  source: AudioSource;
}

export interface AudioSource {
  /** Base64; empty under `omit_media`. */
  data: string;
  format: string;
}

export interface CallAccepted {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  call_id: string;
  /** False if the call was settled already, or for progress if no executor may run it. */
  accepted: boolean;
}

export interface CallChoice {
  call_id: string;
}

export interface CallClaim {
  call_id: string;
  /** Random for each delivery; reused only to retry this claim. */
  claim_id: string;
}

export interface CallClaimed {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  call_id: string;
  /** Run the tool only if this is true. */
  claimed: boolean;
}

export interface CallProgress {
  call_id: string;
  /** Any JSON value; absent: only a sign of life. */
  progress?: any;
}

export interface CallResult {
  call_id: string;
  /** Any JSON value; one that is not a string reaches the model as JSON text. Absent: `null`. */
  result?: any;
  /** True: the model is told that the call failed. Absent: false. */
  is_error?: boolean;
  /** As in `session.send`. */
  images?: Array<string>;
}

export interface CallStatus {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  call_id: string;
  session_id: string;
  tool_name: string;
  state: "awaiting_approval" | "pending" | "delivered" | "claimed" | "settled";
  attempt: number;
  result?: string | null;
  is_error?: boolean | null;
  code?: "outcome_unknown" | "not_run" | null;
  /** A result that came after `outcome_unknown`. */
  late_result?: LateResult | null;
}

export interface Closed {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  closed: boolean;
  unloaded: boolean;
  note: string;
}

export interface CommandFrame {
  command: string;
  /** Echoed in the response; absent: the response has an empty one. */
  request_id?: string | number | null;
  /** Up to 256 characters, none of them a control character; absent or empty: no session. */
  session_id?: string | number | null;
  /** Absent: an empty object. */
  payload?: Record<string, any> | null;
}

export interface Compact {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  summary: string;
  /** The last message to hide. A call whose results would stay in view stays too. */
  through_message_id: string;
}

export interface Configure {
  /** Percents of the window that fire `context.threshold.reached`; absent: unchanged, at first `[80]`. */
  thresholds?: Array<number> | null;
  /** The percent at which a run pauses before a model call; 0: off. Absent: unchanged, at first 0. */
  pause_at?: number | null;
  /** A paused run resumes by itself after this; absent: unchanged, at first 600000. */
  pause_timeout_ms?: number | null;
}

export interface Configured {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  settings: ContextSettings;
}

export interface ContextEdit {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
}

export interface ContextEdited {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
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
  /** Pairs of a first and a last message id. */
  exclude_ranges: Array<Array<string>>;
  /** Likewise, for `results_only`. */
  results_only_ranges: Array<Array<string>>;
  trim: Trim;
  /** The last message that the summary of a compaction or an eviction describes; null if there is none. */
  compacted_through_message_id?: string | null;
  base_seed_ids: Array<string>;
}

export interface ContextSettings {
  thresholds: Array<number>;
  pause_at: number;
  pause_timeout_ms: number;
}

export interface ContextStats {
  /** All of history, hidden messages too. */
  message_count: number;
  /** The view with its tools. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
}

export interface ContextUpdated {
  action: string;
  context: ActiveContext;
}

export interface Decided {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  approval_id: string;
  session_id: string;
  call_id: string;
  /** `committed` means that a decision is asked for. */
  status: "pending" | "committed" | "approved" | "denied" | "redeemed" | "cancelled";
  mode: "deferred" | "blocking";
  tool_name: string;
  input: Record<string, any>;
  run_metadata: Record<string, any>;
  /** The model's reason for asking, until a decision gives one of its own. */
  reason: string;
  /** The connection or the parent agent that decided; empty until then. */
  decided_by: string;
  created_at: string;
  /** False if it had been decided or cancelled already; the first decision wins. */
  accepted: boolean;
}

export interface Decision {
  approval_id: string;
  approve: boolean;
  /** The model is told it. */
  reason?: string;
}

export interface DefaultProvider {
  protocol: string;
  base_url: string;
  model: string;
  context_window_tokens: number;
}

export interface Delete {
  /** Must be true. */
  permanent?: boolean;
}

export interface Deleted {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  deleted: boolean;
  permanent: boolean;
}

export interface Document {
  /** `application/pdf`, or a `text/` type with an optional `charset`. */
  media_type: string;
  /** Base64. */
  data: string;
  /** The model is shown it; absent: `document`. */
  name?: string;
}

export interface DocumentBlock {
  type: "document";
  source: MediaSource;
  name: string;
}

export interface EventFrame {
  type: "event";
  id: string;
  event_type: string;
  session_id: string;
  /** Empty if the event belongs to no run. */
  run_id: string;
  trace_id: string;
  /** RFC 3339, UTC. */
  timestamp: string;
  /** Counts from 1 in each session, only rises, and is never reused. */
  event_seq: number;
  payload: Record<string, any>;
}

/** The payload of a failed response, and of `run.failed`. */
export interface Failure {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  /** A sentence that names the cause and the mend. */
  error: string;
  code: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted";
  /** Where the fault is, such as `kernel`, `provider` or `storage`. */
  source: string;
  stage: string;
  /** Whether the same command may succeed later; with a `run_id`, whether `session.retry` may. */
  retryable: boolean;
  /** Absent unless a run had begun. */
  run_id?: string | null;
  /** Absent unless a run had begun. */
  usage?: Usage | null;
  /** What its child agents had used by its end; absent if they had used nothing. */
  children_usage?: Usage | null;
}

export interface ForcedTool {
  name: string;
}

export interface Fork {
  source_session_id: string | number;
  new_session_id: string | number;
  /** Absent: all of history. */
  through_message_id?: string | null;
}

export interface Forked {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  source_session_id: string;
  new_session_id: string;
  session: Session;
  forked: boolean;
}

/** The payload of the first frame, a response with the request id `hello`. */
export interface Hello {
  connection_id: string;
  server_version: string;
  commands: Array<string>;
  protocol_version: number;
  /** The kernel's `max_` settings. */
  limits: Record<string, number>;
  tenant: string;
  role: "observer" | "client" | "admin";
}

export interface ImageBlock {
  type: "image";
  source: MediaSource;
}

export interface Insert {
  role: "user" | "assistant";
  content: string;
  /** A repeat in this session inserts nothing; absent: every command inserts. */
  idempotency_key?: string | null;
}

export interface Inserted {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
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
  /** Model calls in a run and its child agents; absent: the session's limit, else 200. */
  max_steps?: number | null;
  /** Input and output tokens of those calls; absent: the session's limit, else none. */
  max_total_tokens?: number | null;
  /** From the start of a run; absent: the session's limit, else none. */
  max_duration_ms?: number | null;
}

export interface ListedModel {
  id: string;
  /** Null, like the fields after it, where the provider does not say. */
  context_window_tokens: number | null;
  supports_image: boolean | null;
  supports_audio: boolean | null;
  supports_documents: boolean | null;
}

export interface ListedProfile {
  name: string;
  protocol: "openai" | "claude" | "ollama" | "openai_responses";
  base_url: string;
  model: string;
  /** True if the config file does not name it. */
  builtin: boolean;
  has_key: boolean;
}

export interface MediaOption {
  /** True: media blocks come with empty `data`. */
  omit_media?: boolean;
}

export interface MediaSource {
  type: "base64";
  media_type: string;
  /** Empty under `omit_media`. */
  data: string;
}

export interface Message {
  message_id: string;
  session_id: string;
  run_id: string;
  role: "user" | "assistant";
  kind: "normal" | "tool_result";
  content: Array<TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | DocumentBlock>;
  token_estimate: number;
  created_at: string;
  metadata: Record<string, any>;
  /** The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame. */
  text: string;
  /** Whether the view leaves it out. */
  hidden: boolean;
}

export interface MessageAdded {
  message_id: string;
  role: "user" | "assistant";
  content: string;
  image_count: number;
  audio_count: number;
  /** Present for an inserted message. */
  session_id?: string | null;
}

export interface MessagePage {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  page: number;
  limit: number;
  order: "asc" | "desc";
  total: number;
  pages: number;
  messages: Array<Message>;
  /** True if the page was cut short to fit a frame. */
  has_more: boolean;
}

export interface MessageQuery {
  /** True: media blocks come with empty `data`. */
  omit_media?: boolean;
  /** From 0. */
  page?: number;
  /** More than 200 is 200; absent: 50. */
  limit?: number;
  /** Absent: oldest first. */
  order?: "asc" | "desc";
  /** A substring of `text`, in any case; absent: all messages. */
  query?: string;
  /** Absent: both. Tool results have the role `user`. */
  role?: "user" | "assistant" | null;
  /** Absent: the messages of all runs, and inserted ones. */
  run_id?: string | null;
  /** Only later messages; absent: from the first. */
  after_message_id?: string | null;
}

export interface ModelCompleted {
  content: string;
}

export interface ModelDelta {
  delta: string;
  event_type: "text" | "thinking";
}

export interface ModelList {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  models: Array<ListedModel>;
  /** The profiles that the caller may choose. */
  profiles: Array<ListedProfile>;
  /** Why `models` is empty, when no profile was named and the provider could not be asked. */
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
  /** True if the answer does not fit `output_schema`, which voids the step's deltas; absent otherwise. */
  rejected?: boolean | null;
}

/** The command takes no payload. */
export interface NoParams {
}

export interface PendingTool {
  call_id: string;
  tool_name: string;
}

export interface Preview {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  active_context: ActiveContext;
  stats: ContextStats;
  counts: PreviewCounts;
  /** `estimated_tokens`, by part. */
  tokens: TokenParts;
  settings: ContextSettings;
  messages: Array<Message>;
  seeds: Array<Seed>;
  /** The view as text for people, with long lines cut. */
  preview: string;
  has_more: boolean;
  /** Present if it was asked for. Only an operator sees `extra_body` in it. */
  request?: Record<string, any> | null;
}

export interface PreviewCounts {
  all_messages: number;
  /** What the rules let through. */
  active_messages: number;
  /** The enabled seeds, and the messages that the model gets. */
  model_input_messages: number;
  seeds: number;
}

export interface PreviewQuery {
  /** True: also give the body that the provider would get. */
  request?: boolean;
  /** True: media blocks come with empty `data`. */
  omit_media?: boolean;
}

export interface Prompt {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  system_prompt: string;
  is_session_override: boolean;
}

export interface PromptSet {
  /** Empty: no prompt, and not the default one. */
  system_prompt: string;
}

export interface PromptUpdated {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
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
  /** A mask, or empty if no key is sent. */
  api_key: string;
  model: string;
  max_tokens: number | null;
  temperature: number | null;
  supports_image: boolean;
  supports_audio: boolean;
  supports_documents: boolean;
  context_window_tokens: number;
  thinking: boolean | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | number | null;
  tools_mode: "standard" | "text_match";
  fallbacks: Array<string>;
  /** Empty for all but an operator. */
  extra_body: Record<string, any>;
}

export interface ProviderInfo {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  /** Whether the session has provider settings of its own. */
  is_override: boolean;
  provider: Provider;
}

/** Asks a provider which models it serves. */
export interface ProviderModels {
  /** Left out: the session's provider, or with no session the default one. */
  profile?: string | null;
}

/** Changes one session's provider. A field that is left out keeps its value. */
export interface ProviderUpdate {
  /** A configured or built-in profile, or `default`. Changing it drops the session's other provider settings. */
  profile?: string | null;
  /** The wire API; `anthropic` is read as `claude`. Never set: the profile's. */
  protocol?: "openai" | "claude" | "ollama" | "openai_responses" | "anthropic" | "" | null;
  /** A bare host, a path that ends in a version, or the whole endpoint. No stored key follows it to another origin. */
  base_url?: string | null;
  /** Sent only to the origin that it is given for. The mask changes nothing. */
  api_key?: string | null;
  /** Never set: the profile's. */
  model?: string | null;
  /** The most output of one model call. Never set: the provider's default, or for `claude` the kernel's. */
  max_tokens?: number | null;
  /** Never set: not sent. */
  temperature?: number | null;
  /** Never set: what the provider says of the model, else true for most profiles. */
  supports_image?: boolean | null;
  /** Never set: what the provider says of the model, else false for most profiles. Only `openai` can carry audio. */
  supports_audio?: boolean | null;
  /** Whether the model takes PDFs. Never set: what the provider says, else its profile's, else as `supports_image`. */
  supports_documents?: boolean | null;
  /** Never set, or set for an earlier model: the model's own, where that can be found. */
  context_window_tokens?: number | null;
  /** On or off, a level of effort, or a budget in tokens. Never set: the model's default. */
  thinking?: boolean | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | number | null;
  /** `text_match` is for models with no tool calling. Never set: `standard`. */
  tools_mode?: "standard" | "text_match" | null;
  /** Profiles to try, in order, when the provider fails. Never set: the profile's. */
  fallbacks?: Array<string> | null;
  /** Merged into each request body, where a null removes a field. Never set: the profile's. */
  extra_body?: Record<string, any> | null;
  /** Drops the session's provider settings before the other fields apply. */
  reset?: boolean;
}

export interface ProviderUpdated {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  provider: Provider;
}

export interface Pull {
  /** Only later events; absent: from the first. */
  since_seq?: number;
  /** Absent: all that fit in a frame. */
  limit?: number | null;
}

export interface Pulled {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  since_seq: number;
  current_seq: number;
  count: number;
  events: Array<EventFrame>;
  has_more: boolean;
}

export interface QueuedRun {
  run_id: string;
  created_at: string;
}

export interface RangeEdit {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  start_message_id: string;
  /** Absent: only the start message. */
  end_message_id?: string | null;
  /** True: concerns only tool output and media, for which the model sees a short note. Absent: whole messages. */
  results_only?: boolean;
}

export interface RecentMessage {
  message_id: string;
  session_id: string;
  run_id: string;
  role: "user" | "assistant";
  kind: "normal" | "tool_result";
  content: Array<TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | DocumentBlock>;
  token_estimate: number;
  created_at: string;
  metadata: Record<string, any>;
  /** The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame. */
  text: string;
  /** Whether the view leaves it out. */
  hidden: boolean;
  has_tool_use: boolean;
  has_tool_result: boolean;
}

export interface ResponseFrame {
  type: "response";
  request_id: string | number;
  success: boolean;
  payload: Record<string, any>;
}

export interface Retry {
  /** How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10. */
  max_repeated_tool_calls?: number;
  /** False: answer once the input is stored. Absent: answer when the run ends. */
  wait?: boolean;
  /** A repeat in this session joins the first run or gives its result; absent: every command is a new run. */
  idempotency_key?: string | null;
  /** Hides that message and all later ones as the run starts; absent: hides nothing. */
  from_message_id?: string | null;
  /** Past one the run fails as `budget_exceeded`; absent: the session's limits. */
  limits?: Limits | null;
  /** `required` and `{name}` apply to the first step only; absent: the model chooses. */
  tool_choice?: "auto" | "none" | "required" | ForcedTool;
  /** The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run. */
  output_schema?: Record<string, any> | null;
  /** Under a provider's limit, higher goes first; absent: 0, or a retried run's. */
  priority?: number;
  /** Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it. */
  metadata?: Record<string, any>;
  /** W3C trace context; absent or malformed: the run starts a trace. */
  traceparent?: string | null;
  /** What to do while another run is unfinished; absent: fail with `session_busy`. */
  if_busy?: "reject" | "interrupt";
}

export interface RunCancelled {
  reason: string;
  partial_content: string;
  preserved: boolean;
  duration_ms: number;
  usage: Usage;
  /** What its child agents had used by its end; absent if they had used nothing. */
  children_usage?: Usage | null;
}

export interface RunCancelling {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  status: "cancelling" | "not_found";
  session_id: string;
  run_id: string;
  cancelled: boolean;
}

export interface RunChoice {
  /** Absent: the session's active run. */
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
  /** What its child agents had used by its end; absent if they had used nothing. */
  children_usage?: Usage | null;
}

export interface RunDetails {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  status: "queued" | "running" | "completed" | "cancelled" | "failed";
  /** The final answer, or a cancelled run's partial text. */
  content: string;
  partial_preserved: boolean;
  usage: Usage;
  /** What its child agents had used by its end; absent if they had used nothing. */
  children_usage?: Usage | null;
  /** The number of model calls that were answered. */
  traces: number;
  tool_calls_made: number;
  /** Why the model last stopped, such as `end_turn` or `max_tokens`. */
  stop_reason: string | null;
  /** Present under `output_schema`. */
  output?: any;
  /** Present for `session.retry`. */
  retried?: boolean | null;
  metadata: Record<string, any>;
  /** Null unless the run is running. */
  phase: "model" | "waiting" | "paused" | null;
  usage_by_model: Record<string, Usage>;
  created_at: string;
  finished_at: string | null;
  duration_ms: number;
  /** Present if the run failed. */
  error?: string | null;
  /** Present if the run failed. */
  code?: "parse_error" | "unknown_command" | "invalid_request" | "not_found" | "conflict" | "session_busy" | "forbidden" | "limit_exceeded" | "overloaded" | "storage_error" | "internal" | "provider_not_configured" | "provider_auth" | "provider_quota" | "provider_error" | "context_overflow" | "tool_loop" | "budget_exceeded" | "output_invalid" | "interrupted" | null;
  /** Present if the run failed. */
  retryable?: boolean | null;
}

export interface RunList {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  runs: Array<RunDetails>;
  /** Always given, so that a biller can keep it and ask again later. */
  next_cursor: string;
  has_more: boolean;
}

export interface RunListQuery {
  /** A `next_cursor`; absent: from the first run. */
  cursor?: string | null;
  /** More than 1,000 is 1,000; absent: 100. */
  limit?: number;
}

export interface RunPaused {
  reason: "context_threshold" | "context_overflow";
}

export interface RunQuery {
  run_id: string;
  /** True: answer when the run ends. Absent: answer now. */
  wait?: boolean;
}

export interface RunQueued {
  /** From 1. */
  position: number;
}

export interface RunReport {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  status: "queued" | "running" | "completed" | "cancelled" | "failed";
  /** The final answer, or a cancelled run's partial text. */
  content: string;
  partial_preserved: boolean;
  usage: Usage;
  /** What its child agents had used by its end; absent if they had used nothing. */
  children_usage?: Usage | null;
  /** The number of model calls that were answered. */
  traces: number;
  tool_calls_made: number;
  /** Why the model last stopped, such as `end_turn` or `max_tokens`. */
  stop_reason: string | null;
  /** Present under `output_schema`. */
  output?: any;
  /** Present for `session.retry`. */
  retried?: boolean | null;
}

export interface RunResumed {
  reason: "requested" | "timeout" | "restart";
}

export interface RunResuming {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  run_id: string;
  resumed: boolean;
}

export interface RunRetrying {
  source: string;
  /** `output_schema` if an answer is sent back for repair; its `model.step` follows. */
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
}

export interface RunningSessions {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  running_session_count: number;
  running_run_count: number;
  sessions: Array<string>;
  runs: Array<ActiveRun>;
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
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  content: string;
  /** Absent or unknown: `system_memory`. */
  kind?: string;
  /** False: the seed is kept, and the model is not shown it. Absent: true. */
  enabled?: boolean;
  /** Seeds are shown by rising priority; absent: 0. */
  priority?: number;
  /** `end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt. */
  position?: "start" | "end";
  /** A repeat in this session adds nothing; absent: every command adds a seed. */
  idempotency_key?: string | null;
}

export interface SeedChanged {
  seed: Seed;
}

export interface SeedClear {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  /** Absent: all seeds. */
  kind?: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin" | null;
}

export interface SeedDelete {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  seed_id: string;
}

export interface SeedDeleted {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  seed_id: string;
  removed: Seed;
}

export interface SeedRemoved {
  seed_id: string;
}

export interface SeedSet {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  content: string;
  /** The kind whose seeds are replaced; absent: `system_memory`. */
  kind?: "system_memory" | "compaction_summary" | "user_preference" | "world_state" | "agent_state" | "pin";
  /** False: the seed is kept, and the model is not shown it. Absent: true. */
  enabled?: boolean;
  /** Seeds are shown by rising priority; absent: 0. */
  priority?: number;
  /** `end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt. */
  position?: "start" | "end";
  /** Absent: a new id. */
  seed_id?: string | null;
}

export interface SeedStored {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  seed: Seed;
}

export interface SeedsCleared {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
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
  /** How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10. */
  max_repeated_tool_calls?: number;
  /** False: answer once the input is stored. Absent: answer when the run ends. */
  wait?: boolean;
  /** A repeat in this session joins the first run or gives its result; absent: every command is a new run. */
  idempotency_key?: string | null;
  /** Hides that message and all later ones as the run starts; absent: hides nothing. */
  from_message_id?: string | null;
  /** Past one the run fails as `budget_exceeded`; absent: the session's limits. */
  limits?: Limits | null;
  /** `required` and `{name}` apply to the first step only; absent: the model chooses. */
  tool_choice?: "auto" | "none" | "required" | ForcedTool;
  /** The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run. */
  output_schema?: Record<string, any> | null;
  /** Under a provider's limit, higher goes first; absent: 0, or a retried run's. */
  priority?: number;
  /** Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it. */
  metadata?: Record<string, any>;
  /** W3C trace context; absent or malformed: the run starts a trace. */
  traceparent?: string | null;
  /** May be empty only beside media. */
  message?: string;
  /** Data URLs, or base64 whose type is read from its bytes. */
  images?: Array<string>;
  audio?: Array<Audio>;
  documents?: Array<Document>;
  /** What to do while another run is unfinished; absent: fail with `session_busy`. */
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
  /** All of history, hidden messages too. */
  message_count: number;
  /** The view with its tools. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  seed_count: number;
}

export interface SessionCreated {
  session_id: string;
  forked_from?: string | null;
  /** True if a command created the session by naming it; false for a fork or an import. */
  auto_created?: boolean | null;
}

export interface SessionDeleted {
  session_id: string;
  permanent?: boolean | null;
}

export interface SessionInfo {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  /** Null if the session is unknown. */
  session: SessionBrief | null;
  context: SessionContext;
  provider_override: boolean;
  system_prompt_override: boolean;
  tool_count: number;
  usage: Usage;
  metadata: Record<string, any>;
  toolsets: Array<string>;
  parent_session_id: string | null;
}

export interface SessionPage {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  page: number;
  limit: number;
  total: number;
  pages: number;
  sessions: Array<SessionSummary>;
  /** True if the page was cut short to fit a frame. */
  has_more: boolean;
}

export interface SessionQuery {
  /** From 0. */
  page?: number;
  /** More than 100 is 100; absent: 20. */
  limit?: number;
  /** Absent: all but the archived. Any other text matches no session, with a warning. */
  status?: "active" | "closed" | "archived" | null;
  /** Only sessions whose metadata has these keys with exactly these values; absent: all sessions. */
  metadata?: Record<string, any>;
  /** Only the child agents of this session; absent: all sessions. */
  parent_session_id?: string | null;
  /** A substring of the id or the title, in any case; absent: all sessions. */
  query?: string;
}

export interface SessionResult {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
}

export interface SessionSize {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  /** All of history, hidden messages too. */
  message_count: number;
  /** The view with its tools. */
  estimated_tokens: number;
  window_tokens: number;
  usage_percent: number;
  session_id: string;
}

export interface SessionState {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  active_run: ActiveRun | null;
  pending_tools: Array<PendingTool>;
  /** Up to 30, newest first. */
  recent_messages: Array<RecentMessage>;
  context: ContextStats;
  seed_count: number;
  current_seq: number;
  /** The text of the model call in progress, exactly as of `current_seq`. */
  partial_text: string;
  queued_runs: Array<QueuedRun>;
  has_more: boolean;
}

export interface SessionSummary {
  session_id: string;
  type: "chat";
  title: string;
  status: "active" | "closed" | "archived";
  created_at: string;
  updated_at: string;
  message_count: number;
  estimated_tokens: number;
  provider_override: boolean;
  system_prompt_override: boolean;
  /** The start of the last message. */
  summary: string;
  metadata: Record<string, any>;
  forked_from: string | null;
  parent_session_id: string | null;
}

export interface SessionUpdated {
  session_id: string;
  session: Session;
}

export interface Stats {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_count: number;
  tool_count: number;
  default_provider: DefaultProvider;
  /** In bytes of UTF-8. */
  system_prompt_length: number;
}

export interface Subscribe {
  /** Taken together with the frame's session and the keys of `cursors`. */
  session_ids?: Array<string | number>;
  /** Replays later events; 0 or absent: live events only. */
  since_seq?: number;
  /** Absent: the connection's other subscriptions end. */
  mode?: "replace" | "add";
  /** A `since_seq` for each session; here 0 replays all. */
  cursors?: Record<string, number>;
  /** True: this subscription never makes the connection an executor. */
  observe?: boolean;
}

export interface Subscribed {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  session_ids: Array<string>;
  subscribed: boolean;
  already_subscribed: boolean;
  mode: "replace" | "add";
  replaced_session_ids: Array<string>;
  since_seq: number;
  /** A map if there are several sessions. */
  current_seq: number | Record<string, number>;
  current_seq_by_session: Record<string, number>;
  /** A map if there are several sessions. */
  replayed: number | Record<string, number>;
  replayed_by_session: Record<string, number>;
}

export interface TextBlock {
  type: "text";
  text: string;
  /** Only on imported messages. */
  reasoning_content?: string | null;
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

export interface TokenParts {
  system_prompt: number;
  tools: number;
  seeds: number;
  messages: number;
}

export interface ToolCallCancelled {
  call_id: string;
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
  /** 0: no limit. */
  timeout_ms: number;
  /** From 1. It rises with each request for the call, also one that found no executor. */
  attempt: number;
  run_metadata: Record<string, any>;
  session_metadata: Record<string, any>;
  /** Where the tool was registered: the event's session, an ancestor of a child agent's, or empty if it is shared. */
  tool_session_id: string;
  /** True: claim the call with `tool.call.ack` before you run it. */
  ack: boolean;
  /** W3C trace context for the executor's own spans. */
  traceparent: string;
}

export interface ToolCallResult {
  tool_name: string;
  call_id: string;
  result: string;
  is_error: boolean;
  /** Present if the kernel settled the call, and no executor did. */
  code?: "outcome_unknown" | "not_run" | null;
}

export interface ToolChainDiagnosed {
  /** Each list has its last 50 ids. */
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
  /** The schema with a plain object at its root, as the `claude` and `openai` APIs take it. */
  compiled_schemas: Record<string, Record<string, any>>;
}

export interface ToolDetails {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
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
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  count: number;
  tools: Array<ToolSummary>;
  has_more: boolean;
}

export interface ToolRegister {
  /** Any name; the kernel maps it to one that the provider accepts, and back. */
  tool_name: string;
  /** Tells the model what the tool is for; absent: empty. */
  description?: string;
  /** A JSON Schema that input is checked against. A loose one is stored in standard form. Absent: any object. */
  schema?: Record<string, any> | null;
  /** A label of your own; absent: the connection's id. */
  client_id?: string;
  /** Labels of your own, which the kernel stores and does not enforce. */
  permissions?: Array<string>;
  /** How long a call may go without a result or progress; 0 or absent: no limit. */
  timeout_ms?: number;
  /** Labels of your own. */
  tags?: Array<string>;
  /** True: the executor claims each call before it runs it, so an unclaimed call can be handed over again. */
  ack?: boolean;
  /** True: running a call twice is harmless, so it is handed over until a result arrives. Not with `ack`. */
  idempotent?: boolean;
  /** `blocking`: the run waits for a decision. `deferred`: the model goes on, and is told the decision later. */
  approval?: "never" | "deferred" | "blocking";
  /** A JSON Schema: only input that fits it needs approval. Absent: all input does. */
  approval_when?: Record<string, any> | null;
}

export interface ToolRegistered {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  registered: string;
  session_id: string;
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
}

export interface ToolResultBlock {
  type: "tool_result";
  tool_use_id: string;
  content: string;
  is_error: boolean;
  images?: Array<ImageBlock> | null;
}

export interface ToolSummary {
  name: string;
  description: string;
  client_id: string;
  timeout_ms: number;
  tags: Array<string>;
  shared: boolean;
  /** How many live connections have registered it. */
  executors: number;
}

export interface ToolUnregistered {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  unregistered: string;
  session_id: string;
}

export interface ToolUseBlock {
  type: "tool_use";
  /** The `call_id`. */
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
  /** Where a checkpoint last cut. */
  applied_after_message_id?: string | null;
}

export interface TrimSet {
  /** The edit is a `conflict` unless the context has this version; absent: no check. */
  expected_version?: number | null;
  mode: "none" | "keep_recent_messages" | "include_after" | "checkpoint";
  /** For `keep_recent_messages`. */
  keep_messages?: number | null;
  /** For `include_after`. */
  message_id?: string | null;
  /** For `checkpoint`: cut when a user turn begins with more messages than this in view. */
  trigger_max_context_messages?: number | null;
  /** For `checkpoint`: how many user turns a cut keeps, the new one included. */
  retain_recent_turns?: number | null;
}

export interface Unarchived {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  session: Session;
  unarchived: boolean;
}

export interface Unsubscribe {
  /** Taken together with the frame's session. */
  session_ids?: Array<string | number>;
  /** True: ends all of the connection's subscriptions. Absent: only those named. */
  clear_all?: boolean;
}

export interface Unsubscribed {
  /** What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing. */
  warnings?: Array<string> | null;
  session_id: string;
  session_ids: Array<string>;
  unsubscribed: boolean;
  was_subscribed: boolean;
  removed_session_ids: Array<string>;
  clear_all: boolean;
}

export interface Update {
  /** Absent: unchanged. */
  title?: string | null;
  /** Replaces the metadata; executors get it as `session_metadata`. Absent: unchanged. */
  metadata?: Record<string, any> | null;
  /** The built-in tools to offer; absent: unchanged, at first none. */
  toolsets?: Array<"context" | "agents"> | null;
  /** Names or globs of the shared tools to offer; absent: unchanged, at first all. */
  shared_tools?: Array<string> | null;
  /** Replaces the limits for runs that give none; absent: unchanged. */
  limits?: Limits | null;
}

export interface Usage {
  /** Includes both cache figures. */
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_creation_tokens: number;
}

export interface Commands {
  /** Adds user input and runs the model loop. */
  "session.send": { params: Send; result: RunReport };
  /** Runs again from unfinished history, or regenerates with `from_message_id`. */
  "session.retry": { params: Retry; result: RunReport };
  /** Reads a run, or waits for its end. */
  "run.get": { params: RunQuery; result: RunDetails };
  /** Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false. */
  "run.cancel": { params: RunChoice; result: RunCancelling };
  /** Continues a paused run. */
  "run.resume": { params: RunChoice; result: RunResuming };
  /** Lists finished runs in order of finishing, for billing. */
  "run.list": { params: RunListQuery; result: RunList };
  /** Lists the runs in progress. */
  "runtime.sessions": { params: NoParams; result: RunningSessions };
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
  /** Reads a call. */
  "tool.call.status": { params: CallChoice; result: CallStatus };
  /** Lists a session's approvals, or the tenant's. */
  "approval.list": { params: ApprovalQuery; result: ApprovalList };
  /** Approves or denies a call. The first decision wins. */
  "approval.decide": { params: Decision; result: Decided };
  /** Adds a message and starts no run. */
  "session.message.insert": { params: Insert; result: Inserted };
  /** Pages and searches history. */
  "session.messages": { params: MessageQuery; result: MessagePage };
  /** Says how full the context is. */
  "session.get": { params: NoParams; result: SessionSize };
  /** Reads a session's settings and totals. */
  "session.info": { params: NoParams; result: SessionInfo };
  /** Gives what a client needs to draw a session and follow it from there. */
  "session.state": { params: MediaOption; result: SessionState };
  /** Pages sessions, most recently changed first. */
  "session.list": { params: SessionQuery; result: SessionPage };
  /** Sets a session's title, metadata, toolsets, shared tools and limits. */
  "session.update": { params: Update; result: SessionResult };
  /** Copies a session's messages, view, seeds, tools and settings. */
  "session.fork": { params: Fork; result: Forked };
  /** Cancels a session's runs and keeps its history. A later send reopens it. */
  "session.close": { params: NoParams; result: Closed };
  /** Takes a session out of the usual listing. */
  "session.archive": { params: NoParams; result: Archived };
  /** Undoes `session.archive`. */
  "session.unarchive": { params: NoParams; result: Unarchived };
  /** Cancels a session's runs and erases it, with its child agents. */
  "session.delete": { params: Delete; result: Deleted };
  /** Reads the system prompt. With no session: the tenant's default. */
  "system_prompt.get": { params: NoParams; result: Prompt };
  /** Sets the system prompt. With no session: the tenant's default. */
  "system_prompt.set": { params: PromptSet; result: PromptUpdated };
  /** Counts the tenant's sessions and tools. */
  "system.stats": { params: NoParams; result: Stats };
  /** Shows what the model would see now. */
  "context.preview": { params: PreviewQuery; result: Preview };
  /** Sets how much of the start of history is hidden. */
  "context.trim.set": { params: TrimSet; result: ContextEdited };
  /** Hides a range of messages, or only their tool output and media. */
  "context.exclude": { params: RangeEdit; result: ContextEdited };
  /** Undoes `context.exclude` for a range. */
  "context.include": { params: RangeEdit; result: ContextEdited };
  /** Sets the summary seed and hides history through a message, in one commit. */
  "context.compact": { params: Compact; result: ContextEdited };
  /** Drops the trim, the exclusions and the summary. */
  "context.reset": { params: ContextEdit; result: ContextEdited };
  /** Sets thresholds and pausing. */
  "context.configure": { params: Configure; result: Configured };
  /** Adds a standing piece of context. */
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
  /** A run waits behind another. */
  "run.queued": RunQueued;
  /** A run begins; the `message.added` of any input follows. */
  "run.started": RunStarted;
  /** A model call is tried again. Voids the deltas since the last `model.step`. */
  "run.retrying": RunRetrying;
  /** A run waits for `run.resume`. */
  "run.paused": RunPaused;
  /** A run goes on. Voids the deltas since the last `model.step`. */
  "run.resumed": RunResumed;
  /** A run ended with an answer. */
  "run.completed": RunCompleted;
  /** A run was cancelled. */
  "run.cancelled": RunCancelled;
  /** A run failed. */
  "run.failed": Failure;
  /** User input or an insert entered history. */
  "message.added": MessageAdded;
  /** A piece of text or thinking. */
  "model.delta": ModelDelta;
  /** A model call ended, and its message is stored. */
  "model.step": ModelStep;
  /** The final answer. */
  "model.completed": ModelCompleted;
  /** A piece of a call's arguments. */
  "tool.input.delta": ToolInputDelta;
  /** Run this call now. Only the executor gets it. */
  "tool.call.request": ToolCallRequest;
  /** A `tool.call.request` as all others, and all replays, get it. */
  "tool.call.observed": ToolCallRequest;
  /** An executor reported progress. */
  "tool.call.progress": ToolCallProgress;
  /** The call's result is no longer awaited. */
  "tool.call.cancelled": ToolCallCancelled;
  /** A call is settled. */
  "tool.call.result": ToolCallResult;
  /** At a run's first step, and when the view needed repair. */
  "tool_chain.diagnosed": ToolChainDiagnosed;
  /** A session's tool was registered, with or without a change. */
  "tool.registered": ToolChanged;
  /** A session's tool was removed. */
  "tool.unregistered": ToolChanged;
  /** The view crossed a threshold. */
  "context.threshold.reached": ThresholdReached;
  /** The provider refused the view as too long. */
  "context.overflow": ContextOverflow;
  /** The rules changed. */
  "context.updated": ContextUpdated;
  /** A seed was added. */
  "context.seed.added": SeedChanged;
  /** A seed replaced those of its kind. */
  "context.seed.updated": SeedChanged;
  /** A seed was deleted. */
  "context.seed.deleted": SeedRemoved;
  /** Seeds were cleared. */
  "context.seed.cleared": SeedsRemoved;
  /** An approval was made or has a new status. */
  "approval.updated": Approval;
  /** A child agent of this session has a new status. */
  "agent.updated": AgentUpdated;
  /** A session's first event. */
  "session.created": SessionCreated;
  /** `session.update` was applied. */
  "session.updated": SessionUpdated;
  /** The session was closed. */
  "session.closed": SessionClosed;
  /** The session was archived. */
  "session.archived": SessionArchived;
  /** The session left the archive. */
  "session.unarchived": SessionChanged;
  /** The session was erased. Sent live only. */
  "session.deleted": SessionDeleted;
}
