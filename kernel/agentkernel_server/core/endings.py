"""The three ways in which a run ends. Each leaves a history that any provider accepts."""

from typing import Any, Literal

from agentkernel_server.core import inbox, thresholds, tool_calls
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError


def complete(change: Change, run: Run, content: str, output: Any) -> None:
    run.content, run.output = content, output
    change.emit("model.completed", {"content": content}, run)
    _finish_run(change, run, "completed", "the run ended")
    usage = run.usage
    payload = {
        "status": "completed",
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "tool_calls_made": run.tool_calls_made,
        "duration_ms": run.duration_ms,
        **run.usage_fields(),
    }
    change.emit("run.completed", payload, run)
    change.output.append(run)


def cancel(change: Change, run: Run, reason: str) -> None:
    if run is change.state.active and run.phase == "model" and change.partial_text:
        run.content = change.partial_text
        change.append("assistant", [{"type": "text", "text": run.content}], run, metadata={"interrupted": True})
    _finish_run(change, run, "cancelled", "the run was cancelled")
    payload = {
        "reason": reason,
        "partial_content": run.content,
        "preserved": bool(run.content),
        "duration_ms": run.duration_ms,
        **run.usage_fields(),
    }
    change.emit("run.cancelled", payload, run)
    change.output.append(run)


def cancel_all(change: Change, reason: str) -> None:
    for run in list(change.state.runs):
        cancel(change, run, reason)


def fail(change: Change, run: Run, error: KernelError) -> None:
    _finish_run(change, run, "failed", "the run was stopped")
    run.failure = error.payload() | {"run_id": run.run_id, **run.usage_fields()}
    change.emit("run.failed", run.failure, run)
    change.output.append(run)


def _finish_run(change: Change, run: Run, status: Literal["completed", "cancelled", "failed"], why: str) -> None:
    state = change.state
    if run is state.active:
        if run.phase == "waiting":
            for call in state.open_calls:
                tool_calls.abandon(change, call, why)
            tool_calls.record_results(change, run)
        # An accepted steer is not lost with its run: the next one reads it.
        inbox.read(change, run)
        thresholds.check(change, run)
        state.active = change.model_call = None
    else:
        state.queue = [queued for queued in state.queue if queued is not run]
        run.inbox = []
    if (budget := state.budgets.get(run.budget_run_id)) and (below := budget.usage_below(run.run_id)).total_tokens:
        run.children_usage = below.wire()
    run.status, run.finished_ms = status, change.now
    change.save_run(run)
    change.touch()
