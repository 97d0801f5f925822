"""A guest's frames, on their way to its home."""

import asyncio
from collections import deque
from typing import NamedTuple

from agentkernel_server.cluster.links import Line
from agentkernel_server.cluster.messages import Frames, Overflowed, ToHome
from agentkernel_server.gateway.websocket.unread import UnreadLimit, window_for
from agentkernel_server.store.event_codec import SharedFrame, weight_of

_ROOM_BYTES = 1 << 20
# A home confirms only paced frames, and drops a response to no command. So the confirmation of this frame says that the
# client has room after all the live events before it. Homes of every release answer it.
_PROBE = b'{"type":"response","request_id":0,"success":true,"payload":{}}'


class _Probe(NamedTuple):
    paced_bytes: int
    """The total that had been sent, with the probe itself."""
    live_bytes: int
    """What its confirmation takes out of the window."""


class RemoteOutbox:
    """Sends one window of live events ahead of the client. The rest wait here, with all that must follow them."""

    def __init__(self, line: Line, connection_id: str, limit: int) -> None:
        self._line = line
        self._connection_id = connection_id
        self._unread = UnreadLimit(limit)
        self._window = window_for(limit)
        self._waiting: deque[bytes | SharedFrame | ToHome] = deque()
        self._waiting_bytes = self._live_bytes = self._unread_at_home = 0
        self._paced_queued = self._paced_sent = self._paced_confirmed = 0
        self._probe: _Probe | None = None
        self._is_in_burst = False
        self._room = asyncio.Event()
        self.is_open = True

    def push(self, frame: bytes | SharedFrame) -> None:
        if not self._waiting and self._live_bytes <= self._window:
            self._send_live(frame if isinstance(frame, bytes) else bytes(frame))
        elif self.is_open:
            self._waiting.append(frame)
            self._waiting_bytes += len(frame)
            self.charge(weight_of(frame))

    push_shared = push

    def push_paced(self, frame: bytes) -> None:
        self._paced_queued += len(frame)
        if self._waiting:
            self._waiting.append(Frames(self._connection_id, True, [frame]))
        else:
            self._send_paced(frame)

    def send(self, message: ToHome) -> None:
        """After the frames so far, because the home keeps the guest's standing in step with its cursor."""
        if self._waiting:
            self._waiting.append(message)
        else:
            self._line.send(message)

    def _send_live(self, frame: bytes) -> None:
        self._send(frame, paced=False)
        self._live_bytes += len(frame)
        if self._live_bytes > self._window // 2:
            self._send_probe()

    def _send_paced(self, frame: bytes) -> None:
        self._paced_sent += len(frame)
        self._send(frame, paced=True)

    def _send_probe(self) -> None:
        if self._probe is None:
            self._paced_queued += len(_PROBE)
            self._send_paced(_PROBE)
            self._probe = _Probe(self._paced_sent, self._live_bytes)

    def _send(self, frame: bytes, *, paced: bool) -> None:
        last = self._line.outgoing[-1] if self._line.outgoing else None
        if type(last) is Frames and last.connection_id is self._connection_id and last.paced is paced:
            last.frames.append(frame)
        else:
            self._line.send(Frames(self._connection_id, paced, [frame]))

    def _send_waiting(self) -> None:
        while self._waiting and (self._live_bytes <= self._window or not self.is_open):
            item = self._waiting.popleft()
            if isinstance(item, bytes | SharedFrame):
                self._waiting_bytes -= len(item)
                self._unread.add(-weight_of(item))
                if self.is_open:
                    self._send_live(bytes(item))
            elif isinstance(item, Frames):
                self._send_paced(item.frames[0])
            else:
                self._line.send(item)

    def charge(self, size: int) -> None:
        if not self._is_in_burst:
            self._is_in_burst = True
            asyncio.get_running_loop().call_soon(self._end_burst)
        if self._unread.add(size) and self.is_open:
            self._line.send(Overflowed(self._connection_id))
            self.close()

    def _end_burst(self) -> None:
        self._is_in_burst = False
        self._unread.end_burst()

    def room_for_calls(self) -> int:
        room = self._window - self._live_bytes - self._waiting_bytes - self._unread_at_home
        if room <= 0:
            # The home reports its own count only in a confirmation.
            self._send_probe()
        return room

    @property
    def has_room(self) -> bool:
        return self._paced_queued - self._paced_confirmed <= _ROOM_BYTES or not self.is_open

    async def room(self) -> None:
        while not self.has_room:
            self._room.clear()
            await self._room.wait()

    def confirm(self, size: int, unread_at_home: int) -> None:
        self._paced_confirmed += size
        self._unread_at_home = unread_at_home
        if self._probe is not None and self._paced_confirmed >= self._probe.paced_bytes:
            self._live_bytes -= self._probe.live_bytes
            self._probe = None
            self._send_waiting()
            if self._live_bytes > self._window // 2:
                self._send_probe()
        self._room.set()

    def close(self) -> None:
        """It is given no more calls or replays. Responses still go, since its home waits for them."""
        self.is_open = False
        self._send_waiting()
        self._room.set()
