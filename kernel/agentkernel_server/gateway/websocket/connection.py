"""One client's commands, from the socket to their handlers, in the order that the protocol promises."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial
from typing import get_args

import structlog
from websockets.exceptions import ConnectionClosed

from agentkernel_protocol.base import Params, Role
from agentkernel_protocol.commands import COMMANDS, Command
from agentkernel_protocol.frames import PROTOCOL_VERSION
from agentkernel_server import __version__
from agentkernel_server.commands import validation
from agentkernel_server.commands.handlers import handle
from agentkernel_server.commands.request import Request, response
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.fairness import TenantTimeSlice
from agentkernel_server.gateway.websocket import frames
from agentkernel_server.gateway.websocket.frame_log import FrameLog
from agentkernel_server.gateway.websocket.outbox import Outbox
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.sessions.registry import Registry
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.tasks import Tasks

log = structlog.get_logger()

_RANK = {role: rank for rank, role in enumerate(get_args(Role))}
_MAX_CHANGES_IN_HAND = 256
# A read's response may be as large as a frame, and is made before the outbox can object.
_MAX_READS_IN_HAND = 8
_MAX_ITEMS = 100_000


class Connection:
    def __init__(self, socket: Socket, registry: Registry, tenant: str, role: Role, share: TenantTimeSlice) -> None:
        self._share = share
        self._socket = socket
        self._settings = registry.services.settings
        self.registry = registry
        self.outbox = Outbox(socket, self._settings.max_outbox_bytes)
        self.peer = Client(new_id("conn"), tenant, role, self.outbox)
        self.unanswered = 0
        self.last_replay: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self.spawn = self._tasks.spawn
        self._in_hand = self._reads_in_hand = self._bytes_in_hand = 0
        """The commands that have been passed to their sessions and have not taken effect yet."""
        self._progress = asyncio.Event()
        self._allowance = float(self._settings.max_commands_per_second)
        self._allowance_time = time.monotonic()

    async def serve(self, frame_log: FrameLog | None) -> None:
        connection_id = self.peer.connection_id
        log.debug("connection opened", connection_id=connection_id, tenant=self.peer.tenant, role=self.peer.role)
        if frame_log is not None:
            self.outbox.tap = partial(frame_log.record, connection_id, "out")
        reading_tenant.set(self.peer.tenant)
        self.registry.services.executors.connect(self.peer)
        self._greet()
        try:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    await self._ready_for_more()
                    data = await self._socket.recv(decode=False)
                    if frame_log is not None:
                        frame_log.record(connection_id, "in", [data])
                    if self._share.is_resting:
                        await self._share.turn(len(data))
                    if self._socket.is_dismissed:
                        break
                    await self._share.charged(self._take(data))
        finally:
            log.debug("connection closed", connection_id=connection_id, close_code=self._socket.close_code)
            self.outbox.close()
            await self._finish()

    async def _finish(self) -> None:
        self.registry.disconnect(self.peer)
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _greet(self) -> None:
        hello = {
            "connection_id": self.peer.connection_id,
            "server_version": __version__,
            "commands": list(COMMANDS),
            "protocol_version": PROTOCOL_VERSION,
            "limits": self._settings.limits(),
            "tenant": self.peer.tenant,
            "role": self.peer.role,
        }
        self.outbox.push_paced(response("hello", True, hello))

    async def _ready_for_more(self) -> None:
        while (
            self._in_hand >= _MAX_CHANGES_IN_HAND
            or self._reads_in_hand >= _MAX_READS_IN_HAND
            or self._bytes_in_hand > self._settings.max_frame_bytes
        ):
            await self._next_effect()
        if not self.outbox.has_room:
            await self.outbox.room()

    async def _next_effect(self) -> None:
        self._progress.clear()
        await self._progress.wait()

    async def _all_take_effect(self) -> None:
        while self._in_hand:
            await self._next_effect()

    async def _wait_for_earlier_commands(self, command: Command, params: Params) -> None:
        await self._all_take_effect()

    async def _take(self, data: bytes) -> None:
        request = Request(self, data)
        try:
            command, params = self._parse(request, data)
            await self._route(request, command, params)
        except Exception as error:
            request.fail(error)
            return
        if request.session_id and command.scope != "tenant":
            self._pass_to_session(request, command, params)
        else:
            # It may concern any session, so it comes after all earlier commands and before all later ones.
            await self._wait_for_earlier_commands(command, params)
            await self._handle_for_tenant(request, params)

    def _parse(self, request: Request, data: bytes) -> tuple[Command, Params]:
        try:
            frame = frames.decode(data)
        except KernelError as error:
            request.request_id = frames.id_of_undecoded(data, error)
            raise
        request.request_id = frames.request_id_of(frame)
        self._check_pace()
        frames.check_depth(frame, data, self._settings.max_json_depth)
        command = validation.command_of(frame)
        request.command_name = command.name
        self._check_unanswered(command)
        if _RANK[self.peer.role] < _RANK[command.role]:
            raise KernelError("forbidden", f"{command.name} needs the role {command.role}; use a token that has it.")
        request.session_id = validation.session_id_of(frame.get("session_id"))
        frames.check_breadth(frame, max(_MAX_ITEMS, self._settings.max_subscriptions))
        params, request.warnings = validation.params_of(command, frame)
        return command, params

    def _check_pace(self) -> None:
        rate, now = self._settings.max_commands_per_second, time.monotonic()
        self._allowance = min(self._allowance + (now - self._allowance_time) * rate, rate)
        self._allowance_time = now
        if self._allowance < 1:
            message = f"This connection is past max_commands_per_second ({rate}); slow down and send it again."
            raise KernelError("overloaded", message, retryable=True)
        self._allowance -= 1

    def _check_unanswered(self, command: Command) -> None:
        # These never wait, and may be just what the unanswered commands are waiting for.
        if command.scope == "call" or command.name in ("run.cancel", "run.resume"):
            return
        if self.unanswered > (limit := self._settings.max_unanswered_commands):
            message = f"This connection has {limit} unanswered commands; wait for some, or send with wait: false."
            raise KernelError("overloaded", message, retryable=True)

    async def _route(self, request: Request, command: Command, params: Params) -> None:
        """A command that names a run, a call or an approval belongs to that one's session."""
        services, tenant = self.registry.services, self.peer.tenant
        if command.scope == "call":
            call_id = params.__dict__["call_id"]
            held = self._session_of_held_call(call_id)
            request.session_id = held or await services.queries.session_of_call(tenant, call_id) or ""
        elif command.scope == "approval":
            request.session_id = (
                await services.queries.session_of_approval(tenant, params.__dict__["approval_id"]) or ""
            )
        elif command.scope == "run" and (run_id := params.__dict__["run_id"]):
            request.session_id = await services.queries.session_of_run(tenant, run_id) or request.session_id
        elif command.scope in ("session", "run") and not request.session_id:
            also = ", or payload.run_id" if command.scope == "run" else ""
            raise KernelError(
                "invalid_request", f"{command.name} needs a session_id beside its command{also}; add one."
            )

    def _session_of_held_call(self, call_id: str) -> str | None:
        return self.registry.services.executors.session_holding(self.peer.tenant, call_id)

    def _count_in_hand(self, sign: int, size: int, reads: bool) -> None:
        self._in_hand += sign
        self._reads_in_hand += sign * reads
        self._bytes_in_hand += sign * size
        self._progress.set()

    def _pass_to_session(self, request: Request, command: Command, params: Params) -> None:
        size, reads = len(request.data), command.role == "observer"
        self._count_in_hand(1, size, reads)
        took_effect = partial(self._count_in_hand, -1, size, reads)
        self.spawn(self._handle_locked(request, params, took_effect))

    async def _handle_locked(self, request: Request, params: Params, took_effect: Callable[[], None]) -> None:
        try:
            session = request.locked_session = self.registry.session(request.address)
            async with session.lock():
                await self._share.charged(handle(request, params))
        except Exception as error:
            request.fail(error)
        finally:
            took_effect()

    async def _handle_for_tenant(self, request: Request, params: Params) -> None:
        await handle(request, params)
