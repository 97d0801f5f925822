"""`agentkernel chat`."""

import asyncio
import shlex
import signal
import sys

from agentkernel_cli.clients.agents.reference import checked_agent
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.tools.options import NO_TOOLS, ToolOptions
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_cli.terminal import to_stderr


def chat(
    *,
    session: str | None = None,
    agent: str | None = None,
    tool_options: ToolOptions = NO_TOOLS,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Chat with a running kernel in the terminal.

    Parameters
    ----------
    session
        The id of the session to continue. Default: a new session.
    agent
        The agent that answers, as NAME or NAME@VERSION. Default: the session's agent, if it has one.
    """
    if not has_extra("tui"):
        sys.exit(f"agentkernel: {needs_extra('chat', 'tui')}.")
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        sys.exit("agentkernel: chat needs a terminal; in a script or a pipe, use `agentkernel run`.")
    sys.exit(run_client(_chat(connection, session, agent, tool_options)))


async def _chat(
    connection: Connection, session_id: str | None, agent_flag: str | None, tool_options: ToolOptions
) -> int | None:
    from agentkernel_cli.clients.chat.app import Chat

    async with connection.open() as kernel:
        agent = await checked_agent(kernel, agent_flag)
        app = Chat(agent.session(kernel, session_id) if agent else kernel.session(session_id), tool_options, agent)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()
    controller = app.controller
    if app.failure is not None:
        raise app.failure
    for text in controller.unsent:
        to_stderr(f"The kernel did not confirm this message: {text}")
    if controller.has_history:
        going = "The run continues in the kernel. " if controller.activity else ""
        to_stderr(f"{going}To come back, add --session {shlex.quote(controller.session.id)}")
    return app.return_code
