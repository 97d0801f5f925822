"""Converts rules to and from stored JSON, including format 1, which does not store a compaction."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.model.stored import known_fields

_EVICTION_SEED = re.compile(r"evicted:([0-9]{1,16})")


def dump_rules(rules: Rules) -> Json:
    return {
        "trim": rules.trim,
        # A node that knows only format 1 reads this field, so it also hides what is compacted.
        "floor": rules.floor,
        "trim_floor": rules.trim_floor,
        "excluded": rules.excluded,
        "muted": rules.muted,
        "compaction": rules.compaction,
    } | ({"shortened": rules.shortened} if rules.shortened else {})


def load_rules(stored: Json, seeds: Iterable[Seed], context_updates: Iterable[Json] = ()) -> Rules:
    excluded, muted = _ranges(stored["excluded"]), _ranges(stored["muted"])
    if "compaction" not in stored:
        return with_inferred_compaction(Rules(stored["trim"], stored["floor"], excluded, muted), seeds, context_updates)
    compaction = None
    if given := stored["compaction"]:
        compaction = replace(Compaction(**known_fields(Compaction, given)), evicted=_ranges(given["evicted"]))
    return Rules(stored["trim"], stored["trim_floor"], excluded, muted, compaction, stored.get("shortened", {}))


def _ranges(stored: Iterable[Json]) -> tuple[Range, ...]:
    return tuple(Range(**known_fields(Range, each)) for each in stored)


def with_inferred_compaction(rules: Rules, seeds: Iterable[Seed], context_updates: Iterable[Json]) -> Rules:
    """Format 1 stores a compaction as an `include_after` trim, and an eviction's hidden steps as exclusions.

    `context_updates` are the payloads of the session's `context.updated` events, which show who added each exclusion.
    """
    summary = next((seed for seed in seeds if seed.kind == SUMMARY), None)
    if summary is None:
        return rules
    compaction = Compaction(0, "")
    if rules.trim["mode"] == "include_after":
        cut = rules.trim["message_id"]
        compaction = Compaction(rules.trim_floor - 1, cut, rules.trim_floor, cut)
        rules = rules.uncut()
    evicted_at = int(found[1]) if (found := _EVICTION_SEED.fullmatch(summary.seed_id)) else 0
    added = _added_by_evictions(context_updates)
    # A fork has no such events, but the last step that an eviction hides is the one just before its call.
    evicted = tuple(
        each for each in rules.excluded if (each.start_id, each.end_id) in added or each.last + 1 == evicted_at
    )
    if last := max(evicted, key=lambda each: each.last, default=None):
        moved = set(evicted)
        rules = replace(rules, excluded=tuple(each for each in rules.excluded if each not in moved))
        compaction = replace(compaction, evicted=evicted)
        if last.last >= compaction.through:
            compaction = replace(compaction, through=last.last + 1, through_id=last.end_id)
    if not compaction.through_id:
        return rules
    return replace(rules, compaction=replace(compaction, through=max(compaction.through, evicted_at)))


def _added_by_evictions(context_updates: Iterable[Json]) -> set[tuple[str, ...]]:
    added: set[tuple[str, ...]] = set()
    before: set[tuple[str, ...]] = set()
    for update in context_updates:
        # An imported event may have any shape.
        with contextlib.suppress(KeyError, TypeError):
            ranges = set(map(tuple, update["context"]["rules"]["exclude_ranges"]))
            new = ranges - before
            added = added | new if update["action"] == "evict" else added - new
            before = ranges
    return added
