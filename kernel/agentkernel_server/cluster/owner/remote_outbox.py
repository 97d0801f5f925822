"""Sends a remote client's frames to its edge node, with flow control."""

import asyncio
from collections import deque
from typing import NamedTuple

from agentkernel_server.cluster.links import Link
from agentkernel_server.cluster.messages import Frames, Overflowed, ToEdge
from agentkernel_server.gateway.outbox import UnreadLimit, window_for
from agentkernel_server.store.event_codec import SharedFrame, weight_of

_PACED_WINDOW_BYTES = 1 << 20
# An edge confirms only paced frames, and drops a response that matches no command. So when it confirms this frame, the
# client has room after all the earlier live events. This works with edges of every release.
_PROBE = b'{"type":"response","request_id":0,"success":true,"payload":{}}'


class _Probe(NamedTuple):
    paced_bytes: int
    """The paced bytes sent so far, including the probe."""
    live_bytes: int
    """The live bytes that the probe's confirmation frees in the window."""


class RemoteOutbox:
    """Sends one window of live events ahead of the client. Later events and messages wait here, in order."""

    def __init__(self, link: Link, connection_id: str, limit: int) -> None:
        self._link = link
        self._connection_id = connection_id
        self._unread = UnreadLimit(limit)
        self._window = window_for(limit)
        self._waiting: deque[bytes | SharedFrame | ToEdge] = deque()
        self._waiting_bytes = self._live_bytes = self._unread_on_edge = 0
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

    def send(self, message: ToEdge) -> None:
        """Sends after all earlier frames, because the edge's copy of the registrations must match its cursor."""
        if self._waiting:
            self._waiting.append(message)
        else:
            self._link.send(message)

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
        last = self._link.outgoing[-1] if self._link.outgoing else None
        if type(last) is Frames and last.connection_id is self._connection_id and last.paced is paced:
            last.frames.append(frame)
        else:
            self._link.send(Frames(self._connection_id, paced, [frame]))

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
                self._link.send(item)

    def charge(self, size: int) -> None:
        if not self._is_in_burst:
            self._is_in_burst = True
            asyncio.get_running_loop().call_soon(self._end_burst)
        if self._unread.add(size):
            self.overflow()

    def overflow(self) -> None:
        if self.is_open:
            self._link.send(Overflowed(self._connection_id))
            self.close()

    def _end_burst(self) -> None:
        self._is_in_burst = False
        self._unread.end_burst()

    def room_for_calls(self) -> int:
        room = self._window - self._live_bytes - self._waiting_bytes - self._unread_on_edge
        if room <= 0:
            # The edge reports its own backlog only in a confirmation.
            self._send_probe()
        return room

    @property
    def has_room(self) -> bool:
        return self._paced_queued - self._paced_confirmed <= _PACED_WINDOW_BYTES or not self.is_open

    async def room(self) -> None:
        while not self.has_room:
            self._room.clear()
            await self._room.wait()

    def confirm(self, size: int, unread_on_edge: int) -> None:
        self._paced_confirmed += size
        self._unread_on_edge = unread_on_edge
        if self._probe is not None and self._paced_confirmed >= self._probe.paced_bytes:
            self._live_bytes -= self._probe.live_bytes
            self._probe = None
            self._send_waiting()
            if self._live_bytes > self._window // 2:
                self._send_probe()
        self._room.set()

    def close(self) -> None:
        """Stops tool calls and replays. Responses are still sent, since the edge waits for them."""
        self.is_open = False
        self._send_waiting()
        self._room.set()
