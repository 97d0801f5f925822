"""`agentkernel agents`."""

import asyncio
import difflib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from cyclopts import App

from agentkernel_cli.clients.agents import toml_file
from agentkernel_cli.clients.agents.checks import all_agents, dry_runs
from agentkernel_cli.clients.agents.reference import AgentReference
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client, usage_error
from agentkernel_cli.clients.notes import mute_repeated_logs
from agentkernel_cli.terminal import AsJson, encodable, print_table, printable, readable, to_stderr
from agentkernel_client import KernelError
from agentkernel_client.types import Agent, AgentStored, AgentSummary

app = App(name="agents", help="Keep agent definitions in a TOML file.")


@app.command
def apply(file: Path, /, *, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Store a new version of each agent that the file has changed. If any agent is refused, none is stored.

    Parameters
    ----------
    file
        A TOML file with a table for each agent. Agents that are not in the file are left as they are.
    """
    # The kernel gives the same warnings for the dry run.
    mute_repeated_logs()
    run_client(_apply(connection, file))


@app.command
def diff(file: Path, /, *, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Show what `apply` would change. Exits 0 if nothing, 1 if something, and 2 after an error.

    Parameters
    ----------
    file
        A TOML file with a table for each agent.
    """
    try:
        lines = asyncio.run(_diff(connection, file))
    except KernelError as error:
        to_stderr(str(error))
        sys.exit(2)
    for line in lines:
        print(encodable(readable(line)))
    sys.exit(1 if lines else 0)


@app.command(name="list")
def list_agents(*, as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT) -> None:
    """List the newest version of each agent.

    Parameters
    ----------
    as_json
        Print a JSON array.
    """
    agents = run_client(_list(connection))
    if as_json:
        print(json.dumps(agents))
    elif agents:
        rows = [(each["name"], each["version"], each["created_at"], each["description"][:80]) for each in agents]
        print_table(["NAME", "VERSION", "STORED", "DESCRIPTION"], rows)
    else:
        print("There are no agents; define some with `agentkernel agents apply FILE`.", file=sys.stderr)


@app.command
def show(*agents: str, as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Print definitions as TOML that `apply` takes.

    Parameters
    ----------
    agents
        Each is NAME or NAME@VERSION. Default: the newest version of every agent.
    as_json
        Print a JSON array.
    """
    text = run_client(_show(connection, agents, as_json))
    # TOML is UTF-8, whatever the terminal's encoding is.
    sys.stdout.buffer.write((readable(text) if sys.stdout.isatty() else text).encode())


@app.command
def restore(agent: str, /, *, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Store an earlier version of an agent as its newest.

    Parameters
    ----------
    agent
        NAME@VERSION.
    """
    run_client(_restore(connection, agent))


async def _restore(connection: Connection, text: str) -> None:
    if (reference := AgentReference.parse(text)).version is None:
        raise usage_error(f"{text!r} names no version; write NAME@VERSION.")
    async with connection.open() as kernel:
        definition = toml_file.definition_of(await reference.get(kernel))
        _print_stored(await kernel.agent_put(name=reference.name, from_version=reference.version, **definition))


def _print_stored(stored: AgentStored) -> None:
    print(printable(f"{stored['name']}@{stored['version']} {'created' if stored['created'] else 'unchanged'}"))


async def _apply(connection: Connection, file: Path) -> None:
    agents = toml_file.load(file)
    async with connection.open() as kernel:
        await dry_runs(kernel, file, agents)
        for name, definition in agents.items():
            _print_stored(await kernel.agent_put(name=name, **definition))


async def _diff(connection: Connection, file: Path) -> list[str]:
    agents = toml_file.load(file)
    lines: list[str] = []
    async with connection.open() as kernel:
        for result in await dry_runs(kernel, file, agents):
            if result["created"]:
                name, version = result["name"], result["version"]
                lines += _changes(await kernel.agent_get(name=name, version=version) if version else None, result, file)
    return lines


def _changes(stored: Agent | None, result: AgentStored, file: Path) -> Iterator[str]:
    name = result["name"]
    before = toml_file.dumps({name: toml_file.definition_of(stored)}) if stored else ""
    after = toml_file.dumps({name: toml_file.definition_of(result["definition"] or {})})
    label = f"{name}@{result['version']}" if stored else f"{name} (not defined)"
    if before == after:
        yield f"{label} was stored with other grants than this token's."
    yield from difflib.unified_diff(before.split("\n")[:-1], after.split("\n")[:-1], label, str(file), lineterm="")


async def _list(connection: Connection) -> list[AgentSummary]:
    async with connection.open() as kernel:
        return await all_agents(kernel)


async def _show(connection: Connection, names: tuple[str, ...], as_json: bool) -> str:
    references = [AgentReference.parse(name) for name in names]
    async with connection.open() as kernel:
        references = references or [AgentReference(each["name"]) for each in await all_agents(kernel)]
        agents = [await reference.get(kernel) for reference in references]
    if as_json:
        return f"{json.dumps(agents)}\n"
    return "\n".join(
        f"# Version {agent['version']}, stored {agent['created_at']}\n"
        + toml_file.dumps({agent["name"]: toml_file.definition_of(agent)})
        for agent in agents
    )
