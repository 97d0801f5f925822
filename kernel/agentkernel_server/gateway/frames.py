"""Decodes a frame's JSON within limits. Clients use many languages, so decoding is lenient where that is safe."""

import gc
import re
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.commands.request import RequestId
from agentkernel_server.errors import KernelError
from agentkernel_server.util.surrogates import without_lone_surrogates

PARSE_ERROR_ID = "parse_error"

_REQUEST_ID = re.compile(rb'"request_id"\s*:\s*("[\w .:/-]{0,256}"|\d{1,18})')
# Two bytes of a frame can become a hundred in memory, so a limit on size is not enough.
_MAX_VALUES = 2_000_000
_CHUNK_BYTES = 1 << 18


def decode(data: bytes) -> Json:
    if len(data) > _MAX_VALUES and _has_too_many_values(data):
        message = f"The frame has more than {_MAX_VALUES} JSON values; send such data as one string of JSON text."
        raise KernelError("limit_exceeded", message, stage="parse")
    try:
        frame = orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            frame = orjson.loads(without_lone_surrogates(data))
        except orjson.JSONDecodeError as error:
            if "depth" in error.msg:
                raise _too_deep() from None
            if "infinity" in error.msg:
                message = f"The number at character {error.pos} is too large for a double; send it as a string."
                raise KernelError("limit_exceeded", message, stage="parse") from None
            message = f"The frame is not JSON ({error.msg}, at character {error.pos}); send one JSON object a frame."
            raise KernelError("parse_error", message, stage="parse") from None
    if not isinstance(frame, dict):
        raise KernelError("parse_error", "The frame is not a JSON object; send one object a frame.", stage="parse")
    return frame


def _has_too_many_values(data: bytes) -> bool:
    """Counts the commas and opening brackets outside strings, without parsing the frame."""
    if _count_separators(data) <= _MAX_VALUES:
        return False
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = quotes = 0
    for start in range(0, len(data), _CHUNK_BYTES):
        parts = data[start : start + _CHUNK_BYTES].split(b'"')
        count += _count_separators(b"".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
        if count > _MAX_VALUES:
            return True
    return False


def _count_separators(data: bytes) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def id_of_undecoded(data: bytes, error: KernelError) -> RequestId:
    """Finds the id in a frame that exceeds a limit and so cannot be parsed. The sender waits for that id."""
    match = _REQUEST_ID.search(data) if error.code == "limit_exceeded" else None
    found: RequestId = orjson.loads(match[1].lstrip(b"0") or b"0") if match else PARSE_ERROR_ID
    return found


def check_depth(frame: Json, data: bytes, limit: int) -> None:
    if data.count(b"{") + data.count(b"[") <= limit:
        return
    level: list[Any] = [frame]
    for _ in range(limit):
        # Collects the items of this level's lists and dicts, ten times faster than a loop.
        if not (level := gc.get_referents(*level)):
            return
    if not {dict, list}.isdisjoint(map(type, level)):
        raise _too_deep()


def _too_deep() -> KernelError:
    return KernelError("limit_exceeded", "The frame is nested deeper than max_json_depth; flatten it.", stage="parse")


def request_id_of(frame: Json) -> RequestId:
    given = frame.get("request_id")
    if given is None:
        return ""
    if isinstance(given, RequestId) and not isinstance(given, bool):
        return given
    raise KernelError("invalid_request", "request_id must be a string or an integer.")
