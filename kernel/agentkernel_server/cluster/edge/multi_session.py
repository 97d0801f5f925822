"""The edge's part of the commands that name their sessions in the payload. The sessions may have different owners."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.sessions import Fork
from agentkernel_protocol.payloads.streams import Subscribe, Unsubscribe
from agentkernel_server.cluster.edge.route import RouteTable, SessionRoute
from agentkernel_server.cluster.frames import Response
from agentkernel_server.commands.handlers.sessions.events import Plan, unsubscribed
from agentkernel_server.commands.handlers.sessions.writes import fork_source
from agentkernel_server.commands.request import Request
from agentkernel_server.runtime.sessions.replay import check_cursor
from agentkernel_server.store.rows import SessionRef

_UNSUBSCRIBE = b'{"command":"events.unsubscribe"}'


async def _fork(routes: RouteTable, request: Request, params: Fork) -> None:
    """Runs the fork on the owner of the source session."""
    source_id = await fork_source(request, params)
    await routes.drain(lambda route: route.session_id in (source_id, params.new_session_id))
    source = routes.route(source_id)
    reply = source.call(request.data)
    await routes.drain(lambda route: route is source)
    source.respond(request, await reply)


async def _subscribe(routes: RouteTable, request: Request, params: Subscribe) -> None:
    """Subscribes to each session on its owner, behind any commands that are blocked there, and merges the responses."""
    await routes.connection.in_flight.drain()
    plan, subscriptions = Plan.of(request, params), request.client.subscriptions
    if len(plan.session_ids) > 1 or plan.replaced:
        # Check all the cursors first, so that one wrong cursor changes nothing on any owner.
        for session_id, seq in plan.cursors.items():
            row = await request.services.queries.session_row(SessionRef(request.client.tenant, session_id))
            check_cursor(seq, row.last_seq)
    await _end_subscriptions(routes, plan.replaced)
    new_ids = [each for each in plan.session_ids if each not in subscriptions]
    subscriptions.update(dict.fromkeys(new_ids))
    held: list[SessionRoute] = []
    payloads: dict[str, Json] = {}
    errors: list[Json] = []

    def respond() -> None:
        if errors:
            request.respond(errors[0], success=False, for_users=errors[0]["error"])
            for session_id in new_ids:
                subscriptions.pop(session_id, None)
                routes.route(session_id).call(_UNSUBSCRIBE)
        else:
            current = {each: payloads[each]["current_seq"] for each in plan.session_ids}
            # An end user is not told how many events there were.
            replayed = {each: payloads[each].get("replayed", 0) for each in plan.session_ids}
            request.respond(plan.response(current, replayed))

    def on_response(route: SessionRoute, reply: Response) -> None:
        payload = payloads[route.session_id] = orjson.loads(bytes(reply.payload))
        if reply.success:
            route.cursor = payload["current_seq"]
        else:
            errors.append(payload)
        route.hold()
        held.append(route)
        if len(held) == len(plan.session_ids):
            respond()
            for each in held:
                each.release()

    for session_id in plan.session_ids:
        route, cursor = routes.route(session_id), plan.cursors.get(session_id)
        payload = {"mode": "add", "observe": params.observe, "cursors": {} if cursor is None else {session_id: cursor}}
        frame = orjson.dumps({"command": "events.subscribe", "payload": payload})
        route.submit(frame, partial(on_response, route), is_read=False, replay_from=cursor)


async def _unsubscribe(routes: RouteTable, request: Request, params: Unsubscribe) -> None:
    await routes.connection.in_flight.drain()
    payload = unsubscribed(request, params)
    await _end_subscriptions(routes, payload["removed_session_ids"])
    request.respond(payload)


async def _end_subscriptions(routes: RouteTable, session_ids: list[str]) -> None:
    in_flight = routes.connection.in_flight
    for session_id in session_ids:
        del routes.connection.client.subscriptions[session_id]
    for route, reply in [(route, route.call(_UNSUBSCRIBE)) for route in map(routes.route, session_ids)]:
        reply.add_done_callback(lambda _: in_flight.changed.set())
        while not reply.done() and route.blocked_since is None:
            await in_flight.next_change()
        if route.blocked_since is not None:
            route.drop_subscription()


HANDLERS: dict[str, Callable[[RouteTable, Request, Any], Awaitable[None]]] = {
    "session.fork": _fork,
    "events.subscribe": _subscribe,
    "events.unsubscribe": _unsubscribe,
}
