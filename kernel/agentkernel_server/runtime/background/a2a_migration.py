"""Moves the A2A gateway's records from disabled seeds, where format 1 has them, into each session's private store.

The seeds hold push credentials, so their copies in events, receipts and past versions are removed too.
"""

import asyncio
import hashlib
import json
from typing import Any

import orjson
import structlog

from agentkernel_protocol.base import Json
from agentkernel_server.context.seeds import Seed
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store import jobs, session_values
from agentkernel_server.store.base import Store
from agentkernel_server.store.rewrites import Rewrites
from agentkernel_server.util.ids import new_id

log = structlog.get_logger()

_FIND_JOB, _MOVE_JOB = "find_a2a_seeds", "move_a2a_seeds"
_MARK = b"a2a:["
_NOTE = "[Moved to the session's private store.]"
_FIELDS = {"reply": {"message_id", "question_id", "reply"}, "push": {"setting"}, "pushed": {"setting", "occasion"}}
# A session of the gateway may have no seeds left, and still have their events.
_SESSIONS = """SELECT DISTINCT session_key FROM documents
    WHERE (name = 'settings' AND instr(body, ?) > 0) OR (name = 'context' AND instr(body, ?) > 0)"""
_BATCH = 32
_RETRY_SECONDS = 1

_Record = tuple[str, str, Json]
"""The kind, the task's id and the body."""


async def run(registry: Registry) -> None:
    """In a cluster it waits for the last node of format 1 to leave, and each node moves the sessions that it has."""
    while True:
        try:
            if not registry.services.has_format_1_nodes and await _move_all(registry):
                return
        except KernelError as error:
            log.warning("cannot move the A2A gateway's records; will try again", error=error.message)
        await asyncio.sleep(_RETRY_SECONDS)


async def find_sessions(database: Store) -> None:
    """Adds a job for each session that may have such records. This reads the settings of every session, once."""
    if await jobs.pending(database, _FIND_JOB):
        if found := await database.fetch(_SESSIONS, b'"a2a_setup"', _MARK, scan=True):
            await jobs.add(database, [(_MOVE_JOB, str(key)) for (key,) in sorted(found)])
        await jobs.finish(database, (_FIND_JOB,))


async def _move_all(registry: Registry) -> bool:
    """Returns whether no session is left."""
    await find_sessions(database := registry.services.database)
    keys = [key for (key,) in await jobs.pending(database, _MOVE_JOB)]
    for start in range(0, len(keys), _BATCH):
        await asyncio.gather(*(_run_job(registry, key) for key in keys[start : start + _BATCH]))
    return not keys


async def _run_job(registry: Registry, key: str) -> None:
    if (address := await registry.services.queries.address_of(int(key))) is not None:
        if not await registry.leases.take(address):
            return
        session = registry.session(address)
        async with session.lock():
            if session.state.exists:
                await _move(session)
    await jobs.finish(registry.services.database, (_MOVE_JOB, key))


async def move_if_due(session: Session) -> None:
    """For a session whose store is used before `run` has reached it. The caller holds the session lock."""
    if any(map(_record_of, session.state.seeds)):
        await _move(session)


async def _move(session: Session) -> None:
    services, state = session.services, session.state
    rewrites = Rewrites(services.database, state.row.session_key)
    has_copies = False
    async for row in services.queries.events(state.row.session_key, 0, state.row.last_seq):
        if _MARK in row.body and _remove_copies(event := orjson.loads(row.body)):
            rewrites.event(row, event)
            has_copies = True
    records = {seed.seed_id: record for seed in state.seeds if (record := _record_of(seed))}
    if not (records or has_copies):
        return
    for table in ("receipts", "snapshots", "context_versions"):
        await rewrites.edit(table, _remove_copies, "instr(body, ?) > 0", _MARK)
    updated_ms = state.row.updated_ms
    async with session.change() as change:
        rewrites.add_to(change.transaction)
        for key, value in _values(records).items():
            session_values.put(change.transaction, services.vault, key, orjson.dumps(value), new_id("ver"))
        context_edits.remove_seeds(change, lambda seed: seed.seed_id in records)
        change.save_context()
        state.row.updated_ms = updated_ms  # The session keeps its place in `session.list`.


def _record_of(seed: Seed) -> _Record | None:
    return None if seed.enabled else _parse(seed.content)


def _parse(content: object) -> _Record | None:
    if not (isinstance(content, str) and content.startswith(_MARK.decode())):
        return None
    try:
        record = json.loads(content.removeprefix("a2a:"))
    except (ValueError, RecursionError):
        return None
    match record:
        case [str(kind), str(task_id), dict(body)] if kind in _FIELDS and _FIELDS[kind] <= body.keys():
            is_id = task_id.isascii() and task_id.isidentifier() and len(task_id) <= 64
            return (kind, task_id, body) if is_id and (kind != "push" or isinstance(body["setting"], dict)) else None
    return None


def _values(records: dict[str, _Record]) -> Json:
    """Returns the keys and values that the gateway reads. The records are in the order in which they were added."""
    sent = {str(body["setting"]): body["occasion"] for kind, _, body in records.values() if kind == "pushed"}
    values: Json = {}
    for seed_id, (kind, task_id, body) in records.items():
        if kind == "reply":
            reply = {name: body[name] for name in ("message_id", "question_id")} | {"digest": _digest(body["reply"])}
            values[f"a2a/reply/{task_id}/{_digest(body['message_id'])}"] = reply
        elif kind == "push":
            push = body | {"id": seed_id, "sent": sent.get(seed_id, "")}
            values[f"a2a/push/{task_id}/{_digest(body['setting'].get('id'))}"] = push
    return values


def _digest(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()[:32]


def _remove_copies(value: Any) -> bool:
    """Replaces the content of each of the gateway's seeds in a record, and returns whether there was any."""
    if isinstance(value, dict) and "seed_id" in value and not value.get("enabled") and _parse(value.get("content")):
        value["content"] = _NOTE
        return True
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(map(_remove_copies, items)) > 0
