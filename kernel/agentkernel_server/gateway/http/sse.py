"""A response of server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentkernel_server.util.large_json import LARGE_BYTES

Chunk = bytes | list[bytes]
"""A list is sent in slices and never joined, so that the readers of a large event share its bytes."""


class EventStream(Response):
    """Each chunk is one write. The next is read only when the client has room, so the channel holds any backlog."""

    media_type = "text/event-stream"

    def __init__(
        self, chunks: AsyncGenerator[Chunk, None], ping_seconds: float, headers: dict[str, str] | None = None
    ) -> None:
        self._chunks, self._ping_seconds = chunks, ping_seconds
        self._is_idle = True
        self._between_events = asyncio.Lock()
        self.init_headers({"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"} | (headers or {}))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        pings = asyncio.create_task(self._ping(send))
        try:
            async with contextlib.aclosing(self._chunks):
                async for chunk in self._chunks:
                    if scope["method"] == "HEAD":
                        break
                    if chunk:
                        self._is_idle = False
                        await (self._send_parts(send, chunk) if isinstance(chunk, list) else send(_body(chunk)))
        finally:
            pings.cancel()
        await send({"type": "http.response.body"})

    async def _send_parts(self, send: Send, parts: list[bytes]) -> None:
        async with self._between_events:
            for part in parts:
                for start in range(0, len(part), LARGE_BYTES):
                    await send(_body(part[start : start + LARGE_BYTES]))

    async def _ping(self, send: Send) -> None:
        """Keeps proxies from closing an idle stream."""
        while True:
            self._is_idle = True
            await asyncio.sleep(self._ping_seconds)
            if self._is_idle:
                await self._send_parts(send, [b": ping\n\n"])


def _body(data: bytes) -> Message:
    return {"type": "http.response.body", "body": data, "more_body": True}
