"""Storing and listing schedules."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.schedules import ScheduleChoice, SchedulePut, ScheduleQuery
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import unknown_agent
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.errors import KernelError
from agentkernel_server.model import timing
from agentkernel_server.runtime.hooks.content import emptied_error
from agentkernel_server.runtime.hooks.screening import subject_of
from agentkernel_server.runtime.sessions.loading import load_agents
from agentkernel_server.runtime.sessions.send import check_account
from agentkernel_server.store.background import schedules
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.clock import now_ms

_MAX_PAGE = 1000


@handles("schedule.put")
async def put(request: Request, params: SchedulePut) -> Json | None:
    services, tenant = request.services, request.client.tenant
    session_id = session_id_of(params.session_id) or ("" if params.agent else request.session_id)
    if bool(session_id) == bool(params.agent):
        raise KernelError("invalid_request", "A schedule needs either session_id or agent; give one of the two.")
    if not params.message.strip():
        raise KernelError("invalid_request", "message is empty; give some text.")
    check_account(params.account)
    timing.first_time(params.at, params.cron, params.timezone, now_ms())
    fields = params.model_dump(exclude={"name", "expected_version"}) | {"session_id": session_id or None}

    async def store(message: str) -> Json:
        due_ms = timing.first_time(params.at, params.cron, params.timezone, now := now_ms())
        content, expected = fields | {"message": message}, params.expected_version
        await schedules.put(services.database, tenant, params.name, content, now, due_ms, expected)
        found, _ = await schedules.page(services.database, tenant, params.name, 1)
        services.schedule_changes.signal(None)
        if not found or found[0]["name"] != params.name:
            problem = "does not exist, or has been deleted meanwhile"
            raise KernelError("conflict", f"The schedule {params.name!r} {problem}; give an empty expected_version.")
        if expected is not None and found[0]["version"] != schedules.version_of(content):
            problem = "has been changed since expected_version" if expected else "already exists"
            fix = "read its version with schedule.list, and try again"
            raise KernelError("conflict", f"The schedule {params.name!r} {problem}; {fix}.")
        return found[0]

    # The message is screened again each time that it is sent, but it must not be stored unscreened until then.
    target = await _target(request, params, session_id)
    if not (names := hooks.of_agent("input", target, target.linked_agent)):
        return await store(params.message)
    request.screening.add_hooks(names)
    subject = subject_of(target, "input", None, params.metadata)
    size = len(request.data)

    async def screen_and_store() -> Json:
        with services.hooks.holding(tenant, size):
            [message] = await request.screening.screen(services.hooks, subject, [params.message])
        if not message.strip():
            raise emptied_error()
        if target.exists and await services.queries.address_of(target.row.session_key) is None:
            raise KernelError("not_found", "The session was deleted while this command waited for a hook.")
        return await store(message)

    request.respond_later(screen_and_store())
    return None


async def _target(request: Request, params: SchedulePut, session_id: str) -> SessionState:
    """Returns the settings and agents of the session that the messages will go to. Another node may own it."""
    services, address = request.services, SessionRef(request.client.tenant, session_id)
    state = SessionState(await services.queries.session_row(address))
    if params.agent:
        state.settings = SessionSettings(metadata=params.metadata, agent_name=params.agent)
    else:
        state.settings = SessionSettings.restore(await services.queries.settings(address) or {})
    await load_agents(services, state)
    if state.settings.agent_name and state.linked_agent is None:
        raise unknown_agent(state.settings.agent_name)
    return state


@handles("schedule.list")
async def list_schedules(request: Request, params: ScheduleQuery) -> Json:
    # No name holds a control character, so this is the first name that can follow the cursor.
    first_name = f"{params.cursor}\x01" if params.cursor else ""
    database, limit = request.services.database, min(params.limit, _MAX_PAGE)
    found, has_more = await schedules.page(database, request.client.tenant, first_name, limit)
    listing = Listing(request).extend(found)
    has_more = bool(found) and (has_more or listing.has_more)
    cursor = found[len(listing.items) - 1]["name"] if has_more else None
    return {"schedules": listing.items, "next_cursor": cursor, "has_more": has_more}


@handles("schedule.delete")
async def delete(request: Request, params: ScheduleChoice) -> Json:
    deleted = await schedules.delete(request.services.database, request.client.tenant, params.name)
    return {"name": params.name, "deleted": deleted}
