"""The SQL that reads the records of the past: steps, snapshots, and versions of agents and of contexts."""

from collections.abc import Collection
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import NO_SESSION

_BATCH = 200


async def snapshots(database: Store, session_key: int, digests: Collection[str]) -> dict[str, Any]:
    """Returns the values of a session's snapshots, and of those that belong to no session."""
    values, wanted = {}, list(set(digests))
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        for digest, is_secret, body in await database.fetch(
            "SELECT digest, is_secret, body FROM snapshots "
            f"WHERE session_key IN (?, {NO_SESSION}) AND digest IN ({', '.join('?' * len(batch))})",
            *(session_key, *batch),
        ):
            values[digest] = orjson.loads(database.vault.unseal(orjson.loads(body)) if is_secret else body)
    return values


async def steps(database: Store, session_key: int, run_id: str, offset: int, limit: int) -> list[tuple[int, int, Json]]:
    """Returns (step, attempt, record) for each attempt."""
    rows = await database.fetch(
        "SELECT step, attempt, body FROM steps WHERE session_key = ? AND run_id = ? "
        "ORDER BY step, attempt LIMIT ? OFFSET ?",
        *(session_key, run_id, limit, offset),
    )
    return [(step, attempt, orjson.loads(body)) for step, attempt, body in rows]


async def step(database: Store, session_key: int, run_id: str, number: int, attempt: int | None) -> Json | None:
    """With no `attempt`, returns the step's last."""
    rows = await database.fetch(
        "SELECT body FROM steps WHERE session_key = ? AND run_id = ? AND step = ? "
        f"AND attempt {'=' if attempt else '>'} ? ORDER BY attempt DESC LIMIT 1",
        *(session_key, run_id, number, attempt or 0),
    )
    return orjson.loads(rows[0][0]) if rows else None


async def context_version(database: Store, session_key: int, version: int) -> Json | None:
    sql = "SELECT body FROM context_versions WHERE session_key = ? AND version = ?"
    rows = await database.fetch(sql, session_key, version)
    return orjson.loads(rows[0][0]) if rows else None


async def agent_versions(database: Store, tenant: str, name: str) -> range:
    """Returns the versions that are not deleted. `stop` is the next version's number, also if the range is empty."""
    newest = "SELECT max(version) FROM agents WHERE tenant = ? AND name = ?"
    [(last_deleted, last)] = await database.fetch(
        f"SELECT ({newest} AND is_deleted = 1), ({newest})", *(tenant, name) * 2
    )
    return range((last_deleted or 0) + 1, (last or 0) + 1)


async def agent(database: Store, tenant: str, name: str, version: int) -> tuple[int, str, Json]:
    """Returns the time, description and body of a version that has been stored."""
    sql = "SELECT created_ms, description, body FROM agents WHERE tenant = ? AND name = ? AND version = ?"
    [(created_ms, description, body)] = await database.fetch(sql, tenant, name, version)
    return created_ms, description.decode(), orjson.loads(body)


async def agents(database: Store, tenant: str, after: str, limit: int) -> list[tuple[str, int, int, bytes]]:
    """Returns the name, version, time and description of each agent's newest version."""
    return await database.fetch(
        "SELECT name, version, created_ms, description FROM agents WHERE tenant = ? AND (name, version) IN "
        "(SELECT name, max(version) FROM agents WHERE tenant = ? AND name > ? AND is_deleted = 0 "
        "GROUP BY name ORDER BY name LIMIT ?) ORDER BY name",
        *(tenant, tenant, after, limit),
        scan=True,
    )
