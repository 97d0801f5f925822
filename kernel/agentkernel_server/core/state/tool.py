"""A tool's definition, and which of its calls need approval."""

from dataclasses import dataclass, field
from typing import Literal

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalMode
from agentkernel_protocol.payloads.tools import ToolRegister
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import ToolSpec


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    """Which calls of a tool need approval."""

    mode: ApprovalMode = "never"
    when: Json | None = None

    @classmethod
    def restore(cls, stored: Json) -> "ApprovalPolicy":
        """Reads a stored policy, or the policy of a stored tool."""
        return cls(stored.get("approval", "never"), stored.get("approval_when"))

    def stored(self, tool_name: str) -> Json:
        return {"tool_name": tool_name, "approval": self.mode, "approval_when": self.when}

    def combined_with(self, other: "ApprovalPolicy") -> "ApprovalPolicy":
        """Returns a policy that is at least as strict as both."""
        if not self.is_weaker_than(other):
            return self
        if not other.is_weaker_than(self):
            return other
        return ApprovalPolicy(
            max(self.mode, other.mode, key=strictness), self.when if self.when == other.when else None
        )

    def is_weaker_than(self, other: "ApprovalPolicy") -> bool:
        """Two schemas cannot be compared, so any other `when` counts as weaker."""
        return other.mode != "never" and (
            strictness(self.mode) < strictness(other.mode) or self.when not in (None, other.when)
        )


def strictness(mode: ApprovalMode) -> int:
    return ("never", "deferred", "blocking").index(mode)


def too_many_policies(count: int, unregistered_name: str) -> KernelError:
    message = (
        f"There are already {count} approval gates, with those of unregistered tools such as {unregistered_name!r}; "
        "have an admin lift one by registering its tool with no approval, or raise max_tools_per_session."
    )
    return KernelError("limit_exceeded", message)


def check_takes_an_object(schema: Json) -> None:
    types = schema.get("type", "object")
    if types != "object" and not (isinstance(types, list) and "object" in types):
        raise KernelError(
            "invalid_request", "A tool's input is always an object; wrap this schema in one, as a property."
        )


Delivery = Literal["plain", "ack", "idempotent"]
"""When a call may be delivered again: never, until it is claimed, or until its result arrives."""
_ADDED_FIELDS = ("external", "max_result_tokens")


@dataclass(slots=True)
class Tool:
    spec: ToolSpec
    client_id: str = ""
    permissions: list[str] = field(default_factory=list)
    timeout_ms: int = 0
    tags: list[str] = field(default_factory=list)
    delivery: Delivery = "plain"
    policy: ApprovalPolicy = field(default_factory=ApprovalPolicy)
    shared: bool = False
    builtin: bool = False
    owner: str = ""
    """For a child agent's copy: the session in which the tool is registered."""
    by_admin: bool = False
    """Whether an admin chose this tool's policy. The policy of a shared tool of the same name then does not apply."""
    external: bool = False
    max_result_tokens: int | None = None
    overridable: bool = False
    pinned: bool = False
    """Whether this is a session's copy of a shared tool's earlier definition. Its calls go to the shared executors."""
    digest: str = field(default="", init=False, compare=False)
    """A cache of the digest of this tool's snapshot."""

    @property
    def tool_name(self) -> str:
        return self.spec.name

    @classmethod
    def registered(cls, given: ToolRegister, *, shared: bool = False) -> "Tool":
        spec = ToolSpec(given.tool_name, given.description, given.input_schema or {"type": "object"})
        delivery: Delivery = "ack" if given.ack else "idempotent" if given.idempotent else "plain"
        policy = ApprovalPolicy(given.approval, given.approval_when)
        tool = cls(spec, given.client_id, given.permissions, given.timeout_ms, given.tags, delivery, policy, shared)
        tool.external, tool.max_result_tokens = given.external, given.max_result_tokens
        tool.overridable = given.overridable
        return tool

    @classmethod
    def restore(cls, stored: Json, *, shared: bool = False) -> "Tool":
        tool = cls.registered(ToolRegister.model_validate(stored), shared=shared)
        tool.owner = stored.get("owner", "")
        tool.by_admin, tool.pinned = stored.get("by_admin", False), stored.get("pinned", False)
        tool.shared |= tool.pinned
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
            "approval": self.policy.mode,
            "approval_when": self.policy.when,
            "external": self.external,
            "max_result_tokens": self.max_result_tokens,
        }

    def stored(self) -> Json:
        """Returns the payload of a `tool.register` that would create the tool."""
        # A tool that uses nothing new keeps its bytes, which `keep_gate_of_shared_tool` compares with older rows.
        given = {name: value for name, value in self.registration().items() if value or name not in _ADDED_FIELDS}
        stored = given | {"schema": self.spec.schema} | ({"owner": self.owner} if self.owner else {})
        return stored | {name: True for name in ("by_admin", "pinned", "overridable") if getattr(self, name)}

    def keep_spec_of(self, earlier: "Tool | None") -> None:
        """Reuses an unchanged definition, whatever the order of its keys, so that the provider's cache stays valid."""
        if earlier and (earlier.spec.description, earlier.spec.schema) == (self.spec.description, self.spec.schema):
            self.spec = earlier.spec
