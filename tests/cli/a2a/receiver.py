import asyncio
from typing import NamedTuple

from aiohttp import web


class Post(NamedTuple):
    path: str
    headers: dict
    body: dict


class Receiver:
    """A webhook on loopback. It gives the `answers` in turn, and then 200."""

    def __init__(self):
        self.posts, self.answers = asyncio.Queue(), []

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._take))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _take(self, request):
        self.posts.put_nowait(Post(request.path, request.headers, request.can_read_body and await request.json()))
        return self.answers.pop(0) if self.answers else web.Response()

    async def next(self):
        return await asyncio.wait_for(self.posts.get(), 60)
