"""The SQL that writes sessions and tenants. This module does no I/O: a store commits the list of statements."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter, length_hint
from typing import Any, Literal, NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stored import to_stored
from agentkernel_server.store.rows import (
    GATE_DOCUMENT,
    KEPT_CONTEXT_VERSIONS,
    SESSION_COLUMNS,
    EventRow,
    SessionRow,
    encode_message,
    folded,
    label_digests,
    message_line_start,
)
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.util import large_json

StatementFlag = Literal["shared_rows", "shared_snapshot", "tenant_lock", "bulk", None]
"""`shared_rows` and `shared_snapshot` use rows that other sessions also write, so Postgres puts them in an order.
`tenant_lock` statements must see all of the tenant's earlier ones, so Postgres locks the tenant's row for them.
`bulk` copies or deletes any number of one session's rows. A store may run it before the other statements."""

Statement = tuple[str, Sequence[Any], StatementFlag]

NO_SESSION = 0
"""The session key of snapshots that belong to no session, and are never deleted."""
BULK_TABLES = ("messages", "events", "calls", "steps", "snapshots", "context_versions", "runs", "receipts")
_SMALL_TABLES = (
    *("documents", "labels", "tools", "approvals"),
    *("children", "temporary_forks", "retention", "session_values"),
)
_MAX_SMALL_BULK_BYTES = 1 << 20
# What a statement, and the removal of a folder, count for in a batch's size. Writing so many bytes takes as long.
_STATEMENT_BYTES = 1 << 10
_FOLDER_BYTES = 32 << 10

_INSERT_SESSION = f"""INSERT INTO sessions ({SESSION_COLUMNS}, folded_name, files_dirty)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1) ON CONFLICT DO NOTHING"""
_UPDATE_SESSION = """UPDATE sessions SET epoch = ?, status = ?, created_ms = ?, updated_ms = ?, last_seq = ?,
    message_count = ?, messages_bytes = ?, events_bytes = ?, figures = ?, files_dirty = 1
    WHERE session_key = ? AND epoch = ?"""
_PUT_SYSTEM_PROMPT = """INSERT INTO tenants (tenant, system_prompt) VALUES (?, ?)
    ON CONFLICT (tenant) DO UPDATE SET system_prompt = excluded.system_prompt"""
_COUNT_FINISHED_RUN = """INSERT INTO tenants (tenant, finished_runs) VALUES (?, 1)
    ON CONFLICT (tenant) DO UPDATE SET finished_runs = tenants.finished_runs + 1"""
_UPSERT = "INSERT INTO {} VALUES (?, ?, ?) ON CONFLICT ({}) DO UPDATE SET body = excluded.body"
# A call keeps its first `open_order`, so that a change of the clock cannot move it across a reader's cursor.
_PUT_CALL = """INSERT INTO calls (call_id, session_key, body, tenant, open_state, open_order) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (call_id) DO UPDATE SET body = excluded.body, tenant = excluded.tenant,
    open_state = excluded.open_state, open_order = coalesce(calls.open_order, excluded.open_order)"""
_PUT_RETENTION = """INSERT INTO retention VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (session_key)
    DO UPDATE SET agent = excluded.agent, agent_version = excluded.agent_version, own_ms = excluded.own_ms"""
# The position is assigned inside the transaction, so a reader's cursor never skips an uncommitted item.
_ADD_TO_FEED = """INSERT INTO feed
    VALUES (?, coalesce((SELECT max(position) FROM feed WHERE tenant = ?), 0) + 1, ?, ?, ?)"""
COPY_MESSAGES = """INSERT INTO messages SELECT ?, position, group_start, message_id, run_id, role, folded_text, body
    FROM messages WHERE session_key = ? AND position > ? AND position <= ?"""
DELETE_SCHEDULES_OF_SESSION = "DELETE FROM schedules WHERE tenant = ? AND session_id = ?"
INSERT_MESSAGE = "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
INSERT_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?)"
_PUT_DOCUMENT = _UPSERT.format("documents", "session_key, name")
_PUT_TOOL = _UPSERT.format("tools", "session_key, name")
_PUT_SHARED_TOOL = _UPSERT.format("shared_tools", "tenant, name")
_PUT_SHARED_GATE = _UPSERT.format("shared_gates", "tenant, name")


def gate_document(tool_name: str) -> str:
    # A tool's name may hold NUL, and a document's name may not.
    return GATE_DOCUMENT + hashlib.sha256(tool_name.encode()).hexdigest()


def _to_ms(days: float) -> int | None:
    return max(round(days * 86_400_000), 1) if days else None


class MessageCopy(NamedTuple):
    source_key: int
    last_position: int


