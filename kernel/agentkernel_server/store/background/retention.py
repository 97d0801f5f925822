"""Finds the sessions whose `retention_days` may have passed.

`retention` has a row for each root session that has a retention of its own, or an agent. A new version of the agent
thus applies without a write to any session. `active_ms` is never later than the session's last message, and is moved up
only when the session seems to have expired, so a message costs no write here.
"""

from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction

_NEWEST = "SELECT max(version) FROM agents AS other WHERE other.tenant = agents.tenant AND other.name = agents.name"
# A deleted agent's retention still applies. CROSS JOIN keeps SQLite from starting with the larger table.
_OF_AGENTS = """SELECT session_key, retention_ms FROM agents CROSS JOIN retention
    WHERE retention_ms IS NOT NULL AND retention.tenant = agents.tenant AND agent = name AND own_ms IS NULL
    AND active_ms <= ? - retention_ms"""
_CANDIDATES = f"""SELECT session_key, own_ms FROM retention WHERE own_ms IS NOT NULL AND active_ms + own_ms <= ?
    UNION ALL {_OF_AGENTS} AND agent_version = version
    UNION ALL {_OF_AGENTS} AND agent_version = 0 AND version = ({_NEWEST}) LIMIT ?"""


async def candidates(database: Store, now: int, limit: int) -> list[tuple[int, int]]:
    """Returns each session's key, and its retention in milliseconds."""
    return [(key, ms) for key, ms in await database.fetch(_CANDIDATES, now, now, now, limit)]


async def has_open_approval(database: Store, root_key: int) -> bool:
    tree = "SELECT session_key FROM children WHERE root_key = ? UNION ALL SELECT ?"
    sql = f"SELECT 1 FROM approvals WHERE session_key IN ({tree}) AND is_open = 1 LIMIT 1"
    return bool(await database.fetch(sql, root_key, root_key))


async def postpone(database: Store, session_key: int, active_ms: int) -> None:
    sql = "UPDATE retention SET active_ms = ? WHERE session_key = ?"
    await database.commit(Transaction.of(sql, (active_ms, session_key)))


async def forget(database: Store, session_key: int) -> None:
    await database.commit(Transaction.of("DELETE FROM retention WHERE session_key = ?", (session_key,)))
