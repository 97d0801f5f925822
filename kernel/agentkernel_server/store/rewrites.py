"""The SQL with which a redaction or a migration reads a session's records and writes them again."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import EventRow, encode_message, folded
from agentkernel_server.store.snapshots import digest_of
from agentkernel_server.store.transaction import SessionTransaction

_KEYS = {
    "runs": ("run_id",),
    "calls": ("call_id",),
    "approvals": ("approval_id",),
    "receipts": ("idempotency_key",),
    "steps": ("run_id", "step", "attempt"),
    "snapshots": ("digest",),
    "context_versions": ("version",),
}


class Rewrites:
    """Collects changes of one session's rows. The caller holds the session lock until they are committed."""

    def __init__(self, database: Store, session_key: int) -> None:
        self._database, self._key = database, session_key
        self._statements: list[tuple[str, Sequence[Any]]] = []
        self._messages_growth = self._events_growth = 0

    async def _rows(self, table: str, condition: str, values: Sequence[Any]) -> AsyncIterator[tuple[Any, Json]]:
        """A row may be megabytes, so the bodies are read one at a time."""
        sql = f"SELECT {', '.join(_KEYS[table])} FROM {table} WHERE session_key = ? AND {condition}"
        for key in await self._database.fetch(sql, self._key, *values, scan=True):
            [(body,)] = await self._database.fetch(f"SELECT body FROM {table} {_where(table)}", self._key, *key)
            yield key, orjson.loads(body)

    async def edit(self, table: str, change: Callable[[Json], bool], condition: str, *values: Any) -> None:
        """`change` edits a record in place, and returns whether it has."""
        async for key, record in self._rows(table, condition, values):
            if isinstance(record, dict) and change(record):
                sql = f"UPDATE {table} SET body = ? {_where(table)}"
                self._statements.append((sql, (orjson.dumps(record), self._key, *key)))

    async def delete(self, table: str, is_chosen: Callable[[Json], bool], condition: str, *values: Any) -> None:
        async for key, record in self._rows(table, condition, values):
            if is_chosen(record):
                self.delete_row(table, *key)

    def delete_row(self, table: str, *key: Any) -> None:
        self._statements.append((f"DELETE FROM {table} {_where(table)}", (self._key, *key)))

    def snapshot(self, old: object, new: object) -> None:
        """Steps still refer to the snapshot by the old value's digest."""
        values = orjson.dumps(new), self._key, digest_of(orjson.dumps(old))
        self._statements.append((f"UPDATE snapshots SET body = ? {_where('snapshots')}", values))

    async def message(self, message: Message) -> None:
        where, body = "WHERE session_key = ? AND position = ?", encode_message(message)
        [(size,)] = await self._database.fetch(
            f"SELECT length(body) FROM messages {where}", self._key, message.position
        )
        self._messages_growth += len(body) - size
        values = body, folded(message.text), self._key, message.position
        self._statements.append((f"UPDATE messages SET body = ?, folded_text = ? {where}", values))

    def event(self, row: EventRow, event: Json) -> None:
        """A batch of deltas becomes one event. Its other numbers are then skipped, as after a crash."""
        body = orjson.dumps(event)
        self._events_growth += len(body) - len(row.body)
        sql = "UPDATE events SET body = ?, last_seq = first_seq WHERE session_key = ? AND last_seq = ?"
        self._statements.append((sql, (body, self._key, row.last_seq)))

    def add_to(self, transaction: SessionTransaction) -> None:
        for sql, values in self._statements:
            transaction.add(sql, *values)
        transaction.row.messages_bytes += self._messages_growth
        transaction.row.events_bytes += self._events_growth
        transaction.removes_content = transaction.rewrites_lines = True


def _where(table: str) -> str:
    return "WHERE session_key = ?" + "".join(f" AND {name} = ?" for name in _KEYS[table])
