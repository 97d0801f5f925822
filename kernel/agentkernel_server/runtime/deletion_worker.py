"""Deletes that are queued in the database. The process that has the session carries them out."""

import asyncio
from collections.abc import Iterable

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions import lifecycle
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_POLL_SECONDS = 1


async def ask_to_delete(database: Store, session_keys: Iterable[int], *, idle_since_ms: int | None = None) -> None:
    """With `idle_since_ms`, a session is kept if it gets a message or a run before the worker reaches it."""
    condition = "" if idle_since_ms is None else str(idle_since_ms)
    await jobs.add(database, [(jobs.DELETE_SESSION, str(key), condition) for key in session_keys])


async def waiting(database: Store) -> int:
    return len(await jobs.pending(database, jobs.DELETE_SESSION))


async def keep_running(registry: Registry) -> None:
    while True:
        await asyncio.sleep(seconds_to_next_tick(_POLL_SECONDS))
        try:
            await run(registry)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("cannot delete a session; will try again")


async def run(registry: Registry) -> None:
    database = registry.services.database
    for key, condition in await jobs.pending(database, jobs.DELETE_SESSION):
        address = await registry.services.queries.address_of(int(key))
        if address is not None:
            if not await registry.leases.take(address):
                continue
            await _delete(registry.session(address), int(key), int(condition) if condition else None)
        await jobs.finish(database, (jobs.DELETE_SESSION, key, condition))


async def _delete(session: Session, session_key: int, idle_since_ms: int | None) -> None:
    queries = session.services.queries
    async with session.lock():
        if session.state.row.session_key == session_key and (
            idle_since_ms is None or await queries.idle_sessions(idle_since_ms, session_key=session_key)
        ):
            await lifecycle.delete(session)
