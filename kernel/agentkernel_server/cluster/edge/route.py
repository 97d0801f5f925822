"""Routes a client's commands to the owners of their sessions, and keeps the state that must survive a failover."""

import asyncio
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

import orjson
from msgspec import Raw

from agentkernel_server.cluster import messages
from agentkernel_server.cluster.edge.server import EdgeServer
from agentkernel_server.cluster.frames import Response
from agentkernel_server.cluster.links import Link
from agentkernel_server.commands.request import Request, response
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.connection import Connection
from agentkernel_server.store.event_codec import requested_call_id
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.tasks import wait_at_most

MAX_BLOCKED_COMMANDS = 1000
_OWNER_TIMEOUT_SECONDS = 30
_MAX_BACKOFF_SECONDS = 2
# How long a blocked route may delay a command that must run after all earlier commands.
_MAX_BLOCKING_SECONDS = 1
_UNREACHABLE = (
    "The node that has this session could not be reached, and the command may or may not have taken effect; "
    "check Redis and Postgres, and send it again under the same idempotency_key."
)
_TOO_MANY_BLOCKED = (
    "The node that has this session cannot be reached, and too many of this connection's commands already wait "
    "for other nodes; check Redis, and send it again."
)


@dataclass(slots=True, eq=False)
class PendingCommand:
    number: int
    frame: bytes
    is_read: bool
    on_response: Callable[[Response], None]
    replay_from: int | None
    attempt: messages.Attempt = "first"
    """The label for the next time that the command is sent."""
    was_blocked: bool = False


