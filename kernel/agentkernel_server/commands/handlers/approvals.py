"""Listing and deciding approvals."""

from agentkernel_protocol.approvals import ApprovalQuery, Decision
from agentkernel_protocol.base import Json
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state.approval import Approval, unknown_approval
from agentkernel_server.runtime.sessions import decisions

_MAX_PAGE = 1000


@handles("approval.list")
async def list_approvals(request: Request, params: ApprovalQuery) -> Json:
    session_key = request.session.state.row.session_key if request.session_id else None
    rows = await request.services.queries.approvals(request.client.tenant, session_key, params, _MAX_PAGE + 1)
    listing = Listing(request).extend(Approval.restore(body).wire(session_id) for session_id, body in rows[:_MAX_PAGE])
    return {"approvals": listing.items, "has_more": len(rows) > len(listing.items)}


@handles("approval.decide")
async def decide(request: Request, params: Decision) -> Json:
    if request.locked_session is None:
        raise unknown_approval(params.approval_id)
    approval = await request.session.find_approval(params.approval_id)
    accepted = approval.is_undecided
    if accepted:
        await decisions.decide(
            request.session,
            approval,
            approve=params.approve,
            reason=params.reason,
            decided_by=request.client.connection_id,
            decided=lambda change: request.save_response(
                change, approval.wire(request.session_id) | {"accepted": True}
            ),
        )
    return approval.wire(request.session_id) | {"accepted": accepted}
