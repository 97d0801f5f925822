"""Writes replies and history in the AI SDK's format."""

from collections.abc import Iterator
from typing import Any, assert_never

import orjson

from agentkernel_protocol.base import MAX_INTEGER, Json
from agentkernel_server.gateway.ui.bodies import media_type_of
from agentkernel_server.gateway.ui.chat import Answers
from agentkernel_server.gateway.ui.history import History, client_id_of
from agentkernel_server.gateway.ui.reply import (
    Call,
    CallSettled,
    CallStarted,
    Delta,
    Ended,
    Failed,
    InputDelta,
    Retracted,
    StepEnded,
    Update,
    WaitingForPage,
)
from agentkernel_server.util.numbers import first_inexact_number

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "refusal": "content-filter",
    "cancelled": "interrupted",
}
_PART_TYPES = {"text": "text", "thinking": "reasoning"}


class ChunkWriter:
    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._part: tuple[str, str] | None = None
        """The type and id of the text or reasoning that is open."""
        self._streamed_inputs: set[str] = set()
        self._step = "calls" if answers.calls else "none"
        """`model` while the model writes, and then `calls`."""

    def start(self, run_id: str) -> Iterator[Json]:
        yield {"type": "start", "messageId": run_id}
        if self._answers.has_partial_step:
            self._step = "model"
            yield {"type": "reset-step"}

    def chunks(self, update: Update) -> Iterator[Json]:
        match update:
            case Delta():
                part_type = _PART_TYPES[update.kind]
                if self._part is None or self._part[0] != part_type:
                    yield from self._start_step()
                    yield from self._end_part()
                    self._part = part_type, update.step_id
                    yield {"type": f"{part_type}-start", "id": self._part[1]}
                yield {"type": f"{part_type}-delta", "id": self._part[1], "delta": update.text}
            case InputDelta():
                if update.call_id not in self._streamed_inputs:
                    self._streamed_inputs.add(update.call_id)
                    yield from self._start_step()
                    yield {"type": "tool-input-start", "toolCallId": update.call_id, "toolName": update.tool_name}
                yield {"type": "tool-input-delta", "toolCallId": update.call_id, "inputTextDelta": update.text}
            case Retracted():
                self._part, self._streamed_inputs = None, set()
                yield {"type": "reset-step"}
            case StepEnded():
                yield from self._start_step()
                yield from self._end_part()
                yield from _sources(update.step_id, update.citations)
                self._step = "calls"
            case CallStarted():
                yield _input_chunk(update.call, is_for_page=False)
            case CallSettled():
                yield from self._outcome(update.call)
            case WaitingForPage():
                for call in update.calls:
                    yield from self._ask(call)
                yield from self._finish("tool-calls")
            case Ended():
                yield from self._finish(_FINISH_REASONS.get(update.stop_reason, "other"))
            case Failed():
                yield {"type": "error", "errorText": update.message}
            case _:
                assert_never(update)

    def _ask(self, call: Call) -> Iterator[Json]:
        if call.approval and call.needs_approval:
            yield from self._ask_approval(call, call.approval["approval_id"])
        elif call.call_id not in self._answers.asked:
            yield _input_chunk(call, is_for_page=True)

    def _ask_approval(self, call: Call, approval_id: str) -> Iterator[Json]:
        # Asking again would erase a decision that the user has made since the request was sent.
        if approval_id not in self._answers.asked:
            yield {"type": "tool-approval-request", "approvalId": approval_id, "toolCallId": call.call_id}

    def _outcome(self, call: Call) -> Iterator[Json]:
        if call.approval and (call.was_approved or call.was_denied):
            # A denied part is valid only with its approval, which a replay has not sent yet.
            yield from self._ask_approval(call, approval_id := call.approval["approval_id"])
            yield {"type": "tool-approval-response", "approvalId": approval_id, "approved": call.was_approved}
        if call.was_denied:
            yield {"type": "tool-output-denied", "toolCallId": call.call_id}
            return
        stored = call.error_text if call.is_error else _output(call.result)
        result, is_error = self._answers.results.get(call.call_id, (stored, call.is_error))
        # `sendAutomaticallyWhen` sends a page's result again and again, until the part is `providerExecuted`.
        chunk = {"toolCallId": call.call_id, "providerExecuted": True}
        if is_error:
            yield {"type": "tool-output-error", **chunk, "errorText": result}
        else:
            yield {"type": "tool-output-available", **chunk, "output": result}

    def _start_step(self) -> Iterator[Json]:
        if self._step == "calls":
            yield {"type": "finish-step"}
        if self._step != "model":
            self._step = "model"
            yield {"type": "start-step"}

    def _end_part(self) -> Iterator[Json]:
        if self._part is not None:
            yield {"type": f"{self._part[0]}-end", "id": self._part[1]}
            self._part = None

    def _finish(self, reason: str) -> Iterator[Json]:
        yield from self._end_part()
        yield {"type": "finish-step"}
        yield {"type": "finish", "finishReason": reason}


