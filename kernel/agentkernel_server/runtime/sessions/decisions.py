"""Deciding an approval, which for a deferred approval may start a run."""

import contextlib
from collections.abc import Callable

from agentkernel_protocol.base import Json
from agentkernel_server.core import admission
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.tools import approvals
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.session import Session


async def decide(
    session: Session,
    approval: Approval,
    *,
    approve: bool,
    reason: str,
    decided_by: str,
    tool_input: Json | None = None,
    decided: Callable[[Change], object] = lambda change: None,
) -> None:
    """Decides an undecided approval. The caller holds the session lock, and `decided` adds to the same change.

    A deferred decision is input for the model. If that input is not admitted, the approval stays undecided.
    """
    state = session.state
    await session.resolve_provider()
    asker = await _asking_run(session, approval)
    with contextlib.ExitStack() as stack:
        run, steer = None, bool(state.runs)
        if approval.mode == "deferred" and (steer or state.row.status == "active"):
            try:
                run = stack.enter_context(session.admit(steer=steer))
            except KernelError as error:
                message = f"The approval stays undecided, because the model cannot be told. {error.message}"
                raise KernelError(error.code, message, retryable=error.retryable, source=error.source) from None
        async with session.change() as change:
            if run is not None and not steer:
                _enqueue(change, run, approval, asker)
            if tool_input is not None:
                approvals.edit_input(change, approval, tool_input)
            approvals.decide(change, approval, run, approve=approve, reason=reason, decided_by=decided_by)
            decided(change)


async def _asking_run(session: Session, approval: Approval) -> tuple[Run, Budget | None] | None:
    """A run that the decision starts continues the run that asked. In a child agent, it spends that run's budget."""
    queries, key = session.services.queries, session.state.row.session_key
    call = await queries.call(key, approval.call_id) if approval.mode == "deferred" else None
    stored = await queries.run(key, call["run_id"]) if call else None
    if stored is None:
        return None
    shares_budget = session.state.settings.agent is not None and stored["budget_run_id"]
    return Run.restore(stored), await session.services.budgets.get(stored["budget_run_id"]) if shares_budget else None


def _enqueue(change: Change, run: Run, approval: Approval, asker: tuple[Run, Budget | None] | None) -> None:
    run.metadata = approval.run_metadata
    if asker is not None:
        earlier, budget = asker
        run.account, run.has_own_account = earlier.account, earlier.has_own_account
        run.kept_hooks = earlier.kept_hooks
        if budget is not None:
            change.state.budgets[earlier.budget_run_id] = budget
            run.parent_run_id = earlier.parent_run_id
            run.share_budget_of(earlier)
    admission.enqueue(change, run)
