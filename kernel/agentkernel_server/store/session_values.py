"""The SQL of a session's private key-value store. With a secret key, the values are encrypted."""

from typing import Any, NamedTuple

import orjson

from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.store.vault import Vault

_SELECT = "SELECT name, body, version FROM session_values WHERE session_key = ?"
_PUT = """INSERT INTO session_values VALUES (?, ?, ?, ?, ?) ON CONFLICT (session_key, name)
    DO UPDATE SET version = excluded.version, size = excluded.size, body = excluded.body"""
_LAST_CHARACTER = chr(0x10FFFF)


class Entry(NamedTuple):
    key: str
    value: Any = None
    version: str = ""


async def get(database: Store, session_key: int, key: str) -> Entry:
    found = await _entries(database, f"{_SELECT} AND name = ?", session_key, key)
    return found[0] if found else Entry(key)


async def page(database: Store, session_key: int, prefix: str, after: str, limit: int) -> list[Entry]:
    sql = f"{_SELECT} AND name > ? AND name BETWEEN ? AND ? ORDER BY name LIMIT ?"
    # No key is longer than 256 characters, so none with the prefix sorts after this bound.
    return await _entries(database, sql, session_key, after, prefix, prefix + _LAST_CHARACTER * 256, limit)


async def _entries(database: Store, sql: str, *values: Any) -> list[Entry]:
    return [
        Entry(key, orjson.loads(database.vault.unseal(orjson.loads(body))), version)
        for key, body, version in await database.fetch(sql, *values)
    ]


async def used_by_other_keys(database: Store, session_key: int, key: str) -> tuple[int, int]:
    """Returns their number and their bytes."""
    sql = "SELECT count(*), coalesce(sum(size), 0) FROM session_values WHERE session_key = ? AND name != ?"
    [(count, size)] = await database.fetch(sql, session_key, key)
    return count, int(size)


def put(transaction: SessionTransaction, vault: Vault, key: str, value: bytes, version: str) -> None:
    """`value` is JSON."""
    body = orjson.dumps(vault.seal(value.decode()))
    transaction.add(_PUT, transaction.row.session_key, key, version, len(value), body)


def delete(transaction: SessionTransaction, key: str) -> None:
    transaction.add("DELETE FROM session_values WHERE session_key = ? AND name = ?", transaction.row.session_key, key)
    transaction.removes_content = True
