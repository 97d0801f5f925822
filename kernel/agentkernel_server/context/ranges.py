"""Ranges of history, and finding a position among many of them."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from agentkernel_server.model.messages import Message


@dataclass(frozen=True)  # No slots: orjson writes a dataclass that has a __dict__ several times faster.
class Range:
    """The groups that start at positions `first` to `last`, and the ids by which the client knows them."""

    first: int
    last: int
    start_id: str
    end_id: str

    @classmethod
    def between(cls, start: Message, end: Message) -> "Range":
        return cls(start.group, end.position, start.message_id, end.message_id)


class RangeIndex:
    """The positions that any of the ranges covers, as sorted intervals that do not touch."""

    __slots__ = ("_firsts", "_lasts")

    def __init__(self, ranges: Iterable[Range]) -> None:
        firsts: list[int] = []
        lasts: list[int] = []
        for each in sorted(ranges, key=attrgetter("first")):
            if not lasts or each.first > lasts[-1] + 1:
                firsts.append(each.first)
                lasts.append(each.last)
            elif each.last > lasts[-1]:
                lasts[-1] = each.last
        self._firsts, self._lasts = firsts, lasts

    def __contains__(self, position: int) -> bool:
        index = bisect_right(self._firsts, position)
        return index > 0 and position <= self._lasts[index - 1]

    def gaps(self, first: int, last: int) -> list[tuple[int, int]]:
        """The intervals from `first` to `last` that are not covered."""
        gaps = []
        for index in range(max(bisect_right(self._firsts, first) - 1, 0), bisect_right(self._firsts, last)):
            if self._firsts[index] > first:
                gaps.append((first, self._firsts[index] - 1))
            first = max(first, self._lasts[index] + 1)
        if first <= last:
            gaps.append((first, last))
        return gaps


def outside(ranges: Sequence[Range], before: Message | None, after: Message | None) -> tuple[Range, ...]:
    """Returns the ranges without the positions between two messages. `None` stands for an end of history."""
    kept = []
    for each in ranges:
        if before is not None and each.first <= before.position:
            whole = each.last <= before.position
            kept.append(each if whole else replace(each, last=before.position, end_id=before.message_id))
        if after is not None and each.last >= after.position:
            whole = each.first >= after.position
            kept.append(each if whole else replace(each, first=after.position, start_id=after.message_id))
    return tuple(kept)
