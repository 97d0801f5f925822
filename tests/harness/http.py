import contextlib
import json
from urllib.parse import quote

import httpx

SSE = {"Accept": "text/event-stream"}


class Http(httpx.AsyncClient):
    """A client of one kernel's port."""

    def __init__(self, kernel, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=kernel.http_url, headers=headers, timeout=60, trust_env=False, **options)

    async def command(self, name, session_id=None, /, **payload):
        return await self.post(f"/v1/commands/{name}", json={"session_id": session_id, "payload": payload})

    async def call(self, name, session_id=None, /, **payload):
        response = await self.command(name, session_id, **payload)
        assert response.status_code == 200, response.text
        return response.json()["payload"]

    @contextlib.asynccontextmanager
    async def sse(self, method, path, **options):
        """Yields an iterator of each event's `(id, data)`."""
        async with self.stream(method, path, **options) as response:
            assert response.status_code == 200, await response.aread()
            assert response.headers["content-type"].startswith("text/event-stream")
            async with contextlib.aclosing(events_of(response)) as events:
                yield events

    def follow(self, session_id, **options):
        return self.sse("GET", f"/v1/sessions/{quote(session_id, safe='')}/events", **options)

    def send_streamed(self, session_id, **payload):
        body = {"session_id": session_id, "request_id": "mine", "payload": payload}
        return self.sse("POST", "/v1/commands/session.send", json=body, headers=SSE)


async def events_of(response):
    rest = b""
    async for data in response.aiter_raw():
        *blocks, rest = (rest + data).split(b"\n\n")
        for block in blocks:
            fields = dict(line.split(b": ", 1) for line in block.split(b"\n"))
            if fields.get(b"data", b"[DONE]") != b"[DONE]":
                yield int(fields.get(b"id", 0)), json.loads(fields[b"data"])


async def until(events, event_type):
    """Returns the frames up to and including the next event of this type."""
    frames = []
    while not frames or frames[-1].get("event_type") != event_type:
        frames.append((await anext(events))[1])
    return frames
