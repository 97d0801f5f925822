"""The SQL that finds and loads sessions."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.sessions import SessionQuery
from agentkernel_server.model.messages import Message
from agentkernel_server.model.users import User
from agentkernel_server.store.queries import session_search
from agentkernel_server.store.queries.approvals import ApprovalQueries
from agentkernel_server.store.queries.reader import BATCH_ROWS, batch_length
from agentkernel_server.store.rows import (
    SESSION_COLUMNS,
    SessionRef,
    SessionRow,
    decode_message,
)
from agentkernel_server.util.ids import new_session_key
from agentkernel_server.util.timestamps import timestamp


@dataclass(slots=True)
class StoredSession:
    row: SessionRow
    documents: dict[str, Any]
    tools: list[Json]
    unfinished_runs: list[Json]
    open_approvals: list[Json]


class SessionQueries(ApprovalQueries):
    async def session_row(self, address: SessionRef) -> SessionRow:
        """For an unknown session, returns a new row. Its event numbers follow any deleted session with the same id."""
        rows = await self._fetch(
            f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant = ? AND session_id = ? UNION ALL "
            "SELECT 0, '', '', 0, '', 0, 0, last_seq, 0, 0, 0, NULL FROM tombstones WHERE digest = ?",
            *address,
            address.digest(),
        )
        for row in rows:
            if row[0]:
                return SessionRow.restore(row)
        return SessionRow(new_session_key(), *address, last_seq=rows[0][7] if rows else 0)

    async def deleted_at_seq(self, address: SessionRef) -> int:
        """Returns the `event_seq` of the last delete of a session with this id, or 0."""
        rows = await self._fetch("SELECT last_seq FROM tombstones WHERE digest = ?", address.digest())
        return int(rows[0][0]) if rows else 0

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
        while batch := keys[start : start + BATCH_ROWS]:
            batch = batch[: batch_length([sizes[key] for key in batch])]
            for key, *columns in await self._fetch(
                "SELECT session_key, position, group_start, body FROM sessions JOIN messages USING (session_key) "
                f"WHERE session_key IN ({', '.join('?' * len(batch))}) AND position = message_count",
                *batch,
                scan=True,
            ):
                yield key, decode_message(*columns)
            start += len(batch)

    async def settings(self, address: SessionRef) -> Json | None:
        sql = "SELECT body FROM documents JOIN sessions USING (session_key) WHERE tenant = ? AND session_id = ?"
        return await self._body(f"{sql} AND name = 'settings'", *address)

    async def tool(self, address: SessionRef, name: str) -> Json | None:
        sql = "SELECT body FROM tools JOIN sessions USING (session_key) WHERE tenant = ? AND session_id = ?"
        return await self._body(f"{sql} AND name = ?", *address, name.encode())

    async def receipt(self, session_key: int, key: str) -> tuple[bytes, Json] | None:
        query = "SELECT fingerprint, body FROM receipts WHERE session_key = ? AND idempotency_key = ?"
        rows = await self._fetch(query, session_key, key.encode())
        return (rows[0][0], orjson.loads(rows[0][1])) if rows else None
