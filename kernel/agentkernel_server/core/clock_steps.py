"""Keeps timeouts and limits at their real length when the system clock is set forward or back.

Deadlines are stored in wall-clock time, because no other clock is shared across restarts and nodes.
"""

from agentkernel_server.core.change import Change


def shift_deadlines(change: Change, step_ms: int) -> None:
    """Moves the times that deadlines count from by the clock's step. Also call it, with 0, after loading a session."""
    state = change.state

    def moved(ms: int, latest: int = change.now) -> int:
        # A step back while no kernel ran cannot be measured, but it leaves times that are still in the future.
        return ms and min(ms + step_ms, latest)

    for run in state.runs:
        before = run.started_ms, run.budget_started_ms, run.pause_deadline_ms
        run.started_ms, run.budget_started_ms = moved(run.started_ms), moved(run.budget_started_ms)
        run.pause_deadline_ms = moved(run.pause_deadline_ms, change.now + state.effective.pause_timeout_ms)
        if before != (run.started_ms, run.budget_started_ms, run.pause_deadline_ms):
            change.save_run(run)
    for call in state.open_calls:
        before = call.created_ms, call.active_ms, call.delivered_ms
        call.created_ms, call.active_ms, call.delivered_ms = map(moved, before)
        if before != (call.created_ms, call.active_ms, call.delivered_ms):
            change.save_call(call)
    state.unheld_since = {call_id: moved(since) for call_id, since in state.unheld_since.items()}
