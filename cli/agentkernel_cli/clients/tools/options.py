"""Serves the tools that `--workspace`, `--mcp` and `--skills` ask for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.seeds import drop_stale_seeds
from agentkernel_cli.clients.tools.serve import Target
from agentkernel_cli.clients.tools.workspace.observer import NO_OBSERVER, WriteObserver
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_cli.terminal import Notify
from agentkernel_client import KernelError, Session, Tool

_RELEASE_SECONDS = 10


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ToolOptions:
    """A command takes these flags with the parameter `tool_options: ToolOptions = NO_TOOLS`."""

    workspace: Path | None = None
    """A folder in which the model may read, write, search and run commands."""
    sandbox: Annotated[bool, Parameter(negative=())] = False
    """Run the workspace's commands under bubblewrap, with no network."""
    mcp: Path | None = None
    """An mcpServers JSON file. The model can call the tools of its servers."""
    skills: Path | None = None
    """A folder of SKILL.md files that the model may load."""


NO_TOOLS = ToolOptions()


class _TrackedSession(Session):
    """Remembers which tools were registered through it, since the application may have registered other tools."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.client, session.id)
        self._names: set[str] = set()

    async def register(self, tool: Tool | Callable[..., Any]) -> None:
        self._names.add(tool.name if isinstance(tool, Tool) else tool.__name__)
        await super().register(tool)

    async def release_tools(self) -> None:
        ours = [tool for tool in (await self.tool_list())["tools"] if tool["name"] in self._names]
        # Releasing the session would also remove the tools of another process that serves the same tools.
        if all(tool["shared"] or tool["executors"] < 2 for tool in ours):
            await self.release()
            await drop_stale_seeds(self)


@contextlib.asynccontextmanager
async def session_tools(
    session: Session, tool_options: ToolOptions, notify: Notify, observer: WriteObserver = NO_OBSERVER
) -> AsyncIterator[None]:
    """Serves the tools to the session inside the block. Enter and leave it in one task, with the client open.

    Prints nothing: messages for the user go to `notify`. Bad flags raise a `KernelError`. Leaving the block releases
    the session, so that a later run without these flags is not offered tools that nobody serves.
    """
    tracked = _TrackedSession(session)
    try:
        async with serve_tools(tracked, tool_options, notify, observer):
            yield
    finally:
        if tool_options != NO_TOOLS:
            with contextlib.suppress(KernelError, TimeoutError):
                async with asyncio.timeout(_RELEASE_SECONDS):
                    await tracked.release_tools()


@contextlib.asynccontextmanager
async def serve_tools(
    target: Target, tool_options: ToolOptions, notify: Notify, observer: WriteObserver = NO_OBSERVER
) -> AsyncIterator[None]:
    """Imports each kind of tool only when needed, since importing all of them takes a second."""
    if tool_options.sandbox and tool_options.workspace is None:
        raise usage_error("--sandbox is for a workspace's commands; add --workspace DIR.")
    if tool_options.mcp is not None and not has_extra("mcp"):
        raise usage_error(f"{needs_extra('MCP', 'mcp')}.")
    async with contextlib.AsyncExitStack() as stack:
        after_change = None
        if tool_options.skills is not None:
            from agentkernel_cli.clients.tools.skills import Skills

            skills = Skills(target, tool_options.skills, tool_options.mcp, notify)
            await stack.enter_async_context(skills.serve())
            after_change = skills.refresh
        if tool_options.workspace is not None:
            from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath
            from agentkernel_cli.clients.tools.workspace.serving import serve_workspace

            folder = Folder(tool_options.workspace, tool_options.mcp, observer)
            try:
                folder.inspector()
            except ProtectedPath as refusal:
                notify(f"{refusal} Keep the workspace and the kernel's data in separate folders.")
            except OSError as error:
                raise usage_error(
                    f"{folder.root} cannot be checked ({error.strerror}); check its permissions."
                ) from None
            await serve_workspace(target, folder, sandbox=tool_options.sandbox, after_change=after_change)
        if tool_options.mcp is not None:
            from agentkernel_cli.clients.tools.mcp.serving import serve_mcp

            await stack.enter_async_context(serve_mcp(target, tool_options.mcp, notify))
        yield
