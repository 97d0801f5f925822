"""A client's connection to a node of a cluster. What concerns one session is passed on to that session's host."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agentkernel_protocol.base import Params, Role
from agentkernel_protocol.commands import Command
from agentkernel_protocol.sessions import Fork
from agentkernel_protocol.streams import Subscribe, Unsubscribe
from agentkernel_protocol.tools import CallResult
from agentkernel_server.cluster import frames
from agentkernel_server.cluster.edge import subscriptions
from agentkernel_server.cluster.edge.route import PendingCommand, SessionRoute
from agentkernel_server.cluster.links import Line
from agentkernel_server.cluster.messages import (
    ClientIdentity,
    Done,
    Frames,
    Leave,
    Moved,
    Opened,
    Overflowed,
    Room,
    SharedToolChanged,
    Tied,
)
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.gateway.fairness import TenantTimeSlice
from agentkernel_server.gateway.websocket.connection import Connection
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.runtime.sessions.registry import Registry
from agentkernel_server.util.tasks import wait_at_most

if TYPE_CHECKING:
    from agentkernel_server.cluster.edge.server import EdgeServer

_LAST_COMMANDS_SECONDS = 60
# How long a blocked lane may hold up a command that must come after all earlier ones.
_MAX_BLOCKING_SECONDS = 1
MAX_BLOCKED_COMMANDS = 1000


class EdgeConnection(Connection):
    def __init__(
        self, homes: "EdgeServer", socket: Socket, registry: Registry, tenant: str, role: Role, share: TenantTimeSlice
    ) -> None:
        super().__init__(socket, registry, tenant, role, share)
        self.homes = homes
        self.client = ClientIdentity(self.peer.connection_id, tenant, role)
        self.numbers = itertools.count(1)
        self.lanes: dict[str, SessionRoute] = {}
        """The one for no session always leads to this node, and its standing is the client's shared tools."""
        self._lanes_of_orders: dict[int, SessionRoute] = {}
        self._sessions_of_calls: dict[str, str] = {}
        self._unconfirmed: dict[Line, int] = {}
        """Paced bytes whose senders have not been told that there is room."""
        self._blocked: Counter[SessionRoute] = Counter()
        """How many commands wait in each lane whose host cannot be reached."""
        self._blocked_commands = self._blocked_bytes = 0
        self.outbox.on_close = partial(self._leave, for_good=False)
        homes.by_connection[self.client.connection_id] = self

    def lane(self, session_id: str) -> SessionRoute:
        if (lane := self.lanes.get(session_id)) is None:
            lane = self.lanes[session_id] = SessionRoute(self, session_id)
            if not session_id:
                lane.open_at(self.homes.mesh.dialled[self.homes.mesh.node_id])
        return lane

    def forget(self, lane: SessionRoute) -> None:
        if self.lanes.get(lane.session_id) is lane:
            del self.lanes[lane.session_id]

    def submit(
        self,
        lane: SessionRoute,
        frame: bytes,
        answered: Callable[[bytes], None],
        *,
        reads: bool,
        replay_from: int | None = None,
    ) -> None:
        number = next(self.numbers)
        self._lanes_of_orders[number] = lane

        def finish(outcome: bytes) -> None:
            del self._lanes_of_orders[number]
            answered(outcome)

        lane.submit(PendingCommand(number, frame, reads, finish, replay_from))

    def count_order(self, lane: SessionRoute, order: PendingCommand, sign: int) -> None:
        """A blocked lane's commands have limits of their own, so that the connection is still read for other lanes."""
        if lane.blocked_since is None:
            self._count_in_hand(sign, len(order.frame), order.reads)
            return
        order.was_blocked = True
        self._blocked_commands += sign
        self._blocked_bytes += sign * len(order.frame)
        self._blocked[lane] += sign
        if not self._blocked[lane]:
            del self._blocked[lane]
        self._progress.set()

    @property
    def has_too_many_blocked(self) -> bool:
        return (
            self._blocked_commands > min(MAX_BLOCKED_COMMANDS, self._settings.max_unanswered_commands // 2)
            or self._blocked_bytes > self._settings.max_frame_bytes
        )

    async def until_done_or_blocked(self, lane: SessionRoute, outcome: asyncio.Future[bytes]) -> None:
        outcome.add_done_callback(lambda _: self._progress.set())
        while not outcome.done() and lane.blocked_since is None:
            await self._next_effect()

    async def _wait_for_earlier_commands(self, command: Command, params: Params) -> None:
        if isinstance(params, Subscribe | Unsubscribe):
            # These go down the lanes of their sessions, behind whatever is blocked there.
            await self._all_take_effect()
        elif isinstance(params, Fork):
            names = params.source_session_id, params.new_session_id
            await self._finish_or_fail_orders(lambda lane: lane.session_id in names)
        else:
            await self._finish_or_fail_orders(lambda lane: not (command.role == "observer" and lane.only_reads))

    async def _finish_or_fail_orders(self, must_come_first: Callable[[SessionRoute], bool]) -> None:
        """Blocked commands fail early: to pass them would break the order, and to wait would stop every session."""
        while True:
            await self._all_take_effect()
            if (lane := next(filter(must_come_first, self._blocked), None)) is None:
                return
            assert lane.blocked_since is not None
            if (seconds := lane.blocked_since + _MAX_BLOCKING_SECONDS - time.monotonic()) > 0:
                await wait_at_most(seconds, self._next_effect())
            else:
                lane.give_up()

    def _session_of_held_call(self, call_id: str) -> str | None:
        return self._sessions_of_calls.get(call_id)

    def _pass_to_session(self, request: Request, command: Command, params: Params) -> None:
        lane = self.lane(request.session_id)
        if isinstance(params, CallResult):
            lane.note_result(params.call_id)
        self.submit(lane, request.data, partial(self._answer, request, lane), reads=command.role == "observer")
        request.data = b""

    async def _handle_for_tenant(self, request: Request, params: Params) -> None:
        """Most of these need only the database."""
        try:
            if isinstance(params, Subscribe):
                await subscriptions.subscribe(self, request, params)
            elif isinstance(params, Unsubscribe):
                await subscriptions.unsubscribe(self, request, params)
            elif isinstance(params, Fork):
                lane = self.lane(session_id_of(params.source_session_id, "source_session_id"))
                forked = self.outcome(lane, request.data)
                await self._finish_or_fail_orders(lambda each: each is lane)
                self._answer(request, lane, await forked)
            elif request.command_name in ("tool.register", "tool.unregister", "system_prompt.set"):
                outcome = await self.outcome(self.lane(""), request.data)
                await self.homes.sync(reload_prompts=request.command_name == "system_prompt.set")
                self._answer(request, self.lane(""), outcome)
            else:
                await super()._handle_for_tenant(request, params)
        except Exception as error:
            request.fail(error)

    def outcome(self, lane: SessionRoute, frame: bytes) -> asyncio.Future[bytes]:
        outcome: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.submit(lane, frame, lambda answer: None if outcome.done() else outcome.set_result(answer), reads=False)
        return outcome

    def _answer(self, request: Request, lane: SessionRoute, outcome: bytes) -> None:
        is_silent = request.command_name == "tool.execute.result" and request.request_id == ""
        if request.finish() and not (is_silent and frames.is_success(outcome)):
            lane.emit(frames.joined_response(request.request_id, outcome), paced=True)

    def receive(self, line: Line, message: Frames | Tied | Opened | Done | Moved | Overflowed) -> None:
        if isinstance(message, Frames):
            self._take_frames(line, message)
        elif isinstance(message, Tied):
            self._tie(line, message)
        elif isinstance(message, Done):
            if (lane := self._lanes_of_orders.get(message.number)) and lane.line is line:
                lane.took_effect(message.number)
        elif isinstance(message, Overflowed):
            self.outbox.overflow()
        elif (lane := self.lanes.get(message.session_id)) and lane.line is line and lane.visit == message.visit:
            lane.opened() if isinstance(message, Opened) else lane.find_host()

    def _take_frames(self, line: Line, message: Frames) -> None:
        for frame in message.frames:
            if (head := frames.event_head(frame)) is None:
                number, outcome = frames.split_response(frame)
                if lane := self._lanes_of_orders.get(number):
                    lane.answer(number, outcome)
            elif lane := self.lanes.get(head.session_id):
                lane.event(line, head.seq, frame, message.paced)
            else:
                self.outbox.push(frame)
        if message.paced:
            if line not in self._unconfirmed:
                self.spawn(self._confirm_room(line))
            self._unconfirmed[line] = self._unconfirmed.get(line, 0) + sum(map(len, message.frames))

    async def _confirm_room(self, line: Line) -> None:
        await self.outbox.room()
        line.send(Room(self.client.connection_id, self._unconfirmed.pop(line), self.outbox.unread_bytes))

    def _tie(self, line: Line, change: Tied) -> None:
        self.lane(change.session_id).tie(line, change)
        if change.tie == "call" and change.terms is None:
            self._sessions_of_calls.pop(change.name, None)
        elif change.tie == "call":
            self._sessions_of_calls[change.name] = change.session_id
        elif not change.session_id:
            for other in self.homes.remote_lines():
                other.send(SharedToolChanged(self.client, change.name, change.terms))

    def line_up(self, line: Line) -> None:
        for (_, name), terms in self.lanes[""].standing.items() if "" in self.lanes else ():
            line.send(SharedToolChanged(self.client, name, terms))

    def line_broke(self, line: Line) -> None:
        for lane in list(self.lanes.values()):
            if lane.line is line:
                lane.find_host()

    async def _finish(self) -> None:
        """As on a single node, the commands that were read before the socket closed still take effect."""
        await wait_at_most(_LAST_COMMANDS_SECONDS, self._all_orders_end())
        self._leave(for_good=True)
        del self.homes.by_connection[self.client.connection_id]
        for lane in self.lanes.values():
            lane.end()
        await super()._finish()

    async def _all_orders_end(self) -> None:
        while self._in_hand or self._blocked:
            await self._next_effect()

    def _leave(self, *, for_good: bool) -> None:
        for line in self.homes.mesh.dialled.values():
            line.send(Leave(self.client.connection_id, for_good))
