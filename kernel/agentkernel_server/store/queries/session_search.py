"""The SQL conditions that choose sessions, and the default titles that `session.list` gives them."""

from collections.abc import Sequence
from typing import Any

import pydantic_core

from agentkernel_protocol.payloads.sessions import SessionQuery
from agentkernel_server.model.stats import SUMMARY_LENGTH
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import LABEL_DIGEST_BYTES, folded, label_digests

# The digests are joined into one value, so that many labels cannot exceed a database's limit on parameters.
# `coalesce` tells Postgres that the value is bytes.
WITH_ALL_LABELS = (
    "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?) "
    "SELECT session_key FROM labels WHERE digest IN "
    f"(SELECT substr(coalesce(?, x'00'), n * {LABEL_DIGEST_BYTES} + 1, {LABEL_DIGEST_BYTES}) FROM numbers) "
    "GROUP BY session_key HAVING count(*) = ?"
)
_HAS_TEXT = (
    "EXISTS (SELECT 1 FROM messages WHERE messages.session_key = sessions.session_key AND instr(folded_text, ?) > 0)"
)
# A run's own status is the first in its body. Its metadata, which comes later, may have the same key.
_HAS_FAILED_RUN = (
    "EXISTS (SELECT 1 FROM runs WHERE runs.session_key = sessions.session_key "
    "AND instr(runs.body, ?) = instr(runs.body, ?))"
)
_TEXT_BLOCK = b'{"type":"text","text":'
# JSON writes a character in at most six bytes.
_TITLE_BYTES = len(_TEXT_BLOCK) + 6 * SUMMARY_LENGTH


def conditions(tenant: str, query: SessionQuery) -> tuple[str, list[Any]]:
    """Returns a condition on the table `sessions`, and its values."""
    where = "tenant = ? AND status " + ("= ?" if query.status else "!= ?")
    values: list[Any] = [tenant, query.status or "archived"]
    if digests := label_digests(query.metadata, query.account, query.agent):
        where += f" AND session_key IN ({WITH_ALL_LABELS})"
        values += (len(digests), b"".join(digests), len(digests))
    if query.parent_session_id:
        where += (
            " AND session_key IN (SELECT session_key FROM children WHERE parent_key ="
            " (SELECT session_key FROM sessions WHERE tenant = ? AND session_id = ?))"
        )
        values += (tenant, query.parent_session_id)
    if query.has_failed_run:
        where += f" AND {_HAS_FAILED_RUN}"
        values += (b'"status":"failed"', b'"status":')
    if query.query:
        places = ["instr(folded_name, ?) > 0", *([_HAS_TEXT] if query.search_messages else ())]
        where += f" AND ({' OR '.join(places)})"
        values += [folded(query.query)] * len(places)
    return where, values


async def default_titles(database: Store, session_keys: Sequence[int]) -> dict[int, str]:
    """Returns the start of each session's first user message that has text.

    A title is read from the message and never stored, so that it cannot outlive a redaction. Only the start of the
    text is fetched, because the body may hold megabytes of media.
    """
    if not session_keys:
        return {}
    rows = await database.fetch(
        f"SELECT session_key, (SELECT substr(body, instr(body, ?), {_TITLE_BYTES}) FROM messages "
        "WHERE messages.session_key = sessions.session_key AND role = 'user' AND position = group_start "
        "AND length(folded_text) > 0 ORDER BY position LIMIT 1) "
        f"FROM sessions WHERE session_key IN ({', '.join('?' * len(session_keys))})",
        *(_TEXT_BLOCK, *session_keys),
        scan=True,
    )
    return {key: _title(start) for key, start in rows if start and start.startswith(_TEXT_BLOCK)}


def _title(start_of_block: bytes) -> str:
    text = pydantic_core.from_json(start_of_block, allow_partial="trailing-strings")["text"]
    return " ".join(text.split())[:SUMMARY_LENGTH]
