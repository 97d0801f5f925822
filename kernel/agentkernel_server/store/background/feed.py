"""Reads and expires the feed. `SessionTransaction.add_to_feed` writes it."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries.reader import not_in_temporary_fork
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.util.timestamps import timestamp

_KEPT_DAYS = 7
_BATCH = 2000
_PAGE = f"""SELECT position, time_ms, body, {not_in_temporary_fork("feed")},
    (SELECT session_id FROM sessions WHERE session_key = feed.session_key)
    FROM feed WHERE tenant = ? AND position >= ? ORDER BY position LIMIT ?"""


async def last_position(database: Store, tenant: str) -> int:
    [(last,)] = await database.fetch("SELECT max(position) FROM feed WHERE tenant = ?", tenant)
    return int(last or 0)


async def page(database: Store, tenant: str, after: int | None, limit: int) -> tuple[list[Json], int, bool]:
    """Returns the items after a position or from the oldest, the last position read, and whether more follow.

    Positions have no gaps, and the newest item never expires, so a cursor is valid if its item or the next is there.
    """
    rows = await database.fetch(_PAGE, tenant, after or 0, limit + 2)
    if after is not None and (rows[0][0] > after + 1 if rows else after):
        cause = f"its items are over {_KEPT_DAYS} days old" if rows else "it is from another tenant or database"
        fix = "pull with the cursor now, and then read approval.list, tool.call.list and run.list"
        raise KernelError("conflict", f"The cursor has expired, because {cause}; {fix}.")
    rows = [row for row in rows if row[0] > (after or 0)]
    items = [
        orjson.loads(body) | {"cursor": str(position), "time": timestamp(time_ms), "session_id": session_id}
        for position, time_ms, body, is_listed, session_id in rows[:limit]
        if is_listed
    ]
    return items, rows[:limit][-1][0] if rows else after or 0, len(rows) > limit


async def expire(database: Store, now: int) -> None:
    oldest = "SELECT position, time_ms FROM feed WHERE tenant = ? ORDER BY position LIMIT ?"
    first = "SELECT time_ms FROM feed WHERE feed.tenant = tenants.tenant ORDER BY position LIMIT 1"
    before = now - _KEPT_DAYS * 86_400_000
    for (tenant,) in await database.fetch(f"SELECT tenant FROM tenants WHERE ({first}) < ?", before, scan=True):
        while True:
            rows = await database.fetch(oldest, tenant, _BATCH, scan=True)
            kept = next((position for position, time_ms in rows if time_ms >= before), rows[-1][0])
            if kept == rows[0][0]:
                break
            transaction = Transaction(tenant)
            transaction.add("DELETE FROM feed WHERE tenant = ? AND position < ?", tenant, kept, flag="tenant_lock")
            await database.commit(transaction)
