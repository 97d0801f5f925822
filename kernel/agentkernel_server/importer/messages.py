"""Reads a folder's messages, and the context rules that refer to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import TRIM_FIELDS, Compaction, Rules, floor_after
from agentkernel_server.context.seeds import Seed, has_summary
from agentkernel_server.context.stored_rules import with_inferred_compaction
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.importer.jsonl import InvalidRecord, error_location
from agentkernel_server.importer.records import CompactionRecord, MessageRecord, RangeRecord, RulesRecord
from agentkernel_server.importer.split import Record
from agentkernel_server.model.messages import Message, Speaker
from agentkernel_server.util.timestamps import timestamp


def read_messages(lines: Iterable[Record]) -> list[Message]:
    messages: list[Message] = []
    ids: set[str] = set()
    for location, line in lines:
        with error_location(location):
            record = MessageRecord.model_validate(line)
            if record.message_id in ids:
                raise InvalidRecord("an earlier line has the same message_id; remove one of them, or change its id.")
            ids.add(record.message_id)
            append(messages, _message(record))
    return messages


def _message(record: MessageRecord) -> Message:
    content = [cast(Block, block.model_dump(exclude_none=True)) for block in record.content]
    role: Speaker = "assistant" if record.role == "assistant" else "user"
    message = Message(role, content, record.message_id, record.run_id)
    if message.result_ids if role == "assistant" else message.call_ids:
        raise InvalidRecord("only the assistant makes tool calls, and only the user sends results; fix the role.")
    message.created_at, message.replay = timestamp(record.created_at), record.replay
    message.metadata = record.metadata | ({} if record.role == role else {"imported_role": record.role})
    return message


def append(messages: list[Message], message: Message) -> None:
    message.token_estimate = estimate_message(message.content)
    message.position = message.group = len(messages) + 1
    # The Rust server may give each result a message of its own.
    if message.result_ids and messages and (messages[-1].call_ids or messages[-1].result_ids):
        message.group = messages[-1].group
    messages.append(message)


class RuleReader:
    def __init__(self, messages: Sequence[Message], *, is_rust: bool, is_torn: bool) -> None:
        self._messages = messages
        self._by_id = {message.message_id: message for message in messages}
        self._is_rust = is_rust
        self._is_torn = is_torn

    def rules(self, record: RulesRecord, seeds: Sequence[Seed], context_updates: Iterable[Json]) -> Rules:
        rules = self._without_compaction(record)
        if "compaction" not in record.model_fields_set:
            return with_inferred_compaction(rules, seeds, context_updates)
        if record.compaction and has_summary(seeds):
            return replace(rules, compaction=self._compaction(record.compaction))
        return rules

    def _compaction(self, record: CompactionRecord) -> Compaction | None:
        if (through := self._range_end(record.through_id)) is None:
            return None
        cut = self._range_end(record.floor_id) if record.floor_id else None
        floor, floor_id = (floor_after(cut, self._after(cut)), cut.message_id) if cut else (1, "")
        return Compaction(through.position, through.message_id, floor, floor_id, self._ranges(record.evicted))

    def _without_compaction(self, record: RulesRecord) -> Rules:
        rules = Rules(excluded=self._ranges(record.excluded), muted=self._ranges(record.muted))
        stored = record.trim
        trim: Json = {"mode": stored.mode} | {name: getattr(stored, name) for name in TRIM_FIELDS[stored.mode]}
        if missing := [name for name, value in trim.items() if value is None]:
            raise InvalidRecord(f"the trim mode {stored.mode} needs {' and '.join(missing)}; add what is missing.")
        if stored.mode == "include_after":
            last = self._range_end(trim["message_id"])
            return rules.trimming_through(last, self._after(last)) if last else rules
        cut = stored.applied_after_message_id
        if stored.mode == "checkpoint" and cut and (last := self._range_end(cut)):
            floor = floor_after(last, self._after(last))
            return replace(rules, trim=trim | {"applied_after_message_id": last.message_id}, trim_floor=floor)
        return replace(rules, trim=trim)

    def _ranges(self, records: Sequence[RangeRecord]) -> tuple[Range, ...]:
        ranges = []
        for record in records:
            start, end = self._find(record.start_id), self._range_end(record.end_id)
            if start and end and start.group <= end.position:
                ranges.append(Range.between(start, end))
            elif start and end and not self._is_rust:
                raise InvalidRecord("a range ends before it starts; swap start_id and end_id.")
        return tuple(ranges)

    def _find(self, message_id: str) -> Message | None:
        """The Rust server ignores a rule whose message is missing. In our format that would expose hidden messages."""
        message = self._by_id.get(message_id)
        if message is None and not (self._is_rust or self._is_torn):
            raise InvalidRecord(f"a rule names {message_id[:80]!r}, which messages.jsonl does not have; fix the rule.")
        return message

    def _range_end(self, message_id: str) -> Message | None:
        """Finds a range's last message. If that was in the truncated last line, the range ends with the history."""
        return self._find(message_id) or (self._messages[-1] if self._is_torn and self._messages else None)

    def _after(self, message: Message) -> Message | None:
        return self._messages[message.position] if message.position < len(self._messages) else None
