"""Deletes that are queued in the database. The process that has the session carries them out."""

import asyncio
import time
from collections.abc import Iterable

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions import lifecycle
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store import jobs
from agentkernel_server.store.background import retention
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import dependent_forks
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_POLL_SECONDS = 1
_WAIT_SECONDS = 10
_BATCH = 32
FOR_RETENTION = "r"

_Job = tuple[int, str]


async def ask_to_delete(database: Store, session_keys: Iterable[int], *, idle_since_ms: int | None = None) -> None:
    """With `idle_since_ms`, a session is kept if it gets a message or a run before the worker reaches it."""
    condition = "" if idle_since_ms is None else str(idle_since_ms)
    if added := [(jobs.DELETE_SESSION, str(key), condition) for key in sorted(session_keys)]:
        await jobs.add(database, added)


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
        await ask_to_delete(database, await dependent_forks.orphaned_summary_forks(database))
        await jobs.finish(database, (jobs.DELETE_ORPHANED_SUMMARY_FORKS,))


async def run(registry: Registry) -> None:
    pending = await jobs.pending(registry.services.database, jobs.DELETE_SESSION)
    await _run_jobs(registry, [(int(key), condition) for key, condition in pending])


async def wait_for(registry: Registry, session_keys: list[int]) -> bool:
    """Carries out these queued deletes at once, and waits for the nodes that have the other sessions.

    Returns False if those nodes make no progress for a while.
    """
    left, deadline = [(key, "") for key in session_keys], 0.0
    while left:
        before, left = len(left), await _run_jobs(registry, left)
        if len(left) < before or not deadline:
            deadline = time.monotonic() + _WAIT_SECONDS
        elif time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS / 4 if left else 0)
    return True


async def _run_jobs(registry: Registry, pending: list[_Job]) -> list[_Job]:
    """Returns the jobs whose sessions are on other nodes. The deletes of a batch share their commits."""
    left: list[_Job] = []
    for start in range(0, len(pending), _BATCH):
        batch = pending[start : start + _BATCH]
        results = await asyncio.gather(*(_run_job(registry, *job) for job in batch), return_exceptions=True)
        for job, result in zip(batch, results, strict=True):
            if isinstance(result, BaseException):
                raise result
            left += [] if result else [job]
    return left


async def _run_job(registry: Registry, key: int, condition: str) -> bool:
    """Returns False if another node has the session."""
    forks: list[int] = []
    if (address := await registry.services.queries.address_of(key)) is not None:
        if not await registry.leases.take(address):
            return False
        session = registry.session(address)
        async with session.lock():
            if session.state.row.session_key == key and await _holds(session, condition):
                forks = await lifecycle.delete(session)
    await jobs.finish(registry.services.database, (jobs.DELETE_SESSION, str(key), condition))
    await _run_jobs(registry, [(fork, "") for fork in forks])
    return True


async def _holds(session: Session, condition: str) -> bool:
    """A condition is empty, or the time since which the session must have been idle, marked if it is for retention."""
    if not condition:
        return True
    key, since_ms = session.state.row.session_key, int(condition.removeprefix(FOR_RETENTION))
    if condition.startswith(FOR_RETENTION) and await retention.has_open_approval(session.services.database, key):
        return False
    return not session.waiting_inputs and bool(await session.services.queries.idle_sessions(since_ms, session_key=key))
