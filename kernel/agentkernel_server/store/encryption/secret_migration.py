"""Moves provider secrets out of the settings, runs and session files in which the first release stored them.

A schema migration cannot do this, because it needs the vault. The migration only adds a job, which this module runs.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import orjson
import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.model import provider_secrets
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store, as_setup_error
from agentkernel_server.store.encryption import keys
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.transaction import Transaction

log = structlog.get_logger()

_JOB = "move_provider_secrets"
_FAILURE = "Cannot move the provider secrets out of the stored settings. "
_PAGE_ROWS = 500
_POLL_SECONDS = 1

# Every row of a page is returned, so that no query runs long. A body is returned only if it may need a change.
_BODY = "CASE WHEN instr(body, ?) > 0 OR instr(body, ?) > 0 THEN body END"
_FIELDS = (b'"base_url"', b'"extra_body"')
_SETTINGS = f"SELECT session_key, {_BODY} FROM documents WHERE name = 'settings' AND session_key > ? ORDER BY 1"
_RUNS = f"SELECT run_id, {_BODY} FROM runs WHERE run_id > ? ORDER BY run_id"
_SESSIONS = "SELECT session_key, tenant, session_id FROM sessions WHERE session_key > ? ORDER BY session_key"
_KEY = "SELECT body FROM documents WHERE session_key = ? AND name = 'provider_key'"
_OLD_NODES = f"""
    SELECT 1 FROM nodes WHERE EXISTS (SELECT 1 FROM chores WHERE name = '{_JOB}')
    AND NOT EXISTS (SELECT 1 FROM chores WHERE name = '{_JOB}/' || node_id)"""


async def run_on_single_node(database: Store, data_dir: Path) -> None:
    """Call this before any session is loaded."""
    with as_setup_error(_FAILURE):
        if not await jobs.pending(database, _JOB):
            return
        await _move_all(database)
        if await database.fetch("SELECT 1 FROM sessions LIMIT 1"):
            # Even if nothing was moved: database pages may hold fragments of earlier settings.
            await jobs.add(database, [(keys.SCRUB,)])
        all_masked = True
        async for rows in _pages(database, _SESSIONS, after=-1):
            all_masked &= await asyncio.to_thread(_mask_files, data_dir, [SessionRef(*row[1:]) for row in rows])
        if all_masked:
            await jobs.finish(database, (_JOB,))


async def has_old_nodes(database: Store) -> bool:
    """Returns whether a live node of the cluster runs the first release."""
    return bool(await database.fetch(f"{_OLD_NODES} AND expires > now()"))


class ClusterMigration:
    """Moves the secrets once the last node of the first release has left the cluster.

    An old node would send the masks to the provider, and would overwrite the moved values at the next
    `provider.update`. So while one runs, nothing is moved, and this node also stores settings in the old form.

    Each upgraded node adds a job with its id, which tells the other nodes that it is upgraded. If the node dies, the
    job also makes the next node that starts move what the dead node stored.
    """

    def __init__(self, database: Store, node_id: str) -> None:
        self._database = database
        self._node_id = node_id
        self._is_pending = False

    async def prepare(self) -> None:
        """Call this before any session is loaded."""
        database = self._database
        with as_setup_error(_FAILURE):
            self._is_pending = bool(await jobs.pending(database, _JOB))
            if self._is_pending:
                await jobs.add(database, [(_JOB, self._node_id)])
                database.has_format_1_nodes = bool(await database.fetch(_OLD_NODES))

    async def start(self, stack: contextlib.AsyncExitStack) -> None:
        """Call this once the heartbeat runs, since the move may take longer than a lease."""
        if self._is_pending and not self._database.has_format_1_nodes:
            with contextlib.suppress(KernelError):
                await self._finish()
        if self._is_pending:
            log.info("stored provider secrets will be moved once all nodes are upgraded")
            stack.callback(asyncio.create_task(self._finish_later()).cancel)

    async def _finish_later(self) -> None:
        while self._is_pending:
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(KernelError):
                if self._database.has_format_1_nodes:
                    # Move only at the next poll, so that queued commits in the old form are written first.
                    self._database.has_format_1_nodes = bool(await self._database.fetch(_OLD_NODES))
                else:
                    await self._finish()

    async def _finish(self) -> None:
        database = self._database
        pending = await jobs.pending(database, _JOB)
        others = {node_id for (node_id,) in await database.fetch("SELECT node_id FROM nodes")} - {self._node_id}
        await _move_all(database)
        await jobs.finish(database, *((_JOB, *arguments) for arguments in pending if others.isdisjoint(arguments)))
        self._is_pending = False


async def _move_all(database: Store) -> None:
    """Another node may change a row meanwhile. The update then does nothing, and the next pass finds the row again."""
    while count := await _move_settings(database) + await _mask_runs(database):
        log.info("moved provider secrets out of stored settings and runs", count=count)


async def _pages(database: Store, query: str, *values: bytes, after: int | str) -> AsyncIterator[list[Any]]:
    while rows := await database.fetch(f"{query} LIMIT {_PAGE_ROWS}", *values, after, scan=True):
        yield rows
        after = rows[-1][0]


async def _move_settings(database: Store) -> int:
    count = 0
    async for rows in _pages(database, _SETTINGS, *_FIELDS, after=-1):
        moves = [move for session_key, body in rows if body and (move := await _move(database, session_key, body))]
        await asyncio.gather(*map(database.commit, moves))
        count += len(moves)
    return count


async def _move(database: Store, session_key: int, old_settings: bytes) -> Transaction | None:
    settings = orjson.loads(old_settings)
    if not (values := provider_secrets.hidden_values(settings["provider"])):
        return None
    rows = await database.fetch(_KEY, session_key)
    old_key = rows[0][0] if rows else b'""'
    key, earlier_values = provider_secrets.unpack(database.vault.unseal(orjson.loads(old_key)))
    new_key = orjson.dumps(database.vault.seal(provider_secrets.pack(key, earlier_values | values)))
    new_settings = orjson.dumps(settings | {"provider": provider_secrets.masked(settings["provider"])})
    # In Postgres this also locks the session, so that no other commit comes between the next two statements.
    transaction = Transaction.of("UPDATE sessions SET files_dirty = 1 WHERE session_key = ?", (session_key,))
    transaction.add(
        "INSERT INTO documents SELECT session_key, 'provider_key', ? FROM documents "
        "WHERE session_key = ? AND name = 'settings' AND body = ? "
        "ON CONFLICT (session_key, name) DO UPDATE SET body = excluded.body WHERE documents.body = ?",
        *(new_key, session_key, old_settings, old_key),
    )
    transaction.add(
        f"UPDATE documents SET body = ? WHERE session_key = ? AND name = 'settings' AND body = ? AND ({_KEY}) = ?",
        *(new_settings, session_key, old_settings, session_key, new_key),
    )
    return transaction


async def _mask_runs(database: Store) -> int:
    """Covers finished runs too: a run that was cancelled during a pause keeps its `refused_view`."""
    count = 0
    async for rows in _pages(database, _RUNS, *_FIELDS, after=""):
        updates = []
        for run_id, body in rows:
            run = orjson.loads(body) if body else {}
            if (mark := run.get("refused_view")) and (masked := provider_secrets.masked_fingerprint(mark)) != mark:
                values = (orjson.dumps(run | {"refused_view": masked}), run_id, body)
                updates.append(Transaction.of("UPDATE runs SET body = ? WHERE run_id = ? AND body = ?", values))
        await asyncio.gather(*map(database.commit, updates))
        count += len(updates)
    return count


def _mask_files(data_dir: Path, addresses: list[SessionRef]) -> bool:
    """Edits each file in place, since with session files turned off a file may be older than the database."""
    all_masked = True
    for address in addresses:
        try:
            mirror.mask_summary(data_dir / folder_of(address))
        except OSError as error:
            message = "cannot remove provider secrets from session.json; the next start will try again"
            log.warning(message, session_id=address.session_id, error=str(error))
            all_masked = False
    return all_masked
