"""Payloads of the commands that list and decide approvals."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Json, Params, Result, Shape, StrictParams

ApprovalMode = Literal["never", "deferred", "blocking"]
ApprovalStatus = Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]


class Approval(Shape):
    approval_id: str
    session_id: str
    call_id: str
    status: ApprovalStatus
    """`committed` means that the approval is waiting for a decision."""
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: Json
    """The input that the tool gets if the call is approved."""
    requested_input: Json | None = None
    """The input that the model asked for. Present only if the decision changed it."""
    run_metadata: Json
    reason: str
    """The model's reason for asking. If the decision has a reason, that reason replaces it."""
    decided_by: str
    """The decision's `actor`, or else the connection or the parent agent that decided. Empty until there is a
    decision."""
    created_at: str


class ApprovalQuery(Params):
    status: ApprovalStatus | None = None
    """Returns only approvals with this status. If absent, returns all approvals."""
    after_approval_id: str = ""
    """Returns only approvals after this approval. If absent, starts from the first approval."""


class ApprovalList(Result):
    approvals: list[Approval]
    """At most 1,000 approvals, oldest first."""
    has_more: bool


class Decision(StrictParams):
    approval_id: str
    approve: bool
    reason: str = ""
    """The reason for the decision, which the model sees."""
    input: Json | None = None
    """Replaces the call's whole input, and must fit the tool's schema. The model is told of the change. If absent, the
    tool gets the input that the model asked for."""
    actor: Annotated[str, Field(max_length=512)] = ""
    """Who decided, in your own terms, such as a user's id. The kernel stores it as `decided_by`, and does not verify
    it. If absent, the connection's id is stored."""


class Decided(Approval, Result):
    accepted: bool
    """False if the approval was already decided or cancelled. The first decision wins."""
