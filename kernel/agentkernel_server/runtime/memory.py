"""Keeps the kernel under its memory limit. Small frames and rows never pass through here.

Large frames and rows take turns, which bounds their short-lived copies. What stays afterwards, such as loaded sessions,
outboxes and model requests, is not counted but measured: large work starts only if the process has room for it.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.util import process_memory
from agentkernel_server.util.byte_budget import ByteBudget, Reservation
from agentkernel_server.util.clock import now_ms, wall_ms

log = structlog.get_logger()

# Besides the frame itself and its parsed form, which exist before a command is admitted.
_COPIES_OF_FRAME = 6
# asyncpg copies a row's values several times on their way to the socket.
_COPIES_OF_FRAME_ON_POSTGRES = 10
# One emoji makes Python store a whole text in four bytes a character.
_COPIES_OF_ROW = 6
_UNLOAD_ABOVE = 0.5
_REFUSE_ABOVE = 0.8
_MAX_RECEIVING_SHARE = 512 << 20
# Commands run on one thread and commit on another, so a larger share would be no faster.
_MAX_RUNNING_SHARE = 32 << 20
_WAIT_SECONDS = 1.0
_POLL_SECONDS = 0.05


class Memory:
    def __init__(self, settings: Settings) -> None:
        self.limit = settings.memory_limit_bytes or process_memory.allowed_bytes()
        self._copies_of_frame = _COPIES_OF_FRAME_ON_POSTGRES if settings.database_url else _COPIES_OF_FRAME
        self.receiving = ByteBudget(min(self.limit // 12, _MAX_RECEIVING_SHARE))
        """For frames and HTTP bodies, from their first bytes until their commands start."""
        self.running = ByteBudget(min(self.limit // 64, _MAX_RUNNING_SHARE))
        """For frames, from their parsing until their commands have taken effect."""
        self._forwarded = ByteBudget(self.running.share)
        self._reading = ByteBudget(self.running.share)
        self.unload_one: Callable[[], bool] = lambda: False
        """Drops the state of one large session. Returns False if there is none to drop."""
        self._expected: dict[Reservation, int] = {}
        """The memory that work in progress may still take."""
        self._refused_at: dict[str, float] = {}

    @property
    def is_scarce(self) -> bool:
        return process_memory.used_bytes() > self.limit * _UNLOAD_ABOVE

    def delayed_ms(self, tenant: str) -> int:
        """Returns when a lack of memory last delayed one of the tenant's frames, which may be a tool's result, or 0."""
        if (
            self.receiving.has_delayed(tenant)
            or self.running.has_delayed(tenant)
            or self._forwarded.has_delayed(tenant)
        ):
            return now_ms()
        return wall_ms(self._refused_at[tenant]) if tenant in self._refused_at else 0

    def unload_sessions(self, wanted: int = 0) -> None:
        while process_memory.used_bytes() + wanted > self.limit * _UNLOAD_ABOVE and self.unload_one():
            pass

    async def admit_frame(self, reservation: Reservation) -> None:
        """Raises `overloaded` if the command cannot have the memory that it may need."""
        await self._make_room(reservation, self._copies_of_frame * reservation.size)

    @contextlib.asynccontextmanager
    async def running_forwarded(self, tenant: str, size: int, *, is_repeat: bool) -> AsyncIterator[None]:
        """Wraps a large command from another node. That node holds its `running` budget meanwhile, so if this used
        `running` too, two nodes could wait for each other."""
        reservation = self._forwarded.reserve(tenant, size)
        try:
            await reservation.granted
            if not is_repeat:  # `overloaded` says that a command had no effect, and an earlier attempt may have had.
                await self.admit_frame(reservation)
            yield
        finally:
            reservation.release()

    @contextlib.asynccontextmanager
    async def reading(self, size: int) -> AsyncIterator[None]:
        """Wraps a read of large rows. It has a budget of its own, as the reader's command may hold the other."""
        reservation = self._reading.reserve(reading_tenant.get(), size)
        try:
            await reservation.granted
            await self._make_room(reservation, _COPIES_OF_ROW * size, overlaps=True)
            yield
        finally:
            reservation.release()

    async def _make_room(self, reservation: Reservation, size: int, *, overlaps: bool = False) -> None:
        """With `overlaps`, the work may use the memory that is kept for a command, as it ends first."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            self._expected = {each: kept for each, kept in self._expected.items() if each.is_held}
            expected = sum(self._expected.values())
            wanted = max(size, expected) if overlaps else size + expected
            self.unload_sessions(wanted)
            if process_memory.used_bytes() + wanted <= self.limit * _REFUSE_ABOVE:
                self._expected[reservation] = size
                return
            self._refused_at[reservation.tenant] = time.monotonic()
            if time.monotonic() > deadline:
                used = process_memory.used_bytes()
                log.warning(
                    "refused large work for lack of memory", tenant=reservation.tenant, used=used, limit=self.limit
                )
                fix = "send the command again later, or give the kernel more memory"
                message = f"The kernel has too little memory left for {reservation.size} bytes of data; {fix}."
                raise KernelError("overloaded", message, retryable=True)
            process_memory.return_free_memory()
            await asyncio.sleep(_POLL_SECONDS)
