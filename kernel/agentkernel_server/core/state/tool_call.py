"""A tool call as it is stored."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.tools import CallCode, OpenCallState
from agentkernel_protocol.typed_parts import ImageBlock, ShownPart, ToolResultBlock
from agentkernel_server.core.state.tool import Delivery, Tool
from agentkernel_server.model.messages import tool_result
from agentkernel_server.model.stored import NOT_IN_FORMAT_1, Stored
from agentkernel_server.store.rows import SessionRef

NO_CLAIMS = ""
"""As a call's `claim_id`: an executor may run the call without a claim, so no claim is granted."""


@dataclass(slots=True)
class Call(Stored):
    call_id: str
    run_id: str
    tool_name: str
    input: Json
    created_ms: int
    shared: bool = False
    builtin: bool = False
    owner: str = ""
    delivery: Delivery = "plain"
    timeout_ms: int = 0
    approval_id: str = ""
    state: Literal[OpenCallState, "settled"] = "pending"
    attempt: int = 0
    active_ms: int = 0
    """When the timeout last started."""
    delivered_ms: int = 0
    claim_id: str | None = None
    may_have_run: bool = False
    """Set, and committed, before any executor can start the call."""
    result: str = ""
    is_error: bool = False
    images: list[ImageBlock] = field(default_factory=list)
    code: CallCode | None = None
    late_result: Json | None = None
    external: bool = field(default=False, metadata=NOT_IN_FORMAT_1)
    is_edited: bool = field(default=False, metadata=NOT_IN_FORMAT_1)
    """Whether an approver changed the input."""
    is_answered_by_user: bool = field(default=False, metadata=NOT_IN_FORMAT_1)
    """Whether an end user sent the result, and so may read it again."""
    max_result_tokens: int | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    shown: ShownPart | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    """The part of the result that the model gets, if it is not the whole."""
    result_tokens: int = field(default=0, metadata=NOT_IN_FORMAT_1)
    """The size of the result as the model gets it."""

    @property
    def is_for_an_executor(self) -> bool:
        """Whether a client may now report progress on the call or settle it."""
        return not self.builtin and self.state not in ("awaiting_approval", "settled")

    def bind_tool(self, tool: Tool) -> None:
        self.shared, self.builtin, self.owner = tool.shared, tool.builtin, tool.owner
        self.delivery, self.timeout_ms = tool.delivery, tool.timeout_ms
        self.external, self.max_result_tokens = tool.external, tool.max_result_tokens

    def result_block(self) -> ToolResultBlock:
        note = f"[{edited_input_text(self.input)}]\n" if self.is_edited else ""
        block = tool_result(self.call_id, note + self.result, is_error=self.is_error)
        if self.images:
            block["images"] = self.images
        if self.shown:
            block["shown"] = self.shown
        return block

    def result_event(self) -> events.ToolCallResult:
        payload: events.ToolCallResult = {
            "tool_name": self.tool_name,
            "call_id": self.call_id,
            "result": self.result,
            "is_error": self.is_error,
        }
        if self.code:
            payload["code"] = self.code
        if self.shown:
            payload["shortened"] = True
        return payload

    def status(self, session_id: str) -> Json:
        status: Json = {"call_id": self.call_id, "session_id": session_id, "tool_name": self.tool_name}
        status |= {"state": self.state, "attempt": self.attempt}
        if self.state == "settled":
            status.update(self.result_event())
        if self.late_result:
            status["late_result"] = self.late_result
        return status


def edited_input_text(tool_input: Json) -> str:
    return f"The approver changed the input of this call to {orjson.dumps(tool_input).decode()}."


def unknown_outcome_text(why: str) -> str:
    return (
        f"The call gave no result, because {why}. Its outcome is unknown: the tool may or may not have run. "
        "Check its effect before you call it again."
    )


def unknown_outcome(call_id: str, why: str) -> ToolResultBlock:
    """Returns the result for a call that was open when its history was copied."""
    return tool_result(call_id, unknown_outcome_text(why), is_error=True)


class PoolKey(NamedTuple):
    tenant: str
    session_id: str
    """Empty for a shared tool."""
    tool_name: str

    @classmethod
    def of(cls, address: SessionRef, tool: Tool | Call) -> "PoolKey":
        return cls(address.tenant, "" if tool.shared else tool.owner or address.session_id, tool.tool_name)
