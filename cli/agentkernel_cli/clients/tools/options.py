"""Serving the tools that `--workspace`, `--mcp` and `--skills` ask for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from agentkernel_cli.clients.connection import unusable
from agentkernel_cli.clients.tools.seeds import drop_stale_seeds
from agentkernel_cli.clients.tools.serve import Target
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_cli.terminal import Note
from agentkernel_client import KernelError, Session, Tool

_RELEASE_SECONDS = 10


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Equipment:
    """A command takes these flags with the parameter `equipment: Equipment = NO_EQUIPMENT`."""

    workspace: Path | None = None
    """A folder in which the model may read, write, search and run commands."""
    sandbox: Annotated[bool, Parameter(negative=())] = False
    """Run the workspace's commands under bubblewrap, with no network."""
    mcp: Path | None = None
    """An mcpServers file, whose servers' tools the model gets."""
    skills: Path | None = None
    """A folder of SKILL.md files that the model may load."""


NO_EQUIPMENT = Equipment()


class _Equipped(Session):
    """It knows which tools were registered through it, since the application may have given the session others."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.client, session.id)
        self._names: set[str] = set()

    async def register(self, tool: Tool | Callable[..., Any]) -> None:
        self._names.add(tool.name if isinstance(tool, Tool) else tool.__name__)
        await super().register(tool)

    async def put_away(self) -> None:
        ours = [tool for tool in (await self.tool_list())["tools"] if tool["name"] in self._names]
        # Releasing would also take the tools from another process that serves the same ones.
        if all(tool["shared"] or tool["executors"] < 2 for tool in ours):
            await self.release()
            await drop_stale_seeds(self)


@contextlib.asynccontextmanager
async def equip(session: Session, equipment: Equipment, note: Note) -> AsyncIterator[None]:
    """Serves the tools to the session while the block lasts. Enter and leave it in one task, with the client open.

    Nothing is printed: `note` is given each sentence for the user. Flags that cannot be used raise a `KernelError`.
    Leaving releases the session, so that a later run without these flags is offered no tool that nobody serves.
    """
    equipped = _Equipped(session)
    try:
        async with serve_equipment(equipped, equipment, note):
            yield
    finally:
        if equipment != NO_EQUIPMENT:
            with contextlib.suppress(KernelError, TimeoutError):
                async with asyncio.timeout(_RELEASE_SECONDS):
                    await equipped.put_away()


@contextlib.asynccontextmanager
async def serve_equipment(target: Target, equipment: Equipment, note: Note) -> AsyncIterator[None]:
    """Each part is imported only if it is asked for, since together they take a second."""
    if equipment.sandbox and equipment.workspace is None:
        raise unusable("--sandbox is for a workspace's commands; add --workspace DIR.")
    if equipment.mcp is not None and not has_extra("mcp"):
        raise unusable(f"{needs_extra('MCP', 'mcp')}.")
    async with contextlib.AsyncExitStack() as stack:
        after_change = None
        if equipment.skills is not None:
            from agentkernel_cli.clients.tools.skills import Skills

            skills = Skills(target, equipment.skills, equipment.mcp, note)
            await stack.enter_async_context(skills.serve())
            after_change = skills.refresh
        if equipment.workspace is not None:
            from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath
            from agentkernel_cli.clients.tools.workspace.serving import serve_workspace

            folder = Folder(equipment.workspace, equipment.mcp)
            try:
                folder.inspector()
            except ProtectedPath as refusal:
                note(f"{refusal} Keep the workspace and the kernel's data in separate folders.")
            except OSError as error:
                raise unusable(f"{folder.root} cannot be checked ({error.strerror}); check its permissions.") from None
            await serve_workspace(target, folder, sandbox=equipment.sandbox, after_change=after_change)
        if equipment.mcp is not None:
            from agentkernel_cli.clients.tools.mcp.serving import serve_mcp

            await stack.enter_async_context(serve_mcp(target, equipment.mcp, note))
        yield
