"""A kernel as one node of a cluster: joining, the heartbeat, and leaving."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

import structlog
from redis.asyncio import Redis

from agentkernel_server.app.node import runtime_on
from agentkernel_server.cluster.edge.connection import EdgeConnection
from agentkernel_server.cluster.edge.server import EdgeServer
from agentkernel_server.cluster.links import Mesh
from agentkernel_server.cluster.owner.server import OwnerServer
from agentkernel_server.cluster.ownership import Ownership
from agentkernel_server.cluster.rate_limits import SharedRateLimiter
from agentkernel_server.cluster.redis_pool import opened_redis, reconnect
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.node import Node
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import RateLimits
from agentkernel_server.providers.rate_limits import RateLimiter
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.sessions import deletion_worker
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.encryption import keys, secret_migration
from agentkernel_server.store.postgres.database import open_postgres
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.util.tasks import wait_at_most

log = structlog.get_logger()

_BEATS_A_LEASE = 6
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.05, 1
_ROUND_SECONDS = 10
# Clients' homes look for a lost session's next host at once, and so it is usually one of those nodes.
_HEAD_START_SECONDS = 0.25


@contextlib.asynccontextmanager
async def joined(settings: Settings, catalog: Catalog, observer: Observer) -> AsyncIterator[Node]:
    assert settings.database_url and settings.redis_url
    async with contextlib.AsyncExitStack() as stack:
        redis = await stack.enter_async_context(opened_redis(settings.redis_url))
        membership = Membership(settings.database_url, settings.lease_seconds)
        database = await stack.enter_async_context(open_postgres(settings.database_url, membership))
        if membership.connector.url.requires_channel_binding:
            log.warning("asyncpg has no channel binding; channel_binding=require is treated as sslmode=verify-full")
        pulse = Heartbeat(membership)
        mesh = Mesh(redis, membership.node_id, settings.lease_seconds, pulse.hurry.set)
        # After its row is gone, so that the others find its leases free.
        stack.push_async_callback(mesh.say_farewell)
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

        registry = await stack.enter_async_context(runtime_on(database, settings, catalog, observer))
        registry.services.providers.new_rate_limiter = new_rate_limiter
        trees = registry.leases = Ownership(registry, membership, mesh)
        homes, host = EdgeServer(mesh, membership), OwnerServer(registry, trees)
        mesh.home, mesh.host = homes, host
        mesh.connect_to_itself()
        stack.callback(host.close)
        for chore in (
            mesh.receive_for_ever(),
            mesh.send_for_ever(),
            pulse.beat(database, mesh, homes),
            pulse.tend_lines(mesh, registry.services.executors),
            pulse.warn_of_silent_nodes(mesh, redis),
            pulse.keep_house(host),
            registry.unload_idle_sessions(),
            deletion_worker.keep_running(registry),
        ):
            task = asyncio.create_task(chore)
            task.add_done_callback(pulse.note_end)
            stack.callback(task.cancel)
        await migration.start(stack)
        await pulse.meet_the_others(mesh, homes)
        if mesh.out_of_touch(pulse.others):
            log.warning(
                "some nodes have not answered yet; unless they have just died, check that all have one --redis-url"
            )
        log.info("joined the cluster", node_id=membership.node_id, other_nodes=len(pulse.others))
        yield Node(
            registry, partial(EdgeConnection, homes), membership.evicted, lambda: len(mesh.out_of_touch(pulse.others))
        )


class Heartbeat:
    """What a node does over and over."""

    def __init__(self, membership: Membership) -> None:
        self.others: set[str] = set()
        self.hurry = asyncio.Event()
        self._membership = membership
        self._seconds = min(membership.lease_seconds / _BEATS_A_LEASE, _MAX_PAUSE_SECONDS)
        self._has_beaten = asyncio.Event()
        self._nodes_changed = asyncio.Event()

    async def beat(self, database: Store, mesh: Mesh, homes: EdgeServer) -> None:
        while True:
            self.hurry.clear()
            try:
                others = await self._membership.heartbeat()
            except KernelError as error:
                if database.healthy and not self._membership.evicted.is_set():
                    log.error("cannot renew this node's leases", error=error.message)
                database.healthy = False
            else:
                if others != self.others:
                    self.others = others
                    mesh.tend(others)
                    homes.note_change()
                    self._nodes_changed.set()
            self._has_beaten.set()
            await asyncio.sleep(_MIN_PAUSE_SECONDS)
            await wait_at_most(self._seconds, self.hurry.wait())

    async def tend_lines(self, mesh: Mesh, executors: Executors) -> None:
        """Apart from the heartbeat, which may wait long for Postgres."""
        while True:
            await asyncio.sleep(self._seconds)
            mesh.tend(self.others)
            if mesh.out_of_touch(self.others):
                executors.note_cut_off()

    async def warn_of_silent_nodes(self, mesh: Mesh, redis: Redis) -> None:
        """A dead node is expelled within a round, so one that is silent after two lives, on another Redis or none."""
        silent: set[str] = set()
        while True:
            await asyncio.sleep(2 * self._membership.lease_seconds)
            before, silent = silent, mesh.out_of_touch(self.others)
            if lasting := before & silent:
                mend = "check that Redis is up, and that all nodes have one --redis-url"
                log.warning(f"some nodes do not answer; {mend}", node_ids=sorted(lasting))
                # The URL may lead to another server by now, while the old one still takes writes.
                reconnect(redis)

    async def meet_the_others(self, mesh: Mesh, homes: EdgeServer) -> None:
        """For a moment before it serves, so that its first clients find the other nodes' executors."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await self._has_beaten.wait()
                while mesh.out_of_touch(self.others):
                    await homes.next_change(_MIN_PAUSE_SECONDS)

    async def keep_house(self, host: OwnerServer) -> None:
        while True:
            self._nodes_changed.clear()
            host.forget_expired_tools()
            await asyncio.sleep(_HEAD_START_SECONDS)
            try:
                await host.trees.adopt_orphans()
            except KernelError:
                await asyncio.sleep(self._seconds)
                continue
            host.trees.release_unused()
            await host.reload_prompts()
            await wait_at_most(_ROUND_SECONDS, self._nodes_changed.wait())

    def note_end(self, task: asyncio.Task[None]) -> None:
        """A node that has lost one of these would hold its leases and serve nobody."""
        if not task.cancelled():
            log.error("the node broke, and will join the cluster anew", exc_info=task.exception())
            self._membership.evicted.set()
