"""Follows the agents behind a DNS SRV name.

Each SRV target, each of its addresses and each card there has its own task, so a slow one delays no other.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

import dns.name
import httpx
from a2a.types import AgentCard

from agentkernel_cli.clients.a2a.outbound.sources import DnsFailure, Source, parse_source
from agentkernel_cli.clients.a2a.outbound.targets import Target, client_for, read_card, read_document
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import KernelError

__all__ = [
    "MAX_SECONDS",
    "DiscoveredAgent",
    "Found",
    "Source",
    "follow",
    "parse_source",
    "read_agent",
    "retry_pauses",
    "sleep",
]

MIN_SECONDS = 1.0
MAX_SECONDS = 30.0
"""The bounds of every pause. A card that was read is read again after the longest pause."""
_MAX_ENTRIES = 100
Key = TypeVar("Key")


@dataclass(frozen=True)
class DiscoveredAgent:
    url: str
    """From `follow`, it has the replica's IP address."""
    name: str
    """From the card, so it is untrusted text."""
    card: AgentCard = field(repr=False, hash=False)
    target: Target
    """Call the agent with `target.http()` and `client_for`, which apply the token and the certificate's name."""
    priority: int = 0
    weight: int = 0


@dataclass(frozen=True)
class Found:
    agents: tuple[DiscoveredAgent, ...]
    problems: tuple[str, ...]
    """A message stays here, unchanged, for as long as its problem lasts."""
    is_complete: bool
    """False while a record, an address or a card is being read for the first time."""


async def follow(source: Source) -> AsyncGenerator[Found, None]:
    """Yields whenever the result changes, and never ends. Cards are added one by one, as they are read."""
    follower, last = _Follower(source), None
    work = follower.track(asyncio.create_task(follower.watch_records()))
    try:
        while True:
            await follower.changed.wait()
            follower.changed.clear()
            if work.done():
                work.result()
            if (found := follower.found()) != last:
                yield (last := found)
    finally:
        work.cancel()
        await asyncio.wait([work])


def retry_pauses() -> Iterator[float]:
    pause = MIN_SECONDS
    while True:
        yield pause
        pause = min(pause * 2, MAX_SECONDS)


