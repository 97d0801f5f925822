"""An event that works across threads, since a test may run on another event loop than the server."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress


class Flag:
    def __init__(self) -> None:
        self._future: Future[None] = Future()
        self._future.set_running_or_notify_cancel()  # A waiter that is cancelled then cannot cancel the future.

    def set(self) -> None:
        with suppress(InvalidStateError):
            self._future.set_result(None)

    async def wait(self) -> None:
        if not self._future.done():
            await asyncio.wrap_future(self._future)
