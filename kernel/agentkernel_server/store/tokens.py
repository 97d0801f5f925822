"""Access tokens, stored only as hashes. A revoked token keeps its row, so that authentication stays required."""

import hashlib
import os
import secrets
from typing import NamedTuple

from agentkernel_protocol.base import Role
from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.util.clock import now_ms

_LIVE_GRANTS = "SELECT token_id, tenant, role FROM tokens WHERE revoked_ms IS NULL"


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
    """A fast hash is enough, since a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


async def create(database: Store, tenant: str, role: Role, label: str) -> tuple[str, str]:
    """Returns the token's id and the token. The token has only characters that a WebSocket subprotocol allows."""
    token_id, token = f"tok_{os.urandom(6).hex()}", f"ak_{secrets.token_urlsafe(32)}"
    row = (token_id, digest_of(token), tenant, role, label.encode(errors="replace"), now_ms())
    await database.commit(Transaction.of("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL)", row))
    return token_id, token


async def listing(database: Store) -> list[TokenRow]:
    query = "SELECT token_id, tenant, role, label, created_ms, revoked_ms FROM tokens ORDER BY created_ms, token_id"
    return [TokenRow(*row)._replace(label=row[3].decode()) for row in await database.fetch(query)]


async def revoke(database: Store, id_or_token: str) -> str | None:
    """Returns the token's id, or `None` if there is no such token."""
    query = "SELECT token_id FROM tokens WHERE token_id = ? OR digest = ?"
    if not (rows := await database.fetch(query, id_or_token.encode(errors="replace").decode(), digest_of(id_or_token))):
        return None
    update = "UPDATE tokens SET revoked_ms = COALESCE(revoked_ms, ?) WHERE token_id = ?"
    await database.commit(Transaction.of(update, (now_ms(), rows[0][0])))
    return str(rows[0][0])


async def any_made(database: Store) -> bool:
    return bool(await database.fetch("SELECT 1 FROM tokens LIMIT 1"))


async def grant_of(database: Store, digest: bytes) -> Grant | None:
    rows = await database.fetch(f"{_LIVE_GRANTS} AND digest = ?", digest)
    return Grant(*rows[0]) if rows else None


async def live_grants(database: Store) -> list[Grant]:
    return [Grant(*row) for row in await database.fetch(_LIVE_GRANTS)]
