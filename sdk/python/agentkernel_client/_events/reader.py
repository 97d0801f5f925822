"""Reads a session's events exactly once and in order, across reconnects and at any reading speed.

A reader has a cursor and a bounded queue of live events. If the socket drops or the queue fills, the queue has a
gap, and the reader fetches the kernel's event log from its cursor. A slow consumer therefore cannot use unbounded
memory.
"""

import asyncio
from collections import deque

from agentkernel_client._transport.connection import Connection, Json

PAGE_SIZE = 500
_MAX_QUEUED = 2000


class EventReader:
    def __init__(self, connection: Connection, session_id: str, cursor: int) -> None:
        self.session_id = session_id
        self.cursor = cursor
        self.live: deque[Json] = deque()
        self._connection = connection
        self._page: deque[Json] = deque()
        self._has_gap = not connection.is_connected
        """Whether events are missing after those in `live`."""
        self._pulling = self._pulled = False
        self._wakeup = asyncio.Event()

    @property
    def is_drained(self) -> bool:
        return not (self.live or self._has_gap)

    @property
    def unread(self) -> list[Json]:
        """Events received but not yet returned by `next`. May contain duplicates."""
        return [*self._page, *self.live]

    def push(self, frame: Json) -> None:
        if len(self.live) >= _MAX_QUEUED:
            self._has_gap = True
        if not self._has_gap:
            self.live.append(frame)
        # A reader waits only while the queue is empty.
        if len(self.live) <= 1:
            self._wakeup.set()

    def mark_gap(self) -> None:
        self._has_gap = True
        self._wakeup.set()

    def seek(self, cursor: int) -> None:
        self.cursor = cursor
        self.live.clear()
        self.mark_gap()

    async def pull(self, since_seq: int) -> Json:
        return await self._connection.request(
            "events.pull", {"since_seq": since_seq, "limit": PAGE_SIZE}, self.session_id
        )

    async def next(self) -> Json | None:
        """Returns the next event, or `None` after catching up from the event log. Safe to cancel."""
        while True:
            if self._page:
                frame = self._page.popleft()
            elif self._pulling:
                page = await self.pull(self.cursor)
                self._page.extend(page["events"])
                self._pulling, self._pulled = page["has_more"], True
                continue
            elif self._pulled:
                self._pulled = False
                return None
            elif self.live:
                frame = self.live.popleft()
            elif self._has_gap:
                # Resume queueing live events before fetching the log, so that the two overlap and no event is missed.
                self._has_gap, self._pulling = False, True
                continue
            else:
                self._wakeup.clear()
                await self._wakeup.wait()
                continue
            if frame["event_seq"] > self.cursor:
                self.cursor = frame["event_seq"]
                return frame
