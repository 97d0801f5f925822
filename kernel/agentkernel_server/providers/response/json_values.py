"""Makes the JSON values of a reply safe to store."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.providers.response.sse import read_leniently
from agentkernel_server.util.numbers import inexact_numbers

_MAX_DEPTH = 100
_LONG_NUMBER = re.compile(rb"-?\d[\d.eE+-]{4,}+")


def fix_surrogates(text: str) -> str:
    """Joins the halves of surrogate pairs, and replaces a half that is alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def sanitized(value: Any, depth: int) -> Any:
    """Returns the value in a form that orjson can write. Raises ValueError if it is too deep to be stored."""
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, str):
        return fix_surrogates(value)
    if isinstance(value, list):
        return [sanitized(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {fix_surrogates(name): sanitized(item, depth + 1) for name, item in value.items()}
    return float(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def approximate_size(values: list[Any]) -> int:
    """Returns the approximate length of JSON values as text. Empties the list."""
    size = 0
    while values:
        value = values.pop()
        size += 2 + (len(value) if isinstance(value, str) else 0)
        if isinstance(value, dict):
            values += [*value, *value.values()]
        elif isinstance(value, list):
            values += value
    return size


def numbers_in(value: Any) -> Iterator[int | float]:
    values = [value]
    while values:
        value = values.pop()
        if type(value) in (int, float):
            yield value
        elif isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value


def inexact_numbers_in_reads(reads: list[bytes]) -> Iterator[str]:
    """A read may start inside a string, so this finds numbers in strings too."""
    return inexact_numbers(b" ".join(_LONG_NUMBER.findall(b"".join(reads))).decode())


def read_object(text: str) -> Json | None:
    try:
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            if "\\ud" not in text.lower():
                return None
            value = sanitized(read_leniently(text.encode()), 0)
        if text.count("{") + text.count("[") > _MAX_DEPTH - 8:
            sanitized(value, 8)
    except (ValueError, OverflowError):
        return None
    return {} if value is None else value if isinstance(value, dict) else None
