"""Reading a session's events: stored events, live events, and a replay that joins the two."""

import asyncio
from dataclasses import dataclass

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.streams import Pull, Subscribe, Unsubscribe
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.users import access, visibility
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.replay import EventSnapshot, check_cursor
from agentkernel_server.store.event_codec import as_observed
from agentkernel_server.store.rows import SessionRef

_FRAMES_BETWEEN_YIELDS = 500
_MAX_USER_SUBSCRIPTIONS = 256


@handles("events.pull")
async def pull(request: Request, params: Pull) -> Json:
    snapshot = await EventSnapshot.of(request.session)
    check_cursor(params.since_seq, snapshot.current_seq)
    listing = Listing(request)
    async for frame in snapshot.frames(request.services.queries, params.since_seq):
        if user := request.client.user:
            if (shown := visibility.event(user, frame)) is None:
                continue
            frame = shown
        listing.has_more = len(listing.items) == params.limit
        if listing.has_more or not listing.add_encoded(frame):
            break
    return {
        "session_id": request.session_id,
        "since_seq": params.since_seq,
        "current_seq": snapshot.current_seq,
        "count": len(listing.items),
        "events": listing.items,
        "has_more": listing.has_more,
    }


def _named_sessions(request: Request, others: list[str | int]) -> list[str]:
    named = [request.session_id, *(session_id_of(each, "Each session id") for each in others)]
    return list(dict.fromkeys(filter(None, named)))


@dataclass(frozen=True, slots=True)
class Plan:
    """The subscriptions that one `events.subscribe` adds and ends."""

    session_ids: list[str]
    cursors: dict[str, int]
    replaced: list[str]
    _answer: Json

    @classmethod
    def of(cls, request: Request, params: Subscribe) -> "Plan":
        known = request.client.subscriptions
        session_ids = _named_sessions(request, [*params.session_ids, *params.cursors])
        if not session_ids:
            raise KernelError(
                "invalid_request", "events.subscribe names no session; add session_id or payload.session_ids."
            )
        if user := request.client.user:
            for each in session_ids:
                access.check_session_id(user, SessionRef(request.client.tenant, each))
        new_ids = [each for each in session_ids if each not in known]
        replaced = sorted(known.keys() - set(session_ids)) if params.mode == "replace" else []
        limit = request.services.settings.max_subscriptions
        limit = min(limit, _MAX_USER_SUBSCRIPTIONS) if user else limit
        if len(known) + len(new_ids) - len(replaced) > limit:
            message = f"A connection may have {limit} subscriptions; end some first."
            raise KernelError("overloaded", message, retryable=True, for_users=message)
        answer = {
            "session_id": session_ids[0],
            "session_ids": session_ids,
            "subscribed": True,
            "already_subscribed": not new_ids,
            "mode": params.mode,
            "replaced_session_ids": replaced,
            "since_seq": params.since_seq,
        }
        cursors = {each: params.since_seq for each in session_ids if params.since_seq} | params.cursors
        return cls(session_ids, cursors, replaced, answer)

    def response(self, current: dict[str, int], replayed: dict[str, int]) -> Json:
        single = self.session_ids[0] if len(self.session_ids) == 1 else None
        return self._answer | {
            "current_seq": current[single] if single else current,
            "replayed": replayed[single] if single else replayed,
            "current_seq_by_session": current,
            "replayed_by_session": replayed,
        }


@handles("events.subscribe")
async def subscribe(request: Request, params: Subscribe) -> None:
    plan = Plan.of(request, params)
    snapshots = await _attach(request, plan.session_ids, plan.cursors, observe=params.observe)
    for session_id in plan.replaced:
        request.services.bus.unsubscribe(request.client, SessionRef(request.client.tenant, session_id))
    if any(cursor < snapshots[each].current_seq for each, cursor in plan.cursors.items() if each in snapshots):
        # One replay at a time, so that two replays of one session are not interleaved.
        request.caller.last_replay = request.respond_later(
            _replay(request, snapshots, plan, request.caller.last_replay)
        )
    else:
        await _replay(request, snapshots, plan, None)


async def _attach(
    request: Request, session_ids: list[str], cursors: dict[str, int], *, observe: bool
) -> dict[str, EventSnapshot]:
    """Holds each session's live events from the moment of its snapshot. If one cursor is wrong, nothing changes."""
    client, bus = request.client, request.services.bus
    snapshots: dict[str, EventSnapshot] = {}
    try:
        for session_id in session_ids:
            session = request.registry.session(SessionRef(client.tenant, session_id))
            async with session.lock(load=False):
                if client.user:
                    await access.check_session(client.user, session)
                snapshot = await EventSnapshot.of(session)
                check_cursor(cursors.get(session_id, 0), snapshot.current_seq)
                bus.hold(client, session.address)
                snapshots[session_id] = snapshot
    except KernelError:
        for session_id in snapshots:
            bus.release(client, SessionRef(client.tenant, session_id))
        raise
    for session_id in session_ids:
        bus.subscribe(client, SessionRef(client.tenant, session_id), observe=observe)
    if not observe:
        request.registry.wake(SessionRef(client.tenant, each) for each in session_ids)
    return snapshots


async def _replay(
    request: Request, snapshots: dict[str, EventSnapshot], plan: Plan, earlier: asyncio.Task[None] | None
) -> None:
    outbox = request.caller.outbox
    replayed = dict.fromkeys(snapshots, 0)
    try:
        if earlier is not None:
            await earlier
        for session_id, snapshot in snapshots.items():
            cursor = plan.cursors.get(session_id, snapshot.current_seq)
            async for frame in snapshot.frames(request.services.queries, cursor, lambda: outbox.is_open):
                outbox.push_paced(as_observed(frame))
                replayed[session_id] += 1
                if not outbox.has_room:
                    await outbox.room()
                elif replayed[session_id] % _FRAMES_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)  # One stored batch may hold thousands of deltas.
                if not outbox.is_open:
                    return
        request.respond(
            plan.response({session_id: snapshot.current_seq for session_id, snapshot in snapshots.items()}, replayed)
        )
    finally:
        for session_id in snapshots:
            request.services.bus.release(request.client, SessionRef(request.client.tenant, session_id))


@handles("events.unsubscribe")
async def unsubscribe(request: Request, params: Unsubscribe) -> Json:
    answer = unsubscribed(request, params)
    for session_id in answer["removed_session_ids"]:
        request.services.bus.unsubscribe(request.client, SessionRef(request.client.tenant, session_id))
    return answer


def unsubscribed(request: Request, params: Unsubscribe) -> Json:
    """Returns the response, which names the subscriptions that are to end."""
    client = request.client
    session_ids = _named_sessions(request, params.session_ids)
    if not session_ids and not params.clear_all:
        raise KernelError("invalid_request", "events.unsubscribe names no session; add session_id, or clear_all: true.")
    removed = [
        each for each in (client.subscriptions if params.clear_all else session_ids) if each in client.subscriptions
    ]
    return {
        "session_id": session_ids[0] if session_ids else "",
        "session_ids": session_ids or removed,
        "unsubscribed": True,
        "was_subscribed": bool(removed),
        "removed_session_ids": removed,
        "clear_all": params.clear_all,
    }
