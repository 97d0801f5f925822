"""`agentkernel sessions`. It works on the database, whether or not a kernel is running on it."""

import asyncio
import contextlib
import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from agentkernel_cli.admin.database import (
    DATABASE_SETTINGS,
    check_session_ids,
    check_tenant,
    open_database,
    settings_from_flags,
    sqlite_data_dir,
)
from agentkernel_cli.durations import DURATION_FORM, duration_ms
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import AsJson, counted, print_table, printable
from agentkernel_protocol.base import MAX_INTEGER, Json
from agentkernel_protocol.payloads.sessions import SessionQuery
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.app.node import own_database, runtime_on
from agentkernel_server.core.state.session import session_brief
from agentkernel_server.errors import SetupError
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.runtime.background import deletion_worker
from agentkernel_server.runtime.billing.tree_budgets import Budgets
from agentkernel_server.runtime.observer import NullObserver
from agentkernel_server.runtime.sessions.loading import load_state
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef, SessionRow
from agentkernel_server.store.sqlite import erasure, maintenance
from agentkernel_server.store.sqlite.copies import no_such_session
from agentkernel_server.store.sqlite.data_dir import try_to_lock
from agentkernel_server.store.sqlite.database import advice_for, connect
from agentkernel_server.store.vault import LockedVault
from agentkernel_server.util.clock import now_ms

app = App(name="sessions", help="List, show and delete stored sessions.")

Status = Literal["active", "closed", "archived"]
_DELETE_TIMEOUT_SECONDS = 60
_MESSAGE_BATCH_SIZE = 200


@app.command(name="list")
@with_settings(DATABASE_SETTINGS)
async def list_sessions(
    *, tenant: str | None = None, status: Status | None = None, as_json: AsJson = False, **flags: Any
) -> None:
    """List the sessions, newest first.

    Parameters
    ----------
    tenant
        List only this tenant's sessions.
    status
        List only sessions with this status.
    as_json
        Print a JSON array.
    """
    check_tenant(tenant)
    found: list[tuple[SessionRow, Json]] = []
    async with open_database(settings_from_flags(flags)) as database:
        queries = Queries(database)
        for each in [tenant] if tenant else await queries.session_tenants():
            # A query with no status leaves out archived sessions.
            for wanted in [status] if status else [None, "archived"]:
                query = SessionQuery.model_validate({"status": wanted})
                found += (await queries.session_page(each, query, MAX_INTEGER))[1]
    found.sort(key=lambda each: -each[0].updated_ms)
    records = [_brief(row, settings["title"]) for row, settings in found]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    fields = ("session_id", "tenant", "status", "message_count", "updated_at", "title")
    head = ["ID", "TENANT", "STATUS", "MESSAGES", "UPDATED", "TITLE"]
    print_table(head, ([record[name] for name in fields] for record in records))


def _brief(row: SessionRow, title: str) -> Json:
    return session_brief(row, title) | {"tenant": row.tenant, "message_count": row.message_count}


