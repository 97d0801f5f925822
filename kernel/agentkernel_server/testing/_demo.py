"""The reply when nothing is scripted: enough of a model to try a client and its tools."""

import itertools
import json
import re
from typing import Any

from agentkernel_server.testing._apis.validation import ParsedRequest
from agentkernel_server.testing._types import Call, Json, Reply

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NUMBER = re.compile(r"(?<!\w)-?\d{1,15}(?:\.\d+)?")
_FILLER = frozenset({"get", "fetch", "current"})
_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "email": "user@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_MAX_DEPTH = 8
_MAX_REPEATS = 1000


def demo_reply(parsed: ParsedRequest) -> Reply:
    last = parsed.turns[-1] if parsed.turns else None
    user_text = last.text if last else ""
    answered = last is not None and last.role == "tool"
    if parsed.must_call or not answered:
        name = _named_tool(parsed.callable_tools, user_text) or (parsed.callable_tools[0] if parsed.must_call else None)
        if name:
            return Reply(calls=[Call(name, _Example(parsed.tools[name], user_text).value or {})])
    if parsed.output_schema is not None:
        return Reply(json.dumps(_Example(parsed.output_schema, user_text).value, ensure_ascii=False))
    if answered:
        results = list(itertools.takewhile(lambda turn: turn.role == "tool", reversed(parsed.turns)))
        user_text = "\n".join(turn.text for turn in reversed(results))
    return Reply(user_text if user_text.strip() else "There was no text to repeat.")


def _named_tool(tools: list[str], user_text: str) -> str | None:
    """Returns the tool whose name best matches the user's words. "time" alone also matches `get_time`."""
    user_words = _words(user_text)
    named = [tool for tool in tools if (words := _words(tool)) and (words - _FILLER or words) <= user_words]
    return max(named, key=lambda tool: len(_words(tool) & user_words), default=None)


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


class _Example:
    """Builds a value for a schema, filling the required fields from the user's words and numbers."""

    def __init__(self, schema: Json, user_text: str) -> None:
        self._root = schema
        self._user_text = user_text
        self._numbers = (float(number) for number in _NUMBER.findall(user_text))
        self.value = self._value(schema, 0)

    def _value(self, schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return None
        match schema:
            case {"$ref": str(reference)}:
                target: Any = self._root
                for key in reference.split("/")[1:]:
                    target = target.get(key) if isinstance(target, dict) else None
                return self._value(target, depth + 1)
            case {"enum": [first, *_] as options}:
                return next((option for option in options if _words(str(option)) & _words(self._user_text)), first)
            case {"const": value} | {"default": value} | {"examples": [value, *_]}:
                return value
            case {"anyOf": [first, *_]} | {"oneOf": [first, *_]} | {"allOf": [first, *_]}:
                return self._value(first, depth + 1)
            case {"type": [first, *_]}:
                return self._value({**schema, "type": first}, depth + 1)
            case {"required": list(required), "properties": dict(properties)}:
                return {str(name): self._value(properties.get(str(name), {}), depth + 1) for name in required}
            case {"type": "object"}:
                return {}
            case {"type": "array"}:
                count = min(int(_bound(schema, "minItems", 1)), _MAX_REPEATS)
                return [self._value(schema.get("items", {}), depth + 1)] * count
            case {"type": "integer" | "number" as kind}:
                low = _bound(schema, "minimum", _bound(schema, "exclusiveMinimum", float("-inf")) + 1)
                high = _bound(schema, "maximum", _bound(schema, "exclusiveMaximum", float("inf")) - 1)
                number = min(max(next(self._numbers, 1.0), low), high) if low <= high else (low + high) / 2
                return int(number) if kind == "integer" or number == int(number) else number
            case {"type": "boolean"}:
                return True
            case {"type": "null"}:
                return None
            case {"format": str(name)} if name in _FORMATS:
                return _FORMATS[name]
        text = (self._user_text or "example").ljust(min(int(_bound(schema, "minLength", 0)), _MAX_REPEATS), ".")
        return text[: int(_bound(schema, "maxLength", len(text)))]


def _bound(schema: Json, keyword: str, otherwise: float) -> float:
    value = schema.get(keyword)
    return value if isinstance(value, int | float) else otherwise
