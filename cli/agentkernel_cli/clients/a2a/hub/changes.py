"""Numbers each change, so that a page can ask for only what is new, and wait for it."""

import asyncio
import contextlib
import time


class Changes:
    def __init__(self) -> None:
        self.revision = 0
        self._happened = asyncio.Event()
        self.note()

    def note(self) -> int:
        # Taken from the clock, so that revisions also grow across a restart. A browser holds microseconds exactly.
        self.revision = max(self.revision + 1, time.time_ns() // 1000)
        self._happened.set()
        self._happened = asyncio.Event()
        return self.revision

    async def wait(self, timeout: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._happened.wait()
