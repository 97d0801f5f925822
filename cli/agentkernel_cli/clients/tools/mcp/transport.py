"""Opens the connection to one MCP server, and explains why it failed."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
from mcp import StdioServerParameters
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentkernel_cli.clients.tools.capture import Capture
from agentkernel_cli.clients.tools.mcp import oauth
from agentkernel_cli.clients.tools.mcp.entry import Entry

# The library logs a traceback for each stray line that a server prints. Keep those off the user's screen.
logging.getLogger("mcp").addHandler(logging.NullHandler())

_MAX_EVENT = 32 << 20
_KEPT_STDERR = 4000
_SHOWN_STDERR = 600


class Transport:
    """Used for one connection only."""

    def __init__(self, entry: Entry, on_end: Callable[[], None]) -> None:
        self._entry = entry
        self._on_end = on_end
        self._stderr = Capture(0, _KEPT_STDERR)
        self._status = ""
        self.has_ended = False

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with self._http() if self._entry.url else self._stdio() as (reader, writer):
            yield _Watched(reader, self._end), writer

    def _end(self) -> None:
        self.has_ended = True
        self._on_end()

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        entry = self._entry
        command, cwd = map(os.path.expanduser, (entry.command, entry.cwd))
        # By default, one byte that is not UTF-8 would cost the whole message, which may be the list of tools.
        parameters = StdioServerParameters(
            command=command, args=entry.args, env=entry.env, cwd=cwd or None, encoding_error_handler="replace"
        )
        with self._stderr:
            async with stdio_client(parameters, self._stderr.writer) as streams:
                yield streams

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = f"HTTP {response.status_code}" if response.is_error else ""

        async with (
            httpx2.AsyncClient(
                headers={name: value.strip() for name, value in self._entry.headers.items()},
                auth=oauth.auth_for(self._entry) if self._entry.oauth else None,
                # The kernel enforces the timeouts of calls, since it sees their progress.
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(self._entry.url, http_client=http, max_sse_event_size=_MAX_EVENT) as streams,
        ):
            yield streams

    def explain(self, problem: BaseException | str, redact: Callable[[str], str]) -> str:
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        if isinstance(problem, OAuthError):
            return f"{oauth.explain(problem, self._entry, redact)}."
        if isinstance(problem, OSError) and problem.filename:
            key = "cwd" if str(problem.filename) == os.path.expanduser(self._entry.cwd) else "command"
            problem = f"{problem.strerror}: {problem.filename}; check its {key}"
        words = redact(self._status or str(problem) or type(problem).__name__).rstrip(".")
        printed = " ".join(redact(self._stderr.text).split())[-_SHOWN_STDERR:]
        return f"{words}. It printed: {printed}" if printed else f"{words}."


class _Watched:
    """A read stream that reports when it closes. The MCP client notices only when a request fails."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> None:
        await self._stream.__aenter__()

    async def __aexit__(self, *failure: object) -> None:
        self._on_end()
        await self._stream.__aexit__(*failure)
