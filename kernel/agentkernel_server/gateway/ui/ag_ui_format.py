"""Writes replies and history in AG-UI's format."""

from collections.abc import Iterator
from itertools import takewhile
from typing import assert_never

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.gateway.ui.bodies import media_type_of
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

_DECISION_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_EVENT_PREFIXES = {"assistant": "TEXT_MESSAGE", "reasoning": "REASONING_MESSAGE"}


class EventWriter:
    """Keeps a copy of the client's messages, because text can be taken back only with a snapshot of them all."""

    def __init__(self, thread_id: str, request_run_id: str, messages: list[Json], discarded: set[str]) -> None:
        self._discarded = discarded
        self._ids = {"threadId": thread_id, "runId": request_run_id}
        self._kept = {message["id"]: message for message in messages}
        self._step: dict[str, tuple[str, list[str]]] = {}
        """By id, the role and the deltas of each message of the model call in progress."""
        self._open_id: str | None = None
        self._caller_id = next((each["id"] for each in reversed(messages) if each.get("toolCalls")), "")
        """The message that gets the step's tool calls."""

    def started(self) -> Json:
        return {"type": "RUN_STARTED", **self._ids}

    def replace_messages(self, messages: list[Json]) -> Iterator[Json]:
        # The page names its own results, and a new id would move a result to the end.
        result_ids = {each.get("toolCallId"): each["id"] for each in self._kept.values() if each["role"] == "tool"}
        wanted: dict[str, Json] = {}
        for message in messages:
            message_id: str = result_ids.get(message.get("toolCallId", "")) or message["id"]
            wanted[message_id] = message | {"id": message_id}
        # The client keeps its reasoning messages unless the snapshot has one. A replay or a retry fills it again.
        if not any(message["role"] == "reasoning" for message in messages):
            for message in [each for each in self._kept.values() if each["role"] == "reasoning"][:1]:
                wanted[message["id"]] = {"id": message["id"], "role": "reasoning", "content": ""}
        # The client leaves the messages that it has in place, and appends the others. So remove any that must move.
        staying = [message_id for message_id in self._kept if message_id in wanted]
        in_place = list(takewhile(lambda ids: ids[0] == ids[1], zip(staying, wanted, strict=False)))
        if len(in_place) < len(staying):
            yield {"type": "MESSAGES_SNAPSHOT", "messages": list(wanted.values())[: len(in_place)]}
        self._kept = wanted
        yield {"type": "MESSAGES_SNAPSHOT", "messages": list(wanted.values())}

    def events(self, update: Update) -> Iterator[Json]:
        match update:
            case Delta():
                yield from self._delta(update)
            case InputDelta():
                pass  # Arguments cannot be corrected once they are sent, and the kernel may repair them.
            case Retracted():
                yield from self._retract()
            case StepEnded():
                yield from self._end_step()
                self._caller_id = update.step_id
            case CallStarted():
                yield from self._call(update.call)
            case CallSettled():
                yield from self._result(update.call)
            case WaitingForPage():
                interrupts = [
                    _interrupt(call, call.approval) for call in update.calls if call.approval and call.needs_approval
                ]
                yield {"type": "RUN_FINISHED", **self._ids} | (
                    {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}
                )
            case Ended():
                yield from self._end_message()
                outcome = {"outcome": {"type": "cancelled"}} if update.stop_reason == "cancelled" else {}
                yield {"type": "RUN_FINISHED", **self._ids, **outcome}
            case Failed():
                yield {"type": "RUN_ERROR", "message": update.message, "code": update.code}
            case _:
                assert_never(update)

    def _delta(self, delta: Delta) -> Iterator[Json]:
        if not delta.text:
            return
        role = "assistant" if delta.kind == "text" else "reasoning"
        message_id = delta.step_id if role == "assistant" else _reasoning_id(delta.step_id)
        if message_id != self._open_id:
            yield from self._end_message()
            self._open_id = message_id
            self._step.setdefault(message_id, (role, []))
            if role == "reasoning":
                yield {"type": "REASONING_START", "messageId": message_id}
            yield {"type": f"{_EVENT_PREFIXES[role]}_START", "messageId": message_id, "role": role}
        self._step[message_id][1].append(delta.text)
        yield {"type": f"{_EVENT_PREFIXES[role]}_CONTENT", "messageId": message_id, "delta": delta.text}

    def _end_message(self) -> Iterator[Json]:
        if self._open_id is not None:
            message_id, role, self._open_id = self._open_id, self._step[self._open_id][0], None
            yield {"type": f"{_EVENT_PREFIXES[role]}_END", "messageId": message_id}
            if role == "reasoning":
                yield {"type": "REASONING_END", "messageId": message_id}

    def _retract(self) -> Iterator[Json]:
        if self._step:
            before_step = list(self._kept.values())
            yield from self._end_step()
            yield from self.replace_messages(before_step)

    def _end_step(self) -> Iterator[Json]:
        yield from self._end_message()
        for message_id, (role, deltas) in self._step.items():
            self._kept[message_id] = {"id": message_id, "role": role, "content": "".join(deltas)}
        self._step = {}

    def _call(self, call: Call) -> Iterator[Json]:
        caller = self._kept.setdefault(self._caller_id, {"id": self._caller_id, "role": "assistant"})
        caller["toolCalls"] = [*(caller.get("toolCalls") or ()), entry := _tool_call(call)]
        ids = {"toolCallId": call.call_id}
        yield {"type": "TOOL_CALL_START", **ids, "toolCallName": call.tool_name, "parentMessageId": caller["id"]}
        yield {"type": "TOOL_CALL_ARGS", **ids, "delta": entry["function"]["arguments"]}
        yield {"type": "TOOL_CALL_END", **ids}

    def _result(self, call: Call) -> Iterator[Json]:
        message = _tool_message(call)
        held = next((each for each in self._kept.values() if each.get("toolCallId") == call.call_id), None)
        if held is None:
            self._kept[message["id"]] = message
            fields = {name: message[name] for name in ("toolCallId", "content", "role")}
            yield {"type": "TOOL_CALL_RESULT", "messageId": message["id"], **fields}
        elif call.call_id in self._discarded and (held.get("error") or held.get("content")) != message["content"]:
            yield from self.replace_messages([message if each is held else each for each in self._kept.values()])


