"""Payloads of the commands that read and manage sessions."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema

from agentkernel_protocol.base import (
    MAX_INTEGER,
    Account,
    AgentChoice,
    Count,
    Json,
    Params,
    Positive,
    Result,
    RetentionDays,
    Shape,
    StrictParams,
)
from agentkernel_protocol.frames import Usage
from agentkernel_protocol.messages import Block, Message, RecentMessage
from agentkernel_protocol.payloads.context import ContextStats
from agentkernel_protocol.payloads.hooks import Hooks
from agentkernel_protocol.payloads.runs import ActiveRun, IdempotencyKey, Limits

SessionStatus = Literal["active", "closed", "archived"]
SESSION_STATUSES = get_args(SessionStatus)
Toolset = Literal["context", "agents"]
SettingName = Literal[
    "system_prompt", "provider", "shared_tools", "toolsets", "limits", "context", "hooks", "retention_days"
]
SettingSource = Literal["run", "session", "agent", "tenant"]


def _read_order(order: Any) -> Any:
    if not isinstance(order, str):
        return order
    return {"": "asc", "ascending": "asc", "descending": "desc"}.get(order.lower(), order.lower())


def _negative_page_as_zero(page: Any) -> Any:
    return max(page, 0) if type(page) is int else page


Order = Annotated[Literal["asc", "desc"], BeforeValidator(_read_order)]
Page = Annotated[Count, BeforeValidator(_negative_page_as_zero)]
# The kernel accepts a limit of 0. The published schema does not, because the Go SDK treats 0 as absent.
PageSize = Annotated[Count, WithJsonSchema({"maximum": MAX_INTEGER, "minimum": 1, "type": "integer"})]
StatusFilter = Annotated[str, WithJsonSchema({"enum": list(SESSION_STATUSES), "type": "string"})]


class Insert(Params):
    guard_fields = ("idempotency_key",)

    role: Literal["user", "assistant"]
    content: str
    idempotency_key: IdempotencyKey | None = None
    """Repeating this key in the session inserts no second message. If absent, every command inserts a message."""


class Inserted(Result):
    message_id: str
    session_id: str
    role: Literal["user", "assistant"]


class MediaOption(Params):
    omit_media: bool = False
    """If true, media blocks are returned with empty `data`."""


class MessageQuery(MediaOption):
    page: Page = 0
    """The page number, starting at 0."""
    limit: PageSize = 50
    """The number of messages on a page, capped at 200. If absent, the limit is 50."""
    order: Order = "asc"
    """If absent, the oldest message comes first."""
    query: str = ""
    """Returns only messages whose `text` contains this string, ignoring case. If absent, returns all messages."""
    role: Literal["user", "assistant"] | None = None
    """Returns only messages with this role. Tool results have the role `user`. If absent, returns both roles."""
    run_id: str | None = None
    """Returns only this run's messages. If absent, returns the messages of all runs, and inserted messages."""
    after_message_id: str | None = None
    """Returns only messages after this message. If absent, starts from the first message."""


class MessagePage(Result):
    session_id: str
    page: int
    limit: int
    order: Literal["asc", "desc"]
    total: int
    pages: int
    messages: list[Message]
    has_more: bool
    """True if the page was cut short to fit in a frame."""


class SessionSize(ContextStats, Result):
    session_id: str


class SessionBrief(Shape):
    session_id: str
    type: Literal["chat"]
    title: str
    status: SessionStatus
    created_at: str
    updated_at: str


class Session(SessionBrief):
    session_type: Literal["chat"]
    active_context_id: str
    metadata: Json
    agent: str | None = None
    """The session's agent. Absent if it has none."""


class SessionContext(ContextStats):
    seed_count: int


class Setting(Shape):
    value: Any
    source: SettingSource
    """Who set the value. A profile's values count for the layer that named it. `tenant` covers all defaults."""


class EffectiveSettings(Shape):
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


class SessionInfo(Result):
    session_id: str
    session: SessionBrief | None
    """Null if the session is unknown."""
    context: SessionContext
    provider_override: bool
    system_prompt_override: bool
    tool_count: int
    usage: Usage
    account: str
    metadata: Json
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


class PendingTool(Shape):
    call_id: str
    tool_name: str


class QueuedRun(Shape):
    run_id: str
    created_at: str


class UnreadMessage(Shape):
    run_id: str
    message_id: str
    content: list[Block]


class SessionState(Result):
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
    unread_messages: list[UnreadMessage] | None = None
    """Steers and queued messages, which are not in history yet, as far as they fit in the frame. Absent if none."""
    has_more: bool


class SessionQuery(Params):
    page: Page = 0
    """The page number, starting at 0."""
    limit: PageSize = 20
    """The number of sessions on a page, capped at 100. If absent, the limit is 20."""
    status: StatusFilter | None = None
    """Returns only sessions with this status. An unknown status matches no session, and causes a warning. If absent,
    returns all sessions that are not archived."""
    metadata: Json = Field(default_factory=dict)
    """Returns only sessions whose metadata has these keys with exactly these values. If absent, returns all
    sessions."""
    parent_session_id: str | None = None
    """Returns only the child agents of this session. If absent, returns all sessions."""
    query: str = ""
    """Returns only sessions whose id or title contains this string, ignoring case. If absent, returns all sessions."""
    search_messages: bool = False
    """If true, `query` also matches the text of any message or tool result. This reads all of the tenant's messages.
    False if absent."""
    agent: str = ""
    """Returns only sessions that follow this agent now. If absent, returns all sessions."""
    account: str = ""
    """Returns only sessions of this account. If absent, returns all sessions."""
    has_failed_run: bool = False
    """If true, returns only sessions in which any run has failed. False if absent."""


