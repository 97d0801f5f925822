"""The tools with which the model handles deferred approvals."""

from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.tools import approvals
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal


def _named(invocation: Invocation) -> Approval:
    approval = invocation.session.state.approvals.get(invocation.call.input["id"])
    if approval is None or approval.mode != "deferred":
        raise refusal(
            "No open approval has that id: it was redeemed, denied or cancelled. approval_list gives the rest."
        )
    return approval


@builtin("approval_commit")
async def commit(invocation: Invocation) -> None:
    approval = _named(invocation)
    if approval.status != "pending":
        raise refusal(f"That approval is {approval.status} already.")
    async with invocation.answering(
        "A decision has been asked for. You will be told it; go on with other work, or stop."
    ) as change:
        approval.reason = invocation.call.input["reason"]
        change.set_approval(approval, "committed")


@builtin("approval_list")
async def list_open(invocation: Invocation) -> None:
    await invocation.answer(
        [
            {"id": each.approval_id, "status": each.status, "tool_name": each.tool_name, "input": each.input}
            for each in invocation.session.state.approvals.values()
        ]
    )


@builtin("approval_cancel")
async def cancel(invocation: Invocation) -> None:
    approval = _named(invocation)
    async with invocation.answering("The approval is cancelled.") as change:
        change.set_approval(approval, "cancelled")


@builtin("approval_redeem")
async def redeem(invocation: Invocation) -> None:
    approval, call, session = _named(invocation), invocation.call, invocation.session
    if approval.status != "approved":
        raise refusal(f"That approval is {approval.status}, not approved, so the tool was not run.")
    tool = await approval_policies.current_tool(session.state, session.services, approval.tool_name)
    if tool is None:
        raise refusal(f"The tool {approval.tool_name!r} is not there at present. The approval stays open.")
    # A built-in tool may have taken the place of the client's tool that the input was checked for.
    if tool.builtin and await session.services.schemas.input_problem(session.address.tenant, tool.spec, approval.input):
        raise refusal(f"The approved input does not fit {approval.tool_name!r} any more. The approval stays open.")
    async with session.change() as change:
        approvals.redeem(change, approval, call, tool)