def result_id_of(call_id: str) -> str:
    """The id of a tool message that the kernel wrote. A page names its own."""
    return f"{call_id}-result"


def _reasoning_id(step_id: str) -> str:
    return f"{step_id}-reasoning"


def _interrupt(call: Call, approval: Json) -> Json:
    return {
        "id": approval["approval_id"],
        "reason": "tool_call",
        "toolCallId": call.call_id,
        "responseSchema": _DECISION_SCHEMA,
    }


def _tool_call(call: Call) -> Json:
    function = {"name": call.tool_name, "arguments": orjson.dumps(call.input).decode()}
    return {"id": call.call_id, "type": "function", "function": function}


def _tool_message(call: Call) -> Json:
    content = call.error_text if call.is_error else call.result or ""
    return {"id": result_id_of(call.call_id), "role": "tool", "toolCallId": call.call_id, "content": content}


def ag_ui_messages(history: History, *, streamed_run_id: str | None = None) -> list[Json]:
    """Leaves out what the streamed run wrote after its last tool call, because its stream continues from there."""
    steps = [each for each in history.messages if each["role"] == "assistant" and each["run_id"] == streamed_run_id]
    streamed = {each["step_id"] for each in takewhile(lambda step: not _call_ids(step), reversed(steps))}
    messages: list[Json] = []
    for stored in history.messages:
        blocks = stored["content"]
        if stored["role"] == "user":
            content = (
                stored["text"] if [block["type"] for block in blocks] == ["text"] else list(map(_user_part, blocks))
            )
            messages.append({"id": client_id_of(stored), "role": "user", "content": content})
        elif stored["step_id"] not in streamed:
            messages += _step_messages(stored, history)
    return messages


def _call_ids(stored: Json) -> list[str]:
    return [block["id"] for block in stored["content"] if block["type"] == "tool_use"]


def _step_messages(stored: Json, history: History) -> Iterator[Json]:
    def joined(kind: str) -> str:
        return "".join(block[kind] for block in stored["content"] if block["type"] == kind)

    if thinking := joined("thinking"):
        yield {"id": _reasoning_id(stored["step_id"]), "role": "reasoning", "content": thinking}
    calls = [history.calls[call_id] for call_id in _call_ids(stored)]
    fields = {"content": joined("text"), "toolCalls": list(map(_tool_call, calls))}
    if given := {name: value for name, value in fields.items() if value}:
        yield {"id": stored["step_id"], "role": "assistant"} | given
    yield from (_tool_message(call) for call in calls if call.is_settled)


def _user_part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    part = {
        "type": block["type"],
        "source": {"type": "data", "value": block["source"]["data"], "mimeType": media_type_of(block)},
    }
    return part | ({"metadata": {"filename": block["name"]}} if "name" in block else {})
