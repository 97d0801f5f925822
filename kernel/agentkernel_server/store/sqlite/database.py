"""The SQLite store. One thread commits all sessions' transactions in batches, and reads run concurrently.

Work that grows with a session is a generator. The thread runs it one slice at a time, with other commits in between.
"""

import asyncio
import contextlib
import errno
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import aiosqlite

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store import jobs
from agentkernel_server.store.base import StaleSessionError, Store, resolve, retryable_error
from agentkernel_server.store.migrations import migrate
from agentkernel_server.store.sqlite import bulk_rows, erasure, large_rows
from agentkernel_server.store.sqlite.erasure import Eraser
from agentkernel_server.store.sqlite.file_writer import SessionFileWriter
from agentkernel_server.store.sqlite.job_queue import JobQueue
from agentkernel_server.store.sqlite.slices import Slices, run_all
from agentkernel_server.store.transaction import MessageCopy, SessionTransaction, Transaction
from agentkernel_server.util.fair_queue import SHARE_BYTES, FairQueue

DATABASE_NAME = "kernel.db"
_BUSY_SECONDS = 5
_MAX_READS_PER_TENANT = 16

T = TypeVar("T")


class _Job(NamedTuple):
    tenant: str
    work: Transaction | Slices[Any]
    waiters: list[asyncio.Future[Any]]


