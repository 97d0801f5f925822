"""Access tokens. Only their hashes are stored, and a revoked one keeps its row, so that tokens stay on."""

import contextlib
import hashlib
import os
import secrets
import sqlite3
from pathlib import Path
from typing import NamedTuple

from agentkernel_protocol.base import Role
from agentkernel_server.errors import SetupError
from agentkernel_server.ids import now_ms
from agentkernel_server.store.sqlite import DATABASE_NAME, Database, connect

_ANY = "SELECT 1 FROM tokens LIMIT 1"


class Grant(NamedTuple):
    token_id: str
    tenant: str
    role: Role


class TokenRow(NamedTuple):
    token_id: str
    tenant: str
    role: Role
    label: str
    created_ms: int
    revoked_ms: int | None


def digest_of(token: str) -> bytes:
    """A fast hash will do, since a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def create(connection: sqlite3.Connection, tenant: str, role: Role, label: str) -> tuple[str, str]:
    """Gives the token's id and the token, whose characters all fit in a WebSocket subprotocol."""
    token_id, token = f"tok_{os.urandom(6).hex()}", f"ak_{secrets.token_urlsafe(32)}"
    row = (token_id, digest_of(token), tenant, role, label.encode(errors="replace"), now_ms())
    connection.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
    return token_id, token


def listing(connection: sqlite3.Connection) -> list[TokenRow]:
    query = "SELECT token_id, tenant, role, label, created_ms, revoked_ms FROM tokens ORDER BY created_ms, token_id"
    return [TokenRow(*row)._replace(label=row[3].decode()) for row in connection.execute(query)]


def revoke(connection: sqlite3.Connection, id_or_token: str) -> str | None:
    """Gives the token's id, or `None` if there is no such token."""
    rows = connection.execute(
        "UPDATE tokens SET revoked_ms = COALESCE(revoked_ms, ?) WHERE token_id = ? OR digest = ? RETURNING token_id",
        (now_ms(), id_or_token.encode(errors="replace").decode(), digest_of(id_or_token)),
    ).fetchall()
    return rows[0][0] if rows else None


def any_made_in(data_dir: Path) -> bool:
    """For a kernel that has not opened its database yet."""
    if not os.path.exists(data_dir / DATABASE_NAME):
        return False
    try:
        with contextlib.closing(connect(data_dir)) as connection:
            return connection.execute(_ANY).fetchone() is not None
    except sqlite3.Error as error:
        raise SetupError(f"Cannot read {data_dir / DATABASE_NAME} ({error}); restore it from a backup.") from None


async def any_made(database: Database) -> bool:
    return bool(await database.fetch(_ANY))


async def grant_of(database: Database, digest: bytes) -> Grant | None:
    rows = await database.fetch(
        "SELECT token_id, tenant, role FROM tokens WHERE digest = ? AND revoked_ms IS NULL", digest
    )
    return Grant(*rows[0]) if rows else None


async def live_grants(database: Database) -> list[Grant]:
    rows = await database.fetch("SELECT token_id, tenant, role FROM tokens WHERE revoked_ms IS NULL")
    return [Grant(*row) for row in rows]
