"""Reads usage records."""

from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.model.usage import COUNTS, Usage
from agentkernel_server.store.base import Store
from agentkernel_server.util.timestamps import timestamp

_SELECT = f"""SELECT record_id, time_ms, run_id,
    (SELECT session_id FROM sessions WHERE session_key = usage_records.session_key),
    account, agent, profile, model, purpose, outcome, {", ".join(COUNTS)}, estimated, cost
    FROM usage_records WHERE tenant = ? AND record_id > ?"""


async def page(database: Store, tenant: str, after: int, account: str | None, limit: int) -> list[Json]:
    """Returns the entries of `usage.list`."""
    only, whose = ("", []) if account is None else ("AND account = ?", [account])
    order = "record_id" if account is None else "account, record_id"
    rows = await database.fetch(f"{_SELECT} {only} ORDER BY {order} LIMIT ?", tenant, after, *whose, limit, scan=True)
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
