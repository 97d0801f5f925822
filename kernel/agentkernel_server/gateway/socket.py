"""One client's WebSocket: keepalive, closing, and the limits on what a client may make it buffer."""

import asyncio
from typing import Any, Protocol

from websockets.asyncio.server import ServerConnection
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Event

_DISMISSAL_SECONDS = 0.5
_MOST_FRAGMENTS = _MOST_UNREAD_PONGS = 100_000


class Writer(Protocol):
    def schedule(self) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class Socket(ServerConnection):
    """Leaves flow control to the outbox, so that pings and closing never wait on a client that has stopped reading."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.is_full = False
        self.is_dismissed = False
        self._fragments = self._unread_pongs = 0
        self.outbox: Writer | None = None

    def dismiss(self, reason: str) -> None:
        """From now it is told nothing and obeyed in nothing, even if it ignores the closing handshake."""
        self.is_dismissed = True
        if self.outbox is not None:
            self.outbox.close()
        self._dismissal = asyncio.create_task(self.close(CloseCode.POLICY_VIOLATION, reason))
        self.loop.call_later(_DISMISSAL_SECONDS, self.transport.abort)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Any bytes show life: the pong itself may be stuck behind a long upload, or behind commands that must wait.
        if self.pending_pings:
            self.acknowledge_pings(next(reversed(self.pending_pings)))

    def send_data(self) -> None:
        """Once either side has begun to close, nothing more can be delivered, so no call may be handed to it."""
        super().send_data()
        if self.outbox is not None and (close := self.protocol.close_sent) is not None:
            self.outbox.close()
            if close.code == CloseCode.INTERNAL_ERROR:
                # It answered no ping, so it will not answer this either, and its calls are waiting.
                self.loop.call_later(_DISMISSAL_SECONDS, self.transport.abort)

    def process_event(self, event: Event) -> None:
        """Bounds what takes memory and counts toward no limit: empty fragments, and pongs that are not read."""
        if type(event) is Frame:
            if event.opcode is Opcode.CONT:
                self._fragments = 0 if event.fin else self._fragments + 1
            elif event.opcode is Opcode.PING and self.is_full:
                self._unread_pongs += 1
            if self._fragments > _MOST_FRAGMENTS or self._unread_pongs > _MOST_UNREAD_PONGS:
                self.transport.abort()
                return
        super().process_event(event)

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full, self._unread_pongs = False, 0
        if self.outbox is not None:
            self.outbox.schedule()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.outbox is not None:
            self.outbox.close()
