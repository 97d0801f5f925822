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
from agentkernel_server.store.base import retryable_error
from agentkernel_server.store.postgres import connections

log = structlog.get_logger()

_TAKE = """
    WITH taken AS (
        INSERT INTO leases (tree, node_id) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING node_id, epoch)
    SELECT node_id, epoch FROM taken UNION ALL SELECT node_id, epoch FROM leases WHERE tree = $1"""
_HEARTBEAT = """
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
        """A node gets a new id at each start, and after each eviction."""
        self.connector = connections.Connector(url, self.node_id, must_write=True)
        self.epochs: dict[str, int] = {}
        """The epoch of each lease that this node holds, by session tree."""
        self.evicted = asyncio.Event()
        """Set when this node has lost its leases, or may have. The node then commits nothing more."""
        self._lease_changes: dict[str, asyncio.Task[Any]] = {}
        self._valid_until = self._stable_since = 0.0

    async def join(self) -> None:
        self._pool = await self.connector.open_pool(_POOL_SIZE, timeout=self.lease_seconds)
        # A separate pool, so that many lease requests cannot delay a heartbeat.
        self._heartbeat_pool = await self.connector.open_pool(1, timeout=self.lease_seconds)
        query = "INSERT INTO nodes VALUES ($1, now() + make_interval(secs => $2))"
        try:
            await self._heartbeat_pool.execute(query, self.node_id, self.lease_seconds)
        except connections.FAILURES as error:
            self._heartbeat_pool.terminate()
            raise connections.setup_error(error) from None

    async def leave(self) -> None:
        """Releases all of this node's leases at once."""
        self.epochs.clear()
        for task in self._lease_changes.values():
            task.cancel()
        with contextlib.suppress(*connections.FAILURES):
            await self._heartbeat_pool.execute("DELETE FROM nodes WHERE node_id = $1", self.node_id)
        self._pool.terminate()
        self._heartbeat_pool.terminate()

    async def heartbeat(self) -> set[str]:
        """Renews this node's leases, and evicts nodes that have not renewed theirs. Returns the other nodes' ids."""
        began = time.monotonic()
        async with self._as_storage_error():
            try:
                nodes = await self._heartbeat_pool.fetch(_HEARTBEAT, self.node_id, self.lease_seconds)
            except connections.FAILURES:
                # The next heartbeat may reach a new primary, and no connection may stay on the old primary.
                await self.connector.reconnect()
                raise
            is_overdue = dict(map(tuple, nodes))
            if is_overdue.pop(self.node_id, None) is None:
                self.evicted.set()
                raise eviction_error()
            if time.monotonic() > self._valid_until - self.lease_seconds / 3:
                self._stable_since = time.monotonic()
            self._valid_until = began + self.lease_seconds
            # After a Postgres outage every node is overdue, and gets one lease period to come back.
            if began - self._stable_since > self.lease_seconds:
                return {node for node, overdue in is_overdue.items() if not (overdue and await self._evict(node))}
        return set(is_overdue)

    async def confirm(self) -> None:
        """Raises if this node has lost its leases, for example while it was frozen. Call this before each read."""
        if self.evicted.is_set():
            raise eviction_error()
        if time.monotonic() > self._valid_until:
            await self.heartbeat()

    async def _evict(self, node_id: str) -> bool:
        # The node may have frozen inside a transaction, and still hold locks.
        await self._heartbeat_pool.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user",
            node_id,
        )
        query = "DELETE FROM nodes WHERE node_id = $1 AND expires < clock_timestamp() RETURNING true"
        if evicted := bool(await self._heartbeat_pool.fetchval(query, node_id)):
            log.warning("evicted a node that stopped renewing its leases", node_id=node_id)
        return evicted

    async def owner(self, tree: str) -> str:
        """Returns the id of the node that holds the lease. If the lease is free, this node takes it."""
        while tree not in self.epochs:
            if change := self._lease_changes.get(tree):
                await asyncio.wait([change])
            elif node_id := await asyncio.shield(self._start_change(tree, self._take(tree))):
                return str(node_id)
        return self.node_id

    def release(self, tree: str, new_owner: str | None) -> None:
        """The caller must have no commit in flight under this lease, and none is accepted afterwards."""
        self._start_change(tree, self._release(self.epochs.pop(tree), new_owner))

    async def held_elsewhere(self, trees: Collection[str]) -> set[str]:
        async with self._as_storage_error():
            query = "SELECT tree FROM leases WHERE tree = ANY($1) AND node_id != $2"
            return {tree for (tree,) in await self._pool.fetch(query, list(trees), self.node_id)}

    def _start_change(self, tree: str, change: Coroutine[Any, Any, str | None]) -> asyncio.Task[Any]:
        def end(task: asyncio.Task[Any]) -> None:
            # A release may start between the end of `_take` and this callback.
            if self._lease_changes.get(tree) is task:
                del self._lease_changes[tree]
            if not task.cancelled():
                task.exception()

        task = self._lease_changes[tree] = asyncio.create_task(change)
        task.add_done_callback(end)
        return task

    async def _take(self, tree: str) -> str | None:
        """Returns the id of the lease's owner, or `None` if another node took the lease at the same moment."""
        async with self._as_storage_error():
            lease = await self._pool.fetchrow(_TAKE, tree, self.node_id)
        if lease is None:
            return None
        if lease["node_id"] == self.node_id:
            self.epochs[tree] = lease["epoch"]
        return str(lease["node_id"])

    async def _release(self, epoch: int, new_owner: str | None) -> None:
        while True:
            try:
                if new_owner is None:
                    await self._pool.execute("DELETE FROM leases WHERE epoch = $1", epoch)
                else:
                    query = "UPDATE leases SET node_id = $2, epoch = DEFAULT WHERE epoch = $1"
                    await self._pool.execute(query, epoch, new_owner)
                return
            except asyncpg.ForeignKeyViolationError:
                new_owner = None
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


def eviction_error() -> KernelError:
    return retryable_error(
        "This node has lost its leases and is rejoining the cluster; reconnect, and send this again."
    )
