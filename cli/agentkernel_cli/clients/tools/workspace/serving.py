"""Offering a folder's tools."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from agentkernel_cli.clients.tools.seeds import WORKSPACE_OPENING, keep_seed
from agentkernel_cli.clients.tools.serve import Target, client_of
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_cli.clients.tools.workspace.read_only import NEEDS_APPROVAL
from agentkernel_cli.clients.tools.workspace.search import Search
from agentkernel_cli.clients.tools.workspace.shell import MAX_SECONDS, Shell
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Session, Tool, ToolCall, ToolResult

# The tools keep their own time. This only ends the wait for a workspace that is gone.
_TIMEOUT_MS = (MAX_SECONDS + 60) * 1000


async def serve_workspace(
    target: Target, folder: Folder, *, sandbox: bool, after_change: Callable[[], Awaitable[None]] | None = None
) -> None:
    """`after_change` is awaited before the model hears from a tool that may have changed a file."""
    files, search = Files(folder), Search(folder)
    shell = Shell(folder, client_of(target), sandbox=sandbox)
    await shell.check()
    overview = f"{folder.root}. Its first two levels, when it was opened:\n{await asyncio.to_thread(search.overview)}"
    glob = Tool.from_function(search.glob, idempotent=True)
    if isinstance(target, Session):
        await keep_seed(target, "world_state", WORKSPACE_OPENING, overview)
    else:
        if any(tool["name"] == "glob" and tool["executors"] for tool in (await target.tool_list())["tools"]):
            to_stderr(
                "Another workspace serves all sessions, so calls go to either; for a second folder use --session."
            )
        glob.description += f"\n\n{WORKSPACE_OPENING}{overview}"
    for tool in [
        Tool.from_function(files.read, idempotent=True),
        Tool.from_function(files.write),
        Tool.from_function(files.edit),
        glob,
        Tool.from_function(search.grep, idempotent=True),
        Tool.from_function(
            shell.shell, description=shell.description, approval="blocking", approval_when=NEEDS_APPROVAL
        ),
    ]:
        tool.options["timeout_ms"] = _TIMEOUT_MS
        tool.handler = answering(tool.handler, None if tool.options.get("idempotent") else after_change)
        await target.register(tool)


def answering(
    handler: Callable[[ToolCall], Any], afterwards: Callable[[], Awaitable[None]] | None = None
) -> Callable[[ToolCall], Awaitable[Any]]:
    """A refusal or a missing file is an answer for the model, and no fault to log."""

    async def handle(call: ToolCall) -> Any:
        try:
            result = await (handler(call) if inspect.iscoroutinefunction(handler) else asyncio.to_thread(handler, call))
        except Refusal as refusal:
            return ToolResult(str(refusal), is_error=True)
        except OSError as error:
            return ToolResult(f"{call.input.get('path', call.tool_name)}: {error.strerror}.", is_error=True)
        if afterwards:
            await afterwards()
        return result

    return handle
