"""`agentkernel watch`."""

import asyncio
import contextlib
import math
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agentkernel_cli.clients.agents.reference import AgentReference, warn_of_own_settings
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client, usage_error
from agentkernel_cli.clients.notes import mute_logged_warnings
from agentkernel_cli.clients.tools.options import NO_TOOLS, ToolOptions, session_tools
from agentkernel_cli.clients.tools.serve import interrupt_on_stop_signals
from agentkernel_cli.clients.tools.workspace.folder import Folder
from agentkernel_cli.clients.watch.message import MAX_INSTRUCTION
from agentkernel_cli.clients.watch.timing import Timing
from agentkernel_cli.clients.watch.tracker import Tracker
from agentkernel_cli.clients.watch.tree import Tree, fingerprint
from agentkernel_cli.clients.watch.watcher import Watcher
from agentkernel_cli.terminal import exact, to_stderr
from agentkernel_client import Session
from agentkernel_client.types import Agent

_MAX_RUNS_PER_HOUR = 1000
_PAUSE_AT = 75


def watch(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    agent: str,
    message: str = "",
    session: str | None = None,
    max_runs_per_hour: int = 12,
    debounce: float = 2,
    tool_options: ToolOptions = NO_TOOLS,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Send an agent the paths of the files that change in a folder, and print its answers, until stopped.

    Files that git ignores, and the agent's own writes through --workspace, do not wake it.

    Parameters
    ----------
    folder
        The folder to watch, with its subfolders.
    agent
        The agent to wake, as NAME or NAME@VERSION.
    message
        Text to put before each list of changes.
    session
        The id of the session. Default: one session for this folder and agent, the same at every start.
    max_runs_per_hour
        The most runs in any 60 minutes. Further changes are sent later, in one message.
    debounce
        Seconds without a change that end a burst.
    """

    async def start() -> None:
        timing = Timing(debounce, max_runs_per_hour)
        _check(timing, message)
        reference, watched = AgentReference.parse(agent), Folder(folder, tool_options.mcp)
        base = Folder(tool_options.workspace).root if tool_options.workspace else watched.root
        async with connection.open(retry_for=math.inf) as kernel:
            definition = await reference.get(kernel)
            tracker = await asyncio.to_thread(Tracker, Tree(watched))
            handle = reference.session(
                kernel, _default_session(watched.root, reference) if session is None else session
            )
            await warn_of_own_settings(handle, to_stderr)
            async with session_tools(handle, tool_options, to_stderr, tracker):
                await _summarize_when_full(handle, definition)
                watcher = Watcher(handle, tracker, timing, message, base)
                await watcher.load()
                to_stderr(f"Watching {exact(str(watched.root))} in the session {handle.id!r}.")
                await watcher.run()

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    interrupt_on_stop_signals()
    mute_logged_warnings()
    with contextlib.suppress(KeyboardInterrupt):
        run_client(start())


def _check(timing: Timing, message: str) -> None:
    if not 1 <= timing.max_runs_per_hour <= _MAX_RUNS_PER_HOUR:
        raise usage_error(f"--max-runs-per-hour is {timing.max_runs_per_hour}; give 1 to {_MAX_RUNS_PER_HOUR}.")
    if not 0 <= timing.debounce <= 3600:
        raise usage_error(f"--debounce is {timing.debounce:g}; give 0 to 3600 seconds.")
    if len(message) > MAX_INSTRUCTION:
        raise usage_error(f"--message has over {MAX_INSTRUCTION} characters; move some to the agent's system prompt.")


def _default_session(root: Path, agent: AgentReference) -> str:
    """Includes the host, since the same path on another machine is another folder."""
    identity = "\0".join([socket.gethostname(), str(root), agent.name])
    return f"watch-{fingerprint(os.fsencode(identity))[:16]}"


async def _summarize_when_full(session: Session, agent: Agent) -> None:
    """Nobody is there to make room in the context. The session's or the agent's own threshold is kept."""
    settings = (await session.info())["settings"]["context"]
    own = {name: each["value"] for name, each in settings.items() if each["source"] == "session"}
    context = (agent.get("context") or {}) | own
    if context.get("on_pause") != "summarize" or not context.get("pause_at"):
        await session.context_configure(on_pause="summarize", pause_at=context.get("pause_at") or _PAUSE_AT)
