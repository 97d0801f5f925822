"""A session's timer, and what the core must be told about time: steps of the system clock, and outages."""

import asyncio
import math
import time
from collections.abc import Callable

from agentkernel_server.util.clock import now_ms, wall_ms

_MIN_STEP_MS = 250
"""A smaller step is a delay between reading the two clocks, or drift, which is corrected once it adds up."""
_MAX_SLEEP_SECONDS = 3600.0
_MAX_LATENESS_SECONDS = 1.0


class SessionClock:
    __slots__ = ("_deadline_at", "_offset_ms", "_outage_at", "_timer", "_wake_at")

    def __init__(self) -> None:
        self._offset_ms: int | None = None
        """Wall-clock time minus monotonic time, when the deadlines were last corrected."""
        self._outage_at: float | None = None
        self._deadline_at: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._wake_at = math.inf

    def now(self) -> int:
        """Returns the time to compare the session's deadlines with, even if they have not been corrected yet."""
        return now_ms() - self._step(_clock_offset_ms())

    def reset(self) -> None:
        """Call this when the session is loaded, since its stored deadlines may be from before a step."""
        self._offset_ms = None

    def take_step(self) -> int | None:
        """Returns by how much the deadlines must be moved, or None if they need no correction."""
        offset = _clock_offset_ms()
        step = self._step(offset)
        if not step and self._offset_ms is not None:
            return None
        self._offset_ms = offset
        return step

    def _step(self, offset: int) -> int:
        step = 0 if self._offset_ms is None else offset - self._offset_ms
        return step if abs(step) >= _MIN_STEP_MS else 0

    def note_outage(self) -> None:
        self._outage_at = time.monotonic()

    def last_outage_ms(self, reconnect_seconds: float) -> int:
        """A deadline that is noticed late also counts as an outage: the process stalled, with results unread."""
        now, deadline, self._deadline_at = time.monotonic(), self._deadline_at, None
        # The end of a wait for delayed results does not count, or an overloaded kernel would never apply a timeout.
        wait_end = self._outage_at + reconnect_seconds + 0.01 if self._outage_at else 0
        if deadline is not None and wait_end < deadline < now - _MAX_LATENESS_SECONDS:
            self._outage_at = now
        return wall_ms(self._outage_at)

    def set_timer(self, wake: Callable[[], None], deadline_ms: int | None, flush_ms: int | None) -> None:
        """Calls `wake` at the run's deadline, or when deltas are to be stored if that is sooner."""
        now = self.now()
        self._deadline_at = None if deadline_ms is None else time.monotonic() + (deadline_ms - now) / 1000
        self.cancel_timer()
        if due := min(filter(None, (deadline_ms, flush_ms)), default=None):
            seconds = min((due + 1 - now) / 1000, _MAX_SLEEP_SECONDS)
            self._start_timer(wake, seconds)

    def wake_within(self, wake: Callable[[], None], delay_ms: float) -> None:
        """Brings the timer forward, and never back. Its time counts as a deadline, so that a stall is still noticed."""
        if time.monotonic() + delay_ms / 1000 < self._wake_at:
            self.cancel_timer()
            self._start_timer(wake, delay_ms / 1000)
        self._deadline_at = self._wake_at

    def _start_timer(self, wake: Callable[[], None], seconds: float) -> None:
        self._wake_at = time.monotonic() + seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, wake)

    def cancel_timer(self) -> None:
        self._wake_at = math.inf
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


def _clock_offset_ms() -> int:
    return now_ms() - time.monotonic_ns() // 1_000_000
