"""Lines between nodes, over Redis. A line delivers in order, or it breaks; nothing is ever sent again on it.

Each node dials each other one. The line carries its clients' commands there, and their frames back.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, Protocol

import msgspec
import structlog
from redis import RedisError
from redis.asyncio import Redis

from agentkernel_server.cluster.messages import HANG_UP, Parcel, ToHome, ToHost
from agentkernel_server.cluster.redis_pool import reconnect

log = structlog.get_logger()

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Parcel).decode
_INBOX_SECONDS = 60
_PARCELS_A_READ = 256
_RETRY_SECONDS = 0.25
# A snapshot that Redis restores may hold the lines of a node that has left, so the latest such nodes are remembered.
MAX_DEPARTED_NODES = 256


class End(Protocol):
    """A home's or a host's use of its lines."""

    def line_up(self, line: "Line") -> None: ...

    def line_broke(self, line: "Line") -> None: ...

    def receive(self, line: "Line", message: Any) -> None: ...


class Line:
    """One end of a line. What is sent in one turn of the loop travels together."""

    def __init__(self, node_id: str, number: int, to_host: bool, ready: Callable[["Line"], None]) -> None:
        self.node_id = node_id
        self.number = number
        self.to_host = to_host
        self.is_up = False
        self.is_broken = False
        self.outgoing: list[ToHost | ToHome] = []
        self.sent = self.received = 0
        self.heard = time.monotonic()
        self._ready = ready

    def send(self, message: ToHost | ToHome) -> None:
        if not self.is_broken:
            if not self.outgoing:
                self._ready(self)
            self.outgoing.append(message)

    def take(self) -> list[ToHost | ToHome]:
        messages, self.outgoing = self.outgoing, []
        return messages


class Mesh:
    home: End
    host: End

    def __init__(self, redis: Redis, node_id: str, silence_seconds: float, look_again: Callable[[], None]) -> None:
        self.node_id = node_id
        self.dialled: dict[str, Line] = {}
        """By node, this one among them."""
        self._redis = redis
        self._silence_seconds = silence_seconds
        self._look_again = look_again
        """Called when there is a sign that a node has come or gone."""
        self._answered: dict[str, Line] = {}
        self._numbers = itertools.count(1)
        self._latest: dict[str, int] = {}
        """The number of each node's last line, in the order in which they were answered."""
        self._due: dict[Line, None] = {}
        self._hang_ups: list[tuple[str, Parcel]] = []
        self._has_work = asyncio.Event()
        self._sending = asyncio.Lock()
        self.redis_works = True

    def connect_to_itself(self) -> None:
        """A node's own clients take the same path as any other's, less Redis."""

        def deliver(line: Line) -> None:
            end, far = (self.host, back) if line is there else (self.home, there)
            for message in line.take():
                end.receive(far, message)

        def soon(line: Line) -> None:
            asyncio.get_running_loop().call_soon(deliver, line)

        there, back = Line(self.node_id, 0, True, soon), Line(self.node_id, 0, False, soon)
        there.is_up = back.is_up = True
        self.dialled[self.node_id] = there

    def tend(self, others: set[str]) -> None:
        """Breaks the lines that have gone silent, dials again, and lets the others hear from this node."""
        now = time.monotonic()
        for line in self._remote_lines():
            patience = self._silence_seconds if line.is_up else self._silence_seconds / 3
            if line.node_id not in others or now - line.heard > patience:
                self._break(line)
            else:
                self._schedule(line)
        for node_id in others - self.dialled.keys():
            self.dialled[node_id] = Line(node_id, next(self._numbers), True, self._schedule)
            self._schedule(self.dialled[node_id])
        for node_id in [each for each in self._latest if each not in others][:-MAX_DEPARTED_NODES]:
            del self._latest[node_id]

    def out_of_touch(self, others: set[str]) -> set[str]:
        return others - {node_id for node_id, line in self.dialled.items() if line.is_up and node_id in self._answered}

    async def say_farewell(self) -> None:
        """So that the others need not wait for their next heartbeat to learn that this node has left."""
        for line in self._remote_lines():
            self._break(line)
        await self.flush()

    def _remote_lines(self) -> list[Line]:
        return [line for line in (*self.dialled.values(), *self._answered.values()) if line.node_id != self.node_id]

    def _schedule(self, line: Line) -> None:
        self._due[line] = None
        self._has_work.set()

    def _break(self, line: Line, *, hang_up: bool = True) -> None:
        if line.is_broken:
            return
        was_up, line.is_up, line.is_broken, line.outgoing = line.is_up, False, True, []
        del (self.dialled if line.to_host else self._answered)[line.node_id]
        if hang_up:
            self._hang_up(line.node_id, line.to_host, line.number)
        if was_up:
            log.debug("a line to another node broke", node_id=line.node_id)
            (self.home if line.to_host else self.host).line_broke(line)

    def _hang_up(self, node_id: str, to_host: bool, number: int) -> None:
        self._hang_ups.append((node_id, Parcel(self.node_id, to_host, number, HANG_UP, [])))
        self._has_work.set()

    async def send_for_ever(self) -> None:
        while True:
            await self._has_work.wait()
            await self.flush()

    async def flush(self) -> None:
        async with self._sending:
            self._has_work.clear()
            lines, self._due = [line for line in self._due if not line.is_broken], {}
            parcels, self._hang_ups = self._hang_ups, []
            for line in lines:
                parcels.append((line.node_id, Parcel(self.node_id, line.to_host, line.number, line.sent, line.take())))
                line.sent += 1
            try:
                await self._push(parcels)
            except RedisError as error:
                self._note_redis(error)
                for line in lines:
                    self._break(line, hang_up=False)

    async def _push(self, parcels: list[tuple[str, Parcel]]) -> None:
        async with self._redis.pipeline(transaction=False) as pipeline:
            for node_id, parcel in parcels:
                pipeline.rpush(_inbox(node_id), _encode(parcel))
                if not parcel.messages:
                    # Or a dead node's inbox would stay for ever.
                    pipeline.expire(_inbox(node_id), _INBOX_SECONDS)
            await pipeline.execute()

    async def receive_for_ever(self) -> None:
        # A list, not a channel: Redis drops a subscriber that is sent more than 32 MB, which one frame may be.
        command = ("BLMPOP", 1, 1, _inbox(self.node_id), "LEFT", "COUNT", _PARCELS_A_READ)
        while True:
            try:
                popped = await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
            except RedisError as error:
                self._note_redis(error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self._note_redis(None)
            for data in popped[1] if popped else ():
                self._receive(_decode(data))

    def _receive(self, parcel: Parcel) -> None:
        line = (self._answered if parcel.to_host else self.dialled).get(parcel.sender)
        # Numbers only rise, so a line that Redis brings back from a snapshot is not answered twice.
        if parcel.to_host and parcel.count == 0 and parcel.line > self._latest.get(parcel.sender, 0):
            if line is not None:
                self._break(line, hang_up=False)
            self._latest.pop(parcel.sender, None)
            self._latest[parcel.sender] = parcel.line
            line = self._answered[parcel.sender] = Line(parcel.sender, parcel.line, False, self._schedule)
            self._schedule(line)
            if parcel.sender not in self.dialled:
                self._look_again()
        if line is None or line.number != parcel.line:
            if parcel.count != HANG_UP:
                self._hang_up(parcel.sender, not parcel.to_host, parcel.line)
        elif parcel.count != line.received:
            self._break(line, hang_up=parcel.count != HANG_UP)
            self._look_again()
        else:
            self._deliver(line, parcel)

    def _deliver(self, line: Line, parcel: Parcel) -> None:
        end = self.host if parcel.to_host else self.home
        line.received, line.heard = line.received + 1, time.monotonic()
        if not line.is_up:
            line.is_up = True
            end.line_up(line)
        for message in parcel.messages:
            end.receive(line, message)

    def _note_redis(self, error: RedisError | None) -> None:
        if error is not None:
            reconnect(self._redis)
        if error is not None and self.redis_works:
            log.warning("cannot reach Redis; commands for sessions on other nodes wait", error=str(error))
        elif error is None and not self.redis_works:
            log.info("Redis is back")
        self.redis_works = error is None


def _inbox(node_id: str) -> str:
    return f"agentkernel:inbox:{node_id}"
