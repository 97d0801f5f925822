"""Writes replies and history in AG-UI's format."""

from collections.abc import Iterator
from typing import Any, assert_never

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

    def __init__(self, thread_id: str, request_run_id: str, run_id: str, messages: list[Any]) -> None:
        self._ids = {"threadId": thread_id, "runId": request_run_id}
        self._run_id = run_id
        self._kept = list(messages)
        self._step: list[tuple[Json, list[str]]] = []
        """The messages of the model call in progress, each with its deltas."""
        self._is_open = False
        self._caller: Json | None = None
        """The message that gets the step's tool calls."""

    def started(self) -> Json:
        return {"type": "RUN_STARTED", **self._ids}

    def snapshot(self) -> Json:
        return {"type": "MESSAGES_SNAPSHOT", "messages": self._kept}

    def events(self, update: Update) -> Iterator[Json]:
        match update:
            case Delta():
                yield from self._delta(update)
            case InputDelta():
                pass  # Arguments cannot be corrected once they are sent, and the kernel may repair them.
            case Retracted():
                yield from self._retract()
            case StepEnded():
                yield from self._end_step(update.message_id)
            case CallStarted():
                yield from self._call(update.call)
            case CallSettled():
                self._kept.append(message := _tool_message(update.call))
                yield {
                    "type": "TOOL_CALL_RESULT",
                    "messageId": message["id"],
                    "toolCallId": update.call.call_id,
                    "content": message["content"],
                    "role": "tool",
                }
            case WaitingForPage():
                interrupts = [
                    _interrupt(call, call.approval) for call in update.calls if call.approval and call.needs_approval
                ]
                yield {"type": "RUN_FINISHED", **self._ids} | (
                    {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}
                )
            case Ended():
                yield from self._end_message()
                yield {"type": "RUN_FINISHED", **self._ids}
            case Failed():
                yield {"type": "RUN_ERROR", "message": update.message, "code": update.code}
            case _:
                assert_never(update)

    def _delta(self, delta: Delta) -> Iterator[Json]:
        role = "assistant" if delta.kind == "text" else "reasoning"
        if not delta.text:
            return
        if not self._is_open or self._step[-1][0]["role"] != role:
            yield from self._end_message()
            message_id, self._is_open = f"{self._run_id}-{delta.seq}", True
            self._step.append(({"id": message_id, "role": role}, []))
            if role == "reasoning":
                yield {"type": "REASONING_START", "messageId": message_id}
            yield {"type": f"{_EVENT_PREFIXES[role]}_START", "messageId": message_id, "role": role}
        message, deltas = self._step[-1]
        deltas.append(delta.text)
        yield {"type": f"{_EVENT_PREFIXES[role]}_CONTENT", "messageId": message["id"], "delta": delta.text}

    def _end_message(self) -> Iterator[Json]:
        if self._is_open:
            message, self._is_open = self._step[-1][0], False
            yield {"type": f"{_EVENT_PREFIXES[message['role']]}_END", "messageId": message["id"]}
            if message["role"] == "reasoning":
                yield {"type": "REASONING_END", "messageId": message["id"]}

    def _retract(self) -> Iterator[Json]:
        if not self._step:
            return
        yield from self._end_message()
        void, self._step = [message for message, _ in self._step if message["role"] == "reasoning"], []
        # The client keeps its reasoning messages unless the snapshot has one.
        if void and not any(isinstance(each, dict) and each.get("role") == "reasoning" for each in self._kept):
            self._kept.append(void[0] | {"content": ""})
        yield self.snapshot()

    def _end_step(self, message_id: str) -> Iterator[Json]:
        yield from self._end_message()
        messages, self._step = [message | {"content": "".join(deltas)} for message, deltas in self._step], []
        self._kept += messages
        has_text = messages and messages[-1]["role"] == "assistant"
        self._caller = messages[-1] if has_text else {"id": message_id, "role": "assistant"}

    def _call(self, call: Call) -> Iterator[Json]:
        caller = self._caller = self._caller or {"id": f"{call.call_id}-call", "role": "assistant"}
        if "toolCalls" not in caller and "content" not in caller:
            self._kept.append(caller)
        caller.setdefault("toolCalls", []).append(entry := _tool_call(call))
        ids = {"toolCallId": call.call_id}
        yield {"type": "TOOL_CALL_START", **ids, "toolCallName": call.tool_name, "parentMessageId": caller["id"]}
        yield {"type": "TOOL_CALL_ARGS", **ids, "delta": entry["function"]["arguments"]}
        yield {"type": "TOOL_CALL_END", **ids}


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
    return {"id": f"{call.call_id}-result", "role": "tool", "toolCallId": call.call_id, "content": content}


def ag_ui_messages(history: History, *, without_reply_of: str | None = None) -> list[Json]:
    messages: list[Json] = []
    for stored in history.messages:
        blocks = stored["content"]
        if stored["role"] == "user":
            content = (
                stored["text"] if [block["type"] for block in blocks] == ["text"] else list(map(_user_part, blocks))
            )
            messages.append({"id": client_id_of(stored), "role": "user", "content": content})
        elif stored["run_id"] != without_reply_of:
            messages += _step_messages(stored, history)
    return messages


def _step_messages(stored: Json, history: History) -> Iterator[Json]:
    def joined(kind: str) -> str:
        return "".join(block[kind] for block in stored["content"] if block["type"] == kind)

    if thinking := joined("thinking"):
        yield {"id": f"{stored['message_id']}-reasoning", "role": "reasoning", "content": thinking}
    calls = [history.calls[block["id"]] for block in stored["content"] if block["type"] == "tool_use"]
    fields = {"content": joined("text"), "toolCalls": list(map(_tool_call, calls))}
    if given := {name: value for name, value in fields.items() if value}:
        yield {"id": stored["message_id"], "role": "assistant"} | given
    yield from (_tool_message(call) for call in calls if call.is_settled)


def _user_part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    part = {
        "type": block["type"],
        "source": {"type": "data", "value": block["source"]["data"], "mimeType": media_type_of(block)},
    }
    return part | ({"metadata": {"filename": block["name"]}} if "name" in block else {})
