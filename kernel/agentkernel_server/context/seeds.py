"""Seeds: standing text that the application places around the messages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from agentkernel_protocol.context import SeedKind

SUMMARY = "compaction_summary"
_EVICTED = "evicted:"


@dataclass(frozen=True, slots=True)
class Seed:
    seed_id: str
    kind: str
    content: str
    enabled: bool = True
    priority: int = 0
    position: str = "start"


def eviction_summary(content: str, position: int) -> Seed:
    """Its id says how far it tells, which the rules cannot: an eviction keeps the run's input in view."""
    return Seed(f"{_EVICTED}{position}", SUMMARY, content)


def tells_of(seed: Seed, position: int, floor: int) -> bool:
    """Whether it is a summary that covers the message at `position`."""
    evicted = re.fullmatch(rf"{_EVICTED}([0-9]{{1,16}})", seed.seed_id)
    return seed.kind == SUMMARY and (position < floor or (evicted is not None and position <= int(evicted[1])))


def known_kind(kind: str) -> str:
    return kind if kind in get_args(SeedKind) else "system_memory"


def in_order(seeds: Iterable[Seed]) -> list[Seed]:
    return sorted(seeds, key=lambda seed: seed.priority)


def seed_text(seeds: Iterable[Seed], position: str) -> str:
    return "\n\n".join(
        f"Summary of the earlier conversation:\n{seed.content}" if seed.kind == SUMMARY else seed.content
        for seed in in_order(seeds)
        if seed.enabled and seed.position == position and seed.content.strip()
    )
