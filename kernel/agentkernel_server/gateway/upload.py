"""The memory for one large frame or HTTP body while it arrives."""

import asyncio
from collections.abc import Callable

import structlog

from agentkernel_server.util.byte_budget import ByteBudget

log = structlog.get_logger()

TOO_SLOW = "A large upload arrived too slowly while others waited for memory; send it again."
_MIN_BYTES_PER_SECOND = 50_000


class Upload:
    """Read no more of the upload until `reservation` is granted. A slow sender is stopped only if others wait."""

    def __init__(
        self, budget: ByteBudget, tenant: str, size: int, check_seconds: float, on_too_slow: Callable[[], None]
    ) -> None:
        self._budget, self._check_seconds, self._on_too_slow = budget, check_seconds, on_too_slow
        self.reservation = budget.reserve(tenant, size)
        self.new_bytes = 0
        """The transport adds the bytes that it reads."""
        self._watch = asyncio.create_task(self._watch_speed())

    async def _watch_speed(self) -> None:
        await asyncio.shield(self.reservation.granted)
        while True:
            self.new_bytes = 0
            # In steps, since one long sleep could pass in a stall of the event loop, when nothing is read.
            for _ in range(10):
                await asyncio.sleep(self._check_seconds / 10)
            if self._budget.has_waiters and self.new_bytes < _MIN_BYTES_PER_SECOND * self._check_seconds:
                log.warning("stopped a slow upload, since others wait for memory", tenant=self.reservation.tenant)
                return self._on_too_slow()

    def note_complete(self) -> None:
        self._watch.cancel()

    def release(self) -> None:
        self._watch.cancel()
        self.reservation.release()
