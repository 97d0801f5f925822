"""Frames on their way to one client. Those that are ready together go in one write, and a slow reader is bounded."""

import asyncio
import struct
from collections import deque
from collections.abc import Callable

from websockets.frames import CloseCode
from websockets.protocol import State

from agentkernel_server.gateway.socket import Socket

_SHORT_HEADERS = [bytes((0x81, length)) for length in range(126)]
_medium_header = struct.Struct("!BBH").pack
_long_header = struct.Struct("!BBQ").pack
_ROOM_BYTES = 1 << 20


class Outbox:
    def __init__(self, socket: Socket, limit: int) -> None:
        socket.outbox = self
        self._socket = socket
        self._limit = limit
        self._room_limit = min(limit // 4, _ROOM_BYTES)
        self._loop = asyncio.get_running_loop()
        self._ready: list[bytes] = []
        self._ready_counted = 0
        self._writes: deque[tuple[bytes, int]] = deque()
        """What the socket has no room for yet, and how much of each counts toward the limit."""
        self._counted = 0
        self._unsent = 0
        self._largest = 0
        self._scheduled = False
        self._room: asyncio.Event | None = None
        """Only while someone waits."""
        self._closing: asyncio.Task[None] | None = None
        self.is_open = True
        self.tap: Callable[[list[bytes]], None] | None = None
        """Is shown the frames of each write."""
        self.on_close: Callable[[], None] | None = None

    def push(self, frame: bytes, counts: bool = True) -> None:
        """An event, which counts toward the limit. Every delta comes this way, so it makes few calls."""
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
            self.charge(size)

    def push_paced(self, frame: bytes) -> None:
        """A response or a replayed event. Its producer waits for `room`, so it does not count."""
        self.push(frame, counts=False)

    def charge(self, size: int) -> None:
        self._counted += size
        if size > self._largest:
            self._largest = size
        if self._counted - self._largest > self._limit:
            self.overflow()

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

    def _make_room(self) -> None:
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
        if self._ready:
            if self.tap is not None:
                self.tap(self._ready[1::2])
            self._writes.append((b"".join(self._ready), self._ready_counted))
            self._ready, self._ready_counted = [], 0
        while self._writes and not socket.is_full:
            data, counted = self._writes.popleft()
            self._counted -= counted
            self._unsent -= len(data)
            socket.transport.write(data)
        if not self._counted:
            self._largest = 0
        if self._room is not None and self.has_room:
            self._make_room()

    def close(self) -> None:
        self.is_open = False
        if self.on_close is not None:
            on_close, self.on_close = self.on_close, None
            on_close()
        self._ready, self._unsent = [], 0
        self._writes.clear()
        self._make_room()
