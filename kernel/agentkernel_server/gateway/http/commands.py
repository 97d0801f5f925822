"""Commands and events over HTTP."""

import re
from collections.abc import AsyncGenerator

import orjson
from starlette.requests import Request
from starlette.responses import Response

from agentkernel_protocol.commands import CONNECTION_COMMANDS
from agentkernel_server.commands import validation
from agentkernel_server.commands.request import RequestId, needs_connection, response
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from agentkernel_server.gateway.http.channel import RESPONSE, Channel
from agentkernel_server.gateway.http.exchange import Exchange
from agentkernel_server.gateway.http.sse import Chunk, EventStream
from agentkernel_server.gateway.statuses import STATUSES, headers_for, status_of
from agentkernel_server.util.large_json import LARGE_BYTES

_SUCCESS = RESPONSE + b',"request_id":1,"success":true'
# An event's payload comes last, and a quote inside a string is escaped, so the first match is the envelope's.
_EVENT_SEQ = re.compile(rb',"event_seq":(\d+)')


def wants_stream(request: Request) -> bool:
    is_send = request.path_params["command"] in ("session.send", "session.retry")
    return is_send and "text/event-stream" in request.headers.get("accept", "").lower()


async def run_command(exchange: Exchange) -> Response:
    request_id, channel = frames.request_id_of(exchange.json), exchange.channel
    try:
        channel.send(_frame(exchange))
        exchange.forget_body()
        batch = await channel.receive()
        if wants_stream(exchange.request) and (batch[0].startswith(_SUCCESS) or not batch[0].startswith(RESPONSE)):
            return EventStream(_until_response(channel, batch, request_id), exchange.settings.ping_seconds)
        while not (answers := [frame for frame in batch if frame.startswith(RESPONSE)]):
            batch = await channel.receive()
    except KernelError as error:
        return failure_response(error, request_id)
    return _json_response(answers[0], request_id)


def _frame(exchange: Exchange) -> bytes:
    """Adds to the body's own bytes, so that a number in a tool's result keeps every digit. A later key wins."""
    name = validation.command_of({"command": exchange.request.path_params["command"]}).name
    if name in CONNECTION_COMMANDS:
        raise needs_connection(name)
    if exchange.json.get("command") not in (None, name):
        raise KernelError("invalid_request", "The body names another command than the path; remove it from the body.")
    return b'%b%b"command":"%b","request_id":1}' % (exchange.body[:-1], b"," if exchange.json else b"", name.encode())


async def _until_response(channel: Channel, batch: list[bytes], request_id: RequestId) -> AsyncGenerator[Chunk, None]:
    try:
        while True:
            for index, frame in enumerate(batch):
                if frame.startswith(RESPONSE):
                    yield _events(batch[:index])
                    yield b"data: %b\n\n" % _with_id(frame, request_id)
                    return
            yield _events(batch)
            batch = await channel.receive()
    except KernelError as error:
        yield b"data: %b\n\n" % response(request_id, False, error.payload())


async def follow_events(exchange: Exchange) -> Response:
    request, channel = exchange.request, exchange.channel
    session_id = request.path_params["session_id"]
    cursor = request.headers.get("last-event-id") or request.query_params.get("since_seq", "0")
    if not re.fullmatch(r"[0-9]{1,15}", cursor):
        raise KernelError("invalid_request", "Last-Event-ID and since_seq must be an event_seq, such as 0.")
    payload = {"cursors": {session_id: int(cursor)}, "observe": True}
    channel.send(orjson.dumps({"command": "events.subscribe", "request_id": 1, "payload": payload}))
    batch = await channel.receive()
    if batch[0].startswith(RESPONSE) and not batch[0].startswith(_SUCCESS):
        return _json_response(batch[0], "")
    return EventStream(_all_events(channel, batch), exchange.settings.ping_seconds)


async def _all_events(channel: Channel, batch: list[bytes]) -> AsyncGenerator[Chunk, None]:
    try:
        while True:
            for frame in batch:
                if frame.startswith(RESPONSE) and not frame.startswith(_SUCCESS):
                    yield b"data: %b\n\n" % _with_id(frame, "")
                    return
            yield _events([frame for frame in batch if not frame.startswith(RESPONSE)])
            batch = await channel.receive()
    except KernelError as error:
        yield b"data: %b\n\n" % response("", False, error.payload())


def _events(batch: list[bytes]) -> Chunk:
    # A large frame ends its batch.
    if batch and len(last := batch[-1]) > LARGE_BYTES:
        return [_joined_events(batch[:-1]), b"id: %b\ndata: " % _seq_of(last), last, b"\n\n"]
    return _joined_events(batch)


def _joined_events(batch: list[bytes]) -> bytes:
    return b"".join([b"id: %b\ndata: %b\n\n" % (_seq_of(frame), frame) for frame in batch])


def _seq_of(frame: bytes) -> bytes:
    found = _EVENT_SEQ.search(frame)
    assert found is not None
    return found[1]


def _with_id(frame: bytes, request_id: RequestId) -> bytes:
    return frame.replace(b'"request_id":1', b'"request_id":' + orjson.dumps(request_id), 1)


def _json_response(frame: bytes, request_id: RequestId) -> Response:
    status = 200 if frame.startswith(_SUCCESS) else STATUSES[orjson.loads(frame)["payload"]["code"]]
    return Response(_with_id(frame, request_id), status, headers_for(status), "application/json")


def failure_response(error: KernelError, request_id: RequestId = "") -> Response:
    status = status_of(error)
    return Response(response(request_id, False, error.payload()), status, headers_for(status), "application/json")
