"""Follows the tenant's feed with long polls."""

import asyncio
from collections import deque
from typing import Self

from agentkernel_client._transport.connection import Connection, Json, in_background
from agentkernel_client.types import FeedItem

_WAIT_MS = 30_000


class Feed:
    """An endless stream of the tenant's run endings and pauses, approvals and detached calls."""

    def __init__(self, connection: Connection, cursor: str | None) -> None:
        self._connection = connection
        self._cursor = self._page_cursor = cursor
        self._items: deque[FeedItem] = deque()
        self._lock = asyncio.Lock()
        self._response = self._pull() if cursor == "now" else None

    @property
    def cursor(self) -> str | None:
        """The cursor of the last item that was yielded, or where the feed started. Pass it to `feed` to continue."""
        return self._cursor

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FeedItem:
        async with self._lock:
            while not self._items:
                await self._read_page()
            item = self._items.popleft()
            self._cursor = item["cursor"]
            return item

    def _pull(self) -> asyncio.Future[Json]:
        # A long poll from "now" that is repeated after a reconnect would skip the items of the outage.
        wait_ms = 0 if self._page_cursor == "now" else _WAIT_MS
        response = self._connection.request("feed.pull", {"cursor": self._page_cursor, "wait_ms": wait_ms})
        in_background(response)
        return response

    async def _read_page(self) -> None:
        response = self._response = self._response or self._pull()
        # If the reader is cancelled, as by a timeout, the next read takes over this poll.
        await asyncio.wait([response])
        self._response = None
        page = response.result()
        self._items += page["items"]
        self._page_cursor = page["next_cursor"]
        if self._cursor == "now" and not self._items:
            self._cursor = self._page_cursor