class Transaction:
    def __init__(self, tenant: str = "") -> None:
        self.tenant = tenant
        self.fence: Statement | None = None
        """Runs first and must change exactly one row. Otherwise the transaction is stale, and fails."""
        self.statements: list[Statement] = []
        self.removes_content = False
        """Whether what it deletes or overwrites must also leave the database's free space and WAL."""
        self.bulk_bytes = 0
        """About how much its `bulk` statements copy or delete."""

    @staticmethod
    def of(sql: str, *rows: Sequence[Any]) -> "Transaction":
        """Returns a transaction that runs `sql` once for each row of values."""
        transaction = Transaction()
        transaction.statements = [(sql, values, None) for values in rows]
        return transaction

    def add(self, sql: str, *values: Any, flag: StatementFlag = None) -> None:
        self.statements.append((sql, values, flag))

    def put_snapshot(self, session_key: int, digest: str, body: bytes, *, is_secret: bool) -> None:
        sql = "INSERT INTO snapshots VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        flag: StatementFlag = "shared_snapshot" if session_key == NO_SESSION else None
        self.add(sql, session_key, digest, int(is_secret), body, flag=flag)

    @property
    def size(self) -> int:
        """An estimate of the work to commit it, in bytes."""
        # `length_hint` is 0 for a number and for None.
        given = sum(map(length_hint, chain.from_iterable(map(itemgetter(1), self.statements))))
        return given + self.bulk_bytes + _STATEMENT_BYTES * len(self.statements)

    @property
    def is_large(self) -> bool:
        """Whether its `bulk` statements would delay other commits. The store then calls `take_bulk`."""
        return self.bulk_bytes > _MAX_SMALL_BULK_BYTES

    def take_bulk(self) -> list[Statement]:
        """Removes the `bulk` statements, and returns them."""
        bulk = [each for each in self.statements if each[2] == "bulk"]
        self.statements = [each for each in self.statements if each[2] != "bulk"]
        self.bulk_bytes = 0
        return bulk


def trial_write() -> Transaction:
    """Returns a transaction for health checks, which writes to the disk but changes nothing."""
    transaction = Transaction.of("INSERT INTO chores VALUES ('trial_write')", ())
    transaction.add("DELETE FROM chores WHERE name = 'trial_write'")
    return transaction


class TenantTransaction(Transaction):
    def put_system_prompt(self, prompt: str) -> None:
        self.add(_PUT_SYSTEM_PROMPT, self.tenant, prompt.encode())

    def put_agent(
        self, name: str, version: int, created_ms: int, description: str, body: bytes, retention_days: float
    ) -> None:
        """Does nothing if that version has been stored meanwhile."""
        sql = "INSERT INTO agents VALUES (?, ?, ?, 0, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self.add(sql, self.tenant, name, version, created_ms, description.encode(), body, _to_ms(retention_days))

    def note_hooks(self) -> None:
        sql = "INSERT INTO tenants (tenant, has_hooks) VALUES (?, 1) ON CONFLICT (tenant) DO UPDATE SET has_hooks = 1"
        self.add(sql, self.tenant)

    def delete_agent(self, name: str) -> None:
        self.add("UPDATE agents SET is_deleted = 1 WHERE tenant = ? AND name = ? AND is_deleted = 0", self.tenant, name)

    def put_shared_tool(self, name: str, definition: Json) -> None:
        self.add(_PUT_SHARED_TOOL, self.tenant, name.encode(), orjson.dumps(definition))

    def drop_shared_tool(self, name: str) -> None:
        self.add("DELETE FROM shared_tools WHERE tenant = ? AND name = ?", self.tenant, name.encode())

    def put_shared_gate(self, name: str, gate: Json) -> None:
        self.add(_PUT_SHARED_GATE, self.tenant, name.encode(), orjson.dumps(gate))

    def replace_shared_gate(self, name: str, gate: Json, expected: Json | None) -> None:
        """Does nothing if a policy other than `expected` has been stored meanwhile."""
        sql = f"{_PUT_SHARED_GATE} WHERE shared_gates.body = ?"
        self.add(sql, self.tenant, name.encode(), orjson.dumps(gate), orjson.dumps(expected))

    def keep_gate_of_shared_tool(self, name: str, definition: Json) -> None:
        """Copies a tool's policy to `shared_gates`, unless a row is there or the tool has been registered again."""
        self.add(
            "INSERT INTO shared_gates SELECT tenant, name, body FROM shared_tools "
            "WHERE tenant = ? AND name = ? AND body = ? ON CONFLICT DO NOTHING",
            *(self.tenant, name.encode(), orjson.dumps(definition)),
        )

    def drop_shared_gate(self, name: str) -> None:
        self.add("DELETE FROM shared_gates WHERE tenant = ? AND name = ?", self.tenant, name.encode())


