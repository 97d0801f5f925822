"""Payloads of the commands that list and decide approvals."""

from typing import Literal

from agentkernel_protocol.base import Json, Params, Result, Shape, StrictParams

ApprovalMode = Literal["never", "deferred", "blocking"]
ApprovalStatus = Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]


class Approval(Shape):
    approval_id: str
    session_id: str
    call_id: str
    status: ApprovalStatus
    """`committed` means that a decision is asked for."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: Json
    run_metadata: Json
    reason: str
    """The model's reason for asking, until a decision gives one of its own."""
    decided_by: str
    """The connection or the parent agent that decided; empty until then."""
    created_at: str


class ApprovalQuery(Params):
    status: ApprovalStatus | None = None
    """Absent: all approvals."""
    after_approval_id: str = ""
    """Only later approvals; absent: from the first."""


class ApprovalList(Result):
    approvals: list[Approval]
    """Oldest first, and at most 1,000."""
    has_more: bool


class Decision(StrictParams):
    approval_id: str
    approve: bool
    reason: str = ""
    """The model is told it."""


class Decided(Approval, Result):
    accepted: bool
    """False if it had been decided or cancelled already; the first decision wins."""
