"""Reading a session's events: stored ones, live ones, and the seam between them."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from agentkernel_protocol.base import Json
from agentkernel_protocol.streams import Pull, Subscribe, Unsubscribe
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.handlers.table import handles
from agentkernel_server.gateway.listing import Listing
from agentkernel_server.gateway.parsing import session_id_of
from agentkernel_server.gateway.request import Request
from agentkernel_server.runtime.session import Session
from agentkernel_server.store.events import as_observed, frames_of
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.records import Address, EventRow

_FRAMES_A_TURN = 500


@dataclass(frozen=True, slots=True)
class _Log:
    """A session's events up to one moment: those stored, then deltas that were not yet."""

    session_key: int
    current_seq: int
    unsaved: list[EventRow]

    @classmethod
    async def of(cls, session: Session) -> "_Log":
        """Within a turn. Nothing is awaited after the moment."""
        row = await session.row()
        return cls(
            row.session_key, session.deltas.seq if session.unfinished_runs else row.last_seq, session.deltas.unsaved()
        )

    async def frames(self, queries: Queries, after_seq: int) -> AsyncIterator[bytes]:
        stored_through = self.unsaved[0].first_seq - 1 if self.unsaved else self.current_seq
        if after_seq < stored_through:
            async for row in queries.events(self.session_key, after_seq, stored_through):
                for frame in frames_of(row, after_seq):
                    yield frame
        for row in self.unsaved:
            if row.last_seq > after_seq:
                for frame in frames_of(row, after_seq):
                    yield frame

    def check_cursor(self, cursor: int) -> None:
        if cursor > self.current_seq:
            message = f"The cursor {cursor} is above current_seq, {self.current_seq}; start from session.state."
            raise KernelError("conflict", message)


@handles("events.pull")
async def pull(request: Request, params: Pull) -> Json:
    log = await _Log.of(request.session)
    log.check_cursor(params.since_seq)
    listing = Listing(request)
    async for frame in log.frames(request.services.queries, params.since_seq):
        listing.has_more = len(listing.items) == params.limit
        if listing.has_more or not listing.add_encoded(frame):
            break
    return {
        "session_id": request.session_id,
        "since_seq": params.since_seq,
        "current_seq": log.current_seq,
        "count": len(listing.items),
        "events": listing.items,
        "has_more": listing.has_more,
    }


def _named_sessions(request: Request, others: list[str | int]) -> list[str]:
    named = [request.session_id, *(session_id_of(each, "Each session id") for each in others)]
    return list(dict.fromkeys(filter(None, named)))


@handles("events.subscribe")
async def subscribe(request: Request, params: Subscribe) -> None:
    peer, hub = request.peer, request.services.hub
    session_ids = _named_sessions(request, [*params.session_ids, *params.cursors])
    if not session_ids:
        raise KernelError(
            "invalid_request", "events.subscribe names no session; add session_id or payload.session_ids."
        )
    new_ids = [each for each in session_ids if each not in peer.subscriptions]
    replaced = sorted(peer.subscriptions.keys() - set(session_ids)) if params.mode == "replace" else []
    if len(peer.subscriptions) + len(new_ids) - len(replaced) > (limit := request.services.settings.max_subscriptions):
        raise KernelError("overloaded", f"A connection may have {limit} subscriptions; end some first.", retryable=True)
    cursors = {each: params.since_seq for each in session_ids if params.since_seq} | params.cursors

    logs = await _attach(request, session_ids, cursors, observe=params.observe)
    for session_id in replaced:
        hub.unsubscribe(peer, Address(peer.tenant, session_id))
    answer = {
        "session_id": session_ids[0],
        "session_ids": session_ids,
        "subscribed": True,
        "already_subscribed": not new_ids,
        "mode": params.mode,
        "replaced_session_ids": replaced,
        "since_seq": params.since_seq,
    }
    if any(cursor < logs[each].current_seq for each, cursor in cursors.items() if each in logs):
        # One replay at a time, so that two of one session do not mingle.
        connection = request.connection
        connection.last_replay = request.respond_later(_replay(request, logs, cursors, answer, connection.last_replay))
    else:
        await _replay(request, logs, cursors, answer, None)


async def _attach(
    request: Request, session_ids: list[str], cursors: dict[str, int], *, observe: bool
) -> dict[str, _Log]:
    """Each session's live events are held from the moment of its log. If one cursor is wrong, nothing changes."""
    peer, hub = request.peer, request.services.hub
    logs: dict[str, _Log] = {}
    try:
        for session_id in session_ids:
            session = request.registry.session(Address(peer.tenant, session_id))
            async with session.turn(load=False):
                log = await _Log.of(session)
                log.check_cursor(cursors.get(session_id, 0))
                hub.hold(peer, session.address)
                logs[session_id] = log
    except KernelError:
        for session_id in logs:
            hub.release(peer, Address(peer.tenant, session_id))
        raise
    for session_id in session_ids:
        hub.subscribe(peer, Address(peer.tenant, session_id), observe=observe)
    if not observe:
        request.registry.wake(Address(peer.tenant, each) for each in session_ids)
    return logs


async def _replay(
    request: Request, logs: dict[str, _Log], cursors: dict[str, int], answer: Json, earlier: asyncio.Task[None] | None
) -> None:
    outbox = request.connection.outbox
    replayed = dict.fromkeys(logs, 0)
    try:
        if earlier is not None:
            await earlier
        for session_id, log in logs.items():
            async for frame in log.frames(request.services.queries, cursors.get(session_id, log.current_seq)):
                outbox.push_paced(as_observed(frame))
                replayed[session_id] += 1
                if not outbox.has_room:
                    await outbox.room()
                elif replayed[session_id] % _FRAMES_A_TURN == 0:
                    await asyncio.sleep(0)  # One stored span may hold thousands of deltas.
                if not outbox.is_open:
                    return
        current = {session_id: log.current_seq for session_id, log in logs.items()}
        single = answer["session_id"] if len(logs) == 1 else None
        totals = {
            "current_seq": current[single] if single else current,
            "replayed": replayed[single] if single else replayed,
        }
        request.respond(answer | totals | {"current_seq_by_session": current, "replayed_by_session": replayed})
    finally:
        for session_id in logs:
            request.services.hub.release(request.peer, Address(request.peer.tenant, session_id))


@handles("events.unsubscribe")
async def unsubscribe(request: Request, params: Unsubscribe) -> Json:
    peer = request.peer
    session_ids = _named_sessions(request, params.session_ids)
    if not session_ids and not params.clear_all:
        raise KernelError("invalid_request", "events.unsubscribe names no session; add session_id, or clear_all: true.")
    removed = [each for each in (peer.subscriptions if params.clear_all else session_ids) if each in peer.subscriptions]
    for session_id in removed:
        request.services.hub.unsubscribe(peer, Address(peer.tenant, session_id))
    return {
        "session_id": session_ids[0] if session_ids else "",
        "session_ids": session_ids,
        "unsubscribed": True,
        "was_subscribed": bool(removed),
        "removed_session_ids": removed,
        "clear_all": params.clear_all,
    }
