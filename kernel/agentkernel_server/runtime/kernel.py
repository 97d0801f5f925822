"""Starting and stopping the runtime."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from agentkernel_server.errors import KernelError
from agentkernel_server.providers.catalog import Catalog
from agentkernel_server.providers.client import Providers
from agentkernel_server.runtime import errands
from agentkernel_server.runtime.budgets import Budgets
from agentkernel_server.runtime.executors import Executors
from agentkernel_server.runtime.hub import Hub
from agentkernel_server.runtime.importing import FIRST_IMPORT, FROM_SHELF
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.shared_tools import SharedTools
from agentkernel_server.settings import Settings
from agentkernel_server.store import chores, keys, secret_migration, upkeep
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.sqlite import Database


@contextlib.asynccontextmanager
async def running_kernel(settings: Settings, catalog: Catalog, observer: Observer) -> AsyncIterator[Registry]:
    async with contextlib.AsyncExitStack() as stack:
        database = await stack.enter_async_context(own_database(settings))
        registry = await stack.enter_async_context(runtime_on(database, settings, catalog, observer))
        await _import_if_due(database, catalog)
        await registry.recover()
        for chore in (upkeep.keep_up(database), registry.unload_idle_sessions(), errands.keep_running(registry)):
            stack.callback(asyncio.create_task(chore).cancel)
        yield registry


async def _import_if_due(database: Database, catalog: Catalog) -> None:
    # If storage fails, the chores stay for the next start.
    with contextlib.suppress(KernelError):
        if await chores.pending(database, FIRST_IMPORT) or await chores.pending(database, FROM_SHELF):
            # Few starts need it, and it is slow to load.
            from agentkernel_server.runtime.importing.importer import import_at_start

            await import_at_start(database, catalog)


@contextlib.asynccontextmanager
async def own_database(settings: Settings) -> AsyncIterator[Database]:
    """For the process that has the data folder's lock."""
    database = Database(settings.data_dir, session_files=settings.session_files)
    try:
        await database.open()
        await keys.protect(database, settings.secret_key)
        await secret_migration.run_on_single_node(database, settings.data_dir)
        if settings.secret_key:
            await database.between_commits(keys.scrub)
        await upkeep.mend_after_start(database)
        yield database
    finally:
        await database.close()


@contextlib.asynccontextmanager
async def runtime_on(
    database: Store, settings: Settings, catalog: Catalog, observer: Observer
) -> AsyncIterator[Registry]:
    """It starts no work of its own."""
    async with contextlib.AsyncExitStack() as stack:
        providers = Providers(
            catalog,
            max_retries=settings.provider_max_retries,
            retry_base_ms=settings.provider_retry_base_ms,
            stall_seconds=settings.provider_stall_seconds,
        )
        stack.push_async_callback(providers.aclose)

        queries, hub = Queries(database), Hub()
        executors = Executors(hub)
        shared_tools = SharedTools(settings, database, executors)
        shared_tools.restore(await queries.shared_tools())
        stack.callback(shared_tools.close)
        await shared_tools.gates.restore()
        services = Services(
            settings, database, queries, catalog, providers, hub, executors, shared_tools, Budgets(queries), observer
        )
        stack.push_async_callback(services.schemas.aclose)
        services.system_prompts = await queries.system_prompts()

        registry = Registry(services)
        stack.push_async_callback(registry.stop)
        yield registry
