"""Writes a reply to the socket, applying its gates, delays and cut."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus

from aiohttp import web

from agentkernel_server.testing._apis.answer import Answer, Mark, Stream, as_bytes, encode
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._types import Failure, Gate, Raw, Reply, Request

_JSON = "application/json"
# Long enough for a client in another process to read one piece before the next is written.
_SECONDS_BETWEEN_PIECES = 0.005
_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {529: "Overloaded"}


def failure_response(api: Api, failure: Failure) -> web.Response:
    body = failure.body
    if body is None:
        body = api.error(failure.status, failure.message or _PHRASES.get(failure.status, "Error"))
    content = as_bytes(body) if isinstance(body, bytes | str) else encode(body)
    return web.Response(status=failure.status, body=content, headers=_headers(_JSON, failure.headers))


async def send_raw(http: web.BaseRequest, api: Api, raw: Raw) -> web.StreamResponse:
    headers = _headers(api.stream_type if raw.status == 200 else _JSON, raw.headers)
    writer = _Writer(http, raw.status, headers)
    for index, piece in enumerate(raw_pieces(raw)):
        if isinstance(piece, Gate):
            await writer.flush()
            await piece._hold()
            continue
        if index:
            await writer.flush()
            await asyncio.sleep(_SECONDS_BETWEEN_PIECES)
        writer.add(piece)
    return await writer.finish(abort=raw.abort)


async def send_reply(
    http: web.BaseRequest, api: Api, request: Request, reply: Reply, answer: Answer, stream: bool
) -> web.StreamResponse:
    """A reply that is not streamed takes as long as its stream would, and nothing is sent until the end."""
    writer = _Writer(http, 200, _headers(api.stream_type, {})) if stream else None
    if await _play(api.stream(answer), reply, writer):
        request.outcome, request.usage = "answered", answer.usage
    else:
        request.outcome = "cut" if reply.cut else "failed"
    if writer is None:
        body = api.response_body(answer)
        content = encode(body)
        writer = _Writer(http, 500 if body.get("error") else 200, _headers(_JSON, {}))
        writer.add(content[: len(content) // 2] if reply.cut else content)
    return await writer.finish(abort=reply.cut)


async def _play(stream: Stream, reply: Reply, writer: "_Writer | None") -> bool:
    """Waits at each gate and delay, and gives the bytes to `writer`. Returns whether the stream got to its ending."""
    delay, has_ending = 0.0, False
    for item in stream:
        if isinstance(item, Gate) or (item is Mark.DELTA and delay):
            if writer:
                await writer.flush()
            await (item._hold() if isinstance(item, Gate) else asyncio.sleep(delay))
        elif item is Mark.DELTA:
            delay = reply.delay
        elif item is Mark.ENDING:
            if reply.cut:
                break
            has_ending = True
        elif writer and isinstance(item, bytes):
            writer.add(item)
    return has_ending


def raw_pieces(raw: Raw) -> list[bytes | Gate]:
    pieces = [raw.body] if isinstance(raw.body, bytes | str) else raw.body
    return [piece if isinstance(piece, Gate) else as_bytes(piece) for piece in pieces]


def _headers(content_type: str, given: Mapping[str, str]) -> dict[str, str]:
    return {"content-type": content_type} | {name.lower(): str(value) for name, value in given.items()}


class _Writer:
    """Buffers bytes until a gate or a delay, so that a reply with neither is a single write."""

    def __init__(self, http: web.BaseRequest, status: int, headers: dict[str, str]) -> None:
        self._http = http
        self._status = status
        self._headers = headers
        self._response: web.StreamResponse | None = None
        self._unsent: list[bytes] = []
        self.add = self._unsent.append

    async def flush(self) -> web.StreamResponse:
        if self._response is None:
            self._response = web.StreamResponse(status=self._status, headers=self._headers)
            await self._response.prepare(self._http)
        if self._unsent:
            await self._response.write(b"".join(self._unsent))
            self._unsent.clear()
        return self._response

    async def finish(self, *, abort: bool) -> web.StreamResponse:
        if abort:
            response = await self.flush()
            if self._http.transport:
                self._http.transport.close()
            return response
        if self._response is None:
            return web.Response(status=self._status, headers=self._headers, body=b"".join(self._unsent))
        await self._response.write_eof(b"".join(self._unsent))
        return self._response
