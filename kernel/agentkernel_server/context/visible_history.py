"""The messages that the rules let through, and their running token total."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import assert_never

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.seeds import Seed
from agentkernel_server.context.shortening import shortened
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.context.view import View, ViewBuilder
from agentkernel_server.model.messages import Message, tool_result


class VisibleHistory:
    def __init__(self, rules: Rules, history: Iterable[Message] = ()) -> None:
        self.rules = rules
        self.messages: list[Message] = []
        """The visible messages, as they are stored."""
        self.shown: list[Message] = []
        """The same messages, with long results shortened, and without the tool output and media of muted ranges
        (`results_only` in the protocol)."""
        self.tokens = 0
        self._view_builder = ViewBuilder()
        for message in history:
            self.append(message)

    def append(self, message: Message) -> None:
        rules = self.rules
        if rules.hides(message):
            return
        shown = message
        if rules.muted and rules.mutes(message):
            shown = _muted(message)
        elif rules.shortened and not rules.shortened.keys().isdisjoint(message.result_ids):
            content = [_with_part(block, rules) for block in message.content]
            shown = replace(message, content=content, token_estimate=estimate_message(content))
        if shown.result_ids and any("shown" in block for block in shown.content):
            content = [shortened(block) if block["type"] == "tool_result" else block for block in shown.content]
            shown = replace(shown, content=content)
        self.messages.append(message)
        self.shown.append(shown)
        self.tokens += shown.token_estimate
        keep = rules.keep_recent
        if keep is not None and len(self.messages) > keep:
            self._drop_before(self.messages[-keep].group)

    def with_part(self, rules: Rules, first: int, last: int, part: Iterable[Message]) -> "VisibleHistory":
        """Returns a copy under rules that differ only from position `first` to `last`, whose messages are `part`."""
        start = bisect_left(self.messages, first, key=attrgetter("position"))
        end = bisect_right(self.messages, last, key=attrgetter("position"))
        visible = VisibleHistory(rules, part)
        visible.messages = self.messages[:start] + visible.messages + self.messages[end:]
        visible.shown = self.shown[:start] + visible.shown + self.shown[end:]
        visible.tokens += self.tokens - sum(message.token_estimate for message in self.shown[start:end])
        return visible

    def view(self, system_prompt: str, seeds: Sequence[Seed]) -> View:
        return self._view_builder.view(system_prompt, seeds, self.shown)

    def shows(self, message: Message) -> bool:
        return not self.rules.hides(message) and bool(self.messages) and message.position >= self.messages[0].position

    def _drop_before(self, position: int) -> None:
        count = next(index for index, message in enumerate(self.messages) if message.position >= position)
        self.tokens -= sum(message.token_estimate for message in self.shown[:count])
        del self.messages[:count], self.shown[:count]
        self._view_builder = ViewBuilder()


def _with_part(block: Block, rules: Rules) -> Block:
    if block["type"] == "tool_result" and block["tool_use_id"] in rules.shortened:
        return {**block, "shown": rules.shortened[block["tool_use_id"]]}
    return block


def _muted(message: Message) -> Message:
    content = [_muted_block(block) for block in message.content]
    if content == message.content:
        return message
    return replace(message, content=content, token_estimate=estimate_message(content))


def _muted_block(block: Block) -> Block:
    match block["type"]:
        case "text" | "thinking" | "tool_use":
            return block
        case "tool_result":
            note = "[The output of this call is no longer shown.]"
            return tool_result(block["tool_use_id"], note, is_error=block["is_error"])
        case "image" | "audio" | "video" | "document":
            return {"type": "text", "text": f"[The {block['type']} is no longer shown.]"}
        case _:
            assert_never(block)
