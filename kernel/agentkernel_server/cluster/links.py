"""Links between nodes, over Redis. A link delivers its messages in order or breaks. It never retransmits.

Each node opens a link to every other node. The link carries its clients' commands there, and their frames back.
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

from agentkernel_server.cluster.messages import CLOSE_LINK, Batch, ToEdge, ToOwner
from agentkernel_server.cluster.redis_direct import Command, DirectConnection
from agentkernel_server.cluster.redis_pool import reconnect

log = structlog.get_logger()

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode
_INBOX_SECONDS = 60
_BATCHES_PER_READ = 256
_RETRY_SECONDS = 0.25
# Redis may restore a snapshot that holds batches from a departed node, so recently departed nodes are remembered.
MAX_DEPARTED_NODES = 256


class LinkHandler(Protocol):
    def link_up(self, link: "Link") -> None: ...

    def link_down(self, link: "Link") -> None: ...

    def receive(self, link: "Link", message: Any) -> None: ...


class Link:
    """One end of a link. Messages that are sent in one iteration of the event loop travel in one batch."""

    def __init__(self, node_id: str, number: int, to_owner: bool, ready: Callable[["Link"], None]) -> None:
        self.node_id = node_id
        self.number = number
        self.to_owner = to_owner
        self.is_up = False
        self.is_broken = False
        self.outgoing: list[ToOwner | ToEdge] = []
        self.sent = self.received = 0
        self.last_heard = time.monotonic()
        self._ready = ready

    def send(self, message: ToOwner | ToEdge) -> None:
        if not self.is_broken:
            if not self.outgoing:
                self._ready(self)
            self.outgoing.append(message)

    def take(self) -> list[ToOwner | ToEdge]:
        messages, self.outgoing = self.outgoing, []
        return messages


class Mesh:
    edge: LinkHandler
    owner: LinkHandler

    def __init__(
        self, redis: Redis, node_id: str, silence_seconds: float, on_nodes_changed: Callable[[], None]
    ) -> None:
        self.node_id = node_id
        self.outbound: dict[str, Link] = {}
        """By node id, including the link from this node to itself."""
        self._redis = redis
        self._sender, self._receiver = DirectConnection(redis), DirectConnection(redis)
        self._silence_seconds = silence_seconds
        self._on_nodes_changed = on_nodes_changed
        """Called when there is a sign that a node has come or gone."""
        self._inbound: dict[str, Link] = {}
        self._numbers = itertools.count(1)
        self._last_link_numbers: dict[str, int] = {}
        """The number of each node's last inbound link, oldest first."""
        self._to_flush: dict[Link, None] = {}
        self._closes: list[tuple[str, Batch]] = []
        self._has_work = asyncio.Event()
        self._sending = asyncio.Lock()
        self.redis_works = True

    def connect_to_itself(self) -> None:
        """Lets this node's clients use the same code as remote clients, without Redis."""

        def deliver(link: Link) -> None:
            handler, other_end = (self.owner, inbound) if link is outbound else (self.edge, outbound)
            for message in link.take():
                handler.receive(other_end, message)

        def soon(link: Link) -> None:
            asyncio.get_running_loop().call_soon(deliver, link)

        outbound, inbound = Link(self.node_id, 0, True, soon), Link(self.node_id, 0, False, soon)
        outbound.is_up = inbound.is_up = True
        self.outbound[self.node_id] = outbound

    def check_links(self, others: set[str]) -> None:
        """Breaks silent links, opens missing ones, and sends a keepalive on the rest."""
        now = time.monotonic()
        for link in self._remote_links():
            timeout = self._silence_seconds if link.is_up else self._silence_seconds / 3
            if link.node_id not in others or now - link.last_heard > timeout:
                self._break(link)
            else:
                self._schedule(link)
        for node_id in others - self.outbound.keys():
            self.outbound[node_id] = Link(node_id, next(self._numbers), True, self._schedule)
            self._schedule(self.outbound[node_id])
        for node_id in [each for each in self._last_link_numbers if each not in others][:-MAX_DEPARTED_NODES]:
            del self._last_link_numbers[node_id]

    def unreachable(self, others: set[str]) -> set[str]:
        return others - {node_id for node_id, link in self.outbound.items() if link.is_up and node_id in self._inbound}

    async def leave(self) -> None:
        """Tells the other nodes that this node has left, so that they need not wait for their next heartbeat."""
        for link in self._remote_links():
            self._break(link)
        await self.flush()

    def _remote_links(self) -> list[Link]:
        return [link for link in (*self.outbound.values(), *self._inbound.values()) if link.node_id != self.node_id]

    def _schedule(self, link: Link) -> None:
        self._to_flush[link] = None
        self._has_work.set()

    def _break(self, link: Link, *, notify: bool = True) -> None:
        if link.is_broken:
            return
        was_up, link.is_up, link.is_broken, link.outgoing = link.is_up, False, True, []
        del (self.outbound if link.to_owner else self._inbound)[link.node_id]
        if notify:
            self._send_close(link.node_id, link.to_owner, link.number)
        if was_up:
            log.debug("a link to another node broke", node_id=link.node_id)
            (self.edge if link.to_owner else self.owner).link_down(link)

    def _send_close(self, node_id: str, to_owner: bool, number: int) -> None:
        self._closes.append((node_id, Batch(self.node_id, to_owner, number, CLOSE_LINK, [])))
        self._has_work.set()

    async def send_forever(self) -> None:
        while True:
            await self._has_work.wait()
            await self.flush()

    async def flush(self) -> None:
        async with self._sending:
            self._has_work.clear()
            links, self._to_flush = [link for link in self._to_flush if not link.is_broken], {}
            batches, self._closes = self._closes, []
            for link in links:
                batches.append((link.node_id, Batch(self.node_id, link.to_owner, link.number, link.sent, link.take())))
                link.sent += 1
            try:
                await self._push(batches)
            except RedisError as error:
                self._note_redis(error)
                for link in links:
                    self._break(link, notify=False)

    async def _push(self, batches: list[tuple[str, Batch]]) -> None:
        commands: list[Command] = []
        for node_id, batch in batches:
            commands.append(("RPUSH", _inbox(node_id), _encode(batch)))
            if not batch.messages:
                # Without an expiry, a dead node's inbox would stay forever.
                commands.append(("EXPIRE", _inbox(node_id), _INBOX_SECONDS))
        if commands:
            await self._sender.execute(*commands)

    async def receive_forever(self) -> None:
        # A list, not a channel: Redis drops a subscriber that is sent more than 32 MB, which one frame may be.
        command = ("BLMPOP", 1, 1, _inbox(self.node_id), "LEFT", "COUNT", _BATCHES_PER_READ)
        while True:
            try:
                [popped] = await self._receiver.execute(command)
            except RedisError as error:
                self._note_redis(error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self._note_redis(None)
            # No variable keeps a batch, which may be large, while the next command waits.
            batches = popped[1][::-1] if popped else []
            del popped
            while batches:
                self._receive(_decode(batches.pop()))

    def _receive(self, batch: Batch) -> None:
        link = (self._inbound if batch.to_owner else self.outbound).get(batch.sender)
        # Link numbers only rise, so a link that Redis restores from a snapshot is not accepted twice.
        if batch.to_owner and batch.seq == 0 and batch.link > self._last_link_numbers.get(batch.sender, 0):
            if link is not None:
                self._break(link, notify=False)
            self._last_link_numbers.pop(batch.sender, None)
            self._last_link_numbers[batch.sender] = batch.link
            link = self._inbound[batch.sender] = Link(batch.sender, batch.link, False, self._schedule)
            self._schedule(link)
            if batch.sender not in self.outbound:
                self._on_nodes_changed()
        if link is None or link.number != batch.link:
            if batch.seq != CLOSE_LINK:
                self._send_close(batch.sender, not batch.to_owner, batch.link)
        elif batch.seq != link.received:
            self._break(link, notify=batch.seq != CLOSE_LINK)
            self._on_nodes_changed()
        else:
            self._deliver(link, batch)

    def _deliver(self, link: Link, batch: Batch) -> None:
        handler = self.owner if batch.to_owner else self.edge
        link.received, link.last_heard = link.received + 1, time.monotonic()
        if not link.is_up:
            link.is_up = True
            handler.link_up(link)
        for message in batch.messages:
            handler.receive(link, message)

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
