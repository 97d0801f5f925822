"""A guest's frames, on their way to its home."""

import asyncio

from agentkernel_server.gateway.cluster.mesh import Line
from agentkernel_server.gateway.cluster.messages import Frames, Overflowed

_ROOM_BYTES = 1 << 20


class GuestOutbox:
    """Live events go at once, and the home's outbox bounds them. A replay waits until the client has room."""

    def __init__(self, line: Line, connection_id: str, limit: int) -> None:
        self._line = line
        self._connection_id = connection_id
        self._limit = limit
        self._unconfirmed = self._counted = self._largest = 0
        self._room = asyncio.Event()
        self.is_open = True

    def push(self, frame: bytes) -> None:
        self._send(frame, paced=False)

    def push_paced(self, frame: bytes) -> None:
        self._unconfirmed += len(frame)
        self._send(frame, paced=True)

    def _send(self, frame: bytes, *, paced: bool) -> None:
        last = self._line.outgoing[-1] if self._line.outgoing else None
        if type(last) is Frames and last.connection_id is self._connection_id and last.paced is paced:
            last.frames.append(frame)
        else:
            self._line.send(Frames(self._connection_id, paced, [frame]))

    def charge(self, size: int) -> None:
        self._counted += size
        self._largest = max(self._largest, size) if self._counted else 0
        if self._counted - self._largest > self._limit and self.is_open:
            self.close()
            self._line.send(Overflowed(self._connection_id))

    @property
    def has_room(self) -> bool:
        return self._unconfirmed <= _ROOM_BYTES or not self.is_open

    async def room(self) -> None:
        while not self.has_room:
            self._room.clear()
            await self._room.wait()

    def confirm(self, size: int) -> None:
        self._unconfirmed -= size
        self._room.set()

    def close(self) -> None:
        """It is given no more calls or replays. Responses still go, since its home waits for them."""
        self.is_open = False
        self._room.set()
