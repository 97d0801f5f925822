"""The SQL that reads runs, their calls, and the child agents that they started."""

from typing import Literal

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.queries.reader import SIZE_AND_SMALL_BODY, Reader
from agentkernel_server.store.rows import (
    SessionRef,
)


class RunQueries(Reader):
    async def run(self, session_key: int, run_id: str) -> Json | None:
        return await self._body("SELECT body FROM runs WHERE run_id = ? AND session_key = ?", run_id, session_key)

    async def has_run(self, run_id: str) -> bool:
        """Returns whether any tenant has a run with this id."""
        return bool(await self._fetch("SELECT 1 FROM runs WHERE run_id = ?", run_id))

    async def call(self, session_key: int, call_id: str) -> Json | None:
        where = "FROM calls WHERE call_id = ? AND session_key = ?"
        if not (rows := await self._fetch(f"SELECT {SIZE_AND_SMALL_BODY} {where}", call_id, session_key)):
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
