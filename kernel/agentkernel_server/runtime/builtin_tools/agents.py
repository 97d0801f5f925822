"""The tools that monitor child agents: their status, their results and their approvals."""

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_server.core.change import Change
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal
from agentkernel_server.runtime.sessions import child_agents, decisions
from agentkernel_server.runtime.sessions.session import Session

_UNFINISHED = ("queued", "running")


def note_status(change: Change, child_id: str, status: events.AgentStatus) -> None:
    known = change.state.row.stats.agents
    if known.get(child_id) != status:
        known[child_id] = status
        change.emit(events.AGENT_UPDATED({"agent_id": child_id, "status": status}), change.state.active)
    if status == "deleted":
        del known[child_id]


async def announce_changes(parent: Session) -> None:
    """Emits `agent.updated` in the parent for each child whose status has changed."""
    parent.children_changed = False
    if not (known := parent.state.row.stats.agents):
        return
    try:
        statuses = {report["agent_id"]: report["status"] for report in await _reports(parent)}
        if any(statuses.get(child_id) != status for child_id, status in known.items()):
            async with parent.change() as change:
                for child_id in list(known):
                    note_status(change, child_id, statuses.get(child_id, "deleted"))
    except BaseException:
        parent.children_changed = True
        raise


async def _reports(parent: Session) -> list[Json]:
    reports = []
    for child_id, stored in await parent.services.queries.latest_runs_of_children(parent.state.row.session_key):
        run = Run.restore(stored)
        outcome = {"error": run.failure["error"]} if run.failure else {"result": run.content} if run.finished else {}
        if run.refusal:
            outcome["refusal"] = run.refusal
        reports.append({"agent_id": child_id, "status": run.status} | outcome)
    return reports


async def named_child(invocation: Invocation) -> str:
    child_id: str = invocation.call.input["agent_id"]
    if child_id not in await child_agents.child_ids(invocation.session):
        raise refusal("You have no child with that id; agent_list gives them.")
    return child_id


@builtin("agent_list")
async def list_children(invocation: Invocation) -> None:
    await invocation.answer(
        [{name: each[name] for name in ("agent_id", "status")} for each in await _reports(invocation.session)]
    )


@builtin("agent_wait")
async def wait(invocation: Invocation) -> None:
    parent = invocation.session
    reports = await _reports(parent)
    if wanted := invocation.call.input.get("agent_ids"):
        reports = [report for report in reports if report["agent_id"] in wanted]
        if len(reports) < len(set(wanted)):
            raise refusal("One of those ids is not a child of yours; agent_list gives them.")
    working = [report for report in reports if report["status"] in _UNFINISHED]
    for report in working:
        if asked := await _decidable_approvals(parent, report["agent_id"]):
            report["needs_your_decision"] = asked
    if not working or any("needs_your_decision" in report for report in working):
        await invocation.answer(reports)


async def _decidable_approvals(parent: Session, child_id: str) -> list[Json]:
    child = child_agents.child_of(parent, child_id)
    async with child.lock():
        return [
            {"approval_id": approval.approval_id, "tool_name": approval.tool_name, "input": approval.input}
            for approval in child.state.approvals.values()
            if approval.status == "committed" and await _may_decide(parent, child, approval)
        ]


async def _may_decide(parent: Session, child: Session, approval: Approval) -> bool:
    """True if the parent could make the call without approval, and no policy of the child's own applies."""
    services, name = parent.services, approval.tool_name
    tool = await approval_policies.current_tool(parent.state, services, name)
    if tool is None or await approval_policies.approval_needed(parent.state, services, tool, approval.input) != "never":
        return False
    own = approval_policies.own_policies(child.state, name)
    return await approval_policies.strictest_match(services, parent.address.tenant, own, approval.input) == "never"


@builtin("agent_cancel")
async def cancel(invocation: Invocation) -> None:
    child_id = await named_child(invocation)
    child = child_agents.child_of(invocation.session, child_id)
    async with child.lock():
        await child_agents.cancel_with_children(child, "cancelled by its parent agent")
    await invocation.answer("Cancelled.")


@builtin("agent_decide")
async def decide(invocation: Invocation) -> None:
    parent, given, queries = invocation.session, invocation.call.input, invocation.session.services.queries
    invocation.refuse_unknown_fields()
    child_id = await queries.session_of("approval", parent.address.tenant, given["approval_id"])
    if child_id is None or child_id not in await child_agents.child_ids(parent):
        raise refusal("No child of yours has an approval with that id.")
    child = child_agents.child_of(parent, child_id)
    async with child.lock():
        approval = await child.find_approval(given["approval_id"])
        if not await _may_decide(parent, child, approval):
            raise refusal("You could not make that call without approval yourself, so a person must decide it.")
        if approval.is_undecided:
            by = f"agent:{parent.address.session_id}"
            reason = invocation.screened_for_child(given.get("reason", ""), hooks.of_session("input", child.state))
            await decisions.decide(child, approval, approve=given["approve"], reason=reason, decided_by=by)
    await invocation.answer(f"The approval is {approval.status}.")
