"""Opens the vault for the stored provider keys, and encrypts any keys that are still plain text."""

import asyncio
import sqlite3

import orjson
import structlog

from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store, as_setup_error
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.vault import Vault

log = structlog.get_logger()

# The conditions match indexes, so that a start reads only the rows that have a secret.
TABLES = (
    ("documents", "name", "name = 'provider_key' AND length(body) > 2"),
    ("snapshots", "digest", "is_secret = 1"),
    ("session_values", "name", "true"),
)
_PLAIN, _SEALED = "substr(body, 1, 1) = x'22'", "substr(body, 1, 1) = x'7b'"
SCRUB = "scrub_plain_keys"


async def open_vault(database: Store, secret: str | None) -> None:
    selects = (f"SELECT body FROM {table} WHERE {has_secret} AND {_SEALED}" for table, _, has_secret in TABLES)
    sealed = await database.fetch(f"{' UNION ALL '.join(selects)} LIMIT 1")
    database.vault = await asyncio.to_thread(Vault.of, sealed[0][0] if sealed else None, secret)


async def protect(database: Store, secret: str | None) -> None:
    """Call this as the kernel starts. With a secret, it encrypts every plain key."""
    with as_setup_error("Cannot encrypt or read the stored provider keys. "):
        await open_vault(database, secret)
        transaction = Transaction()
        for table, column, has_secret in TABLES if secret else ():
            select = f"SELECT session_key, {column}, body FROM {table} WHERE {has_secret} AND {_PLAIN}"
            update = f"UPDATE {table} SET body = ? WHERE session_key = ? AND {column} = ? AND body = ?"
            for key, name, body in await database.fetch(select, scan=True):
                transaction.add(update, orjson.dumps(database.vault.seal(orjson.loads(body))), key, name, body)
        if count := len(transaction.statements):
            transaction.add(jobs.ADD, SCRUB)
            await database.commit(transaction)
            log.info("encrypted the stored provider keys", count=count)


def scrub(connection: sqlite3.Connection) -> None:
    try:
        rewrite_if_due(connection)
    except sqlite3.Error as error:
        log.warning("traces of plain keys may stay in the database until the next start", error=str(error))


def rewrite_if_due(connection: sqlite3.Connection) -> None:
    """Rewrites the SQLite file, since `secure_delete` misses the copy that a row leaves when it changes pages."""
    if is_due := connection.execute(jobs.FIND, (SCRUB,)).fetchall():
        connection.execute("VACUUM")
    # Even if no scrub is due: after a crash the WAL may hold a plain key that has since been removed.
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] and is_due:
        raise sqlite3.OperationalError("another process is reading the database")
    if is_due:
        connection.execute(jobs.FINISH, (SCRUB,))
