"""One client's WebSocket: keepalive, closing, and the limits on what a client may make it buffer."""

import asyncio
import contextlib
import dataclasses
import sys
from typing import Any, Protocol

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import Event, State

from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.gateway.upload import TOO_SLOW, Upload
from agentkernel_server.gateway.websocket.protocol import SizingProtocol
from agentkernel_server.util.large_json import LARGE_BYTES

_ABORT_SECONDS = 0.5
_MAX_FRAGMENTS = _MAX_UNREAD_PONGS = 100_000
MAX_READ_AHEAD_BYTES = 8 << 20
_FRAME_OVERHEAD_BYTES = 256
_READ_AHEAD_SECONDS = 0.25
_POLL_SECONDS = 0.01


class Writer(Protocol):
    def schedule(self) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class Socket(ServerConnection):
    """Leaves flow control to the outbox, so that pings and closing never wait on a client that has stopped reading."""

    protocol: SizingProtocol

    def __init__(self, gateway: Gateway, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._gateway = gateway
        self._tenant: str | None = None
        self._upload: Upload | None = None
        """A connection has one large message at a time, until its command starts."""
        self._upload_number = self._messages_received = self._messages_taken = 0
        self._waits_for_memory = False
        self.is_full = False
        self.is_disconnected = False
        self._fragments = self._unread_pongs = 0
        self._saw_activity = False
        self._read_ahead_timer: asyncio.TimerHandle | None = None
        self.outbox: Writer | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.recv_messages.resume = self._resume_reading

    def admit(self, tenant: str) -> None:
        self._tenant = tenant
        self._check_memory()

    async def next_frame(self) -> bytes | None:
        try:
            data = await self.recv(decode=False)
        except ConnectionClosed:
            return None
        self._messages_taken += 1
        return data

    @property
    def has_unread_frames(self) -> bool:
        return self._messages_received > self._messages_taken or self._is_paused

    def release_frame(self) -> None:
        if self._messages_taken >= self._upload_number:
            self._release_upload()
            self._check_memory()

    def _release_upload(self) -> None:
        if self._upload is not None:
            self._upload.release()
            self._upload = None

    def _check_memory(self) -> None:
        """Reads the rest of a large message only once there is memory for it. Until then, TCP holds the client back."""
        if self.transport.is_closing():
            return
        is_large = self.protocol.known_size > LARGE_BYTES and self.protocol.state is not State.CLOSED
        number = self._messages_received + 1
        if is_large and self._upload is None and self._tenant is not None:
            self._upload = self._gateway.start_upload(self._tenant, self.protocol.largest_size, self._on_too_slow)
            self._upload_number = number
            self._upload.reservation.granted.add_done_callback(lambda _: self._check_memory())
        has_memory = self._upload is not None and self._upload.reservation.is_held and self._upload_number == number
        waited, self._waits_for_memory = self._waits_for_memory, is_large and not has_memory
        if self._waits_for_memory:
            self.transport.pause_reading()
            self._schedule_read_ahead()
        elif waited and not self.recv_messages.paused:
            self.transport.resume_reading()

    def _on_too_slow(self) -> None:
        self.protocol.fail(CloseCode.TRY_AGAIN_LATER, TOO_SLOW)
        self.send_data()
        self.loop.call_later(_ABORT_SECONDS, self.transport.abort)

    def _resume_reading(self) -> None:
        if not self._waits_for_memory:
            self.transport.resume_reading()

    @property
    def _is_paused(self) -> bool:
        return self.recv_messages.paused or self._waits_for_memory

    def disconnect(self, reason: str) -> None:
        """Stops all sending and all commands at once, even if the client ignores the closing handshake."""
        if self.is_disconnected or self.outbox is None:
            return
        self.is_disconnected = True
        self.outbox.close()
        self._closing = asyncio.create_task(self.close(CloseCode.POLICY_VIOLATION, reason))
        self.loop.call_later(_ABORT_SECONDS, self.transport.abort)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Any bytes prove that the client is alive. Its pong may be stuck behind a long upload or waiting commands.
        self._saw_activity = True
        if self._upload is not None:
            self._upload.new_bytes += len(data)
        if self._waits_for_memory or self.protocol.known_size > LARGE_BYTES:
            self._check_memory()
        if self.recv_messages.paused:
            self._schedule_read_ahead()

    def _schedule_read_ahead(self) -> None:
        if self._read_ahead_timer is None:
            self._read_ahead_timer = self.loop.call_later(_READ_AHEAD_SECONDS, self._read_ahead)

    def _read_ahead(self) -> None:
        """While commands wait, reads a little further each time, to reach the pings and pongs behind them."""
        self._read_ahead_timer, queue = None, self.recv_messages
        if not self._is_paused or self.protocol.state is not State.OPEN or self.transport.is_closing():
            return
        queued = sum(len(frame.data) + _FRAME_OVERHEAD_BYTES for frame in queue.frames.queue)
        limit = LARGE_BYTES if self._gateway.memory.is_scarce else MAX_READ_AHEAD_BYTES
        if queued < limit and not self._waits_for_memory:
            # The queue pauses the transport again with the next command that arrives.
            queue.paused = False
            self.transport.resume_reading()
            return
        if not self.is_full:
            # The client's pings cannot be read yet. An unsolicited pong serves as a heartbeat (RFC 6455, 5.5.3).
            self.protocol.send_pong(b"")
            self.send_data()
        self._schedule_read_ahead()

    async def keepalive(self) -> None:
        """Replaces the library's keepalive, which closes a client whose pong has arrived but is still unread."""
        assert self.ping_interval is not None
        with contextlib.suppress(ConnectionClosed):
            await asyncio.sleep(self.ping_interval)
            while await self._answers_a_ping(self.ping_interval):
                pass
            async with self.send_context():
                self.protocol.fail(CloseCode.INTERNAL_ERROR, "keepalive ping timeout")

    async def _answers_a_ping(self, seconds: float) -> bool:
        self._saw_activity = False
        async with self.send_context():
            self.protocol.send_ping(b"")
        unsent = self._unsent_bytes() if self.is_full else None
        await asyncio.sleep(seconds)
        if self._is_paused and unsent is None:
            # The pong may be among what the kernel has not read.
            return True
        if not self._saw_activity:
            # After a stall of the event loop, timers run before sockets are read.
            await asyncio.sleep(_POLL_SECONDS)
        # If the buffer is full, the ping may still be in it. A client that reads any of the buffer is alive.
        return self._saw_activity or (unsent is not None and unsent != self._unsent_bytes())

    def _unsent_bytes(self) -> int:
        """Includes the operating system's buffer where possible, since that accepts data only in steps of megabytes."""
        size = self.transport.get_write_buffer_size()
        if sys.platform == "linux" and not self.transport.is_closing():
            import fcntl
            import termios

            queued = fcntl.ioctl(self.transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
            size += int.from_bytes(queued, sys.byteorder)
        return size

    def send_data(self) -> None:
        """Once either side has begun to close, nothing more can be delivered, so the outbox must take no tool calls."""
        super().send_data()
        if self.outbox is not None and (close := self.protocol.close_sent) is not None:
            self.outbox.close()
            if close.code == CloseCode.INTERNAL_ERROR:
                # The client missed a ping, so it will miss the close frame too. Its tool calls must not wait.
                self.loop.call_later(_ABORT_SECONDS, self.transport.abort)

    def process_event(self, event: Event) -> None:
        """Limits empty fragments and unread pongs, which take memory but count toward no other limit."""
        if type(event) is Frame:
            if event.opcode is Opcode.CONT:
                self._fragments = 0 if event.fin else self._fragments + 1
            elif event.opcode is Opcode.PING and self.is_full:
                self._unread_pongs += 1
            if self._fragments > _MAX_FRAGMENTS or self._unread_pongs > _MAX_UNREAD_PONGS:
                self.transport.abort()
                return
            if event.fin and event.opcode in DATA_OPCODES:
                self._messages_received += 1
                if self._upload is not None:
                    self._upload.note_complete()
            if len(event.data) > LARGE_BYTES:
                # The parser keeps its last frame until the next one arrives, so it must not keep the bytes.
                parsed, event = event, dataclasses.replace(event)
                parsed.data = b""
        super().process_event(event)

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full, self._unread_pongs = False, 0
        self._saw_activity = True
        if self.outbox is not None:
            self.outbox.schedule()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._release_upload()
        if self.outbox is not None:
            self.outbox.close()
