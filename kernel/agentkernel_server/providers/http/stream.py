"""Feeds a streaming response to its reader, and stops a stream that stalls or never ends."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from agentkernel_server.providers.http.shortcut import Shortcut
from agentkernel_server.providers.response.reader import Reader

if TYPE_CHECKING:
    from agentkernel_server.providers.http.pool import Response

_BYTES_BETWEEN_CHECKS = 1 << 20
_SLICE_BYTES = 1 << 15
_SECONDS_FOR_USAGE = 5.0


class StreamReader:
    """Create it before sending the request, so that the wait for the response counts towards a stall."""

    def __init__(self, reader: Reader, timeout: asyncio.Timeout, stall_seconds: float) -> None:
        self._reader, self._timeout, self._stall_seconds = reader, timeout, stall_seconds
        self._loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._size, self._next_check = 0, _BYTES_BETWEEN_CHECKS
        self._failure: Exception | None = None
        self._progress, self._progress_time = reader.builder.progress, self._loop.time()
        # One timer for the whole stream is cheaper than a timer for each read.
        self._watchdog = self._loop.call_later(stall_seconds, self._check_progress)

    def stop(self) -> None:
        self._watchdog.cancel()

    async def run(self, response: Response) -> None:
        content, reader = response.content, self._reader
        shortcut = Shortcut(response.connection.transport if response.connection else None, self._feed_directly)
        # At the body's end the connection goes back to the pool, before this task runs again.
        content.on_eof(shortcut.remove)
        try:
            while not reader.ended and (data := await content.readany()):
                if self._failure:
                    raise self._failure
                if len(data) <= _SLICE_BYTES:
                    self._feed(data)
                    shortcut.caught_up(data)
                else:
                    await self._feed_in_slices(data)
        finally:
            shortcut.remove()

    def _feed_directly(self, data: bytes) -> bool:
        """Runs outside the task. Returning False wakes the task with the same data, which an ended reader ignores."""
        # A task learns that it is cancelled only in the loop's next round, and its run may have ended already.
        if len(data) > _SLICE_BYTES or self._task.cancelling():
            return False
        try:
            self._feed(data)
        except Exception as error:
            self._failure = error
            return False
        return not self._reader.ended

    async def _feed_in_slices(self, data: bytes) -> None:
        """Thousands of deltas at once would stall the loop. Slices end between events if possible, for speed."""
        start = 0
        while start < len(data) and not self._reader.ended:
            end = start + _SLICE_BYTES
            if (boundary := data.rfind(b"\n\n", start, end)) >= 0:
                end = boundary + 2
            self._feed(data[start:end])
            start = end
            await asyncio.sleep(0)

    def _feed(self, data: bytes) -> None:
        reader = self._reader
        reader.feed(data)
        if reader.ended:
            return
        if has_advanced := reader.builder.progress != self._progress:
            self._progress, self._progress_time = reader.builder.progress, self._loop.time()
        if reader.complete and (has_advanced or self._timeout.when() is None):
            self._timeout.reschedule(self._loop.time() + _SECONDS_FOR_USAGE)
        self._size += len(data)
        if self._size > self._next_check:
            self._next_check = self._size + _BYTES_BETWEEN_CHECKS
            reader.builder.check_size(self._size)

    def _check_progress(self) -> None:
        left = self._progress_time + self._stall_seconds - self._loop.time()
        if left > 0:
            self._watchdog = self._loop.call_later(left, self._check_progress)
        elif not self._timeout.expired():
            self._timeout.reschedule(0)
