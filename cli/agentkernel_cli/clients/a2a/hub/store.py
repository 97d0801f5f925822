"""The hub's SQLite file: the agents that were added in the page, and the conversations."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a2a.types import Message, Task
from filelock import FileLock, Timeout

from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.locations import HUB_FILE, HUB_TABLE

_SCHEMA = f"""
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS {HUB_TABLE} (
    tenant TEXT, name TEXT, url TEXT NOT NULL, token TEXT NOT NULL, PRIMARY KEY (tenant, name)
);
CREATE TABLE IF NOT EXISTS conversations (
    id TEXT PRIMARY KEY, tenant TEXT NOT NULL, title TEXT NOT NULL, updated_at TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS conversations_by_time ON conversations (tenant, updated_at);
-- The large columns are last, so that reading the others does not read them.
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL,
    conversation_id TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    revision INTEGER, phase TEXT, answers INTEGER, continues INTEGER, agent_id TEXT, agent_name TEXT,
    replica TEXT, problem TEXT, created_at TEXT, context_id TEXT, search_text TEXT, message BLOB, task BLOB
);
CREATE INDEX IF NOT EXISTS entries_by_conversation ON entries (conversation_id, revision);
"""
_PLAIN_COLUMNS = (
    *("id", "tenant", "conversation_id", "revision", "phase", "answers", "continues"),
    *("agent_id", "agent_name", "replica", "problem", "created_at"),
)


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Do not await inside it: all of the hub shares the connection."""
        self._database.execute("BEGIN")
        with self._database:
            yield

    def agents(self) -> list[sqlite3.Row]:
        return self._all(f"SELECT tenant, name, url, token FROM {HUB_TABLE}")

    def put_agent(self, tenant: str, name: str, url: str, token: str) -> None:
        self._all(f"INSERT OR REPLACE INTO {HUB_TABLE} VALUES (?, ?, ?, ?)", tenant, name, url, token)

    def delete_agent(self, tenant: str, name: str) -> None:
        self._all(f"DELETE FROM {HUB_TABLE} WHERE tenant = ? AND name = ?", tenant, name)

    def conversations(self, tenant: str, search: str, limit: int) -> list[dict[str, str]]:
        query = """
            SELECT id, title, updated_at FROM conversations WHERE tenant = :tenant AND (:search = '' OR EXISTS (
                SELECT 1 FROM entries WHERE conversation_id = conversations.id AND instr(search_text, :search)
            )) ORDER BY updated_at DESC LIMIT :limit"""
        values = {"tenant": tenant, "search": search.casefold(), "limit": limit}
        return [dict(row) for row in self._database.execute(query, values)]

    def title_of(self, tenant: str, conversation_id: str) -> str | None:
        rows = self._all("SELECT title FROM conversations WHERE tenant = ? AND id = ?", tenant, conversation_id)
        return rows[0]["title"] if rows else None

    def touch_conversation(self, first: Entry, title: str) -> None:
        """Creates the conversation, or only updates its time."""
        query = (
            "INSERT INTO conversations VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET updated_at = excluded.updated_at"
        )
        self._all(query, first.conversation_id, first.tenant, title, first.created_at)

    def delete_conversation(self, tenant: str, conversation_id: str) -> None:
        self._all("DELETE FROM conversations WHERE tenant = ? AND id = ?", tenant, conversation_id)

    def save(self, entry: Entry, search_text: str) -> None:
        values = {name: getattr(entry, name) for name in _PLAIN_COLUMNS} | {
            "id": entry.id or None,
            "context_id": entry.task.context_id,
            "search_text": search_text.casefold(),
            "message": entry.message.SerializeToString(),
            "task": entry.task.SerializeToString(),
        }
        query = f"INSERT OR REPLACE INTO entries ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        entry.id = self._database.execute(query, tuple(values.values())).lastrowid or entry.id

    def entry(self, tenant: str, entry_id: int) -> Entry | None:
        return next(iter(self._entries("tenant = ? AND id = ?", tenant, entry_id)), None)

    def entries(self, conversation_id: str, since: int) -> list[Entry]:
        return self._entries("conversation_id = ? AND revision > ?", conversation_id, since)

    def open_entries(self) -> list[Entry]:
        return self._entries("phase IN ('sending', 'following')")

    def context(self, conversation_id: str, agent_id: str) -> tuple[str, str]:
        """The id of the agent's context, and the replica that last used it."""
        query = """SELECT context_id, replica FROM entries
            WHERE conversation_id = ? AND agent_id = ? AND context_id != '' ORDER BY id DESC LIMIT 1"""
        rows = self._all(query, conversation_id, agent_id)
        return (rows[0]["context_id"], rows[0]["replica"]) if rows else ("", "")

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        return [
            Entry(
                **{name: row[name] for name in _PLAIN_COLUMNS},
                message=Message.FromString(row["message"]),
                task=Task.FromString(row["task"]),
            )
            for row in self._all(f"SELECT * FROM entries WHERE {condition} ORDER BY id", *values)
        ]

    def _all(self, query: str, *values: object) -> list[Any]:
        return self._database.execute(query, values).fetchall()


@contextlib.contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    path = folder / HUB_FILE
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=0))
            path.touch(0o600)
            os.chmod(path, 0o600)
            database = stack.enter_context(contextlib.closing(sqlite3.connect(path, isolation_level=None)))
            database.row_factory = sqlite3.Row
            database.executescript(_SCHEMA)
        except Timeout:
            raise usage_error(f"Another hub is using {folder}; stop it, or give another --data-dir.") from None
        except (OSError, sqlite3.Error) as error:
            raise usage_error(f"Cannot use {path} ({error}); give another --data-dir.") from None
        yield Store(database)
