"""Stores schedules, and finds those that are due."""

from dataclasses import dataclass
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import SessionRef, label_digests
from agentkernel_server.store.snapshots import digest_of
from agentkernel_server.store.transaction import DELETE_SCHEDULES_OF_SESSION, SessionTransaction, Transaction
from agentkernel_server.util.timestamps import timestamp

_PAGE_BYTES = 4 << 20
_SELECT = "SELECT tenant, name, created_ms, due_ms, fired_ms, last_run_id, last_error, body FROM schedules"
_KEEP = "CASE WHEN schedules.timing = excluded.timing THEN schedules.{0} ELSE excluded.{0} END"
_INSERT = "INSERT INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL, ?, ?) ON CONFLICT (tenant, name)"
_PUT = f"""{_INSERT}
    DO UPDATE SET session_id = excluded.session_id, account = excluded.account, labels = excluded.labels,
    body = excluded.body, due_ms = {_KEEP.format("due_ms")}, try_ms = {_KEEP.format("due_ms")},
    timing = excluded.timing"""
_REPLACE = """UPDATE schedules SET session_id = ?, account = ?, labels = ?, body = ?,
    due_ms = CASE WHEN timing = ? THEN due_ms ELSE ? END, try_ms = CASE WHEN timing = ? THEN due_ms ELSE ? END,
    timing = ? WHERE tenant = ? AND name = ? AND body = ?"""
# These change nothing if the schedule has been given other times meanwhile.
_IF_STILL_DUE = "WHERE tenant = ? AND name = ? AND due_ms = ?"


@dataclass(frozen=True, slots=True)
class Schedule:
    tenant: str
    name: str
    created_ms: int
    due_ms: int | None
    fired_ms: int | None
    last_run_id: str | None
    last_error: Json | None
    fields: Json
    """The other fields of `schedule.put`, all present."""

    @classmethod
    def restore(cls, row: Any) -> "Schedule":
        tenant, name, created_ms, due_ms, fired_ms, last_run_id, error, body = row
        error = error and orjson.loads(error)
        return cls(tenant, name, created_ms, due_ms, fired_ms, last_run_id, error, orjson.loads(body))


def version_of(fields: Json) -> str:
    """A digest and not a counter, which would start again if the schedule were deleted and put again."""
    return digest_of(orjson.dumps(fields))


async def put(
    database: Store, tenant: str, name: str, fields: Json, now: int, due_ms: int, expected_version: str | None = None
) -> None:
    """Does nothing if the schedule has another version than the expected one. An empty version means no schedule."""
    timing = orjson.dumps([fields[each] for each in ("at", "cron", "timezone")]).decode()
    labels, body = b"".join(label_digests(fields["metadata"])), orjson.dumps(fields)
    target = fields["session_id"], fields["account"]
    if not expected_version:
        sql = _PUT if expected_version is None else f"{_INSERT} DO NOTHING"
        await _commit(database, tenant, sql, tenant, name, *target, timing, now, due_ms, due_ms, labels, body)
    elif (stored := await find(database, tenant, name)) and version_of(stored.fields) == expected_version:
        values = *target, labels, body, timing, due_ms, timing, due_ms, timing
        await _commit(database, tenant, _REPLACE, *values, tenant, name, orjson.dumps(stored.fields))


async def _commit(database: Store, tenant: str, sql: str, *values: Any, removes_content: bool = False) -> None:
    transaction = Transaction(tenant)
    transaction.add(sql, *values, flag="tenant_lock")
    transaction.removes_content = removes_content
    await database.commit(transaction)


async def delete(database: Store, tenant: str, name: str) -> bool:
    return bool(await _delete_where(database, tenant, "name = ?", name))


async def delete_matching(database: Store, tenant: str, account: str | None, metadata: Json) -> int:
    digests = label_digests(metadata)
    conditions = ["account = ?"] * bool(account) + ["instr(labels, ?) > 0"] * len(digests)
    return await _delete_where(database, tenant, " AND ".join(conditions), *filter(None, [account]), *digests)


async def _delete_where(database: Store, tenant: str, condition: str, *values: Any) -> int:
    where = f"FROM schedules WHERE tenant = ? AND {condition}"
    [(count,)] = await database.fetch(f"SELECT count(*) {where}", tenant, *values, scan=True)
    if count:
        await _commit(database, tenant, f"DELETE {where}", tenant, *values, removes_content=True)
    return int(count)


async def delete_of_session(database: Store, address: SessionRef) -> None:
    """For a session that does not exist yet. Otherwise its own delete does this."""
    if await database.fetch("SELECT 1 FROM schedules WHERE tenant = ? AND session_id = ? LIMIT 1", *address):
        await _commit(database, address.tenant, DELETE_SCHEDULES_OF_SESSION, *address, removes_content=True)


async def find(database: Store, tenant: str, name: str) -> Schedule | None:
    rows = await database.fetch(f"{_SELECT} WHERE tenant = ? AND name = ?", tenant, name)
    return Schedule.restore(rows[0]) if rows else None