def _input_chunk(call: Call, *, is_for_page: bool) -> Json:
    """The page runs a call when `providerExecuted` is false, so that is sent only once the run waits for the page."""
    chunk = {"type": "tool-input-available", "toolCallId": call.call_id, "toolName": call.tool_name}
    return chunk | {"input": _for_javascript(call.input), "providerExecuted": not is_for_page}


def _output(result: str | None) -> Any:
    """A result is stored as text, and pages expect the object that the tool returned."""
    # The AI SDK refuses a whole stream that has one of these keys.
    if not result or result[0] not in "{[" or "__proto__" in result or '"constructor"' in result:
        return result
    try:
        value = orjson.loads(result)
        orjson.dumps([[[[[[value]]]]]])  # It may be nested too deeply to be written again.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return result
    return result if first_inexact_number(result) else _for_javascript(value)


def _for_javascript(value: Any) -> Any:
    """JavaScript would round a large integer, so the page gets its digits as a string."""
    if isinstance(value, dict):
        return {name: _for_javascript(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_for_javascript, value))
    return str(value) if type(value) is int and abs(value) > MAX_INTEGER else value


def _sources(step_id: str, citations: list[Json]) -> Iterator[Json]:
    titles = {each["url"]: each.get("title") for each in citations if each.get("url")}
    for number, (url, title) in enumerate(titles.items()):
        yield {"type": "source-url", "sourceId": f"{step_id}-{number}", "url": url} | (
            {"title": title} if title else {}
        )


def ui_messages(history: History, *, can_approve: bool) -> list[Json]:
    messages: list[Json] = []
    run_ids: set[str] = set()
    for stored in history.messages:
        parts = [_part(block, stored, history, can_approve=can_approve) for block in stored["content"]]
        if stored["role"] == "user":
            parts.sort(key=lambda part: part["type"] != "file")
            messages.append({"id": client_id_of(stored), "role": "user", "parts": parts})
            continue
        citations = [each for block in stored["content"] for each in block.get("citations", ())]
        parts = [{"type": "step-start"}, *parts, *_sources(stored["step_id"], citations)]
        run_id = stored["run_id"]
        if run_id and messages and messages[-1]["id"] == run_id:
            messages[-1]["parts"] += parts
        else:
            # A steer splits a run's reply, and an inserted message has no run.
            is_first = run_id and run_id not in run_ids
            messages.append({"id": run_id if is_first else stored["message_id"], "role": "assistant", "parts": parts})
            run_ids.add(run_id)
    return messages


def _part(block: Json, stored: Json, history: History, *, can_approve: bool) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]} | ({} if stored["role"] == "user" else {"state": "done"})
    if block["type"] == "thinking":
        return {"type": "reasoning", "id": stored["step_id"], "text": block["thinking"], "state": "done"}
    if block["type"] == "tool_use":
        return _tool_part(history.calls[block["id"]], can_approve=can_approve)
    media_type = media_type_of(block)
    part = {"type": "file", "mediaType": media_type, "url": f"data:{media_type};base64,{block['source']['data']}"}
    return part | ({"filename": block["name"]} if "name" in block else {})


def _tool_part(call: Call, *, can_approve: bool) -> Json:
    part: Json = {"type": f"tool-{call.tool_name}", "toolCallId": call.call_id, "input": _for_javascript(call.input)}
    part["providerExecuted"] = call.is_settled or call.needs_approval or not call.is_external
    if call.approval and call.was_denied:
        return part | {"state": "output-denied", "approval": {"id": call.approval["approval_id"], "approved": False}}
    if call.approval and call.needs_approval and can_approve:
        return part | {"state": "approval-requested", "approval": {"id": call.approval["approval_id"]}}
    if not call.is_settled:
        return part | {"state": "input-available"}
    if call.approval and call.was_approved:
        part["approval"] = {"id": call.approval["approval_id"], "approved": True}
    if call.is_error:
        return part | {"state": "output-error", "errorText": call.error_text}
    return part | {"state": "output-available", "output": _output(call.result)}
