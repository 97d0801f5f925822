"""From a frame's bytes to a command. Clients are written in many languages, so this is lenient where it is safe."""

import codecs
import difflib
import gc
import re
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import ValidationError

from agentkernel_protocol.base import Json, Params
from agentkernel_protocol.commands import COMMANDS, Command
from agentkernel_protocol.frames import MAX_SESSION_ID_LENGTH
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import unknown_fields

RequestId = str | int | float
PARSE_ERROR_ID = "parse_error"

_HIGH, _LOW = rb"[89abAB][0-9a-fA-F]{2}", rb"[c-fC-F][0-9a-fA-F]{2}"
_LONE_ESCAPED = re.compile(rb"\\u[dD](?:%b(?!\\u[dD]%b)|(?<!\\u[dD]%b\\u[dD])%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_LONE_ENCODED = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_NEVER_IN_UTF8 = b"\xff"
_REQUEST_ID = re.compile(rb'"request_id"\s*:\s*("[\w .:/-]{0,256}"|\d{1,18})')
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Each takes some hundred bytes until the pieces are joined.
_REPLACED_AT_ONCE = 1 << 20
_MOST_WARNINGS = 20
# Two bytes of a frame can become a hundred in memory, so its size alone is not limit enough.
_MOST_VALUES = 2_000_000
_PIECE_BYTES = 1 << 18


def decode(data: bytes) -> Json:
    if len(data) > _MOST_VALUES and _has_too_many_values(data):
        message = f"The frame has more than {_MOST_VALUES} JSON values; send such data as one string of JSON text."
        raise KernelError("limit_exceeded", message, stage="parse")
    try:
        frame = orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            frame = orjson.loads(without_lone_surrogates(data))
        except orjson.JSONDecodeError as error:
            if "depth" in error.msg:
                raise _too_deep() from None
            message = f"The frame is not JSON ({error.msg}, at character {error.pos}); send one JSON object a frame."
            raise KernelError("parse_error", message, stage="parse") from None
    if not isinstance(frame, dict):
        raise KernelError("parse_error", "The frame is not a JSON object; send one object a frame.", stage="parse")
    return frame


def _has_too_many_values(data: bytes) -> bool:
    """Counts the commas and opening brackets outside strings, and builds nothing."""
    if _marks_in(data) <= _MOST_VALUES:
        return False
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = quotes = 0
    for start in range(0, len(data), _PIECE_BYTES):
        parts = data[start : start + _PIECE_BYTES].split(b'"')
        count += _marks_in(b"".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
        if count > _MOST_VALUES:
            return True
    return False


def _marks_in(data: bytes) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def without_lone_surrogates(data: bytes) -> bytes:
    if _NEVER_IN_UTF8 in data:
        return data
    # With the escaped backslashes set aside, each one that is left begins an escape.
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\\\\", _NEVER_IN_UTF8)
    for lone in (_LONE_ESCAPED, _LONE_ENCODED):
        replaced = _REPLACED_AT_ONCE
        while replaced == _REPLACED_AT_ONCE:
            data, replaced = lone.subn("\N{REPLACEMENT CHARACTER}".encode(), data, _REPLACED_AT_ONCE)
    return data.replace(_NEVER_IN_UTF8, b"\\\\")


def id_of_undecoded(data: bytes, error: KernelError) -> RequestId:
    """A frame that is only past a limit is still JSON, and its sender waits for an answer under its own id."""
    match = _REQUEST_ID.search(data) if error.code == "limit_exceeded" else None
    found: RequestId = orjson.loads(match[1].lstrip(b"0") or b"0") if match else PARSE_ERROR_ID
    return found


def check_depth(frame: Json, data: bytes, limit: int) -> None:
    if data.count(b"{") + data.count(b"[") <= limit:
        return
    level: list[Any] = [frame]
    for _ in range(limit):
        # All the items of the level's lists and dicts, in a tenth of the time that a loop takes.
        if not (level := gc.get_referents(*level)):
            return
    if not {dict, list}.isdisjoint(map(type, level)):
        raise _too_deep()


def check_breadth(frame: Json, limit: int) -> None:
    """Each item of a field costs a check, or an error, or a row. Those of a tool's own data cost none."""
    payload = frame.get("payload")
    if not isinstance(payload, dict):
        return
    fields = payload.items() if len(payload) <= limit else [("payload", payload)]
    for name, value in fields:
        if (type(value) is list or type(value) is dict) and len(value) > limit and name not in ("result", "progress"):
            message = f"{name[:80]!r} has more than {limit} items; send fewer in one command."
            raise KernelError("limit_exceeded", message, stage="parse")


def _too_deep() -> KernelError:
    return KernelError("limit_exceeded", "The frame is nested deeper than max_json_depth; flatten it.", stage="parse")


def request_id_of(frame: Json) -> RequestId:
    given = frame.get("request_id")
    if given is None:
        return ""
    if isinstance(given, RequestId) and not isinstance(given, bool):
        return given
    raise KernelError("invalid_request", "request_id must be a string or an integer.")


def command_of(frame: Json) -> Command:
    name = frame.get("command")
    if not isinstance(name, str):
        raise KernelError("invalid_request", 'The frame names no command; add one, such as "command": "session.send".')
    if name not in COMMANDS:
        guess = difflib.get_close_matches(name[:80], COMMANDS, n=1)
        mend = f"did you mean {guess[0]}?" if guess else "the hello frame lists those that there are."
        raise KernelError("unknown_command", f"There is no command {name[:80]!r}; {mend}")
    return COMMANDS[name]


def session_id_of(given: object, field: str = "session_id") -> str:
    """Empty for none."""
    if given is None:
        return ""
    if type(given) is int:
        return str(given)
    if not isinstance(given, str) or len(given) > MAX_SESSION_ID_LENGTH or _CONTROL.search(given):
        rule = f"a string of up to {MAX_SESSION_ID_LENGTH} characters with no control character, or an integer"
        raise KernelError("invalid_request", f"{field} must be {rule}.")
    return given


def params_of(command: Command, frame: Json) -> tuple[Params, list[str]]:
    """With the warnings for the response."""
    payload = frame.get("payload")
    # PHP and Lua write an empty map as an empty list.
    if payload is None or payload == []:
        payload = {}
    if not isinstance(payload, dict):
        raise KernelError("invalid_request", "payload must be a JSON object.")
    unknown_fields.check(command, frame, payload)
    try:
        params = command.params.model_validate(payload)
    except ValidationError as error:
        raise KernelError("invalid_request", _explain(command, error)) from None
    ignored = zip(_unknown_fields(params), range(_MOST_WARNINGS), strict=False)
    return params, [f"{command.name} has no field {name[:80]!r}, so it was ignored." for name, _ in ignored]


def _unknown_fields(params: Params) -> Iterator[str]:
    yield from params.model_extra or ()
    for name, value in params.__dict__.items():
        if isinstance(value, Params):
            yield from (f"{name}.{inner}" for inner in _unknown_fields(value))


def _explain(command: Command, error: ValidationError) -> str:
    """Never quotes a value, which may be a key."""
    problem = error.errors(include_url=False, include_input=False)[0]
    # The location also names the member of a union that was tried.
    path = [str(part)[:80] for part in problem["loc"] if isinstance(part, int) or re.fullmatch(r"[a-z_0-9]+", part)]
    field = ".".join(part for part in path if part not in ("str", "int", "bool"))
    if problem["type"] == "missing":
        return f"{command.name} needs payload.{field}; add it."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"payload.{field} of {command.name} is wrong: {reason[0].lower()}{reason[1:]}."
