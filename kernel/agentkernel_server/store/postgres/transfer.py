"""Copies rows between SQLite and Postgres, which have the same tables."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from agentkernel_server.errors import SetupError
from agentkernel_server.store.migrations import migrate
from agentkernel_server.store.postgres import connections, schema
from agentkernel_server.store.queries.policies import ALL_OF_ANCESTORS
from agentkernel_server.store.rows import SESSION_COLUMNS, SessionRow
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite import copies
from agentkernel_server.store.sqlite.data_dir import mark_as_migrated
from agentkernel_server.store.sqlite.database import connect
from agentkernel_server.store.transaction import BULK_TABLES, NO_SESSION

_EXPORTED_TABLES = ("documents", "tools", "messages", "events")


@contextlib.asynccontextmanager
async def _connected(url: str) -> AsyncIterator[connections.Connection]:
    try:
        target = await connections.Connector(url, "agentkernel", must_write=False).connect(timeout=None)
        try:
            await schema.migrate(target)
            yield target
        finally:
            target.terminate()
    except (*connections.FAILURES, ValueError) as error:
        raise connections.setup_error(error) from None


async def move_into_postgres(data_dir: Path, url: str) -> dict[str, int]:
    """Copies everything in one transaction, and only into an empty database. Returns each table's row count."""
    with contextlib.closing(connect(data_dir)) as source:
        tables = [name for (name,) in source.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        tables = [name for name in tables if not name.startswith("sqlite_")]
        source.execute("BEGIN")
        async with _connected(url) as target, target.transaction():
            await target.execute(f"LOCK TABLE nodes, {', '.join(tables)}")
            await _check_empty(target, [name for name in tables if name != "chores"])
            counts = {}
            for table in tables:
                rows = source.execute(f"SELECT * FROM {table}")
                columns = [column[0] for column in rows.description]
                await target.execute(f"DELETE FROM {table}")
                status = await target.copy_records_to_table(table, records=rows, columns=columns)
                counts[table] = int(status.rpartition(" ")[2])
            await target.execute("UPDATE tombstones SET folder = NULL WHERE folder IS NOT NULL")
            # A crash may have interrupted the delete of a large session.
            for table in BULK_TABLES:
                owner = f"SELECT FROM sessions WHERE session_key = {table}.session_key"
                await target.execute(f"DELETE FROM {table} WHERE session_key <> {NO_SESSION} AND NOT EXISTS ({owner})")
            await target.execute(f"ANALYZE {', '.join(tables)}")
            # Write the marker before the commit, since the commit's response may be lost.
            if await target.fetchval("SELECT true FROM runs WHERE finish_order IS NULL LIMIT 1"):
                mark_as_migrated(data_dir)
    return counts


async def _check_empty(target: connections.Connection, tables: list[str]) -> None:
    if await target.fetchval("SELECT true FROM nodes WHERE expires > now()"):
        raise SetupError("A node is running on that database; stop it, and migrate before any node starts.")
    for table in tables:
        if await target.fetchval(f"SELECT true FROM {table} LIMIT 1"):
            raise SetupError(
                f"That database has {table.replace('_', ' ')} already, and two kernels cannot be merged; "
                "name an empty one, or add sessions with `agentkernel export` and `agentkernel import`."
            )


async def export(url: str, destination: Path, tenant: str | None, session_ids: Sequence[str]) -> int:
    """Like `copies.export`. Each session is copied to an in-memory SQLite database, to write its files from."""
    async with _connected(url) as source, source.transaction(isolation="repeatable_read", readonly=True):
        query = f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant = coalesce($1, tenant)"
        query += " AND (cardinality($2::text[]) = 0 OR session_id = ANY($2))"
        rows = [SessionRow.restore(tuple(each)) for each in await source.fetch(query, tenant, session_ids)]
        if unknown := [each for each in session_ids if each not in {row.session_id for row in rows}]:
            raise copies.no_such_session(unknown[0], str(tenant))
        with copies.atomic_folder(destination) as temporary, contextlib.closing(sqlite3.connect(":memory:")) as copy:
            migrate(copy)
            for row in rows:
                for table in _EXPORTED_TABLES:
                    if found := await source.fetch(f"SELECT * FROM {table} WHERE session_key = $1", row.session_key):
                        marks = ", ".join("?" * len(found[0]))
                        copy.executemany(f"INSERT INTO {table} VALUES ({marks})", map(tuple, found))
                folder = temporary / folder_of(row.address)
                mirror.write_folder(copy, folder, row)
                if row.address.is_child:
                    of_ancestors = await source.fetch(connections.numbered(ALL_OF_ANCESTORS), row.session_key)
                    mirror.add_ancestor_gates(folder, of_ancestors)
                copy.rollback()
    return len(rows)
