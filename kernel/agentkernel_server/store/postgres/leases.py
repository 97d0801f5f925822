"""A node's row in `nodes`, and its leases. Postgres's clock and locks decide everything; nodes never vote."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Collection, Coroutine
from typing import Any

import asyncpg
import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.store.postgres import connections

log = structlog.get_logger()

_TAKE = """
    WITH taken AS (
        INSERT INTO leases (tree, node_id) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING node_id, epoch)
    SELECT node_id, epoch FROM taken UNION ALL SELECT node_id, epoch FROM leases WHERE tree = $1"""
_BEAT = """
    WITH renewed AS (
        UPDATE nodes SET expires = clock_timestamp() + make_interval(secs => $2) WHERE node_id = $1 RETURNING node_id)
    SELECT node_id, false FROM renewed
    UNION ALL SELECT node_id, expires < clock_timestamp() FROM nodes WHERE node_id != $1"""
_POOL_SIZE = 3
_RETRY_SECONDS = 0.5


class Membership:
    def __init__(self, url: str, lease_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.node_id = f"node_{os.urandom(8).hex()}"
        """New at each start, and after each expulsion."""
        self.connector = connections.Connector(url, self.node_id, must_write=True)
        self.epochs: dict[str, int] = {}
        """Those of the leases that it holds, by tree."""
        self.expelled = asyncio.Event()
        """Its leases are, or may be, another's. It commits nothing more."""
        self._changing: dict[str, asyncio.Task[Any]] = {}
        self._sure_until = self._steady_since = 0.0

    async def join(self) -> None:
        self._pool = await self.connector.open_pool(_POOL_SIZE, timeout=self.lease_seconds)
        # Apart, so that no rush for leases delays a heartbeat.
        self._pulse = await self.connector.open_pool(1, timeout=self.lease_seconds)
        query = "INSERT INTO nodes VALUES ($1, now() + make_interval(secs => $2))"
        try:
            await self._pulse.execute(query, self.node_id, self.lease_seconds)
        except connections.FAILURES as error:
            raise connections.setup_error(error) from None

    async def leave(self) -> None:
        """Frees all its leases at once."""
        self.epochs.clear()
        for task in self._changing.values():
            task.cancel()
        with contextlib.suppress(*connections.FAILURES):
            await self._pulse.execute("DELETE FROM nodes WHERE node_id = $1", self.node_id)
        self._pool.terminate()
        self._pulse.terminate()

    async def beat(self) -> set[str]:
        """Renews all its leases, expels the nodes that have not renewed theirs, and gives the other nodes."""
        began = time.monotonic()
        async with self._as_storage_error():
            try:
                is_overdue = dict(map(tuple, await self._pulse.fetch(_BEAT, self.node_id, self.lease_seconds)))
            except connections.FAILURES:
                # The next heartbeat may reach a new primary, and no connection may then be left on the old one.
                await self.connector.reconnect()
                raise
            if is_overdue.pop(self.node_id, None) is None:
                self.expelled.set()
                raise expulsion()
            if time.monotonic() > self._sure_until - self.lease_seconds / 3:
                self._steady_since = time.monotonic()
            self._sure_until = began + self.lease_seconds
            # After an outage of Postgres everyone is overdue, and gets a whole lease's time to come back.
            if began - self._steady_since > self.lease_seconds:
                return {node for node, overdue in is_overdue.items() if not (overdue and await self._expel(node))}
        return set(is_overdue)

    async def confirm(self) -> None:
        """A node that has been frozen must not read sessions, from memory or anew, unless its leases stand."""
        if self.expelled.is_set():
            raise expulsion()
        if time.monotonic() > self._sure_until:
            await self.beat()

    async def _expel(self, node_id: str) -> bool:
        # It may have frozen within a transaction, and hold locks.
        await self._pulse.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user",
            node_id,
        )
        query = "DELETE FROM nodes WHERE node_id = $1 AND expires < clock_timestamp() RETURNING true"
        if expelled := bool(await self._pulse.fetchval(query, node_id)):
            log.warning("expelled a node that stopped renewing its leases", node_id=node_id)
        return expelled

    async def owner(self, tree: str) -> str:
        """The node that holds the lease. A free one is taken."""
        while tree not in self.epochs:
            if change := self._changing.get(tree):
                await asyncio.wait([change])
            elif node_id := await asyncio.shield(self._begin(tree, self._take(tree))):
                return str(node_id)
        return self.node_id

    def give_up(self, tree: str, heir: str | None) -> None:
        """From now nothing is committed under the lease, and nothing may be on its way."""
        self._begin(tree, self._give_up(tree, self.epochs.pop(tree), heir))

    async def held_elsewhere(self, trees: Collection[str]) -> set[str]:
        async with self._as_storage_error():
            query = "SELECT tree FROM leases WHERE tree = ANY($1) AND node_id != $2"
            return {tree for (tree,) in await self._pool.fetch(query, list(trees), self.node_id)}

    def _begin(self, tree: str, change: Coroutine[Any, Any, str | None]) -> asyncio.Task[Any]:
        def end(task: asyncio.Task[Any]) -> None:
            # A lease may be given up between the end of its taking and this callback.
            if self._changing.get(tree) is task:
                del self._changing[tree]
            if not task.cancelled():
                task.exception()

        task = self._changing[tree] = asyncio.create_task(change)
        task.add_done_callback(end)
        return task

    async def _take(self, tree: str) -> str | None:
        """`None` if another node took it at the same moment."""
        async with self._as_storage_error():
            lease = await self._pool.fetchrow(_TAKE, tree, self.node_id)
        if lease is None:
            return None
        if lease["node_id"] == self.node_id:
            self.epochs[tree] = lease["epoch"]
        return str(lease["node_id"])

    async def _give_up(self, tree: str, epoch: int, heir: str | None) -> None:
        while True:
            try:
                if heir is None:
                    await self._pool.execute("DELETE FROM leases WHERE epoch = $1", epoch)
                else:
                    query = "UPDATE leases SET node_id = $2, epoch = DEFAULT WHERE epoch = $1"
                    await self._pool.execute(query, epoch, heir)
                return
            except asyncpg.ForeignKeyViolationError:
                heir = None
            except connections.FAILURES as error:
                await self.connector.reconnect_if_read_only(error)
                await asyncio.sleep(_RETRY_SECONDS)

    @contextlib.asynccontextmanager
    async def _as_storage_error(self) -> AsyncIterator[None]:
        try:
            yield
        except connections.FAILURES as error:
            await self.connector.reconnect_if_read_only(error)
            raise connections.storage_error(error) from error


def expulsion() -> KernelError:
    message = "This node has lost its leases and is joining the cluster anew; reconnect, and send this again."
    return KernelError("storage_error", message, retryable=True, source="storage")
