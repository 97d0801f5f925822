"""What a decision on an approval does to its session."""

import contextlib
from collections.abc import Callable

from agentkernel_server.core import admission, inbox, tool_calls
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.session import Session


async def decide(
    session: Session,
    approval: Approval,
    *,
    approve: bool,
    reason: str,
    decided_by: str,
    decided: Callable[[Change], object] = lambda change: None,
) -> None:
    """Within a turn, for an undecided approval. `decided` adds to the same change.

    A deferred decision is input for the model. If that input is not admitted, the approval stays undecided.
    """
    state = session.state
    await session.resolve_provider()
    asker = await _asking_child_run(session, approval)
    with contextlib.ExitStack() as stack:
        run, steer = None, bool(state.runs)
        if approval.mode == "deferred" and (steer or state.row.status == "active"):
            admitted = admission.admit(state, session.services, session.owner.unfinished_runs, steer=steer)
            try:
                run = stack.enter_context(admitted)
            except KernelError as error:
                message = f"The approval stays undecided, because the model cannot be told. {error.message}"
                raise KernelError(error.code, message, retryable=error.retryable, source=error.source) from None
        async with session.change() as change:
            approval.reason, approval.decided_by = reason or approval.reason, decided_by
            change.set_approval(approval, "approved" if approve else "denied")
            why = f" The reason given: {reason}" if reason else ""
            if run is not None and not steer:
                _enqueue(change, run, approval, asker)
            if approval.mode == "deferred":
                _tell_the_model(change, run, approval, why)
            else:
                _release_call(change, approval, why)
            decided(change)


async def _asking_child_run(session: Session, approval: Approval) -> tuple[Run, Budget] | None:
    """A run that the decision starts in a child agent spends the budget of the run that asked."""
    queries, key = session.services.queries, session.state.row.session_key
    if approval.mode != "deferred" or session.state.settings.agent is None:
        return None
    call = await queries.call(key, approval.call_id)
    stored = await queries.run(key, call["run_id"]) if call else None
    if stored is None or not stored["budget_run_id"]:
        return None
    return Run(**stored), await session.services.budgets.get(stored["budget_run_id"])


def _release_call(change: Change, approval: Approval, why: str) -> None:
    call = change.state.calls[approval.call_id]
    if approval.status == "approved":
        call.state, call.active_ms = "pending", change.now
        change.calls_builtins |= call.builtin
        change.save_call(call)
    else:
        tool_calls.settle(
            change, call, f"The tool was not run, because approval was denied.{why}", is_error=True, code="not_run"
        )


def _enqueue(change: Change, run: Run, approval: Approval, asker: tuple[Run, Budget] | None) -> None:
    run.metadata = approval.run_metadata
    if asker is not None:
        earlier, budget = asker
        change.state.budgets[earlier.budget_run_id] = budget
        run.parent_run_id = earlier.parent_run_id
        run.share_budget_of(earlier)
    admission.enqueue(change, run)


def _tell_the_model(change: Change, run: Run | None, approval: Approval, why: str) -> None:
    """With no run, the session is closed or archived, and the message only enters history."""
    approved = approval.status == "approved"
    verdict = "granted; call approval_redeem with that id to run it" if approved else "denied, so it was not run"
    content = [
        {"type": "text", "text": f"Approval {approval.approval_id} for {approval.tool_name} was {verdict}.{why}"}
    ]
    if run is None:
        inbox.insert(change, "user", content)
    else:
        inbox.send(change, run, content)
