"""Erases what a deleted session leaves after the commit: its folder, deferred rows, the WAL and bytes in free space."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.store import jobs
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite import bulk_rows, originals
from agentkernel_server.store.sqlite.slices import Slices, run_all
from agentkernel_server.store.sqlite.sweep import Sweeper
from agentkernel_server.store.sqlite.wal import empty_wal, pragma
from agentkernel_server.store.transaction import SessionTransaction, Transaction

log = structlog.get_logger()

_SCRUB_JOB = ("scrub_deleted_sessions",)
_REMOVE_FILES_JOB = "remove_session_files/"
_UNFINISHED = "pieces of deleted sessions may stay in the database until the next start"
# A database up to this size is swept before the delete is answered, within this time limit.
_SMALL_DATABASE_BYTES = 32 << 20
_SMALL_DATABASE_SECONDS = 0.3
# Commits wait while the sweep waits for a reader. So it waits briefly, and tries again after them.
_READER_TIMEOUT_MS = 15
_MAX_BLOCKED_SLICES = 16
# While commits arrive, sweeping takes a fifth of the writer's time.
_PAUSE_PER_SWEEP_SECOND = 4
_FOLDERS_PER_SLICE = 8
_MAX_STOP_SECONDS = 30
# Each attempt waits a moment for readers.
_MAX_FAILED_ATTEMPTS_AT_STOP = 8


def add_jobs(transaction: Transaction) -> None:
    """Records the work that must follow the commit. For the rest of a delete, the tombstone is that record."""
    if transaction.removes_content:
        transaction.add(jobs.ADD, *_SCRUB_JOB)
    if isinstance(transaction, SessionTransaction):
        if transaction.removes_content and transaction.rewrites_lines:
            transaction.add(jobs.ADD, f"{_REMOVE_FILES_JOB}{folder_of(transaction.row.address)}")
        if transaction.erases or (transaction.removes_content and transaction.rewrites_lines):
            originals.add_job(transaction)


class Eraser:
    """Runs on the writer thread. A durable job records that a sweep is due, so the sweep survives a crash."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        self._sweeper: Sweeper | None = None
        self._changes_at_last_slice = self._blocked_slices = 0
        self._reserved_keys: set[int] = set()

    def start(self) -> None:
        """Only the process that holds the data folder's lock may call this. No other process sweeps."""
        try:
            self._sweeper = Sweeper(self._connection, self._path)
            # A crash may have come between a delete and its checkpoint.
            empty_wal(self._connection)
        except (OSError, sqlite3.Error) as error:
            log.warning(_UNFINISHED, error=str(error))
        run_all(self.after_delete())

    def after_commit(self, *, failed: bool = False) -> None:
        if self._sweeper is not None:
            self._sweeper.after_commit(failed=failed)

    @contextlib.contextmanager
    def reserving(self, session_key: int) -> Iterator[None]:
        """While a fork or a delete works on the rows of this key, they do not count as abandoned."""
        self._reserved_keys.add(session_key)
        try:
            yield
        finally:
            self._reserved_keys.discard(session_key)

    def after_delete(self) -> Slices[None]:
        """The work that comes before a delete's response."""
        yield from self.remove_folders()
        self.remove_redacted_files()
        yield from self._remove_originals()
        with _logging_failure():
            # A fork that did not finish may have copied the deleted session's messages.
            while (session_key := self._abandoned_key()) is not None:
                self._delete_some_rows(session_key)
                yield
            spent = 0.0
            while self._sweeper is not None and spent < _SMALL_DATABASE_SECONDS and self._is_due():
                yield
                started = time.monotonic()
                if self._sweep_slice(self._sweeper) and not self._is_small():
                    break
                spent += time.monotonic() - started

    def delete_rows(self, session_key: int) -> Slices[None]:
        """Deletes the rows of a key that has no session, and yields after each commit."""
        with _logging_failure():
            while self._delete_some_rows(session_key):
                yield

    def step(self) -> float | None:
        """Does a short part of the work. Returns the seconds until the next step, or `None` if none can follow now."""
        started, is_busy = time.monotonic(), self._connection.total_changes != self._changes_at_last_slice
        self.remove_redacted_files()
        with _logging_failure():
            if self._sweeper is not None and self._erase_some(self._sweeper):
                self._changes_at_last_slice = self._connection.total_changes
                return (time.monotonic() - started) * _PAUSE_PER_SWEEP_SECOND if is_busy else 0
        return None

    def stop(self) -> None:
        if self._sweeper is None:
            return
        deadline, failures = time.monotonic() + _MAX_STOP_SECONDS, 0
        with contextlib.closing(self._sweeper), _logging_failure():
            run_all(self.remove_folders())
            while self._is_due():
                if time.monotonic() > deadline or failures == _MAX_FAILED_ATTEMPTS_AT_STOP:
                    log.warning(_UNFINISHED)
                    break
                failures = failures + 1 if self.step() is None else 0

    def remove_folders(self) -> Slices[None]:
        execute, digest = self._connection.execute, b""
        query = "SELECT digest, folder FROM tombstones WHERE folder IS NOT NULL AND digest > ? ORDER BY digest LIMIT ?"
        with _logging_failure():
            while folders := execute(query, (digest, _FOLDERS_PER_SLICE)).fetchall():
                with self.transaction():
                    execute(jobs.ADD, _SCRUB_JOB)
                    for digest, name in folders:
                        with _logging_failure():
                            mirror.remove_folder(self._path.parent / name)
                            execute("UPDATE tombstones SET folder = NULL WHERE digest = ?", (digest,))
                yield

    def remove_redacted_files(self) -> None:
        """The session is still marked as dirty, so its files are then written again from the database."""
        execute = self._connection.execute
        with _logging_failure():
            for (job,) in execute("SELECT name FROM chores WHERE name GLOB ?", (f"{_REMOVE_FILES_JOB}*",)).fetchall():
                mirror.remove_files(self._path.parent / job.removeprefix(_REMOVE_FILES_JOB))
                with self.transaction():
                    execute(jobs.FINISH, (job,))

    def _remove_originals(self) -> Slices[None]:
        with _logging_failure():
            for job in originals.due_jobs(self._connection):
                with _logging_failure():
                    originals.remove(self._path.parent, job)
                    with self.transaction():
                        self._connection.execute(jobs.FINISH, (job,))
                yield

    def _abandoned_key(self) -> int | None:
        keys = bulk_rows.keys_to_delete(self._connection)
        return next((key for key in keys if key not in self._reserved_keys), None)

    def _delete_some_rows(self, session_key: int) -> bool:
        with self.transaction():
            self._connection.execute(jobs.ADD, _SCRUB_JOB)
            return bulk_rows.delete_some(self._connection, session_key)

    def _erase_some(self, sweeper: Sweeper) -> bool:
        """Returns whether more should follow: not if the sweep is complete, or a long read blocks it."""
        if (session_key := self._abandoned_key()) is not None:
            self._delete_some_rows(session_key)
            return True
        if not self._is_due():
            return False
        if self._sweep_slice(sweeper):
            self._blocked_slices = 0
            return self._is_due()
        self._blocked_slices += 1
        return self._blocked_slices % _MAX_BLOCKED_SLICES != 0

    def _sweep_slice(self, sweeper: Sweeper) -> bool:
        """Returns False if a reader has kept it from emptying the WAL."""
        sweeper.note_written_pages()
        if not empty_wal(self._connection, _READER_TIMEOUT_MS):
            return False
        with self.transaction():
            if sweeper.sweep_slice():
                # This commit also makes other connections drop the pages that they have cached.
                self._connection.execute(jobs.FINISH, _SCRUB_JOB)
        return True

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """A write transaction whose pages the sweep will know about."""
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
        except Exception:
            self.after_commit(failed=True)
            raise
        self.after_commit()

    def _is_due(self) -> bool:
        return bool(self._connection.execute(jobs.FIND, _SCRUB_JOB).fetchall())

    def _is_small(self) -> bool:
        return pragma(self._connection, "page_count") * pragma(self._connection, "page_size") <= _SMALL_DATABASE_BYTES


@contextlib.contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        log.warning("cannot finish erasing a deleted session; will try again", error=str(error))


def scrub(connection: sqlite3.Connection) -> None:
    """Rewrites the whole database, which also shrinks it. The sweep stays due until the old pages are overwritten."""
    for session_key in bulk_rows.keys_to_delete(connection):
        while bulk_rows.delete_some(connection, session_key):
            pass
    connection.execute("VACUUM")
    if not empty_wal(connection):
        raise SetupError("Another process is reading the database, so old pages remain; run this again when it ends.")
    connection.execute(jobs.FINISH, _SCRUB_JOB)
