"""Replaces a message's content with a note, in the message and in each stored record that repeats it.

Each method takes a record as it is stored, changes it in place, and returns whether it has changed.
"""

import re
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.seeds import SUMMARY, pinned_note
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.model.messages import Message, tool_result

NOTE = "[This content was removed.]"
_MIN_QUOTE = 10
_DECISION = re.compile(r"Approval (apr_\w+) for ")


class Redaction:
    def __init__(self, message: Message, kept_summaries: set[str]) -> None:
        """`kept_summaries` are the texts of the summaries that are known not to cover the message."""
        self.message, self.kept_summaries = message, kept_summaries
        self.input_ids = set(message.call_ids)
        """The calls whose input is removed."""
        self.result_ids = set(message.result_ids)
        self._inputs = [(block["name"], block["input"]) for block in message.content if block["type"] == "tool_use"]
        self.pins = {
            pinned_note(str(given.get("label")), str(given.get("content"))).content
            for name, given in self._inputs
            if name == "context_pin"
        }
        """The texts of the seeds that the message's calls have added."""
        self._text = "".join(block["text"] for block in message.content if block["type"] == "text")
        self._approval_ids = {found[1]} if (found := _DECISION.match(self._text)) else set()
        """The approvals whose reason the message holds: it reports the decision, or asks for it."""
        self._approval_ids |= {str(given.get("id")) for name, given in self._inputs if name == "approval_commit"}
        self._is_reply = message.role == "assistant" and bool(message.run_id)
        self._has_redeemed = False

    def redacted_message(self) -> Message:
        message, blocks = self.message, self.message.content
        content: list[Block] = [] if message.result_ids else [{"type": "text", "text": NOTE}]
        for block in blocks:
            if block["type"] == "tool_use":
                content.append({"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}})
            elif block["type"] == "tool_result":
                content.append(tool_result(block["tool_use_id"], NOTE, is_error=block["is_error"]))
        metadata = message.metadata | {"redacted": True}
        return replace(message, content=content, token_estimate=estimate_message(content), metadata=metadata, replay={})

    def event(self, event: Json) -> bool:
        """Give the events in their order. This does not handle deltas, which belong to a step by their place."""
        kind, payload = event["event_type"], event["payload"]
        is_own_run = self._is_reply and event["run_id"] == self.message.run_id
        if kind == "message.added" and payload.get("message_id") == self.message.message_id:
            return _set(payload, content=NOTE)
        if kind == "model.step" and payload.get("message_id") == self.message.message_id:
            return _drop(payload, "citations") | _set(payload, refusal=NOTE)
        if kind == "model.completed" and is_own_run:
            return self.answer(payload)
        if kind == "run.cancelled" and is_own_run and payload.get("partial_content") == self._text:
            return _set(payload, partial_content=NOTE)
        if kind in ("run.retrying", "run.failed", "context.overflow"):
            return self._error(payload, event["run_id"])
        if kind == "approval.updated":
            self._has_redeemed |= payload.get("status") == "redeemed" and payload.get("call_id") in self.input_ids
            return self.approval(payload)
        if kind.startswith("tool.call."):
            # A redeemed approval runs its input under the id of another call.
            if self._has_redeemed and (payload.get("tool_name"), payload.get("input")) in self._inputs:
                self.input_ids.add(payload["call_id"])
            return self.call(payload)
        if kind in ("context.seed.added", "context.seed.updated"):
            if payload["seed"].get("kind") == SUMMARY and event["timestamp"] < self.message.created_at:
                self.kept_summaries.add(payload["seed"]["content"])
            return self.seed(payload["seed"])
        return False

    def answer(self, record: Json) -> bool:
        """For a run, or its `model.completed`, whose answer may be this message."""
        if record.get("content") != self._text:
            return False
        changed = _set(record, content=NOTE, refusal=NOTE) | _drop(record, "citations")
        return (record.pop("output", None) is not None) | changed

    def run(self, run: Json) -> bool:
        is_answer = self._is_reply and run["run_id"] == self.message.run_id and self.answer(run)
        return self._error(run.get("failure") or {}, run["run_id"]) | is_answer

    def _error(self, failure: Json, run_id: str) -> bool:
        """A provider's error may quote the request, and an error about `output_schema` may quote the answer."""
        is_about_output = failure.get("stage") == "output_schema" or failure.get("code") == "output_invalid"
        if not (is_about_output or failure.get("source", "provider") == "provider"):
            return False
        return (run_id == self.message.run_id or self.is_quoted_in(failure)) and _set(failure, error=NOTE)

    def is_quoted_in(self, failure: Json) -> bool:
        error, text = str(failure.get("error", "")), self.message.text
        if len(text) < _MIN_QUOTE:
            return bool(text) and text in error
        return any(error[at : at + _MIN_QUOTE] in text for at in range(len(error) - _MIN_QUOTE + 1))

    def call(self, call: Json) -> bool:
        changed = call.get("call_id") in self.input_ids and _set(call, input={})
        if call.get("call_id") not in self.result_ids:
            return changed
        changed |= _set(call, result=NOTE, progress=NOTE, images=[]) | _drop(call, "shown")
        return _set(call.get("late_result") or {}, result=NOTE) | changed

    def approval(self, approval: Json) -> bool:
        """The result of a denied or edited call, and the message that reports a decision, repeat the decision."""
        call_id = approval.get("call_id", "")
        is_reported = call_id in self.result_ids or approval.get("approval_id") in self._approval_ids
        if is_reported and approval.get("requested_input") is not None and approval.get("input"):
            self.input_ids.add(call_id)
            self._inputs.append((approval["tool_name"], approval["input"]))
        changed = call_id in self.input_ids and _set(approval, input={}, requested_input={})
        return (is_reported and _set(approval, reason=NOTE)) | changed

    def covers(self, seed: Json) -> bool:
        if seed.get("kind") == SUMMARY:
            return seed.get("content") not in self.kept_summaries
        return seed.get("content") in self.pins

    def seed(self, seed: Json) -> bool:
        return self.covers(seed) and _set(seed, content=NOTE)

    def receipt(self, response: Json) -> bool:
        if "approval_id" in response:
            return self.approval(response)
        removed = response.get("removed")
        seeds = [response.get("seed"), *(removed if isinstance(removed, list) else [removed])]
        return bool([seed for seed in seeds if isinstance(seed, dict) and self.seed(seed)])

    def step(self, record: Json) -> bool:
        """For the record of an attempt in the message's run. Errors may quote a request or a reply."""
        return _set(record, error=NOTE) | (self._is_reply and _drop(record, "paused"))

    def other_step(self, record: Json) -> bool:
        return self.is_quoted_in(record) and _set(record, error=NOTE)


def blank_delta(event: Json, *, has_note: bool) -> None:
    event.pop("lengths", None)
    event["payload"]["delta"] = NOTE if has_note else ""


def _set(record: Json, **values: object) -> bool:
    """Replaces only the fields that hold something."""
    changed = {name: value for name, value in values.items() if record.get(name) and record[name] != value}
    record.update(changed)
    return bool(changed)


def _drop(record: Json, name: str) -> bool:
    return bool(record.pop(name, None))
