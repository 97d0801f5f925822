"""The SQLite store. One thread commits all sessions' transactions in batches, and reads run concurrently."""

import asyncio
import errno
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store.base import StaleSessionError, Store, resolve, retryable_error
from agentkernel_server.store.migrations import migrate
from agentkernel_server.store.sqlite import erasure, large_deletes, large_rows
from agentkernel_server.store.sqlite.erasure import Eraser
from agentkernel_server.store.sqlite.file_writer import SessionFileWriter
from agentkernel_server.store.transaction import SessionTransaction, Transaction
from agentkernel_server.util.fair_queue import FairQueue

DATABASE_NAME = "kernel.db"
_BUSY_SECONDS = 5
_MAX_READS_PER_TENANT = 16

T = TypeVar("T")
_Work = Transaction | Callable[[sqlite3.Connection], Any]
_Job = tuple[_Work, asyncio.Future[Any]]


def advice_for(error: Exception) -> str:
    """Returns how to fix a failure of SQLite or of the file system."""
    # The low byte of an extended result code is the primary code.
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, StaleSessionError):
        return "try again"
    if code == sqlite3.SQLITE_FULL or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return "check that the data folder's disk has space, then try again"
    if isinstance(error, OSError) or code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return "check that --data-dir and its files can be written by this user, then try again"
    if code == sqlite3.SQLITE_IOERR:
        return "check the data folder's disk for faults, and for a quota or a limit on file size, then try again"
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
        return f"another process has locked {DATABASE_NAME}, so try again when it has finished"
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return f"{DATABASE_NAME} is damaged, so restore it from a backup"
    if code == sqlite3.SQLITE_TOOBIG:
        return "a value is larger than SQLite can store, so send less at once"
    if isinstance(error, MemoryError):
        return "give the kernel more memory, then try again"
    return "try again, and if it fails the same way, please report it"


def storage_error(cause: Exception) -> KernelError:
    return retryable_error(f"The kernel's storage failed ({cause}), so nothing was changed; {advice_for(cause)}.")


def connect(data_dir: Path) -> sqlite3.Connection:
    """Opens the database for writing. Creates or migrates it if necessary."""
    path = data_dir / DATABASE_NAME
    connection = None
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        # Always on, or earlier versions of a deleted session's rows would stay in free pages.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 8388608")
        migrate(connection)
    except (sqlite3.Error, OSError, SetupError) as error:
        if connection is not None:
            connection.close()
        if isinstance(error, SetupError):
            raise
        raise SetupError(f"Cannot open {path} ({getattr(error, 'strerror', error)}); {advice_for(error)}.") from error
    return connection


def apply(connection: sqlite3.Connection, transactions: list[Transaction]) -> None:
    """Commits all the transactions, or none."""
    execute = connection.execute
    try:
        execute("BEGIN IMMEDIATE")
        for transaction in transactions:
            if (fence := transaction.fence) is not None and execute(fence[0], fence[1]).rowcount != 1:
                raise StaleSessionError("another process has changed this session")
            for sql, values, _ in transaction.statements:
                if large_rows.is_large(sql, values):
                    large_rows.insert(connection, sql, values)
                else:
                    execute(sql, values)
        execute("COMMIT")
    finally:
        connection.rollback()


