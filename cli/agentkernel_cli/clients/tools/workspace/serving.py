"""Registers the workspace tools with the kernel."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from agentkernel_cli.clients.tools.seeds import WORKSPACE_OPENING, replace_seed
from agentkernel_cli.clients.tools.serve import Target, client_of
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_cli.clients.tools.workspace.read_only import NEEDS_APPROVAL
from agentkernel_cli.clients.tools.workspace.search import Search
from agentkernel_cli.clients.tools.workspace.shell import MAX_SECONDS, Shell
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Session, Tool, ToolCall, ToolResult

# The tools have their own timeouts. This timeout only applies if the workspace process is gone.
_TIMEOUT_MS = (MAX_SECONDS + 60) * 1000


async def serve_workspace(
    target: Target, folder: Folder, *, sandbox: bool, after_change: Callable[[], Awaitable[None]] | None = None
) -> None:
    """`after_change` is awaited after each tool that may have changed a file, before the model gets the result."""
    files, search = Files(folder), Search(folder)
    shell = Shell(folder, client_of(target), sandbox=sandbox)
    await shell.check()
    overview = f"{folder.root}. Its first two levels, when it was opened:\n{await asyncio.to_thread(search.overview)}"
    glob = Tool.from_function(search.glob, idempotent=True)
    if isinstance(target, Session):
        await replace_seed(target, "world_state", WORKSPACE_OPENING, overview)
    else:
        if any(tool["name"] == "glob" and tool["executors"] for tool in (await target.tool_list())["tools"]):
            to_stderr(
                "Another workspace serves all sessions, so a call may go to either; use --session for a second folder."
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
        tool.handler = returning_errors(tool.handler, None if tool.options.get("idempotent") else after_change)
        await target.register(tool)


def returning_errors(
    handler: Callable[[ToolCall], Any], afterwards: Callable[[], Awaitable[None]] | None = None
) -> Callable[[ToolCall], Awaitable[Any]]:
    """Wraps a handler so that a refusal or a file error is returned to the model and not logged as a failure."""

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
