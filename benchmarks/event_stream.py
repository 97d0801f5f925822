"""A minimal client of the kernel's server-sent events, which parses each event and passes it to a callback."""

from collections.abc import Callable

import aiohttp
import orjson

from benchmarks.client import connected
from benchmarks.workload import BenchmarkError, Json


class EventStreams:
    def __init__(self, socket_url: str) -> None:
        self._socket_url = socket_url
        self._http = aiohttp.ClientSession(
            socket_url.replace("ws", "http", 1).removesuffix("/ws"),
            headers={"Accept": "text/event-stream"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
        )

    async def new_session(self, messages: int, tools: int) -> str:
        async with connected(self._socket_url) as client:
            return await client.new_session(messages, tools)

    async def post(self, path: str, body: Json, on_data: Callable[[Json], None]) -> None:
        async with self._http.post(path, json=body) as response:
            if response.content_type != "text/event-stream":
                raise BenchmarkError(f"{path} answered {response.status}, with no stream: {await response.text()}")
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        on_data(orjson.loads(line.removeprefix(b"data: ")))
