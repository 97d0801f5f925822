"""Copies and deletes a large session's rows in several commits, so that other sessions can commit in between.

Reads find such rows by the key of a session that exists. So a fork's rows are copied before the commit that creates it,
and a deleted session's rows are removed after the commit that deletes it. While rows have no session, a durable job
says that they are to be deleted.
"""

import sqlite3

from agentkernel_server.store import jobs
from agentkernel_server.store.transaction import BULK_TABLES, COPY_MESSAGES, MessageCopy

_MAX_BYTES_PER_COMMIT = 512 << 10
_MAX_ROWS_PER_COMMIT = 500
_JOB = "delete_rows/"


def delete_job(session_key: int) -> str:
    return f"{_JOB}{session_key}"


def keys_to_delete(connection: sqlite3.Connection) -> list[int]:
    """Returns the keys that may have rows but have no session."""
    found = connection.execute("SELECT name FROM chores WHERE name GLOB ?", (f"{_JOB}*",)).fetchall()
    return [int(name.removeprefix(_JOB)) for (name,) in found]


def delete_some(connection: sqlite3.Connection, session_key: int) -> bool:
    """Returns False, and finishes the job, if no row was left."""
    for table in BULK_TABLES:
        # In the order of their ids, messages would be scattered over many pages.
        order = "ORDER BY position" if table == "messages" else ""
        chosen = _one_slice(f"SELECT rowid AS id, length(body) AS size FROM {table} WHERE session_key = ? {order}")
        if connection.execute(f"DELETE FROM {table} WHERE rowid IN ({chosen})", (session_key,)).rowcount:
            return True
    connection.execute(jobs.FINISH, (delete_job(session_key),))
    return False


def copy_some(connection: sqlite3.Connection, copy: MessageCopy, target_key: int, after_position: int) -> int:
    """Copies the messages that follow `after_position`. Returns how many it copied."""
    chosen = _one_slice(
        "SELECT position AS id, length(body) AS size FROM messages "
        "WHERE session_key = ? AND position > ? AND position <= ? ORDER BY position"
    )
    values = copy.source_key, after_position, copy.last_position
    [(last,)] = connection.execute(f"SELECT max(id) FROM ({chosen})", values).fetchall()
    connection.execute(jobs.ADD, (delete_job(target_key),))
    return connection.execute(COPY_MESSAGES, (target_key, copy.source_key, after_position, last)).rowcount


def _one_slice(query: str) -> str:
    """Given a query for `id` and `size`, returns a query for the ids of the first rows that fit in one commit."""
    with_offsets = (
        f"SELECT id, sum(size) OVER (ORDER BY id) - size AS start FROM ({query} LIMIT {_MAX_ROWS_PER_COMMIT})"
    )
    return f"SELECT id FROM ({with_offsets}) WHERE start < {_MAX_BYTES_PER_COMMIT}"
