"""Approvals: a gated call reaches no executor until somebody says so, and then once, with the input that they saw."""

from dataclasses import dataclass

from agentkernel_protocol.approvals import ApprovalMode, ApprovalStatus
from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.ids import timestamp

MOST_OPEN = 256


@dataclass(frozen=True, slots=True)
class Gate:
    """Which calls of a tool need approval."""

    mode: ApprovalMode = "never"
    when: Json | None = None

    @classmethod
    def restore(cls, stored: Json) -> "Gate":
        """From a stored gate or a stored tool."""
        return cls(stored.get("approval", "never"), stored.get("approval_when"))

    def stored(self, tool_name: str) -> Json:
        return {"tool_name": tool_name, "approval": self.mode, "approval_when": self.when}

    def combined_with(self, other: "Gate") -> "Gate":
        """Returns a gate that is weaker than neither."""
        if not self.is_weaker_than(other):
            return self
        if not other.is_weaker_than(self):
            return other
        return Gate(max(self.mode, other.mode, key=strictness), self.when if self.when == other.when else None)

    def is_weaker_than(self, other: "Gate") -> bool:
        """Two schemas cannot be compared, so any other `when` counts as weaker."""
        return other.mode != "never" and (
            strictness(self.mode) < strictness(other.mode) or self.when not in (None, other.when)
        )


def strictness(mode: ApprovalMode) -> int:
    return ("never", "deferred", "blocking").index(mode)


@dataclass(slots=True)
class Approval:
    approval_id: str
    call_id: str
    mode: ApprovalMode
    status: ApprovalStatus
    tool_name: str
    input: Json
    run_metadata: Json
    created_ms: int
    reason: str = ""
    decided_by: str = ""

    @property
    def is_undecided(self) -> bool:
        return self.status in ("pending", "committed")

    @property
    def is_open(self) -> bool:
        """Whether anything can still come of it."""
        return self.is_undecided or (self.status, self.mode) == ("approved", "deferred")

    def wire(self, session_id: str) -> Json:
        return {
            "approval_id": self.approval_id,
            "session_id": session_id,
            "call_id": self.call_id,
            "status": self.status,
            "mode": self.mode,
            "tool_name": self.tool_name,
            "input": self.input,
            "run_metadata": self.run_metadata,
            "reason": self.reason,
            "decided_by": self.decided_by,
            "created_at": timestamp(self.created_ms),
        }


def too_many_gates(count: int, unregistered_name: str) -> KernelError:
    message = (
        f"There are already {count} approval gates, with those of tools that are gone, such as {unregistered_name!r}; "
        "have an admin lift one by registering its tool with no approval, or raise max_tools_per_session."
    )
    return KernelError("limit_exceeded", message)


def unknown_approval(approval_id: str) -> KernelError:
    return KernelError("not_found", f"There is no approval {approval_id[:80]!r}; approval.list gives the ids.")
