# Generated from the command table by `make generate`. Do not edit.
# ruff: noqa: E501, RUF100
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
    """Increases with each edit of the rules or the seeds."""


class ActiveRun(TypedDict):
    session_id: str
    run_id: str
    duration_ms: int
    status: Literal["running", "cancelling"]
    phase: Literal["model", "budget", "waiting", "paused"]


class Agent(TypedDict):
    """Has only the fields that `agent.put` was given."""
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    name: str
    version: int
    description: str
    created_at: str
    """When this version was stored."""
    system_prompt: NotRequired[str | None]
    provider: NotRequired[dict[str, Any] | None]
    """Only an operator sees `extra_body`, `provider_tools` and the query of `base_url`."""
    shared_tools: NotRequired[list[str] | None]
    toolsets: NotRequired[list[str] | None]
    limits: NotRequired[dict[str, Any] | None]
    context: NotRequired[dict[str, Any] | None]
    handoffs: NotRequired[list[str] | None]
    hooks: NotRequired[dict[str, Any] | None]
    retention_days: NotRequired[float | None]


class AgentContext(TypedDict):
    """The fields of `context.configure`."""
    thresholds: NotRequired[list[int] | None]
    """The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`. Unchanged if absent."""
    pause_at: NotRequired[int | None]
    """A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns pausing off. Unchanged if absent."""
    pause_timeout_ms: NotRequired[int | None]
    """A paused run resumes automatically after this time. Initially 600000. Unchanged if absent."""
    on_pause: NotRequired[Literal["wait", "summarize"] | None]
    """With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run. Initially `wait`. Unchanged if absent."""
    keep: NotRequired[int | None]
    """For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent."""
    instructions: NotRequired[str | None]
    """The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged if absent."""


class AgentDelete(TypedDict):
    name: str


class AgentDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    name: str
    deleted: bool
    """False if there was no such agent."""


class AgentList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    agents: list[AgentSummary]
    """The newest version of each agent, sorted by name."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class AgentListQuery(TypedDict):
    cursor: NotRequired[str | None]
    """The `next_cursor` of the previous page. If absent, the list starts from the first name."""
    limit: NotRequired[int]
    """The maximum number of agents, capped at 1,000. If absent, the limit is 1,000."""


class AgentPut(TypedDict):
    """A whole definition. A field that is absent is not part of the new version."""
    name: str
    description: NotRequired[str]
    """What the agent is for. The models of agents that may hand off to this one see it."""
    system_prompt: NotRequired[str | None]
    """If absent, the tenant's default prompt applies."""
    provider: NotRequired[ProviderChoice | None]
    """It may not hold a key, so name a profile that has one. If absent, the default provider is used."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer the model. If absent, all are offered."""
    toolsets: NotRequired[list[Literal["context", "agents"]] | None]
    """The built-in toolsets to offer the model. If absent, none is offered."""
    limits: NotRequired[Limits | None]
    """The limits of runs whose session does not set them. If absent, the defaults apply."""
    context: NotRequired[AgentContext | None]
    """Thresholds, pausing and summaries. If absent, the defaults apply."""
    handoffs: NotRequired[list[str] | None]
    """The agents that the model may hand the session to, or start as child agents. If absent, there are none."""
    hooks: NotRequired[Hooks | None]
    """If absent, no text is screened."""
    retention_days: NotRequired[float | None]
    """The agent's sessions are deleted this long after their last message. If 0 or absent, they are kept."""
    expected_version: NotRequired[int | None]
    """The command fails with `conflict` unless this is the newest version, or is 0 and there is no such agent. If absent, the version is not checked."""
    from_version: NotRequired[int | None]
    """The earlier version that this definition restores. The provider settings that only an operator can see are then copied from that version. If absent, those of the newest version are kept."""
    dry_run: NotRequired[bool]
    """If true, the definition is checked and compared with the newest version, but not stored. It cannot be combined with `expected_version`."""


class AgentQuery(TypedDict):
    name: str
    version: NotRequired[int | None]
    """If absent, returns the newest version."""


class AgentStored(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    name: str
    version: int
    """The newest version. After a dry run, it is 0 if there is no such agent."""
    created: bool
    """False if the newest version already had this content. After a dry run, true if a version would be created."""
    definition: NotRequired[dict[str, Any] | None]
    """Only after a dry run: the fields as the kernel would store them, and as `agent.get` would show them."""


class AgentSummary(TypedDict):
    name: str
    version: int
    description: str
    created_at: str
    """When this version was stored."""


class AgentUpdated(TypedDict):
    agent_id: str
    """The child's session id."""
    status: Literal["queued", "running", "completed", "cancelled", "failed", "deleted"]


class Approval(TypedDict):
    approval_id: str
    session_id: str
    call_id: str
    status: Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]
    """`committed` means that the approval is waiting for a decision."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: dict[str, Any]
    """The input that the tool gets if the call is approved."""
    requested_input: NotRequired[dict[str, Any] | None]
    """The input that the model asked for. Present only if the decision changed it."""
    run_metadata: dict[str, Any]
    reason: str
    """The model's reason for asking. If the decision has a reason, that reason replaces it."""
    decided_by: str
    """The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a decision."""
    created_at: str


class ApprovalList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    approvals: list[Approval]
    """At most 1,000 approvals, oldest first."""
    has_more: bool


