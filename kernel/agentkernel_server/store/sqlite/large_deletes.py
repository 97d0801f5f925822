"""Deleting a large session from SQLite in several commits, so that other sessions' commits can go between.

The first commit removes the session, and records a chore in place of deleting its bulky rows. Nothing reads those rows
from then on, since every read finds them by the key of a session that exists.
"""

import sqlite3

from agentkernel_server.store.transaction import SessionTransaction

BULKY_TABLES = ("messages", "events", "calls")
_MAX_BYTES_PER_COMMIT = 8 << 20
_MAX_ROWS_PER_COMMIT = 2000
_CHORE = "delete_rows/"


def defer_rows(change: SessionTransaction) -> bool:
    """Takes the bulky rows out of a large session's delete. Returns whether it did."""
    row = change.row
    if not change.erases or row.messages_bytes + row.events_bytes <= _MAX_BYTES_PER_COMMIT:
        return False
    for table in BULKY_TABLES:
        change.statements.remove((f"DELETE FROM {table} WHERE session_key = ?", (row.session_key,)))
    change.add("INSERT INTO chores VALUES (?)", f"{_CHORE}{row.session_key}")
    return True


def next_session(connection: sqlite3.Connection) -> int | None:
    """Returns the key of a deleted session that may still have rows."""
    found = connection.execute("SELECT name FROM chores WHERE name GLOB ? LIMIT 1", (f"{_CHORE}*",)).fetchall()
    return int(found[0][0].removeprefix(_CHORE)) if found else None


def delete_some_rows(connection: sqlite3.Connection, session_key: int) -> None:
    for table in BULKY_TABLES:
        query = f"SELECT rowid, length(body) FROM {table} WHERE session_key = ? LIMIT {_MAX_ROWS_PER_COMMIT}"
        chosen, total = [], 0
        for rowid, size in connection.execute(query, (session_key,)).fetchall():
            if total < _MAX_BYTES_PER_COMMIT:
                chosen.append(rowid)
                total += size
        if chosen:
            connection.execute(f"DELETE FROM {table} WHERE rowid IN ({', '.join(map(str, chosen))})")
            return
    connection.execute("DELETE FROM chores WHERE name = ?", (f"{_CHORE}{session_key}",))
