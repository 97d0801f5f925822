"""The SQL that reads sessions and everything in them. It runs on both SQLite and Postgres."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, Literal

import orjson

from agentkernel_protocol.approvals import ApprovalQuery
from agentkernel_protocol.base import Json
from agentkernel_protocol.sessions import MessageQuery, SessionQuery
from agentkernel_server.model.messages import Message
from agentkernel_server.model.users import User
from agentkernel_server.store import session_search
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import (
    SAME_AS_RUN,
    SESSION_COLUMNS,
    EventRow,
    SessionRef,
    SessionRow,
    decode_message,
    folded,
)
from agentkernel_server.util.ids import new_session_key
from agentkernel_server.util.large_json import LARGE_BYTES
from agentkernel_server.util.timestamps import timestamp

# A row may be megabytes, so a batch is limited by size as well as by count.
_BATCH_ROWS = 500
_BATCH_BYTES = 1 << 20
_SIZE_AND_SMALL_BODY = f"length(body), CASE WHEN length(body) <= {LARGE_BYTES} THEN body END"


@dataclass(slots=True)
class StoredSession:
    row: SessionRow
    documents: dict[str, Any]
    tools: list[Json]
    unfinished_runs: list[Json]
    open_approvals: list[Json]


class Queries:
    def __init__(
        self, database: Store, large_read: Callable[[int], AbstractAsyncContextManager[object]] = nullcontext
    ) -> None:
        """`large_read` wraps each read of large messages, events or calls, and is given their size."""
        self._fetch = database.fetch
        self._database = database
        self._large_read = large_read

    def _reading(self, size: int) -> AbstractAsyncContextManager[object]:
        return self._large_read(size) if size > LARGE_BYTES else nullcontext()

    # Sessions

    async def session_row(self, address: SessionRef) -> SessionRow:
        """For an unknown session, returns a new row. Its event numbers follow any deleted session with the same id."""
        rows = await self._fetch(
            f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant = ? AND session_id = ? UNION ALL "
            "SELECT 0, '', '', 0, '', 0, 0, last_seq, 0, 0, 0, NULL FROM tombstones WHERE digest = ?",
            *address,
            address.digest(),
        )
        if rows and rows[0][0]:
            return SessionRow.restore(rows[0])
        return SessionRow(new_session_key(), *address, last_seq=rows[0][7] if rows else 0)

    async def session(self, address: SessionRef) -> StoredSession:
        stored = StoredSession(await self.session_row(address), {}, [], [], [])
        parts = {"tool": stored.tools, "run": stored.unfinished_runs, "approval": stored.open_approvals}
        if stored.row.epoch:
            for part, name, body in await self._fetch(
                "SELECT 'document', name, body FROM documents WHERE session_key = ? UNION ALL "
                "SELECT 'tool', '', body FROM tools WHERE session_key = ? UNION ALL "
                "SELECT 'approval', '', body FROM approvals WHERE session_key = ? AND is_open = 1 UNION ALL "
                "SELECT 'run', '', body FROM runs WHERE session_key = ? AND finish_order IS NULL",
                *[stored.row.session_key] * 4,
            ):
                if part == "document":
                    stored.documents[name] = orjson.loads(body)
                else:
                    parts[part].append(orjson.loads(body))
            stored.documents["provider_key"] = self._database.vault.unseal(stored.documents.get("provider_key", ""))
            await self._fill_run_metadata([(stored.row.session_key, each) for each in stored.open_approvals])
        return stored

    async def session_page(
        self, tenant: str, query: SessionQuery, limit: int
    ) -> tuple[int, list[tuple[SessionRow, Json]]]:
        """Returns the total count, and each session of the page with its settings."""
        where, values = session_search.conditions(tenant, query)
        [(total,)] = await self._fetch(f"SELECT count(*) FROM sessions WHERE {where}", *values, scan=True)
        order = "ORDER BY updated_ms DESC, session_key DESC"
        rows = await self._fetch(
            f"SELECT {SESSION_COLUMNS}, body FROM sessions JOIN documents USING (session_key) WHERE name = 'settings' "
            f"AND session_key IN (SELECT session_key FROM sessions WHERE {where} {order} LIMIT ? OFFSET ?) {order}",
            *(*values, limit, min(query.page * limit, total)),
            scan=True,
        )
        return total, [(SessionRow.restore(row[:-1]), orjson.loads(row[-1])) for row in rows]

    async def sessions_of_user(self, tenant: str, user: User) -> list[tuple[SessionRow, Json]]:
        """Returns each session that the token covers, with its settings, most recently changed first."""
        prefix = user.session_prefix
        where = "session_id >= ? AND session_id < ?" if prefix else "session_id = ?"
        rows = await self._fetch(
            f"SELECT {SESSION_COLUMNS}, body FROM sessions JOIN documents USING (session_key) "
            f"WHERE name = 'settings' AND tenant = ? AND {where} ORDER BY updated_ms DESC, session_key DESC",
            tenant,
            *((prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)) if prefix else (user.session_id,)),
            scan=True,
        )
        return [(SessionRow.restore(row[:-1]), orjson.loads(row[-1])) for row in rows]

    async def sessions_with_labels(self, tenant: str, digests: list[bytes]) -> list[int]:
        labelled = session_search.WITH_ALL_LABELS
        sql = f"SELECT session_key FROM sessions WHERE tenant || '' = ? AND session_key IN ({labelled})"
        return [
            key for (key,) in await self._fetch(sql, tenant, len(digests), b"".join(digests), len(digests), scan=True)
        ]

    async def address_of(self, session_key: int) -> SessionRef | None:
        rows = await self._fetch("SELECT tenant, session_id FROM sessions WHERE session_key = ?", session_key)
        return SessionRef(*rows[0]) if rows else None

    async def session_tenants(self) -> list[str]:
        return [tenant for (tenant,) in await self._fetch("SELECT DISTINCT tenant FROM sessions", scan=True)]

    async def idle_sessions(self, since_ms: int, *, session_key: int | None = None) -> list[SessionRow]:
        """Returns the root sessions whose whole tree is older than `since_ms` and has no unfinished run.

        A session's age is that of its last message, or of its creation if that is later, as it is for a new fork.
        """
        tree_keys = () if session_key is None else (session_key, session_key)
        tree = "WHERE session_key IN (SELECT session_key FROM children WHERE root_key = ? UNION ALL SELECT ?)"
        members = await self._fetch(
            f"SELECT {SESSION_COLUMNS}, coalesce(root_key, session_key), "
            "EXISTS (SELECT 1 FROM runs WHERE runs.session_key = sessions.session_key AND finish_order IS NULL), "
            "coalesce((SELECT length(body) FROM messages "
            "WHERE messages.session_key = sessions.session_key AND position = message_count), 0) "
            f"FROM sessions LEFT JOIN children USING (session_key) {tree if tree_keys else ''} ORDER BY session_key",
            *tree_keys,
            scan=True,
        )
        roots: dict[int, SessionRow] = {}
        root_keys: dict[int, int] = {}
        sizes: dict[int, int] = {}
        in_use: set[int] = set()
        for *columns, root_key, has_run, size in members:
            row = SessionRow.restore(tuple(columns))
            if has_run or row.created_ms >= since_ms:
                in_use.add(root_key)
                continue
            root_keys[row.session_key], sizes[row.session_key] = root_key, size
            if row.session_key == root_key:
                roots[root_key] = row
        since = timestamp(since_ms)
        async for key, message in self._last_messages(sizes):
            if message.created_at >= since:
                in_use.add(root_keys[key])
        return [row for key, row in roots.items() if key not in in_use]

    async def _last_messages(self, sizes: dict[int, int]) -> AsyncIterator[tuple[int, Message]]:
        """`sizes` maps each session's key to the size of its last message."""
        keys, start = list(sizes), 0
        while batch := keys[start : start + _BATCH_ROWS]:
            batch = batch[: batch_length([sizes[key] for key in batch])]
            for key, *columns in await self._fetch(
                "SELECT session_key, position, group_start, body FROM sessions JOIN messages USING (session_key) "
                f"WHERE session_key IN ({', '.join('?' * len(batch))}) AND position = message_count",
                *batch,
                scan=True,
            ):
                yield key, decode_message(*columns)
            start += len(batch)

    async def tenant_counts(self, tenant: str) -> tuple[int, int]:
        """Returns the number of sessions, and of distinct tool names among session tools and shared tools."""
        [(sessions, tools)] = await self._fetch(
            "SELECT (SELECT count(*) FROM sessions WHERE tenant = ?), (SELECT count(*) FROM ("
            "SELECT name FROM tools JOIN sessions USING (session_key) WHERE tenant = ? "
            "UNION SELECT name FROM shared_tools WHERE tenant = ?) AS names)",
            *[tenant] * 3,
            scan=True,
        )
        return sessions, tools

    async def settings(self, address: SessionRef) -> Json | None:
        sql = "SELECT body FROM documents JOIN sessions USING (session_key) WHERE tenant = ? AND session_id = ?"
        return await self._body(f"{sql} AND name = 'settings'", *address)

    async def tool(self, address: SessionRef, name: str) -> Json | None:
        sql = "SELECT body FROM tools JOIN sessions USING (session_key) WHERE tenant = ? AND session_id = ?"
        return await self._body(f"{sql} AND name = ?", *address, name.encode())

    async def _body(self, query: str, *values: Any) -> Json | None:
        rows = await self._fetch(query, *values)
        return orjson.loads(rows[0][0]) if rows else None

    async def receipt(self, session_key: int, key: str) -> tuple[bytes, Json] | None:
        query = "SELECT fingerprint, body FROM receipts WHERE session_key = ? AND idempotency_key = ?"
        rows = await self._fetch(query, session_key, key.encode())
        return (rows[0][0], orjson.loads(rows[0][1])) if rows else None

    # Messages

    async def _messages(self, clauses: str, *values: Any) -> list[Message]:
        sql = f"SELECT position, group_start, body FROM messages WHERE session_key = ? {clauses}"
        return [decode_message(*row) for row in await self._fetch(sql, *values)]

    async def _message(self, clauses: str, *values: Any) -> Message | None:
        sql = f"SELECT position, group_start, {_SIZE_AND_SMALL_BODY} FROM messages WHERE session_key = ? {clauses}"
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
            wanted = _BATCH_ROWS if keep is None else min(max(keep - len(found), 1), _BATCH_ROWS)
            if not (span_starts := dict(islice(positions, wanted))):
                break
            if row.messages_bytes > _BATCH_BYTES:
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

    # Events

    async def events(self, session_key: int, after_seq: int, through_seq: int) -> AsyncIterator[EventRow]:
        where = "FROM events WHERE session_key = ? AND last_seq > ? AND last_seq <= ? ORDER BY last_seq LIMIT ?"
        sizes_sql = f"SELECT length(body) {where}"
        while sizes := await self._fetch(sizes_sql, session_key, after_seq, through_seq, _BATCH_ROWS):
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
        """Returns the account in a run's `run.started`. That event is all that an import keeps of a finished run."""
        found = await self._payloads(session_key, "run.started", "AND instr(body, ?) > 0", run_id.encode())
        account = found[0].get("account") if found else None
        return account if isinstance(account, str) else None

    async def _payloads(self, session_key: int, event_type: str, clauses: str, *values: object) -> list[Json]:
        start = b'{"type":"event","event_type":"%b"' % event_type.encode()
        query = f"SELECT body FROM events WHERE session_key = ? AND substr(body, 1, {len(start)}) = ? {clauses}"
        rows = await self._fetch(query, session_key, start, *values, scan=True)
        return [orjson.loads(body)["payload"] for (body,) in rows]

    # Runs and calls

    async def run(self, session_key: int, run_id: str) -> Json | None:
        return await self._body("SELECT body FROM runs WHERE run_id = ? AND session_key = ?", run_id, session_key)

    async def has_run(self, run_id: str) -> bool:
        """Returns whether any tenant has a run with this id."""
        return bool(await self._fetch("SELECT 1 FROM runs WHERE run_id = ?", run_id))

    async def call(self, session_key: int, call_id: str) -> Json | None:
        where = "FROM calls WHERE call_id = ? AND session_key = ?"
        if not (rows := await self._fetch(f"SELECT {_SIZE_AND_SMALL_BODY} {where}", call_id, session_key)):
            return None
        size, body = rows[0]
        async with self._reading(size):
            return orjson.loads(body) if body else await self._body(f"SELECT body {where}", call_id, session_key)

    async def session_of(self, kind: Literal["run", "call", "approval"], tenant: str, row_id: str) -> str | None:
        sql = f"SELECT session_id FROM {kind}s JOIN sessions USING (session_key) WHERE {kind}_id = ?"
        rows = await self._fetch(f"{sql} AND sessions.tenant = ?", row_id, tenant)
        return str(rows[0][0]) if rows else None

    async def sessions_with_unfinished_runs(self) -> list[SessionRef]:
        """Includes the sessions that are writing a summary."""
        unfinished = (
            "SELECT session_key FROM runs WHERE finish_order IS NULL UNION SELECT session_key FROM reservations"
        )
        rows = await self._fetch(f"SELECT tenant, session_id FROM sessions WHERE session_key IN ({unfinished})")
        return [SessionRef(*row) for row in rows]

    async def unfinished_runs(self, tenant: str) -> list[tuple[str, Json]]:
        sql = "SELECT session_id, body FROM runs JOIN sessions USING (session_key) WHERE finish_order IS NULL"
        rows = await self._fetch(f"{sql} AND runs.tenant = ? ORDER BY run_id", tenant, scan=True)
        return [(session_id, orjson.loads(body)) for session_id, body in rows]

    async def finished_runs(
        self, tenant: str, session_key: int | None, after: int, limit: int
    ) -> list[tuple[int, str, Json]]:
        """Returns (finish order, session id, run) for each run."""
        rows = await self._fetch(
            "SELECT finish_order, session_id, body FROM runs JOIN sessions USING (session_key) "
            f"WHERE {'runs.tenant' if session_key is None else 'session_key'} = ? AND finish_order > ? "
            "ORDER BY finish_order LIMIT ?",
            *(tenant if session_key is None else session_key, after, limit),
            scan=True,
        )
        return [(order, session_id, orjson.loads(body)) for order, session_id, body in rows]

    # Approvals and agents

    async def approval(self, session_key: int, approval_id: str) -> Json | None:
        sql = "SELECT body FROM approvals WHERE approval_id = ? AND session_key = ?"
        approval = await self._body(sql, approval_id, session_key)
        await self._fill_run_metadata([(session_key, approval)] if approval else [])
        return approval

    async def _fill_run_metadata(self, approvals: list[tuple[int, Json]]) -> None:
        runs: dict[str, Json | None] = {}
        for session_key, approval in approvals:
            if approval["run_metadata"] == SAME_AS_RUN and (call := await self.call(session_key, approval["call_id"])):
                if call["run_id"] not in runs:
                    runs[call["run_id"]] = await self.run(session_key, call["run_id"])
                approval["run_metadata"] = run["metadata"] if (run := runs[call["run_id"]]) else {}

    async def approvals(
        self, tenant: str, session_key: int | None, query: ApprovalQuery, limit: int
    ) -> list[tuple[str, Json]]:
        """Returns (session id, approval) pairs."""
        filters = {"approvals.tenant = ?": tenant, "session_key = ?": session_key, "approvals.status = ?": query.status}
        filters = {condition: value for condition, value in filters.items() if value}
        conditions = " AND ".join(filters if session_key else [*filters, not_in_temporary_fork("approvals")])
        rows = await self._fetch(
            "SELECT session_id, session_key, body FROM approvals JOIN sessions USING (session_key) "
            f"WHERE {conditions} AND approval_id > ? ORDER BY approval_id LIMIT ?",
            *(*filters.values(), query.after_approval_id, limit),
            scan=True,
        )
        found = [(session_id, key, orjson.loads(body)) for session_id, key, body in rows]
        await self._fill_run_metadata([(key, approval) for _, key, approval in found])
        return [(session_id, approval) for session_id, _, approval in found]

    async def children(self, parent_key: int) -> list[str]:
        query = "SELECT session_id FROM children JOIN sessions USING (session_key) WHERE parent_key = ?"
        return [session_id for (session_id,) in await self._fetch(f"{query} ORDER BY session_key", parent_key)]

    async def tree_size(self, root_key: int) -> int:
        return int((await self._fetch("SELECT count(*) FROM children WHERE root_key = ?", root_key))[0][0])

    async def latest_runs_of_children(self, parent_key: int) -> list[tuple[str, Json]]:
        """Returns each child's session id with an unfinished run, or else with the run that finished last."""
        rows = await self._fetch(
            "SELECT session_id, (SELECT body FROM runs WHERE runs.session_key = children.session_key "
            "ORDER BY finish_order DESC NULLS FIRST LIMIT 1) "
            "FROM children JOIN sessions USING (session_key) WHERE parent_key = ? ORDER BY children.session_key",
            parent_key,
        )
        return [(session_id, orjson.loads(body)) for session_id, body in rows]

    async def runs_in_budget(self, budget_run_id: str) -> list[Json]:
        rows = await self._fetch("SELECT body FROM runs WHERE budget_run_id = ?", budget_run_id)
        return [orjson.loads(body) for (body,) in rows]

    # Tenants

    async def system_prompts(self) -> dict[str, str]:
        rows = await self._fetch("SELECT tenant, system_prompt FROM tenants WHERE system_prompt IS NOT NULL")
        return {tenant: prompt.decode() for tenant, prompt in rows}

    async def tenants_with_hooks(self) -> set[str]:
        return {tenant for (tenant,) in await self._fetch("SELECT tenant FROM tenants WHERE has_hooks = 1")}

    async def shared_tools(self) -> list[tuple[str, Json]]:
        rows = await self._fetch("SELECT tenant, body FROM shared_tools")
        return [(tenant, orjson.loads(body)) for tenant, body in rows]


def _position_filter(positions: Sequence[int]) -> tuple[str, Sequence[int]]:
    """Prefers a range. For a list, Postgres reads all messages of a session that its statistics do not know yet."""
    first, last = min(positions), max(positions)
    if last - first < len(positions):
        return "AND position BETWEEN ? AND ?", (first, last)
    return f"AND position IN ({', '.join('?' * len(positions))})", positions


def not_in_temporary_fork(table: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM temporary_forks WHERE temporary_forks.session_key = {table}.session_key)"


def batch_length(sizes: Sequence[int]) -> int:
    """Returns how many of the first rows fit in one batch. A single oversized row makes a batch of its own."""
    return max(bisect_right(list(accumulate(sizes)), _BATCH_BYTES), 1)
