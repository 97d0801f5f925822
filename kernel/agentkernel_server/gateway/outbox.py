"""Queues one client's outgoing frames, and limits the backlog of a slow reader. Each transport has a subclass."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from agentkernel_server.store.event_codec import SharedFrame

TOO_MUCH_UNREAD = "Too much is unread; reconnect and subscribe from your cursor."
_MAX_WINDOW_BYTES = 1 << 20


def window_for(limit: int) -> int:
    """Returns how far a sender that can wait, such as a replay, may get ahead of the client."""
    return min(limit // 4, _MAX_WINDOW_BYTES)


class UnreadLimit:
    """Limits unread events. The largest burst of one event loop iteration is exempt, as no reader could keep up."""

    __slots__ = ("_burst", "_largest_burst", "_limit", "total")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.total = self._burst = self._largest_burst = 0

    def add(self, size: int) -> bool:
        """Returns whether the limit is exceeded. A negative size stops counting those bytes."""
        self.total += size
        if size <= 0:
            if not self.total:
                self._largest_burst = 0
            return False
        self._burst += size
        return self.total > self._limit and self.total - max(self._burst, self._largest_burst) > self._limit

    def end_burst(self) -> None:
        self._largest_burst = min(max(self._largest_burst, self._burst), self.total)
        self._burst = 0


class Outbox(ABC):
    def __init__(self, limit: int) -> None:
        self._unread = UnreadLimit(limit)
        self._room_limit = window_for(limit)
        self._loop = asyncio.get_running_loop()
        self._shared_bytes = 0
        """The bytes of queued shared frames that do not count toward the limit."""
        self._unsent = 0
        self._scheduled = False
        self._room: asyncio.Event | None = None
        self.is_open = True
        self.filter: Callable[[bytes], bytes | None] | None = None
        """Returns what the client may see of a frame."""
        self.on_write: Callable[[list[bytes]], None] | None = None
        """Called with the frames of each write."""
        self.on_close: Callable[[], None] | None = None

    @abstractmethod
    def push(self, frame: bytes, counts: bool = True) -> None:
        """Queues an event, which counts toward the limit."""

    @abstractmethod
    def push_shared(self, frame: SharedFrame) -> None:
        """Queues an event whose parts are joined only when the client has room for it."""

    @abstractmethod
    def flush(self) -> None:
        """Passes on the frames that one iteration of the event loop has queued."""

    @abstractmethod
    def overflow(self) -> None:
        """Closes the connection, and tells the client to subscribe again."""

    def push_paced(self, frame: bytes) -> None:
        """Queues a response or a replayed event. Its producer waits for `room`, so it is exempt from the limit."""
        self.push(frame, counts=False)

    def charge(self, size: int) -> None:
        self.schedule()
        if self._unread.add(size):
            self.overflow()

    @property
    def unread_bytes(self) -> int:
        """The size of the live events that wait for the client."""
        return self._unread.total + self._shared_bytes

    def room_for_calls(self) -> int:
        return self._room_limit - self.unread_bytes

    @property
    def has_room(self) -> bool:
        return self._unsent <= self._room_limit

    async def room(self) -> None:
        while not self.has_room:
            self._room = self._room or asyncio.Event()
            await self._room.wait()

    def _wake_waiters(self) -> None:
        if self._room is not None:
            self._room.set()
            self._room = None

    def schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self.flush)

    def close(self) -> None:
        self.is_open = False
        if self.on_close is not None:
            on_close, self.on_close = self.on_close, None
            on_close()
        self._unsent = 0
        self._wake_waiters()
