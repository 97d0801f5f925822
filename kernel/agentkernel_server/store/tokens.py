"""Access tokens, stored only as hashes. A revoked token keeps its row, so that authentication stays required."""

import hashlib
import os
import secrets
from typing import NamedTuple

import orjson

from agentkernel_protocol.base import ClientRole, Role
from agentkernel_server.model.stored import known_fields
from agentkernel_server.model.users import User
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.util.clock import now_ms

USER_PREFIX = "aku_"
_LIVE_GRANTS = """SELECT token_id, tenant, role, expires_ms FROM tokens
    WHERE revoked_ms IS NULL AND (expires_ms IS NULL OR expires_ms > ?)"""


class Grant(NamedTuple):
    token_id: str
    tenant: str
    role: ClientRole
    expires_ms: int | None = None
    user: User | None = None
    issuer_id: str = ""
    """For an end user: the token that issued this one."""


ANONYMOUS = Grant("anonymous", DEFAULT_TENANT, "admin")
"""The grant of every client while there are no tokens."""


class TokenRow(NamedTuple):
    token_id: str
    tenant: str
    role: Role
    label: str
    created_ms: int
    revoked_ms: int | None
    expires_ms: int | None


def digest_of(token: str) -> bytes:
    """A fast hash is enough, since a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


async def create(
    database: Store, tenant: str, role: Role, label: str, expires_ms: int | None = None
) -> tuple[str, str]:
    """Returns the token's id and the token. The token has only characters that a WebSocket subprotocol allows."""
    token_id, token = f"tok_{os.urandom(6).hex()}", f"ak_{secrets.token_urlsafe(32)}"
    row = (token_id, digest_of(token), tenant, role, label.encode(errors="replace"), now_ms(), expires_ms)
    await database.commit(Transaction.of("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL, ?)", row))
    return token_id, token


async def listing(database: Store) -> list[TokenRow]:
    query = f"SELECT {', '.join(TokenRow._fields)} FROM tokens ORDER BY created_ms, token_id"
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
    rows = await database.fetch(f"{_LIVE_GRANTS} AND digest = ?", now_ms(), digest)
    return Grant(*rows[0]) if rows else None


async def live_grants(database: Store) -> list[Grant]:
    return [Grant(*row) for row in await database.fetch(_LIVE_GRANTS, now_ms())]


async def is_live(database: Store, token_id: str) -> bool:
    return bool(await database.fetch(f"{_LIVE_GRANTS} AND token_id = ?", now_ms(), token_id))


# End users


async def issue(database: Store, issuer: Grant, user: User, expires_ms: int) -> str:
    token = f"{USER_PREFIX}{secrets.token_urlsafe(32)}"
    row = (digest_of(token), issuer.tenant, issuer.token_id, expires_ms, orjson.dumps(user))
    await database.commit(Transaction.of("INSERT INTO user_tokens VALUES (?, ?, ?, ?, ?)", row))
    return token


async def user_grant_of(database: Store, digest: bytes) -> Grant | None:
    """The caller checks that the issuer is still live."""
    query = "SELECT tenant, issuer_id, expires_ms, body FROM user_tokens WHERE digest = ? AND expires_ms > ?"
    for tenant, issuer_id, expires_ms, body in await database.fetch(query, digest, now_ms()):
        user = User(**known_fields(User, orjson.loads(body)))
        return Grant(user.token_id, tenant, "user", expires_ms, user, issuer_id)
    return None


async def delete_expired(database: Store) -> None:
    if await database.fetch("SELECT 1 FROM user_tokens WHERE expires_ms <= ? LIMIT 1", now := now_ms()):
        transaction = Transaction.of("DELETE FROM user_tokens WHERE expires_ms <= ?", (now,))
        transaction.removes_content = True  # The metadata may be personal data.
        await database.commit(transaction)
