"""Sessions' provider keys at rest: finding the vault that opens them, and encrypting those that are plain."""

import asyncio
import sqlite3

import orjson
import structlog

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store.base import Store
from agentkernel_server.store.encryption.vault import Vault
from agentkernel_server.store.transaction import Transaction

log = structlog.get_logger()

# Worded as the index `documents_with_keys` is, so that a start reads no other session.
_KEYS = "SELECT session_key, body FROM documents WHERE name = 'provider_key' AND length(body) > 2"
_PLAIN = f"{_KEYS} AND substr(body, 1, 1) = x'22'"
_SEALED = f"{_KEYS} AND substr(body, 1, 1) = x'7b'"
SCRUB = "scrub_plain_keys"


async def open_vault(database: Store, secret: str | None) -> None:
    sealed = await database.fetch(f"{_SEALED} LIMIT 1")
    database.vault = await asyncio.to_thread(Vault.of, sealed[0][1] if sealed else None, secret)


async def protect(database: Store, secret: str | None) -> None:
    """For a kernel that is starting. With a secret, it leaves no row with a plain key."""
    try:
        await open_vault(database, secret)
        if secret and (rows := await database.fetch(_PLAIN, scan=True)):
            transaction = Transaction()
            for session_key, body in rows:
                transaction.add(
                    "UPDATE documents SET body = ? WHERE session_key = ? AND name = 'provider_key' AND body = ?",
                    *(orjson.dumps(database.vault.seal(orjson.loads(body))), session_key, body),
                )
            transaction.add("INSERT INTO chores VALUES (?) ON CONFLICT DO NOTHING", SCRUB)
            await database.commit(transaction)
            log.info("encrypted the stored provider keys", count=len(rows))
    except KernelError as error:
        raise SetupError(f"Cannot encrypt or read the stored provider keys. {error.message}") from None


def scrub(connection: sqlite3.Connection) -> None:
    """`secure_delete` misses the copies that a row leaves behind when it moves between pages, so all is rewritten."""
    try:
        is_due = connection.execute("SELECT 1 FROM chores WHERE name = ?", (SCRUB,)).fetchall()
        if is_due:
            connection.execute("VACUUM")
        # Also when none is due: after a crash the WAL may hold a plain key that has since been removed.
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] and is_due:
            raise sqlite3.OperationalError("another process is reading the database")
        if is_due:
            connection.execute("DELETE FROM chores WHERE name = ?", (SCRUB,))
    except sqlite3.Error as error:
        log.warning("traces of plain keys may stay in the database until the next start", error=str(error))
