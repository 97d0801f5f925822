"""A kernel as one node of a cluster: joining, the heartbeat, and leaving."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial

import structlog
from redis.asyncio import Redis

from agentkernel_server.cluster.edge.connection import EdgeConnection
from agentkernel_server.cluster.edge.server import EdgeServer
from agentkernel_server.cluster.links import Mesh
from agentkernel_server.cluster.owner.ownership import Ownership
from agentkernel_server.cluster.owner.server import OwnerServer
from agentkernel_server.cluster.rate_limits import SharedRateLimiter
from agentkernel_server.cluster.redis_pool import opened_redis, reconnect
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.node import Node
from agentkernel_server.providers.config.resolved import RateLimits
from agentkernel_server.providers.rate_limits import RateLimiter
from agentkernel_server.runtime.background import a2a_migration, deletion_worker, expiry
from agentkernel_server.runtime.background.scheduler import Scheduler
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.encryption import keys, secret_migration
from agentkernel_server.store.postgres.database import open_postgres
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.util.tasks import wait_at_most

log = structlog.get_logger()

_BEATS_PER_LEASE = 6
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.05, 1
_REBALANCE_SECONDS = 10
# Delays adopting a lost node's sessions, so that their clients' edge nodes usually take the leases first.
_ADOPTION_DELAY_SECONDS = 0.25


@contextlib.asynccontextmanager
async def join_cluster(
    settings: Settings, open_runtime: Callable[[Store], contextlib.AbstractAsyncContextManager[Registry]]
) -> AsyncIterator[Node]:
    assert settings.database_url and settings.redis_url
    async with contextlib.AsyncExitStack() as stack:
        redis = await stack.enter_async_context(opened_redis(settings.redis_url))
        membership = Membership(settings.database_url, settings.lease_seconds)
        database = await stack.enter_async_context(open_postgres(settings.database_url, membership))
        if membership.connector.url.requires_channel_binding:
            log.warning("asyncpg has no channel binding; channel_binding=require is treated as sslmode=verify-full")
        heartbeat = Heartbeat(membership)
        mesh = Mesh(redis, membership.node_id, settings.lease_seconds, heartbeat.wake.set)
        # On exit this runs after the node's row is deleted, so that the other nodes find its leases free.
        stack.push_async_callback(mesh.leave)
        await membership.join()
        stack.push_async_callback(membership.leave)
        stack.push_async_callback(mesh.flush)
        await keys.protect(database, settings.secret_key)
        migration = secret_migration.ClusterMigration(database, membership.node_id)
        await migration.prepare()

        def new_rate_limiter(limits: RateLimits) -> RateLimiter:
            if not limits.owner:
                return RateLimiter(limits)
            return SharedRateLimiter(
                limits, redis, database.cluster_id, settings.lease_seconds, lambda: mesh.redis_works
            )

        registry = await stack.enter_async_context(open_runtime(database))
        registry.services.providers.new_rate_limiter = new_rate_limiter
        ownership = registry.leases = Ownership(registry, membership, mesh)
        edge, owner = EdgeServer(mesh, membership), OwnerServer(ownership)
        mesh.edge, mesh.owner = edge, owner
        mesh.connect_to_itself()
        stack.callback(owner.close)
        for job in (
            mesh.receive_forever(),
            mesh.send_forever(),
            heartbeat.beat(database, mesh, edge),
            heartbeat.check_links(mesh, registry.services.executors),
            heartbeat.warn_of_silent_nodes(mesh, redis),
            heartbeat.rebalance(owner),
            registry.unload_idle_sessions(),
            deletion_worker.keep_running(registry),
            expiry.keep_running(registry),
            Scheduler(registry).keep_running(),
        ):
            task = asyncio.create_task(job)
            task.add_done_callback(heartbeat.on_task_end)
            stack.callback(task.cancel)
        await migration.start(stack)
        stack.callback(asyncio.create_task(a2a_migration.run(registry)).cancel)
        await heartbeat.wait_for_links(mesh, edge)
        if mesh.unreachable(heartbeat.others):
            log.warning(
                "some nodes have not answered yet; unless they have just died, check that all have one --redis-url"
            )
        log.info("joined the cluster", node_id=membership.node_id, other_nodes=len(heartbeat.others))
        connect = partial(EdgeConnection, edge)
        yield Node(registry, connect, membership.evicted, lambda: len(mesh.unreachable(heartbeat.others)))


class Heartbeat:
    """A node's periodic tasks."""

    def __init__(self, membership: Membership) -> None:
        self.others: set[str] = set()
        self.wake = asyncio.Event()
        self._membership = membership
        self._seconds = min(membership.lease_seconds / _BEATS_PER_LEASE, _MAX_PAUSE_SECONDS)
        self._first_beat = asyncio.Event()
        self._nodes_changed = asyncio.Event()

    async def beat(self, database: Store, mesh: Mesh, edge: EdgeServer) -> None:
        while True:
            self.wake.clear()
            try:
                others = await self._membership.heartbeat()
            except KernelError as error:
                if database.healthy and not self._membership.evicted.is_set():
                    log.error("cannot renew this node's leases", error=error.message)
                database.healthy = False
            else:
                if others != self.others:
                    self.others = others
                    mesh.check_links(others)
                    edge.note_change()
                    self._nodes_changed.set()
            self._first_beat.set()
            await asyncio.sleep(_MIN_PAUSE_SECONDS)
            await wait_at_most(self._seconds, self.wake.wait())

    async def check_links(self, mesh: Mesh, executors: Executors) -> None:
        """Runs separately from `beat`, which may wait a long time for Postgres."""
        while True:
            await asyncio.sleep(self._seconds)
            mesh.check_links(self.others)
            if mesh.unreachable(self.others):
                executors.note_cut_off()

    async def warn_of_silent_nodes(self, mesh: Mesh, redis: Redis) -> None:
        """A dead node is evicted within one period. A node that is silent for two is alive, but not on this Redis."""
        silent: set[str] = set()
        while True:
            await asyncio.sleep(2 * self._membership.lease_seconds)
            before, silent = silent, mesh.unreachable(self.others)
            if still_silent := before & silent:
                fix = "check that Redis is up, and that all nodes have one --redis-url"
                log.warning(f"some nodes do not answer; {fix}", node_ids=sorted(still_silent))
                # The URL may lead to another server by now, while the old one still takes writes.
                reconnect(redis)

    async def wait_for_links(self, mesh: Mesh, edge: EdgeServer) -> None:
        """Waits briefly before serving, so that the first clients can use the executors on other nodes."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await self._first_beat.wait()
                while mesh.unreachable(self.others):
                    await edge.next_change(_MIN_PAUSE_SECONDS)

    async def rebalance(self, owner: OwnerServer) -> None:
        while True:
            self._nodes_changed.clear()
            owner.forget_expired_tools()
            await asyncio.sleep(_ADOPTION_DELAY_SECONDS)
            try:
                await owner.ownership.adopt_orphans()
            except KernelError:
                await asyncio.sleep(self._seconds)
                continue
            owner.ownership.release_unused()
            await owner.reload_prompts()
            await wait_at_most(_REBALANCE_SECONDS, self._nodes_changed.wait())

    def on_task_end(self, task: asyncio.Task[None]) -> None:
        """Makes the node rejoin if a background task dies. Otherwise it would keep its leases and serve no client."""
        if not task.cancelled():
            log.error("a background task failed, so this node will rejoin the cluster", exc_info=task.exception())
            self._membership.evicted.set()
