"""Background work on the data folder: erasing deleted sessions, and syncing the files of dirty sessions."""

import asyncio
import contextlib
from collections.abc import Iterable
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
_MAX_REPAIRS_BEFORE_SERVING = 200
_SESSIONS_PER_SYNC = 16


async def repair_after_start(database: SqliteStore) -> None:
    """Finishes work that a crash interrupted. A long sweep or many dirty sessions are left to `run_maintenance`."""
    await database.between_commits(lambda _: database.eraser.start())
    if database.session_files:
        for key in (await _dirty_sessions(database, now_ms()))[:_MAX_REPAIRS_BEFORE_SERVING]:
            await _complete_files(database, key)


async def run_maintenance(database: SqliteStore) -> None:
    await asyncio.gather(_erase_periodically(database), _sync_files_periodically(database))


async def finish_erasing(database: SqliteStore) -> None:
    """Commits continue meanwhile. Returns early if a long read or a storage failure blocks the work."""
    await database.in_slices(database.eraser.remove_folders())
    while (pause := await database.between_commits(lambda _: database.eraser.step())) is not None:  # noqa: ASYNC110
        await asyncio.sleep(pause)


async def _erase_periodically(database: SqliteStore) -> None:
    while True:
        await asyncio.sleep(seconds_to_next_tick(_ROUND_SECONDS))
        await finish_erasing(database)


async def _sync_files_periodically(database: SqliteStore) -> None:
    while database.session_files:
        await asyncio.sleep(seconds_to_next_tick(_ROUND_SECONDS))
        with contextlib.suppress(KernelError):
            keys = await _dirty_sessions(database, now_ms() - _ROUND_SECONDS * 1000)
            for start in range(0, len(keys), _SESSIONS_PER_SYNC):
                await _sync_files(database, keys[start : start + _SESSIONS_PER_SYNC])


async def _dirty_sessions(database: SqliteStore, unchanged_since_ms: int) -> list[int]:
    query = "SELECT session_key, updated_ms FROM sessions WHERE files_dirty = 1"
    rows = sorted(await database.fetch(query, scan=True), key=lambda row: -row[1])
    return [key for key, updated_ms in rows if updated_ms <= unchanged_since_ms]


def _complete_files(database: SqliteStore, session_key: int) -> asyncio.Future[SessionRow | None]:
    return database.in_slices(database.files.complete(session_key))


async def _sync_files(database: SqliteStore, session_keys: list[int]) -> None:
    rows = await asyncio.gather(*(_complete_files(database, key) for key in session_keys))
    if synced := await asyncio.to_thread(_fsync_folders, database.data_dir, filter(None, rows)):
        # The session stays dirty if it has changed meanwhile.
        sql = "UPDATE sessions SET files_dirty = 0 WHERE session_key = ? AND events_bytes = ? AND updated_ms = ?"
        await database.commit(Transaction.of(sql, *synced))


def _fsync_folders(data_dir: Path, rows: Iterable[SessionRow]) -> list[tuple[int, int, int]]:
    synced = []
    for row in rows:
        with contextlib.suppress(OSError):
            sync_folder(data_dir / folder_of(row.address))
            synced.append((row.session_key, row.events_bytes, row.updated_ms))
    return synced