@app.command
@with_settings(DATABASE_SETTINGS)
async def show(session_id: str, /, *, tenant: str = DEFAULT_TENANT, as_json: AsJson = False, **flags: Any) -> None:
    """Print a session with its whole history.

    Parameters
    ----------
    session_id
        The id that `agentkernel sessions list` shows.
    tenant
        The tenant that owns the session.
    as_json
        Print a JSON object.
    """
    async with open_database(settings_from_flags(flags)) as database:
        database.vault = LockedVault()
        queries = Queries(database)
        [row] = await _rows(queries, tenant, [session_id])
        state = await load_state(queries, Budgets(queries), row.address)
        positions = range(1, state.row.message_count + 1)
        messages = [
            state.message_wire(message, omit_media=not as_json)
            for start in range(0, len(positions), _MESSAGE_BATCH_SIZE)
            async for message in queries.messages_at(row.session_key, positions[start : start + _MESSAGE_BATCH_SIZE])
        ]
    record = _brief(state.row, state.settings.title) | {
        "metadata": state.settings.metadata,
        "system_prompt": state.settings.system_prompt,
        "usage": state.row.stats.total_usage.wire(),
        "tools": sorted(state.tools),
        "unfinished_runs": [run.run_id for run in state.runs],
        "rules": state.active_context()["rules"],
        "seeds": [state.seed_wire(seed) for seed in state.seeds],
    }
    if as_json:
        print(json.dumps(record | {"messages": messages}, indent=2))
        return
    for name, value in record.items():
        if value:
            print(printable(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"))
    for message in messages:
        print(f"\n[{message['role']}] {message['created_at']}{' (hidden)' * message['hidden']}")
        for block in message["content"]:
            for line in _block_text(block).splitlines():
                print(f"  {printable(line)}")


def _block_text(block: Block) -> str:
    match block["type"]:
        case "text":
            return block["text"]
        case "tool_use":
            return f"calls {block['name']} with {json.dumps(block['input'], ensure_ascii=False)}"
        case "tool_result":
            return f"{'error' if block['is_error'] else 'result'}: {block['content']}"
        case other:
            return f"({other})"


async def _rows(queries: Queries, tenant: str, session_ids: Sequence[str]) -> list[SessionRow]:
    check_tenant(tenant)
    check_session_ids(session_ids)
    rows = [await queries.session_row(SessionRef(tenant, each)) for each in dict.fromkeys(session_ids)]
    if unknown := next((row for row in rows if not row.epoch), None):
        raise no_such_session(unknown.session_id, tenant)
    return rows


@app.command
@with_settings(DATABASE_SETTINGS)
async def delete(session_id: str, /, *more_ids: str, tenant: str = DEFAULT_TENANT, **flags: Any) -> None:
    """Permanently delete sessions and their child agents. Their runs are cancelled.

    Parameters
    ----------
    session_id
        The id that `agentkernel sessions list` shows.
    more_ids
        More session ids. If any id is unknown, nothing is deleted.
    tenant
        The tenant that owns the sessions.
    """
    settings = settings_from_flags(flags)
    async with open_database(settings) as database:
        await _erase(settings, database, await _rows(Queries(database), tenant, [session_id, *more_ids]))


@app.command
@with_settings(DATABASE_SETTINGS)
async def prune(
    *,
    older_than: str,
    tenant: str | None = None,
    status: Status | None = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    **flags: Any,
) -> None:
    """Permanently delete sessions whose last message is too old. Sessions with an unfinished run are kept.

    Parameters
    ----------
    older_than
        The age limit: a number followed by s, m, h, d or w, such as 30d.
    tenant
        Delete only this tenant's sessions.
    status
        Delete only sessions with this status.
    dry_run
        List the sessions without deleting them.
    """
    check_tenant(tenant)
    if (age_ms := duration_ms(older_than)) is None:
        raise SetupError(f"--older-than is wrong: it should be {DURATION_FORM}.")
    since_ms = max(now_ms() - age_ms, 0)
    settings = settings_from_flags(flags)
    async with open_database(settings) as database:
        rows = await Queries(database).idle_sessions(since_ms)
        rows = [row for row in rows if tenant in (None, row.tenant) and status in (None, row.status)]
        if dry_run or not rows:
            _report("Would delete" if dry_run else "Deleted", rows)
        else:
            await _erase(settings, database, rows, since_ms)


def _report(done: str, rows: Sequence[SessionRow]) -> None:
    for row in rows:
        print(printable(f"{done} {row.session_id} of the tenant {row.tenant}."))
    if len(rows) != 1:
        print(f"{done} {counted(len(rows), 'session')}.")


async def _erase(settings: Settings, database: Store, rows: list[SessionRow], since_ms: int | None = None) -> None:
    """If a kernel is running, asks it to delete the sessions: it has them in memory and must notify their clients."""
    keys = [row.session_key for row in rows]
    if not settings.database_url and (lock := try_to_lock(settings.data_dir)):
        try:
            catalog = Catalog(ProfileSettings(), {}, {})
            async with own_database(settings) as own, runtime_on(own, settings, catalog, NullObserver()) as registry:
                # No run is resumed, and no model is called.
                registry.services.draining = True
                await deletion_worker.ask_to_delete(database, keys, idle_since_ms=since_ms)
                # Deleting a session queues the deletion of its temporary forks.
                while await deletion_worker.waiting(database):
                    await deletion_worker.run(registry)
                # A kernel may never start here again, so finish the erasure now, with no time limit.
                await maintenance.finish_erasing(own)
        finally:
            lock.release()
    else:
        await deletion_worker.ask_to_delete(database, keys, idle_since_ms=since_ms)
        await _wait_for_kernel(database)
    queries = Queries(database)
    _report("Deleted", [row for row in rows if await queries.address_of(row.session_key) is None])


async def _wait_for_kernel(database: Store) -> None:
    left, deadline = 0, 0.0
    while waiting := await deletion_worker.waiting(database):
        if waiting != left:
            left, deadline = waiting, time.monotonic() + _DELETE_TIMEOUT_SECONDS
        if time.monotonic() > deadline:
            raise SetupError(
                f"The kernel has yet to delete {counted(left, 'session')}; it will keep trying, also after a restart."
            )
        await asyncio.sleep(0.2)


@app.command
@with_settings(["data_dir"])
def scrub(**flags: Any) -> None:
    """Rewrite the database file to release unused space. Stop the kernel first."""
    data_dir = sqlite_data_dir(flags, "use VACUUM FULL")
    if (lock := try_to_lock(data_dir)) is None:
        raise SetupError(f"A kernel is using {data_dir}; stop it first, or make a backup, which is a rewritten copy.")
    try:
        with contextlib.closing(connect(data_dir)) as connection:
            erasure.scrub(connection)
    except sqlite3.Error as error:
        is_full = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
        advice = "it needs free space of twice its size" if is_full else advice_for(error)
        raise SetupError(f"Cannot rewrite the database ({error}); {advice}.") from None
    finally:
        lock.release()
    print("Rewrote the database.")
