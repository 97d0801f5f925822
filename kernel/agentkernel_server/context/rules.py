"""The rules that decide which messages the model sees. Each edit gives new rules and leaves history alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentkernel_protocol.base import Json
from agentkernel_server.conversation import Message

TRIM_FIELDS = {
    "none": (),
    "keep_recent_messages": ("keep_messages",),
    "include_after": ("message_id",),
    "checkpoint": ("trigger_max_context_messages", "retain_recent_turns"),
}


@dataclass(frozen=True, slots=True)
class Range:
    """The groups that start at positions `first` to `last`, and the ids by which the client knows them."""

    first: int
    last: int
    start_id: str
    end_id: str

    @classmethod
    def between(cls, start: Message, end: Message) -> "Range":
        return cls(start.group, end.position, start.message_id, end.message_id)


def _covered(ranges: Sequence[Range], message: Message) -> bool:
    return any(each.first <= message.group <= each.last for each in ranges)


@dataclass(frozen=True, slots=True)
class Rules:
    trim: Json = field(default_factory=lambda: {"mode": "none"})
    floor: int = 1
    """Groups that start before this position are trimmed."""
    excluded: tuple[Range, ...] = ()
    muted: tuple[Range, ...] = ()
    """The `results_only` ranges."""

    @classmethod
    def restore(cls, stored: Json) -> "Rules":
        excluded, muted = (tuple(Range(**each) for each in stored[name]) for name in ("excluded", "muted"))
        return cls(stored["trim"], stored["floor"], excluded, muted)

    @property
    def keep_recent(self) -> int | None:
        return self.trim.get("keep_messages")

    def hides(self, message: Message) -> bool:
        """Apart from `keep_recent`, which depends on the other messages."""
        return message.group < self.floor or _covered(self.excluded, message)

    def mutes(self, message: Message) -> bool:
        return _covered(self.muted, message)

    def shown_spans(self, last_position: int) -> list[tuple[int, int]]:
        """The stretches of history that `hides` lets through, so that the others need not be read."""
        spans, start = [], self.floor
        for gap in sorted(self.excluded, key=lambda each: each.first):
            if gap.first > start:
                spans.append((start, gap.first - 1))
            start = max(start, gap.last + 1)
        if start <= last_position:
            spans.append((start, last_position))
        return spans

    def uncut(self) -> "Rules":
        """With the start of history in view again. A checkpoint policy stays, and will cut anew."""
        trim = {name: value for name, value in self.trim.items() if name != "applied_after_message_id"}
        return replace(self, floor=1, trim=trim if trim["mode"] == "checkpoint" else {"mode": "none"})

    def excluding(self, added: Range, *, results_only: bool = False) -> "Rules":
        if added in (self.muted if results_only else self.excluded):
            return self
        if results_only:
            return replace(self, muted=(*self.muted, added))
        return replace(self, excluded=(*self.excluded, added))

    def including(self, before: Message | None, after: Message | None, *, results_only: bool) -> "Rules":
        """Lifts the exclusions between two messages; `None` stands for an end of history."""
        muted = _outside(self.muted, before, after)
        return replace(
            self, muted=muted, excluded=self.excluded if results_only else _outside(self.excluded, before, after)
        )

    def trimming_through(self, last_hidden: Message, following: Message | None) -> "Rules":
        """`include_after`. The cut moves earlier where it would part calls from their results."""
        awaits_results = following is None and bool(last_hidden.call_ids)
        floor = following.group if following else last_hidden.position + (not awaits_results)
        return replace(self, trim={"mode": "include_after", "message_id": last_hidden.message_id}, floor=floor)

    def at_checkpoint(self, shown: Sequence[Message]) -> "Rules":
        """The rules once a user turn has begun with the last of `shown`."""
        if self.trim["mode"] != "checkpoint" or len(shown) <= self.trim["trigger_max_context_messages"]:
            return self
        turns = [index for index, message in enumerate(shown) if message.role == "user" and not message.result_ids]
        first_kept = turns[-self.trim["retain_recent_turns"] :][0] if turns else 0
        if first_kept == 0 or len(turns) < self.trim["retain_recent_turns"]:
            return self
        last_cut = shown[first_kept - 1]
        trim = {**self.trim, "applied_after_message_id": last_cut.message_id}
        return replace(self, trim=trim, floor=last_cut.position + 1)


def _outside(ranges: Sequence[Range], before: Message | None, after: Message | None) -> tuple[Range, ...]:
    kept = []
    for each in ranges:
        if before is not None and each.first <= before.position:
            whole = each.last <= before.position
            kept.append(each if whole else replace(each, last=before.position, end_id=before.message_id))
        if after is not None and each.last >= after.position:
            whole = each.first >= after.position
            kept.append(each if whole else replace(each, first=after.position, start_id=after.message_id))
    return tuple(kept)
