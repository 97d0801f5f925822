"""Changing a session as a whole."""

import contextlib

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads.sessions import Delete, Fork, Insert, SessionStatus, Update
from agentkernel_server.commands import idempotency, provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.handlers.hooks import screened_text
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.core import agent_choice, inbox, loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.agent import CONTEXT_SETTINGS
from agentkernel_server.core.state.run import unknown_run
from agentkernel_server.errors import KernelError
from agentkernel_server.model import tool_globs
from agentkernel_server.runtime.background import deletion_worker
from agentkernel_server.runtime.hooks.content import emptied_error
from agentkernel_server.runtime.sessions import child_agents, lifecycle, past_steps
from agentkernel_server.runtime.sessions.send import check_account, chosen_agent, limits_of
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.background import schedules
from agentkernel_server.store.rows import SessionRef


@handles("session.message.insert")
async def insert(request: Request, params: Insert) -> Json:
    if not params.content.strip():
        raise KernelError("invalid_request", "content is empty; give some text.")
    receipt = await idempotency.look_up(request, params, params.idempotency_key)
    if receipt.earlier_answer is not None:
        return receipt.earlier_answer
    if not (text := await screened_text(request, params.content)).strip():
        raise emptied_error()
    async with request.session.change() as change:
        message_id = inbox.insert(change, params.role, [{"type": "text", "text": text}])
        answer = {"message_id": message_id, "session_id": request.session_id, "role": params.role}
        receipt.save(change, answer)
    return answer


@handles("session.update")
async def update(request: Request, params: Update) -> Json:
    tool_globs.check_choices(params.shared_tools or ())
    check_account(params.account)
    agent = await chosen_agent(request.session, params)

    def write(change: Change) -> Json:
        state, settings = change.state, change.state.settings
        for name in params.reset:
            for each in CONTEXT_SETTINGS if name == "context" else (name,):
                settings.reset(each)
        if "provider" in params.reset:
            state.provider_key = ""
        if params.agent is not None:
            agent_choice.link(state, agent, pinned=bool(params.agent_version))
        if params.hooks is not None:
            # Setting one point must not turn another's hook off.
            given = params.hooks.model_dump(exclude_none=True)
            settings.hooks = settings.hooks | given if given else {}
        if params.retention_days is not None:
            settings.retention_days = params.retention_days
        if params.account is not None:
            settings.account = params.account
        if params.title is not None:
            settings.title = params.title
        if params.metadata is not None:
            settings.metadata = params.metadata
        if params.toolsets is not None:
            settings.set("toolsets", sorted(set(params.toolsets)))
        if params.shared_tools is not None:
            settings.shared_tools = params.shared_tools
        if params.limits is not None:
            settings.limits = limits_of(params.limits)
        return {**agent_choice.announce(change)}

    return await request.commit(write)


async def fork_source(request: Request, params: Fork) -> str:
    """Returns the id of the session to copy."""
    if source_id := session_id_of(params.source_session_id, "source_session_id"):
        return source_id
    if not params.run_id:
        raise KernelError("invalid_request", "session.fork needs source_session_id, or run_id and step; add that.")
    if source_id := await request.services.queries.session_of("run", request.client.tenant, params.run_id) or "":
        return source_id
    raise unknown_run(params.run_id)


@handles("session.fork")
async def fork(request: Request, params: Fork) -> Json:
    source_id = await fork_source(request, params)
    new_id = session_id_of(params.new_session_id, "new_session_id")
    if not new_id:
        raise KernelError("invalid_request", "new_session_id must not be empty.")
    if params.through_message_id and (params.run_id or params.step):
        raise KernelError("invalid_request", "A fork ends at a message or at a step; leave out one of the two.")
    # Checked before locking: an existing target could be the source's child agent, which must be locked second.
    if (await request.services.queries.session_row(SessionRef(request.client.tenant, new_id))).epoch:
        raise lifecycle.fork_target_exists()
    answer: Json = {"source_session_id": source_id, "new_session_id": new_id, "session": None, "forked": True}
    sessions: dict[str, Session] = {}

    def made(change: Change) -> None:
        if params.temporary:
            change.transaction.put_temporary_fork(sessions[source_id].state.row.session_key)
        answer["session"] = change.state.description()
        request.save_response(change, answer)

    async with contextlib.AsyncExitStack() as locks:
        # Always lock in the same order, so that two forks cannot deadlock.
        for session_id in sorted({source_id, new_id}):
            sessions[session_id] = request.registry.session(SessionRef(request.client.tenant, session_id))
            await locks.enter_async_context(sessions[session_id].lock())
        source, target = sessions[source_id], sessions[new_id]
        step = (
            await past_steps.load_for_fork(source, params.run_id, params.step) if params.run_id or params.step else None
        )
        provider_policy.check_fork(request, step.own_provider if step else source.state.settings.provider)
        await lifecycle.fork(source, target, step or params.through_message_id, made, by_admin=request.is_admin)
    return answer


def _set_status(change: Change, status: SessionStatus) -> None:
    change.state.row.status = status
    change.touch()


@handles("session.close")
async def close(request: Request, params: NoParams) -> Json:
    await child_agents.cancel_children(request.session, "its parent session was closed")
    await request.session.stop_model_call()

    def write(change: Change) -> Json:
        loop.cancel_all(change, "the session was closed")
        _set_status(change, "archived" if change.state.row.status == "archived" else "closed")
        change.emit(events.SESSION_CLOSED({"session_id": request.session_id, "reason": "closed"}))
        note = "session history preserved in storage"
        return {"session_id": request.session_id, "closed": True, "unloaded": True, "note": note}

    return await request.commit(write)


@handles("session.archive")
async def archive(request: Request, params: NoParams) -> Json:
    def write(change: Change) -> Json:
        _set_status(change, "archived")
        change.emit(events.SESSION_ARCHIVED({"session_id": request.session_id, "archived_at": change.time}))
        session = change.state.description()
        # The Rust server's clients read the time here. It is not stored, since the metadata is the application's.
        session["metadata"] = {"archived_at": change.time} | session["metadata"]
        return {"session_id": request.session_id, "archived": True, "session": session}

    return await request.commit(write)


@handles("session.unarchive")
async def unarchive(request: Request, params: NoParams) -> Json:
    def write(change: Change) -> Json:
        _set_status(change, "active")
        change.emit(events.SESSION_UNARCHIVED({"session_id": request.session_id}))
        return {"session_id": request.session_id, "unarchived": True, "session": change.state.description()}

    return await request.commit(write)


@handles("session.delete")
async def delete(request: Request, params: Delete) -> Json | None:
    if not params.permanent:
        raise KernelError("invalid_request", "Deleting cannot be undone; send permanent: true, or use session.archive.")
    answer = {"session_id": request.session_id, "deleted": True, "permanent": True}
    if not request.session.state.exists:
        request.session.deletions += 1
        await schedules.delete_of_session(request.services.database, request.address)
        return answer
    if not (forks := await lifecycle.delete(request.session)):
        return answer

    async def after_forks() -> Json:
        await deletion_worker.wait_for(request.registry, forks)
        return answer

    request.respond_later(after_forks())
    return None
