"""A tool call as it is stored."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agentkernel_protocol.base import Json
from agentkernel_protocol.tools import CallCode
from agentkernel_server.core.state.tool import Delivery, Tool
from agentkernel_server.model.messages import Block
from agentkernel_server.store.rows import SessionRef


@dataclass(slots=True)
class Call:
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
    state: Literal["awaiting_approval", "pending", "delivered", "claimed", "settled"] = "pending"
    attempt: int = 0
    active_ms: int = 0
    """When the timeout last started."""
    delivered_ms: int = 0
    claim_id: str | None = None
    may_have_run: bool = False
    result: str = ""
    is_error: bool = False
    images: list[Block] = field(default_factory=list)
    code: CallCode | None = None
    late_result: Json | None = None

    @property
    def is_for_an_executor(self) -> bool:
        """Whether a client may claim it, report on it or settle it now."""
        return not self.builtin and self.state not in ("awaiting_approval", "settled")

    def bind_tool(self, tool: Tool) -> None:
        self.shared, self.builtin, self.owner = tool.shared, tool.builtin, tool.owner
        self.delivery, self.timeout_ms = tool.delivery, tool.timeout_ms

    def result_block(self) -> Block:
        block = {"type": "tool_result", "tool_use_id": self.call_id, "content": self.result, "is_error": self.is_error}
        return block | {"images": self.images} if self.images else block

    def outcome(self) -> Json:
        return {"result": self.result, "is_error": self.is_error} | ({"code": self.code} if self.code else {})

    def status(self, session_id: str) -> Json:
        status: Json = {"call_id": self.call_id, "session_id": session_id, "tool_name": self.tool_name}
        status |= {"state": self.state, "attempt": self.attempt}
        if self.state == "settled":
            status |= self.outcome()
        if self.late_result:
            status["late_result"] = self.late_result
        return status


def unknown_outcome_words(why: str) -> str:
    return (
        f"The call gave no result, because {why}. Its outcome is unknown: the tool may or may not have run. "
        "Check its effect before you call it again."
    )


def unknown_outcome(call_id: str, why: str) -> Block:
    """The result for a call that was open when its history was copied."""
    return {"type": "tool_result", "tool_use_id": call_id, "content": unknown_outcome_words(why), "is_error": True}


class PoolKey(NamedTuple):
    tenant: str
    session_id: str
    """Empty for a shared tool."""
    tool_name: str

    @classmethod
    def of(cls, address: SessionRef, tool: Tool | Call) -> "PoolKey":
        return cls(address.tenant, "" if tool.shared else tool.owner or address.session_id, tool.tool_name)
