"""The rules as they are stored, and reading those of format 1, which has no record of a compaction."""

import re
from collections.abc import Iterable
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed

_EVICTION_SEED = re.compile(r"evicted:([0-9]{1,16})")


def dump_rules(rules: Rules) -> Json:
    return {
        "trim": rules.trim,
        # A node that knows only format 1 goes by this field, so it also hides what is compacted.
        "floor": rules.floor,
        "trim_floor": rules.trim_floor,
        "excluded": rules.excluded,
        "muted": rules.muted,
        "compaction": rules.compaction,
    }


def load_rules(stored: Json, seeds: Iterable[Seed]) -> Rules:
    excluded, muted = _ranges(stored["excluded"]), _ranges(stored["muted"])
    if "compaction" not in stored:
        return with_inferred_compaction(Rules(stored["trim"], stored["floor"], excluded, muted), seeds)
    given = stored["compaction"]
    compaction = Compaction(**given | {"evicted": _ranges(given["evicted"])}) if given else None
    return Rules(stored["trim"], stored["trim_floor"], excluded, muted, compaction)


def _ranges(stored: Iterable[Json]) -> tuple[Range, ...]:
    return tuple(Range(**each) for each in stored)


def with_inferred_compaction(rules: Rules, seeds: Iterable[Seed]) -> Rules:
    """Format 1 stores a compaction as an `include_after` trim, and an eviction's hidden steps as exclusions."""
    summary = next((seed for seed in seeds if seed.kind == SUMMARY), None)
    if summary is None:
        return rules
    compaction = None
    if rules.trim["mode"] == "include_after":
        cut = rules.trim["message_id"]
        compaction = Compaction(rules.trim_floor - 1, cut, rules.trim_floor, cut)
        rules = rules.uncut()
    if eviction := _EVICTION_SEED.fullmatch(summary.seed_id):
        through = int(eviction[1])
        compaction = compaction or Compaction(0, "")
        evicted = _outermost(each for each in rules.excluded if compaction.floor <= each.first and each.last < through)
        through_id = evicted[-1].end_id if evicted else compaction.through_id
        compaction = replace(compaction, through=through, through_id=through_id, evicted=evicted)
        moved = set(evicted)
        rules = replace(rules, excluded=tuple(each for each in rules.excluded if each not in moved))
    return replace(rules, compaction=compaction if compaction and compaction.through_id else None)


def _outermost(ranges: Iterable[Range]) -> tuple[Range, ...]:
    """An eviction hides whole stretches, so a range inside another is the application's own."""
    kept: list[Range] = []
    for each in sorted(ranges, key=lambda each: (each.first, -each.last)):
        if not kept or each.last > kept[-1].last:
            kept.append(each)
    return tuple(kept)
