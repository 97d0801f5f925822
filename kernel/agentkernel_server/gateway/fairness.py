"""Tenants' shares of the event loop. One that has used a slice of time is read no further until it has rested."""

import asyncio
import types
from collections import deque
from collections.abc import Coroutine, Generator
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

_SLICE_ALONE = 0.02
_SLICE_IN_COMPANY = 0.002
_COMPANY_SECONDS = 5.0
_MAX_REST = 5.0
# Connections that have waited go on together, until their frames add up to this.
_BYTES_A_ROUND = 1 << 20
_MIN_FRAME_BYTES = 1 << 12


class TenantTimeSlices:
    def __init__(self) -> None:
        self._shares: WeakValueDictionary[str, TenantTimeSlice] = WeakValueDictionary()
        """A share lasts while its tenant has a connection, or is resting."""
        self._latest: TenantTimeSlice | None = None
        self._company_until = 0.0

    def of(self, tenant: str) -> "TenantTimeSlice":
        return self._shares.setdefault(tenant, TenantTimeSlice(self))

    def note_work(self, share: "TenantTimeSlice", now: float) -> bool:
        """Says whether several tenants have been at work lately."""
        if self._latest is not share:
            if self._latest is not None:
                self._company_until = now + _COMPANY_SECONDS
            self._latest = share
        return now < self._company_until


class TenantTimeSlice:
    def __init__(self, shares: TenantTimeSlices) -> None:
        self._shares = shares
        self._spent = 0.0
        self._in_company = False
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()
        self.is_resting = False

    async def turn(self, frame_bytes: int) -> None:
        """While it `is_resting`. The tenant's connections go on in the order in which they came."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, max(frame_bytes, _MIN_FRAME_BYTES)))
        await turn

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
        self._in_company = self._shares.note_work(self, now)
        if not self.is_resting and self._spent >= (_SLICE_IN_COMPANY if self._in_company else _SLICE_ALONE):
            self._rest()

    def _rest(self) -> None:
        """In company for as long as it has worked, which leaves half of the loop to others. Alone it only yields."""
        self.is_resting = True
        seconds = min(self._spent, _MAX_REST) if self._in_company else 0
        self._spent = 0
        asyncio.get_running_loop().call_later(seconds, self._resume)

    def _resume(self) -> None:
        if self._in_company and self._spent >= _SLICE_IN_COMPANY:
            # Its commands in hand went on working meanwhile.
            self._rest()
            return
        room = _BYTES_A_ROUND
        while self._waiting and room > 0:
            turn, size = self._waiting.popleft()
            room -= size
            if not turn.done():
                turn.set_result(None)
        if self._waiting:
            # It comes after those just woken, whose work it must count.
            asyncio.get_running_loop().call_soon(self._rest)
        else:
            self.is_resting = False
