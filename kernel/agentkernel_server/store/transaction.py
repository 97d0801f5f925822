"""Every write, as SQL. A transaction is only a list of statements until a database commits it."""

import hashlib
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stored import to_stored
from agentkernel_server.store.rows import (
    SESSION_COLUMNS,
    EventRow,
    SessionRow,
    encode_message,
    folded,
    label_digests,
    message_line_start,
)
from agentkernel_server.store.session_files.paths import folder_of

Statement = tuple[str, tuple[Any, ...]]

_SESSION_TABLES = (
    "documents",
    "labels",
    "messages",
    "events",
    "runs",
    "calls",
    "tools",
    "receipts",
    "approvals",
    "children",
    "sessions",
)

_PUT_SHARED_GATE = (
    "INSERT INTO shared_gates VALUES (?, ?, ?) ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body"
)

GATE_DOCUMENT = "gate:"
"""The prefix of the documents that hold the approval gates of a session's unregistered tools."""


def gate_document(tool_name: str) -> str:
    # A tool's name may hold NUL, and a document's name may not.
    return GATE_DOCUMENT + hashlib.sha256(tool_name.encode()).hexdigest()


class Transaction:
    def __init__(self, tenant: str = "") -> None:
        self.tenant = tenant
        self.fence: Statement | None = None
        """Runs first and must change one row, or the transaction is stale and fails."""
        self.statements: list[Statement] = []

    def add(self, sql: str, *values: Any) -> None:
        self.statements.append((sql, values))

    @property
    def size(self) -> int:
        return sum(len(value) for _, values in self.statements for value in values if type(value) is bytes)


def trial_write() -> Transaction:
    """Reaches the disk, and leaves all as it was."""
    transaction = Transaction()
    transaction.add("INSERT INTO chores VALUES ('trial_write')")
    transaction.add("DELETE FROM chores WHERE name = 'trial_write'")
    return transaction


class TenantTransaction(Transaction):
    def put_system_prompt(self, prompt: str) -> None:
        self.add(
            "INSERT INTO tenants (tenant, system_prompt) VALUES (?, ?) "
            "ON CONFLICT (tenant) DO UPDATE SET system_prompt = excluded.system_prompt",
            self.tenant,
            prompt.encode(),
        )

    def put_shared_tool(self, name: str, definition: Json) -> None:
        self.add(
            "INSERT INTO shared_tools VALUES (?, ?, ?) ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body",
            self.tenant,
            name.encode(),
            orjson.dumps(definition),
        )

    def drop_shared_tool(self, name: str) -> None:
        self.add("DELETE FROM shared_tools WHERE tenant = ? AND name = ?", self.tenant, name.encode())

    def put_shared_gate(self, name: str, gate: Json) -> None:
        self.add(_PUT_SHARED_GATE, self.tenant, name.encode(), orjson.dumps(gate))

    def replace_shared_gate(self, name: str, gate: Json, expected: Json | None) -> None:
        """Does nothing if a gate other than `expected` has been stored meanwhile."""
        sql = f"{_PUT_SHARED_GATE} WHERE shared_gates.body = ?"
        self.add(sql, self.tenant, name.encode(), orjson.dumps(gate), orjson.dumps(expected))

    def keep_gate_of_shared_tool(self, name: str, definition: Json) -> None:
        """For a tool that was stored with no row in `shared_gates`, unless it has been registered again since."""
        self.add(
            "INSERT INTO shared_gates SELECT tenant, name, body FROM shared_tools "
            "WHERE tenant = ? AND name = ? AND body = ? ON CONFLICT DO NOTHING",
            *(self.tenant, name.encode(), orjson.dumps(definition)),
        )

    def drop_shared_gate(self, name: str) -> None:
        self.add("DELETE FROM shared_gates WHERE tenant = ? AND name = ?", self.tenant, name.encode())


