"""Payloads of the commands that start, watch and stop runs."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agentkernel_protocol.base import MAX_INTEGER, Code, Count, Json, Params, Positive, Result, Shape, StrictParams
from agentkernel_protocol.frames import Usage

RunStatus = Literal["queued", "running", "completed", "cancelled", "failed"]
Phase = Literal["model", "waiting", "paused"]
IdempotencyKey = Annotated[str, Field(min_length=1, max_length=512)]
Priority = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]


class Limits(StrictParams):
    max_steps: Positive | None = None
    """Model calls in a run and its child agents; absent: the session's limit, else 200."""
    max_total_tokens: Positive | None = None
    """Input and output tokens of those calls; absent: the session's limit, else none."""
    max_duration_ms: Positive | None = None
    """From the start of a run; absent: the session's limit, else none."""


class ForcedTool(Params):
    name: str


class Audio(Params):
    data: str
    """Base64."""
    format: str
    """Such as `wav` or `mp3`."""


class Document(Params):
    media_type: str
    """`application/pdf`, or a `text/` type with an optional `charset`."""
    data: str
    """Base64."""
    name: str = "document"
    """The model is shown it; absent: `document`."""


class RunOptions(Params):
    guard_fields = ("idempotency_key", "limits")

    max_repeated_tool_calls: Count = 0
    """How many steps in a row may make the same call before the run fails as `tool_loop`; 0 or absent: 10."""
    wait: bool = True
    """False: answer once the input is stored. Absent: answer when the run ends."""
    idempotency_key: IdempotencyKey | None = None
    """A repeat in this session joins the first run or gives its result; absent: every command is a new run."""
    from_message_id: str | None = None
    """Hides that message and all later ones as the run starts; absent: hides nothing."""
    limits: Limits | None = None
    """Past one the run fails as `budget_exceeded`; absent: the session's limits."""
    tool_choice: Literal["auto", "none", "required"] | ForcedTool = "auto"
    """`required` and `{name}` apply to the first step only; absent: the model chooses."""
    output_schema: Json | None = None
    """The answer must be JSON valid under it, and is given as `output`. Absent: free text, or as the retried run."""
    priority: Priority = 0
    """Under a provider's limit, higher goes first; absent: 0, or a retried run's."""
    metadata: Json = Field(default_factory=dict)
    """Your own data, which executors get as `run_metadata` and the model never sees. A retry inherits it."""
    traceparent: str | None = None
    """W3C trace context; absent or malformed: the run starts a trace."""


class Send(RunOptions):
    message: str = ""
    """May be empty only beside media."""
    images: list[str] = Field(default_factory=list)
    """Data URLs, or base64 whose type is read from its bytes."""
    audio: list[Audio] = Field(default_factory=list)
    documents: list[Document] = Field(default_factory=list)
    if_busy: Literal["reject", "queue", "interrupt", "steer"] = "reject"
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class Retry(RunOptions):
    if_busy: Literal["reject", "interrupt"] = "reject"
    """What to do while another run is unfinished; absent: fail with `session_busy`."""


class RunReport(Result):
    session_id: str
    run_id: str
    status: RunStatus
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: Usage | None = None
    """What its child agents had used by its end; absent if they had used nothing."""
    traces: int
    """The number of model calls that were answered."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    output: Any = None
    """Present under `output_schema`."""
    retried: bool | None = None
    """Present for `session.retry`."""


class RunDetails(RunReport):
    metadata: Json
    phase: Phase | None
    """Null unless the run is running."""
    usage_by_model: dict[str, Usage]
    created_at: str
    finished_at: str | None
    duration_ms: int
    error: str | None = None
    """Present if the run failed."""
    code: Code | None = None
    """Present if the run failed."""
    retryable: bool | None = None
    """Present if the run failed."""


class RunChoice(Params):
    run_id: str | None = None
    """Absent: the session's active run."""


class RunQuery(Params):
    run_id: str
    wait: bool = False
    """True: answer when the run ends. Absent: answer now."""


class RunCancelling(Result):
    status: Literal["cancelling", "not_found"]
    session_id: str
    run_id: str
    cancelled: bool


class RunResuming(Result):
    session_id: str
    run_id: str
    resumed: bool


class RunListQuery(Params):
    cursor: str | None = None
    """A `next_cursor`; absent: from the first run."""
    limit: Positive = 100
    """More than 1,000 is 1,000; absent: 100."""


class RunList(Result):
    runs: list[RunDetails]
    next_cursor: str
    """Always given, so that a biller can keep it and ask again later."""
    has_more: bool


class ActiveRun(Shape):
    session_id: str
    run_id: str
    duration_ms: int
    status: Literal["running", "cancelling"]
    phase: Phase


class RunningSessions(Result):
    running_session_count: int
    running_run_count: int
    sessions: list[str]
    runs: list[ActiveRun]
