"""One MCP server: kept connected, and called."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

import anyio
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from agentkernel_cli.clients.tools.mcp.config import Entry
from agentkernel_cli.clients.tools.mcp.results import result_of
from agentkernel_cli.clients.tools.mcp.transport import Transport
from agentkernel_cli.terminal import Note
from agentkernel_client import ToolCall, ToolResult

_FIRST_PAUSE = 0.25
_MAX_PAUSE = 30
_DRAIN_SECONDS = 30
_MAX_PAGES = 100


class Server:
    def __init__(
        self, name: str, entry: Entry, note: Note, redact: Callable[[str], str], publish: Callable[[], Awaitable[None]]
    ) -> None:
        self.name = name
        self.entry = entry
        self.tools: list[types.Tool] | None = None
        """The last that it listed. They stay while it is down, so that the provider's cache does too."""
        self.settled = asyncio.Event()
        """Clear while an attempt to connect is due or under way."""
        self.problem = ""
        """Why it is down, if it is."""
        self._note = note
        self._redact = redact
        self._publish = publish
        self._client: Client | None = None
        self._calls: set[asyncio.Task[types.CallToolResult]] = set()
        self._wanted = asyncio.Event()
        # anyio's and not asyncio's, which would also break into the library's shutdown of the child.
        self._life = anyio.CancelScope()
        self._connection = anyio.CancelScope()
        self._task = asyncio.create_task(self._keep_connected())

    async def stop(self, *, drain: bool) -> None:
        try:
            if drain and self._calls:
                await asyncio.wait(self._calls, timeout=_DRAIN_SECONDS)
        finally:
            self._life.cancel()
            await asyncio.shield(self._task)
            self.settled.set()

    async def _keep_connected(self) -> None:
        pause = _FIRST_PAUSE
        with self._life:
            while True:
                began = time.monotonic()
                problem = await self._connect_and_serve()
                if problem != self.problem:
                    self._note(f"The MCP server {self.name!r} is down, and will be tried again: {problem}")
                self.problem = problem
                self._wanted.clear()
                self.settled.set()
                if time.monotonic() - began > _MAX_PAUSE + self.entry.start_timeout_ms / 1000:
                    pause = _FIRST_PAUSE
                with anyio.move_on_after(pause):
                    await self._wanted.wait()
                pause = min(pause * 2, _MAX_PAUSE)

    async def _connect_and_serve(self) -> str:
        """Gives the reason that it ended."""
        seconds = self.entry.start_timeout_ms / 1000
        changed = asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        transport = Transport(self.entry, self._hang_up)
        problem: BaseException | str = f"It did not answer in {seconds:g} seconds; raise its start_timeout_ms"
        try:
            with anyio.move_on_after(seconds) as self._connection:
                async with (
                    Client(
                        transport.open(), message_handler=on_message, cache=None, validate_tool_results=False
                    ) as mcp,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(_listen, mcp, changed)
                    self.tools = await _list_tools(mcp)
                    self._connection.deadline, problem = math.inf, "The connection ended"
                    await self._publish()
                    if transport.has_ended:
                        raise ConnectionError(problem)
                    self._note(f"The MCP server {self.name!r} is up. Tools: {len(self.tools)}.")
                    self._client, self.problem = mcp, ""
                    self.settled.set()
                    while await changed.wait():
                        changed.clear()
                        self.tools = await _list_tools(mcp)
                        await self._publish()
        except Exception as error:
            problem = error
        finally:
            self._client = None
        return transport.explain(problem, self._redact)

    def _hang_up(self) -> None:
        # While it starts, the request in hand fails with a better reason.
        if self._connection.deadline == math.inf:
            self._client = None
            self._connection.cancel()

    async def call(self, tool_name: str, call: ToolCall) -> ToolResult:
        """Never sends a call twice."""
        if (client := await self._connected()) is None:
            return _error(f"The tool was not run, because its MCP server is down: {self.problem}")

        async def report(progress: float, total: float | None, message: str | None) -> None:
            call.progress({"progress": progress, "total": total, "message": message})

        task = asyncio.create_task(client.call_tool(tool_name, call.input, progress_callback=report))
        self._calls.add(task)
        try:
            return result_of(await task)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if isinstance(error, SessionNotFoundError) and self._client is client:
                self._hang_up()
            return _error("The MCP server went away before it answered. The tool may or may not have had its effect.")
        except MCPError as error:
            return _error(self._redact(f"The MCP server failed: {error}"))
        finally:
            self._calls.discard(task)

    async def _connected(self) -> Client | None:
        """A call cuts the pause short. It waits out two endings, since the first may be the old connection's."""
        for _ in range(2):
            if self._client is None and not self._task.done():
                self.settled.clear()
                self._wanted.set()
                await self.settled.wait()
        return self._client


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


async def _listen(client: Client, changed: asyncio.Event) -> None:
    """Servers of the 2026 revision tell only those who ask. Older ones tell the message handler."""
    while (tools := client.server_capabilities.tools) and tools.list_changed:
        try:
            with contextlib.suppress(SubscriptionLost, MCPError):
                async with client.listen(tools_list_changed=True) as changes:
                    changed.set()  # For any change while nobody listened.
                    async for _ in changes:
                        changed.set()
        except ListenNotSupportedError:
            return
        await asyncio.sleep(1)


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)
