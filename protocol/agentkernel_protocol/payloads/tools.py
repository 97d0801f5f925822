"""Payloads of the commands that register tools, claim tool calls and report their results."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentkernel_protocol.base import Count, Json, Params, Positive, Result, Shape, StrictParams
from agentkernel_protocol.payloads.approvals import ApprovalMode

ToolName = Annotated[str, Field(min_length=1, max_length=512)]
OpenCallState = Literal["awaiting_approval", "pending", "delivered", "claimed", "detached"]
CallCode = Literal["outcome_unknown", "not_run"]


def _empty_list_as_object(schema: Any) -> Any:
    """PHP and Lua encode an empty map as an empty list."""
    return {} if schema == [] else schema


class ToolRegister(Params):
    guard_fields = ("approval", "approval_when")

    tool_name: ToolName
    """Any name. If the provider would refuse it, the kernel sends the provider a valid name and maps calls back."""
    description: str = ""
    """Tells the model what the tool is for. Empty if absent."""
    input_schema: Annotated[Json, BeforeValidator(_empty_list_as_object)] | None = Field(default=None, alias="schema")
    """The JSON Schema that validates the tool's input. A loose schema is rewritten in standard form. If absent, the
    tool accepts any object."""
    client_id: str = ""
    """Your own label for the executor. If absent, the label is the connection's id."""
    permissions: list[str] = Field(default_factory=list)
    """Your own labels. The kernel stores them, but does not enforce them."""
    timeout_ms: Count = 0
    """How long a call may run without a result or progress. If 0 or absent, there is no limit."""
    tags: list[str] = Field(default_factory=list)
    """Your own labels."""
    ack: bool = False
    """If true, the executor claims each call before running it, so the kernel can safely redeliver an unclaimed
    call."""
    idempotent: bool = False
    """If true, running a call twice is harmless, so the kernel redelivers a call until a result arrives. Cannot be
    combined with `ack`."""
    approval: ApprovalMode = "never"
    """With `blocking`, the run waits for a decision. With `deferred`, the run continues and the model is told the
    decision later."""
    approval_when: Json | None = None
    """A JSON Schema. Only input that matches it needs approval. If absent, all input needs approval."""
    external: bool = False
    """If true, the tool has no executor. Each call is detached at once, or after its approval, and any client may send
    its result. Only for a session's tool."""
    overridable: bool = False
    """If true, a shared tool of the same name takes the place of this session's tool. If absent, this tool wins."""
    max_result_tokens: Positive | None = None
    """The model gets only the start and the end of a longer result, and can read the rest with `result_read`. If
    absent, a result is shortened only if it could not fit the model's window."""


class ToolRegistered(Result):
    registered: str
    session_id: str
    current_seq: int | None = None
    """For a session's tool, the session's newest `event_seq`. Give it as `unless_deleted_since` after a reconnect."""


class ToolChoice(Params):
    tool_name: ToolName


class ToolUnregistered(Result):
    unregistered: str
    session_id: str


class ToolSummary(Shape):
    name: str
    description: str
    client_id: str
    timeout_ms: int
    tags: list[str]
    shared: bool
    executors: int
    """The number of open connections that have registered the tool."""


class ToolList(Result):
    session_id: str
    count: int
    tools: list[ToolSummary]
    has_more: bool


class ToolDefinition(Shape):
    name: str
    description: str
    input_schema: Json
    compiled_schemas: dict[str, Json]
    """The schema as the `claude` and `openai` APIs accept it, with a plain object at its root."""


class ToolRegistration(Shape):
    tool_name: str
    description: str
    client_id: str
    permissions: list[str]
    timeout_ms: int
    tags: list[str]
    ack: bool
    idempotent: bool
    approval: ApprovalMode
    approval_when: Json | None
    external: bool
    max_result_tokens: int | None


class ToolDetails(Result):
    tool: ToolDefinition
    registration: ToolRegistration


class CallChoice(Params):
    call_id: str


class CallResult(CallChoice):
    result: Any = None
    """Any JSON value. A value that is not a string reaches the model as JSON text. If absent, the result is `null`."""
    is_error: bool = False
    """If true, the model is told that the call failed. False if absent."""
    images: list[str] = Field(default_factory=list)
    """Images in the same format as in `session.send`."""


class CallAccepted(Result):
    call_id: str
    accepted: bool
    """False if the call already has a result. For a progress report, also false if no executor may run the call."""


class CallClaim(CallChoice):
    claim_id: Annotated[str, Field(min_length=1, max_length=512)]
    """A new random id for each delivery of the call. Reuse an id only to retry the same claim."""


class CallClaimed(Result):
    call_id: str
    claimed: bool
    """Run the tool only if this is true."""


class CallProgress(CallChoice):
    progress: Any = None
    """Any JSON value. If absent, the command only reports that the call is still running."""


class CallDetach(StrictParams):
    call_id: str
    claim_id: str | None = None
    """Required for a tool with `ack`: the id that the call was claimed with."""
    timeout_ms: Count = 0
    """How long to wait for the result, after which the outcome is unknown. If 0 or absent, the call waits until its run
    ends."""


class CallDetached(Result):
    call_id: str
    detached: bool
    """False if the call already has a result."""


class CallQuery(StrictParams):
    state: OpenCallState | None = None
    """Returns only calls in this state. If absent, returns all open calls."""
    cursor: str | None = None
    """The `next_cursor` of the previous page. If absent, the list starts from the oldest call."""
    limit: Positive = 1000
    """The maximum number of calls, capped at 1,000. If absent, the limit is 1,000."""


class OpenCall(Shape):
    call_id: str
    session_id: str
    run_id: str
    tool_name: str
    state: OpenCallState
    input: Json
    attempt: int
    created_at: str
    external: bool | None = None
    """True if the tool is `external`, and the call needs no further approval. Absent otherwise."""


class CallList(Result):
    calls: list[OpenCall]
    """Oldest first."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class LateResult(Shape):
    result: str
    is_error: bool


class CallStatus(Result):
    call_id: str
    session_id: str
    tool_name: str
    state: Literal[OpenCallState, "settled"]
    attempt: int
    result: str | None = None
    is_error: bool | None = None
    code: CallCode | None = None
    shortened: bool | None = None
    late_result: LateResult | None = None
    """A result that arrived after the call had ended as `outcome_unknown`."""
