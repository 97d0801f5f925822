"""Passes jobs from the event loop to the writer thread, in groups.

Sessions that are ready together then share one commit, and the writer competes less with the loop for the GIL.
"""

import asyncio
import queue
import time
from typing import Generic, TypeVar

T = TypeVar("T")

_QUIET_ITERATIONS = 3
_MAX_HOLD_SECONDS = 0.01


class JobQueue(Generic[T]):
    """Holds jobs back while the loop keeps adding more. There is no timer, so an idle loop passes them on at once."""

    def __init__(self) -> None:
        self.groups: queue.SimpleQueue[list[T] | None] = queue.SimpleQueue()
        """The writer thread reads this. `None` comes last."""
        self._loop = asyncio.get_running_loop()
        self._held: list[T] = []
        self._quiet_iterations = 0
        self._deadline = 0.0

    def put(self, job: T) -> None:
        if not self._held:
            self._deadline = time.monotonic() + _MAX_HOLD_SECONDS
            self._loop.call_soon(self._after_iteration)
        self._held.append(job)
        self._quiet_iterations = 0

    def close(self) -> None:
        self._pass_on()
        self.groups.put(None)

    def _after_iteration(self) -> None:
        self._quiet_iterations += 1
        if self._quiet_iterations < _QUIET_ITERATIONS and time.monotonic() < self._deadline:
            self._loop.call_soon(self._after_iteration)
        else:
            self._pass_on()

    def _pass_on(self) -> None:
        group, self._held = self._held, []
        self.groups.put(group)
