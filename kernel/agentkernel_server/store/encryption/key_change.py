"""Encrypts every stored secret with a new secret key, in one transaction, while no kernel runs."""

import contextlib
import sqlite3
from pathlib import Path

import orjson

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store import jobs
from agentkernel_server.store.encryption import keys
from agentkernel_server.store.sqlite.data_dir import try_to_lock
from agentkernel_server.store.sqlite.database import advice_for, connect
from agentkernel_server.store.vault import Vault

_STATEMENTS = [
    (
        f"SELECT session_key, {column}, body FROM {table} WHERE {has_secret}",
        f"UPDATE {table} SET body = ? WHERE session_key = ? AND {column} = ?",
    )
    for table, column, has_secret in keys.TABLES
]


def change_in_sqlite(data_dir: Path, old: Vault, new: Vault) -> int:
    """Returns the number of values that were encrypted."""
    if (lock := try_to_lock(data_dir)) is None:
        raise SetupError(f"A kernel is using {data_dir}; stop it first, or it would go on using the old secret key.")
    try:
        with contextlib.closing(connect(data_dir)) as connection:
            count = _update_sqlite(connection, old, new)
            _remove_old_values(connection)
    finally:
        lock.release()
    return count


def _update_sqlite(connection: sqlite3.Connection, old: Vault, new: Vault) -> int:
    count = 0
    try:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for select, update in _STATEMENTS:
                rows = _encrypted_again(connection.execute(select).fetchall(), old, new)
                connection.executemany(update, rows)
                count += len(rows)
            # If this process dies before it has rewritten the file, the kernel's next start does that.
            connection.execute(jobs.ADD, (keys.SCRUB,))
    except sqlite3.Error as error:
        raise SetupError(f"Cannot change the secret key ({error}); {advice_for(error)}.") from None
    return count


def _remove_old_values(connection: sqlite3.Connection) -> None:
    try:
        keys.rewrite_if_due(connection)
    except sqlite3.Error as error:
        raise SetupError(
            f"The secret key is changed, but the file may still hold values that the old one opens ({error}); "
            "close other programs that use the database, check that its disk has space, and run this again."
        ) from None


async def change_in_postgres(url: str, old: Vault, new: Vault) -> int:
    """Returns the number of values that were encrypted."""
    # The cluster's dependencies are optional.
    from agentkernel_server.store.postgres import connections, schema

    count = 0
    try:
        connection = await connections.Connector(url, "agentkernel", must_write=True).connect(timeout=None)
        with contextlib.ExitStack() as stack:
            stack.callback(connection.terminate)
            await schema.migrate(connection)
            async with connection.transaction():
                # A node that starts meanwhile waits for this lock, and only then checks its secret key.
                await connection.execute("LOCK TABLE nodes")
                if await connection.fetchval("SELECT true FROM nodes WHERE expires > clock_timestamp()"):
                    raise SetupError(
                        "A node is running on that database; stop every node first. "
                        "A node that was killed counts as running for its lease_seconds."
                    )
                # An overdue node may only be frozen. Once evicted, it must join again, which checks its secret key.
                await connection.execute("DELETE FROM nodes")
                for select, update in _STATEMENTS:
                    rows = _encrypted_again(list(map(tuple, await connection.fetch(select))), old, new)
                    await connection.executemany(connections.numbered(update), rows)
                    count += len(rows)
    except (*connections.FAILURES, ValueError) as error:
        raise connections.setup_error(error) from None
    return count


def _encrypted_again(rows: list[tuple[int, str, bytes]], old: Vault, new: Vault) -> list[tuple[bytes, int, str]]:
    """Skips the values that the new key already opens, so that the command can be repeated after a crash."""
    changed = []
    for session_key, name, body in rows:
        document = orjson.loads(body)
        try:
            changed.append((orjson.dumps(new.seal(old.unseal(document))), session_key, name))
        except KernelError as refusal:
            try:
                new.unseal(document)
            except KernelError:
                raise SetupError(f"{refusal.message} Nothing was changed.") from None
    return changed
