"""Reduces responses and events to what an end user may see. Only fields of the allowlist ever pass."""

from collections.abc import Callable
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.users import FAILURE_FIELDS, USER_COMMANDS, USER_EVENTS, Fields
from agentkernel_server.core.builtin_specs import BUILTIN_TOOLS
from agentkernel_server.model.users import User

_CODES_ABOUT_THE_COMMAND = frozenset(
    {"parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "limit_exceeded"}
)
_GENERAL_MESSAGES = {
    "forbidden": "This is not allowed.",
    "overloaded": "The service is busy; try again in a moment.",
    "budget_exceeded": "A usage limit has been reached.",
    "context_overflow": "The conversation is too long; start a new one.",
    "blocked": "The text was blocked.",
}
_ENVELOPE = ("type", "event_type", "session_id", "run_id", "trace_id", "timestamp", "id", "event_seq")


def shows_tool(user: User, tool_name: str) -> bool:
    """The input and output of a built-in tool quote seeds, prompts and child agents."""
    return user.shows_tools and tool_name not in BUILTIN_TOOLS


def failure(payload: Json, for_users: str = "") -> Json:
    shown: Json = _keep(payload, FAILURE_FIELDS) | {"source": "kernel", "stage": "command"}
    is_about_command = payload["code"] in _CODES_ABOUT_THE_COMMAND and payload["source"] == "kernel"
    if for_users:
        return shown | {"error": for_users}
    return shown if is_about_command and "run_id" not in payload else _with_general_error(shown)


def _with_general_error(record: Json) -> Json:
    if "code" not in record:
        return record
    code = "provider_error" if record["code"].startswith("provider_") else record["code"]
    return record | {"code": code, "error": _GENERAL_MESSAGES.get(code, "The agent could not answer; try again.")}


def result(user: User, command: str, payload: Json) -> Json:
    # Listings hold items that are already encoded.
    payload = orjson.loads(orjson.dumps(payload))
    if command in _RESULT_RULES:
        field, rule = _RESULT_RULES[command]
        payload = payload | {field: [rule(user, each) for each in payload[field]]} if field else rule(user, payload)
    shown: Json = _keep(payload, USER_COMMANDS[command].result)
    return shown


def event(user: User, frame: bytes) -> bytes | None:
    """Returns None if the user may not know of the event. A response, which is reduced earlier, passes unchanged."""
    if frame.startswith(b'{"type":"response"'):
        return frame
    given = orjson.loads(frame)
    name = "tool.call.observed" if given["event_type"] == "tool.call.request" else given["event_type"]
    if name not in USER_EVENTS or (payload := _payload(user, name, given["payload"])) is None:
        return None
    envelope = {field: given[field] for field in _ENVELOPE}
    return orjson.dumps(envelope | {"event_type": name, "payload": _keep(payload, USER_EVENTS[name])})


def _payload(user: User, name: str, payload: Json) -> Json | None:
    match name:
        case "model.delta":
            return payload if payload["event_type"] == "text" or user.shows_thinking else None
        case "tool.input.delta" | "tool.call.progress":
            return payload if shows_tool(user, payload["tool_name"]) else None
        case "tool.call.observed" | "tool.call.detached" | "tool.call.result":
            return _call(user, payload)
        case "approval.updated":
            return _approval(user, payload)
        case "message.added":
            return payload | {"content": ""} if payload.get("automatic") else payload
        case "run.failed":
            return _with_general_error(payload)
    return payload


def _call(user: User, call: Json) -> Json:
    if shows_tool(user, call["tool_name"]) or call.get("is_answered_by_user"):
        return call
    return _without(call, "result") if call.get("external") else _without(call, "result", "input")


def _approval(user: User, approval: Json) -> Json:
    if approval["status"] != "committed" or not user.can_approve:
        approval = _without(approval, "reason")  # After a decision, it may be another person's note.
    # Input that another person has edited was never the user's to approve.
    may_approve_input = user.can_approve and "requested_input" not in approval
    return approval if may_approve_input or shows_tool(user, approval["tool_name"]) else _without(approval, "input")


_RESULT_RULES: dict[str, tuple[str, Callable[[User, Json], Json]]] = {
    "run.get": ("", lambda _, run: _with_general_error(run)),
    "run.list": ("runs", lambda _, run: _with_general_error(run)),
    "tool.call.status": ("", _call),
    "tool.call.list": ("calls", _call),
    "approval.decide": ("", _approval),
    "approval.list": ("approvals", _approval),
}
"""By command: the field that holds a list, if any, and what to hide in the payload or in each item."""


def _without(record: Json, *names: str) -> Json:
    return {name: value for name, value in record.items() if name not in names}


def _keep(value: Any, fields: Fields | None) -> Any:
    if fields is None or value is None:
        return value
    if isinstance(value, list):
        return [_keep(each, fields) for each in value]
    return {name: _keep(value[name], inner) for name, inner in fields.items() if name in value}
