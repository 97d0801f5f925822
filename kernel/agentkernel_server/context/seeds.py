"""Seeds: text that the application adds to every request, before or after the messages."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.context import SeedKind

SUMMARY: SeedKind = "compaction_summary"
# The model can remove only seeds with such an id, so the application's own pins are safe.
PIN_PREFIX = "pin:"


@dataclass(frozen=True, slots=True)
class Seed:
    seed_id: str
    kind: SeedKind
    content: str
    enabled: bool = True
    priority: int = 0
    position: Literal["start", "end"] = "start"
    _unknown: Json | None = field(default=None, compare=False)


def has_summary(seeds: Iterable[Seed]) -> bool:
    return any(seed.kind == SUMMARY for seed in seeds)


def known_kind(kind: str) -> SeedKind:
    return cast(SeedKind, kind) if kind in get_args(SeedKind) else "system_memory"


def in_order(seeds: Iterable[Seed]) -> list[Seed]:
    return sorted(seeds, key=lambda seed: seed.priority)


def seed_text(seeds: Iterable[Seed], position: str) -> str:
    return "\n\n".join(
        f"Summary of the earlier conversation:\n{seed.content}" if seed.kind == SUMMARY else seed.content
        for seed in in_order(seeds)
        if seed.enabled and seed.position == position and seed.content.strip()
    )


def count_at_end(seeds: Iterable[Seed]) -> int:
    return sum(seed.enabled and seed.position == "end" for seed in seeds)


def pinned_note(label: str, content: str) -> Seed:
    """Returns the seed that the model's `context_pin` adds."""
    return Seed(PIN_PREFIX + label, "pin", f"Pinned note {label!r}:\n{content}")
