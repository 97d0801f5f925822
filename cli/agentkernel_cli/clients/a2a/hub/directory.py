"""The agents that each tenant may call: those that were added, local, on the command line, or discovered."""

import asyncio
import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import httpx
from a2a.client import Client as AgentClient
from a2a.types import AgentCard

from agentkernel_cli.clients.a2a.hub.calls import card_of, connected, describe, with_hub_hint
from agentkernel_cli.clients.a2a.hub.changes import Changes
from agentkernel_cli.clients.a2a.hub.discovered import Discovered
from agentkernel_cli.clients.a2a.hub.store import Store
from agentkernel_cli.clients.a2a.inbound.published import Published, url_of
from agentkernel_cli.clients.a2a.outbound import discovery
from agentkernel_cli.clients.a2a.outbound.remote_task import could_not_connect
from agentkernel_cli.clients.a2a.outbound.replicas import in_order
from agentkernel_cli.clients.a2a.outbound.targets import CHECK_RUNNING, Target
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import Client, KernelError

_LOCAL = "local:"
_MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION_LENGTH = 300


@dataclass
class Agent:
    id: str
    """Stays the same across restarts, and never comes to mean another URL, or another DNS name or card name."""
    name: str
    """What the user types after `@`."""
    source: Literal["local", "added", "command line", "discovered"]
    target: Target
    description: str = ""
    is_checked: bool = False
    problem: str = ""
    replicas: tuple[str, ...] = ()
    """The URLs of a discovered agent."""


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
        self._discovered: defaultdict[str, Discovered] = defaultdict(Discovered)
        self._discovered_names: dict[str, str] = {}
        self._watchers: dict[object, asyncio.Task[None]] = {}
        for tenant, name, url, token in store.agents():
            self._keep(tenant, "added", with_hub_hint(Target(httpx.URL(url), name, token, url_hint=CHECK_RUNNING)))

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
        return sorted({each for found in self._discovered[tenant].results.values() for each in found.problems})

    async def targets(self, tenant: str, agent_id: str, kernel_token: str, replica: str = "") -> list[Target]:
        """In the order to try them, with `replica` first if it exists. Only a local agent gets the kernel's token."""
        if agent_id.startswith(_LOCAL):
            return [replace(self._local(agent_id.removeprefix(_LOCAL)).target, token=kernel_token)]
        if agent := self._outside.get(tenant, {}).get(agent_id):
            return [agent.target]
        while replica and self._discovered[tenant].may_yet_find(agent_id, replica):
            await self._changes.wait()
        if replicas := self._discovered[tenant].replicas().get(agent_id):
            return [each.target for each in in_order(replicas, replica)]
        raise usage_error("This agent is not in the hub's list now, so the hub does not call it.")

    @contextlib.asynccontextmanager
    async def connected(
        self, tenant: str, agent_id: str, target: Target
    ) -> AsyncIterator[tuple[AgentClient, AgentCard]]:
        """Connects to one of `targets`, and updates the agent's status."""
        has_card = False
        try:
            async with connected(target) as (client, card):
                has_card = True
                self._note_call(tenant, agent_id, target, card)
                yield client, card
        except Exception as error:
            if not has_card or could_not_connect(error):
                self._note_call(tenant, agent_id, target, describe(error))
            raise

    async def card(self, tenant: str, agent_id: str, kernel_token: str) -> AgentCard:
        *others, last = await self.targets(tenant, agent_id, kernel_token)
        for target in others:
            with contextlib.suppress(KernelError):
                async with self.connected(tenant, agent_id, target) as (_, card):
                    return card
        async with self.connected(tenant, agent_id, last) as (_, card):
            return card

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
                    self._discovered[tenant].results[source] = found
                    self._changes.note()

        self._watchers[object()] = asyncio.create_task(follow())

    def _local(self, name: str, description: str = "") -> Agent:
        url = httpx.URL(url_of(self._hub_url, name))
        # Marked as discovered, so that a proxy variable cannot divert the kernel's token.
        target = Target(
            url, name, "", "sign in to the hub with a valid token", is_discovered=True, url_hint=CHECK_RUNNING
        )
        return Agent(_LOCAL + name, mention_for(name), "local", target, description, is_checked=True)

    def _found(self, tenant: str) -> list[Agent]:
        discovered, names = self._discovered[tenant], self._discovered_names
        # An agent keeps its name while it is listed, so that `@name` does not move when another agent goes.
        if found := discovered.replicas():
            for agent_id in names.keys() - found.keys():
                del names[agent_id]
        agents = []
        for agent_id, replicas in found.items():
            first = replicas[0]
            names[agent_id] = names.get(agent_id) or _unused(mention_for(first.name), names.values())
            agent = Agent(
                agent_id, names[agent_id], "discovered", first.target, first.card.description, is_checked=True
            )
            agent.problem, agent.replicas = discovered.problem_of(replicas), tuple(each.url for each in replicas)
            agents.append(agent)
        return agents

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
                self._note(agent, describe(error))
            await asyncio.sleep(next(pauses) if agent.problem else discovery.MAX_SECONDS)

    def _note_call(self, tenant: str, agent_id: str, target: Target, outcome: AgentCard | str) -> None:
        if agent := self._outside.get(tenant, {}).get(agent_id):
            self._note(agent, outcome)
        elif self._discovered[tenant].note_call(str(target.url), outcome if isinstance(outcome, str) else ""):
            self._changes.note()

    def _note(self, agent: Agent, outcome: AgentCard | str) -> None:
        """`outcome` is the agent's card, or its problem."""
        before, agent.is_checked = replace(agent), True
        if isinstance(outcome, str):
            agent.problem = outcome
        else:
            agent.name = agent.target.name or mention_for(outcome.name)
            agent.description, agent.problem = outcome.description, ""
            agent.target = replace(agent.target, url_hint=CHECK_RUNNING)
        if agent != before:
            self._changes.note()
