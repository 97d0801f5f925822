"""Batches a WebSocket's outgoing frames into writes."""

import asyncio
import struct
from collections import deque

from websockets.frames import CloseCode
from websockets.protocol import State

from agentkernel_server.gateway.outbox import TOO_MUCH_UNREAD, Outbox
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.store.event_codec import SharedFrame
from agentkernel_server.util.large_json import LARGE_BYTES

_SHORT_HEADERS = [bytes((0x81, length)) for length in range(126)]
_medium_header = struct.Struct("!BBH").pack
_long_header = struct.Struct("!BBQ").pack
# Some proxies limit a message's size, so a batch must stay small.
_MAX_BATCH_BYTES = 1 << 15


def _header(size: int) -> bytes:
    if size < 126:
        return _SHORT_HEADERS[size]
    return _medium_header(0x81, 126, size) if size < 65536 else _long_header(0x81, 127, size)


class SocketOutbox(Outbox):
    def __init__(self, socket: Socket, limit: int, *, takes_batches: bool) -> None:
        super().__init__(limit)
        socket.outbox = self
        self._socket = socket
        self._takes_batches = takes_batches
        self._ready: list[bytes] = []
        self._ready_bytes = self._ready_counted = 0
        self._writes: deque[tuple[bytes | tuple[bytes, bytes] | SharedFrame, int]] = deque()
        """Writes that wait for room in the socket, each with the bytes that count toward the limit."""
        self._closing: asyncio.Task[None] | None = None

    def push(self, frame: bytes, counts: bool = True) -> None:
        """Every delta passes here, so avoid function calls."""
        if not self.is_open:
            return
        if self.filter is not None and not (frame := self.filter(frame) or b""):
            return
        size = len(frame)
        if self._ready_bytes + size > _MAX_BATCH_BYTES:
            if size > LARGE_BYTES:
                return self._push_large(_header(size), frame, size * counts)
            if self._takes_batches:
                self._queue_ready()
        self._ready.append(frame)
        self._ready_bytes += size
        self._unsent += size
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self.flush)
        if counts:
            self._ready_counted += size
            if self._unread.add(size):
                self.overflow()

    def _push_large(self, header: bytes, frame: bytes, counted: int) -> None:
        """The frame is a write of its own. Joining it to others would copy it for each reader."""
        self._queue_ready()
        if self.on_write is not None:
            self.on_write([frame])
        self._writes.append(((header, frame), counted))
        self._unsent += len(header) + len(frame)
        self.charge(counted)

    def push_shared(self, frame: SharedFrame) -> None:
        if not self.is_open:
            return
        if self.filter is not None:
            return self.push(bytes(frame))
        self._queue_ready()
        if self.on_write is not None:
            self.on_write([bytes(frame)])
        framed = SharedFrame((_header(len(frame)), *frame.parts), frame.weight)
        self._writes.append((framed, frame.weight))
        self._unsent += len(framed)
        self._shared_bytes += len(framed) - frame.weight
        self.charge(frame.weight)

    def overflow(self) -> None:
        if self.is_open:
            self.close()
            self._closing = asyncio.create_task(self._socket.close(CloseCode.TRY_AGAIN_LATER, TOO_MUCH_UNREAD))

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
            if isinstance(data, tuple):
                header, data = data
                self._unsent -= len(header)
                socket.transport.write(header)
            self._unsent -= len(data)
            if isinstance(data, SharedFrame):
                self._shared_bytes -= len(data) - counted
                data = bytes(data)
            socket.transport.write(data)
        self._unread.end_burst()
        if self._room is not None and self.has_room:
            self._wake_waiters()

    def _queue_ready(self) -> None:
        if not (frames := self._ready):
            return
        if self.on_write is not None:
            self.on_write(frames)
        if len(frames) == 1:
            data = _header(self._ready_bytes) + frames[0]
        elif self._takes_batches:
            data = b"%b[%b]" % (_header(self._ready_bytes + len(frames) + 1), b",".join(frames))
        else:
            data = b"".join([part for frame in frames for part in (_header(len(frame)), frame)])
        self._writes.append((data, self._ready_counted))
        self._unsent += len(data) - self._ready_bytes
        self._ready, self._ready_bytes, self._ready_counted = [], 0, 0

    def close(self) -> None:
        super().close()
        self._ready = []
        self._writes.clear()
