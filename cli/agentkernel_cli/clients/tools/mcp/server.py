"""Keeps one MCP server connected, and calls its tools."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from agentkernel_cli.clients.tools.mcp import oauth
from agentkernel_cli.clients.tools.mcp.entry import Entry
from agentkernel_cli.clients.tools.mcp.listing import list_tools, regular_page
from agentkernel_cli.clients.tools.mcp.results import regular_result, result_of
from agentkernel_cli.clients.tools.mcp.transport import Transport
from agentkernel_cli.terminal import Notify
from agentkernel_client import ToolCall, ToolResult

_FIRST_RETRY_SECONDS = 0.25
_MAX_RETRY_SECONDS = 30
_DRAIN_SECONDS = 30


class Server:
    def __init__(
        self,
        name: str,
        entry: Entry,
        notify: Notify,
        redact: Callable[[str], str],
        publish: Callable[[], Awaitable[None]],
    ) -> None:
        self.name = name
        self.entry = entry
        self.tools: list[types.Tool] | None = None
        """The server's latest tool list. It is kept while the server is down, to keep the provider's prompt cache."""
        self.settled = asyncio.Event()
        """Cleared while a connection attempt is pending or running."""
        self.problem = ""
        """Why the server is down; empty if it is up."""
        self._notify = notify
        self._redact = redact
        self._publish = publish
        self._client: Client | None = None
        self._left_out: list[str] = []
        self._calls: set[asyncio.Task[types.CallToolResult]] = set()
        self._reconnect_now = asyncio.Event()
        # Use anyio's cancellation: asyncio's would also interrupt the library while it shuts down the child process.
        self._lifetime = anyio.CancelScope()
        self._connection = anyio.CancelScope()
        self._task = asyncio.create_task(self._keep_connected())

    async def stop(self, *, drain: bool) -> None:
        try:
            if drain and self._calls:
                await asyncio.wait(self._calls, timeout=_DRAIN_SECONDS)
        finally:
            self._lifetime.cancel()
            await asyncio.shield(self._task)
            self.settled.set()

    async def _keep_connected(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        with self._lifetime:
            while True:
                began = time.monotonic()
                problem = await self._connect_and_serve()
                if problem != self.problem:
                    self._notify(f"The MCP server {self.name!r} is down, and will be tried again: {problem}")
                self.problem = problem
                self._reconnect_now.clear()
                self.settled.set()
                if time.monotonic() - began > _MAX_RETRY_SECONDS + self.entry.start_timeout_ms / 1000:
                    pause = _FIRST_RETRY_SECONDS
                with anyio.move_on_after(pause):
                    await self._reconnect_now.wait()
                pause = min(pause * 2, _MAX_RETRY_SECONDS)

    async def _connect_and_serve(self) -> str:
        """Returns the reason why the connection ended."""
        seconds = self.entry.start_timeout_ms / 1000
        changed = asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        transport = Transport(self.entry, self._disconnect)
        problem: BaseException | str = f"It did not answer in {seconds:g} seconds; raise its start_timeout_ms"
        try:
            with anyio.move_on_after(seconds) as self._connection:
                async with (
                    Client(
                        transport.open(),
                        message_handler=on_message,
                        cache=None,
                        validate_tool_results=False,
                        middleware=[_regularize],
                    ) as mcp,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(_listen, mcp, changed)
                    count = await self._list_tools(mcp)
                    self._connection.deadline, problem = math.inf, "The connection ended"
                    await self._publish()
                    if transport.has_ended:
                        raise ConnectionError(problem)
                    self._notify(f"The MCP server {self.name!r} is up. Tools: {count}.")
                    self._client, self.problem = mcp, ""
                    self.settled.set()
                    while await changed.wait():
                        changed.clear()
                        await self._list_tools(mcp)
                        await self._publish()
        except Exception as error:
            problem = error
        finally:
            self._client = None
        return transport.explain(problem, self._redact)

    async def _list_tools(self, client: Client) -> int:
        """Returns how many tools are turned on."""
        listing = await list_tools(client)
        for problem in listing.problems:
            if problem not in self._left_out:
                self._notify(f"The MCP server {self.name!r}: {problem}")
        self.tools, self._left_out = listing.tools, listing.problems
        return sum(self.entry.rules.allows(tool.name) for tool in listing.tools)

    def _disconnect(self) -> None:
        # During start-up, let the pending request fail instead: its error says more.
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
                self._disconnect()
            return _error("The MCP server went away before it answered. The tool may or may not have had its effect.")
        except OAuthError as error:
            problem = f"The MCP server {self.name!r} refused a call: {oauth.explain(error, self.entry, self._redact)}."
            self._notify(problem)
            return _error(problem)
        except MCPError as error:
            return _error(self._redact(f"The MCP server failed: {error}"))
        finally:
            self._calls.discard(task)

    async def _connected(self) -> Client | None:
        """Reconnects without the backoff delay. Waits twice, since the first wake-up may be from the old connection."""
        for _ in range(2):
            if self._client is None and not self._task.done():
                self.settled.clear()
                self._reconnect_now.set()
                await self.settled.wait()
        return self._client


async def _regularize(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Middleware, which sees a result before the `mcp` package validates it."""
    result = await send(message)
    if message.method == "tools/list":
        return regular_page(result)
    return regular_result(result) if message.method == "tools/call" else result


async def _listen(client: Client, changed: asyncio.Event) -> None:
    """Servers of the 2026 MCP revision report changes only to subscribers. Older servers use the message handler."""
    while (tools := client.server_capabilities.tools) and tools.list_changed:
        try:
            with contextlib.suppress(SubscriptionLost, MCPError, OAuthError):
                async with client.listen(tools_list_changed=True) as changes:
                    changed.set()  # The list may have changed before the subscription began.
                    async for _ in changes:
                        changed.set()
        except ListenNotSupportedError:
            return
        await asyncio.sleep(1)


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)