class RouteTable:
    """One client's routes. The route with an empty session id is local, and holds its shared tools and hooks."""

    def __init__(self, edge: EdgeServer, connection: Connection) -> None:
        self.edge, self.connection, self.outbox = edge, connection, connection.outbox
        client = connection.client
        self.identity = messages.ClientIdentity(
            client.connection_id, client.tenant, client.role, client.user, client.is_http, answers_sync=True
        )
        self.numbers = itertools.count(1)
        self.by_session: dict[str, SessionRoute] = {}
        self.by_command: dict[int, SessionRoute] = {}
        self.blocked: Counter[SessionRoute] = Counter()
        """The number of commands that wait on each route whose owner cannot be reached."""
        self._blocked_commands = self._blocked_bytes = 0

    def route(self, session_id: str) -> "SessionRoute":
        if (route := self.by_session.get(session_id)) is None:
            route = self.by_session[session_id] = SessionRoute(self, session_id)
            if not session_id:
                route.attach(self.edge.mesh.outbound[self.edge.mesh.node_id])
        return route

    def count(self, route: "SessionRoute", command: PendingCommand, sign: int) -> None:
        """Blocked commands have separate limits, so that the socket is still read for other sessions."""
        if route.blocked_since is None:
            self.connection.in_flight.count(sign, len(command.frame), command.is_read)
            return
        command.was_blocked = True
        self._blocked_commands += sign
        self._blocked_bytes += sign * len(command.frame)
        self.blocked[route] += sign
        if not self.blocked[route]:
            del self.blocked[route]
        self.connection.in_flight.changed.set()

    @property
    def has_too_many_blocked(self) -> bool:
        settings = self.connection.registry.services.settings
        max_commands = min(MAX_BLOCKED_COMMANDS, settings.max_unanswered_commands // 2)
        return self._blocked_commands > max_commands or self._blocked_bytes > settings.max_frame_bytes

    async def drain(self, must_finish: Callable[["SessionRoute"], bool]) -> None:
        """Waits for the commands in flight, and soon fails the blocked commands of the routes that `must_finish`.

        Overtaking those commands would break the order, and waiting for them would stall all the client's sessions.
        """
        while True:
            await self.connection.in_flight.drain()
            if (route := next(filter(must_finish, self.blocked), None)) is None:
                return
            assert route.blocked_since is not None
            if (seconds := route.blocked_since + _MAX_BLOCKING_SECONDS - time.monotonic()) > 0:
                await wait_at_most(seconds, self.connection.in_flight.next_change())
            else:
                route.fail_queued(_overloaded(_UNREACHABLE))


class SessionRoute:
    """Forwards one command at a time to a session. If the link drops, at most one command has an unknown outcome."""

    def __init__(self, table: RouteTable, session_id: str) -> None:
        self.session_id = session_id
        self.registrations: messages.Registrations = {}
        self.cursor = 0
        """The last event that was sent to the client, while the client follows the session."""
        self.link: Link | None = None
        self.attachment_id = 0
        self.blocked_since: float | None = None
        """Set while the session's owner is known but cannot be reached."""
        self._table = table
        self._queue: deque[PendingCommand] = deque()
        self._applied: dict[int, PendingCommand] = {}
        """Commands that have taken effect or wait for a hook, and have no response yet."""
        self._is_head_sent = self._follows = self._is_attached = False
        self._early_events: dict[int, bytes] = {}
        self._held_frames: list[bytes] = []
        self._holds = self._lookup_attempts = 0
        self._lookup: asyncio.Task[None] | None = None
        self._room_wait: asyncio.Task[None] | None = None

    @property
    def only_reads(self) -> bool:
        return all(command.is_read for command in self._queue)

    def submit(
        self, frame: bytes, on_response: Callable[[Response], None], *, is_read: bool, replay_from: int | None = None
    ) -> None:
        command = PendingCommand(next(self._table.numbers), frame, is_read, on_response, replay_from)
        self._table.by_command[command.number] = self
        self._queue.append(command)
        self._table.count(self, command, 1)
        if self.blocked_since is not None:
            self._reject_excess()
        if self.link is None:
            self.find_owner()
        self._send_next()

    def call(self, frame: bytes) -> asyncio.Future[Response]:
        future: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        self.submit(frame, lambda reply: None if future.done() else future.set_result(reply), is_read=False)
        return future

    async def wait_for_queued(self) -> None:
        """Waits for the commands that are in the queue now, and not for later ones."""
        last = self._queue[-1].number if self._queue else 0
        while self._queue and self._queue[0].number <= last:
            await self._table.connection.in_flight.next_change()

    def respond(self, request: Request, reply: Response) -> None:
        """Passes the owner's response to the client. A tool result that has no request id gets only errors."""
        is_silent = request.command_name == "tool.execute.result" and request.request_id == "" and reply.success
        if request.finish() and not is_silent:
            self._emit(response(request.request_id, reply.success, orjson.Fragment(bytes(reply.payload))), paced=True)

    def _set_blocked(self, since: float | None) -> None:
        for command in self._queue:
            self._table.count(self, command, -1)
        self.blocked_since = since
        for command in self._queue:
            self._table.count(self, command, 1)

    def _reject_excess(self) -> None:
        while self._queue and self._queue[-1].attempt == "first" and self._table.has_too_many_blocked:
            command = self._queue.pop()
            self._table.count(self, command, -1)
            del self._table.by_command[command.number]
            command.on_response(_failure(command, _overloaded(_TOO_MANY_BLOCKED)))

    def _send_next(self) -> None:
        if self.link is None or not self._queue or self._is_head_sent:
            return
        command = self._queue[0]
        if command.was_blocked and command.is_read and not self._table.outbox.has_room:
            # Many reads can pile up while the route is blocked, so send them only as fast as the client reads.
            self._room_wait = self._room_wait or self._table.connection.spawn(self._send_when_there_is_room())
        else:
            self._is_head_sent = True
            self._send(self.link, command)

    async def _send_when_there_is_room(self) -> None:
        await self._table.outbox.room()
        self._room_wait = None
        self._send_next()

    def _send(self, link: Link, command: PendingCommand) -> None:
        client_id = self._table.identity.connection_id
        link.send(messages.ForwardCommand(client_id, self.session_id, command.number, command.attempt, command.frame))
        if command.attempt == "first":
            command.attempt = "in doubt"

    def on_applied(self, number: int, *, has_effect: bool = True) -> None:
        if self._queue and self._queue[0].number == number:
            command = self._applied[number] = self._queue.popleft()
            self._is_head_sent = False
            self._table.count(self, command, -1)
            self._send_next()
        if has_effect and number in self._applied:
            self._applied[number].attempt = "done"

    def on_response(self, reply: Response) -> None:
        self.on_applied(reply.request_id)
        del self._table.by_command[reply.request_id]
        self._applied.pop(reply.request_id).on_response(reply)

    def on_registration(self, link: Link, change: messages.RegistrationChanged) -> None:
        if change.value is None:
            self.registrations.pop((change.kind, change.name), None)
        elif self.registrations.get((change.kind, change.name)) != messages.RESULT_SENT:
            self.registrations[change.kind, change.name] = change.value
        if change.kind in ("subscription", "run"):
            kinds = (kind for kind, _ in self.registrations)
            self._follows = change.value is not None or any(kind in ("subscription", "run") for kind in kinds)
        if change.current_seq is not None:
            self.cursor = change.current_seq
        elif change.kind == "subscription" and self._is_attached and self._queue:
            self.cursor = self.cursor if (start := self._queue[0].replay_from) is None else start
        if self.link is None and self._lookup is None:
            # The owner has sent a call of a shared tool. The client's claim and result will use this route.
            self.attach(link)

    def note_result_sent(self, call_id: str) -> None:
        if ("call", call_id) in self.registrations:
            self.registrations["call", call_id] = messages.RESULT_SENT

    def drop_subscription(self) -> None:
        """Unsubscribes while no owner can be reached, so that the next owner replays nothing for the subscription."""
        self.registrations.pop(("subscription", ""), None)
        self._follows = any(kind == "run" for kind, _ in self.registrations)

    def on_event(self, link: Link, seq: int, frame: bytes, paced: bool) -> None:
        if (call_id := requested_call_id(frame)) and self.registrations.get(("call", call_id)) == b"false":
            self.registrations["call", call_id] = b"true"
        if self._follows and not paced and not (self._is_attached and link is self.link):
            # A tool call from the new owner has overtaken the replay of missed events. Keep it until its place comes.
            self._early_events[seq] = frame
            if link is not self.link:
                self.find_owner()
            return
        self.cursor = seq
        self._emit(self._early_events.pop(seq, frame) if self._early_events else frame, paced)

    def on_attached(self) -> None:
        self._is_attached, self._lookup_attempts = True, 0
        early, self._early_events = self._early_events, {}
        for frame in early.values():
            self._emit(frame, False)

    def _emit(self, frame: bytes, paced: bool) -> None:
        if self._holds:
            self._held_frames.append(frame)
            self._table.outbox.charge(len(frame))
        else:
            self._table.outbox.push(frame, not paced)

    def hold(self) -> None:
        """Keeps frames back until `release`, so that they follow the response to a subscription to several sessions."""
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            frames, self._held_frames = self._held_frames, []
            self._table.outbox.charge(-sum(map(len, frames)))
            for frame in frames:
                self._table.outbox.push(frame)

    def find_owner(self) -> None:
        """Forgets the current owner, if any, and starts to look for the next."""
        self.link, self._is_attached, self._is_head_sent = None, False, False
        if self._lookup is None and self._keep_if_in_use():
            self._lookup = asyncio.create_task(self._look_up_owner())

    def close(self) -> None:
        if self._lookup is not None:
            self._lookup.cancel()

    def _keep_if_in_use(self) -> bool:
        """Returns whether the route is in use. An unused route is removed from the table."""
        is_in_use = bool(self._queue or self._applied or self.registrations)
        if not is_in_use and self._table.by_session.get(self.session_id) is self:
            del self._table.by_session[self.session_id]
        return is_in_use

    async def _look_up_owner(self) -> None:
        edge, tree = self._table.edge, SessionRef(self._table.identity.tenant, self.session_id).tree
        started = time.monotonic()
        while self._keep_if_in_use():
            if self._lookup_attempts:
                await edge.next_change(min(0.01 * 2 ** min(self._lookup_attempts, 10), _MAX_BACKOFF_SECONDS))
            self._lookup_attempts += 1
            try:
                link = edge.mesh.outbound.get(await edge.membership.owner(tree))
            except KernelError as error:
                if self._queue and self._queue[0].attempt == "first":
                    self.fail_queued(error)
            else:
                if link is not None and link.is_up:
                    self.attach(link)
                    break
                if self.blocked_since is None:
                    self._set_blocked(time.monotonic())
                    self._reject_excess()
            if time.monotonic() - started > _OWNER_TIMEOUT_SECONDS:
                self.fail_queued(_overloaded(_UNREACHABLE))
                started = time.monotonic()
        self._lookup = None

    def attach(self, link: Link) -> None:
        if self.blocked_since is not None:
            self._set_blocked(None)
        self.link, self.attachment_id = link, next(self._table.numbers)
        registrations = dict(self.registrations)
        link.send(
            messages.Attach(self._table.identity, self.session_id, self.attachment_id, self.cursor, registrations)
        )
        for command in self._applied.values():
            self._send(link, command)
        self._send_next()

    def fail_queued(self, error: KernelError) -> None:
        while self._queue:
            self.on_response(_failure(self._queue[0], error))


def _failure(command: PendingCommand, error: KernelError) -> Response:
    return Response(command.number, False, Raw(orjson.dumps(error.payload())))


def _overloaded(message: str) -> KernelError:
    return KernelError("overloaded", message, retryable=True)
