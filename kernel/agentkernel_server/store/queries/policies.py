"""Reads of approval policies. Each result is a stored policy, or a stored tool, which has the same fields."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import GATE_DOCUMENT
from agentkernel_server.store.transaction import gate_document

_OF_ANCESTORS = (
    "WITH RECURSIVE ancestors (ancestor_key) AS (SELECT parent_key FROM children WHERE session_key = ? "
    "UNION ALL SELECT parent_key FROM children JOIN ancestors ON session_key = ancestor_key) "
    "SELECT body FROM tools WHERE session_key IN (SELECT ancestor_key FROM ancestors) {tools} UNION ALL "
    "SELECT body FROM documents WHERE session_key IN (SELECT ancestor_key FROM ancestors) AND name {documents}"
)
ALL_OF_ANCESTORS = _OF_ANCESTORS.format(tools="", documents=f"LIKE '{GATE_DOCUMENT}%'")


async def of_ancestors(database: Store, session_key: int, name: str | None) -> list[Json]:
    """Returns the tools and policies of a child agent's ancestors: those for the tool `name`, or all if it is None."""
    if name is None:
        rows = await database.fetch(ALL_OF_ANCESTORS, session_key)
    else:
        sql = _OF_ANCESTORS.format(tools="AND name = ?", documents="= ?")
        rows = await database.fetch(sql, session_key, name.encode(), gate_document(name))
    return [orjson.loads(body) for (body,) in rows]


async def shared(database: Store, tenant: str, name: str) -> Json | None:
    rows = await database.fetch("SELECT body FROM shared_gates WHERE tenant = ? AND name = ?", tenant, name.encode())
    return orjson.loads(rows[0][0]) if rows else None


async def shared_names(database: Store, tenant: str) -> set[str]:
    return {name.decode() for (name,) in await database.fetch("SELECT name FROM shared_gates WHERE tenant = ?", tenant)}


async def all_shared_names(database: Store) -> list[tuple[str, str]]:
    """Returns (tenant, tool name) pairs."""
    return [(tenant, name.decode()) for tenant, name in await database.fetch("SELECT tenant, name FROM shared_gates")]
