"""Reads usage records."""

from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.model.usage import COUNTS, Usage
from agentkernel_server.store.base import Store
from agentkernel_server.util.timestamps import timestamp

_SELECT = f"""SELECT record_id, time_ms, run_id,
    (SELECT session_id FROM sessions WHERE session_key = usage_records.session_key),
    account, agent, profile, model, purpose, outcome, {", ".join(COUNTS)}, estimated, cost
    FROM usage_records WHERE tenant = ?"""
# The ids come from the index alone. In a single query, SQLite would read the records of all accounts instead.
_OF_ACCOUNT = f"""{_SELECT} AND record_id IN (SELECT record_id FROM usage_records
    WHERE tenant = ? AND account = ? AND record_id > ? ORDER BY record_id LIMIT ?) ORDER BY record_id"""
_OF_TENANT = f"{_SELECT} AND record_id > ? ORDER BY record_id LIMIT ?"


async def page(database: Store, tenant: str, after: int, account: str | None, limit: int) -> list[Json]:
    """Returns the entries of `usage.list`."""
    if account is None:
        rows = await database.fetch(_OF_TENANT, tenant, after, limit, scan=True)
    else:
        rows = await database.fetch(_OF_ACCOUNT, tenant, tenant, account, after, limit, scan=True)
    return list(map(_entry, rows))


def _entry(row: Any) -> Json:
    record_id, time_ms, run_id, session_id, account, agent, profile, model, purpose, outcome, *usage = row
    return {
        "record_id": record_id,
        "time": timestamp(time_ms),
        "run_id": run_id or None,
        "session_id": session_id,
        "account": account,
        "agent": agent or None,
        "profile": profile or None,
        "model": model,
        "purpose": purpose,
        "outcome": outcome,
        "usage": {**Usage(*usage).wire(), "estimated": bool(usage[-2])},
    }
