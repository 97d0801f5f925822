"""A session's private key-value store. Its commands emit no event, since observers and files get events."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.store import StoreDelete, StoreKey, StoreQuery, StoreSet
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.background import a2a_migration
from agentkernel_server.store import session_values
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.numbers import first_inexact_number

_MAX_VALUE_BYTES = 64 << 10
_MAX_KEYS = 10_000
_MAX_TOTAL_BYTES = 4 << 20
_MAX_PAGE = 1000


async def _open_store(request: Request) -> int:
    """Returns the session's key."""
    await a2a_migration.move_if_due(request.session)
    return request.session.state.row.session_key


async def _check_version(request: Request, params: StoreDelete) -> session_values.Entry:
    entry = await session_values.get(request.services.database, await _open_store(request), params.key)
    if params.expected_version not in (None, entry.version):
        raise KernelError(
            "conflict", "The key is not at expected_version; read it with session.store.get and try again."
        )
    return entry


@handles("session.store.set")
async def set_value(request: Request, params: StoreSet) -> Json:
    database, value = request.services.database, orjson.dumps(params.value)
    if len(value) > _MAX_VALUE_BYTES:
        message = f"value has {len(value):,} bytes, and the limit is {_MAX_VALUE_BYTES:,}; keep large data elsewhere."
        raise KernelError("limit_exceeded", message)
    if number := first_inexact_number(request.data.decode(errors="replace")):
        raise KernelError("invalid_request", f"The number {number} cannot be stored exactly; send it as a string.")
    entry = await _check_version(request, params)
    count, size = await session_values.used_by_other_keys(database, request.session.state.row.session_key, params.key)
    if (count >= _MAX_KEYS and not entry.version) or size + len(value) > _MAX_TOTAL_BYTES:
        limits = f"{_MAX_KEYS:,} keys and {_MAX_TOTAL_BYTES >> 20} MiB"
        raise KernelError("limit_exceeded", f"A session's store holds {limits}; delete keys, or use a new session.")
    version = new_id("ver")
    async with request.session.change() as change:
        session_values.put(change.transaction, database.vault, params.key, value, version)
    return {"key": params.key, "version": version}


@handles("session.store.get")
async def get_value(request: Request, params: StoreKey) -> Json:
    return (await session_values.get(request.services.database, await _open_store(request), params.key))._asdict()


@handles("session.store.list")
async def list_values(request: Request, params: StoreQuery) -> Json:
    database, limit = request.services.database, min(params.limit, _MAX_PAGE)
    found = await session_values.page(
        database, await _open_store(request), params.prefix, params.cursor or "", limit + 1
    )
    entries = Listing(request).extend(entry._asdict() for entry in found[:limit]).items
    has_more = len(found) > len(entries)
    return {"entries": entries, "next_cursor": found[len(entries) - 1].key if has_more else None, "has_more": has_more}


@handles("session.store.delete")
async def delete_value(request: Request, params: StoreDelete) -> Json:
    if exists := bool((await _check_version(request, params)).version):
        async with request.session.change() as change:
            session_values.delete(change.transaction, params.key)
    return {"key": params.key, "deleted": exists}
