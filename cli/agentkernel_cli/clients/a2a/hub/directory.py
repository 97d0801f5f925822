"""The agents that each tenant may call: those that were added, local, on the command line, or discovered."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import httpx
from a2a.types import AgentCard

from agentkernel_cli.clients.a2a.hub.calls import card_of, describe, with_hub_hint
from agentkernel_cli.clients.a2a.hub.changes import Changes
from agentkernel_cli.clients.a2a.hub.store import Store
from agentkernel_cli.clients.a2a.inbound.published import Published, url_of
from agentkernel_cli.clients.a2a.outbound import discovery
from agentkernel_cli.clients.a2a.outbound.targets import Target
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import Client

_LOCAL = "local:"
_MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION_LENGTH = 300


@dataclass
class Agent:
    id: str
    """Stays the same across restarts, and never comes to mean another URL."""
    name: str
    """What the user types after `@`."""
    source: Literal["local", "added", "command line", "discovered"]
    target: Target
    description: str = ""
    is_checked: bool = False
    problem: str = ""


def mention_for(text: str) -> str:
    return "-".join(re.findall(r"[\w-]+", text.lower()))[:_MAX_NAME_LENGTH] or "agent"


def _unused(name: str, taken: Iterable[str]) -> str:
    used = {each.lower() for each in taken}
    choices = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in choices if each.lower() not in used)


class Directory:
    def __init__(self, store: Store, changes: Changes, hub_url: str) -> None:
        self._store, self._changes, self._hub_url = store, changes, hub_url
        self._outside: dict[str, dict[str, Agent]] = {}
        self._discovered: dict[str, dict[discovery.Source, discovery.Found]] = {}
        self._discovered_names: dict[str, str] = {}
        self._watchers: dict[object, asyncio.Task[None]] = {}
        for tenant, name, url, token in store.agents():
            self._keep(tenant, "added", with_hub_hint(Target(httpx.URL(url), name, token)))

    async def close(self) -> None:
        for watcher in self._watchers.values():
            watcher.cancel()
        await asyncio.gather(*self._watchers.values(), return_exceptions=True)

    async def agents(self, kernel: Client) -> list[Agent]:
        """Each has a unique name. A name that the operator chose wins, and a name that a card claims comes last."""
        tenant = kernel.hello["tenant"]
        outside = list(self._outside.get(tenant, {}).values())
        definitions = await Published(all_agents=True).agents(kernel)
        local = [self._local(each["name"], each["description"]) for each in definitions]
        chosen = [each for each in outside if each.target.name]
        claimed = [each for each in outside if not each.target.name]
        named: dict[str, Agent] = {}
        for agent in [*chosen, *local, *claimed, *self._found(tenant)]:
            name = _unused(agent.name, named) if agent.name.lower() in named else agent.name
            named[name.lower()] = replace(agent, name=name, description=agent.description[:_MAX_DESCRIPTION_LENGTH])
        return [named[name] for name in sorted(named)]

    def problems(self, tenant: str) -> list[str]:
        return sorted({each for found in self._discovered.get(tenant, {}).values() for each in found.problems})

    def target(self, tenant: str, agent_id: str, kernel_token: str) -> Target:
        """Only a local agent gets the kernel's token."""
        if agent_id.startswith(_LOCAL):
            return replace(self._local(agent_id.removeprefix(_LOCAL)).target, token=kernel_token)
        for agent in [*self._outside.get(tenant, {}).values(), *self._found(tenant)]:
            if agent.id == agent_id:
                return agent.target
        raise usage_error("This agent is not in the hub's list now, so the hub does not call it.")

    def add(self, tenant: str, target: Target, card: AgentCard, listed: list[Agent]) -> Agent:
        """Adding the same name and URL again replaces the token."""
        same = [each for each in listed if each.source == "added" and each.target.url == target.url]
        others = [each.name for each in listed if each not in same or target.name not in ("", each.name)]
        name = target.name or (same[0].name if same else _unused(mention_for(card.name), others))
        if _unused(name, others) != name:
            raise usage_error(f"There is already an agent @{name}; choose another name.")
        self._store.put_agent(tenant, name, str(target.url), target.token)
        agent = self._keep(tenant, "added", replace(target, name=name))
        self._note(agent, card)
        return agent

    def remove(self, tenant: str, agent_id: str) -> None:
        agent = self._outside.get(tenant, {}).get(agent_id)
        if agent is None or agent.source != "added":
            raise usage_error("Only an agent that was added in this page can be removed here.")
        self._store.delete_agent(tenant, agent.name)
        del self._outside[tenant][agent_id]
        self._watchers.pop((tenant, agent_id)).cancel()
        self._changes.note()

    def add_from_command_line(self, tenant: str, target: Target) -> None:
        for other in self._outside.get(tenant, {}).values():
            if target.name and other.target.name.lower() == target.name.lower() and other.target.url != target.url:
                raise usage_error(f"There is already an agent @{other.name}, at {other.target.url}; use another name.")
        self._keep(tenant, "command line", target)

    def discover(self, tenant: str, source: discovery.Source) -> None:
        async def follow() -> None:
            async with contextlib.aclosing(discovery.follow(source)) as results:
                async for found in results:
                    self._discovered.setdefault(tenant, {})[source] = found
                    self._changes.note()

        self._watchers[object()] = asyncio.create_task(follow())

    def _local(self, name: str, description: str = "") -> Agent:
        url = httpx.URL(url_of(self._hub_url, name))
        # Marked as discovered, so that a proxy variable cannot divert the kernel's token.
        target = Target(url, name, "", "sign in to the hub with a valid token", is_discovered=True)
        return Agent(_LOCAL + name, mention_for(name), "local", target, description, is_checked=True)

    def _found(self, tenant: str) -> list[Agent]:
        found = {each.url: each for result in self._discovered.get(tenant, {}).values() for each in result.agents}
        # A replica keeps its name while it is listed, so that `@name` does not move when another replica goes.
        names = self._discovered_names
        if found:
            for url in names.keys() - found.keys():
                del names[url]
        for url, each in found.items():
            names[url] = names.get(url) or _unused(mention_for(each.name), names.values())
        return [
            Agent(f"discovered:{url}", names[url], "discovered", each.target, each.card.description, is_checked=True)
            for url, each in found.items()
        ]

    def _keep(self, tenant: str, source: Literal["added", "command line"], target: Target) -> Agent:
        name = target.name or mention_for(f"{target.url.host} {target.url.port or ''}")
        agent = Agent(f"url:{target.name}={target.url}", name, source, target)
        self._outside.setdefault(tenant, {})[agent.id] = agent
        if earlier := self._watchers.get((tenant, agent.id)):
            earlier.cancel()
        self._watchers[tenant, agent.id] = asyncio.create_task(self._watch(agent))
        return agent

    async def _watch(self, agent: Agent) -> None:
        pauses = discovery.retry_pauses()
        while True:
            try:
                self._note(agent, await card_of(agent.target))
                pauses = discovery.retry_pauses()
            except Exception as error:
                agent.is_checked, agent.problem = True, describe(error)
                self._changes.note()
            await asyncio.sleep(next(pauses) if agent.problem else discovery.MAX_SECONDS)

    def _note(self, agent: Agent, card: AgentCard) -> None:
        agent.name = agent.target.name or mention_for(card.name)
        agent.description, agent.is_checked, agent.problem = card.description, True, ""
        self._changes.note()