def _size_of(job: _Job) -> int:
    return job.work.size if isinstance(job.work, Transaction) else SHARE_BYTES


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
        self._jobs: JobQueue[_Job] = JobQueue()
        self._backlog: FairQueue[_Job] = FairQueue(_size_of)
        """Only the writer thread uses this."""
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
        self._jobs.close()
        await asyncio.to_thread(self._thread.join)

    async def fetch(self, sql: str, *values: Any, scan: bool = False) -> list[Any]:
        try:
            async with self._read_slot(scan):
                return list(await self._readers[scan].execute_fetchall(sql, values))
        except sqlite3.Error as error:
            raise storage_error(error) from error

    def commit(self, transaction: Transaction) -> asyncio.Future[None]:
        """Resolves once the transaction is on disk and the session's files are updated."""
        done: asyncio.Future[None] = self._loop.create_future()
        work: Transaction | Slices[None] = transaction
        erasure.add_jobs(transaction)
        if transaction.is_large and isinstance(transaction, SessionTransaction):
            transaction.take_bulk()
            copy = transaction.copies
            work = self._large_fork(transaction, copy, done) if copy else self._large_delete(transaction)
        self._jobs.put(_Job(transaction.tenant, work, [done]))
        return done

    def between_commits(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Runs `work` on the writer thread. Once the eraser has started, write through `commit`, which notifies it."""

        def one_slice() -> Slices[T]:
            yield from ()
            return work(self._connection)

        return self.in_slices(one_slice())

    def in_slices(self, work: Slices[T]) -> asyncio.Future[T]:
        """Runs `work` on the writer thread, and commits other work wherever it yields."""
        done = self._loop.create_future()
        self._jobs.put(_Job("", work, [done]))
        return done

    # The methods below run on the writer thread.

    def _work(self) -> None:
        is_open = True
        while is_open or self._backlog:
            while is_open and not (self._backlog and self._jobs.groups.empty()):
                is_open = self._take_jobs()
            self._run_batch()
        self.files.write_outdated_summaries()
        self.eraser.stop()
        self._connection.close()

    # These two are methods so that no local variable keeps large rows alive while the thread waits.

    def _take_jobs(self) -> bool:
        """Waits for more jobs. Returns False once the store is closing."""
        group = self._jobs.groups.get()
        for job in group or ():
            self._backlog.add(job.tenant, job)
        return group is not None

    def _run_batch(self) -> None:
        batch = self._backlog.next_batch()
        self._commit_together([(work, waiters) for _, work, waiters in batch if isinstance(work, Transaction)])
        for tenant, work, waiters in batch:
            if not isinstance(work, Transaction):
                self._run_slice(tenant, work, waiters)

    def _run_slice(self, tenant: str, work: Slices[Any], waiters: list[asyncio.Future[Any]]) -> None:
        try:
            next(work)
        except StopIteration as end:
            self._loop.call_soon_threadsafe(resolve, waiters, end.value, None)
        except Exception as error:
            failure = storage_error(error) if isinstance(error, sqlite3.Error) else error
            self._loop.call_soon_threadsafe(resolve, waiters, None, failure)
        else:
            self._backlog.add(tenant, _Job(tenant, work, waiters))

    def _commit_together(self, batch: list[tuple[Transaction, list[asyncio.Future[Any]]]]) -> None:
        if not batch:
            return
        try:
            self._apply([work for work, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                self._loop.call_soon_threadsafe(resolve, batch[0][1], None, self._failure(error))
                return
            # Retry each transaction alone, so that a bad one does not fail the others.
            for job in batch:
                self._commit_together([job])
            return
        finished: list[asyncio.Future[Any]] = []
        deletes: dict[str, list[asyncio.Future[Any]]] = {}
        for work, waiters in batch:
            if isinstance(work, SessionTransaction) and not self._update_files(work):
                self._backlog.add(work.tenant, _Job(work.tenant, self._complete_files(work), waiters))
            elif work.removes_content or (isinstance(work, SessionTransaction) and work.erases):
                deletes.setdefault(work.tenant, []).extend(waiters)
            else:
                finished += waiters
        for tenant, waiters in deletes.items():
            self._backlog.add(tenant, _Job(tenant, self.eraser.after_delete(), waiters))
        self._loop.call_soon_threadsafe(resolve, finished, None, None)

    def _apply(self, transactions: list[Transaction]) -> None:
        started = time.monotonic()
        try:
            for change in transactions if self.session_files else ():
                if isinstance(change, SessionTransaction) and change.creates and self.files.folder_exists(change.row):
                    run_all(self.eraser.remove_folders())
                    self.files.move_stray_folder(change.row)
            apply(self._connection, transactions)
        except Exception:
            self.eraser.after_commit(failed=True)
            raise
        self.eraser.after_commit()
        self._record_success(started)

    def _failure(self, error: Exception) -> KernelError:
        self._record_failure(error, str(error))
        return storage_error(error)

    def _update_files(self, change: SessionTransaction) -> bool:
        """Returns False if `_complete_files` must follow."""
        if change.rewrites_lines:
            self.eraser.remove_redacted_files()
        return not self.session_files or change.erases or self.files.after_commit(change)

    def _complete_files(self, change: SessionTransaction) -> Slices[None]:
        # The change is committed, so it must not be reported as failed. Maintenance repairs the files later.
        with contextlib.suppress(sqlite3.Error):
            yield from self.files.complete(change.row.session_key)
        if change.removes_content:
            yield from self.eraser.after_delete()

    def _large_fork(self, change: SessionTransaction, copy: MessageCopy, done: asyncio.Future[None]) -> Slices[None]:
        key, copied = change.row.session_key, 0
        change.add(jobs.FINISH, bulk_rows.delete_job(key))
        with self.eraser.reserving(key):
            try:
                while copied < copy.last_position:
                    with self.eraser.transaction():
                        count = bulk_rows.copy_some(self._connection, copy, key, copied)
                    copied += count
                    yield
                    # A caller that has stopped waiting no longer holds the source's lock.
                    if not count or done.cancelled():
                        raise StaleSessionError("the session may have changed while it was copied")
                self._apply([change])
            except Exception as error:
                failure = self._failure(error)
                yield from self.eraser.delete_rows(key)
                raise failure from error
        if not self._update_files(change):
            yield from self._complete_files(change)

    def _large_delete(self, change: SessionTransaction) -> Slices[None]:
        key = change.row.session_key
        change.add(jobs.ADD, bulk_rows.delete_job(key))
        try:
            self._apply([change])
        except Exception as error:
            raise self._failure(error) from error
        with self.eraser.reserving(key):
            yield from self.eraser.delete_rows(key)
        yield from self.eraser.after_delete()
