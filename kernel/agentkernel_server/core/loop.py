"""The life of a run. `advance` ends every change, so recovery is this same loop, started again from stored state."""

from agentkernel_server.core import admission, context_limits, endings, inbox, tool_calls
from agentkernel_server.core.change import Change, StartModelCall
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError

DEFAULT_MAX_STEPS = 200
MAX_INTERRUPTIONS = 5


def advance(change: Change) -> None:
    """Takes the session as far as it can go without the model, a tool or the clock."""
    state = change.state
    context_limits.rearm(change)
    while True:
        run = state.active
        if run is None:
            if not state.queue or change.services.draining:
                return
            _start(change, state.queue.pop(0))
        elif is_overdue(run, change.now):
            if tool_calls.wait_only_for_reports(change):
                return
            endings.fail(change, run, _over_budget("max_duration_ms", run.limits["max_duration_ms"]))
        elif run.phase == "model":
            return
        elif run.phase == "waiting":
            tool_calls.dispatch_calls(change)
            if state.open_calls:
                return
            tool_calls.record_results(change, run)
        elif run.phase == "paused":
            if change.now < run.pause_deadline_ms:
                return
            context_limits.resume(change, run, "timeout")
        elif change.services.draining:
            return
        else:
            _take_step(change, run)


def _start(change: Change, run: Run) -> None:
    change.state.active = run
    run.status, run.started_ms = "running", change.now
    run.trace_flags = change.services.observer.trace_flags(run)
    change.save_run(run)
    provider = change.model_input.provider
    change.emit("run.started", {"provider": provider.protocol, "model": provider.model}, run)
    inbox.read(change, run)


def _take_step(change: Change, run: Run) -> None:
    """Orders the next model call, unless a limit or the size of the view forbids it."""
    change.save_run(run)
    inbox.read(change, run)
    budget = change.state.budgets.get(run.budget_run_id)
    others_steps, others_tokens = budget.spent_by_others(run) if budget else (0, 0)
    if message := admission.withdrawn_grant(change.state, change.services):
        endings.fail(change, run, KernelError("forbidden", message, stage="run"))
    elif run.step + others_steps >= (max_steps := run.limits.get("max_steps", DEFAULT_MAX_STEPS)):
        endings.fail(change, run, _over_budget("max_steps", max_steps))
    elif (max_tokens := run.limits.get("max_total_tokens")) and run.usage.total_tokens + others_tokens >= max_tokens:
        endings.fail(change, run, _over_budget("max_total_tokens", max_tokens))
    elif not context_limits.pause_if_full(change, run):
        model_input = change.model_input
        view = model_input.view()
        if run.step == 0 or view.repaired:
            change.emit("tool_chain.diagnosed", {"report": view.report()}, run)
        run.phase = "model"
        change.model_call = StartModelCall(
            change.origin(run), model_input.provider, model_input.request(view), model_input.plain_estimate
        )


def recover(change: Change, run: Run) -> None:
    """For a run that this process did not bring to where it is. A model call that was in progress is lost."""
    if run.phase == "paused":
        return
    change.save_run(run)
    if run.phase == "model":
        run.phase = "ready"
        run.interruptions += 1
    if run.interruptions < MAX_INTERRUPTIONS:
        change.emit("run.resumed", {"reason": "restart"}, run)
    else:
        message = f"The kernel stopped {run.interruptions} times in one step of this run; session.retry continues it."
        endings.fail(change, run, KernelError("interrupted", message, retryable=True, stage="run"))


def suspend(change: Change, run: Run) -> None:
    """Gives up the model call for an orderly stop, which does not count against the run."""
    run.phase = "ready"
    change.save_run(run)


def is_overdue(run: Run, now: int) -> bool:
    return run.deadline_ms is not None and now >= run.deadline_ms


def next_deadline(change: Change) -> int | None:
    """When the clock alone could next move the session on."""
    run = change.state.active
    if run is None:
        return None
    if is_overdue(run, change.now):
        return min((tool_calls.report_deadline(change, call) for call in change.state.open_calls), default=change.now)
    deadlines = [
        run.deadline_ms,
        run.pause_deadline_ms if run.phase == "paused" else None,
        *tool_calls.deadlines(change),
    ]
    return min(filter(None, deadlines), default=None)


def _over_budget(name: str, limit: int) -> KernelError:
    message = f"The run reached its {name} of {limit}; raise it in limits, and session.retry continues from here."
    return KernelError("budget_exceeded", message, stage="run")
