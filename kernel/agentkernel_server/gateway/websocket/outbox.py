"""Queues one client's outgoing frames, batches them into writes, and limits the backlog of a slow reader."""

import asyncio
import struct
from collections import deque
from collections.abc import Callable

from websockets.frames import CloseCode
from websockets.protocol import State

from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.store.event_codec import SharedFrame

_SHORT_HEADERS = [bytes((0x81, length)) for length in range(126)]
_medium_header = struct.Struct("!BBH").pack
_long_header = struct.Struct("!BBQ").pack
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


class Outbox:
    def __init__(self, socket: Socket, limit: int) -> None:
        socket.outbox = self
        self._socket = socket
        self._unread = UnreadLimit(limit)
        self._room_limit = window_for(limit)
        self._loop = asyncio.get_running_loop()
        self._ready: list[bytes] = []
        self._ready_counted = 0
        self._writes: deque[tuple[bytes | SharedFrame, int]] = deque()
        """Writes that wait for room in the socket, each with the bytes that count toward the limit."""
        self._shared_bytes = 0
        """The bytes of queued shared frames that do not count toward the limit."""
        self._unsent = 0
        self._scheduled = False
        self._room: asyncio.Event | None = None
        self._closing: asyncio.Task[None] | None = None
        self.is_open = True
        self.on_write: Callable[[list[bytes]], None] | None = None
        """Called with the frames of each write."""
        self.on_close: Callable[[], None] | None = None

    def push(self, frame: bytes, counts: bool = True) -> None:
        """Queues an event, which counts toward the limit. Every delta passes here, so avoid function calls."""
        if not self.is_open:
            return
        size = len(frame)
        if size < 126:
            header = _SHORT_HEADERS[size]
        else:
            header = _medium_header(0x81, 126, size) if size < 65536 else _long_header(0x81, 127, size)
        self._ready += (header, frame)
        self._unsent += size + len(header)
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self.flush)
        if counts:
            self._ready_counted += size
            if self._unread.add(size):
                self.overflow()

    def push_shared(self, frame: SharedFrame) -> None:
        """Queues an event whose parts are joined only when the socket has room for it."""
        if not self.is_open:
            return
        self._queue_ready()
        if self.on_write is not None:
            self.on_write([bytes(frame)])
        size = len(frame)
        header = _medium_header(0x81, 126, size) if size < 65536 else _long_header(0x81, 127, size)
        framed = SharedFrame((header, *frame.parts), frame.weight)
        self._writes.append((framed, frame.weight))
        self._unsent += len(framed)
        self._shared_bytes += len(framed) - frame.weight
        self.charge(frame.weight)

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

    def overflow(self) -> None:
        if self.is_open:
            self.close()
            reason = "Too much is unread; reconnect and subscribe from your cursor."
            self._closing = asyncio.create_task(self._socket.close(CloseCode.TRY_AGAIN_LATER, reason))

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

    def flush(self) -> None:
        self._scheduled = False
        socket = self._socket
        if socket.protocol.state is not State.OPEN or socket.transport.is_closing():
            self.close()
            return
        self._queue_ready()
        while self._writes and not socket.is_full:
            data, counted = self._writes.popleft()
            self._unread.add(-counted)
            self._unsent -= len(data)
            if isinstance(data, SharedFrame):
                self._shared_bytes -= len(data) - counted
                data = bytes(data)
            socket.transport.write(data)
        self._unread.end_burst()
        if self._room is not None and self.has_room:
            self._wake_waiters()

    def _queue_ready(self) -> None:
        if self._ready:
            if self.on_write is not None:
                self.on_write(self._ready[1::2])
            self._writes.append((b"".join(self._ready), self._ready_counted))
            self._ready, self._ready_counted = [], 0

    def close(self) -> None:
        self.is_open = False
        if self.on_close is not None:
            on_close, self.on_close = self.on_close, None
            on_close()
        self._ready, self._unsent = [], 0
        self._writes.clear()
        self._wake_waiters()
