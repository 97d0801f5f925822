"""The rules that decide which messages the model sees. An edit returns new rules and never changes history."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import ShownPart
from agentkernel_server.context.ranges import Range, RangeIndex, outside
from agentkernel_server.model.messages import Message

TRIM_FIELDS = {
    "none": (),
    "keep_recent_messages": ("keep_messages",),
    "include_after": ("message_id",),
    "checkpoint": ("trigger_max_context_messages", "retain_recent_turns"),
}


def floor_after(last_hidden: Message, following: Message | None) -> int:
    """Returns where the view starts after a cut. The cut moves earlier rather than split calls from results."""
    if following is not None:
        return following.group
    return last_hidden.position + (not last_hidden.call_ids)


@dataclass(frozen=True, slots=True)
class Compaction:
    """The messages that the summary replaces. They are hidden for exactly as long as there is a summary."""

    through: int
    """The position of the last message that the summary describes. An eviction leaves that message in view."""
    through_id: str
    floor: int = 1
    """Groups that start before this position are hidden."""
    floor_id: str = ""
    """The message after which the history was cut."""
    evicted: tuple[Range, ...] = ()
    """Hidden steps above the floor, between the messages that an eviction kept."""

    @classmethod
    def of(cls, last_hidden: Message, following: Message | None) -> "Compaction":
        floor = floor_after(last_hidden, following)
        return cls(last_hidden.position, last_hidden.message_id, floor, last_hidden.message_id)

    def extending(self, earlier: "Compaction | None") -> "Compaction":
        """A later summary includes the earlier one, so the steps that were evicted stay hidden."""
        if earlier is None or self.floor < earlier.floor:
            return self
        last = max(self, earlier, key=lambda each: each.through)
        evicted = tuple(each for each in (*earlier.evicted, *self.evicted) if each.last >= self.floor)
        return replace(self, through=last.through, through_id=last.through_id, evicted=evicted)


@dataclass(frozen=True)
class Rules:
    trim: Json = field(default_factory=lambda: {"mode": "none"})
    trim_floor: int = 1
    """Groups that start before this position are trimmed."""
    excluded: tuple[Range, ...] = ()
    muted: tuple[Range, ...] = ()
    """The `results_only` ranges."""
    compaction: Compaction | None = None
    shortened: dict[str, ShownPart] = field(default_factory=dict)
    """By call id, the results that turned out to be too long only after they had entered history."""

    @property
    def keep_recent(self) -> int | None:
        return self.trim.get("keep_messages")

    @cached_property
    def floor(self) -> int:
        """The first position that neither the trim nor the compaction hides."""
        return max(self.trim_floor, self.compaction.floor if self.compaction else 1)

    @cached_property
    def _hidden(self) -> RangeIndex:
        return RangeIndex(self.excluded + (self.compaction.evicted if self.compaction else ()))

    @cached_property
    def _excluded(self) -> RangeIndex:
        return RangeIndex(self.excluded)

    @cached_property
    def _muted(self) -> RangeIndex:
        return RangeIndex(self.muted)

    def hides(self, message: Message) -> bool:
        """Does not apply `keep_recent`, which depends on the other messages."""
        return message.group < self.floor or message.group in self._hidden

    def excludes(self, message: Message) -> bool:
        return message.group in self._excluded

    def mutes(self, message: Message) -> bool:
        return message.group in self._muted

    def withholds(self, position: int, group: int) -> bool:
        """Whether the application keeps a message's text from the model. A trim or a compaction only makes room."""
        return group in self._excluded or (position != group and group in self._muted)

    def shown_spans(self, first: int, last: int) -> list[tuple[int, int]]:
        """Returns the visible positions from `first` to `last`, so that hidden messages need not be read."""
        return self._hidden.gaps(max(first, self.floor), last)

    def summarises(self, position: int) -> bool:
        """Whether the session's summary, if it has one, describes the message at `position`."""
        return self._summary_covers_trim(position) or (
            self.compaction is not None and position <= self.compaction.through
        )

    def without_summary(self, position: int) -> "Rules":
        """Returns the rules without the summary that describes `position`, so the messages it replaced are visible."""
        return replace(self.uncut() if self._summary_covers_trim(position) else self, compaction=None)

    def _summary_covers_trim(self, position: int) -> bool:
        """An application may also compact in two steps: it sets the summary seed, and trims what that describes."""
        return position < self.trim_floor and (self.compaction is None or self.trim["mode"] == "include_after")

    def uncut(self) -> "Rules":
        """Returns the rules with the trim's cut undone. A policy stays, and will cut again."""
        trim = {name: value for name, value in self.trim.items() if name != "applied_after_message_id"}
        return replace(self, trim_floor=1, trim={"mode": "none"} if trim["mode"] == "include_after" else trim)

    def without_shortening(self, call_ids: Container[str]) -> "Rules":
        return replace(self, shortened={each: part for each, part in self.shortened.items() if each not in call_ids})

    def excluding(self, added: Range, *, results_only: bool = False) -> "Rules":
        ranges = self.muted if results_only else self.excluded
        if added.first in (self._muted if results_only else self._hidden) and added in ranges:
            return self
        return replace(self, muted=(*ranges, added)) if results_only else replace(self, excluded=(*ranges, added))

    def including(self, before: Message | None, after: Message | None, *, results_only: bool) -> "Rules":
        """Lifts the exclusions between two messages; `None` stands for an end of history."""
        excluded = self.excluded if results_only else outside(self.excluded, before, after)
        return replace(self, muted=outside(self.muted, before, after), excluded=excluded)

    def trimming_through(self, last_hidden: Message, following: Message | None) -> "Rules":
        trim = {"mode": "include_after", "message_id": last_hidden.message_id}
        return replace(self, trim=trim, trim_floor=floor_after(last_hidden, following))

    def compacting(self, compaction: Compaction) -> "Rules":
        return replace(self, compaction=compaction.extending(self.compaction))

    def at_checkpoint(self, shown: Sequence[Message]) -> "Rules":
        """Returns the rules after a user turn has begun with the last of `shown`."""
        if self.trim["mode"] != "checkpoint" or len(shown) <= self.trim["trigger_max_context_messages"]:
            return self
        turns = [index for index, message in enumerate(shown) if message.role == "user" and not message.result_ids]
        first_kept = turns[-self.trim["retain_recent_turns"] :][0] if turns else 0
        if first_kept == 0 or len(turns) < self.trim["retain_recent_turns"]:
            return self
        last_cut = shown[first_kept - 1]
        trim = {**self.trim, "applied_after_message_id": last_cut.message_id}
        return replace(self, trim=trim, trim_floor=last_cut.position + 1)
