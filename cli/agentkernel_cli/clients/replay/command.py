"""`agentkernel replay`."""

import asyncio
import json
import sys

from agentkernel_cli.clients.agents.reference import AgentReference
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, usage_error
from agentkernel_cli.clients.notes import mute_logged_warnings
from agentkernel_cli.clients.replay import report
from agentkernel_cli.clients.replay.player import Outcome, replay_turn
from agentkernel_cli.clients.replay.record import Record, read_record
from agentkernel_cli.clients.replay.scratch import Scratch
from agentkernel_cli.clients.replay.turns import Turn
from agentkernel_cli.clients.tools.serve import interrupt_on_stop_signals
from agentkernel_cli.terminal import AsJson, to_stderr
from agentkernel_client import KernelError
from agentkernel_client.types import Agent

_EXIT_CODES = {"same": 0, "different": 1, "failed": 2}


def replay(
    session: str,
    /,
    *,
    agent: str | None = None,
    model: str | None = None,
    as_json: AsJson = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Play a recorded session's turns against another prompt or model, and compare the calls and the answers.

    No tool runs: each call is answered from the record. Exits 0 if the calls are the same, 1 if they differ, and 2
    after an error.

    Parameters
    ----------
    session
        The id of the recorded session, which is not changed.
    agent
        The agent to use, as NAME or NAME@VERSION. Default: the prompt, tools and provider that each turn had.
    model
        Another model of the same provider.
    as_json
        Print only the comparison, or the failure, as one JSON object.
    """
    interrupt_on_stop_signals()
    mute_logged_warnings()
    try:
        status = asyncio.run(_replay(connection, session, agent, model, as_json))
    except KernelError as error:
        if as_json:
            print(json.dumps({"status": "failed", "code": error.code, "error": error.message}))
        to_stderr(error.message)
        status = "failed"
    sys.exit(_EXIT_CODES[status])


async def _replay(connection: Connection, session_id: str, choice: str | None, model: str | None, as_json: bool) -> str:
    for flag, value in (("--agent", choice), ("--model", model)):
        if value is not None and not value.strip():
            raise usage_error(f"{flag} is empty; give a name, or leave the flag out.")
    outcomes: list[Outcome] = []
    async with connection.open() as kernel, Scratch(kernel) as scratch:
        agent = await AgentReference.parse(choice).get(kernel) if choice else None
        record = await read_record(kernel.session(session_id))
        for turn in record.turns:
            applies = agent and _replaces(agent, record, turn)
            outcomes.append(await replay_turn(scratch, record, turn, agent if applies else None, model))
            if not as_json:
                report.print_turn(len(outcomes), outcomes[-1])
    if as_json:
        print(json.dumps(report.as_object(record, outcomes)), flush=True)
    else:
        report.print_summary(record, outcomes)
    return report.status_of(outcomes)


def _replaces(agent: Agent, record: Record, turn: Turn) -> bool:
    """In a session with hand-offs, an agent replaces only the agent of its own name, or else the first agent."""
    if not any(each.replies[-1].hands_off for each in record.turns):
        return True
    names = [record.agent_of(each) for each in record.turns]
    return record.agent_of(turn) == (agent["name"] if agent["name"] in names else names[0])
