"""Deletes a large session from SQLite in several commits, so that other sessions can commit in between.

The first commit removes the session, and adds a job instead of deleting the rows of the bulk tables. Nothing reads
those rows afterwards, since every read finds them by the key of a session that exists.
"""

import sqlite3

from agentkernel_server.store import jobs
from agentkernel_server.store.transaction import BULK_TABLES, SessionTransaction

_MAX_BYTES_PER_COMMIT = 8 << 20
_MAX_ROWS_PER_COMMIT = 2000
_JOB = "delete_rows/"


def defer_rows(change: SessionTransaction) -> bool:
    """If the transaction erases a large session, replaces its bulk deletes with a job. Returns whether it did so."""
    row = change.row
    if not change.erases or row.messages_bytes + row.events_bytes <= _MAX_BYTES_PER_COMMIT:
        return False
    change.statements = [(sql, values, flag) for sql, values, flag in change.statements if flag != "bulk_delete"]
    change.add(jobs.ADD, f"{_JOB}{row.session_key}")
    return True


def next_session(connection: sqlite3.Connection) -> int | None:
    """Returns the key of a deleted session that may still have rows."""
    found = connection.execute("SELECT name FROM chores WHERE name GLOB ? LIMIT 1", (f"{_JOB}*",)).fetchall()
    return int(found[0][0].removeprefix(_JOB)) if found else None


def delete_some_rows(connection: sqlite3.Connection, session_key: int) -> None:
    for table in BULK_TABLES:
        query = f"SELECT rowid, length(body) FROM {table} WHERE session_key = ? LIMIT {_MAX_ROWS_PER_COMMIT}"
        chosen, total = [], 0
        for rowid, size in connection.execute(query, (session_key,)).fetchall():
            if total < _MAX_BYTES_PER_COMMIT:
                chosen.append(rowid)
                total += size
        if chosen:
            connection.execute(f"DELETE FROM {table} WHERE rowid IN ({', '.join(map(str, chosen))})")
            return
    connection.execute(jobs.FINISH, (f"{_JOB}{session_key}",))
