"""Shares the event loop between tenants. A tenant that uses up its time slice is throttled: its frames wait."""

import asyncio
import types
from collections import deque
from collections.abc import Coroutine, Generator
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

_SLICE_SECONDS = 0.02
_CONTENDED_SLICE_SECONDS = 0.002
_CONTENTION_SECONDS = 5.0
_MAX_THROTTLE_SECONDS = 5.0
# Throttled connections resume together, up to this total size of frames.
_BYTES_PER_ROUND = 1 << 20
_MIN_FRAME_BYTES = 1 << 12


class TenantTimeSlices:
    def __init__(self) -> None:
        self._slices: WeakValueDictionary[str, TenantTimeSlice] = WeakValueDictionary()
        """An entry lasts while its tenant has a connection or is throttled."""
        self._latest: TenantTimeSlice | None = None
        self._contended_until = 0.0

    def of(self, tenant: str) -> "TenantTimeSlice":
        return self._slices.setdefault(tenant, TenantTimeSlice(self))

    def note_work(self, time_slice: "TenantTimeSlice", now: float) -> bool:
        """Returns whether several tenants have been active recently."""
        if self._latest is not time_slice:
            if self._latest is not None:
                self._contended_until = now + _CONTENTION_SECONDS
            self._latest = time_slice
        return now < self._contended_until


class TenantTimeSlice:
    def __init__(self, slices: TenantTimeSlices) -> None:
        self._slices = slices
        self._spent = 0.0
        self._is_contended = False
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()
        self.is_throttled = False

    async def wait(self, frame_bytes: int) -> None:
        """Waits for the throttling to end. The tenant's connections resume in order of arrival."""
        resumed = asyncio.get_running_loop().create_future()
        self._waiting.append((resumed, max(frame_bytes, _MIN_FRAME_BYTES)))
        await resumed

    @types.coroutine
    def charged(self, work: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
        """Awaits the work, and counts the time for which it holds the loop, but not the time for which it waits."""
        interruption: BaseException | None = None
        while True:
            started = perf_counter()
            try:
                awaited = work.send(None) if interruption is None else work.throw(interruption)
            except StopIteration:
                return
            finally:
                self._charge(started, perf_counter())
            try:
                interruption = yield awaited
            except BaseException as error:
                interruption = error

    def _charge(self, started: float, now: float) -> None:
        self._spent += now - started
        self._is_contended = self._slices.note_work(self, now)
        limit = _CONTENDED_SLICE_SECONDS if self._is_contended else _SLICE_SECONDS
        if not self.is_throttled and self._spent >= limit:
            self._throttle()

    def _throttle(self) -> None:
        """Pauses this tenant for as long as it just ran. If no other tenant is active, only yields."""
        self.is_throttled = True
        seconds = min(self._spent, _MAX_THROTTLE_SECONDS) if self._is_contended else 0
        self._spent = 0
        asyncio.get_running_loop().call_later(seconds, self._resume)

    def _resume(self) -> None:
        if self._is_contended and self._spent >= _CONTENDED_SLICE_SECONDS:
            # The tenant's commands in flight kept running during the pause.
            self._throttle()
            return
        budget = _BYTES_PER_ROUND
        while self._waiting and budget > 0:
            resumed, size = self._waiting.popleft()
            budget -= size
            if not resumed.done():
                resumed.set_result(None)
        if self._waiting:
            # Runs after the connections that were just woken, so that their work is counted.
            asyncio.get_running_loop().call_soon(self._throttle)
        else:
            self.is_throttled = False
