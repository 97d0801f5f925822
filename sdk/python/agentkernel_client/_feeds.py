"""A session's events, each once and in order, whatever happens to the connection and however slowly they are read.

A feed holds a cursor and a short queue of live events. When that queue has a hole, because the socket dropped or the
reader fell behind, the feed reads the kernel's log from its cursor. So no reader can make the client grow.
"""

import asyncio
from collections import deque

from agentkernel_client._link import Json, Link

PAGE = 500
_MAX_QUEUED = 2000


class Feed:
    def __init__(self, link: Link, session_id: str, cursor: int) -> None:
        self.session_id = session_id
        self.cursor = cursor
        self.live: deque[Json] = deque()
        self._link = link
        self._page: deque[Json] = deque()
        self._has_hole = not link.is_connected
        """Whether events are missing after those in `live`."""
        self._pulling = self._pulled = False
        self._news = asyncio.Event()

    @property
    def is_drained(self) -> bool:
        return not (self.live or self._has_hole)

    @property
    def unread(self) -> list[Json]:
        """What has arrived and is still to be given, perhaps with repeats."""
        return [*self._page, *self.live]

    def push(self, frame: Json) -> None:
        if len(self.live) >= _MAX_QUEUED:
            self._has_hole = True
        if not self._has_hole:
            self.live.append(frame)
        self._news.set()

    def interrupt(self) -> None:
        self._has_hole = True
        self._news.set()

    def rewind(self, cursor: int) -> None:
        self.cursor = cursor
        self.live.clear()
        self.interrupt()

    async def pull(self, since_seq: int) -> Json:
        return await self._link.request("events.pull", {"since_seq": since_seq, "limit": PAGE}, self.session_id)

    async def next(self) -> Json | None:
        """Gives `None` each time that it has caught up from the log. Cancelling it loses nothing."""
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
            elif self._has_hole:
                # Live events are kept from before the log is read, so the two overlap and leave no seam.
                self._has_hole, self._pulling = False, True
                continue
            else:
                self._news.clear()
                await self._news.wait()
                continue
            if frame["event_seq"] > self.cursor:
                self.cursor = frame["event_seq"]
                return frame