class SessionTransaction(Transaction):
    """Keeps `row` in step with what it adds, and collects the lines that the session's files will gain."""

    def __init__(self, row: SessionRow) -> None:
        super().__init__(row.tenant)
        self.row = row
        self.creates = row.epoch == 0
        self.erases = False
        self.message_lines: list[bytes] = []
        self.event_lines: list[bytes] = []
        self.rewrites_summary = False
        """Whether `session.json` is written again."""
        self.outdates_summary = False
        """Whether it is left for later: its next writing, the folder's upkeep, or the kernel's stop."""

    def seal(self, epoch: int) -> None:
        """Stores the row, provided that nobody else has taken the session since it was read."""
        row = self.row
        changing = (
            *(epoch, row.status, row.created_ms, row.updated_ms, row.last_seq),
            *(row.message_count, row.messages_bytes, row.events_bytes, orjson.dumps(to_stored(row.stats))),
        )
        if self.creates:
            self.fence = (
                f"INSERT INTO sessions ({SESSION_COLUMNS}, folded_name, files_dirty) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1) ON CONFLICT DO NOTHING",
                (row.session_key, row.tenant, row.session_id, *changing, folded(row.session_id)),
            )
            if not self.erases:
                self.add("DELETE FROM tombstones WHERE digest = ?", row.address.digest())
        else:
            self.fence = (
                "UPDATE sessions SET epoch = ?, status = ?, created_ms = ?, updated_ms = ?, last_seq = ?, "
                "message_count = ?, messages_bytes = ?, events_bytes = ?, figures = ?, files_dirty = 1 "
                "WHERE session_key = ? AND epoch = ?",
                (*changing, row.session_key, row.epoch),
            )
        row.epoch = epoch

    def put_document(self, name: str, document: object) -> None:
        self.add(
            "INSERT INTO documents VALUES (?, ?, ?) ON CONFLICT (session_key, name) DO UPDATE SET body = excluded.body",
            self.row.session_key,
            name,
            orjson.dumps(document),
        )

    def put_search_terms(self, title: str, metadata: Json) -> None:
        key = self.row.session_key
        name = folded(f"{self.row.session_id}\n{title}")
        self.add("UPDATE sessions SET folded_name = ? WHERE session_key = ?", name, key)
        self.add("DELETE FROM labels WHERE session_key = ?", key)
        for digest in label_digests(metadata):
            self.add("INSERT INTO labels VALUES (?, ?)", key, digest)

    def append_message(self, message: Message) -> None:
        """`message.position` must be the next."""
        body = encode_message(message)
        line = message_line_start(self.row.session_id) + body[1:]
        self.message_lines.append(line)
        self.row.message_count += 1
        self.row.messages_bytes += len(line) + 1
        self.add(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(self.row.session_key, message.position, message.group, message.message_id, message.run_id),
            *(message.role, folded(message.text), body),
        )

    def copy_messages(self, source_key: int, count: int, stored_bytes: int) -> None:
        """Into an empty session. `stored_bytes` is the size of those messages' bodies."""
        self.row.message_count = count
        self.row.messages_bytes = stored_bytes + count * len(message_line_start(self.row.session_id))
        self.add(
            "INSERT INTO messages SELECT ?, position, group_start, message_id, run_id, role, folded_text, body "
            "FROM messages WHERE session_key = ? AND position <= ?",
            *(self.row.session_key, source_key, count),
        )

    def append_event(self, event: EventRow) -> None:
        self.event_lines.append(event.body)
        self.row.events_bytes += len(event.body) + 1
        self.add("INSERT INTO events VALUES (?, ?, ?, ?)", self.row.session_key, *event)

    def put_run(self, run_id: str, run: object, *, finished: bool, budget_run_id: str | None = None) -> None:
        tenant = self.row.tenant
        order = "NULL"
        values = [run_id, self.row.session_key, tenant, budget_run_id, orjson.dumps(run)]
        if finished:
            # Numbered inside the transaction, so that a reader's cursor never passes a run still to be committed.
            self.add(
                "INSERT INTO tenants (tenant, finished_runs) VALUES (?, 1) "
                "ON CONFLICT (tenant) DO UPDATE SET finished_runs = tenants.finished_runs + 1",
                tenant,
            )
            order = "(SELECT finished_runs FROM tenants WHERE tenant = ?)"
            values.append(tenant)
        self.add(
            f"INSERT INTO runs (run_id, session_key, tenant, budget_run_id, body, finish_order) "
            f"VALUES (?, ?, ?, ?, ?, {order}) ON CONFLICT (run_id) DO UPDATE "
            "SET body = excluded.body, budget_run_id = excluded.budget_run_id, finish_order = excluded.finish_order",
            *values,
        )

    def put_call(self, call_id: str, call: object) -> None:
        self.add(
            "INSERT INTO calls VALUES (?, ?, ?) ON CONFLICT (call_id) DO UPDATE SET body = excluded.body",
            *(call_id, self.row.session_key, orjson.dumps(call)),
        )

    def put_approval(self, approval_id: str, status: str, approval: object, *, is_open: bool) -> None:
        self.add(
            "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (approval_id) DO UPDATE "
            "SET status = excluded.status, is_open = excluded.is_open, body = excluded.body",
            *(approval_id, self.row.session_key, self.row.tenant, status, int(is_open), orjson.dumps(approval)),
        )

    def put_parent(self, parent_key: int, root_key: int) -> None:
        self.add("INSERT INTO children VALUES (?, ?, ?)", self.row.session_key, parent_key, root_key)

    def put_tool(self, name: str, definition: Json) -> None:
        self.add(
            "INSERT INTO tools VALUES (?, ?, ?) ON CONFLICT (session_key, name) DO UPDATE SET body = excluded.body",
            *(self.row.session_key, name.encode(), orjson.dumps(definition)),
        )

    def drop_tool(self, name: str) -> None:
        self.add("DELETE FROM tools WHERE session_key = ? AND name = ?", self.row.session_key, name.encode())

    def put_gate(self, name: str, gate: Json) -> None:
        self.put_document(gate_document(name), gate)

    def drop_gate(self, name: str) -> None:
        self.add("DELETE FROM documents WHERE session_key = ? AND name = ?", self.row.session_key, gate_document(name))

    def put_receipt(self, key: str, fingerprint: bytes, answer: Json) -> None:
        self.add(
            "INSERT INTO receipts VALUES (?, ?, ?, ?)",
            *(self.row.session_key, key.encode(), fingerprint, orjson.dumps(answer)),
        )

    def erase(self) -> None:
        """Takes the place of all else in the transaction, and leaves only a tombstone."""
        self.erases = True
        self.statements.clear()
        for table in _SESSION_TABLES:
            self.add(f"DELETE FROM {table} WHERE session_key = ?", self.row.session_key)
        address = self.row.address
        self.add(
            "INSERT INTO tombstones VALUES (?, ?, ?) "
            "ON CONFLICT (digest) DO UPDATE SET last_seq = excluded.last_seq, folder = excluded.folder",
            *(address.digest(), self.row.last_seq, folder_of(address)),
        )
