"""What is left of a deleted session once its rows are gone: its folder, the WAL, and stray bytes in pages."""

import shutil
import sqlite3
import time
from pathlib import Path

import structlog

log = structlog.get_logger()

_SCRUB = "scrub_deleted_sessions"
# Commits wait while the database is rewritten, so a kernel does it only to a small one, and seldom.
_LARGEST_SCRUBBED_BYTES = 32 << 20
_REST_PER_SCRUB_SECOND = 100
_REST_AFTER_FAILURE_SECONDS = 60
_READER_PATIENCE_MS = 250


class Eraser:
    """Runs on the writer's thread."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        # A crash may have come between a delete and its checkpoint.
        self._wal_holds_erased = True
        self._next_scrub = 0.0

    def finish(self, connection: sqlite3.Connection) -> None:
        """What cannot be done now is left for the next call."""
        try:
            self._remove_folders(connection)
            if time.monotonic() >= self._next_scrub and is_scrub_due(connection) and _is_small(connection):
                self._scrub(connection)
            if self._wal_holds_erased:
                self._wal_holds_erased = not empty_wal(connection)
        except (OSError, sqlite3.Error) as error:
            log.warning("cannot finish erasing a deleted session; will try again", error=str(error))

    def _remove_folders(self, connection: sqlite3.Connection) -> None:
        for digest, name in connection.execute(
            "SELECT digest, folder FROM tombstones WHERE folder IS NOT NULL"
        ).fetchall():
            self._wal_holds_erased = True
            if (self._data_dir / name).exists():
                shutil.rmtree(self._data_dir / name)
            connection.execute("INSERT INTO chores VALUES (?) ON CONFLICT DO NOTHING", (_SCRUB,))
            connection.execute("UPDATE tombstones SET folder = NULL WHERE digest = ?", (digest,))

    def _scrub(self, connection: sqlite3.Connection) -> None:
        started = time.monotonic()
        self._next_scrub, self._wal_holds_erased = started + _REST_AFTER_FAILURE_SECONDS, True
        scrub(connection)
        self._next_scrub = started + (time.monotonic() - started) * _REST_PER_SCRUB_SECOND


def is_scrub_due(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM chores WHERE name = ?", (_SCRUB,)).fetchall())


def scrub(connection: sqlite3.Connection) -> None:
    """`secure_delete` misses the copies that a row leaves behind when it moves between pages, so all is rewritten."""
    connection.execute("VACUUM")
    connection.execute("DELETE FROM chores WHERE name = ?", (_SCRUB,))


def empty_wal(connection: sqlite3.Connection) -> bool:
    """Gives up soon if there is a long read, such as a backup, since commits wait meanwhile."""
    [(patience,)] = connection.execute("PRAGMA busy_timeout").fetchall()
    connection.execute(f"PRAGMA busy_timeout = {_READER_PATIENCE_MS}")
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        connection.execute(f"PRAGMA busy_timeout = {patience}")


def _is_small(connection: sqlite3.Connection) -> bool:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return bool(connection.execute(query).fetchall()[0][0] <= _LARGEST_SCRUBBED_BYTES)