async def sleep(seconds: float) -> None:
    """Also raises a cancellation that was lost. On Python 3.11, dnspython loses one that arrives with an answer."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    await asyncio.sleep(seconds)


class _Host(NamedTuple):
    name: str
    port: int


class _Watchers(Generic[Key]):
    """Keeps one task running for each key."""

    def __init__(
        self, follower: "_Follower", group: asyncio.TaskGroup, watch: Callable[[Key], Coroutine[Any, Any, None]]
    ) -> None:
        self._follower, self._group, self._watch = follower, group, watch
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    def keep(self, keys: Iterable[Key]) -> None:
        wanted = dict.fromkeys(keys)
        for key in self._tasks.keys() - wanted.keys():
            self._tasks.pop(key).cancel()
        for key in wanted:
            if key not in self._tasks:
                self._tasks[key] = self._follower.track(self._group.create_task(self._watch(key)))


class _Follower:
    def __init__(self, source: Source) -> None:
        self.changed = asyncio.Event()
        self._source = source
        # Kubernetes changes every weight when a pod comes or goes, so a new weight must not restart a host's task.
        self._ranks: dict[_Host, tuple[int, int]] = {}
        self._results: dict[object, tuple[_Host | None, DiscoveredAgent | str]] = {}
        self._unreported: set[asyncio.Task[None]] = set()

    def track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        """The result is incomplete until `task` has reported or ended."""
        self._unreported.add(task)
        task.add_done_callback(self._note_report)
        return task

    def _note_report(self, task: asyncio.Task[Any] | None) -> None:
        self._unreported -= {task}
        self.changed.set()

    def found(self) -> Found:
        agents, problems = {}, set()
        for host, result in self._results.values():
            if isinstance(result, str):
                if host is None or host in self._ranks:
                    problems.add(f"{host.name[:-1]} in {self._source}: {result}" if host else result)
            elif host in self._ranks:
                priority, weight = self._ranks[host]
                agents[result.url] = replace(result, priority=priority, weight=weight)
        return Found(tuple(agents[url] for url in sorted(agents)), tuple(sorted(problems)), not self._unreported)

    @contextlib.contextmanager
    def _reporting(self, host: _Host | None) -> Iterator[Callable[[DiscoveredAgent | str | None], None]]:
        """Gives a task a function to set its current result. The result is removed when the task ends."""

        def report(result: DiscoveredAgent | str | None) -> None:
            if result is None:
                self._results.pop(report, None)
            else:
                self._results[report] = (host, result)
            self._note_report(asyncio.current_task())

        try:
            yield report
        finally:
            report(None)

    async def watch_records(self) -> None:
        source, pauses = self._source, retry_pauses()
        async with asyncio.TaskGroup() as group:
            hosts = _Watchers(self, group, self._watch_host)
            with self._reporting(None) as report:
                while True:
                    try:
                        answer = await source.query(source.dns_name, "SRV")
                    except DnsFailure as failure:
                        report(f"Cannot look up {source} ({failure}); any agents found earlier stay in use.")
                        await sleep(next(pauses))
                        continue
                    records = sorted(each for each in answer or () if each.target != dns.name.root and each.port)
                    self._ranks = {
                        _Host(each.target.to_text().lower(), each.port): (each.priority, each.weight)
                        for each in records[:_MAX_ENTRIES]
                    }
                    hosts.keep(self._ranks)
                    if len(records) > _MAX_ENTRIES:
                        report(f"{source} has over {_MAX_ENTRIES} records; only the first by priority are used.")
                    else:
                        report(None if records else f"{source} lists no agents; check the name, or wait for one.")
                    if answer:
                        pauses = retry_pauses()
                    await sleep(_bounded(answer.chaining_result.minimum_ttl) if answer else next(pauses))

    async def _watch_host(self, host: _Host) -> None:
        source, pauses = self._source, retry_pauses()
        async with asyncio.TaskGroup() as group:
            servers: _Watchers[Target] = _Watchers(self, group, lambda server: self._watch_server(host, server))
            with self._reporting(host) as report:
                while True:
                    answer = None
                    try:
                        answer = await source.query(host.name, "A") or await source.query(host.name, "AAAA")
                        addresses = sorted(each.address for each in answer or ())[:_MAX_ENTRIES]
                        servers.keep(source.target(address, host.port) for address in addresses)
                        report(None if addresses else "The host has no address; add an A or AAAA record.")
                    except DnsFailure as failure:
                        report(f"Cannot look up the host ({failure}); any address found earlier stays in use.")
                    if answer:
                        pauses = retry_pauses()
                    await sleep(_bounded(answer.chaining_result.minimum_ttl) if answer else next(pauses))

    async def _watch_server(self, host: _Host, server: Target) -> None:
        """A server has one card at its root, or else an index of agents."""
        pauses = retry_pauses()
        async with server.http() as http, asyncio.TaskGroup() as group:
            listed: _Watchers[Target] = _Watchers(self, group, lambda target: self._watch_card(host, http, target))
            with self._reporting(host) as report:
                while True:
                    try:
                        agent, targets = await _read_server(http, server)
                        report(agent)
                        listed.keep(targets)
                        pauses, pause = retry_pauses(), MAX_SECONDS
                    except KernelError as error:
                        report(error.message)
                        listed.keep(())
                        pause = next(pauses)
                    await sleep(pause)

    async def _watch_card(self, host: _Host, http: httpx.AsyncClient, target: Target) -> None:
        pauses = retry_pauses()
        with self._reporting(host) as report:
            while True:
                try:
                    report(await read_agent(http, target))
                    pauses, pause = retry_pauses(), MAX_SECONDS
                except KernelError as error:
                    report(error.message)
                    pause = next(pauses)
                await sleep(pause)


def _bounded(ttl: float) -> float:
    return min(max(ttl, MIN_SECONDS), MAX_SECONDS)


async def read_agent(http: httpx.AsyncClient, target: Target) -> DiscoveredAgent:
    card, _ = await read_card(http, target)
    client_for(http, target, card)  # Raises if the card cannot be used.
    return DiscoveredAgent(str(target.url), card.name, card, target)


async def _read_server(http: httpx.AsyncClient, server: Target) -> tuple[DiscoveredAgent | None, list[Target]]:
    try:
        return await read_agent(http, server), []
    except KernelError as error:
        if error.code != "not_found":
            raise
    body = await read_document(http, server, ["/agents/"])
    try:
        urls = [server.at_path_of(entry["url"]) for entry in json.loads(body)["agents"]]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise usage_error(f"{server.url} has no agent card, and /agents/ there is not a list of agents.") from None
    if len(urls) > _MAX_ENTRIES:
        raise usage_error(f"{server.url} lists over {_MAX_ENTRIES} agents; publish fewer there, with --agent.")
    return None, [replace(server, url=url) for url in urls]
