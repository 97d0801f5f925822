"""The SQL that reads approvals."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalQuery
from agentkernel_server.store.queries.reader import not_in_temporary_fork
from agentkernel_server.store.queries.runs import RunQueries
from agentkernel_server.store.rows import (
    SAME_AS_RUN,
)


class ApprovalQueries(RunQueries):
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
