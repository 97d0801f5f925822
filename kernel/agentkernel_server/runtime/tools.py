"""A tool's definition, and a call of it as it is stored."""

from dataclasses import dataclass, field
from typing import Literal

from agentkernel_protocol.base import Json
from agentkernel_protocol.tools import CallCode, ToolRegister
from agentkernel_server.conversation import Block, ToolSpec
from agentkernel_server.runtime.approvals import Gate

Delivery = Literal["plain", "ack", "idempotent"]
"""When a call may be handed over again: never; until it is claimed; until its result arrives."""


@dataclass(slots=True)
class Tool:
    spec: ToolSpec
    client_id: str = ""
    permissions: list[str] = field(default_factory=list)
    timeout_ms: int = 0
    tags: list[str] = field(default_factory=list)
    delivery: Delivery = "plain"
    gate: Gate = field(default_factory=Gate)
    shared: bool = False
    builtin: bool = False
    owner: str = ""
    """In a child agent: the session that the tool is registered in."""
    by_admin: bool = False
    """Whether an admin chose this session tool's gate, so that no shared tool's gate is added to it."""

    @property
    def tool_name(self) -> str:
        return self.spec.name

    @classmethod
    def registered(cls, given: ToolRegister, *, shared: bool = False) -> "Tool":
        spec = ToolSpec(given.tool_name, given.description, given.input_schema or {"type": "object"})
        delivery: Delivery = "ack" if given.ack else "idempotent" if given.idempotent else "plain"
        gate = Gate(given.approval, given.approval_when)
        return cls(spec, given.client_id, given.permissions, given.timeout_ms, given.tags, delivery, gate, shared)

    @classmethod
    def restore(cls, stored: Json, *, shared: bool = False) -> "Tool":
        tool = cls.registered(ToolRegister.model_validate(stored), shared=shared)
        tool.owner = stored.get("owner", "")
        tool.by_admin = stored.get("by_admin", False)
        return tool

    def registration(self) -> Json:
        return {
            "tool_name": self.spec.name,
            "description": self.spec.description,
            "client_id": self.client_id,
            "permissions": self.permissions,
            "timeout_ms": self.timeout_ms,
            "tags": self.tags,
            "ack": self.delivery == "ack",
            "idempotent": self.delivery == "idempotent",
            "approval": self.gate.mode,
            "approval_when": self.gate.when,
        }

    def stored(self) -> Json:
        """The payload of a `tool.register` that would make it."""
        stored = self.registration() | {"schema": self.spec.schema} | ({"owner": self.owner} if self.owner else {})
        return stored | ({"by_admin": True} if self.by_admin else {})

    def keep_spec_of(self, earlier: "Tool | None") -> None:
        """An unchanged definition keeps its bytes, whatever the order of its keys, and so the provider's cache."""
        if earlier and (earlier.spec.description, earlier.spec.schema) == (self.spec.description, self.spec.schema):
            self.spec = earlier.spec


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

    def take_terms_of(self, tool: Tool) -> None:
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
