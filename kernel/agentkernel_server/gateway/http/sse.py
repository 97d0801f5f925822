"""A response of server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send


class EventStream(Response):
    """Each chunk is one write. The next is read only when the client has room, so the channel holds any backlog."""

    media_type = "text/event-stream"

    def __init__(
        self, chunks: AsyncGenerator[bytes, None], ping_seconds: float, headers: dict[str, str] | None = None
    ) -> None:
        self._chunks, self._ping_seconds = chunks, ping_seconds
        self._is_idle = True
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
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        finally:
            pings.cancel()
        await send({"type": "http.response.body"})

    async def _ping(self, send: Send) -> None:
        """Keeps proxies from closing an idle stream."""
        while True:
            self._is_idle = True
            await asyncio.sleep(self._ping_seconds)
            if self._is_idle:
                await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
