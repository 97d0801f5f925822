"""One tenant's agents from DNS. The replicas with one card name under one DNS name are one agent."""

import time

from agentkernel_cli.clients.a2a.outbound.discovery import MAX_SECONDS, DiscoveredAgent, Found, Source


def _prefix_of(source: Source) -> str:
    return f"discovered:{source.name}={source}/"


class Discovered:
    def __init__(self) -> None:
        self.results: dict[Source, Found] = {}
        self._failures: dict[str, tuple[str, float]] = {}

    def replicas(self) -> dict[str, list[DiscoveredAgent]]:
        """By the agent's id."""
        groups: dict[str, list[DiscoveredAgent]] = {}
        for source, found in self.results.items():
            for replica in found.agents:
                groups.setdefault(_prefix_of(source) + replica.name, []).append(replica)
        return groups

    def may_yet_find(self, agent_id: str, url: str) -> bool:
        """Cards arrive one by one, so after a restart a replica may be missing only because it is slower."""
        return any(
            not found.is_complete and all(each.url != url for each in found.agents)
            for source, found in self.results.items()
            if agent_id.startswith(_prefix_of(source))
        )

    def note_call(self, url: str, problem: str) -> bool:
        """Returns whether the replica's status has changed."""
        before, now = self._failure_at(url), time.monotonic()
        self._failures = {key: each for key, each in self._failures.items() if key != url and each[1] > now}
        if problem:
            # By then the card has been read again, and a replica that is still down has left the list.
            self._failures[url] = problem, now + MAX_SECONDS
        return problem != before

    def problem_of(self, replicas: list[DiscoveredAgent]) -> str:
        """Empty while any replica may work."""
        problems = [self._failure_at(each.url) for each in replicas]
        return problems[0] if all(problems) else ""

    def _failure_at(self, url: str) -> str:
        problem, until = self._failures.get(url, ("", 0))
        return problem if time.monotonic() < until else ""