class ApprovalQuery(TypedDict):
    status: NotRequired[Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"] | None]
    """Returns only approvals with this status. If absent, returns all approvals."""
    after_approval_id: NotRequired[str]
    """Returns only approvals after this approval. If absent, starts from the first approval."""


class Archived(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session: Session
    archived: bool
    """In this response only, `session.metadata` also has `archived_at`."""


class Audio(TypedDict):
    data: str
    """The content in base64."""
    format: str
    """The audio format, such as `wav` or `mp3`."""


class AudioBlock(TypedDict):
    type: Literal["audio"]
    source: AudioSource


class AudioSource(TypedDict):
    data: str
    """The audio in base64. Empty if the command set `omit_media`."""
    format: str


class Budget(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    account: str
    source: Literal["account", "default"] | None
    """Whether the account has its own budget or that of `*`. Null if it has neither."""
    max_cost_usd: float | None
    max_tokens: int | None
    period: Literal["day", "month", "total"]
    spent: Spending
    """In the present period. It is zero for `*`, since each account counts apart."""
    reserved: Spending
    """By requests in progress."""
    resets_at: str | None
    """When the next period starts. Null for `total`."""


class BudgetChoice(TypedDict):
    account: str
    """`*` is the default for each account that has no budget of its own."""


class BudgetDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    account: str
    deleted: bool
    """False if the account had no budget of its own."""


class BudgetSet(TypedDict):
    """A whole budget. It needs `max_cost_usd`, `max_tokens` or both."""
    account: str
    """`*` is the default for each account that has no budget of its own."""
    max_cost_usd: NotRequired[float | None]
    """If absent, the cost is not capped."""
    max_tokens: NotRequired[int | None]
    """The maximum total of input and output tokens. If absent, tokens are not capped."""
    period: NotRequired[Literal["day", "month", "total"]]
    """Spending counts from the start of the day or the month, in UTC. If absent, all spending counts."""


class CallAccepted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    call_id: str
    accepted: bool
    """False if the call already has a result. For a progress report, also false if no executor may run the call."""


class CallChoice(TypedDict):
    call_id: str


class CallClaim(TypedDict):
    call_id: str
    claim_id: str
    """A new random id for each delivery of the call. Reuse an id only to retry the same claim."""


class CallClaimed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    call_id: str
    claimed: bool
    """Run the tool only if this is true."""


class CallDetach(TypedDict):
    call_id: str
    claim_id: NotRequired[str | None]
    """Required for a tool with `ack`: the id that the call was claimed with."""
    timeout_ms: NotRequired[int]
    """How long to wait for the result, after which the outcome is unknown. If 0 or absent, the call waits until its run ends."""


class CallDetached(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    call_id: str
    detached: bool
    """False if the call already has a result."""


class CallList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    calls: list[OpenCall]
    """Oldest first."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class CallProgress(TypedDict):
    call_id: str
    progress: NotRequired[Any]
    """Any JSON value. If absent, the command only reports that the call is still running."""


class CallQuery(TypedDict):
    state: NotRequired[Literal["awaiting_approval", "pending", "delivered", "claimed", "detached"] | None]
    """Returns only calls in this state. If absent, returns all open calls."""
    cursor: NotRequired[str | None]
    """The `next_cursor` of the previous page. If absent, the list starts from the oldest call."""
    limit: NotRequired[int]
    """The maximum number of calls, capped at 1,000. If absent, the limit is 1,000."""


class CallResult(TypedDict):
    call_id: str
    result: NotRequired[Any]
    """Any JSON value. A value that is not a string reaches the model as JSON text. If absent, the result is `null`."""
    is_error: NotRequired[bool]
    """If true, the model is told that the call failed. False if absent."""
    images: NotRequired[list[str]]
    """Images in the same format as in `session.send`."""


class CallStatus(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    call_id: str
    session_id: str
    tool_name: str
    state: Literal["awaiting_approval", "pending", "delivered", "claimed", "detached", "settled"]
    attempt: int
    result: NotRequired[str | None]
    is_error: NotRequired[bool | None]
    code: NotRequired[Literal["outcome_unknown", "not_run"] | None]
    shortened: NotRequired[bool | None]
    late_result: NotRequired[LateResult | None]
    """A result that arrived after the call had ended as `outcome_unknown`."""


class Citation(TypedDict):
    """A source of a model's text. A field is absent if the provider does not give it."""
    url: NotRequired[str | None]
    title: NotRequired[str | None]
    """The title of the page, or the name of the document or file."""
    cited_text: NotRequired[str | None]
    """The passage of the source, cut to 2,000 characters."""
    file_id: NotRequired[str | None]
    """The provider's id of the file."""
    start: NotRequired[int | None]
    """Where the supported text starts, in Unicode code points."""
    end: NotRequired[int | None]
    """Where the supported text ends. The code point at this offset is not part of it."""


class Closed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    closed: bool
    unloaded: bool
    note: str


class CommandFrame(TypedDict):
    command: str
    request_id: NotRequired[str | int | None]
    """The response repeats this id. If absent, the response's `request_id` is empty."""
    session_id: NotRequired[str | int | None]
    """Up to 256 characters, with no control characters. If absent or empty, the command has no session."""
    payload: NotRequired[dict[str, Any] | None]
    """The command's fields. If absent, the payload is an empty object."""
    unless_deleted_since: NotRequired[int | None]
    """An `event_seq` of the session, or 0. If the session was deleted after that event, the command fails with `not_found`, even if the id is in use again. If absent, a command that writes creates the session again."""


class Compact(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    summary: str
    through_message_id: str
    """The last message to hide. A tool call stays visible if its results do."""


class Configure(TypedDict):
    thresholds: NotRequired[list[int] | None]
    """The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`. Unchanged if absent."""
    pause_at: NotRequired[int | None]
    """A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns pausing off. Unchanged if absent."""
    pause_timeout_ms: NotRequired[int | None]
    """A paused run resumes automatically after this time. Initially 600000. Unchanged if absent."""
    on_pause: NotRequired[Literal["wait", "summarize"] | None]
    """With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run. Initially `wait`. Unchanged if absent."""
    keep: NotRequired[int | None]
    """For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must be below `pause_at`. Initially a third of `pause_at`. Unchanged if absent."""
    instructions: NotRequired[str | None]
    """The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged if absent."""


class Configured(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    settings: ContextSettings


class ContextEdit(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""


class ContextEdited(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    active_context: ActiveContext


class ContextOverflow(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    error: str


class ContextRules(TypedDict):
    exclude_ranges: list[list[str]]
    """The excluded ranges. Each range is a pair of its first and last message id."""
    results_only_ranges: list[list[str]]
    """The ranges that were excluded with `results_only`, in the same form."""
    trim: Trim
    compacted_through_message_id: NotRequired[str | None]
    """The last message that the summary of a compaction or an eviction covers. Null if there is no compaction."""
    base_seed_ids: list[str]


class ContextSettings(TypedDict):
    thresholds: list[int]
    pause_at: int
    pause_timeout_ms: int
    on_pause: Literal["wait", "summarize"]
    keep: int | None
    """Null means a third of `pause_at`."""
    instructions: str


class ContextStats(TypedDict):
    message_count: int
    """The number of messages in history, including hidden messages."""
    estimated_tokens: int
    """The estimated size of the view and the tool definitions."""
    window_tokens: int
    usage_percent: int


class ContextUpdated(TypedDict):
    action: str
    context: ActiveContext


class Decided(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    approval_id: str
    session_id: str
    call_id: str
    status: Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]
    """`committed` means that the approval is waiting for a decision."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: dict[str, Any]
    """The input that the tool gets if the call is approved."""
    requested_input: NotRequired[dict[str, Any] | None]
    """The input that the model asked for. Present only if the decision changed it."""
    run_metadata: dict[str, Any]
    reason: str
    """The model's reason for asking. If the decision has a reason, that reason replaces it."""
    decided_by: str
    """The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a decision."""
    created_at: str
    accepted: bool
    """False if the approval was already decided or cancelled. The first decision wins."""


class Decision(TypedDict):
    approval_id: str
    approve: bool
    reason: NotRequired[str]
    """The reason for the decision, which the model sees."""
    input: NotRequired[dict[str, Any] | None]
    """Replaces the call's whole input, and must fit the tool's schema. The model is told of the change. If absent, the tool gets the input that the model asked for."""
    actor: NotRequired[str]
    """Who decided, in your own terms, such as a user's id. The kernel stores it as `decided_by`, and does not verify it. If absent, the connection's id is stored."""


class DefaultProvider(TypedDict):
    protocol: str
    base_url: str
    model: str
    context_window_tokens: int


class Delete(TypedDict):
    permanent: NotRequired[bool]
    """Must be true, to confirm the delete."""


class Deleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    deleted: bool
    permanent: bool


class Document(TypedDict):
    media_type: str
    """`application/pdf`, or a `text/` type with an optional `charset`."""
    data: str
    """The content in base64."""
    name: NotRequired[str]
    """The name that the model sees. If absent, the name is `document`."""


class DocumentBlock(TypedDict):
    type: Literal["document"]
    source: MediaSource
    name: str


class EffectiveSettings(TypedDict):
    """What the session's next model call will use."""
    system_prompt: Setting
    shared_tools: Setting
    """A null value offers all shared tools."""
    toolsets: Setting
    handoffs: Setting
    hooks: dict[str, Setting]
    """By point, the list of the hooks that run, in order."""
    retention_days: Setting
    limits: dict[str, Setting]
    context: dict[str, Setting]
    provider: dict[str, Setting]
    """The fields of `provider.get`."""


class EventFrame(TypedDict):
    type: Literal["event"]
    id: str
    event_type: str
    session_id: str
    run_id: str
    """Empty if the event belongs to no run."""
    trace_id: str
    timestamp: str
    """The time in RFC 3339 format, in UTC."""
    event_seq: int
    """The event's sequence number. It starts at 1 in each session, only increases, and is never reused. It is 0 in `hook.request`."""
    payload: dict[str, Any]


class Failure(TypedDict):
    """The payload of a failed response, and of `run.failed`."""
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    error: str
    """Says what went wrong and how to fix it."""
    code: Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable"]
    source: str
    """The component that failed, such as `kernel`, `provider` or `storage`."""
    stage: str
    retryable: bool
    """Whether the same command may succeed later. If there is a `run_id`: whether `session.retry` may succeed."""
    run_id: NotRequired[str | None]
    """Present only if a run had started."""
    usage: NotRequired[Usage | None]
    """Present only if a run had started."""
    children_usage: NotRequired[Usage | None]
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class FeedItem(TypedDict):
    type: Literal["run.completed", "run.cancelled", "run.failed", "run.paused", "approval.updated", "tool.call.detached"]
    """The type of the session's event."""
    cursor: str
    """Store this once the item is handled, to continue after it."""
    time: str
    session_id: str | None
    """Null once the session has been deleted."""
    run_id: str | None
    """Null for a deferred approval that changed while the session had no run."""
    call_id: NotRequired[str | None]
    """Present for a call or an approval."""
    approval_id: NotRequired[str | None]
    """Present for an approval."""
    status: NotRequired[Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"] | None]
    """Present for an approval: its status at that time."""


class FeedPage(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    items: list[FeedItem]
    next_cursor: str
    has_more: bool


class FeedQuery(TypedDict):
    cursor: NotRequired[str | None]
    """The `next_cursor` of an earlier response, an item's `cursor`, or `now` to skip all items so far. If absent, the feed starts from the oldest item that is kept."""
    wait_ms: NotRequired[int]
    """How long to wait if there is no item yet, capped at 60,000. If absent, the response comes at once."""
    limit: NotRequired[int]
    """The maximum number of items, capped at 1,000. If absent, the limit is 1,000."""


class ForcedTool(TypedDict):
    name: str


class Fork(TypedDict):
    source_session_id: NotRequired[str | int]
    """The session to copy. It may be absent if `run_id` is given."""
    new_session_id: str | int
    through_message_id: NotRequired[str | None]
    """The last message to copy. If absent, the whole history is copied."""
    run_id: NotRequired[str | None]
    """With `step`: copies the session as it was just before that step, with that step's prompt, tools, seeds and provider. If absent, the session is copied as it is now."""
    step: NotRequired[int | None]
    """The step's number in `run.steps`. Required with `run_id`."""
    temporary: NotRequired[bool]
    """If true, deleting the source also deletes the fork, and `tool.call.list` and `approval.list` include the fork only when given its `session_id`. If absent, the fork is independent of its source."""


class Forked(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    source_session_id: str
    new_session_id: str
    session: Session
    forked: bool


class Hello(TypedDict):
    """The payload of the first frame, which is a response with the request id `hello`."""
    connection_id: str
    server_version: str
    commands: list[str]
    protocol_version: int
    limits: dict[str, int]
    """The kernel's settings whose names begin with `max_`."""
    tenant: str
    """Empty for an end user."""
    role: Literal["observer", "client", "admin", "user"]


class HookAnswered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    hook_id: str
    accepted: bool
    """False if this connection has no such request, or if the kernel is known to have stopped waiting."""


class HookRegister(TypedDict):
    name: str
    timeout_ms: NotRequired[int]
    """How long the kernel waits for each answer. If absent, 10 seconds."""


class HookRegistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    registered: str


class HookRequest(TypedDict):
    hook_id: str
    name: str
    point: Literal["input", "tool_result", "output"]
    text: str
    tool_name: NotRequired[str | None]
    """Present for `tool_result`."""
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    timeout_ms: int
    """The kernel waits this long for `hook.result`."""


class HookResult(TypedDict):
    hook_id: str
    action: Literal["allow", "replace", "block"]
    text: NotRequired[str | None]
    """The text to use instead. It is required for `replace`, and refused for the other actions."""
    reason: NotRequired[str]
    """For `block`: why. It is stored, and shown to the sender or the model, so it must not quote the text."""


class HookUnregister(TypedDict):
    name: str


class HookUnregistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    unregistered: str


class Hooks(TypedDict):
    """The name of the hook for each point. In a session, an empty string turns the agent's hook off."""
    input: NotRequired[str | None]
    """Screens sends, steers, inserts, scheduled messages, text documents, the reasons of approvals, results that an end user sends, and what a parent agent tells its child."""
    tool_result: NotRequired[str | None]
    """Screens the result of every tool call."""
    output: NotRequired[str | None]
    """Screens the text of each step. The text is then not streamed, and thinking is dropped."""


class ImageBlock(TypedDict):
    type: Literal["image"]
    source: MediaSource


class Insert(TypedDict):
    role: Literal["user", "assistant"]
    content: str
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session inserts no second message. If absent, every command inserts a message."""


class Inserted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    message_id: str
    session_id: str
    role: Literal["user", "assistant"]


class LateResult(TypedDict):
    result: str
    is_error: bool


class Limits(TypedDict):
    max_steps: NotRequired[int | None]
    """The maximum number of model calls in a run and its child agents. If absent, the session's limit applies, or else 200."""
    max_total_tokens: NotRequired[int | None]
    """The maximum total of input and output tokens in a run and its child agents. If absent, the session's limit applies, or else there is no limit."""
    max_cost_usd: NotRequired[float | None]
    """The maximum cost of a run and its child agents. If absent, the session's limit applies, or else there is no limit. A retry inherits the original run's."""
    max_duration_ms: NotRequired[int | None]
    """The maximum time from the start of a run. If absent, the session's limit applies, or else there is no limit."""


class ListedModel(TypedDict):
    id: str
    context_window_tokens: int | None
    """Null if the provider does not report it. The same applies to the `supports_` fields."""
    supports_image: bool | None
    supports_audio: bool | None
    supports_documents: bool | None
    supports_video: bool | None


class ListedProfile(TypedDict):
    name: str
    protocol: Literal["openai", "claude", "ollama", "openai_responses"]
    base_url: str
    model: str
    builtin: bool
    """True if the profile is built in and the config file does not define it."""
    has_key: bool


class MediaOption(TypedDict):
    omit_media: NotRequired[bool]
    """If true, media blocks are returned with empty `data`."""


class MediaSource(TypedDict):
    type: Literal["base64"]
    media_type: str
    data: str
    """The media in base64. Empty if the command set `omit_media`."""


class Message(TypedDict):
    message_id: str
    session_id: str
    run_id: str
    role: Literal["user", "assistant"]
    kind: Literal["normal", "tool_result"]
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock]
    token_estimate: int
    created_at: str
    metadata: dict[str, Any]
    text: str
    """The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would fill the frame."""
    hidden: bool
    """Whether the message is hidden from the model."""
    excluded: NotRequired[bool | None]
    """True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent."""


class MessageAdded(TypedDict):
    message_id: str
    role: Literal["user", "assistant"]
    content: str
    image_count: int
    audio_count: int
    session_id: NotRequired[str | None]
    """Present only for an inserted message."""
    automatic: NotRequired[bool | None]
    """True if a schedule or the decision of an approval wrote the message. Absent otherwise."""


class MessagePage(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    page: int
    limit: int
    order: Literal["asc", "desc"]
    total: int
    pages: int
    messages: list[Message]
    has_more: bool
    """True if the page was cut short to fit in a frame."""


class MessageQuery(TypedDict):
    omit_media: NotRequired[bool]
    """If true, media blocks are returned with empty `data`."""
    page: NotRequired[int]
    """The page number, starting at 0."""
    limit: NotRequired[int]
    """The number of messages on a page, capped at 200. If absent, the limit is 50."""
    order: NotRequired[Literal["asc", "desc"]]
    """If absent, the oldest message comes first."""
    query: NotRequired[str]
    """Returns only messages whose `text` contains this string, ignoring case. If absent, returns all messages."""
    role: NotRequired[Literal["user", "assistant"] | None]
    """Returns only messages with this role. Tool results have the role `user`. If absent, returns both roles."""
    run_id: NotRequired[str | None]
    """Returns only this run's messages. If absent, returns the messages of all runs, and inserted messages."""
    after_message_id: NotRequired[str | None]
    """Returns only messages after this message. If absent, starts from the first message."""


class MessageRedacted(TypedDict):
    message_id: str


class ModelCompleted(TypedDict):
    content: str
    citations: NotRequired[list[Citation] | None]
    """The sources of `content`, with offsets in that text. Absent if there are none."""
    refusal: NotRequired[str | None]
    """Why the model or its provider declined to answer. Absent if neither did."""


class ModelDelta(TypedDict):
    delta: str
    event_type: Literal["text", "thinking"]


class ModelList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    models: list[ListedModel]
    profiles: list[ListedProfile]
    """The profiles that the caller may choose."""
    models_error: NotRequired[str | None]
    """Explains why `models` is empty, if the command named no profile and the provider could not be queried."""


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
    """True if the answer does not match `output_schema`. Discard the step's deltas in that case. Absent otherwise."""
    citations: NotRequired[list[Citation] | None]
    """The sources of the step's text, with offsets in that text. Absent if there are none."""
    refusal: NotRequired[str | None]
    """Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`."""


class NoParams(TypedDict):
    """The command takes no payload."""


class OpenCall(TypedDict):
    call_id: str
    session_id: str
    run_id: str
    tool_name: str
    state: Literal["awaiting_approval", "pending", "delivered", "claimed", "detached"]
    input: dict[str, Any]
    attempt: int
    created_at: str
    external: NotRequired[bool | None]
    """True if the tool is `external`, and the call needs no further approval. Absent otherwise."""


class PendingTool(TypedDict):
    call_id: str
    tool_name: str


class Preview(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    active_context: ActiveContext
    stats: ContextStats
    counts: PreviewCounts
    tokens: TokenParts
    """A breakdown of `estimated_tokens`."""
    settings: ContextSettings
    messages: list[Message]
    seeds: list[Seed]
    preview: str
    """The view as human-readable text, with long lines shortened."""
    has_more: bool
    request: NotRequired[dict[str, Any] | None]
    """The provider's request body, if the command set `request`. Only an operator sees the fields from `extra_body`."""
    exact: NotRequired[bool | None]
    """Present for a past step: whether the rebuilt request has the checksum that was stored when it was sent."""
    run_options: NotRequired[dict[str, Any] | None]
    """Present for a past step: its `tool_choice` and any `output_schema`, as `session.send` takes them."""


class PreviewCounts(TypedDict):
    all_messages: int
    active_messages: int
    """The number of messages that the rules do not hide."""
    model_input_messages: int
    """The number of enabled seeds plus the number of messages that the model gets."""
    seeds: int


class PreviewQuery(TypedDict):
    run_id: NotRequired[str | None]
    """With `step`: shows what the model was sent in that step. The frame then needs no `session_id`. If absent, shows what the model would be sent now."""
    step: NotRequired[int | None]
    """The step's number in `run.steps`. Required with `run_id`."""
    attempt: NotRequired[int | None]
    """The attempt's number in `run.steps`. If absent, shows the step's last attempt."""
    request: NotRequired[bool]
    """If true, the response includes the request body that the provider would get."""
    omit_media: NotRequired[bool]
    """If true, media blocks are returned with empty `data`."""


class Prompt(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    system_prompt: str
    is_session_override: bool


class PromptSet(TypedDict):
    system_prompt: str
    """An empty string means no system prompt. It does not restore the default prompt."""


class PromptUpdated(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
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
    """A mask in place of the key. Empty if no key is sent to the provider."""
    model: str
    max_tokens: int | None
    temperature: float | None
    supports_image: bool
    supports_audio: bool
    supports_documents: bool
    supports_video: bool
    context_window_tokens: int
    thinking: bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | int | None
    tools_mode: Literal["standard", "text_match"]
    fallbacks: list[str]
    extra_body: dict[str, Any]
    """Empty unless the caller is an operator."""
    provider_tools: list[dict[str, Any]]
    """Empty unless the caller is an operator."""


class ProviderChoice(TypedDict):
    """The fields of `provider.update`, for an agent or for one run."""
    profile: NotRequired[str | None]
    """A configured or built-in profile, or `default`. Changing it drops the session's other provider settings."""
    protocol: NotRequired[Literal["openai", "claude", "ollama", "openai_responses", "anthropic", ""] | None]
    """The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used."""
    base_url: NotRequired[str | None]
    """A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not sent to the new origin."""
    api_key: NotRequired[str | None]
    """The key is sent only to the origin that it was set for. Sending the mask back changes nothing."""
    model: NotRequired[str | None]
    """The model's name. If never set, the profile's model is used."""
    max_tokens: NotRequired[int | None]
    """The maximum output of one model call. If never set, the provider's default applies, or for `claude` the kernel's default."""
    temperature: NotRequired[float | None]
    """If never set, no temperature is sent to the provider."""
    supports_image: NotRequired[bool | None]
    """Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for most profiles."""
    supports_audio: NotRequired[bool | None]
    """Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles."""
    supports_documents: NotRequired[bool | None]
    """Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's value, or else `supports_image`."""
    supports_video: NotRequired[bool | None]
    """Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles."""
    context_window_tokens: NotRequired[int | None]
    """The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's own size when it can find that size."""
    thinking: NotRequired[bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | int | None]
    """True, false, a level of effort, or a budget in tokens. If never set, the model's default applies."""
    tools_mode: NotRequired[Literal["standard", "text_match"] | None]
    """Use `text_match` for models with no native tool calling. If never set, the mode is `standard`."""
    fallbacks: NotRequired[list[str] | None]
    """Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used."""
    extra_body: NotRequired[dict[str, Any] | None]
    """Fields to merge into each request body. A null removes a field. If never set, the profile's value is used."""
    provider_tools: NotRequired[list[dict[str, Any]] | None]
    """Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may set them. If never set, the profile's value is used."""
    unset: NotRequired[list[Literal["protocol", "base_url", "model", "max_tokens", "temperature", "supports_image", "supports_audio", "supports_documents", "supports_video", "context_window_tokens", "thinking", "tools_mode", "fallbacks", "extra_body", "provider_tools"]]]
    """The session's own values to drop, before other fields are applied. The key stays unless the origin changes."""
    reset: NotRequired[bool]
    """If true, the session's provider settings are dropped before the other fields are applied."""


class ProviderInfo(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    is_override: bool
    """Whether the session has provider settings of its own."""
    provider: Provider


class ProviderModels(TypedDict):
    """Asks a provider which models it serves."""
    profile: NotRequired[str | None]
    """The profile to ask. If absent, asks the session's provider, or the default provider if there is no session."""


class ProviderUpdate(TypedDict):
    """Changes one session's provider. A field that is absent keeps its value."""
    profile: NotRequired[str | None]
    """A configured or built-in profile, or `default`. Changing it drops the session's other provider settings."""
    protocol: NotRequired[Literal["openai", "claude", "ollama", "openai_responses", "anthropic", ""] | None]
    """The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used."""
    base_url: NotRequired[str | None]
    """A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not sent to the new origin."""
    api_key: NotRequired[str | None]
    """The key is sent only to the origin that it was set for. Sending the mask back changes nothing."""
    model: NotRequired[str | None]
    """The model's name. If never set, the profile's model is used."""
    max_tokens: NotRequired[int | None]
    """The maximum output of one model call. If never set, the provider's default applies, or for `claude` the kernel's default."""
    temperature: NotRequired[float | None]
    """If never set, no temperature is sent to the provider."""
    supports_image: NotRequired[bool | None]
    """Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for most profiles."""
    supports_audio: NotRequired[bool | None]
    """Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles."""
    supports_documents: NotRequired[bool | None]
    """Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's value, or else `supports_image`."""
    supports_video: NotRequired[bool | None]
    """Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the provider reports, or else false for most profiles."""
    context_window_tokens: NotRequired[int | None]
    """The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's own size when it can find that size."""
    thinking: NotRequired[bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | int | None]
    """True, false, a level of effort, or a budget in tokens. If never set, the model's default applies."""
    tools_mode: NotRequired[Literal["standard", "text_match"] | None]
    """Use `text_match` for models with no native tool calling. If never set, the mode is `standard`."""
    fallbacks: NotRequired[list[str] | None]
    """Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used."""
    extra_body: NotRequired[dict[str, Any] | None]
    """Fields to merge into each request body. A null removes a field. If never set, the profile's value is used."""
    provider_tools: NotRequired[list[dict[str, Any]] | None]
    """Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may set them. If never set, the profile's value is used."""
    unset: NotRequired[list[Literal["protocol", "base_url", "model", "max_tokens", "temperature", "supports_image", "supports_audio", "supports_documents", "supports_video", "context_window_tokens", "thinking", "tools_mode", "fallbacks", "extra_body", "provider_tools"]]]
    """The session's own values to drop, before other fields are applied. The key stays unless the origin changes."""
    reset: NotRequired[bool]
    """If true, the session's provider settings are dropped before the other fields are applied."""


class ProviderUpdated(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    provider: Provider


class Pull(TypedDict):
    since_seq: NotRequired[int]
    """Returns only events after this sequence number. If absent, starts from the first event."""
    limit: NotRequired[int | None]
    """The maximum number of events. If absent, returns as many as fit in a frame."""


class Pulled(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    since_seq: int
    current_seq: int
    count: int
    events: list[EventFrame]
    has_more: bool


class Purge(TypedDict):
    """At least one filter must be non-empty, and a session must match all."""
    account: NotRequired[str | None]
    """Matches a session's own account, and not that of a single run."""
    metadata: NotRequired[dict[str, Any]]
    """Matches if the session's metadata has all of these keys with equal values."""
    permanent: NotRequired[bool]
    """Must be true."""


class Purged(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    deleted_count: int
    """The sessions that matched. Their child agents are deleted too, even if those do not match."""
    deleted_schedule_count: int
    """The schedules that matched. The schedules of the deleted sessions are deleted too."""


class QueuedRun(TypedDict):
    run_id: str
    created_at: str


class RangeEdit(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    start_message_id: str
    end_message_id: NotRequired[str | None]
    """The last message of the range. If absent, the range is only the start message."""
    results_only: NotRequired[bool]
    """If true, applies only to tool output and media, which a short note replaces while they are excluded. If absent, applies to whole messages."""
    except_ranges: NotRequired[list[list[str]]]
    """For `context.exclude` of whole messages: parts of the range that are shown instead, even if they were excluded. Each is a pair of its first and last message id. Tool output that `results_only` excluded stays excluded."""


class RecentMessage(TypedDict):
    message_id: str
    session_id: str
    run_id: str
    role: Literal["user", "assistant"]
    kind: Literal["normal", "tool_result"]
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock]
    token_estimate: int
    created_at: str
    metadata: dict[str, Any]
    text: str
    """The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would fill the frame."""
    hidden: bool
    """Whether the message is hidden from the model."""
    excluded: NotRequired[bool | None]
    """True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent."""
    has_tool_use: bool
    has_tool_result: bool


class Redact(TypedDict):
    message_id: str


class Redacted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    message_id: str
    summary_dropped: bool
    """Whether the session's summary covered the message. The messages that it replaced are then visible again."""


class ResponseFrame(TypedDict):
    type: Literal["response"]
    request_id: str | int
    success: bool
    payload: dict[str, Any]


class Retry(TypedDict):
    max_repeated_tool_calls: NotRequired[int]
    """How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10."""
    wait: NotRequired[bool]
    """If false, the response comes as soon as the input is stored. If absent, it comes when the run ends."""
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run."""
    from_message_id: NotRequired[str | None]
    """When the run starts, this message and all later messages are hidden. If absent, nothing is hidden."""
    limits: NotRequired[Limits | None]
    """A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply."""
    account: NotRequired[str | None]
    """Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays."""
    provider: NotRequired[ProviderChoice | None]
    """Provider settings for this run only, over those of the session and its agent. A retry inherits them."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's."""
    tools: NotRequired[list[RunTool]]
    """External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply only to the first step. If absent, the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema."""
    priority: NotRequired[int]
    """When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it."""
    traceparent: NotRequired[str | None]
    """The W3C trace context. If absent or malformed, the run starts a new trace."""
    if_busy: NotRequired[Literal["reject", "interrupt"]]
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


class Revert(TypedDict):
    version: int
    """One of the 20 versions before the present one."""
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""


class RunCancelled(TypedDict):
    reason: str
    partial_content: str
    preserved: bool
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class RunCancelling(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    status: Literal["cancelling", "not_found"]
    session_id: str
    run_id: str
    cancelled: bool


class RunChoice(TypedDict):
    run_id: NotRequired[str | None]
    """If absent, the command applies to the session's active run."""


class RunCompleted(TypedDict):
    status: Literal["completed"]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    tool_calls_made: int
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class RunDetails(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    run_id: str
    status: Literal["queued", "running", "completed", "cancelled", "failed"]
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""
    traces: int
    """The number of model calls that returned a reply."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    citations: NotRequired[list[Citation] | None]
    """The sources of `content`, with offsets in that text. Absent if there are none."""
    refusal: NotRequired[str | None]
    """Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`."""
    output: NotRequired[Any]
    """The parsed answer. Present if the run has an `output_schema`."""
    agent: NotRequired[str | None]
    """The agent that the run started with, or was last handed to. Absent or null if it has none so far."""
    agent_version: NotRequired[int | None]
    retried: NotRequired[bool | None]
    """Present only in the response to `session.retry`."""
    metadata: dict[str, Any]
    account: str
    phase: Literal["model", "budget", "waiting", "paused"] | None
    """What the run is doing. Null unless its status is `running`. In the phase `budget`, it waits for other requests under the same cap to end."""
    since_seq: int
    """All the run's events come after this sequence number."""
    usage_by_model: dict[str, Usage]
    created_at: str
    finished_at: str | None
    duration_ms: int
    error: NotRequired[str | None]
    """Present if the run failed."""
    code: NotRequired[Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable"] | None]
    """Present if the run failed."""
    retryable: NotRequired[bool | None]
    """Present if the run failed."""


class RunList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    runs: list[RunDetails]
    next_cursor: str
    """Always present, so that a job can store the cursor and continue from it later."""
    has_more: bool


class RunListQuery(TypedDict):
    cursor: NotRequired[str | None]
    """The `next_cursor` of an earlier response. If absent, the list starts from the first run."""
    limit: NotRequired[int]
    """The maximum number of runs, capped at 1,000. If absent, the limit is 100."""


class RunPaused(TypedDict):
    reason: Literal["context_threshold", "context_overflow"]


class RunQuery(TypedDict):
    run_id: str
    wait: NotRequired[bool]
    """If true, the response comes when the run ends. If absent, it comes immediately."""


class RunQueued(TypedDict):
    position: int
    """The run's position in the queue, starting at 1."""


class RunReport(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    run_id: str
    status: Literal["queued", "running", "completed", "cancelled", "failed"]
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: NotRequired[Usage | None]
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""
    traces: int
    """The number of model calls that returned a reply."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    citations: NotRequired[list[Citation] | None]
    """The sources of `content`, with offsets in that text. Absent if there are none."""
    refusal: NotRequired[str | None]
    """Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`."""
    output: NotRequired[Any]
    """The parsed answer. Present if the run has an `output_schema`."""
    agent: NotRequired[str | None]
    """The agent that the run started with, or was last handed to. Absent or null if it has none so far."""
    agent_version: NotRequired[int | None]
    retried: NotRequired[bool | None]
    """Present only in the response to `session.retry`."""


class RunResumed(TypedDict):
    reason: Literal["requested", "timeout", "restart"]


class RunResuming(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    run_id: str
    resumed: bool


class RunRetrying(TypedDict):
    source: str
    stage: str
    """`output_schema` if the model is asked to repair its answer. The rejected answer's `model.step` follows. `thinking` if streamed text turned out to be thinking, or the reverse. The same reply is then sent again, corrected, and the model is not called again."""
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
    account: NotRequired[str | None]
    """Absent if the run has no account."""
    agent: NotRequired[str | None]
    """Absent if the run has no agent."""
    agent_version: NotRequired[int | None]


class RunTool(TypedDict):
    name: str
    description: NotRequired[str]
    """Tells the model what the tool is for. Empty if absent."""
    parameters: NotRequired[dict[str, Any] | None]
    """The JSON Schema of the tool's input. If absent, the tool accepts any object."""
    idempotent: NotRequired[bool]
    """If true, running a call twice is harmless, so every claim of a call is granted."""


class RunWarning(TypedDict):
    code: Literal["parameter_changed", "media_refused", "thinking_dropped", "no_answer", "summary_failed"]
    message: str
    """The same text as in the run's `warnings`."""
    model: str
    parameter: NotRequired[str | None]
    """For `parameter_changed`: the setting or option that was changed or left out, such as `temperature`."""
    message_id: NotRequired[str | None]
    """For `media_refused`: the message that holds the media."""


class RunningSessions(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    running_session_count: int
    running_run_count: int
    sessions: list[str]
    runs: list[ActiveRun]


class Schedule(TypedDict):
    name: str
    version: str
    """Changes with the fields of `schedule.put`, and not when the schedule fires."""
    message: str
    session_id: str | None
    agent: str | None
    at: str | None
    cron: str | None
    timezone: str | None
    account: str | None
    metadata: dict[str, Any]
    next_at: str | None
    """Null once an `at` schedule has fired. It is in the past while a message is refused as retryable."""
    last_fired_at: str | None
    last_run_id: str | None
    last_session_id: str | None
    """Null if the last run has been deleted."""
    last_error: ScheduleError | None
    """Why the last message was refused, or why the last run failed."""


class ScheduleChoice(TypedDict):
    name: str


class ScheduleDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    name: str
    deleted: bool
    """False if there was no such schedule."""


class ScheduleError(TypedDict):
    code: Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable"]
    error: str
    time: str


class ScheduleList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    schedules: list[Schedule]
    """Sorted by name."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class SchedulePut(TypedDict):
    """A whole schedule. If its timing is unchanged, it keeps its next time, so a repeat fires nothing again."""
    name: str
    message: str
    session_id: NotRequired[str | int | None]
    """The session in which the message is queued. Give this or `agent`."""
    agent: NotRequired[str | None]
    """Each message goes to a new session of this agent."""
    at: NotRequired[str | None]
    """One time, in RFC 3339. A time in the past fires at once. Give this or `cron`."""
    cron: NotRequired[str | None]
    """A cron expression of five fields, or of six if the first is the second."""
    timezone: NotRequired[str | None]
    """An IANA name such as `Europe/Paris`, for `cron`, or for an `at` that has no offset. If absent, `cron` is in UTC."""
    account: NotRequired[str | None]
    """Who pays, as in `session.send`. If absent, the session's account pays."""
    metadata: NotRequired[dict[str, Any]]
    """The metadata of each run, and of each new session of `agent`."""
    expected_version: NotRequired[str | None]
    """The command fails with `conflict` unless the schedule has this version, or this is an empty string and there is no such schedule. It also succeeds if the schedule already has this content. If absent, the version is not checked."""


class ScheduleQuery(TypedDict):
    cursor: NotRequired[str | None]
    """The `next_cursor` of the previous page. If absent, the list starts from the first name."""
    limit: NotRequired[int]
    """The maximum number of schedules, capped at 1,000. If absent, the limit is 1,000."""


class ScheduleStored(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    name: str
    version: str
    """Changes with the fields of `schedule.put`, and not when the schedule fires."""
    message: str
    session_id: str | None
    agent: str | None
    at: str | None
    cron: str | None
    timezone: str | None
    account: str | None
    metadata: dict[str, Any]
    next_at: str | None
    """Null once an `at` schedule has fired. It is in the past while a message is refused as retryable."""
    last_fired_at: str | None
    last_run_id: str | None
    last_session_id: str | None
    """Null if the last run has been deleted."""
    last_error: ScheduleError | None
    """Why the last message was refused, or why the last run failed."""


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
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    content: str
    kind: NotRequired[str]
    """The seed's kind. If absent or unknown, the kind is `system_memory`."""
    enabled: NotRequired[bool]
    """If false, the seed is stored but the model does not see it. If absent, the seed is enabled."""
    priority: NotRequired[int]
    """The model sees seeds with a lower priority first. If absent, the priority is 0."""
    position: NotRequired[Literal["start", "end"]]
    """`end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If absent, the seed follows the system prompt."""
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session adds no second seed. If absent, every command adds a seed."""


class SeedChanged(TypedDict):
    seed: Seed


class SeedClear(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    kind: NotRequired[Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None]
    """Deletes only seeds of this kind. If absent, deletes all seeds."""


class SeedDelete(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    seed_id: str


class SeedDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    seed_id: str
    removed: Seed


class SeedRemoved(TypedDict):
    seed_id: str


class SeedSet(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    content: str
    kind: NotRequired[Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]]
    """All seeds of this kind are replaced. If absent, the kind is `system_memory`."""
    enabled: NotRequired[bool]
    """If false, the seed is stored but the model does not see it. If absent, the seed is enabled."""
    priority: NotRequired[int]
    """The model sees seeds with a lower priority first. If absent, the priority is 0."""
    position: NotRequired[Literal["start", "end"]]
    """`end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If absent, the seed follows the system prompt."""
    seed_id: NotRequired[str | None]
    """The id of the new seed. If absent, the kernel generates an id."""


class SeedStored(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    seed: Seed


class SeedsCleared(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None
    removed: list[Seed]


class SeedsRemoved(TypedDict):
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None
    removed_count: int


class Send(TypedDict):
    max_repeated_tool_calls: NotRequired[int]
    """How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10."""
    wait: NotRequired[bool]
    """If false, the response comes as soon as the input is stored. If absent, it comes when the run ends."""
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run."""
    from_message_id: NotRequired[str | None]
    """When the run starts, this message and all later messages are hidden. If absent, nothing is hidden."""
    limits: NotRequired[Limits | None]
    """A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply."""
    account: NotRequired[str | None]
    """Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays."""
    provider: NotRequired[ProviderChoice | None]
    """Provider settings for this run only, over those of the session and its agent. A retry inherits them."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's."""
    tools: NotRequired[list[RunTool]]
    """External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply only to the first step. If absent, the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema."""
    priority: NotRequired[int]
    """When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it."""
    traceparent: NotRequired[str | None]
    """The W3C trace context. If absent or malformed, the run starts a new trace."""
    message: NotRequired[str]
    """The user's text. It may be empty only if the command includes media."""
    images: NotRequired[list[str]]
    """Each image is a data URL or plain base64. The type of plain base64 is detected from its bytes."""
    audio: NotRequired[list[Audio]]
    videos: NotRequired[list[str]]
    """Each video is a data URL or plain base64 of an MP4, QuickTime, WebM or MPEG file."""
    documents: NotRequired[list[Document]]
    client_message_id: NotRequired[str | None]
    """Your own id for the message, which is stored in its `metadata`. If absent, none is stored."""
    agent: NotRequired[str | None]
    """Sets the session's agent as `session.update` does, in this command's own commit. Unchanged if absent."""
    agent_version: NotRequired[int | None]
    """Pins the session to this version of `agent`. If absent, the session follows the newest version."""
    if_busy: NotRequired[Literal["reject", "queue", "interrupt", "steer"]]
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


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
    agent: NotRequired[str | None]
    """The session's agent. Absent if it has none."""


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
    """The number of messages in history, including hidden messages."""
    estimated_tokens: int
    """The estimated size of the view and the tool definitions."""
    window_tokens: int
    usage_percent: int
    seed_count: int


class SessionCreated(TypedDict):
    session_id: str
    forked_from: NotRequired[str | None]
    auto_created: NotRequired[bool | None]
    """True if the session was created because a command used its id. False for a fork or an import."""


class SessionDeleted(TypedDict):
    session_id: str
    permanent: NotRequired[bool | None]


class SessionInfo(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session: SessionBrief | None
    """Null if the session is unknown."""
    context: SessionContext
    provider_override: bool
    system_prompt_override: bool
    tool_count: int
    usage: Usage
    account: str
    metadata: dict[str, Any]
    toolsets: list[str]
    parent_session_id: str | None
    agent: str | None
    """The session's agent, or null."""
    agent_version: int | None
    """The version that a new run would use. Null if there is no agent, or if it was deleted."""
    agent_pinned: bool
    handed_off_from: str | None
    """The agent that a client last chose, if a hand-off has replaced it."""
    settings: EffectiveSettings


class SessionPage(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    page: int
    limit: int
    total: int
    pages: int
    sessions: list[SessionSummary]
    has_more: bool
    """True if the page was cut short to fit in a frame."""


class SessionQuery(TypedDict):
    page: NotRequired[int]
    """The page number, starting at 0."""
    limit: NotRequired[int]
    """The number of sessions on a page, capped at 100. If absent, the limit is 20."""
    status: NotRequired[Literal["active", "closed", "archived"] | None]
    """Returns only sessions with this status. An unknown status matches no session, and causes a warning. If absent, returns all sessions that are not archived."""
    metadata: NotRequired[dict[str, Any]]
    """Returns only sessions whose metadata has these keys with exactly these values. If absent, returns all sessions."""
    parent_session_id: NotRequired[str | None]
    """Returns only the child agents of this session. If absent, returns all sessions."""
    query: NotRequired[str]
    """Returns only sessions whose id or title contains this string, ignoring case. If absent, returns all sessions."""
    search_messages: NotRequired[bool]
    """If true, `query` also matches the text of any message or tool result. This reads all of the tenant's messages. False if absent."""
    agent: NotRequired[str]
    """Returns only sessions that follow this agent now. If absent, returns all sessions."""
    account: NotRequired[str]
    """Returns only sessions of this account. If absent, returns all sessions."""
    has_failed_run: NotRequired[bool]
    """If true, returns only sessions in which any run has failed. False if absent."""


class SessionResult(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session: Session


class SessionSize(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    message_count: int
    """The number of messages in history, including hidden messages."""
    estimated_tokens: int
    """The estimated size of the view and the tool definitions."""
    window_tokens: int
    usage_percent: int
    session_id: str


class SessionState(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    active_run: ActiveRun | None
    pending_tools: list[PendingTool]
    recent_messages: list[RecentMessage]
    """Up to 30 messages, newest first."""
    context: ContextStats
    seed_count: int
    current_seq: int
    partial_text: str
    """The text that the current model call had streamed at exactly `current_seq`."""
    queued_runs: list[QueuedRun]
    unread_messages: NotRequired[list[UnreadMessage] | None]
    """Steers and queued messages, which are not in history yet, as far as they fit in the frame. Absent if none."""
    has_more: bool


class SessionSummary(TypedDict):
    session_id: str
    type: Literal["chat"]
    title: str
    status: Literal["active", "closed", "archived"]
    created_at: str
    updated_at: str
    default_title: str
    """The start of the first user message, on one line. Empty if the session has a `title`."""
    message_count: int
    estimated_tokens: int
    provider_override: bool
    system_prompt_override: bool
    summary: str
    """The start of the last message."""
    metadata: dict[str, Any]
    forked_from: str | None
    parent_session_id: str | None
    agent: str | None


class SessionUpdated(TypedDict):
    session_id: str
    session: Session


class Setting(TypedDict):
    value: Any
    source: Literal["run", "session", "agent", "tenant"]
    """Who set the value. A profile's values count for the layer that named it. `tenant` covers all defaults."""


class ShownPart(TypedDict):
    """The part of a long result that the model is given."""
    start: int
    """The number of characters from the start."""
    end: int
    """The number of characters from the end."""


class Spending(TypedDict):
    tokens: int
    cost_usd: float
    """Leaves out requests whose price is unknown."""


class Stats(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_count: int
    tool_count: int
    default_provider: DefaultProvider
    system_prompt_length: int
    """The length in UTF-8 bytes."""


class StepAttempt(TypedDict):
    """One request to a provider."""
    step: int
    """The model call's number in the run, from 1."""
    attempt: int
    """The request's number in the step, from 1."""
    agent: str | None
    agent_version: int | None
    profile: str | None
    """Null for the default provider."""
    model: str
    """The model that was asked for."""
    outcome: Literal["running", "completed", "failed", "cancelled", "interrupted"]
    """`interrupted` means that the kernel stopped. After a crash, the request may never have been sent."""
    usage: Usage
    started_at: str
    finished_at: str | None
    """Null while the attempt runs, and after a crash."""
    duration_ms: int | None
    first_token_ms: int | None
    """Null if nothing was streamed."""
    request_id: str | None
    """The provider's id for the request, from the response's headers."""
    response_id: str | None
    """The provider's id for the reply."""
    response_model: str | None
    """The model that the provider says it used."""
    code: NotRequired[Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable"] | None]
    """Present if the attempt failed."""
    error: NotRequired[str | None]
    """Present if the attempt failed."""


class StepList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    run_id: str
    steps: list[StepAttempt]
    has_more: bool


class StepQuery(TypedDict):
    run_id: str
    offset: NotRequired[int]
    """How many attempts to skip, after a response with `has_more`. If absent, none is skipped."""


class StoreDelete(TypedDict):
    key: str
    expected_version: NotRequired[str | None]
    """The command fails with `conflict` unless the key has this version, or this is an empty string and there is no such key. If absent, the version is not checked."""


class StoreDeleted(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    key: str
    deleted: bool
    """False if there was no such key."""


class StoreEntry(TypedDict):
    key: str
    value: Any
    """Null if there is no such key."""
    version: str
    """Empty if there is no such key."""


class StoreKey(TypedDict):
    key: str


class StoreList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    entries: list[StoreEntry]
    """Sorted by key."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class StoreQuery(TypedDict):
    prefix: NotRequired[str]
    """Returns only keys that start with this text. If absent, returns all keys."""
    cursor: NotRequired[str | None]
    """The `next_cursor` of the previous page. If absent, the list starts from the first key."""
    limit: NotRequired[int]
    """The maximum number of entries, capped at 1,000. If absent, the limit is 1,000."""


class StoreSet(TypedDict):
    key: str
    expected_version: NotRequired[str | None]
    """The command fails with `conflict` unless the key has this version, or this is an empty string and there is no such key. If absent, the version is not checked."""
    value: Any
    """Any JSON value but null, of up to 64 KiB."""


class StoreValue(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    key: str
    value: Any
    """Null if there is no such key."""
    version: str
    """Empty if there is no such key."""


class StoreWritten(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    key: str
    version: str
    """New with each write."""


class Subscribe(TypedDict):
    session_ids: NotRequired[list[str | int]]
    """The sessions to subscribe to, in addition to the frame's `session_id` and the keys of `cursors`."""
    since_seq: NotRequired[int]
    """Replays the events after this sequence number. If 0 or absent, only live events are sent."""
    mode: NotRequired[Literal["replace", "add"]]
    """`add` keeps the connection's other subscriptions. If absent or `replace`, they end."""
    cursors: NotRequired[dict[str, int]]
    """A `since_seq` for each session. Here, 0 replays all events."""
    observe: NotRequired[bool]
    """If true, this subscription never causes the connection to be chosen as an executor."""


class Subscribed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session_ids: list[str]
    subscribed: bool
    already_subscribed: bool
    mode: Literal["replace", "add"]
    replaced_session_ids: list[str]
    since_seq: int
    current_seq: int | dict[str, int]
    """A number for one session, or a map by session id for several sessions."""
    current_seq_by_session: dict[str, int]
    replayed: int | dict[str, int]
    """A number for one session, or a map by session id for several sessions."""
    replayed_by_session: dict[str, int]


class Summarize(TypedDict):
    through_message_id: NotRequired[str | None]
    """The last message to summarise. If absent, `keep` decides."""
    keep: NotRequired[int | None]
    """The percentage of the context window, in the newest messages, to leave out of the summary. If absent, only what the model has not yet answered is left out."""
    instructions: NotRequired[str | None]
    """The system prompt for writing the summary. If absent, the session's `instructions` apply."""


class Summary(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    summary: str
    """It includes the session's earlier summary, if there is one."""
    through_message_id: str | None
    """Pass it to `context.compact`. Null, with an empty `summary`, if `keep` leaves nothing to summarise."""
    version: int
    """The version of the context that was summarised, for `expected_version`."""
    usage: Usage


class TextBlock(TypedDict):
    type: Literal["text"]
    text: str
    reasoning_content: NotRequired[str | None]
    """Present only on imported messages."""
    citations: NotRequired[list[Citation] | None]
    """Their offsets are in this block's `text`. Absent if there are none."""


class ThinkingBlock(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: NotRequired[str | None]


class ThresholdReached(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    threshold: int


class TokenIssue(TypedDict):
    session_id: NotRequired[str | int | None]
    """The one session that the token may use. Give this or `session_prefix`."""
    session_prefix: NotRequired[str | None]
    """The token may use the sessions whose ids start with this. It must end in `/` or `:`."""
    agent: str
    """The agent of the sessions that the token creates."""
    account: str
    """Who pays for the token's runs. The token cannot use a session of another account."""
    metadata: NotRequired[dict[str, Any]]
    """The metadata of the token's runs, up to 64 KiB. The user never sees it. Empty if absent."""
    ttl_seconds: NotRequired[float]
    """How long the token lasts, up to a day. If absent, an hour."""
    show: NotRequired[list[Literal["tools", "thinking"]]]
    """Lets the user also see tools' input and output, or the model's thinking. If absent, neither."""
    can_approve: NotRequired[bool]
    """If true, the user may decide the approvals of the token's sessions."""


class TokenIssued(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    token: str
    expires_at: str


class TokenParts(TypedDict):
    system_prompt: int
    tools: int
    seeds: int
    messages: int


class ToolCallCancelled(TypedDict):
    call_id: str


class ToolCallDetached(TypedDict):
    tool_name: str
    call_id: str
    input: dict[str, Any]
    timeout_ms: int
    """How long the call waits for its result. 0 means until the run ends."""
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    external: NotRequired[bool | None]
    """True if the tool is `external`. Absent otherwise."""


class ToolCallProgress(TypedDict):
    call_id: str
    tool_name: str
    progress: Any


class ToolCallRequest(TypedDict):
    tool_name: str
    call_id: str
    input: dict[str, Any]
    timeout_ms: int
    """The tool's timeout. 0 means no limit."""
    attempt: int
    """Starts at 1, and increases with each request for this call, including a request that found no executor."""
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    tool_session_id: str
    """The session that registered the tool: the event's session or, for a child agent, an ancestor. Empty for a shared tool."""
    ack: bool
    """If true, claim the call with `tool.call.ack` before you run it."""
    traceparent: str
    """The W3C trace context to use as the parent of the executor's spans."""
    external: NotRequired[bool | None]
    """True if the tool is `external`. Absent otherwise."""


class ToolCallResult(TypedDict):
    tool_name: str
    call_id: str
    result: str
    is_error: bool
    code: NotRequired[Literal["outcome_unknown", "not_run"] | None]
    """Present if the kernel produced this result instead of an executor."""
    shortened: NotRequired[bool | None]
    """True if the model gets only the start and the end of the result. Absent otherwise."""


class ToolChainDiagnosed(TypedDict):
    report: ToolChainReport
    """Each list in the report has only its last 50 ids."""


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
    """The schema as the `claude` and `openai` APIs accept it, with a plain object at its root."""


class ToolDetails(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    tool: ToolDefinition
    registration: ToolRegistration


class ToolInputDelta(TypedDict):
    call_id: str
    tool_name: str
    delta: str


class ToolList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    count: int
    tools: list[ToolSummary]
    has_more: bool


class ToolRegister(TypedDict):
    tool_name: str
    """Any name. If the provider would refuse it, the kernel sends the provider a valid name and maps calls back."""
    description: NotRequired[str]
    """Tells the model what the tool is for. Empty if absent."""
    schema: NotRequired[dict[str, Any] | None]
    """The JSON Schema that validates the tool's input. A loose schema is rewritten in standard form. If absent, the tool accepts any object."""
    client_id: NotRequired[str]
    """Your own label for the executor. If absent, the label is the connection's id."""
    permissions: NotRequired[list[str]]
    """Your own labels. The kernel stores them, but does not enforce them."""
    timeout_ms: NotRequired[int]
    """How long a call may run without a result or progress. If 0 or absent, there is no limit."""
    tags: NotRequired[list[str]]
    """Your own labels."""
    ack: NotRequired[bool]
    """If true, the executor claims each call before running it, so the kernel can safely redeliver an unclaimed call."""
    idempotent: NotRequired[bool]
    """If true, running a call twice is harmless, so the kernel redelivers a call until a result arrives. Cannot be combined with `ack`."""
    approval: NotRequired[Literal["never", "deferred", "blocking"]]
    """With `blocking`, the run waits for a decision. With `deferred`, the run continues and the model is told the decision later."""
    approval_when: NotRequired[dict[str, Any] | None]
    """A JSON Schema. Only input that matches it needs approval. If absent, all input needs approval."""
    external: NotRequired[bool]
    """If true, the tool has no executor. Each call is detached at once, or after its approval, and any client may send its result. Only for a session's tool."""
    overridable: NotRequired[bool]
    """If true, a shared tool of the same name takes the place of this session's tool. If absent, this tool wins."""
    max_result_tokens: NotRequired[int | None]
    """The model gets only the start and the end of a longer result, and can read the rest with `result_read`. If absent, a result is shortened only if it could not fit the model's window."""


class ToolRegistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    registered: str
    session_id: str
    current_seq: NotRequired[int | None]
    """For a session's tool, the session's newest `event_seq`. Give it as `unless_deleted_since` after a reconnect."""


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
    external: bool
    max_result_tokens: int | None


class ToolResultBlock(TypedDict):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str
    is_error: bool
    images: NotRequired[list[ImageBlock] | None]
    shown: NotRequired[ShownPart | None]
    """Present if the model gets only a part of `content`."""


class ToolSummary(TypedDict):
    name: str
    description: str
    client_id: str
    timeout_ms: int
    tags: list[str]
    shared: bool
    executors: int
    """The number of open connections that have registered the tool."""


class ToolUnregistered(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    unregistered: str
    session_id: str


class ToolUseBlock(TypedDict):
    type: Literal["tool_use"]
    id: str
    """The tool call's `call_id`."""
    name: str
    input: dict[str, Any]


class Trim(TypedDict):
    mode: Literal["none", "keep_recent_messages", "include_after", "checkpoint"]
    keep_messages: NotRequired[int | None]
    message_id: NotRequired[str | None]
    trigger_max_context_messages: NotRequired[int | None]
    retain_recent_turns: NotRequired[int | None]
    applied_after_message_id: NotRequired[str | None]
    """The message after which the `checkpoint` trim made its last cut."""


class TrimSet(TypedDict):
    expected_version: NotRequired[int | None]
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""
    mode: Literal["none", "keep_recent_messages", "include_after", "checkpoint"]
    keep_messages: NotRequired[int | None]
    """For `keep_recent_messages`: how many of the newest messages stay visible."""
    message_id: NotRequired[str | None]
    """For `include_after`: the last message to hide."""
    trigger_max_context_messages: NotRequired[int | None]
    """For `checkpoint`: a cut is made when a user turn begins with more than this many messages in the view."""
    retain_recent_turns: NotRequired[int | None]
    """For `checkpoint`: how many user turns a cut keeps, including the new turn."""


class Unarchived(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session: Session
    unarchived: bool


class UnreadMessage(TypedDict):
    run_id: str
    message_id: str
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock]


class Unsubscribe(TypedDict):
    session_ids: NotRequired[list[str | int]]
    """The sessions to unsubscribe from, in addition to the frame's `session_id`."""
    clear_all: NotRequired[bool]
    """If true, ends all of the connection's subscriptions. If absent, ends only the named subscriptions."""


class Unsubscribed(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    session_id: str
    session_ids: list[str]
    unsubscribed: bool
    was_subscribed: bool
    removed_session_ids: list[str]
    clear_all: bool


class Update(TypedDict):
    title: NotRequired[str | None]
    """The session's title. Unchanged if absent."""
    metadata: NotRequired[dict[str, Any] | None]
    """Replaces the session's metadata, which executors get as `session_metadata`. Unchanged if absent."""
    toolsets: NotRequired[list[Literal["context", "agents"]] | None]
    """The built-in toolsets to offer the model. Initially none. Unchanged if absent."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer the model. Initially all shared tools. Unchanged if absent."""
    limits: NotRequired[Limits | None]
    """Replaces the session's limits, which apply to runs that do not set their own. Unchanged if absent."""
    hooks: NotRequired[Hooks | None]
    """Sets the session's own hook for each point that it names, over its agent's. An empty object drops them all. Unchanged if absent."""
    retention_days: NotRequired[float | None]
    """The session is deleted this long after its last message. 0 keeps it, whatever its agent says. Unchanged if absent."""
    account: NotRequired[str | None]
    """Who pays for the session's later runs. It outlives the session, so it must not be personal data. Initially an empty string. Unchanged if absent."""
    agent: NotRequired[str | None]
    """The agent whose definition the session follows. An empty string detaches it. Unchanged if absent."""
    agent_version: NotRequired[int | None]
    """Pins the session to this version of `agent`. If absent, the session follows the newest version."""
    reset: NotRequired[list[Literal["system_prompt", "provider", "shared_tools", "toolsets", "limits", "context", "hooks", "retention_days"]]]
    """The session's own settings to drop, before the other fields are applied. The agent's or the tenant's then apply."""


class Usage(TypedDict):
    input_tokens: int
    """Includes `cache_read_tokens` and `cache_creation_tokens`."""
    output_tokens: int
    """Includes `reasoning_tokens`."""
    cache_read_tokens: int
    cache_creation_tokens: int
    reasoning_tokens: NotRequired[int]
    """0 if the provider does not count them apart. Absent only in events that an earlier release stored."""
    estimated: NotRequired[bool]
    """Whether any of the counts is the kernel's estimate. Absent only in events that an earlier release stored."""
    cost_usd: NotRequired[float | None]
    """Null if the price of any of the tokens is unknown. Absent only in events that an earlier release stored."""


class UsageGroup(TypedDict):
    key: str
    """The account, the agent, the model or the date. It is empty for records with no account or no agent."""
    usage: Usage
    requests: int
    known_cost_usd: float
    """The cost of the requests whose price is known. It equals `usage.cost_usd` unless that is null."""


class UsageList(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    records: list[UsageRecord]
    next_cursor: str
    """Always present, so that a billing job can store the cursor and continue from it later."""
    has_more: bool


class UsageQuery(TypedDict):
    cursor: NotRequired[str | None]
    """The `next_cursor` of an earlier response. If absent, the list starts from the first record."""
    account: NotRequired[str | None]
    """If absent, lists the records of all accounts."""
    limit: NotRequired[int]
    """The maximum number of records, capped at 1,000. If absent, the limit is 1,000."""


class UsageRecord(TypedDict):
    """One request to a provider."""
    record_id: int
    """Unique in the tenant, and rises in the order of the list."""
    time: str
    """When the record was stored: at the request's end, or at the recovery from a crash."""
    run_id: str | None
    """Null for a summary that was asked for outside a run, or that ended after its run."""
    session_id: str | None
    """Null once the session has been deleted."""
    account: str
    agent: str | None
    profile: str | None
    """Null for the default provider."""
    model: str
    purpose: Literal["step", "summary"]
    outcome: Literal["completed", "failed", "cancelled", "interrupted"]
    """`interrupted` means that the kernel stopped. After a crash, the request may never have been sent."""
    usage: Usage


class UsageSummary(TypedDict):
    warnings: NotRequired[list[str] | None]
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
    groups: list[UsageGroup]
    """Sorted by key."""
    next_cursor: str | None
    """Null on the last page. A page has up to 5,000 groups."""
    has_more: bool


class UsageSummaryQuery(TypedDict):
    group_by: Literal["account", "agent", "model", "day"]
    """A `day` is in UTC."""
    since: NotRequired[str | None]
    """Counts records from this time on: RFC 3339, or a date, which means 00:00 UTC. If absent, from the first."""
    until: NotRequired[str | None]
    """Counts records before this time, written as `since` is. If absent, up to the last."""
    account: NotRequired[str | None]
    """If absent, counts the records of all accounts."""
    cursor: NotRequired[str | None]
    """The `next_cursor` of the previous page. If absent, the list starts from the first key."""


class VideoBlock(TypedDict):
    type: Literal["video"]
    source: MediaSource


class SendOptions(TypedDict):
    """The fields of `Send` that are keyword arguments."""
    max_repeated_tool_calls: NotRequired[int]
    """How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10."""
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run."""
    from_message_id: NotRequired[str | None]
    """When the run starts, this message and all later messages are hidden. If absent, nothing is hidden."""
    limits: NotRequired[Limits | None]
    """A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply."""
    account: NotRequired[str | None]
    """Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays."""
    provider: NotRequired[ProviderChoice | None]
    """Provider settings for this run only, over those of the session and its agent. A retry inherits them."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's."""
    tools: NotRequired[list[RunTool]]
    """External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply only to the first step. If absent, the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema."""
    priority: NotRequired[int]
    """When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it."""
    traceparent: NotRequired[str | None]
    """The W3C trace context. If absent or malformed, the run starts a new trace."""
    audio: NotRequired[list[Audio]]
    documents: NotRequired[list[Document]]
    client_message_id: NotRequired[str | None]
    """Your own id for the message, which is stored in its `metadata`. If absent, none is stored."""
    agent: NotRequired[str | None]
    """Sets the session's agent as `session.update` does, in this command's own commit. Unchanged if absent."""
    agent_version: NotRequired[int | None]
    """Pins the session to this version of `agent`. If absent, the session follows the newest version."""
    if_busy: NotRequired[Literal["reject", "queue", "interrupt", "steer"]]
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


class RetryOptions(TypedDict):
    """The fields of `Retry` that are keyword arguments."""
    max_repeated_tool_calls: NotRequired[int]
    """How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the limit is 10."""
    idempotency_key: NotRequired[str | None]
    """Repeating this key in the session joins the first run or returns its result. If absent, every command starts a new run."""
    from_message_id: NotRequired[str | None]
    """When the run starts, this message and all later messages are hidden. If absent, nothing is hidden."""
    limits: NotRequired[Limits | None]
    """A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply."""
    account: NotRequired[str | None]
    """Who pays for this run and its retries. A session with no account takes the account of its first run. If absent, the session's account pays."""
    provider: NotRequired[ProviderChoice | None]
    """Provider settings for this run only, over those of the session and its agent. A retry inherits them."""
    shared_tools: NotRequired[list[str] | None]
    """Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a retry inherits the original run's."""
    tools: NotRequired[list[RunTool]]
    """External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A retry does not inherit them."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | ForcedTool]
    """`required` and `{name}` apply only to the first step. If absent, the model chooses."""
    output_schema: NotRequired[dict[str, Any] | None]
    """A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is free text, but a retry inherits the original run's schema."""
    priority: NotRequired[int]
    """When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a retry inherits the original run's priority."""
    metadata: NotRequired[dict[str, Any]]
    """Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it."""
    traceparent: NotRequired[str | None]
    """The W3C trace context. If absent or malformed, the run starts a new trace."""
    if_busy: NotRequired[Literal["reject", "interrupt"]]
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


class ToolOptions(TypedDict):
    """The fields of `ToolRegister` that are keyword arguments."""
    client_id: NotRequired[str]
    """Your own label for the executor. If absent, the label is the connection's id."""
    permissions: NotRequired[list[str]]
    """Your own labels. The kernel stores them, but does not enforce them."""
    timeout_ms: NotRequired[int]
    """How long a call may run without a result or progress. If 0 or absent, there is no limit."""
    tags: NotRequired[list[str]]
    """Your own labels."""
    ack: NotRequired[bool]
    """If true, the executor claims each call before running it, so the kernel can safely redeliver an unclaimed call."""
    idempotent: NotRequired[bool]
    """If true, running a call twice is harmless, so the kernel redelivers a call until a result arrives. Cannot be combined with `ack`."""
    approval: NotRequired[Literal["never", "deferred", "blocking"]]
    """With `blocking`, the run waits for a decision. With `deferred`, the run continues and the model is told the decision later."""
    approval_when: NotRequired[dict[str, Any] | None]
    """A JSON Schema. Only input that matches it needs approval. If absent, all input needs approval."""
    external: NotRequired[bool]
    """If true, the tool has no executor. Each call is detached at once, or after its approval, and any client may send its result. Only for a session's tool."""
    overridable: NotRequired[bool]
    """If true, a shared tool of the same name takes the place of this session's tool. If absent, this tool wins."""
    max_result_tokens: NotRequired[int | None]
    """The model gets only the start and the end of a longer result, and can read the rest with `result_read`. If absent, a result is shortened only if it could not fit the model's window."""
