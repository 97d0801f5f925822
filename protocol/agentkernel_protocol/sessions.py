"""Payloads of the commands that read and manage sessions."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema

from agentkernel_protocol.base import MAX_INTEGER, Count, Json, Params, Result, Shape
from agentkernel_protocol.context import ContextStats
from agentkernel_protocol.frames import Usage
from agentkernel_protocol.messages import Message, RecentMessage
from agentkernel_protocol.runs import ActiveRun, IdempotencyKey, Limits

SessionStatus = Literal["active", "closed", "archived"]
SESSION_STATUSES = get_args(SessionStatus)


def _read_order(order: Any) -> Any:
    if not isinstance(order, str):
        return order
    return {"": "asc", "ascending": "asc", "descending": "desc"}.get(order.lower(), order.lower())


def _negative_as_first(page: Any) -> Any:
    return max(page, 0) if type(page) is int else page


Order = Annotated[Literal["asc", "desc"], BeforeValidator(_read_order)]
Page = Annotated[Count, BeforeValidator(_negative_as_first)]
# A limit of 0 is accepted but not published, since the Go SDK reads 0 as absent.
PageSize = Annotated[Count, WithJsonSchema({"maximum": MAX_INTEGER, "minimum": 1, "type": "integer"})]
StatusFilter = Annotated[str, WithJsonSchema({"enum": list(SESSION_STATUSES), "type": "string"})]


class Insert(Params):
    guard_fields = ("idempotency_key",)

    role: Literal["user", "assistant"]
    content: str
    idempotency_key: IdempotencyKey | None = None
    """A repeat in this session inserts nothing; absent: every command inserts."""


class Inserted(Result):
    message_id: str
    session_id: str
    role: Literal["user", "assistant"]


class MediaOption(Params):
    omit_media: bool = False
    """True: media blocks come with empty `data`."""


class MessageQuery(MediaOption):
    page: Page = 0
    """From 0."""
    limit: PageSize = 50
    """More than 200 is 200; absent: 50."""
    order: Order = "asc"
    """Absent: oldest first."""
    query: str = ""
    """A substring of `text`, in any case; absent: all messages."""
    role: Literal["user", "assistant"] | None = None
    """Absent: both. Tool results have the role `user`."""
    run_id: str | None = None
    """Absent: the messages of all runs, and inserted ones."""
    after_message_id: str | None = None
    """Only later messages; absent: from the first."""


class MessagePage(Result):
    session_id: str
    page: int
    limit: int
    order: Literal["asc", "desc"]
    total: int
    pages: int
    messages: list[Message]
    has_more: bool
    """True if the page was cut short to fit a frame."""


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


class SessionContext(ContextStats):
    seed_count: int


class SessionInfo(Result):
    session_id: str
    session: SessionBrief | None
    """Null if the session is unknown."""
    context: SessionContext
    provider_override: bool
    system_prompt_override: bool
    tool_count: int
    usage: Usage
    metadata: Json
    toolsets: list[str]
    parent_session_id: str | None


class PendingTool(Shape):
    call_id: str
    tool_name: str


class QueuedRun(Shape):
    run_id: str
    created_at: str


class SessionState(Result):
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


class SessionQuery(Params):
    page: Page = 0
    """From 0."""
    limit: PageSize = 20
    """More than 100 is 100; absent: 20."""
    status: StatusFilter | None = None
    """Absent: all but the archived. Any other text matches no session, with a warning."""
    metadata: Json = Field(default_factory=dict)
    """Only sessions whose metadata has these keys with exactly these values; absent: all sessions."""
    parent_session_id: str | None = None
    """Only the child agents of this session; absent: all sessions."""
    query: str = ""
    """A substring of the id or the title, in any case; absent: all sessions."""


class SessionSummary(SessionBrief):
    message_count: int
    estimated_tokens: int
    provider_override: bool
    system_prompt_override: bool
    summary: str
    """The start of the last message."""
    metadata: Json
    forked_from: str | None
    parent_session_id: str | None


class SessionPage(Result):
    page: int
    limit: int
    total: int
    pages: int
    sessions: list[SessionSummary]
    has_more: bool
    """True if the page was cut short to fit a frame."""


class Fork(Params):
    source_session_id: str | int
    new_session_id: str | int
    through_message_id: str | None = None
    """Absent: all of history."""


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
    """Must be true."""


class Deleted(Result):
    session_id: str
    deleted: bool
    permanent: bool


class Update(Params):
    guard_fields = ("limits", "shared_tools")

    title: str | None = None
    """Absent: unchanged."""
    metadata: Json | None = None
    """Replaces the metadata; executors get it as `session_metadata`. Absent: unchanged."""
    toolsets: list[Literal["context", "agents"]] | None = None
    """The built-in tools to offer; absent: unchanged, at first none."""
    shared_tools: list[str] | None = None
    """Names or globs of the shared tools to offer; absent: unchanged, at first all."""
    limits: Limits | None = None
    """Replaces the limits for runs that give none; absent: unchanged."""


class PromptSet(Params):
    system_prompt: str
    """Empty: no prompt, and not the default one."""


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
    """In bytes of UTF-8."""
