"""Deletes the sessions whose `retention_days` have passed, the feed's old items and expired tokens."""

import asyncio
import itertools
from datetime import datetime

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.background import deletion_worker
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.services import Services
from agentkernel_server.store import jobs, tokens
from agentkernel_server.store.background import feed, retention
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_POLL_SECONDS = 2
_POLLS_PER_FEED_EXPIRY = 30
_BATCH = 64
_RECHECK_MS = 600_000


async def keep_running(registry: Registry) -> None:
    services = registry.services
    for number in itertools.count():
        await asyncio.sleep(seconds_to_next_tick(_POLL_SECONDS))
        try:
            while candidates := await retention.candidates(services.database, now_ms(), _BATCH):
                await asyncio.gather(*(_check(services, *each) for each in candidates))
                await deletion_worker.run(registry)
                if len(candidates) < _BATCH:
                    break
            if number % _POLLS_PER_FEED_EXPIRY == 0:
                await feed.expire(services.database, now_ms())
                await tokens.delete_expired(services.database)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("cannot apply retention; will try again")


async def _check(services: Services, session_key: int, retention_ms: int) -> None:
    queries, database = services.queries, services.database
    if (address := await queries.address_of(session_key)) is None:
        await retention.forget(database, session_key)  # A node of the first release has deleted the session.
        return
    row = await queries.session_row(address)
    last = await queries.message_at(session_key, row.message_count)
    last_ms = round(datetime.fromisoformat(last.created_at).timestamp() * 1000) if last else 0
    active_ms, since_ms = max(last_ms, row.created_ms), now_ms() - retention_ms
    if active_ms <= since_ms:
        # The session's owner decides. If a run or an approval keeps the session, it is looked at again later.
        await jobs.add(
            database, [(jobs.DELETE_SESSION, str(session_key), f"{deletion_worker.FOR_RETENTION}{since_ms + 1}")]
        )
        active_ms = since_ms + min(max(retention_ms, _POLL_SECONDS * 1000), _RECHECK_MS)
    await retention.postpone(database, session_key, active_ms)
