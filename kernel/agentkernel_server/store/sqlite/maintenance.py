"""Work on the data folder that no command waits for: erasing, catching files up, and clearing their dirty marks."""

import asyncio
import contextlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from agentkernel_server.errors import KernelError
from agentkernel_server.store.rows import SessionRow
from agentkernel_server.store.session_files.mirror import sync_folder
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite.database import SqliteStore
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import seconds_to_next_tick

_ROUND_SECONDS = 5
_BEFORE_SERVING = 200
_SETTLED_TOGETHER = 16


async def repair_after_start(database: SqliteStore) -> None:
    """Does what a crash may have cut off. A long sweep or a large backlog of files is left to `keep_up`."""
    await database.between_commits(lambda _: database.eraser.start())
    if database.session_files:
        for key in (await _dirty_sessions(database, now_ms()))[:_BEFORE_SERVING]:
            await database.between_commits(partial(database.complete_files, session_key=key))


async def run_maintenance(database: SqliteStore) -> None:
    await asyncio.gather(_keep_erasing(database), _keep_files_up(database))


async def finish_erasing(database: SqliteStore) -> None:
    """Commits go on meanwhile. It returns early if a long read or a storage failure blocks the work."""
    while (pause := await database.between_commits(lambda _: database.eraser.step())) is not None:  # noqa: ASYNC110
        await asyncio.sleep(pause)


async def _keep_erasing(database: SqliteStore) -> None:
    while True:
        await asyncio.sleep(seconds_to_next_tick(_ROUND_SECONDS))
        await finish_erasing(database)


async def _keep_files_up(database: SqliteStore) -> None:
    while True:
        await asyncio.sleep(seconds_to_next_tick(_ROUND_SECONDS))
        with contextlib.suppress(KernelError):
            if database.session_files:
                keys = await _dirty_sessions(database, now_ms() - _ROUND_SECONDS * 1000)
                for start in range(0, len(keys), _SETTLED_TOGETHER):
                    await _settle_files(database, keys[start : start + _SETTLED_TOGETHER])


async def _dirty_sessions(database: SqliteStore, unchanged_since_ms: int) -> list[int]:
    query = "SELECT session_key, updated_ms FROM sessions WHERE files_dirty = 1"
    rows = sorted(await database.fetch(query, scan=True), key=lambda row: -row[1])
    return [key for key, updated_ms in rows if updated_ms <= unchanged_since_ms]


async def _settle_files(database: SqliteStore, session_keys: list[int]) -> None:
    work = (partial(database.complete_files, session_key=key) for key in session_keys)
    rows = await asyncio.gather(*map(database.between_commits, work))
    transaction = Transaction()
    for row in await asyncio.to_thread(_synced, database.data_dir, filter(None, rows)):
        # The mark stays if the session has changed meanwhile.
        transaction.add(
            "UPDATE sessions SET files_dirty = 0 WHERE session_key = ? AND events_bytes = ? AND updated_ms = ?",
            *(row.session_key, row.events_bytes, row.updated_ms),
        )
    if transaction.statements:
        await database.commit(transaction)


def _synced(data_dir: Path, rows: Iterable[SessionRow]) -> list[SessionRow]:
    synced = []
    for row in rows:
        with contextlib.suppress(OSError):
            sync_folder(data_dir / folder_of(row.address))
            synced.append(row)
    return synced
