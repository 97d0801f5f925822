"""One client's dealings with one session, kept at its home so that they outlive the session's host."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import orjson

from agentkernel_server.cluster.links import Line
from agentkernel_server.cluster.messages import REPORTED, Attempt, ForwardCommand, Open, Standing, Tied
from agentkernel_server.errors import KernelError
from agentkernel_server.store.event_codec import requested_call_id
from agentkernel_server.store.rows import SessionRef

if TYPE_CHECKING:
    from agentkernel_server.cluster.edge.connection import EdgeConnection

_PATIENCE_SECONDS = 30
_MAX_PAUSE_SECONDS = 2


@dataclass(slots=True, eq=False)
class PendingCommand:
    """A command on its way to a host."""

    number: int
    frame: bytes
    reads: bool
    answered: Callable[[bytes], None]
    replay_from: int | None = None
    attempt: Attempt = "first"
    """How it would be sent next."""
    was_blocked: bool = False


class SessionRoute:
    """Only one command at a time is on its way to take effect, so after a break only one is in doubt."""

    def __init__(self, home: "EdgeConnection", session_id: str) -> None:
        self.session_id = session_id
        self.standing: Standing = {}
        self.cursor = 0
        """The last event that the client was sent, while it follows the session."""
        self.line: Line | None = None
        self.visit = 0
        self.blocked_since: float | None = None
        """Set while the session's host is known and cannot be reached."""
        self._home = home
        self._orders: deque[PendingCommand] = deque()
        self._is_head_sent = False
        self._done: dict[int, PendingCommand] = {}
        """Those that have taken effect and wait for their answers."""
        self._follows = self._is_open = False
        self._early: dict[int, bytes] = {}
        self._withheld: list[bytes] = []
        self._withholders = 0
        self._search: asyncio.Task[None] | None = None
        self._room_wait: asyncio.Task[None] | None = None
        self._misses = 0

    @property
    def only_reads(self) -> bool:
        return all(order.reads for order in self._orders)

    def submit(self, order: PendingCommand) -> None:
        self._orders.append(order)
        self._count(order, 1)
        if self.blocked_since is not None:
            self._refuse_excess()
        if self.line is None:
            self.find_host()
        self._send_next()

    def _count(self, order: PendingCommand, sign: int) -> None:
        self._home.count_order(self, order, sign)

    def _set_blocked(self, since: float | None) -> None:
        for order in self._orders:
            self._count(order, -1)
        self.blocked_since = since
        for order in self._orders:
            self._count(order, 1)

    def _refuse_excess(self) -> None:
        while self._orders and self._orders[-1].attempt == "first" and self._home.has_too_many_blocked:
            order = self._orders.pop()
            self._count(order, -1)
            order.answered(_failure(_too_many_blocked()))

    def _send_next(self) -> None:
        if self.line is None or not self._orders or self._is_head_sent:
            return
        order = self._orders[0]
        if order.was_blocked and order.reads and not self._home.outbox.has_room:
            # Blocked reads are not limited to a few, so their responses must go at the client's pace.
            self._room_wait = self._room_wait or self._home.spawn(self._send_when_there_is_room())
        else:
            self._is_head_sent = True
            self._send(self.line, order)

    async def _send_when_there_is_room(self) -> None:
        await self._home.outbox.room()
        self._room_wait = None
        self._send_next()

    def _send(self, line: Line, order: PendingCommand) -> None:
        line.send(
            ForwardCommand(self._home.client.connection_id, self.session_id, order.number, order.attempt, order.frame)
        )
        if order.attempt == "first":
            order.attempt = "in doubt"

    def took_effect(self, number: int) -> None:
        if self._orders and self._orders[0].number == number:
            order = self._done[number] = self._orders.popleft()
            order.attempt, self._is_head_sent = "done", False
            self._count(order, -1)
            self._send_next()

    def answer(self, number: int, outcome: bytes) -> None:
        self.took_effect(number)
        self._done.pop(number).answered(outcome)

    def tie(self, line: Line, change: Tied) -> None:
        if change.terms is None:
            self.standing.pop((change.tie, change.name), None)
        elif self.standing.get((change.tie, change.name)) != REPORTED:
            self.standing[change.tie, change.name] = change.terms
        if change.tie in ("subscription", "run"):
            self._follows = change.terms is not None or any(tie in ("subscription", "run") for tie, _ in self.standing)
        if change.current_seq is not None:
            self.cursor = change.current_seq
        elif change.tie == "subscription" and self._is_open and self._orders:
            self.cursor = self.cursor if (start := self._orders[0].replay_from) is None else start
        if self.line is None and self._search is None:
            # A call of a shared tool: its claim and its result will take this way.
            self.open_at(line)

    def note_result(self, call_id: str) -> None:
        if ("call", call_id) in self.standing:
            self.standing["call", call_id] = REPORTED

    def drop_subscription(self) -> None:
        """While there is no host to tell. The next host then replays nothing for the subscription."""
        self.standing.pop(("subscription", ""), None)
        self._follows = any(tie == "run" for tie, _ in self.standing)

    def event(self, line: Line, seq: int, frame: bytes, paced: bool) -> None:
        if (call_id := requested_call_id(frame)) and self.standing.get(("call", call_id)) == b"false":
            self.standing["call", call_id] = b"true"
        if self._follows and not paced and not (self._is_open and line is self.line):
            # A call from the new host, ahead of what the client has missed. It waits for its place.
            self._early[seq] = frame
            if line is not self.line:
                self.find_host()
            return
        self.cursor = seq
        self.emit(self._early.pop(seq, frame) if self._early else frame, paced)

    def opened(self) -> None:
        self._is_open, self._misses = True, 0
        early, self._early = self._early, {}
        for frame in early.values():
            self.emit(frame, False)

    def emit(self, frame: bytes, paced: bool) -> None:
        outbox = self._home.outbox
        if self._withholders:
            self._withheld.append(frame)
            outbox.charge(len(frame))
        elif paced:
            outbox.push_paced(frame)
        else:
            outbox.push(frame)

    def withhold(self) -> None:
        """Keeps live frames back until the response to a subscription of several sessions."""
        self._withholders += 1

    def release(self) -> None:
        self._withholders -= 1
        if not self._withholders:
            frames, self._withheld = self._withheld, []
            self._home.outbox.charge(-sum(map(len, frames)))
            for frame in frames:
                self._home.outbox.push(frame)

    def find_host(self) -> None:
        """When there is none, or the last one is gone."""
        self.line, self._is_open, self._is_head_sent = None, False, False
        if self._search is None and self._is_needed():
            self._search = asyncio.create_task(self._find_host())

    def end(self) -> None:
        if self._search is not None:
            self._search.cancel()

    def _is_needed(self) -> bool:
        if self._orders or self._done or self.standing:
            return True
        self._home.forget(self)
        return False

    async def _find_host(self) -> None:
        homes, tree = self._home.homes, SessionRef(self._home.client.tenant, self.session_id).tree
        began = time.monotonic()
        while self._is_needed():
            if self._misses:
                await homes.next_change(min(0.01 * 2 ** min(self._misses, 10), _MAX_PAUSE_SECONDS))
            self._misses += 1
            try:
                line = homes.mesh.dialled.get(await homes.membership.owner(tree))
            except KernelError as error:
                if self._orders and self._orders[0].attempt == "first":
                    self._fail_orders(error)
            else:
                if line is not None and line.is_up:
                    self.open_at(line)
                    break
                if self.blocked_since is None:
                    self._set_blocked(time.monotonic())
                    self._refuse_excess()
            if time.monotonic() - began > _PATIENCE_SECONDS:
                self.give_up()
                began = time.monotonic()
        self._search = None

    def open_at(self, line: Line) -> None:
        if self.blocked_since is not None:
            self._set_blocked(None)
        self.line, self.visit = line, next(self._home.numbers)
        line.send(Open(self._home.client, self.session_id, self.visit, self.cursor, dict(self.standing)))
        for order in self._done.values():
            self._send(line, order)
        self._send_next()

    def give_up(self) -> None:
        """Fails the commands that wait for a host."""
        self._fail_orders(_out_of_reach())

    def _fail_orders(self, error: KernelError) -> None:
        outcome = _failure(error)
        while self._orders:
            self.answer(self._orders[0].number, outcome)


def _failure(error: KernelError) -> bytes:
    return orjson.dumps({"success": False, "payload": error.payload()})[1:]


def _out_of_reach() -> KernelError:
    return KernelError(
        "overloaded",
        "The node that has this session could not be reached, and the command may or may not have taken effect; "
        "check Redis and Postgres, and send it again under the same idempotency_key.",
        retryable=True,
    )


def _too_many_blocked() -> KernelError:
    return KernelError(
        "overloaded",
        "The node that has this session cannot be reached, and too many of this connection's commands already wait "
        "for other nodes; check Redis, and send it again.",
        retryable=True,
    )
