"""Reading sessions and their history."""

from collections.abc import Sequence

from agentkernel_protocol.base import Json
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads.sessions import SESSION_STATUSES, MediaOption, MessageQuery, SessionQuery
from agentkernel_server.commands import effective_settings
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing, page_count
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.users import history as user_history
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import session_brief
from agentkernel_server.model.messages import content_wire
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.store.queries import session_search
from agentkernel_server.store.rows import SessionRow
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp

_MAX_MESSAGES = 200
_MAX_SESSIONS = 100
_RECENT_MESSAGES = 30


async def _fill(
    listing: Listing, request: Request, positions: Sequence[int], *, omit_media: bool, recent: bool = False
) -> None:
    state = request.session.state
    async for message in request.services.queries.messages_at(state.row.session_key, positions):
        if user := request.client.user:
            message = await user_history.visible_message(request.services.queries, user, state.row.session_key, message)
        wire = state.message_wire(message, omit_media=omit_media)
        if recent:
            wire |= {"has_tool_use": bool(message.call_ids), "has_tool_result": bool(message.result_ids)}
        if not listing.add_message(wire):
            break


@handles("session.messages")
async def messages(request: Request, params: MessageQuery) -> Json:
    limit = min(params.limit, _MAX_MESSAGES)
    after = (await History(request.session).find(params.after_message_id)).position if params.after_message_id else 0
    queries, row, user = request.services.queries, request.session.state.row, request.client.user
    if user and params.query:
        total, positions = await user_history.search(queries, user, row, params, after, limit)
    else:
        total, positions = await queries.message_page(row, params, after, limit)
    listing = Listing(request)
    await _fill(listing, request, positions, omit_media=params.omit_media)
    return {
        "session_id": request.session_id,
        "page": params.page,
        "limit": limit,
        "order": params.order,
        "total": total,
        "pages": page_count(total, limit),
        "messages": listing.items,
        "has_more": listing.has_more,
    }


@handles("session.get")
async def get(request: Request, params: NoParams) -> Json:
    await request.session.resolve_provider()
    return {"session_id": request.session_id} | request.session.model_input.stats()


@handles("session.info")
async def info(request: Request, params: NoParams) -> Json:
    await request.session.refresh_agent()
    provider = await request.session.resolve_provider()
    state, model_input = request.session.state, request.session.model_input
    return {
        "session_id": request.session_id,
        "session": session_brief(state.row, state.settings.title) if state.exists else None,
        "context": model_input.stats() | {"seed_count": len(state.seeds)},
        "provider_override": bool(state.settings.provider),
        "system_prompt_override": state.settings.system_prompt is not None,
        "tool_count": len(model_input.tools),
        "usage": state.row.stats.total_usage.wire(),
        "account": state.settings.account,
        "metadata": state.settings.metadata,
        "toolsets": state.effective.toolsets,
        "parent_session_id": state.settings.parent_session_id,
        "agent": state.settings.agent_name or None,
        "agent_version": state.linked_agent.version if state.linked_agent else None,
        "agent_pinned": state.settings.agent_version is not None,
        "handed_off_from": state.settings.handed_off_from,
        "settings": effective_settings.describe(request, provider),
    }


@handles("session.state")
async def snapshot(request: Request, params: MediaOption) -> Json:
    session = request.session
    await session.resolve_provider()
    state = session.state
    # Deltas keep arriving while history is read, so take the number and the text together.
    current_seq, partial_text = session.deltas.seq, session.deltas.text
    recent = Listing(request, reserved=6 * len(partial_text) + 200 * (len(state.calls) + len(state.queue)))
    positions = range(state.row.message_count, 0, -1)[:_RECENT_MESSAGES]
    await _fill(recent, request, positions, omit_media=params.omit_media, recent=True)
    unread = list(filter(recent.take_room, _unread_messages(state.runs, omit_media=params.omit_media)))
    return {
        "session_id": request.session_id,
        "active_run": state.active.activity(state.session_id, now_ms()) if state.active else None,
        "pending_tools": [{"call_id": call.call_id, "tool_name": call.tool_name} for call in state.open_calls],
        "recent_messages": recent.items,
        "context": session.model_input.stats(),
        "seed_count": len(state.seeds),
        "current_seq": current_seq,
        "partial_text": partial_text,
        "queued_runs": [{"run_id": run.run_id, "created_at": timestamp(run.created_ms)} for run in state.queue],
        "has_more": recent.has_more,
    } | ({"unread_messages": unread} if unread else {})


def _unread_messages(runs: Sequence[Run], *, omit_media: bool) -> list[Json]:
    return [
        {
            "run_id": run.run_id,
            "message_id": entry["message_id"],
            "content": content_wire(entry["content"], omit_media=omit_media),
        }
        for run in runs
        for entry in run.inbox
        if not entry["inserted"]
    ]


@handles("session.list")
async def list_sessions(request: Request, params: SessionQuery) -> Json:
    limit = min(params.limit, _MAX_SESSIONS)
    if user := request.client.user:
        total, page = await user_history.session_page(
            request.services.queries, user, request.client.tenant, params, limit
        )
    elif params.status is None or params.status in SESSION_STATUSES:
        total, page = await request.services.queries.session_page(request.client.tenant, params, limit)
    else:
        request.warnings.append(f"No session has the status {params.status[:80]!r}; use active, closed or archived.")
        total, page = 0, []
    untitled = [row.session_key for row, settings in page if not (settings["title"] or user)]
    titles = await session_search.default_titles(request.services.database, untitled)
    listing = Listing(request).extend(
        _summary(row, settings, titles.get(row.session_key, "")) for row, settings in page
    )
    return {
        "page": params.page,
        "limit": limit,
        "total": total,
        "pages": page_count(total, limit),
        "sessions": listing.items,
        "has_more": listing.has_more,
    }


def _summary(row: SessionRow, settings: Json, default_title: str) -> Json:
    return session_brief(row, settings["title"]) | {
        "default_title": default_title,
        "message_count": row.message_count,
        "estimated_tokens": row.stats.estimated_tokens,
        "provider_override": bool(settings["provider"]),
        "system_prompt_override": settings["system_prompt"] is not None,
        "summary": row.stats.summary,
        "metadata": settings["metadata"],
        "forked_from": settings["forked_from"],
        "parent_session_id": (settings.get("agent") or {}).get("parent_session_id"),
        "agent": settings.get("agent_name") or None,
    }
