"""The Postgres store. One connection commits all sessions' transactions in batches, and reads run concurrently.

A large fork or delete does its bulk work on a second connection, and then commits there when its turn comes.
"""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterator
from operator import attrgetter
from typing import Any

from agentkernel_server.errors import KernelError
from agentkernel_server.store.base import StaleSessionError, Store, resolve, retryable_error
from agentkernel_server.store.postgres import connections, schema
from agentkernel_server.store.postgres.connections import Connection, Connector
from agentkernel_server.store.postgres.leases import Membership, eviction_error
from agentkernel_server.store.transaction import SessionTransaction, Statement, Transaction
from agentkernel_server.util.fair_queue import FairQueue

_STATEMENT_SECONDS = 30
_IN_DOUBT_SECONDS = 30
_RETRY_SECONDS = 0.2
_READERS, _SCANNERS = 6, 2
_MAX_READS_PER_TENANT = 8
_STALE = "another node has changed this session"

# Runs last and locks the node's row, so an eviction is either seen here or waits for the commit.
_CHECK_LEASES = """
    UPDATE nodes SET commits = $2 WHERE node_id = $1
    AND (SELECT count(*) FROM leases WHERE epoch = ANY($3) AND node_id = $1) = cardinality($3::bigint[])"""
_CLEAR_TOMBSTONE_FOLDERS = ("UPDATE tombstones SET folder = NULL WHERE folder IS NOT NULL", (), None)
_LOCK_TENANT = """INSERT INTO tenants (tenant) VALUES (?)
    ON CONFLICT (tenant) DO UPDATE SET finished_runs = tenants.finished_runs"""
_TENANT = attrgetter("tenant")

_Job = tuple[Transaction, asyncio.Future[None]]


@contextlib.asynccontextmanager
async def open_postgres(url: str, membership: Membership | None = None) -> AsyncIterator["PostgresStore"]:
    """A CLI command passes no membership: it holds no lease, and changes no stored session."""
    async with contextlib.aclosing(PostgresStore(url, membership)) as database:
        try:
            await database.open()
        except (*connections.FAILURES, ValueError) as error:
            raise connections.setup_error(error) from None
        yield database


class PostgresStore(Store):
    def __init__(self, url: str, membership: Membership | None) -> None:
        super().__init__(_MAX_READS_PER_TENANT)
        self.cluster_id = ""
        self._membership = membership
        self._connector = membership.connector if membership else Connector(url, "agentkernel", must_write=False)
        self._readers: list[connections.Pool] = []
        self._backlog: FairQueue[_Job] = FairQueue(lambda job: job[0].size)
        self._writing: asyncio.Task[None] | None = None
        self._writer: Connection | None = None
        self._writer_generation = self._commits = 0
        self._turn = asyncio.Lock()
        """Held to commit. `_was_committed` can count commits only if they happen one at a time."""
        self._bulk_slot = asyncio.Lock()
        self._bulk_turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._large_commits: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        # With no time limit, since a migration may be long.
        connection = await self._connector.connect(timeout=None)
        try:
            self.cluster_id = await schema.migrate(connection)
        finally:
            connection.terminate()
        for size in (_READERS, _SCANNERS):
            self._readers.append(await self._connector.open_pool(size, timeout=_STATEMENT_SECONDS))

    async def aclose(self) -> None:
        await asyncio.gather(*self._large_commits)
        if self._writing is not None:
            await self._writing
        self._close_writer()
        for pool in self._readers:
            pool.terminate()

    async def fetch(self, sql: str, *values: Any, scan: bool = False) -> list[Any]:
        if self._membership is not None:
            await self._membership.confirm()
        # Postgres refuses NUL in text. No stored id contains NUL, so an id that does is simply not found.
        arguments = [value.replace("\0", "\ufffd") if type(value) is str else value for value in values]
        try:
            async with self._read_slot(scan):
                return await self._readers[scan].fetch(connections.numbered(sql), *arguments)
        except connections.FAILURES as error:
            raise connections.storage_error(error) from error

    def commit(self, transaction: Transaction) -> asyncio.Future[None]:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if transaction.is_large:
            task = asyncio.create_task(self._commit_large(transaction, done))
            self._large_commits.add(task)
            task.add_done_callback(self._large_commits.discard)
            return done
        self._backlog.add(transaction.tenant, (transaction, done))
        if self._writing is None:
            self._writing = asyncio.create_task(self._write())
        return done

    async def _write(self) -> None:
        while self._backlog:
            async with self._turn:
                await self._commit_together(self._backlog.next_batch())
        self._writing = None

    async def _commit_large(self, transaction: Transaction, done: asyncio.Future[None]) -> None:
        # Each tenant has one place in the queue for the second connection.
        async with self._bulk_turns[transaction.tenant], self._bulk_slot:
            connection = None
            try:
                connection = await self._connect()
                await connection.execute("BEGIN")
                for sql, values, _ in transaction.take_bulk():
                    await connection.execute(connections.numbered(sql), *values)
            except Exception as error:
                resolve([done], None, self._failure(error))
            else:
                async with self._turn:
                    # A caller that has stopped waiting no longer holds the session's lock.
                    if not done.cancelled():
                        await self._commit_together([(transaction, done)], begun=connection)
            finally:
                if connection is not None:
                    connection.terminate()

    async def _commit_together(self, batch: list[_Job], begun: Connection | None = None) -> None:
        failure, started = None, time.monotonic()
        try:
            await self._apply([transaction for transaction, _ in batch], begun)
        except Exception as error:
            # Retry each alone, so a bad one does not fail the others. A `KernelError` applies to the whole batch,
            # which may even have been committed.
            if len(batch) > 1 and self._writer is not None and not isinstance(error, KernelError):
                for job in batch:
                    await self._commit_together([job])
                return
            failure = self._failure(error)
        else:
            self._record_success(started)
        resolve([done for _, done in batch], None, failure)

    def _failure(self, error: Exception) -> KernelError:
        self._record_failure(error, connections.cause_of(error))
        return error if isinstance(error, KernelError) else connections.storage_error(error)

    async def _apply(self, transactions: list[Transaction], begun: Connection | None) -> None:
        """Commits all the transactions, or none. `begun` is a connection that already has a part of their work."""
        if self._membership and self._membership.evicted.is_set():
            raise eviction_error()
        writer = begun or await self._connected()
        self._commits += 1
        try:
            if begun is None:
                await writer.execute("BEGIN")
            await _run(writer, transactions)
            if self._membership is not None:
                await self._check_leases(writer, self._membership, transactions)
        except Exception as error:
            try:
                await writer.execute("ROLLBACK")
            except connections.FAILURES:
                self._close_writer()
            await self._connector.reconnect_if_read_only(error)
            if isinstance(error, StaleSessionError) and self._membership is not None:
                await self._membership.heartbeat()
            raise
        try:
            await writer.execute("COMMIT")
        except connections.FAILURES:
            writer.terminate()
            self._close_writer()
            if not await self._was_committed():
                raise

    async def _check_leases(self, writer: Connection, membership: Membership, transactions: list[Transaction]) -> None:
        trees = {each.row.address.tree for each in transactions if isinstance(each, SessionTransaction)}
        if not trees <= membership.epochs.keys():
            raise StaleSessionError(_STALE)
        epochs = [membership.epochs[tree] for tree in trees]
        if await writer.execute(_CHECK_LEASES, membership.node_id, self._commits, epochs) != "UPDATE 1":
            membership.evicted.set()
            raise eviction_error()

    async def _was_committed(self) -> bool:
        """For a COMMIT whose response was lost. The node's row counts commits, and its lock waits for the last."""
        deadline = time.monotonic() + _IN_DOUBT_SECONDS
        while self._membership and time.monotonic() < deadline:
            with contextlib.suppress(*connections.FAILURES):
                query = "SELECT commits FROM nodes WHERE node_id = $1 FOR NO KEY UPDATE"
                commits = await (await self._connected()).fetchval(query, self._membership.node_id)
                if commits is None:
                    break
                return bool(commits == self._commits)
            self._close_writer()
            await asyncio.sleep(_RETRY_SECONDS)
        if self._membership is not None:
            # Memory may now differ from the database, so the node must start again from the database.
            self._membership.evicted.set()
        raise retryable_error(
            "The database went away during the commit, so the change may or may not have been made; "
            "reconnect, and send it again under the same idempotency_key."
        )

    async def _connected(self) -> Connection:
        if self._writer is None or self._writer.is_closed() or self._writer_generation != self._connector.generation:
            self._close_writer()
            self._writer_generation = self._connector.generation
            self._writer = await self._connect()
        return self._writer

    async def _connect(self) -> Connection:
        # If the connection is lost without Postgres noticing, its locks would block every node.
        idle = self._membership.lease_seconds if self._membership else _STATEMENT_SECONDS
        return await self._connector.connect(timeout=_STATEMENT_SECONDS, idle_seconds=idle)

    def _close_writer(self) -> None:
        if self._writer is not None:
            self._writer.terminate()
            self._writer = None