class SqliteStore(Store):
    """Writes use `sqlite3`, so a commit and its files cost one thread switch. `aiosqlite` costs one per statement."""

    def __init__(self, data_dir: Path, *, session_files: bool) -> None:
        super().__init__(_MAX_READS_PER_TENANT)
        self.data_dir: Path = data_dir
        self.session_files = session_files
        self._connection = connect(data_dir)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._loop = asyncio.get_running_loop()
        self._readers: list[aiosqlite.Connection] = []
        self.files = SessionFileWriter(self._connection, data_dir)
        self.eraser = Eraser(self._connection, data_dir / DATABASE_NAME)
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    async def open(self) -> None:
        # One connection for short reads and one for scans, so that a long search delays no session's load.
        for _ in range(2):
            path = self.data_dir / DATABASE_NAME
            self._readers.append(await aiosqlite.connect(path, timeout=_BUSY_SECONDS, isolation_level=None))

    async def aclose(self) -> None:
        for reader in self._readers:
            await reader.close()
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    async def fetch(self, sql: str, *values: Any, scan: bool = False) -> list[Any]:
        try:
            async with self._read_slot(scan):
                return list(await self._readers[scan].execute_fetchall(sql, values))
        except sqlite3.Error as error:
            raise storage_error(error) from error

    def commit(self, transaction: Transaction) -> asyncio.Future[None]:
        """Resolves once the transaction is on disk and the session's files are updated."""
        if transaction.removes_content:
            erasure.add_jobs(transaction)
        if isinstance(transaction, SessionTransaction) and large_deletes.defer_rows(transaction):
            return asyncio.create_task(self._delete_rows_after(self._submit(transaction)))
        return self._submit(transaction)

    async def _delete_rows_after(self, commit: asyncio.Future[None]) -> None:
        await commit
        while await self.between_commits(lambda _: self.eraser.delete_rows()):
            pass
        await self.between_commits(lambda _: self.eraser.after_delete())

    def between_commits(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Runs `work` on the writer thread. Once the eraser has started, write through `commit`, which notifies it."""
        return self._submit(work)

    def _submit(self, work: _Work) -> asyncio.Future[Any]:
        done = self._loop.create_future()
        self._jobs.put((work, done))
        return done

    # The methods below run on the writer thread.

    def _work(self) -> None:
        backlog: FairQueue[_Job] = FairQueue(lambda job: job[0].size if isinstance(job[0], Transaction) else 0)
        is_open = True
        while is_open or backlog:
            while is_open and not (backlog and self._jobs.empty()):
                if (job := self._jobs.get()) is None:
                    is_open = False
                else:
                    backlog.add(job[0].tenant if isinstance(job[0], Transaction) else "", job)
            batch = backlog.next_batch()
            self._commit_together([(work, done) for work, done in batch if isinstance(work, Transaction)])
            for work, done in batch:
                if not isinstance(work, Transaction):
                    self._run_alone(work, done)
            job = work = batch = None  # type: ignore[assignment]  # Frees large rows before the wait for more work.
        self.files.write_outdated_summaries()
        self.eraser.stop()
        self._connection.close()

    def _run_alone(self, work: Callable[[sqlite3.Connection], Any], done: asyncio.Future[Any]) -> None:
        try:
            self._loop.call_soon_threadsafe(resolve, [done], work(self._connection), None)
        except Exception as error:
            failure = storage_error(error) if isinstance(error, sqlite3.Error) else error
            self._loop.call_soon_threadsafe(resolve, [done], None, failure)

    def _commit_together(self, batch: list[tuple[Transaction, asyncio.Future[Any]]]) -> None:
        if not batch:
            return
        changes = [work for work, _ in batch if isinstance(work, SessionTransaction)]
        failure, started = None, time.monotonic()
        try:
            for change in changes:
                if change.creates and self.session_files and self.files.folder_exists(change.row):
                    self.eraser.remove_folders()
                    self.files.move_stray_folder(change.row)
            apply(self._connection, [work for work, _ in batch])
        except Exception as error:
            self.eraser.after_commit(failed=True)
            if len(batch) > 1:
                # Retry each transaction alone, so that a bad one does not fail the others.
                for job in batch:
                    self._commit_together([job])
                return
            self._record_failure(error, str(error))
            failure = storage_error(error)
        else:
            self.eraser.after_commit()
            self._record_success(started)
            if removes_content := any(work.removes_content for work, _ in batch):
                self.eraser.remove_redacted_files()
            for change in changes:
                if self.session_files and not change.erases:
                    self.files.after_commit(change)
            if removes_content or any(change.erases for change in changes):
                self.eraser.after_delete()
        self._loop.call_soon_threadsafe(resolve, [done for _, done in batch], None, failure)
