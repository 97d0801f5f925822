"""Starting and stopping the runtime."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.node import Node
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime.agent_definitions import AgentDefinitions
from agentkernel_server.runtime.background import a2a_migration, deletion_worker, expiry
from agentkernel_server.runtime.background.scheduler import Scheduler
from agentkernel_server.runtime.billing.caps import Caps
from agentkernel_server.runtime.billing.totals import TotalsWriter
from agentkernel_server.runtime.billing.tree_budgets import Budgets
from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.runtime.hooks.pools import HookPools
from agentkernel_server.runtime.memory import Memory
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.runtime.tools.shared import SharedTools
from agentkernel_server.settings import Settings
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store
from agentkernel_server.store.encryption import keys, secret_migration
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.sqlite import maintenance
from agentkernel_server.store.sqlite.database import SqliteStore


@contextlib.asynccontextmanager
async def running_kernel(settings: Settings, catalog: Catalog, observer: Observer) -> AsyncIterator[Registry]:
    async with contextlib.AsyncExitStack() as stack:
        database = await stack.enter_async_context(own_database(settings))
        registry = await stack.enter_async_context(runtime_on(database, settings, catalog, observer))
        await _import_if_due(database, catalog)
        with contextlib.suppress(KernelError):  # The workers try again.
            await deletion_worker.ask_to_delete_orphans(database)
            await a2a_migration.find_sessions(database)
        await registry.recover()
        for job in (
            maintenance.run_maintenance(database),
            registry.unload_idle_sessions(),
            deletion_worker.keep_running(registry),
            expiry.keep_running(registry),
            a2a_migration.run(registry),
            Scheduler(registry).keep_running(),
        ):
            stack.callback(asyncio.create_task(job).cancel)
        yield registry


async def _import_if_due(database: SqliteStore, catalog: Catalog) -> None:
    # If storage fails, the import jobs stay pending for the next start.
    with contextlib.suppress(KernelError):
        if await jobs.pending(database, jobs.FIRST_IMPORT) or await jobs.pending(database, jobs.RESUME_IMPORT):
            # The importer is rarely needed, and slow to load.
            from agentkernel_server.importer.importer import import_at_start

            await import_at_start(database, catalog)


@contextlib.asynccontextmanager
async def own_database(settings: Settings) -> AsyncIterator[SqliteStore]:
    """Opens the SQLite database. The caller holds the data folder's lock."""
    async with contextlib.aclosing(SqliteStore(settings.data_dir, session_files=settings.session_files)) as database:
        await database.open()
        await keys.protect(database, settings.secret_key)
        await secret_migration.run_on_single_node(database, settings.data_dir)
        if settings.secret_key:
            await database.between_commits(keys.scrub)
        await maintenance.repair_after_start(database)
        yield database


@contextlib.asynccontextmanager
async def runtime_on(
    database: Store, settings: Settings, catalog: Catalog, observer: Observer
) -> AsyncIterator[Registry]:
    """Builds the runtime on an open database, without starting any background task."""
    async with contextlib.AsyncExitStack() as stack:
        providers = Providers(
            catalog,
            max_retries=settings.provider_max_retries,
            retry_base_ms=settings.provider_retry_base_ms,
            stall_seconds=settings.provider_stall_seconds,
        )
        stack.push_async_callback(providers.aclose)

        memory = Memory(settings)
        queries, bus = Queries(database, memory.reading), EventBus()
        executors = Executors(bus)
        shared_tools = SharedTools(settings, database, executors)
        shared_tools.restore(await queries.shared_tools())
        stack.callback(shared_tools.close)
        await shared_tools.policies.restore()
        agents = AgentDefinitions(database, is_only_writer=not settings.database_url)
        services = Services(
            settings,
            database,
            queries,
            catalog,
            providers,
            bus,
            executors,
            shared_tools,
            HookPools(database, executors),
            Budgets(queries),
            Caps(database, is_only_node=not settings.database_url),
            TotalsWriter(database),
            observer,
            agents,
            memory,
        )
        stack.push_async_callback(services.schemas.aclose)
        stack.push_async_callback(services.totals.aclose)
        services.hooks.tenants = await queries.tenants_with_hooks()
        services.system_prompts = await queries.system_prompts()

        registry = Registry(services)
        stack.push_async_callback(registry.stop)
        yield registry


@contextlib.asynccontextmanager
async def open_node(settings: Settings, catalog: Catalog, observer: Observer) -> AsyncIterator[Node]:
    if settings.database_url:
        # The cluster's dependencies are optional.
        from agentkernel_server.cluster.node import join_cluster

        async with join_cluster(settings, lambda database: runtime_on(database, settings, catalog, observer)) as node:
            yield node
    else:
        async with running_kernel(settings, catalog, observer) as registry:
            yield Node(registry)
