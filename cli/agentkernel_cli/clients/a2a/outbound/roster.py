"""The agents that `a2a connect` knows at this moment, and the tool name of each."""

import asyncio
import contextlib
import re
from collections.abc import Sequence

from agentkernel_cli.clients.a2a.outbound.discovery import (
    DiscoveredAgent,
    Found,
    Source,
    follow,
    read_agent,
    retry_pauses,
    sleep,
)
from agentkernel_cli.clients.a2a.outbound.targets import Target
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import KernelError

_MAX_NAME = 200


class Roster:
    def __init__(self, targets: Sequence[Target], sources: Sequence[Source]) -> None:
        self.changed = asyncio.Event()
        self._targets, self._sources = targets, sources
        self._given: dict[str, DiscoveredAgent] = {}
        self._failures: dict[int, str] = {}
        self._tried: set[int] = set()
        self._found: dict[Source, Found] = {}
        self._owners: dict[str, tuple[Source, str]] = {}
        names = [target.name for target in targets if target.name]
        self._reserved = set(names)
        if repeated := [name for name in names if names.count(name) > 1]:
            raise usage_error(_same_name(repeated[0]))

    @property
    def has_tried_all(self) -> bool:
        """Whether the first attempt has ended for each agent that was given by URL."""
        return len(self._tried) == len(self._targets)

    async def ready(self) -> None:
        """Waits until there is something to serve or to discover. Raises if no agent can be read."""
        while not (self._sources or self._given):
            if self.has_tried_all:
                raise usage_error("\nagentkernel: ".join(text for _, text in sorted(self._failures.items())))
            await self.changed.wait()
            self.changed.clear()

    def start(self, group: asyncio.TaskGroup) -> None:
        for index, target in enumerate(self._targets):
            group.create_task(self._read(index, target))
        for source in self._sources:
            group.create_task(self._follow(source))

    async def _read(self, index: int, target: Target) -> None:
        async with target.http() as http:
            for pause in retry_pauses():
                try:
                    agent = await read_agent(http, target)
                except KernelError as error:
                    self._failures[index] = error.message
                else:
                    name = target.name or _tool_name(agent.name)
                    if target.name or not (name in self._given or name in self._reserved):
                        self._given[name] = agent
                        self._failures.pop(index, None)
                        return
                    if index not in self._tried:
                        raise usage_error(_same_name(name))
                    # The other agents are in use by now, so this must not end the command.
                    self._failures[index] = _same_name(name)
                finally:
                    self._tried.add(index)
                    self.changed.set()
                await sleep(pause)

    async def _follow(self, source: Source) -> None:
        async with contextlib.aclosing(follow(source)) as results:
            async for found in results:
                self._found[source] = found
                self.changed.set()

    def assign(self) -> tuple[dict[str, list[DiscoveredAgent]], list[str]]:
        """Returns the replicas of each tool, and the current problems."""
        tools = {name: [agent] for name, agent in self._given.items()}
        problems = [f"{text} Trying again." for text in self._failures.values()]
        groups: dict[tuple[Source, str], list[DiscoveredAgent]] = {}
        for source, found in self._found.items():
            problems += found.problems
            for agent in found.agents:
                groups.setdefault((source, agent.name), []).append(agent)
        # A discovered agent keeps its tool name for as long as it exists, so that a newcomer cannot take its calls.
        self._owners = {name: owner for name, owner in self._owners.items() if owner in groups}
        for owner, replicas in groups.items():
            source, card_name = owner
            name = _tool_name(f"{source.name} {card_name}")
            if name in self._given or name in self._reserved or self._owners.setdefault(name, owner) != owner:
                problems.append(
                    f"An agent in {source} is left out, because another agent is the tool {name}; "
                    f"rename one, or use --discover NAME={source}."
                )
            else:
                tools[name] = replicas
        return tools, problems


def _tool_name(card_name: str) -> str:
    # The prefix stops a card from taking the name, and so the calls, of one of the application's own tools.
    return "ask_" + ("_".join(re.findall(r"\w+", card_name.lower()))[:_MAX_NAME] or "agent")


def _same_name(name: str) -> str:
    return f"Two agents would be the tool {name}; name each, as NAME=URL."