class SessionSummary(SessionBrief):
    default_title: str
    """The start of the first user message, on one line. Empty if the session has a `title`."""
    message_count: int
    estimated_tokens: int
    provider_override: bool
    system_prompt_override: bool
    summary: str
    """The start of the last message."""
    metadata: Json
    forked_from: str | None
    parent_session_id: str | None
    agent: str | None


class SessionPage(Result):
    page: int
    limit: int
    total: int
    pages: int
    sessions: list[SessionSummary]
    has_more: bool
    """True if the page was cut short to fit in a frame."""


class Fork(Params):
    guard_fields = ("run_id", "step", "temporary")

    source_session_id: str | int = ""
    """The session to copy. It may be absent if `run_id` is given."""
    new_session_id: str | int
    through_message_id: str | None = None
    """The last message to copy. If absent, the whole history is copied."""
    run_id: str | None = None
    """With `step`: copies the session as it was just before that step, with that step's prompt, tools, seeds and
    provider. If absent, the session is copied as it is now."""
    step: Positive | None = None
    """The step's number in `run.steps`. Required with `run_id`."""
    temporary: bool = False
    """If true, deleting the source also deletes the fork, and `tool.call.list` and `approval.list` include the fork
    only when given its `session_id`. If absent, the fork is independent of its source."""


class Forked(Result):
    source_session_id: str
    new_session_id: str
    session: Session
    forked: bool


class Closed(Result):
    session_id: str
    closed: bool
    unloaded: bool
    note: str


class SessionResult(Result):
    session_id: str
    session: Session


class Archived(SessionResult):
    archived: bool
    """In this response only, `session.metadata` also has `archived_at`."""


class Unarchived(SessionResult):
    unarchived: bool


class Delete(Params):
    permanent: bool = False
    """Must be true, to confirm the delete."""


class Deleted(Result):
    session_id: str
    deleted: bool
    permanent: bool


class Update(Params):
    guard_fields = ("limits", "shared_tools", "account", "hooks", "retention_days")

    title: str | None = None
    """The session's title. Unchanged if absent."""
    metadata: Json | None = None
    """Replaces the session's metadata, which executors get as `session_metadata`. Unchanged if absent."""
    toolsets: list[Toolset] | None = None
    """The built-in toolsets to offer the model. Initially none. Unchanged if absent."""
    shared_tools: list[str] | None = None
    """Names or globs of the shared tools to offer the model. Initially all shared tools. Unchanged if absent."""
    limits: Limits | None = None
    """Replaces the session's limits, which apply to runs that do not set their own. Unchanged if absent."""
    hooks: Hooks | None = None
    """Sets the session's own hook for each point that it names, over its agent's. An empty object drops them all.
    Unchanged if absent."""
    retention_days: RetentionDays | None = None
    """The session is deleted this long after its last message. 0 keeps it, whatever its agent says. Unchanged if
    absent."""
    account: Account | None = None
    """Who pays for the session's later runs. It outlives the session, so it must not be personal data. Initially an
    empty string. Unchanged if absent."""
    agent: AgentChoice | None = None
    """The agent whose definition the session follows. An empty string detaches it. Unchanged if absent."""
    agent_version: Positive | None = None
    """Pins the session to this version of `agent`. If absent, the session follows the newest version."""
    reset: list[SettingName] = Field(default_factory=list)
    """The session's own settings to drop, before the other fields are applied. The agent's or the tenant's then
    apply."""


class Redact(StrictParams):
    message_id: str


class Redacted(Result):
    session_id: str
    message_id: str
    summary_dropped: bool
    """Whether the session's summary covered the message. The messages that it replaced are then visible again."""


class Purge(StrictParams):
    """At least one filter must be non-empty, and a session must match all."""

    account: Account | None = None
    """Matches a session's own account, and not that of a single run."""
    metadata: Json = Field(default_factory=dict)
    """Matches if the session's metadata has all of these keys with equal values."""
    permanent: bool = False
    """Must be true."""


class Purged(Result):
    deleted_count: int
    """The sessions that matched. Their child agents are deleted too, even if those do not match."""
    deleted_schedule_count: int
    """The schedules that matched. The schedules of the deleted sessions are deleted too."""


class PromptSet(Params):
    system_prompt: str
    """An empty string means no system prompt. It does not restore the default prompt."""


class Prompt(Result):
    session_id: str
    system_prompt: str
    is_session_override: bool


class PromptUpdated(Prompt):
    updated: bool


class DefaultProvider(Shape):
    protocol: str
    base_url: str
    model: str
    context_window_tokens: int


class Stats(Result):
    session_count: int
    tool_count: int
    default_provider: DefaultProvider
    system_prompt_length: int
    """The length in UTF-8 bytes."""