class SessionTransaction(Transaction):
    """Updates the counters in `row` as it adds statements, and collects the new lines for the session's files."""

    def __init__(self, row: SessionRow) -> None:
        super().__init__(row.tenant)
        self.row = row
        self.creates = row.epoch == 0
        self.erases = False
        self.copies: MessageCopy | None = None
        self.adds_to_feed = False
        self.message_lines: list[bytes] = []
        """As they are stored, without the session's id."""
        self.event_lines: list[bytes] = []
        self.rewrites_lines = False
        """Whether it changes stored messages or events, so that the session's files must be written anew."""
        self.rewrites_summary = False
        """Whether `session.json` is rewritten right after the commit."""
        self.outdates_summary = False
        """Whether `session.json` becomes out of date, until its next rewrite, maintenance or the kernel's stop."""

    def seal(self, epoch: int) -> None:
        """Adds the fence, which stores `row` only if no other process has taken the session since `row` was read."""
        row = self.row
        changing = (
            *(epoch, row.status, row.created_ms, row.updated_ms, row.last_seq),
            *(row.message_count, row.messages_bytes, row.events_bytes, orjson.dumps(to_stored(row.stats))),
        )
        if self.creates:
            values = (row.session_key, row.tenant, row.session_id, *changing, folded(row.session_id))
            self.fence = (_INSERT_SESSION, values, None)
            if not self.erases:
                # The tombstone stays for `unless_deleted_since`, but its folder is now the new session's.
                self.add("UPDATE tombstones SET folder = NULL WHERE digest = ?", row.address.digest())
        else:
            self.fence = (_UPDATE_SESSION, (*changing, row.session_key, row.epoch), None)
        row.epoch = epoch

    def put_document(self, name: str, document: object) -> None:
        self.add(_PUT_DOCUMENT, self.row.session_key, name, orjson.dumps(document))

    def keep_context(self, version: int) -> None:
        """Copies the `context` document, which has this version, before it is replaced."""
        key = self.row.session_key
        self.add(
            "INSERT INTO context_versions SELECT session_key, ?, body FROM documents "
            "WHERE session_key = ? AND name = 'context' ON CONFLICT DO NOTHING",
            *(version, key),
        )
        if (expired := version - KEPT_CONTEXT_VERSIONS) >= 0:
            self.add("DELETE FROM context_versions WHERE session_key = ? AND version <= ?", key, expired)

    def drop_context_version(self, version: int) -> None:
        self.add("DELETE FROM context_versions WHERE session_key = ? AND version = ?", self.row.session_key, version)

    def put_step(self, run_id: str, step: int, attempt: int, record: Json) -> None:
        self.add(
            "INSERT INTO steps VALUES (?, ?, ?, ?, ?)",
            self.row.session_key,
            run_id,
            step,
            attempt,
            orjson.dumps(record),
        )

    def put_search_terms(self, title: str, metadata: Json, account: str, agent: str) -> None:
        key = self.row.session_key
        name = folded(f"{self.row.session_id}\n{title}")
        self.add("UPDATE sessions SET folded_name = ? WHERE session_key = ?", name, key)
        self.add("DELETE FROM labels WHERE session_key = ?", key)
        for digest in label_digests(metadata, account, agent):
            self.add("INSERT INTO labels VALUES (?, ?)", key, digest)

    def put_retention(self, own_days: float | None, agent: str, agent_version: int | None) -> None:
        """Says whose `retention_days` apply: the session's own, or else its agent's."""
        row = self.row
        if own_days or (agent and own_days is None):
            values = row.session_key, row.tenant, agent, agent_version or 0, _to_ms(own_days or 0), row.created_ms
            self.add(_PUT_RETENTION, *values)
        elif not self.creates:
            self.add("DELETE FROM retention WHERE session_key = ?", row.session_key)

    def add_to_feed(self, now: int, item: Json) -> None:
        row = self.row
        self.add(_ADD_TO_FEED, row.tenant, row.tenant, now, row.session_key, orjson.dumps(item), flag="tenant_lock")
        self.adds_to_feed = True

    def append_message(self, message: Message) -> None:
        """`message.position` must be the session's next position."""
        body = encode_message(message)
        self.message_lines.append(body)
        self.row.message_count += 1
        self.row.messages_bytes += len(message_line_start(self.row.session_id)) + len(body)
        self.add(
            INSERT_MESSAGE,
            *(self.row.session_key, message.position, message.group, message.message_id, message.run_id),
            *(message.role, folded(message.text), body),
        )

    def copy_messages(self, source_key: int, count: int, stored_bytes: int) -> None:
        """This session must be empty. `stored_bytes` is the total size of the copied messages' bodies."""
        self.row.message_count = count
        self.row.messages_bytes = stored_bytes + count * len(message_line_start(self.row.session_id))
        self.copies, self.bulk_bytes = MessageCopy(source_key, count), stored_bytes
        self.add(COPY_MESSAGES, self.row.session_key, source_key, 0, count, flag="bulk")

    def append_event(self, event: EventRow) -> None:
        self.event_lines.append(event.body)
        self.row.events_bytes += len(event.body) + 1
        self.add(INSERT_EVENT, self.row.session_key, *event)

    def put_run(self, run_id: str, run: object, *, finished: bool, budget_run_id: str | None = None) -> None:
        tenant = self.row.tenant
        order = "NULL"
        flag: StatementFlag = "shared_rows" if finished else None
        values = [run_id, self.row.session_key, tenant, budget_run_id, orjson.dumps(run)]
        if finished:
            # The number is assigned inside the transaction, so a reader's cursor never skips an uncommitted run.
            self.add(_COUNT_FINISHED_RUN, tenant, flag=flag)
            order = "(SELECT finished_runs FROM tenants WHERE tenant = ?)"
            values.append(tenant)
        self.add(
            f"INSERT INTO runs (run_id, session_key, tenant, budget_run_id, body, finish_order) "
            f"VALUES (?, ?, ?, ?, ?, {order}) ON CONFLICT (run_id) DO UPDATE "
            "SET body = excluded.body, budget_run_id = excluded.budget_run_id, finish_order = excluded.finish_order",
            *values,
            flag=flag,
        )

    def put_call(self, call_id: str, call: object, *, open_as: tuple[str, int] | None) -> None:
        """`open_as` is the state of a call that is not settled, and its place in `tool.call.list`."""
        self.add(
            _PUT_CALL, call_id, self.row.session_key, large_json.dumps(call), self.row.tenant, *open_as or (None, None)
        )

    def put_approval(self, approval_id: str, status: str, approval: object, *, is_open: bool) -> None:
        self.add(
            "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (approval_id) DO UPDATE "
            "SET status = excluded.status, is_open = excluded.is_open, body = excluded.body",
            *(approval_id, self.row.session_key, self.row.tenant, status, int(is_open), orjson.dumps(approval)),
        )

    def put_parent(self, parent_key: int, root_key: int) -> None:
        self.add("INSERT INTO children VALUES (?, ?, ?)", self.row.session_key, parent_key, root_key)

    def put_temporary_fork(self, source_key: int) -> None:
        self.add("INSERT INTO temporary_forks VALUES (?, ?)", self.row.session_key, source_key)

    def put_tool(self, name: str, definition: Json) -> None:
        self.add(_PUT_TOOL, self.row.session_key, name.encode(), orjson.dumps(definition))

    def drop_tool(self, name: str) -> None:
        self.add("DELETE FROM tools WHERE session_key = ? AND name = ?", self.row.session_key, name.encode())

    def put_gate(self, name: str, gate: Json) -> None:
        self.put_document(gate_document(name), gate)

    def drop_gate(self, name: str) -> None:
        self.add("DELETE FROM documents WHERE session_key = ? AND name = ?", self.row.session_key, gate_document(name))

    def put_receipt(self, key: str, fingerprint: bytes, answer: Json) -> None:
        values = (self.row.session_key, key.encode(), fingerprint, orjson.dumps(answer))
        self.add("INSERT INTO receipts VALUES (?, ?, ?, ?)", *values)

    def erase(self) -> None:
        """Replaces the transaction's statements with ones that delete the session but for its usage and its feed."""
        self.erases = True
        self.statements = [each for each in self.statements if each[2] == "tenant_lock"]
        self.bulk_bytes = self.row.messages_bytes + self.row.events_bytes + _FOLDER_BYTES
        # These go with the session even if its other rows go later, since reads across sessions look for them.
        self.add("DELETE FROM runs WHERE session_key = ? AND finish_order IS NULL", self.row.session_key)
        for table in (*BULK_TABLES, *_SMALL_TABLES, "sessions"):
            flag: StatementFlag = "bulk" if table in BULK_TABLES else None
            self.add(f"DELETE FROM {table} WHERE session_key = ?", self.row.session_key, flag=flag)
        address = self.row.address
        self.add(DELETE_SCHEDULES_OF_SESSION, *address, flag="tenant_lock")
        self.add(
            "INSERT INTO tombstones VALUES (?, ?, ?) "
            "ON CONFLICT (digest) DO UPDATE SET last_seq = excluded.last_seq, folder = excluded.folder",
            *(address.digest(), self.row.last_seq, folder_of(address)),
        )