async def page(database: Store, tenant: str, first_name: str, limit: int) -> tuple[list[Json], bool]:
    """Returns the entries of `schedule.list` from that name on, and whether more follow."""
    where = "WHERE schedules.tenant = ? AND name >= ? ORDER BY name LIMIT ?"
    sizes = await database.fetch(
        f"SELECT length(body) FROM schedules {where}", tenant, first_name, limit + 1, scan=True
    )
    count, total = 0, 0
    while count < min(len(sizes), limit) and total < _PAGE_BYTES:
        count, total = count + 1, total + sizes[count][0]
    rows = await database.fetch(
        "SELECT schedules.tenant, name, schedules.created_ms, due_ms, fired_ms, last_run_id, last_error, "
        "schedules.body, (SELECT session_id FROM sessions WHERE session_key = runs.session_key), "
        "CASE WHEN instr(runs.body, ?) > 0 THEN runs.body END "
        f"FROM schedules LEFT JOIN runs ON run_id = last_run_id {where}",
        *(b'"failure":{', tenant, first_name, count),
        scan=True,
    )
    return [_entry(Schedule.restore(row[:-2]), *row[-2:]) for row in map(tuple, rows)], len(sizes) > count


def _entry(schedule: Schedule, session_id: str | None, failed_run: bytes | None) -> Json:
    error = schedule.last_error
    if error is None and failed_run and (run := orjson.loads(failed_run))["failure"]:
        error = {
            "code": run["failure"]["code"],
            "error": run["failure"]["error"],
            "time": timestamp(run["finished_ms"]),
        }
    return {
        "name": schedule.name,
        "version": version_of(schedule.fields),
        **schedule.fields,
        "next_at": None if schedule.due_ms is None else timestamp(schedule.due_ms),
        "last_fired_at": schedule.fired_ms and timestamp(schedule.fired_ms),
        "last_run_id": schedule.last_run_id,
        "last_session_id": session_id,
        "last_error": error,
    }


async def next_time(database: Store) -> int | None:
    [(ms,)] = await database.fetch("SELECT min(try_ms) FROM schedules WHERE try_ms IS NOT NULL")
    return None if ms is None else int(ms)


async def tenants_due(database: Store, now: int) -> list[str]:
    sql = "SELECT DISTINCT tenant || '' FROM schedules WHERE try_ms <= ?"
    return [tenant for (tenant,) in await database.fetch(sql, now)]


async def due(database: Store, tenant: str, now: int, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
    """Returns times and names, the earliest first."""
    sql = "SELECT try_ms, name FROM schedules WHERE tenant = ? AND try_ms <= ? AND (try_ms, name) > (?, ?)"
    return list(map(tuple, await database.fetch(f"{sql} ORDER BY try_ms, name LIMIT ?", tenant, now, *after, limit)))


async def is_unfinished(database: Store, run_id: str) -> bool:
    return bool(await database.fetch("SELECT 1 FROM runs WHERE run_id = ? AND finish_order IS NULL", run_id))


def note_fired(transaction: Transaction, schedule: Schedule, now: int, run_id: str, next_ms: int | None) -> None:
    """Add this to the transaction that stores the message, so that a crash cannot separate the two."""
    sql = "UPDATE schedules SET due_ms = ?, try_ms = ?, fired_ms = ?, last_run_id = ?, last_error = NULL"
    transaction.add(f"{sql} {_IF_STILL_DUE}", next_ms, next_ms, now, run_id, *_key(schedule), flag="tenant_lock")


def replace_message(transaction: Transaction, schedule: Schedule, note: str, now: int) -> None:
    """For a redaction. A schedule that has times left is stopped, and any later `schedule.put` starts it again."""
    where = "WHERE tenant = ? AND name = ? AND body = ?"
    key = schedule.tenant, schedule.name, orjson.dumps(schedule.fields)
    reason = "The schedule has stopped, because its message was redacted; put it again with another message."
    error = orjson.dumps({"code": "blocked", "error": reason, "time": timestamp(now)})
    stop = "UPDATE schedules SET due_ms = NULL, try_ms = NULL, timing = '', last_error = ?"
    transaction.add(f"{stop} {where} AND due_ms IS NOT NULL", error, *key, flag="tenant_lock")
    body = orjson.dumps(schedule.fields | {"message": note})
    transaction.add(f"UPDATE schedules SET body = ? {where}", body, *key, flag="tenant_lock")


def delete_session_if_gone(transaction: SessionTransaction, schedule: Schedule) -> None:
    """For the transaction that creates the schedule's new session, which a purge that has just run could not find."""
    transaction.add(
        "INSERT INTO chores SELECT ? WHERE NOT EXISTS (SELECT 1 FROM schedules WHERE tenant = ? AND name = ?)",
        *(f"{jobs.DELETE_SESSION}/{transaction.row.session_key}/", schedule.tenant, schedule.name),
        flag="tenant_lock",
    )


async def note_not_fired(
    database: Store, schedule: Schedule, error: Json | None, due_ms: int | None, try_ms: int | None
) -> None:
    sql = f"UPDATE schedules SET due_ms = ?, try_ms = ?, last_error = ? {_IF_STILL_DUE}"
    await _commit(database, schedule.tenant, sql, due_ms, try_ms, error and orjson.dumps(error), *_key(schedule))


def _key(schedule: Schedule) -> tuple[str, str, int | None]:
    return schedule.tenant, schedule.name, schedule.due_ms
