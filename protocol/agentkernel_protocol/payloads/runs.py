"""Payloads of the commands that start, watch and stop runs."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agentkernel_protocol.base import (
    MAX_INTEGER,
    Account,
    AgentChoice,
    Code,
    Count,
    Dollars,
    Json,
    Params,
    Positive,
    Result,
    Shape,
    StrictParams,
)
from agentkernel_protocol.frames import Usage
from agentkernel_protocol.messages import Citation
from agentkernel_protocol.payloads.providers import ProviderChoice

RunStatus = Literal["queued", "running", "completed", "cancelled", "failed"]
Phase = Literal["model", "budget", "waiting", "paused"]
IdempotencyKey = Annotated[str, Field(min_length=1, max_length=512)]
Priority = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]


class Limits(StrictParams):
    max_steps: Positive | None = None
    """The maximum number of model calls in a run and its child agents. If absent, the session's limit applies, or else
    200."""
    max_total_tokens: Positive | None = None
    """The maximum total of input and output tokens in a run and its child agents. If absent, the session's limit
    applies, or else there is no limit."""
    max_cost_usd: Annotated[Dollars, Field(gt=0)] | None = None
    """The maximum cost of a run and its child agents. If absent, the session's limit applies, or else there is no
    limit. A retry inherits the original run's."""
    max_duration_ms: Positive | None = None
    """The maximum time from the start of a run. If absent, the session's limit applies, or else there is no limit."""


class ForcedTool(Params):
    name: str


class Audio(Params):
    data: str
    """The content in base64."""
    format: str
    """The audio format, such as `wav` or `mp3`."""


class Document(Params):
    media_type: str
    """`application/pdf`, or a `text/` type with an optional `charset`."""
    data: str
    """The content in base64."""
    name: str = "document"
    """The name that the model sees. If absent, the name is `document`."""


class RunTool(Params):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: str = ""
    """Tells the model what the tool is for. Empty if absent."""
    parameters: Json | None = None
    """The JSON Schema of the tool's input. If absent, the tool accepts any object."""
    idempotent: bool = False
    """If true, running a call twice is harmless, so every claim of a call is granted."""


class RunOptions(Params):
    guard_fields = ("idempotency_key", "limits", "shared_tools", "account")

    max_repeated_tool_calls: Count = 0
    """How many consecutive steps may make the same tool call before the run fails with `tool_loop`. If 0 or absent, the
    limit is 10."""
    wait: bool = True
    """If false, the response comes as soon as the input is stored. If absent, it comes when the run ends."""
    idempotency_key: IdempotencyKey | None = None
    """Repeating this key in the session joins the first run or returns its result. If absent, every command starts a
    new run."""
    from_message_id: str | None = None
    """When the run starts, this message and all later messages are hidden. If absent, nothing is hidden."""
    limits: Limits | None = None
    """A run that exceeds a limit fails with `budget_exceeded`. If absent, the session's limits apply."""
    account: Account | None = None
    """Who pays for this run and its retries. A session with no account takes the account of its first run. If
    absent, the session's account pays."""
    provider: ProviderChoice | None = None
    """Provider settings for this run only, over those of the session and its agent. A retry inherits them."""
    shared_tools: list[str] | None = None
    """Names or globs of the shared tools to offer in this run only. If absent, the session's choice applies, but a
    retry inherits the original run's."""
    tools: Annotated[list[RunTool], Field(max_length=64)] = Field(default_factory=list)
    """External tools for this run only, such as a web page's. One that has the name of any other tool is left out. A
    retry does not inherit them."""
    tool_choice: Literal["auto", "none", "required"] | ForcedTool = "auto"
    """`required` and `{name}` apply only to the first step. If absent, the model chooses."""
    output_schema: Json | None = None
    """A JSON Schema that the answer must match. The parsed answer is returned as `output`. If absent, the answer is
    free text, but a retry inherits the original run's schema."""
    priority: Priority = 0
    """When runs wait for a provider's rate limit, a higher priority goes first. If absent, the priority is 0, but a
    retry inherits the original run's priority."""
    metadata: Json = Field(default_factory=dict)
    """Your own data. Executors get it as `run_metadata`, the model never sees it, and a retry inherits it."""
    traceparent: str | None = None
    """The W3C trace context. If absent or malformed, the run starts a new trace."""


class Send(RunOptions):
    message: str = ""
    """The user's text. It may be empty only if the command includes media."""
    images: list[str] = Field(default_factory=list)
    """Each image is a data URL or plain base64. The type of plain base64 is detected from its bytes."""
    audio: list[Audio] = Field(default_factory=list)
    videos: list[str] = Field(default_factory=list)
    """Each video is a data URL or plain base64 of an MP4, QuickTime, WebM or MPEG file."""
    documents: list[Document] = Field(default_factory=list)
    client_message_id: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """Your own id for the message, which is stored in its `metadata`. If absent, none is stored."""
    agent: AgentChoice | None = None
    """Sets the session's agent as `session.update` does, in this command's own commit. Unchanged if absent."""
    agent_version: Positive | None = None
    """Pins the session to this version of `agent`. If absent, the session follows the newest version."""
    if_busy: Literal["reject", "queue", "interrupt", "steer"] = "reject"
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


class Retry(RunOptions):
    if_busy: Literal["reject", "interrupt"] = "reject"
    """What to do if the session has an unfinished run. If absent, the command fails with `session_busy`."""


class RunReport(Result):
    session_id: str
    run_id: str
    status: RunStatus
    content: str
    """The final answer, or a cancelled run's partial text."""
    partial_preserved: bool
    usage: Usage
    children_usage: Usage | None = None
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""
    traces: int
    """The number of model calls that returned a reply."""
    tool_calls_made: int
    stop_reason: str | None
    """Why the model last stopped, such as `end_turn` or `max_tokens`."""
    citations: list[Citation] | None = None
    """The sources of `content`, with offsets in that text. Absent if there are none."""
    refusal: str | None = None
    """Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`."""
    output: Any = None
    """The parsed answer. Present if the run has an `output_schema`."""
    agent: str | None = None
    """The agent that the run started with, or was last handed to. Absent or null if it has none so far."""
    agent_version: int | None = None
    retried: bool | None = None
    """Present only in the response to `session.retry`."""


class RunDetails(RunReport):
    metadata: Json
    account: str
    phase: Phase | None
    """What the run is doing. Null unless its status is `running`. In the phase `budget`, it waits for other
    requests under the same cap to end."""
    since_seq: int
    """All the run's events come after this sequence number."""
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
    """If absent, the command applies to the session's active run."""


class RunQuery(Params):
    run_id: str
    wait: bool = False
    """If true, the response comes when the run ends. If absent, it comes immediately."""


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
    """The `next_cursor` of an earlier response. If absent, the list starts from the first run."""
    limit: Positive = 100
    """The maximum number of runs, capped at 1,000. If absent, the limit is 100."""


class RunList(Result):
    runs: list[RunDetails]
    next_cursor: str
    """Always present, so that a job can store the cursor and continue from it later."""
    has_more: bool


class StepQuery(StrictParams):
    run_id: str
    offset: Count = 0
    """How many attempts to skip, after a response with `has_more`. If absent, none is skipped."""


class StepAttempt(Shape):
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
    code: Code | None = None
    """Present if the attempt failed."""
    error: str | None = None
    """Present if the attempt failed."""


class StepList(Result):
    session_id: str
    run_id: str
    steps: list[StepAttempt]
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
