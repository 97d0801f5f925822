"""What a decision on an approval does to its session."""

from agentkernel_server.ids import new_id
from agentkernel_server.runtime import calls, inbox
from agentkernel_server.runtime.approvals import Approval
from agentkernel_server.runtime.budgets import Budget
from agentkernel_server.runtime.change import Change
from agentkernel_server.runtime.runs import Run, new_trace_id
from agentkernel_server.runtime.session import Session


async def asking_child_run(session: Session, approval: Approval) -> tuple[Run, Budget] | None:
    """Within a turn. A run that the decision starts in a child agent spends the budget of the one that asked."""
    queries, key = session.services.queries, session.state.row.session_key
    if approval.mode != "deferred" or session.state.settings.agent is None:
        return None
    call = await queries.call(key, approval.call_id)
    stored = await queries.run(key, call["run_id"]) if call else None
    if stored is None or not stored["budget_run_id"]:
        return None
    return Run(**stored), await session.services.budgets.get(stored["budget_run_id"])


def decide(
    change: Change, approval: Approval, asker: tuple[Run, Budget] | None, *, approve: bool, reason: str, decided_by: str
) -> None:
    """For an undecided approval."""
    approval.reason, approval.decided_by = reason or approval.reason, decided_by
    change.set_approval(approval, "approved" if approve else "denied")
    why = f" The reason given: {reason}" if reason else ""
    if approval.mode == "deferred":
        verdict = "granted; call approval_redeem with that id to run it" if approve else "denied, so it was not run"
        _tell_the_model(
            change, approval, asker, f"Approval {approval.approval_id} for {approval.tool_name} was {verdict}.{why}"
        )
        return
    call = change.state.calls[approval.call_id]
    if approve:
        call.state, call.active_ms = "pending", change.now
        change.calls_builtins |= call.builtin
        change.save_call(call)
    else:
        calls.settle(
            change, call, f"The tool was not run, because approval was denied.{why}", is_error=True, code="not_run"
        )


def _tell_the_model(change: Change, approval: Approval, asker: tuple[Run, Budget] | None, words: str) -> None:
    state, content = change.state, [{"type": "text", "text": words}]
    if not state.runs and state.row.status != "active":
        inbox.insert(change, "user", content)
        return
    if not state.runs:
        run = Run(new_id("run"), change.now, new_trace_id(), metadata=approval.run_metadata)
        run.limits = dict(state.settings.limits)
        if asker is not None:
            earlier, budget = asker
            state.budgets[earlier.budget_run_id] = budget
            run.parent_run_id = earlier.parent_run_id
            run.share_budget_of(earlier)
        state.queue.append(run)
    inbox.send(change, state.runs[0], content)
