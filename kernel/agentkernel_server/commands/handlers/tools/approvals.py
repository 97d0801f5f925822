"""Listing and deciding approvals."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalQuery, Decision
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.handlers.hooks import screened_text
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state.approval import Approval, unknown_approval
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.sessions import decisions
from agentkernel_server.util.numbers import first_inexact_number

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
        if params.input is not None:
            await _check_input(request, approval, params.input, approve=params.approve)
        reason = params.reason and await screened_text(request, params.reason, approval.run_metadata)
        await decisions.decide(
            request.session,
            approval,
            approve=params.approve,
            reason=reason,
            decided_by=params.actor or request.client.connection_id,
            tool_input=params.input,
            decided=lambda change: request.save_response(
                change, approval.wire(request.session_id) | {"accepted": True}
            ),
        )
    return approval.wire(request.session_id) | {"accepted": accepted}


async def _check_input(request: Request, approval: Approval, tool_input: Json, *, approve: bool) -> None:
    services = request.services
    if not approve:
        raise KernelError("invalid_request", "A denied call does not run; leave out input, or set approve to true.")
    if number := first_inexact_number(request.data.decode(errors="replace")):
        message = f"The number {number} cannot be passed on exactly, so nothing was decided; send it as a string."
        raise KernelError("invalid_request", message)
    tool = await approval_policies.current_tool(request.session.state, services, approval.tool_name)
    if tool is None:
        message = (
            f"The tool {approval.tool_name[:80]!r} is not registered now, so input cannot be checked; register it."
        )
        raise KernelError("conflict", message, retryable=True)
    # Nothing is repaired, since the approver must decide on the exact input. The second check is for its numbers.
    problem = await services.schemas.input_problem(request.client.tenant, tool.spec, tool_input)
    if problem := problem or (await services.schemas.repaired_input(request.client.tenant, tool.spec, tool_input))[1]:
        message = f"input does not fit the tool's schema, so nothing was decided ({problem}); correct it."
        raise KernelError("invalid_request", message)
