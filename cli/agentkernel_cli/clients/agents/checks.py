"""Has the kernel check a file's definitions, and finds the key that it refuses."""

from pathlib import Path
from typing import Any

from agentkernel_cli.clients.agents.toml_file import Definition, key_path
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Client, KernelError
from agentkernel_client.types import AgentStored, AgentSummary

_REFUSALS = ("invalid_request", "not_found", "forbidden", "limit_exceeded")


async def dry_runs(kernel: Client, path: Path, agents: dict[str, Definition]) -> list[AgentStored]:
    """Returns what storing each agent would do. Raises if the kernel would refuse any agent."""
    results = []
    for name, definition in agents.items():
        try:
            results.append(await kernel.agent_put(name=name, dry_run=True, **definition))
        except KernelError as error:
            # A token that may not store agents is refused whatever the file has.
            if error.code not in _REFUSALS or kernel.hello["role"] == "observer":
                raise
            keys = await _refused_keys(kernel, name, definition, error)
            raise KernelError(error.code, f"{path}: {key_path('agents', name, *keys)}: {error}") from error
    await _warn_of_unknown_handoffs(kernel, agents)
    return results


async def _refused_keys(kernel: Client, name: str, definition: Definition, refusal: KernelError) -> list[str]:
    """Returns the path of the first key without which the refusal changes, since not every message names its key."""

    async def has_same_problem(fields: Definition) -> bool:
        try:
            await kernel.agent_put(name=name, dry_run=True, **fields)
        except KernelError as error:
            # The advice after the semicolon can depend on the other keys.
            return error.message.partition(";")[0] == refusal.message.partition(";")[0]
        return False

    for field, value in definition.items():
        if not await has_same_problem(_without(definition, field)):
            for key in value if isinstance(value, dict) else ():
                if not await has_same_problem(definition | {field: _without(value, key)}):
                    return [field, key]
            return [field]
    return []


def _without(table: dict[str, Any], key: str) -> dict[str, Any]:
    return {other: value for other, value in table.items() if other != key}


async def _warn_of_unknown_handoffs(kernel: Client, agents: dict[str, Definition]) -> None:
    """Not an error, because another file may define the agent next."""
    known = {*agents, *(agent["name"] for agent in await all_agents(kernel))}
    for name, definition in agents.items():
        for target in definition.get("handoffs", ()):
            if target not in known:
                key = key_path("agents", name, "handoffs")
                to_stderr(f"{key} names {target!r}, which is not defined; a hand-off to it fails until it is.")


async def all_agents(kernel: Client) -> list[AgentSummary]:
    page = await kernel.agent_list()
    agents = page["agents"]
    while page["has_more"]:
        page = await kernel.agent_list(cursor=page["next_cursor"])
        agents += page["agents"]
    return agents
