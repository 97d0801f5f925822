"""An approval as it is stored."""

from dataclasses import dataclass, field
from typing import Literal

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalStatus
from agentkernel_server.errors import KernelError
from agentkernel_server.model.stored import NOT_IN_FORMAT_1, Stored
from agentkernel_server.util.timestamps import timestamp


@dataclass(slots=True)
class Approval(Stored):
    approval_id: str
    call_id: str
    mode: Literal["deferred", "blocking"]
    status: ApprovalStatus
    tool_name: str
    input: Json
    run_metadata: Json
    created_ms: int
    reason: str = ""
    decided_by: str = ""
    requested_input: Json | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    """The model's own input, if the decision changed it."""

    @property
    def is_undecided(self) -> bool:
        return self.status in ("pending", "committed")

    @property
    def is_open(self) -> bool:
        """Whether the approval can still be decided or redeemed."""
        return self.is_undecided or (self.status, self.mode) == ("approved", "deferred")

    def wire(self, session_id: str) -> events.Approval:
        wire: events.Approval = {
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
        if self.requested_input is not None:
            wire["requested_input"] = self.requested_input
        return wire


def unknown_approval(approval_id: str) -> KernelError:
    return KernelError("not_found", f"There is no approval {approval_id[:80]!r}; approval.list returns the ids.")
