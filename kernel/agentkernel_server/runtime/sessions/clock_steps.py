"""Keeps timeouts and limits at their real length when the system clock is set forward or back.

Deadlines are stored in wall-clock time, the only time that a restart or another node shares. So when the wall clock
steps against the monotonic clock, the times that they count from are moved by the same amount.
"""

import time

from agentkernel_server.core.change import Change
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.util.clock import now_ms

_MIN_STEP_MS = 250
"""Less than this is a delay between reading the two clocks, or drift, which is corrected once it adds up."""


def _clock_offset() -> int:
    return now_ms() - time.monotonic_ns() // 1_000_000


def _step(state: SessionState, offset: int) -> int:
    step = 0 if state.clock_offset is None else offset - state.clock_offset
    return step if abs(step) >= _MIN_STEP_MS else 0


def session_now(state: SessionState) -> int:
    """The time to compare the session's deadlines with, outside a change."""
    return now_ms() - _step(state, _clock_offset())


def correct_deadlines(change: Change) -> None:
    """At the start of a change."""
    state, offset = change.state, _clock_offset()
    step = _step(state, offset)
    if not step and state.clock_offset is not None:
        return
    state.clock_offset = offset

    def moved(ms: int, latest: int = change.now) -> int:
        # A step back while no kernel ran cannot be measured, but it leaves times that are still in the future.
        return ms and min(ms + step, latest)

    for run in state.runs:
        before = run.started_ms, run.budget_started_ms, run.pause_deadline_ms
        run.started_ms, run.budget_started_ms = moved(run.started_ms), moved(run.budget_started_ms)
        run.pause_deadline_ms = moved(run.pause_deadline_ms, change.now + state.settings.pause_timeout_ms)
        if before != (run.started_ms, run.budget_started_ms, run.pause_deadline_ms):
            change.save_run(run)
    for call in state.open_calls:
        before = call.created_ms, call.active_ms, call.delivered_ms
        call.created_ms, call.active_ms, call.delivered_ms = map(moved, before)
        if before != (call.created_ms, call.active_ms, call.delivered_ms):
            change.save_call(call)
    unheld_since: dict[str, int] = state.derived.get("unheld_since", {})
    unheld_since.update({call_id: moved(since) for call_id, since in unheld_since.items()})
