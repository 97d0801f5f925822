"""Reads one client's commands from its transport, and dispatches them in order, with backpressure."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import structlog

from agentkernel_protocol.base import Params
from agentkernel_protocol.commands import COMMANDS, Command
from agentkernel_protocol.frames import PROTOCOL_VERSION
from agentkernel_protocol.payloads.hooks import HookResult
from agentkernel_protocol.users import USER_COMMANDS
from agentkernel_server import __version__
from agentkernel_server.commands import dispatch, validation
from agentkernel_server.commands.request import Request, response
from agentkernel_server.commands.users import visibility
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from agentkernel_server.gateway.fairness import TenantTimeSlice
from agentkernel_server.gateway.frame_log.writer import FrameLog
from agentkernel_server.gateway.outbox import Outbox
from agentkernel_server.gateway.rate_limit import RateLimit
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.store.tokens import Grant
from agentkernel_server.util.byte_budget import Reservation
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.large_json import LARGE_BYTES
from agentkernel_server.util.tasks import Tasks

log = structlog.get_logger()

_MAX_COMMANDS_IN_FLIGHT = 256
_MAX_UNANSWERED_OF_USER = 512
# A read's response may be as large as a frame, and is built before the outbox can apply backpressure.
_MAX_READS_IN_FLIGHT = 8
# Many frames of medium size add up, so they count as large while their connection has this much in flight.
_MAX_UNRESERVED_BYTES = 1 << 20
_SMALL_BYTES = 1 << 12
_POLL_SECONDS = 0.002


class FrameSource(Protocol):
    is_disconnected: bool

    @property
    def has_unread_frames(self) -> bool: ...

    async def next_frame(self) -> bytes | None:
        """Returns None once the client has gone."""

    def release_frame(self) -> None:
        """Says that the last frame, which was large, no longer counts as an upload."""


@dataclass(frozen=True, slots=True)
class Peer:
    """A client that has been admitted, over a WebSocket or for one HTTP request."""

    source: FrameSource
    outbox: Outbox
    grant: Grant
    time_slice: TenantTimeSlice
    rate_limit: RateLimit | None
    """None for HTTP, where a request counts once, however many commands it takes."""
    is_http: bool = False


class InFlight:
    """Counts the commands that have been passed to their sessions and have not taken effect yet."""

    def __init__(self) -> None:
        self.commands = self.reads = self.size = 0
        self.changed = asyncio.Event()
        self.arriving: Reservation | None = None
        """The memory of the frame that is being dispatched. If the frame is counted, it is kept for as long."""
        self._reservations: list[Reservation] = []

    def count(self, sign: int, size: int, is_read: bool) -> None:
        self.commands += sign
        self.reads += sign * is_read
        self.size += sign * size
        self.changed.set()
        if size <= _SMALL_BYTES:
            return
        if sign > 0 and self.arriving is not None and self.arriving.size == size:
            self._reservations.append(self.arriving)
            self.arriving = None
        elif sign < 0 and (done := next((each for each in self._reservations if each.size == size), None)):
            self._reservations.remove(done)
            done.release()

    def end_dispatch(self) -> None:
        if self.arriving is not None:
            self.arriving.release()
            self.arriving = None

    def release_all(self) -> None:
        self.end_dispatch()
        while self._reservations:
            self._reservations.pop().release()

    async def next_change(self) -> None:
        self.changed.clear()
        await self.changed.wait()

    async def drain(self) -> None:
        while self.commands:
            await self.next_change()


class Connection:
    def __init__(self, peer: Peer, registry: Registry) -> None:
        self._source, self._time_slice, self._rate_limit = peer.source, peer.time_slice, peer.rate_limit
        self._settings = registry.services.settings
        self.registry = registry
        self.outbox = peer.outbox
        grant = peer.grant
        self.client = Client(new_id("conn"), grant.tenant, grant.role, self.outbox, grant.user, is_http=peer.is_http)
        self.client.grant = grant
        if grant.user is not None:
            self.outbox.filter = partial(visibility.event, grant.user)
        self.unanswered = 0
        self.last_replay: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self.spawn = self._tasks.spawn
        self.in_flight = InFlight()
        self._is_dispatching = False

    async def serve(self, frame_log: FrameLog | None) -> None:
        connection_id = self.client.connection_id
        log.debug("connection opened", connection_id=connection_id, tenant=self.client.tenant, role=self.client.role)
        if frame_log is not None:
            self.outbox.on_write = partial(frame_log.record, connection_id, "out")
        reading_tenant.set(self.client.tenant)
        self.client.wait_for_commands = lambda _: self.wait_for_unread_frames()
        self.registry.services.executors.connect(self.client)
        if not self.client.is_http:
            self._send_hello()
        try:
            while True:
                await self._wait_for_capacity()
                if (data := await self._source.next_frame()) is None:
                    break
                self._is_dispatching = True
                if frame_log is not None:
                    has_hooks = self.client.tenant in self.registry.services.hooks.tenants
                    frame_log.record(connection_id, "in", [data], has_hooks=has_hooks)
                if self._time_slice.is_throttled:
                    await self._time_slice.wait(len(data))
                if len(data) > _SMALL_BYTES:
                    await self._reserve_memory(len(data))
                if self._source.is_disconnected:
                    break
                await self._time_slice.charged(self._on_frame(data))
                del data  # It may be large, and the next frame may be long in coming.
                self.in_flight.end_dispatch()
                self._is_dispatching = False
        finally:
            self.client.wait_for_commands = None
            log.debug("connection closed", connection_id=connection_id)
            self.outbox.close()
            try:
                await self._finish()
            finally:
                self.in_flight.release_all()

    async def wait_for_unread_frames(self) -> None:
        """A client may send faster than it is read, and must not delay timeouts forever. So this wait has a limit."""
        deadline, idle_polls = time.monotonic() + self._settings.reconnect_seconds, 0
        # After one poll, the socket may only just have resumed reading.
        while idle_polls < 2 and self.client.connected and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            idle_polls = 0 if self._is_dispatching or self._source.has_unread_frames else idle_polls + 1

    async def _reserve_memory(self, size: int) -> None:
        if size > LARGE_BYTES or self.in_flight.size > _MAX_UNRESERVED_BYTES:
            self.in_flight.arriving = self.registry.services.memory.running.reserve(self.client.tenant, size)
            await self.in_flight.arriving.granted
            self._source.release_frame()

    async def _finish(self) -> None:
        self.registry.disconnect(self.client)
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _send_hello(self) -> None:
        hello = {
            "connection_id": self.client.connection_id,
            "server_version": __version__,
            "commands": list(USER_COMMANDS if self.client.user else COMMANDS),
            "protocol_version": PROTOCOL_VERSION,
            "limits": self._settings.limits(),
            "tenant": "" if self.client.user else self.client.tenant,
            "role": self.client.role,
        }
        self.outbox.push_paced(response("hello", True, hello))

    async def _wait_for_capacity(self) -> None:
        in_flight = self.in_flight
        while (
            in_flight.commands >= _MAX_COMMANDS_IN_FLIGHT
            or in_flight.reads >= _MAX_READS_IN_FLIGHT
            or in_flight.size > self._settings.max_frame_bytes
        ):
            await in_flight.next_change()
        if not self.outbox.has_room:
            await self.outbox.room()

    async def _on_frame(self, data: bytes) -> None:
        request = Request(self, data)
        try:
            params = self._parse(request, data)
            if self.in_flight.arriving is not None and not isinstance(params, HookResult):
                await self.registry.services.memory.admit_frame(self.in_flight.arriving)
            await dispatch.route(request, params, self._session_of_held_call)
            if request.needs_session_lock:
                self._start_for_session(request, params)
            elif isinstance(params, HookResult):
                await self._answer_hook(request, params)
            else:
                await self._run_for_tenant(request, params)
        except Exception as error:
            request.fail(error)

    def _parse(self, request: Request, data: bytes) -> Params:
        try:
            frame = frames.decode(data)
        except KernelError as error:
            request.request_id = frames.id_of_undecoded(data, error)
            raise
        request.request_id = frames.request_id_of(frame)
        # The kernel asked for a hook's result, and a refusal would fail a run.
        if self._rate_limit is not None and (frame.get("command") != "hook.result" or self.client.user):
            self._rate_limit.check()
        frames.check_depth(frame, data, self._settings.max_json_depth)
        command = validation.command_of(frame)
        self._check_unanswered(command)
        return dispatch.parse(request, command, frame)

    def _check_unanswered(self, command: Command) -> None:
        # Answers to calls and hooks, and commands that change a run, never wait. The unanswered ones may wait for them.
        is_answer = command.scope == "call" or command.name == "hook.result"
        if is_answer or (command.scope == "run" and command.role != "observer"):
            return
        limit = self._settings.max_unanswered_commands
        if self.unanswered > (limit := min(limit, _MAX_UNANSWERED_OF_USER) if self.client.user else limit):
            message = f"This connection has {limit} unanswered commands; wait for some, or send with wait: false."
            raise KernelError("overloaded", message, retryable=True)

    def _session_of_held_call(self, call_id: str) -> str | None:
        return self.registry.services.executors.session_holding(self.client.tenant, call_id)

    def _start_for_session(self, request: Request, params: Params) -> None:
        size, is_read = len(request.data), request.command.role == "observer"
        self.in_flight.count(1, size, is_read)
        self.spawn(self._run_for_session(request, params, size, is_read))

    async def _run_for_session(self, request: Request, params: Params, size: int, is_read: bool) -> None:
        try:
            await dispatch.run(request, params, lambda *args: self._time_slice.charged(dispatch.handle(*args)))
        finally:
            self.in_flight.count(-1, size, is_read)

    async def _answer_hook(self, request: Request, params: HookResult) -> None:
        await dispatch.run(request, params)

    async def _run_for_tenant(self, request: Request, params: Params) -> None:
        """A tenant-wide command may affect any session, so it runs after all earlier commands and before later ones."""
        await self.in_flight.drain()
        await dispatch.run(request, params)
