# Generated from the command table by `make generate`. Do not edit.
# ruff: noqa: E501
# fmt: off
"""The payloads of all commands, responses and events. At run time they are plain dicts."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class ActiveContext(TypedDict):
    context_id: str
    session_id: str
    mode: Literal["full", "sliding", "compacted"]
    rules: ContextRules
    created_at: str
    version: int
    """Rises with each edit of the rules or the seeds."""


class ActiveRun(TypedDict):
    session_id: str
    run_id: str
    duration_ms: int
    status: Literal["running", "cancelling"]
    phase: Literal["model", "waiting", "paused"]


class AgentUpdated(TypedDict):
    agent_id: str
    """The child's session id."""
    status: Literal["queued", "running", "completed", "cancelled", "failed", "deleted"]


class Approval(TypedDict):
    approval_id: str
    session_id: str
    call_id: str
    status: Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]
    """`committed` means that a decision is asked for."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: dict[str, Any]
    run_metadata: dict[str, Any]
    reason: str
    """The model's reason for asking, until a decision gives one of its own."""
    decided_by: str
    """The connection or the parent agent that decided; empty until then."""
    created_at: str


class ApprovalList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    approvals: list[Approval]
    """Oldest first, and at most 1,000."""
    has_more: bool


class ApprovalQuery(TypedDict):
    status: NotRequired[Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"] | None]
    """Absent: all approvals."""
    after_approval_id: NotRequired[str]
    """Only later approvals; absent: from the first."""


class Archived(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session: Session
    archived: bool
    """In this response only, `session.metadata` also has `archived_at`."""


class Audio(TypedDict):
    data: str
    """Base64."""
    format: str
    """Such as `wav` or `mp3`."""


class AudioBlock(TypedDict):
    type: Literal["audio"]
    source: AudioSource


class AudioSource(TypedDict):
    data: str
    """Base64; empty under `omit_media`."""
    format: str


class CallAccepted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    call_id: str
    accepted: bool
    """False if the call was settled already, or for progress if no executor may run it."""


class CallChoice(TypedDict):
    call_id: str


class CallClaim(TypedDict):
    call_id: str
    claim_id: str
    """Random for each delivery; reused only to retry this claim."""


class CallClaimed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    call_id: str
    claimed: bool
    """Run the tool only if this is true."""


class CallProgress(TypedDict):
    call_id: str
    progress: NotRequired[Any]
    """Any JSON value; absent: only a sign of life."""


class CallResult(TypedDict):
    call_id: str
    result: NotRequired[Any]
    """Any JSON value; one that is not a string reaches the model as JSON text. Absent: `null`."""
    is_error: NotRequired[bool]
    """True: the model is told that the call failed. Absent: false."""
    images: NotRequired[list[str]]
    """As in `session.send`."""


class CallStatus(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    call_id: str
    session_id: str
    tool_name: str
    state: Literal["awaiting_approval", "pending", "delivered", "claimed", "settled"]
    attempt: int
    result: NotRequired[str | None]
    is_error: NotRequired[bool | None]
    code: NotRequired[Literal["outcome_unknown", "not_run"] | None]
    late_result: NotRequired[LateResult | None]
    """A result that came after `outcome_unknown`."""


class Closed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    closed: bool
    unloaded: bool
    note: str


class CommandFrame(TypedDict):
    command: str
    request_id: NotRequired[str | int | None]
    """Echoed in the response; absent: the response has an empty one."""
    session_id: NotRequired[str | int | None]
    """Up to 256 characters, none of them a control character; absent or empty: no session."""
    payload: NotRequired[dict[str, Any] | None]
    """Absent: an empty object."""


class Compact(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    summary: str
    through_message_id: str
    """The last message to hide. A call whose results would stay in view stays too."""


class Configure(TypedDict):
    thresholds: NotRequired[list[int] | None]
    """Percents of the window that fire `context.threshold.reached`; absent: unchanged, at first `[80]`."""
    pause_at: NotRequired[int | None]
    """The percent at which a run pauses before a model call; 0: off. Absent: unchanged, at first 0."""
    pause_timeout_ms: NotRequired[int | None]
    """A paused run resumes by itself after this; absent: unchanged, at first 600000."""


class Configured(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    settings: ContextSettings


class ContextEdit(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""


class ContextEdited(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    active_context: ActiveContext


class ContextOverflow(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    error: str


class ContextRules(TypedDict):
    exclude_ranges: list[list[str]]
    """Pairs of a first and a last message id."""
    results_only_ranges: list[list[str]]
    """Likewise, for `results_only`."""
    trim: Trim
    compacted_through_message_id: NotRequired[str | None]
    """The last message that the summary of a compaction or an eviction describes; null if there is none."""
    base_seed_ids: list[str]


class ContextSettings(TypedDict):
    thresholds: list[int]
    pause_at: int
    pause_timeout_ms: int


class ContextStats(TypedDict):
    message_count: int
    """All of history, hidden messages too."""
    estimated_tokens: int
    """The view with its tools."""
    window_tokens: int
    usage_percent: int


class ContextUpdated(TypedDict):
    action: str
    context: ActiveContext


class Decided(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    approval_id: str
    session_id: str
    call_id: str
    status: Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]
    """`committed` means that a decision is asked for."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: dict[str, Any]
    run_metadata: dict[str, Any]
    reason: str
    """The model's reason for asking, until a decision gives one of its own."""
    decided_by: str
    """The connection or the parent agent that decided; empty until then."""
    created_at: str
    accepted: bool
    """False if it had been decided or cancelled already; the first decision wins."""


class Decision(TypedDict):
    approval_id: str
    approve: bool
    reason: NotRequired[str]
    """The model is told it."""


class DefaultProvider(TypedDict):
    protocol: str
    base_url: str
    model: str
    context_window_tokens: int


class Delete(TypedDict):
    permanent: NotRequired[bool]
    """Must be true."""


class Deleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    deleted: bool
    permanent: bool


class Document(TypedDict):
    media_type: str
    """`application/pdf`, or a `text/` type with an optional `charset`."""
    data: str
    """Base64."""
    name: NotRequired[str]
    """The model is shown it; absent: `document`."""


class DocumentBlock(TypedDict):
    type: Literal["document"]
    source: MediaSource
    name: str


class EventFrame(TypedDict):
    type: Literal["event"]
    id: str
    event_type: str
    session_id: str
    run_id: str
    """Empty if the event belongs to no run."""
    trace_id: str
    timestamp: str
    """RFC 3339, UTC."""
    event_seq: int
    """Counts from 1 in each session, only rises, and is never reused."""
    payload: dict[str, Any]


class Failure(TypedDict):
    """The payload of a failed response, and of `run.failed`."""
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    error: str
    """A sentence that names the cause and the mend."""
    code: Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted"]
    source: str
    """Where the fault is, such as `kernel`, `provider` or `storage`."""
    stage: str
    retryable: bool
    """Whether the same command may succeed later; with a `run_id`, whether `session.retry` may."""
    run_id: NotRequired[str | None]
    """Absent unless a run had begun."""
    usage: NotRequired[Usage | None]
    """Absent unless a run had begun."""
    children_usage: NotRequired[Usage | None]
    """What its child agents had used by its end; absent if they had used nothing."""


class ForcedTool(TypedDict):
    name: str


class Fork(TypedDict):
    source_session_id: str | int
    new_session_id: str | int
    through_message_id: NotRequired[str | None]
    """Absent: all of history."""


class Forked(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    source_session_id: str
    new_session_id: str
    session: Session
    forked: bool


class Hello(TypedDict):
    """The payload of the first frame, a response with the request id `hello`."""
    connection_id: str
    server_version: str
    commands: list[str]
    protocol_version: int
    limits: dict[str, int]
    """The kernel's `max_` settings."""
    tenant: str
    role: Literal["observer", "client", "admin"]


class ImageBlock(TypedDict):
    type: Literal["image"]
    source: MediaSource


class Insert(TypedDict):
    role: Literal["user", "assistant"]
    content: str
    idempotency_key: NotRequired[str | None]
    """A repeat in this session inserts nothing; absent: every command inserts."""


class Inserted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    message_id: str
    session_id: str
    role: Literal["user", "assistant"]


class LateResult(TypedDict):
    result: str
    is_error: bool


class Limits(TypedDict):
    max_steps: NotRequired[int | None]
    """Model calls in a run and its child agents; absent: the session's limit, else 200."""
    max_total_tokens: NotRequired[int | None]
    """Input and output tokens of those calls; absent: the session's limit, else none."""
    max_duration_ms: NotRequired[int | None]
    """From the start of a run; absent: the session's limit, else none."""


class ListedModel(TypedDict):
    id: str
    context_window_tokens: int | None
    """Null, like the fields after it, where the provider does not say."""
    supports_image: bool | None
    supports_audio: bool | None
    supports_documents: bool | None


class ListedProfile(TypedDict):
    name: str
    protocol: Literal["openai", "claude", "ollama", "openai_responses"]
    base_url: str
    model: str
    builtin: bool
    """True if the config file does not name it."""
    has_key: bool


class MediaOption(TypedDict):
    omit_media: NotRequired[bool]
    """True: media blocks come with empty `data`."""


class MediaSource(TypedDict):
    type: Literal["base64"]
    media_type: str
    data: str
    """Empty under `omit_media`."""


class Message(TypedDict):
    message_id: str
    session_id: str
    run_id: str
    role: Literal["user", "assistant"]
    kind: Literal["normal", "tool_result"]
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | DocumentBlock]
    token_estimate: int
    created_at: str
    metadata: dict[str, Any]
    text: str
    """The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame."""
    hidden: bool
    """Whether the view leaves it out."""


class MessageAdded(TypedDict):
    message_id: str
    role: Literal["user", "assistant"]
    content: str
    image_count: int
    audio_count: int
    session_id: NotRequired[str | None]
    """Present for an inserted message."""


class MessagePage(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    page: int
    limit: int
    order: Literal["asc", "desc"]
    total: int
    pages: int
    messages: list[Message]
    has_more: bool
    """True if the page was cut short to fit a frame."""


class MessageQuery(TypedDict):
    omit_media: NotRequired[bool]
    """True: media blocks come with empty `data`."""
    page: NotRequired[int]
    """From 0."""
    limit: NotRequired[int]
    """More than 200 is 200; absent: 50."""
    order: NotRequired[Literal["asc", "desc"]]
    """Absent: oldest first."""
    query: NotRequired[str]
    """A substring of `text`, in any case; absent: all messages."""
    role: NotRequired[Literal["user", "assistant"] | None]
    """Absent: both. Tool results have the role `user`."""
    run_id: NotRequired[str | None]
    """Absent: the messages of all runs, and inserted ones."""
    after_message_id: NotRequired[str | None]
    """Only later messages; absent: from the first."""


class ModelCompleted(TypedDict):
    content: str


class ModelDelta(TypedDict):
    delta: str
    event_type: Literal["text", "thinking"]


class ModelList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    models: list[ListedModel]
    profiles: list[ListedProfile]
    """The profiles that the caller may choose."""
    models_error: NotRequired[str | None]
    """Why `models` is empty, when no profile was named and the provider could not be asked."""


class ModelStep(TypedDict):
    step: int
    message_id: str
    provider: str
    model: str
    stop_reason: str
    usage: Usage
    first_token_ms: int
    duration_ms: int
    rejected: NotRequired[bool | None]
    """True if the answer does not fit `output_schema`, which voids the step's deltas; absent otherwise."""


class NoParams(TypedDict):
    """The command takes no payload."""


class PendingTool(TypedDict):
    call_id: str
    tool_name: str


class Preview(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    active_context: ActiveContext
    stats: ContextStats
    counts: PreviewCounts
    tokens: TokenParts
    """`estimated_tokens`, by part."""
    settings: ContextSettings
    messages: list[Message]
    seeds: list[Seed]
    preview: str
    """The view as text for people, with long lines cut."""
    has_more: bool
    request: NotRequired[dict[str, Any] | None]
    """Present if it was asked for. Only an operator sees `extra_body` in it."""


class PreviewCounts(TypedDict):
    all_messages: int
    active_messages: int
    """What the rules let through."""
    model_input_messages: int
    """The enabled seeds, and the messages that the model gets."""
    seeds: int


class PreviewQuery(TypedDict):
    request: NotRequired[bool]
    """True: also give the body that the provider would get."""
    omit_media: NotRequired[bool]
    """True: media blocks come with empty `data`."""


class Prompt(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    system_prompt: str
    is_session_override: bool


class PromptSet(TypedDict):
    system_prompt: str
    """Empty: no prompt, and not the default one."""


class PromptUpdated(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    system_prompt: str
    is_session_override: bool
    updated: bool


class Provider(TypedDict):
    """The settings that the session's next model call will use."""
    profile: str | None
    """Null for the default provider."""
    protocol: Literal["openai", "claude", "ollama", "openai_responses"]
    base_url: str
    api_key: str
    """A mask, or empty if no key is sent."""
    model: str
    max_tokens: int | None
    temperature: float | None
    supports_image: bool
    supports_audio: bool
    supports_documents: bool
    context_window_tokens: int
    thinking: bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | int | None
    tools_mode: Literal["standard", "text_match"]
    fallbacks: list[str]
    extra_body: dict[str, Any]
    """Empty for all but an operator."""


class ProviderInfo(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    is_override: bool
    """Whether the session has provider settings of its own."""
    provider: Provider


class ProviderModels(TypedDict):
    """Asks a provider which models it serves."""
    profile: NotRequired[str | None]
    """Left out: the session's provider, or with no session the default one."""


class ProviderUpdate(TypedDict):
    """Changes one session's provider. A field that is left out keeps its value."""
    profile: NotRequired[str | None]
    """A configured or built-in profile, or `default`. Changing it drops the session's other provider settings."""
    protocol: NotRequired[Literal["openai", "claude", "ollama", "openai_responses", "anthropic", ""] | None]
    """The wire API; `anthropic` is read as `claude`. Never set: the profile's."""
    base_url: NotRequired[str | None]
    """A bare host, a path that ends in a version, or the whole endpoint. No stored key follows it to another origin."""
    api_key: NotRequired[str | None]
    """Sent only to the origin that it is given for. The mask changes nothing."""
    model: NotRequired[str | None]
    """Never set: the profile's."""
    max_tokens: NotRequired[int | None]
    """The most output of one model call. Never set: the provider's default, or for `claude` the kernel's."""
    temperature: NotRequired[float | None]
    """Never set: not sent."""
    supports_image: NotRequired[bool | None]
    """Never set: what the provider says of the model, else true for most profiles."""
    supports_audio: NotRequired[bool | None]
    """Never set: what the provider says of the model, else false for most profiles. Only `openai` can carry audio."""
    supports_documents: NotRequired[bool | None]
    """Whether the model takes PDFs. Never set: what the provider says, else its profile's, else as `supports_image`."""
    context_window_tokens: NotRequired[int | None]
    """Never set, or set for an earlier model: the model's own, where that can be found."""
    thinking: NotRequired[bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | int | None]
    """On or off, a level of effort, or a budget in tokens. Never set: the model's default."""
    tools_mode: NotRequired[Literal["standard", "text_match"] | None]
    """`text_match` is for models with no tool calling. Never set: `standard`."""
    fallbacks: NotRequired[list[str] | None]
    """Profiles to try, in order, when the provider fails. Never set: the profile's."""
    extra_body: NotRequired[dict[str, Any] | None]
    """Merged into each request body, where a null removes a field. Never set: the profile's."""
    reset: NotRequired[bool]
    """Drops the session's provider settings before the other fields apply."""


class ProviderUpdated(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    provider: Provider


class Pull(TypedDict):
    since_seq: NotRequired[int]
    """Only later events; absent: from the first."""
    limit: NotRequired[int | None]
    """Absent: all that fit in a frame."""


class Pulled(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    since_seq: int
    current_seq: int
    count: int
    events: list[EventFrame]
    has_more: bool


class QueuedRun(TypedDict):
    run_id: str
    created_at: str


class RangeEdit(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    start_message_id: str
    end_message_id: NotRequired[str | None]
    """Absent: only the start message."""
    results_only: NotRequired[bool]
    """True: concerns only tool output and media, for which the model sees a short note. Absent: whole messages."""


class RecentMessage(TypedDict):
    message_id: str
    session_id: str
    run_id: str
    role: Literal["user", "assistant"]
    kind: Literal["normal", "tool_result"]
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | DocumentBlock]
    token_estimate: int
    created_at: str
    metadata: dict[str, Any]
    text: str
    """The text and tool-result blocks, joined. Cut to 1,000 characters if the message alone would fill the frame."""
    hidden: bool
    """Whether the view leaves it out."""
    has_tool_use: bool
    has_tool_result: bool


class ResponseFrame(TypedDict):
    type: Literal["response"]
    request_id: str | int
    success: bool
    payload: dict[str, Any]


class Retry(TypedDict):
    max_repeated_tool_calls: NotRequired[int]
    """How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10."""
    wait: NotRequired[bool]
    """False: answer once the input is stored. Absent: answer when the run ends."""
    idempotency_key: NotRequired[str | None]
    """A repeat in this session joins the first run or gives its result; absent: every command is a new run."""
    from_message_id: NotRequired[str | None]
    """Hides that message and all later ones as the run starts; absent: hides nothing."""
    limits: NotRequired[Limits | None]
    """Past one the run fails as `budget_exceeded`; absent: the session's limits."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply to the first step only; absent: the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run."""
    priority: NotRequired[int]
    """Under a provider's limit, higher goes first; absent: 0, or a retried run's."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it."""
    traceparent: NotRequired[str | None]
    """W3C trace context; absent or malformed: the run starts a trace."""
    if_busy: NotRequired[Literal["reject", "interrupt"]]
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class RunCancelled(TypedDict):
    reason: str
    partial_content: str
    preserved: bool
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """What its child agents had used by its end; absent if they had used nothing."""


class RunCancelling(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    status: Literal["cancelling", "not_found"]
    session_id: str
    run_id: str
    cancelled: bool


class RunChoice(TypedDict):
    run_id: NotRequired[str | None]
    """Absent: the session's active run."""


class RunCompleted(TypedDict):
    status: Literal["completed"]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    tool_calls_made: int
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """What its child agents had used by its end; absent if they had used nothing."""


class RunDetails(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    run_id: str
    status: Literal["queued", "running", "completed", "cancelled", "failed"]
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """What its child agents had used by its end; absent if they had used nothing."""
    traces: int
    """The number of model calls that were answered."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    output: NotRequired[Any]
    """Present under `output_schema`."""
    retried: NotRequired[bool | None]
    """Present for `session.retry`."""
    metadata: dict[str, Any]
    phase: Literal["model", "waiting", "paused"] | None
    """Null unless the run is running."""
    usage_by_model: dict[str, Usage]
    created_at: str
    finished_at: str | None
    duration_ms: int
    error: NotRequired[str | None]
    """Present if the run failed."""
    code: NotRequired[Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted"] | None]
    """Present if the run failed."""
    retryable: NotRequired[bool | None]
    """Present if the run failed."""


class RunList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    runs: list[RunDetails]
    next_cursor: str
    """Always given, so that a biller can keep it and ask again later."""
    has_more: bool


class RunListQuery(TypedDict):
    cursor: NotRequired[str | None]
    """A `next_cursor`; absent: from the first run."""
    limit: NotRequired[int]
    """More than 1,000 is 1,000; absent: 100."""


class RunPaused(TypedDict):
    reason: Literal["context_threshold", "context_overflow"]


class RunQuery(TypedDict):
    run_id: str
    wait: NotRequired[bool]
    """True: answer when the run ends. Absent: answer now."""


class RunQueued(TypedDict):
    position: int
    """From 1."""


class RunReport(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    run_id: str
    status: Literal["queued", "running", "completed", "cancelled", "failed"]
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """What its child agents had used by its end; absent if they had used nothing."""
    traces: int
    """The number of model calls that were answered."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    output: NotRequired[Any]
    """Present under `output_schema`."""
    retried: NotRequired[bool | None]
    """Present for `session.retry`."""


class RunResumed(TypedDict):
    reason: Literal["requested", "timeout", "restart"]


class RunResuming(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    run_id: str
    resumed: bool


class RunRetrying(TypedDict):
    source: str
    stage: str
    """`output_schema` if an answer is sent back for repair; its `model.step` follows."""
    attempt: int
    next_attempt: int
    max_retries: int
    max_attempts: int
    delay_ms: int
    error: str
    retryable: bool
    model: str
    """The model of the next attempt."""


class RunStarted(TypedDict):
    provider: str
    model: str


class RunningSessions(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    running_session_count: int
    running_run_count: int
    sessions: list[str]
    runs: list[ActiveRun]


class Seed(TypedDict):
    seed_id: str
    session_id: str
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]
    content: str
    enabled: bool
    priority: int
    position: Literal["start", "end"]


class SeedAdd(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    content: str
    kind: NotRequired[str]
    """Absent or unknown: `system_memory`."""
    enabled: NotRequired[bool]
    """False: the seed is kept, and the model is not shown it. Absent: true."""
    priority: NotRequired[int]
    """Seeds are shown by rising priority; absent: 0."""
    position: NotRequired[Literal["start", "end"]]
    """`end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt."""
    idempotency_key: NotRequired[str | None]
    """A repeat in this session adds nothing; absent: every command adds a seed."""


class SeedChanged(TypedDict):
    seed: Seed


class SeedClear(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    kind: NotRequired[Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None]
    """Absent: all seeds."""


class SeedDelete(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    seed_id: str


class SeedDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    seed_id: str
    removed: Seed


class SeedRemoved(TypedDict):
    seed_id: str


class SeedSet(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    content: str
    kind: NotRequired[Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]]
    """The kind whose seeds are replaced; absent: `system_memory`."""
    enabled: NotRequired[bool]
    """False: the seed is kept, and the model is not shown it. Absent: true."""
    priority: NotRequired[int]
    """Seeds are shown by rising priority; absent: 0."""
    position: NotRequired[Literal["start", "end"]]
    """`end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt."""
    seed_id: NotRequired[str | None]
    """Absent: a new id."""


class SeedStored(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    seed: Seed


class SeedsCleared(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None
    removed: list[Seed]


class SeedsRemoved(TypedDict):
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None
    removed_count: int


class Send(TypedDict):
    max_repeated_tool_calls: NotRequired[int]
    """How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10."""
    wait: NotRequired[bool]
    """False: answer once the input is stored. Absent: answer when the run ends."""
    idempotency_key: NotRequired[str | None]
    """A repeat in this session joins the first run or gives its result; absent: every command is a new run."""
    from_message_id: NotRequired[str | None]
    """Hides that message and all later ones as the run starts; absent: hides nothing."""
    limits: NotRequired[Limits | None]
    """Past one the run fails as `budget_exceeded`; absent: the session's limits."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply to the first step only; absent: the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run."""
    priority: NotRequired[int]
    """Under a provider's limit, higher goes first; absent: 0, or a retried run's."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it."""
    traceparent: NotRequired[str | None]
    """W3C trace context; absent or malformed: the run starts a trace."""
    message: NotRequired[str]
    """May be empty only beside media."""
    images: NotRequired[list[str]]
    """Data URLs, or base64 whose type is read from its bytes."""
    audio: NotRequired[list[Audio]]
    documents: NotRequired[list[Document]]
    if_busy: NotRequired[Literal["reject", "queue", "interrupt", "steer"]]
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class Session(TypedDict):
    session_id: str
    type: Literal["chat"]
    title: str
    status: Literal["active", "closed", "archived"]
    created_at: str
    updated_at: str
    session_type: Literal["chat"]
    active_context_id: str
    metadata: dict[str, Any]


class SessionArchived(TypedDict):
    session_id: str
    archived_at: NotRequired[str | None]


class SessionBrief(TypedDict):
    session_id: str
    type: Literal["chat"]
    title: str
    status: Literal["active", "closed", "archived"]
    created_at: str
    updated_at: str


class SessionChanged(TypedDict):
    session_id: str


class SessionClosed(TypedDict):
    session_id: str
    reason: NotRequired[Literal["closed"] | None]


class SessionContext(TypedDict):
    message_count: int
    """All of history, hidden messages too."""
    estimated_tokens: int
    """The view with its tools."""
    window_tokens: int
    usage_percent: int
    seed_count: int


class SessionCreated(TypedDict):
    session_id: str
    forked_from: NotRequired[str | None]
    auto_created: NotRequired[bool | None]
    """True if a command created the session by naming it; false for a fork or an import."""


class SessionDeleted(TypedDict):
    session_id: str
    permanent: NotRequired[bool | None]


class SessionInfo(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session: SessionBrief | None
    """Null if the session is unknown."""
    context: SessionContext
    provider_override: bool
    system_prompt_override: bool
    tool_count: int
    usage: Usage
    metadata: dict[str, Any]
    toolsets: list[str]
    parent_session_id: str | None


class SessionPage(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    page: int
    limit: int
    total: int
    pages: int
    sessions: list[SessionSummary]
    has_more: bool
    """True if the page was cut short to fit a frame."""


class SessionQuery(TypedDict):
    page: NotRequired[int]
    """From 0."""
    limit: NotRequired[int]
    """More than 100 is 100; absent: 20."""
    status: NotRequired[Literal["active", "closed", "archived"] | None]
    """Absent: all but the archived. Any other text matches no session, with a warning."""
    metadata: NotRequired[dict[str, Any]]
    """Only sessions whose metadata has these keys with exactly these values; absent: all sessions."""
    parent_session_id: NotRequired[str | None]
    """Only the child agents of this session; absent: all sessions."""
    query: NotRequired[str]
    """A substring of the id or the title, in any case; absent: all sessions."""


class SessionResult(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session: Session


class SessionSize(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    message_count: int
    """All of history, hidden messages too."""
    estimated_tokens: int
    """The view with its tools."""
    window_tokens: int
    usage_percent: int
    session_id: str


class SessionState(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    active_run: ActiveRun | None
    pending_tools: list[PendingTool]
    recent_messages: list[RecentMessage]
    """Up to 30, newest first."""
    context: ContextStats
    seed_count: int
    current_seq: int
    partial_text: str
    """The text of the model call in progress, exactly as of `current_seq`."""
    queued_runs: list[QueuedRun]
    has_more: bool


class SessionSummary(TypedDict):
    session_id: str
    type: Literal["chat"]
    title: str
    status: Literal["active", "closed", "archived"]
    created_at: str
    updated_at: str
    message_count: int
    estimated_tokens: int
    provider_override: bool
    system_prompt_override: bool
    summary: str
    """The start of the last message."""
    metadata: dict[str, Any]
    forked_from: str | None
    parent_session_id: str | None


class SessionUpdated(TypedDict):
    session_id: str
    session: Session


class Stats(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_count: int
    tool_count: int
    default_provider: DefaultProvider
    system_prompt_length: int
    """In bytes of UTF-8."""


class Subscribe(TypedDict):
    session_ids: NotRequired[list[str | int]]
    """Taken together with the frame's session and the keys of `cursors`."""
    since_seq: NotRequired[int]
    """Replays later events; 0 or absent: live events only."""
    mode: NotRequired[Literal["replace", "add"]]
    """Absent: the connection's other subscriptions end."""
    cursors: NotRequired[dict[str, int]]
    """A `since_seq` for each session; here 0 replays all."""
    observe: NotRequired[bool]
    """True: this subscription never makes the connection an executor."""


class Subscribed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session_ids: list[str]
    subscribed: bool
    already_subscribed: bool
    mode: Literal["replace", "add"]
    replaced_session_ids: list[str]
    since_seq: int
    current_seq: int | dict[str, int]
    """A map if there are several sessions."""
    current_seq_by_session: dict[str, int]
    replayed: int | dict[str, int]
    """A map if there are several sessions."""
    replayed_by_session: dict[str, int]


class TextBlock(TypedDict):
    type: Literal["text"]
    text: str
    reasoning_content: NotRequired[str | None]
    """Only on imported messages."""


class ThinkingBlock(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: NotRequired[str | None]


class ThresholdReached(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    threshold: int


class TokenParts(TypedDict):
    system_prompt: int
    tools: int
    seeds: int
    messages: int


class ToolCallCancelled(TypedDict):
    call_id: str


class ToolCallProgress(TypedDict):
    call_id: str
    tool_name: str
    progress: Any


class ToolCallRequest(TypedDict):
    tool_name: str
    call_id: str
    input: dict[str, Any]
    timeout_ms: int
    """0: no limit."""
    attempt: int
    """From 1. It rises with each request for the call, also one that found no executor."""
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    tool_session_id: str
    """Where the tool was registered: the event's session, an ancestor of a child agent's, or empty if it is shared."""
    ack: bool
    """True: claim the call with `tool.call.ack` before you run it."""
    traceparent: str
    """W3C trace context for the executor's own spans."""


class ToolCallResult(TypedDict):
    tool_name: str
    call_id: str
    result: str
    is_error: bool
    code: NotRequired[Literal["outcome_unknown", "not_run"] | None]
    """Present if the kernel settled the call, and no executor did."""


class ToolChainDiagnosed(TypedDict):
    report: ToolChainReport
    """Each list has its last 50 ids."""


class ToolChainReport(TypedDict):
    original_message_count: int
    sanitized_message_count: int
    complete_tool_call_ids: list[str]
    dropped_incomplete_tool_call_ids: list[str]
    dropped_orphan_tool_result_ids: list[str]


class ToolChanged(TypedDict):
    tool_name: str
    client_id: str
    session_id: str


class ToolChoice(TypedDict):
    tool_name: str


class ToolDefinition(TypedDict):
    name: str
    description: str
    input_schema: dict[str, Any]
    compiled_schemas: dict[str, dict[str, Any]]
    """The schema with a plain object at its root, as the `claude` and `openai` APIs take it."""


class ToolDetails(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    tool: ToolDefinition
    registration: ToolRegistration


class ToolInputDelta(TypedDict):
    call_id: str
    tool_name: str
    delta: str


class ToolList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    count: int
    tools: list[ToolSummary]
    has_more: bool


class ToolRegister(TypedDict):
    tool_name: str
    """Any name; the kernel maps it to one that the provider accepts, and back."""
    description: NotRequired[str]
    """Tells the model what the tool is for; absent: empty."""
    schema: NotRequired[dict[str, Any] | None]
    """A JSON Schema that input is checked against. A loose one is stored in standard form. Absent: any object."""
    client_id: NotRequired[str]
    """A label of your own; absent: the connection's id."""
    permissions: NotRequired[list[str]]
    """Labels of your own, which the kernel stores and does not enforce."""
    timeout_ms: NotRequired[int]
    """How long a call may go without a result or progress; 0 or absent: no limit."""
    tags: NotRequired[list[str]]
    """Labels of your own."""
    ack: NotRequired[bool]
    """True: the executor claims each call before it runs it, so an unclaimed call can be handed over again."""
    idempotent: NotRequired[bool]
    """True: running a call twice is harmless, so it is handed over until a result arrives. Not with `ack`."""
    approval: NotRequired[Literal["never", "deferred", "blocking"]]
    """`blocking`: the run waits for a decision. `deferred`: the model goes on, and is told the decision later."""
    approval_when: NotRequired[dict[str, Any] | None]
    """A JSON Schema: only input that fits it needs approval. Absent: all input does."""


class ToolRegistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    registered: str
    session_id: str


class ToolRegistration(TypedDict):
    tool_name: str
    description: str
    client_id: str
    permissions: list[str]
    timeout_ms: int
    tags: list[str]
    ack: bool
    idempotent: bool
    approval: Literal["never", "deferred", "blocking"]
    approval_when: dict[str, Any] | None


class ToolResultBlock(TypedDict):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str
    is_error: bool
    images: NotRequired[list[ImageBlock] | None]


class ToolSummary(TypedDict):
    name: str
    description: str
    client_id: str
    timeout_ms: int
    tags: list[str]
    shared: bool
    executors: int
    """How many live connections have registered it."""


class ToolUnregistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    unregistered: str
    session_id: str


class ToolUseBlock(TypedDict):
    type: Literal["tool_use"]
    id: str
    """The `call_id`."""
    name: str
    input: dict[str, Any]


class Trim(TypedDict):
    mode: Literal["none", "keep_recent_messages", "include_after", "checkpoint"]
    keep_messages: NotRequired[int | None]
    message_id: NotRequired[str | None]
    trigger_max_context_messages: NotRequired[int | None]
    retain_recent_turns: NotRequired[int | None]
    applied_after_message_id: NotRequired[str | None]
    """Where a checkpoint last cut."""


class TrimSet(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit is a `conflict` unless the context has this version; absent: no check."""
    mode: Literal["none", "keep_recent_messages", "include_after", "checkpoint"]
    keep_messages: NotRequired[int | None]
    """For `keep_recent_messages`."""
    message_id: NotRequired[str | None]
    """For `include_after`."""
    trigger_max_context_messages: NotRequired[int | None]
    """For `checkpoint`: cut when a user turn begins with more messages than this in view."""
    retain_recent_turns: NotRequired[int | None]
    """For `checkpoint`: how many user turns a cut keeps, the new one included."""


class Unarchived(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session: Session
    unarchived: bool


class Unsubscribe(TypedDict):
    session_ids: NotRequired[list[str | int]]
    """Taken together with the frame's session."""
    clear_all: NotRequired[bool]
    """True: ends all of the connection's subscriptions. Absent: only those named."""


class Unsubscribed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
    session_id: str
    session_ids: list[str]
    unsubscribed: bool
    was_subscribed: bool
    removed_session_ids: list[str]
    clear_all: bool


class Update(TypedDict):
    title: NotRequired[str | None]
    """Absent: unchanged."""
    metadata: NotRequired[dict[str, Any] | None]
    """Replaces the metadata; executors get it as `session_metadata`. Absent: unchanged."""
    toolsets: NotRequired[list[Literal["context", "agents"]] | None]
    """The built-in tools to offer; absent: unchanged, at first none."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer; absent: unchanged, at first all."""
    limits: NotRequired[Limits | None]
    """Replaces the limits for runs that give none; absent: unchanged."""


class Usage(TypedDict):
    input_tokens: int
    """Includes both cache figures."""
    output_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int


class SendOptions(TypedDict):
    """The part of `Send` that is given as keywords."""
    max_repeated_tool_calls: NotRequired[int]
    """How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10."""
    idempotency_key: NotRequired[str | None]
    """A repeat in this session joins the first run or gives its result; absent: every command is a new run."""
    from_message_id: NotRequired[str | None]
    """Hides that message and all later ones as the run starts; absent: hides nothing."""
    limits: NotRequired[Limits | None]
    """Past one the run fails as `budget_exceeded`; absent: the session's limits."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply to the first step only; absent: the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run."""
    priority: NotRequired[int]
    """Under a provider's limit, higher goes first; absent: 0, or a retried run's."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it."""
    traceparent: NotRequired[str | None]
    """W3C trace context; absent or malformed: the run starts a trace."""
    audio: NotRequired[list[Audio]]
    documents: NotRequired[list[Document]]
    if_busy: NotRequired[Literal["reject", "queue", "interrupt", "steer"]]
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class RetryOptions(TypedDict):
    """The part of `Retry` that is given as keywords."""
    max_repeated_tool_calls: NotRequired[int]
    """How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10."""
    idempotency_key: NotRequired[str | None]
    """A repeat in this session joins the first run or gives its result; absent: every command is a new run."""
    from_message_id: NotRequired[str | None]
    """Hides that message and all later ones as the run starts; absent: hides nothing."""
    limits: NotRequired[Limits | None]
    """Past one the run fails as `budget_exceeded`; absent: the session's limits."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply to the first step only; absent: the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run."""
    priority: NotRequired[int]
    """Under a provider's limit, higher goes first; absent: 0, or a retried run's."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it."""
    traceparent: NotRequired[str | None]
    """W3C trace context; absent or malformed: the run starts a trace."""
    if_busy: NotRequired[Literal["reject", "interrupt"]]
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class ToolOptions(TypedDict):
    """The part of `ToolRegister` that is given as keywords."""
    client_id: NotRequired[str]
    """A label of your own; absent: the connection's id."""
    permissions: NotRequired[list[str]]
    """Labels of your own, which the kernel stores and does not enforce."""
    timeout_ms: NotRequired[int]
    """How long a call may go without a result or progress; 0 or absent: no limit."""
    tags: NotRequired[list[str]]
    """Labels of your own."""
    ack: NotRequired[bool]
    """True: the executor claims each call before it runs it, so an unclaimed call can be handed over again."""
    idempotent: NotRequired[bool]
    """True: running a call twice is harmless, so it is handed over until a result arrives. Not with `ack`."""
    approval: NotRequired[Literal["never", "deferred", "blocking"]]
    """`blocking`: the run waits for a decision. `deferred`: the model goes on, and is told the decision later."""
    approval_when: NotRequired[dict[str, Any] | None]
    """A JSON Schema: only input that fits it needs approval. Absent: all input does."""
