"""Keeps a kernel's tools in sync with the MCP servers in a file."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.mcp.config import Config, Sources, parse, read_sources, without_secrets
from agentkernel_cli.clients.tools.mcp.server import Server
from agentkernel_cli.clients.tools.serve import Target
from agentkernel_cli.terminal import Notify
from agentkernel_client import KernelError, Session, Tool, ToolCall, ToolResult

_POLL_SECONDS = 0.5
_TURNED_OFF = "The tool was not run, because it has been turned off."


@contextlib.asynccontextmanager
async def serve_mcp(target: Target, path: Path, notify: Notify) -> AsyncIterator[None]:
    """Enters the block when every server has started or failed. A server's tools are served as soon as it is up."""
    bridge = _Bridge(target, path, notify)
    try:
        await bridge.start()
        yield
    finally:
        await bridge.stop()


class _Bridge:
    def __init__(self, target: Target, path: Path, notify: Notify) -> None:
        self._target = target
        self._path = path.expanduser()
        self._notify = notify
        # Labels this file's tools, so that the next process knows which stored tools it may remove.
        self._label = f"mcp-{hashlib.sha256(bytes(self._path.resolve())).hexdigest()[:12]}"
        self._servers: dict[str, Server] = {}
        self._secrets: dict[str, str] = {}
        self._offered: dict[str, dict[str, Any]] = {}
        """The tool definitions that the kernel last accepted or rejected, by name."""
        self._messages: list[str] = []
        self._unmatched_rules: set[str] = set()
        self._publishing = asyncio.Lock()
        self._needs_publish = False
        self._watching: asyncio.Task[None] | None = None
        self._stopping: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        sources = read_sources(self._path)
        config = parse(sources, self._path)
        if config.errors and not config.servers:
            raise usage_error("\n".join(config.errors.values()))
        if isinstance(self._target, Session):
            stored = (await self._target.tool_list())["tools"]
            self._offered = {
                tool["name"]: {} for tool in stored if tool["client_id"] == self._label and not tool["shared"]
            }
        await self._apply(config)
        self._watching = asyncio.create_task(self._watch(sources))
        for server in list(self._servers.values()):
            await server.settled.wait()

    async def stop(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        await asyncio.gather(*self._stopping, *(server.stop(drain=False) for server in self._servers.values()))

    async def _watch(self, applied: Sources) -> None:
        last_error = ""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                # A pipe, as from a shell's <(...), can be read only once.
                sources = read_sources(self._path) if self._path.is_file() or not self._path.exists() else applied
                if sources != applied:
                    await self._apply(parse(sources, self._path))
                elif self._needs_publish:
                    await self._publish()
                applied, last_error = sources, ""
            except KernelError as error:
                if error.message != last_error:
                    self._notify(f"{error.message} The servers keep their previous settings.")
                last_error = error.message

    async def _apply(self, config: Config) -> None:
        self._secrets |= config.secrets
        # Claude Code rewrites its settings all the time, so each message is shown only when it is new.
        earlier_messages, self._messages = self._messages, [*config.errors.values(), *config.warnings]
        for sentence in self._messages:
            if sentence not in earlier_messages:
                self._notify(sentence)
        # A server whose entry has become invalid keeps running with its previous settings, unless it may be off.
        for name in self._servers.keys() - config.servers.keys() - (config.errors.keys() - config.unclear):
            self._retire(self._servers.pop(name))
        for name, entry in config.servers.items():
            earlier = self._servers.get(name)
            if earlier and earlier.entry.launch == entry.launch:
                earlier.entry = entry
                continue
            redact = partial(without_secrets, secrets=self._secrets)
            self._servers[name] = Server(name, entry, self._notify, redact, self._publish)
            if earlier:
                self._servers[name].tools = earlier.tools
                self._retire(earlier)
        await self._publish()

    def _retire(self, server: Server) -> None:
        task = asyncio.create_task(server.stop(drain=True))
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)

    async def _publish(self) -> None:
        async with self._publishing:
            self._needs_publish = False
            wanted = self._definitions()
            starting = tuple(f"{name}__" for name, server in self._servers.items() if server.tools is None)
            gone = [name for name in self._offered if name not in wanted and not name.startswith(starting)]
            for name in [*gone, *(name for name in wanted if wanted[name] != self._offered.get(name))]:
                await self._offer(name, wanted.get(name))
            self._warn_of_unmatched_rules()

    def _definitions(self) -> dict[str, dict[str, Any]]:
        return {
            f"{name}__{tool.name}": {
                "handler": (name, tool.name),
                "description": tool.description or "",
                "schema": tool.input_schema,
                "approval": server.entry.approval_of(tool.name),
                "timeout_ms": server.entry.timeout_ms,
            }
            for name, server in self._servers.items()
            for tool in server.tools or ()
            if server.entry.rules.allows(tool.name)
        }

    async def _offer(self, name: str, definition: dict[str, Any] | None) -> None:
        try:
            if definition is None:
                await self._target.unregister(name)
                if isinstance(self._target, Session):
                    await _refuse_waiting_calls(self._target, name)
            else:
                options: dict[str, Any] = definition | {"handler": partial(self._call, *definition["handler"])}
                await self._target.register(Tool(name, client_id=self._label, **options))
        except KernelError as error:
            if error.retryable or error.code == "closed":
                self._needs_publish = True
                return
            self._notify(f"The kernel refused the tool {name}: {error}")
        if definition is None:
            del self._offered[name]
        else:
            self._offered[name] = definition

    def _warn_of_unmatched_rules(self) -> None:
        """Warns of rules that match no tool. A misspelt rule would silently let its tool run."""
        unmatched = set()
        for name, server in self._servers.items():
            if tools := [tool.name for tool in server.tools or ()]:
                for pattern in server.entry.approval:
                    if not any(fnmatchcase(tool, pattern) for tool in tools):
                        unmatched.add(f"{name}.approval.{pattern}")
                for pattern, key in server.entry.rules.named.items():
                    if not any(server.entry.rules.matches(tool, [pattern]) for tool in tools):
                        unmatched.add(f"{name}.{key}.{pattern}")
        for place in sorted(unmatched - self._unmatched_rules):
            self._notify(f"{self._path}: mcpServers.{place} matches none of the server's tool names.")
        self._unmatched_rules = unmatched

    async def _call(self, server_name: str, tool_name: str, call: ToolCall) -> ToolResult:
        if (server := self._servers.get(server_name)) is None:
            return ToolResult("The tool was not run, because its MCP server has been removed.", is_error=True)
        if not server.entry.rules.allows(tool_name):
            return ToolResult(_TURNED_OFF, is_error=True)
        return await server.call(tool_name, call)


async def _refuse_waiting_calls(session: Session, tool_name: str) -> None:
    """The kernel keeps the calls of an unregistered tool, and would deliver them if the tool came back."""
    for approval in (await session.approval_list(status="committed"))["approvals"]:
        if approval["tool_name"] == tool_name:
            reason = "The tool has been turned off."
            await session.approval_decide(
                approval_id=approval["approval_id"], approve=False, reason=reason, actor="agentkernel mcp"
            )
    async for call in session.open_calls(state="pending"):
        if call["tool_name"] == tool_name:
            await session.client.answer(call["call_id"], ToolResult(_TURNED_OFF, is_error=True))
