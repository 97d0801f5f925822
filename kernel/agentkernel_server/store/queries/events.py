"""The SQL that reads a session's stored events."""

from collections.abc import AsyncIterator

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.queries.reader import BATCH_ROWS, Reader, batch_length
from agentkernel_server.store.repeats import has_run_metadata, run_metadata_distance
from agentkernel_server.store.rows import (
    EventRow,
)


class EventQueries(Reader):
    async def events(self, session_key: int, after_seq: int, through_seq: int) -> AsyncIterator[EventRow]:
        where = "FROM events WHERE session_key = ? AND last_seq > ? AND last_seq <= ? ORDER BY last_seq LIMIT ?"
        sizes_sql = f"SELECT length(body) {where}"
        while sizes := await self._fetch(sizes_sql, session_key, after_seq, through_seq, BATCH_ROWS):
            count = batch_length([size for (size,) in sizes])
            sql = f"SELECT last_seq, first_seq, body {where}"
            async with self._reading(sum(size for (size,) in sizes[:count])):
                rows = await self._fetch(sql, session_key, after_seq, through_seq, count)
            for row in rows:
                after_seq = row[0]
                yield EventRow(*row)

    async def context_updates(self, session_key: int) -> list[Json]:
        """Returns the payloads of the session's `context.updated` events, in order."""
        return await self._payloads(session_key, "context.updated", "ORDER BY last_seq")

    async def started_account(self, session_key: int, run_id: str) -> str | None:
        """Returns the account in a run's `run.started`. An import keeps only the events of a finished run."""
        found = await self._payloads(session_key, "run.started", "AND instr(body, ?) > 0", run_id.encode())
        account = found[0].get("account") if found else None
        return account if isinstance(account, str) else None

    async def run_metadata_in_events(self, session_key: int, run_id: str) -> Json | None:
        """For an imported run. Only the events of its tool calls and approvals have its metadata."""
        where = "FROM events WHERE session_key = ? AND last_seq > ? AND instr(body, ?) > 0 AND instr(body, ?) > 0"
        sql, seq = f"SELECT last_seq, body {where} ORDER BY last_seq LIMIT 1", 0
        while rows := await self._fetch(sql, session_key, seq, run_id.encode(), b'"run_metadata":', scan=True):
            seq, event = rows[0][0], orjson.loads(rows[0][1])
            if event["run_id"] == run_id and has_run_metadata(event["event_type"], payload := event["payload"]):
                if distance := run_metadata_distance(payload):
                    async for row in self.events(session_key, seq - distance - 1, seq - distance):
                        payload = orjson.loads(row.body)["payload"]
                return metadata if isinstance(metadata := payload.get("run_metadata"), dict) else None
        return None

    async def _payloads(self, session_key: int, event_type: str, clauses: str, *values: object) -> list[Json]:
        start = b'{"type":"event","event_type":"%b"' % event_type.encode()
        query = f"SELECT body FROM events WHERE session_key = ? AND substr(body, 1, {len(start)}) = ? {clauses}"
        rows = await self._fetch(query, session_key, start, *values, scan=True)
        return [orjson.loads(body)["payload"] for (body,) in rows]
