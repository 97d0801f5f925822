"""A run's limits on steps, tokens and cost, which its child agents share."""

from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.model.usage import Usage, to_nanos

DEFAULT_MAX_STEPS = 200


def steps_error(state: SessionState, run: Run) -> KernelError | None:
    budget = state.budgets.get(run.budget_run_id)
    steps = run.step + (budget.spent_by_others(run)[0] if budget else 0)
    return (
        over_limit("max_steps", limit) if steps >= (limit := run.limits.get("max_steps", DEFAULT_MAX_STEPS)) else None
    )


def limits_spending(run: Run) -> bool:
    return "max_total_tokens" in run.limits or "max_cost_usd" in run.limits


def spending_error(state: SessionState, run: Run) -> KernelError | None:
    """Returns why the run may send no more requests, if it may not."""
    name = limits_spending(run) and _reached_limit(run, [_spent(state, run)])
    return over_limit(name, run.limits[name]) if name else None


def reserve_in_tree(state: SessionState, run: Run, holder: str, amount: Usage) -> bool:
    """Returns False if the requests of the tree's other agents may use up a limit, so this one must wait."""
    if budget := state.budgets.get(run.budget_run_id):
        budget.reserved.pop(holder, None)
        if _reached_limit(run, [_spent(state, run), *budget.reserved.values()]):
            return False
        budget.reserved[holder] = amount
    return True


def _reached_limit(run: Run, amounts: list[Usage]) -> str | None:
    if (limit := run.limits.get("max_total_tokens")) and sum(each.total_tokens for each in amounts) >= limit:
        return "max_total_tokens"
    if (limit := run.limits.get("max_cost_usd")) and sum(each.cost or 0 for each in amounts) >= to_nanos(limit):
        return "max_cost_usd"
    return None


def _spent(state: SessionState, run: Run) -> Usage:
    budget = state.budgets.get(run.budget_run_id)
    return run.usage + budget.spent_by_others(run)[1] if budget else run.usage


def over_limit(name: str, limit: float) -> KernelError:
    message = f"The run reached its {name} of {limit}; raise it in limits, and session.retry continues from here."
    return KernelError("budget_exceeded", message, stage="run")
