"""A subscription may name sessions on several hosts. Each is asked for its own, and the answers are joined."""

from functools import partial
from typing import TYPE_CHECKING

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.streams import Subscribe, Unsubscribe
from agentkernel_server.cluster.edge.route import SessionRoute
from agentkernel_server.commands.handlers.events import Plan, unsubscribed
from agentkernel_server.commands.request import Request
from agentkernel_server.runtime.events.replay import EventSnapshot
from agentkernel_server.store.rows import SessionRef

if TYPE_CHECKING:
    from agentkernel_server.cluster.edge.connection import EdgeConnection

_UNSUBSCRIBE = b'{"command":"events.unsubscribe"}'


async def subscribe(home: "EdgeConnection", request: Request, params: Subscribe) -> None:
    plan = Plan.of(request, params)
    if len(plan.session_ids) > 1 or plan.replaced:
        # Here, so that one wrong cursor changes nothing on any host.
        for session_id, seq in plan.cursors.items():
            row = await request.services.queries.session_row(SessionRef(request.peer.tenant, session_id))
            EventSnapshot(row.session_key, row.last_seq, []).check_cursor(seq)
    await _end(home, plan.replaced)
    new_ids = [each for each in plan.session_ids if each not in home.peer.subscriptions]
    home.peer.subscriptions.update(dict.fromkeys(new_ids))
    responses: dict[SessionRoute, Json] = {}

    def answered(lane: SessionRoute, outcome: bytes) -> None:
        response = responses[lane] = orjson.loads(b"{" + outcome)
        if response["success"]:
            lane.cursor = response["payload"]["current_seq"]
        lane.withhold()
        if len(responses) == len(plan.session_ids):
            _respond(home, request, plan, new_ids, {lane.session_id: each for lane, each in responses.items()})
            for each in responses:
                each.release()

    for session_id in plan.session_ids:
        lane, cursor = home.lane(session_id), plan.cursors.get(session_id)
        payload = {"mode": "add", "observe": params.observe, "cursors": {} if cursor is None else {session_id: cursor}}
        frame = orjson.dumps({"command": "events.subscribe", "payload": payload})
        home.submit(lane, frame, partial(answered, lane), reads=False, replay_from=cursor)


def _respond(
    home: "EdgeConnection", request: Request, plan: Plan, new_ids: list[str], responses: dict[str, Json]
) -> None:
    if failure := next((each for each in responses.values() if not each["success"]), None):
        request.respond(failure["payload"], success=False)
        for session_id in new_ids:
            home.peer.subscriptions.pop(session_id, None)
            home.outcome(home.lane(session_id), _UNSUBSCRIBE)
        return
    current, replayed = (
        {each: responses[each]["payload"][name] for each in plan.session_ids} for name in ("current_seq", "replayed")
    )
    request.respond(plan.response(current, replayed))


async def unsubscribe(home: "EdgeConnection", request: Request, params: Unsubscribe) -> None:
    answer = unsubscribed(request, params)
    await _end(home, answer["removed_session_ids"])
    request.respond(answer)


async def _end(home: "EdgeConnection", session_ids: list[str]) -> None:
    for session_id in session_ids:
        del home.peer.subscriptions[session_id]
    for lane, outcome in [(lane, home.outcome(lane, _UNSUBSCRIBE)) for lane in map(home.lane, session_ids)]:
        await home.until_done_or_blocked(lane, outcome)
        if lane.blocked_since is not None:
            lane.drop_subscription()
