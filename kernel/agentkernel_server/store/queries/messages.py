"""The SQL that reads a session's history."""

from collections.abc import AsyncIterator, Sequence
from itertools import islice
from typing import Any

from agentkernel_protocol.payloads.sessions import MessageQuery
from agentkernel_server.model.messages import Message
from agentkernel_server.store.queries.reader import BATCH_BYTES, BATCH_ROWS, SIZE_AND_SMALL_BODY, Reader, batch_length
from agentkernel_server.store.rows import (
    SessionRow,
    decode_message,
    folded,
)


class MessageQueries(Reader):
    async def _messages(self, clauses: str, *values: Any) -> list[Message]:
        sql = f"SELECT position, group_start, body FROM messages WHERE session_key = ? {clauses}"
        return [decode_message(*row) for row in await self._fetch(sql, *values)]

    async def _message(self, clauses: str, *values: Any) -> Message | None:
        sql = f"SELECT position, group_start, {SIZE_AND_SMALL_BODY} FROM messages WHERE session_key = ? {clauses}"
        if not (rows := await self._fetch(f"{sql} LIMIT 1", *values)):
            return None
        position, group, size, body = rows[0]
        if body:
            return decode_message(position, group, body)
        async with self._reading(size):
            return next(iter(await self._messages(f"{clauses} LIMIT 1", *values)), None)

    async def message(self, session_key: int, message_id: str) -> Message | None:
        return await self._message("AND message_id = ?", session_key, message_id)

    async def message_at(self, session_key: int, position: int) -> Message | None:
        return await self._message("AND position = ?", session_key, position)

    async def message_after_group(self, session_key: int, member: Message) -> Message | None:
        clauses = "AND position > ? AND group_start > ? ORDER BY position"
        return await self._message(clauses, session_key, member.position, member.group)

    async def messages_in(self, row: SessionRow, spans: Sequence[tuple[int, int]], keep: int | None) -> list[Message]:
        """Returns the groups that start within `spans`. With `keep`, only the last ones that hold so many messages."""
        found: list[Message] = []
        positions = ((at, first) for first, last in reversed(spans) for at in range(last, first - 1, -1))
        while keep is None or len(found) < keep or found[-1].group != found[-1].position:
            wanted = BATCH_ROWS if keep is None else min(max(keep - len(found), 1), BATCH_ROWS)
            if not (span_starts := dict(islice(positions, wanted))):
                break
            if row.messages_bytes > BATCH_BYTES:
                messages = [each async for each in self.messages_at(row.session_key, list(span_starts))]
            else:
                where, values = _position_filter(list(span_starts))
                messages = await self._messages(f"{where} ORDER BY position DESC", row.session_key, *values)
            found += (each for each in messages if each.group >= span_starts[each.position])
        return found[::-1]

    async def messages_size(self, session_key: int, through_position: int) -> int:
        query = "SELECT coalesce(sum(length(body)), 0) FROM messages WHERE session_key = ? AND position <= ?"
        return int((await self._fetch(query, session_key, through_position, scan=True))[0][0])

    async def message_page(
        self, row: SessionRow, query: MessageQuery, after: int, limit: int
    ) -> tuple[int, Sequence[int]]:
        """Returns the total count, and the positions of the messages on the page."""
        filters = {"role = ?": query.role, "run_id = ?": query.run_id, "instr(folded_text, ?) > 0": folded(query.query)}
        filters = {condition: value for condition, value in filters.items() if value}
        positions: Sequence[int] = range(after + 1, row.message_count + 1)
        if filters:
            where = " AND ".join(["session_key = ? AND position > ?", *filters])
            sql = f"SELECT position FROM messages WHERE {where} ORDER BY position"
            positions = [at for (at,) in await self._fetch(sql, row.session_key, after, *filters.values(), scan=True)]
        if query.order == "desc":
            positions = positions[::-1]
        return len(positions), positions[query.page * limit : (query.page + 1) * limit]

    async def messages_with_text(self, session_key: int, text: str) -> list[tuple[int, int]]:
        """Returns the position and the group of each message that has the text in any case, the newest first."""
        sql = "SELECT position, group_start FROM messages WHERE session_key = ? AND instr(folded_text, ?) > 0"
        return list(
            map(tuple, await self._fetch(f"{sql} ORDER BY position DESC", session_key, folded(text), scan=True))
        )

    async def messages_at(self, session_key: int, positions: Sequence[int]) -> AsyncIterator[Message]:
        """Yields the messages in the order of `positions`. Each batch is read only when the caller reaches it."""
        if not positions:
            return
        where, values = _position_filter(positions)
        sql = f"SELECT position, length(body) FROM messages WHERE session_key = ? {where}"
        sizes = dict(await self._fetch(sql, session_key, *values))
        while positions:
            batch = positions[: batch_length([sizes[at] for at in positions])]
            where, values = _position_filter(batch)
            async with self._reading(sum(sizes[at] for at in batch)):
                messages = await self._messages(where, session_key, *values)
            by_position = {each.position: each for each in messages}
            for at in batch:
                yield by_position[at]
            positions = positions[len(batch) :]


def _position_filter(positions: Sequence[int]) -> tuple[str, Sequence[int]]:
    """Prefers a range. For a list, Postgres reads all messages of a session that its statistics do not know yet."""
    first, last = min(positions), max(positions)
    if last - first < len(positions):
        return "AND position BETWEEN ? AND ?", (first, last)
    return f"AND position IN ({', '.join('?' * len(positions))})", positions
