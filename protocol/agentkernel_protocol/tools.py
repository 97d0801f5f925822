"""Payloads of the commands that register tools and settle their calls."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentkernel_protocol.approvals import ApprovalMode
from agentkernel_protocol.base import Count, Json, Params, Result, Shape

ToolName = Annotated[str, Field(min_length=1, max_length=512)]
CallCode = Literal["outcome_unknown", "not_run"]


def _empty_list_as_object(schema: Any) -> Any:
    """PHP and Lua write an empty map as an empty list."""
    return {} if schema == [] else schema


class ToolRegister(Params):
    guard_fields = ("approval", "approval_when")

    tool_name: ToolName
    """Any name; the kernel maps it to one that the provider accepts, and back."""
    description: str = ""
    """Tells the model what the tool is for; absent: empty."""
    input_schema: Annotated[Json, BeforeValidator(_empty_list_as_object)] | None = Field(default=None, alias="schema")
    """A JSON Schema that input is checked against. A loose one is stored in standard form. Absent: any object."""
    client_id: str = ""
    """A label of your own; absent: the connection's id."""
    permissions: list[str] = Field(default_factory=list)
    """Labels of your own, which the kernel stores and does not enforce."""
    timeout_ms: Count = 0
    """How long a call may go without a result or progress; 0 or absent: no limit."""
    tags: list[str] = Field(default_factory=list)
    """Labels of your own."""
    ack: bool = False
    """True: the executor claims each call before it runs it, so an unclaimed call can be handed over again."""
    idempotent: bool = False
    """True: running a call twice is harmless, so it is handed over until a result arrives. Not with `ack`."""
    approval: ApprovalMode = "never"
    """`blocking`: the run waits for a decision. `deferred`: the model goes on, and is told the decision later."""
    approval_when: Json | None = None
    """A JSON Schema: only input that fits it needs approval. Absent: all input does."""


class ToolRegistered(Result):
    registered: str
    session_id: str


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
    """How many live connections have registered it."""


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
    """The schema with a plain object at its root, as the `claude` and `openai` APIs take it."""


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


class ToolDetails(Result):
    tool: ToolDefinition
    registration: ToolRegistration


class CallChoice(Params):
    call_id: str


class CallResult(CallChoice):
    result: Any = None
    """Any JSON value; one that is not a string reaches the model as JSON text. Absent: `null`."""
    is_error: bool = False
    """True: the model is told that the call failed. Absent: false."""
    images: list[str] = Field(default_factory=list)
    """As in `session.send`."""


class CallAccepted(Result):
    call_id: str
    accepted: bool
    """False if the call was settled already, or for progress if no executor may run it."""


class CallClaim(CallChoice):
    claim_id: Annotated[str, Field(min_length=1, max_length=512)]
    """Random for each delivery; reused only to retry this claim."""


class CallClaimed(Result):
    call_id: str
    claimed: bool
    """Run the tool only if this is true."""


class CallProgress(CallChoice):
    progress: Any = None
    """Any JSON value; absent: only a sign of life."""


class LateResult(Shape):
    result: str
    is_error: bool


class CallStatus(Result):
    call_id: str
    session_id: str
    tool_name: str
    state: Literal["awaiting_approval", "pending", "delivered", "claimed", "settled"]
    attempt: int
    result: str | None = None
    is_error: bool | None = None
    code: CallCode | None = None
    late_result: LateResult | None = None
    """A result that came after `outcome_unknown`."""
