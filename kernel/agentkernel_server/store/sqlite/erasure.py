"""Erases what a deleted session leaves after the commit: its folder, deferred rows, the WAL and bytes in free space."""

import contextlib
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.store import jobs
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite import large_deletes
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
# While commits arrive, sweeping takes a fifth of the writer's time.
_PAUSE_PER_SWEEP_SECOND = 4
_MAX_STOP_SECONDS = 30
# Each attempt waits a moment for readers.
_MAX_FAILED_ATTEMPTS_AT_STOP = 8


def add_jobs(transaction: Transaction) -> None:
    """For a transaction that removes content without deleting a session, and so leaves no tombstone to find."""
    transaction.add(jobs.ADD, *_SCRUB_JOB)
    if isinstance(transaction, SessionTransaction) and transaction.rewrites_lines:
        transaction.add(jobs.ADD, f"{_REMOVE_FILES_JOB}{folder_of(transaction.row.address)}")


class Eraser:
    """Runs on the writer thread. A durable job records that a sweep is due, so the sweep survives a crash."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        self._sweeper: Sweeper | None = None
        self._changes_at_last_slice = 0

    def start(self) -> None:
        """Only the process that holds the data folder's lock may call this. No other process sweeps."""
        try:
            self._sweeper = Sweeper(self._connection, self._path)
            # A crash may have come between a delete and its checkpoint.
            empty_wal(self._connection)
        except (OSError, sqlite3.Error) as error:
            log.warning(_UNFINISHED, error=str(error))
        self.after_delete()

    def after_commit(self, *, failed: bool = False) -> None:
        if self._sweeper is not None:
            self._sweeper.after_commit(failed=failed)

    def after_delete(self) -> None:
        deadline = time.monotonic() + _SMALL_DATABASE_SECONDS
        with _logging_failure():
            while self.step() is not None and time.monotonic() < deadline and self._is_small():
                pass

    def step(self) -> float | None:
        """Does a short part of the work. Returns the seconds until the next step, or `None` if none can follow now."""
        started, is_busy = time.monotonic(), self._connection.total_changes != self._changes_at_last_slice
        self.remove_folders()
        self.remove_redacted_files()
        with _logging_failure():
            if self._sweeper is not None and (self._delete_rows() or self._sweep_slice(self._sweeper)):
                self._changes_at_last_slice = self._connection.total_changes
                return (time.monotonic() - started) * _PAUSE_PER_SWEEP_SECOND if is_busy else 0
        return None

    def stop(self) -> None:
        if self._sweeper is None:
            return
        deadline, failures = time.monotonic() + _MAX_STOP_SECONDS, 0
        with contextlib.closing(self._sweeper), _logging_failure():
            self.remove_folders()
            while self._is_due():
                if time.monotonic() > deadline or failures == _MAX_FAILED_ATTEMPTS_AT_STOP:
                    log.warning(_UNFINISHED)
                    break
                failures = failures + 1 if self.step() is None else 0

    def remove_folders(self) -> None:
        execute = self._connection.execute
        with _logging_failure():
            if not (folders := execute("SELECT digest, folder FROM tombstones WHERE folder IS NOT NULL").fetchall()):
                return
            with self._transaction():
                execute(jobs.ADD, _SCRUB_JOB)
                for digest, name in folders:
                    with _logging_failure():
                        if (self._path.parent / name).exists():
                            shutil.rmtree(self._path.parent / name)
                        execute("UPDATE tombstones SET folder = NULL WHERE digest = ?", (digest,))

    def remove_redacted_files(self) -> None:
        """The session is still marked as dirty, so its files are then written again from the database."""
        execute = self._connection.execute
        with _logging_failure():
            for (job,) in execute("SELECT name FROM chores WHERE name GLOB ?", (f"{_REMOVE_FILES_JOB}*",)).fetchall():
                mirror.remove_files(self._path.parent / job.removeprefix(_REMOVE_FILES_JOB))
                with self._transaction():
                    execute(jobs.FINISH, (job,))

    def delete_rows(self) -> bool:
        """Deletes some rows of a large session. Returns whether more can be deleted now."""
        with _logging_failure():
            return self._delete_rows()
        return False

    def _delete_rows(self) -> bool:
        if (session_key := large_deletes.next_session(self._connection)) is None:
            return False
        with self._transaction():
            self._connection.execute(jobs.ADD, _SCRUB_JOB)
            large_deletes.delete_some_rows(self._connection, session_key)
        return True

    def _sweep_slice(self, sweeper: Sweeper) -> bool:
        """Returns whether another slice should follow: not if the sweep is complete, or a long read blocks it."""
        if not self._is_due():
            return False
        sweeper.note_written_pages()
        if not empty_wal(self._connection):
            return False
        with self._transaction():
            if is_clean := sweeper.sweep_slice():
                # This commit also makes other connections drop the pages that they have cached.
                self._connection.execute(jobs.FINISH, _SCRUB_JOB)
        return not is_clean

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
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
    while (session_key := large_deletes.next_session(connection)) is not None:
        large_deletes.delete_some_rows(connection, session_key)
    connection.execute("VACUUM")
    if not empty_wal(connection):
        raise SetupError("Another process is reading the database, so old pages remain; run this again when it ends.")
    connection.execute(jobs.FINISH, _SCRUB_JOB)