async def _run(writer: Connection, transactions: list[Transaction]) -> None:
    for sql, rows in _grouped([deque([each.fence]) for each in transactions if each.fence]):
        if len(await writer.fetchmany(connections.numbered(f"{sql} RETURNING 1"), rows)) != len(rows):
            raise StaleSessionError(_STALE)
    for sql, rows in _round_trips(transactions):
        await writer.executemany(connections.numbered(sql), rows)


def _round_trips(transactions: list[Transaction]) -> Iterator[tuple[str, list[Any]]]:
    """Groups equal statements of different sessions, which are independent, into one round trip.

    Statements on shared rows run last, so their locks are short, and in order of digest or tenant, so two nodes cannot
    deadlock.
    """
    own: list[deque[Statement]] = []
    shared: list[Statement] = []
    snapshots: list[Statement] = []
    for tenant, of_tenant in itertools.groupby(sorted(transactions, key=_TENANT), key=_TENANT):
        locked: list[deque[Statement]] = []
        for transaction in of_tenant:
            snapshots += (each for each in transaction.statements if each[2] == "shared_snapshot")
            locked.append(deque(each for each in transaction.statements if each[2] == "tenant_lock"))
            if isinstance(transaction, SessionTransaction):
                own.append(deque(each for each in transaction.statements if each[2] in (None, "bulk")))
                shared += (each for each in transaction.statements if each[2] == "shared_rows")
                if transaction.erases:
                    shared.append(_CLEAR_TOMBSTONE_FOLDERS)
            else:
                shared += (each for each in transaction.statements if each[2] not in ("shared_snapshot", "tenant_lock"))
        if any(locked):
            shared.append((_LOCK_TENANT, (tenant,), None))
            shared += ((sql, values, None) for sql, rows in _grouped(locked) for values in rows)
    yield from _grouped(own)
    yield from _grouped([deque(sorted(snapshots, key=lambda each: each[1][1]) + shared)])


def _grouped(queues: list[deque[Statement]]) -> Iterator[tuple[str, list[Any]]]:
    """Yields each SQL text with the rows of values to run it on. Each queue's statements keep their order."""
    while queues := [queue for queue in queues if queue]:
        sql, rows = queues[0][0][0], []
        for queue in queues:
            while queue and queue[0][0] == sql:
                rows.append(queue.popleft()[1])
        yield sql, rows
