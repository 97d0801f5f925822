"""Chooses among the replicas of an agent."""

import random
from collections import OrderedDict
from collections.abc import Iterable, Sequence

from agentkernel_cli.clients.a2a.outbound.discovery import DiscoveredAgent

_MAX_IDS = 100_000
# RFC 2782 gives a record of weight 0 "a very small chance".
_ZERO_WEIGHT = 0.001


def in_order(replicas: Iterable[DiscoveredAgent], holder: str | None) -> list[DiscoveredAgent]:
    """The replica at the URL `holder`, then the rest by priority, and by a weighted draw within a priority."""
    return sorted(
        replicas, key=lambda each: (each.url != holder, each.priority, random.expovariate(each.weight or _ZERO_WEIGHT))
    )


class Router:
    """Remembers which replica holds each of the most recently used contexts and tasks."""

    def __init__(self) -> None:
        self._holders: OrderedDict[tuple[str, str], str] = OrderedDict()

    def order(self, replicas: Sequence[DiscoveredAgent], ids: Iterable[str]) -> list[DiscoveredAgent]:
        """Starts with the holder of the first known id."""
        holder = next(filter(None, (self._holders.get((replicas[0].name, each)) for each in ids)), None)
        return in_order(replicas, holder)

    def remember(self, replica: DiscoveredAgent, ids: Iterable[str]) -> None:
        for each in filter(None, ids):
            self._holders[replica.name, each] = replica.url
            self._holders.move_to_end((replica.name, each))
        while len(self._holders) > _MAX_IDS:
            self._holders.popitem(last=False)
