"""`agentkernel run`."""

import dataclasses
import json
import sys
from typing import Any

from agentkernel_cli.clients.agents.reference import checked_agent, warn_of_own_settings
from agentkernel_cli.clients.answer import CUT_SHORT, print_answer
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.notes import mute_logged_warnings, refusal_note
from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.options import NO_TOOLS, ToolOptions, session_tools
from agentkernel_cli.clients.tools.serve import interrupt_on_stop_signals
from agentkernel_cli.terminal import AsJson, to_stderr
from agentkernel_client import KernelError, Result


def run(
    prompt: str = "",
    /,
    *,
    session: str | None = None,
    agent: str | None = None,
    as_json: AsJson = False,
    tool_options: ToolOptions = NO_TOOLS,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Send one message to a running kernel, and stream the answer.

    Exits 0 only if the run completes and the model does not refuse. Ctrl-C cancels the run.

    Parameters
    ----------
    prompt
        The message. Piped input is appended to it, or is the whole message if you give none.
    session
        The id of the session to continue. Default: a new session.
    agent
        The agent that answers, as NAME or NAME@VERSION. Default: the session's agent, if it has one.
    as_json
        Print only the result, or the failure, as one JSON object.
    """
    message = "\n\n".join(part for part in (prompt, _piped_input()) if part.strip())
    if not message:
        print('agentkernel: There is no message; give one, as in agentkernel run "Hello", or pipe it.', file=sys.stderr)
        sys.exit(2)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    interrupt_on_stop_signals()
    # The SDK would log a run's warnings in the middle of the answer's line. They are printed from their events instead.
    mute_logged_warnings()
    result = run_client(_converse(connection, session, agent, tool_options, message, as_json))
    if result.status != "completed":
        sys.exit("agentkernel: Another client cancelled the run.")
    if result.refusal:
        to_stderr(refusal_note(result.refusal))
        sys.exit(1)
    if result.stop_reason == "max_tokens":
        to_stderr(CUT_SHORT)


def _piped_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    try:
        return decode_text(sys.stdin.buffer.read())
    except NotText:
        sys.exit("agentkernel: The piped input is not text in a supported encoding; convert it to UTF-8.")


async def _converse(
    connection: Connection,
    session_id: str | None,
    agent_flag: str | None,
    tool_options: ToolOptions,
    message: str,
    as_json: bool,
) -> Result[Any]:
    try:
        async with connection.open() as kernel:
            agent = await checked_agent(kernel, agent_flag)
            session = agent.session(kernel, session_id) if agent else kernel.session(session_id)
            await warn_of_own_settings(session, to_stderr)
            if session_id and tool_options != NO_TOOLS and (await session.state())["active_run"]:
                # Registering tools now would change the tools and the prompt of the active run.
                raise KernelError(
                    "session_busy", "The session has an unfinished run; wait for it, or cancel it.", {"retryable": True}
                )
            async with session_tools(session, tool_options, to_stderr):
                result = await print_answer(session.stream(message), quiet=as_json)
    except KernelError as error:
        if as_json:
            failure = {"status": "failed", "code": error.code, "error": error.message, "retryable": error.retryable}
            print(json.dumps(failure | {"run_id": error.run_id}), flush=True)
        raise
    if as_json:
        print(json.dumps(dataclasses.asdict(result)), flush=True)
    return result
