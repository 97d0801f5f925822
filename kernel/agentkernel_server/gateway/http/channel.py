"""The connection that one HTTP request has to the kernel. It runs the same code as a WebSocket, also in a cluster."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.outbox import TOO_MUCH_UNREAD, Outbox
from agentkernel_server.gateway.statuses import HttpError
from agentkernel_server.store.event_codec import SharedFrame

RESPONSE = b'{"type":"response"'
"""How a response's frame begins."""
_BATCH_BYTES = 1 << 18


class Channel(Outbox):
    """It is the connection's outbox, and the source of its commands."""

    def __init__(self, limit: int, on_end: Callable[[], None], on_started: Callable[[], None]) -> None:
        super().__init__(limit)
        self.is_disconnected = False
        self._on_end, self._on_started = on_end, on_started
        self._commands: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._frames: deque[tuple[bytes | SharedFrame, int]] = deque()
        """Each with the bytes that count toward the limit."""
        self._early: list[bytes] = []
        self._arrived = asyncio.Event()
        self._error: KernelError | None = None
        self._request_ids = itertools.count(1)

    # For the request's handler

    def send(self, frame: bytes) -> None:
        self._commands.put_nowait(frame)

    async def receive(self) -> list[bytes]:
        """Waits for frames, and returns many at once. Raises why the channel was closed."""
        if self._early:
            early, self._early = self._early, []
            return early
        while not self._frames:
            if self._error is not None:
                raise self._error
            self._arrived.clear()
            await self._arrived.wait()
        batch, size = [], 0
        while self._frames and size < _BATCH_BYTES:
            frame, counted = self._frames.popleft()
            batch.append(bytes(frame))
            size += len(frame)
            self._unread.add(-counted)
        self._unsent = max(self._unsent - size, 0)
        if self.has_room:
            self._wake_waiters()
        if self.on_write is not None:
            self.on_write(batch)
        return batch

    async def call(self, command: str, session_id: str, **payload: object) -> Json:
        """Returns the response's payload, or raises its failure. `receive` then has the events that came meanwhile."""
        frame = {
            "command": command,
            "request_id": next(self._request_ids),
            "session_id": session_id,
            "payload": payload,
        }
        self.send(orjson.dumps(frame))
        events: list[bytes] = []
        answer = None
        while answer is None:
            for each in await self.receive():
                if each.startswith(RESPONSE):
                    answer = orjson.loads(each)
                else:
                    events.append(each)
        self._early = events
        result: Json = answer["payload"]
        if not answer["success"]:
            raise KernelError(result["code"], result["error"], retryable=result["retryable"])
        return result

    def take_received(self) -> list[bytes]:
        """Returns the events that `call` has received, without waiting."""
        early, self._early = self._early, []
        return early

    def end(self, error: KernelError) -> None:
        """Lets the handler read what is queued, and then raises the error in it."""
        if self._error is None:
            self._error = error
            self.close()
            self._commands.put_nowait(None)
            self._arrived.set()
            self._on_end()

    def disconnect(self, reason: str) -> None:
        self.is_disconnected = True
        self._frames.clear()
        self._early = []
        self.end(HttpError(401, "forbidden", reason))

    # For the connection

    async def next_frame(self) -> bytes | None:
        return await self._commands.get()

    @property
    def has_unread_frames(self) -> bool:
        return not self._commands.empty()

    def release_frame(self) -> None:
        self._on_started()

    def push(self, frame: bytes, counts: bool = True) -> None:
        if self.is_open and (self.filter is None or (frame := self.filter(frame) or b"")):
            self._queue(frame, len(frame) * counts)

    def push_shared(self, frame: SharedFrame) -> None:
        if self.filter is not None:
            self.push(bytes(frame))
        elif self.is_open:
            self._queue(frame, frame.weight)

    def _queue(self, frame: bytes | SharedFrame, counted: int) -> None:
        self._frames.append((frame, counted))
        self._unsent += len(frame)
        self.charge(counted)

    def flush(self) -> None:
        self._scheduled = False
        self._unread.end_burst()
        self._arrived.set()

    def overflow(self) -> None:
        if self.is_open:
            self._frames.clear()
            self.end(KernelError("overloaded", TOO_MUCH_UNREAD, retryable=True))
