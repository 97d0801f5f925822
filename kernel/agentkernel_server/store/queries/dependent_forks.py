"""Finds the forks that are deleted with their source.

Those are the temporary forks, and the forks in which the first release's SDKs wrote summaries. An SDK that died during
a summary left its fork behind, with a copy of the conversation.
"""

import orjson

from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import SessionRow, label_digests

_SUMMARY_LABEL = "compaction_of"
_SETTINGS = "FROM documents JOIN sessions USING (session_key) WHERE name = 'settings'"


async def of_session(database: Store, row: SessionRow) -> list[int]:
    [label] = label_digests({_SUMMARY_LABEL: row.session_id})
    rows = await database.fetch(
        f"SELECT session_key, body {_SETTINGS} AND tenant || '' = ? "
        "AND session_key IN (SELECT session_key FROM labels WHERE digest = ?) "
        "UNION ALL SELECT session_key, NULL FROM temporary_forks WHERE source_key = ?",
        *(row.tenant, label, row.session_key),
    )
    return [key for key, body in rows if body is None or _summarised_session(body) == row.session_id]


async def orphaned_summary_forks(database: Store) -> list[int]:
    """Returns the summary forks whose source has been deleted. This reads the settings of every session."""
    sql = f"SELECT session_key, tenant, created_ms, body {_SETTINGS} AND instr(body, ?) > 0"
    has_source = "SELECT 1 FROM sessions WHERE tenant = ? AND session_id = ? AND created_ms <= ?"
    return [
        key
        for key, tenant, created_ms, body in await database.fetch(sql, _SUMMARY_LABEL.encode(), scan=True)
        if (source := _summarised_session(body)) and not await database.fetch(has_source, tenant, source, created_ms)
    ]


def _summarised_session(body: bytes) -> str | None:
    settings = orjson.loads(body)
    source: str | None = settings.get("forked_from")
    return source if settings["metadata"].get(_SUMMARY_LABEL) == source else None
