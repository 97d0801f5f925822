"""The view: the prompt, seeds and messages that the model is given, in a form that every provider accepts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.seeds import Seed, seed_text
from agentkernel_server.model.messages import Message

_REPORTED_IDS = 50
# Providers require a user message first, last, and between two assistant messages.
_OPENING = Message("user", [{"type": "text", "text": "(No earlier message is shown.)"}])
_CONTINUE = Message("user", [{"type": "text", "text": "Continue."}])


@dataclass(slots=True)
class View:
    system: str
    tail: str
    original_count: int = 0
    """How many messages of history the view was built from."""
    history_count: int = 0
    """How many of `messages` come from history."""
    messages: list[Message] = field(default_factory=list)
    complete: dict[str, None] = field(default_factory=dict)
    """The ids of the calls that have their results, in order."""
    dropped_calls: list[str] = field(default_factory=list)
    dropped_results: list[str] = field(default_factory=list)
    render_cache: dict[Hashable, Any] = field(default_factory=dict)
    """Shared by the views of one builder, so that a request need render only the new messages."""

    @property
    def repaired(self) -> bool:
        return bool(self.dropped_calls or self.dropped_results)

    def copy_with(self, system: str, tail: str) -> "View":
        parts = self.messages.copy(), self.complete.copy(), self.dropped_calls.copy(), self.dropped_results.copy()
        return View(system, tail, self.original_count, self.history_count, *parts, self.render_cache)

    def report(self) -> events.ToolChainReport:
        return {
            "original_message_count": self.original_count,
            "sanitized_message_count": self.history_count,
            "complete_tool_call_ids": list(self.complete)[-_REPORTED_IDS:],
            "dropped_incomplete_tool_call_ids": self.dropped_calls[-_REPORTED_IDS:],
            "dropped_orphan_tool_result_ids": self.dropped_results[-_REPORTED_IDS:],
        }


class ViewBuilder:
    """Builds views of a list that only grows at its end. Messages before the last group are processed only once."""

    __slots__ = ("_processed",)

    def __init__(self) -> None:
        self._processed = View("", "")

    def view(self, system_prompt: str, seeds: Sequence[Seed], shown: Sequence[Message]) -> View:
        # More results may yet follow the last group.
        last_group = max(len(shown) - 1, 0)
        while last_group and shown[last_group].result_ids:
            last_group -= 1
        _extend(self._processed, shown, last_group)
        system = "\n\n".join(filter(None, (system_prompt, seed_text(seeds, "start"))))
        view = self._processed.copy_with(system, seed_text(seeds, "end"))
        _extend(view, shown, len(shown))
        if not view.messages or view.messages[-1].role == "assistant":
            view.messages.append(_CONTINUE)
        return view


def _extend(view: View, shown: Sequence[Message], end: int) -> None:
    index, first_new = view.original_count, len(view.messages)
    while index < end:
        message = shown[index]
        index += 1
        if not message.call_ids and not message.result_ids:
            _add(view, message)
        elif not message.call_ids:
            _add_repaired(view, None, [message])
        else:
            start = index
            while index < end and shown[index].result_ids:
                index += 1
            _add_step(view, message, shown[start:index])
    view.original_count = index
    view.history_count += sum(1 for message in view.messages[first_new:] if message.message_id)


def _add(view: View, message: Message) -> None:
    if not _has_content(message.content):
        return
    if message.role == "assistant":
        if not view.messages:
            view.messages.append(_OPENING)
        elif view.messages[-1].role == "assistant":
            view.messages.append(_CONTINUE)
    view.messages.append(message)


def _has_content(content: Sequence[Block]) -> bool:
    return any(block["text"].strip() if block["type"] == "text" else block["type"] != "thinking" for block in content)


def _add_step(view: View, calls: Message, answers: Sequence[Message]) -> None:
    ids = dict.fromkeys(calls.call_ids)
    is_regular = len(answers) == 1 and answers[0].result_ids == tuple(ids) == calls.call_ids
    if is_regular and len(answers[0].content) == len(ids) and view.complete.keys().isdisjoint(ids):
        view.complete.update(ids)
        _add(view, calls)
        view.messages.append(answers[0])
    else:
        _add_repaired(view, calls, answers)


def _add_repaired(view: View, calls: Message | None, answers: Sequence[Message]) -> None:
    """For imported history or a preview during a step, where results may be missing, split up, or share an id."""
    blocks = [block for answer in answers for block in answer.content]
    unmatched = [block for block in blocks if block["type"] == "tool_result"]
    if calls is not None:
        kept: list[Block] = []
        results: list[Block] = []
        for block in calls.content:
            if block["type"] != "tool_use":
                kept.append(block)
            elif result := next((each for each in unmatched if each["tool_use_id"] == block["id"]), None):
                unmatched.remove(result)
                call_id = block["id"]
                while call_id in view.complete:
                    call_id += f"_{calls.position}"
                view.complete[call_id] = None
                kept.append({**block, "id": call_id})
                results.append({**result, "tool_use_id": call_id})
            else:
                view.dropped_calls.append(block["id"])
        # The provider's replay data describes the whole message, so it is dropped if any block is.
        _add(view, calls if kept == calls.content else replace(calls, content=kept, replay={}))
        if results:
            view.messages.append(replace(answers[0], content=results))
    view.dropped_results.extend(block["tool_use_id"] for block in unmatched)
    others: list[Block] = [block for block in blocks if block["type"] != "tool_result"]
    if others:
        _add(view, replace(answers[-1], content=others))
