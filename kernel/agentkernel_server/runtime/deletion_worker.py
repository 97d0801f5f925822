"""Deletes that are queued in the database. The process that has the session carries them out."""

import asyncio
import time
from collections.abc import Iterable

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions import lifecycle
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store import dependent_forks, jobs
from agentkernel_server.store.base import Store
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_POLL_SECONDS = 1
_WAIT_SECONDS = 10


async def ask_to_delete(database: Store, session_keys: Iterable[int], *, idle_since_ms: int | None = None) -> None:
    """With `idle_since_ms`, a session is kept if it gets a message or a run before the worker reaches it."""
    condition = "" if idle_since_ms is None else str(idle_since_ms)
    await jobs.add(database, [(jobs.DELETE_SESSION, str(key), condition) for key in session_keys])


async def waiting(database: Store) -> int:
    return len(await jobs.pending(database, jobs.DELETE_SESSION))


async def keep_running(registry: Registry) -> None:
    has_looked_for_orphans = False
    while True:
        await asyncio.sleep(seconds_to_next_tick(_POLL_SECONDS))
        try:
            if not has_looked_for_orphans:
                await ask_to_delete_orphans(registry.services.database)
                has_looked_for_orphans = True
            await run(registry)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("cannot delete a session; will try again")


async def ask_to_delete_orphans(database: Store) -> None:
    if await jobs.pending(database, jobs.DELETE_ORPHANED_SUMMARY_FORKS):
        if keys := await dependent_forks.orphaned_summary_forks(database):
            await ask_to_delete(database, keys)
        await jobs.finish(database, (jobs.DELETE_ORPHANED_SUMMARY_FORKS,))


async def run(registry: Registry) -> None:
    for key, condition in await jobs.pending(registry.services.database, jobs.DELETE_SESSION):
        await _run_job(registry, int(key), condition)


async def wait_for(registry: Registry, session_keys: list[int]) -> None:
    """Carries out these queued deletes at once, and waits a while for the nodes that have the other sessions."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while session_keys := [key for key in session_keys if not await _run_job(registry, key, "")]:
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(_POLL_SECONDS / 10)


async def _run_job(registry: Registry, key: int, condition: str) -> bool:
    """Returns False if another node has the session."""
    if (address := await registry.services.queries.address_of(key)) is not None:
        if not await registry.leases.take(address):
            return False
        await _delete(registry.session(address), key, int(condition) if condition else None)
    await jobs.finish(registry.services.database, (jobs.DELETE_SESSION, str(key), condition))
    return True


async def _delete(session: Session, session_key: int, idle_since_ms: int | None) -> None:
    queries = session.services.queries
    async with session.lock():
        if session.state.row.session_key == session_key and (
            idle_since_ms is None or await queries.idle_sessions(idle_since_ms, session_key=session_key)
        ):
            await lifecycle.delete(session)
