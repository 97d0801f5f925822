"""The SQL that finds open tool calls, and the message that holds a call's result."""

from collections.abc import AsyncGenerator

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries.reader import batch_length, not_in_temporary_fork
from agentkernel_server.store.rows import decode_message

Place = tuple[int, str]
"""A call's `open_order` and its id."""


async def open_calls(
    database: Store, tenant: str, session_key: int | None, state: str | None, after: Place, limit: int
) -> AsyncGenerator[tuple[Place, str, Json], None]:
    """Yields each call's place, session id and body. A batch of bodies is read only when the caller reaches it."""
    filters = {"tenant = ?": tenant, "session_key = ?": session_key, "open_state = ?": state}
    filters = {condition: value for condition, value in filters.items() if value}
    conditions = " AND ".join(filters if session_key else [*filters, not_in_temporary_fork("calls")])
    rows = await database.fetch(
        f"SELECT open_order, call_id, length(body) FROM calls WHERE {conditions} "
        "AND open_state IS NOT NULL AND (open_order, call_id) > (?, ?) ORDER BY open_order, call_id LIMIT ?",
        *(*filters.values(), *after, limit),
        scan=True,
    )
    while batch := rows[: batch_length([size for _, _, size in rows])]:
        found = await database.fetch(
            "SELECT call_id, session_id, body FROM calls JOIN sessions USING (session_key) "
            f"WHERE call_id IN ({', '.join('?' * len(batch))})",
            *(call_id for _, call_id, _ in batch),
            scan=True,
        )
        by_id = {call_id: (session_id, orjson.loads(body)) for call_id, session_id, body in found}
        for order, call_id, _ in batch:
            # The session may have been deleted since.
            yield (order, call_id), *by_id.get(call_id, ("", {}))
        rows = rows[len(batch) :]


async def message_with_result(database: Store, session_key: int, call_id: str) -> Message | None:
    """Searches the messages, because a fork or an import has no rows in `calls`."""
    rows = await database.fetch(
        "SELECT position, group_start, body FROM messages WHERE session_key = ? AND position > group_start "
        "AND instr(body, ?) > 0 ORDER BY position DESC LIMIT 1",
        *(session_key, b'"tool_use_id":%b' % orjson.dumps(call_id)),
        scan=True,
    )
    return decode_message(*rows[0]) if rows else None
