"""Checks a frame's command, session id and payload against the command table."""

import difflib
import json
import re
from collections.abc import Iterator

import orjson
from pydantic import ValidationError

from agentkernel_protocol.base import Json, Params
from agentkernel_protocol.commands import COMMANDS, Command
from agentkernel_protocol.frames import MAX_SESSION_ID_LENGTH
from agentkernel_server.commands import unknown_fields
from agentkernel_server.errors import KernelError
from agentkernel_server.util.numbers import inexact_numbers, may_have_rounded_integer
from agentkernel_server.util.surrogates import without_lone_surrogates

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_WARNINGS = 20
_MAX_ITEMS = 100_000
_FIELDS_WITH_IDS = ("metadata", "progress")


def command_of(frame: Json) -> Command:
    name = frame.get("command")
    if not isinstance(name, str):
        raise KernelError("invalid_request", 'The frame names no command; add one, such as "command": "session.send".')
    if name not in COMMANDS:
        guess = difflib.get_close_matches(name[:80], COMMANDS, n=1)
        hint = f"did you mean {guess[0]}?" if guess else "the hello frame and /v1/openapi.json list the commands."
        raise KernelError("unknown_command", f"There is no command {name[:80]!r}; {hint}")
    return COMMANDS[name]


def session_id_of(given: object, field: str = "session_id") -> str:
    """Returns an empty string if no id was given."""
    if given is None:
        return ""
    if type(given) is int:
        return str(given)
    if not isinstance(given, str) or len(given) > MAX_SESSION_ID_LENGTH or _CONTROL.search(given):
        rule = f"a string of up to {MAX_SESSION_ID_LENGTH} characters with no control character, or an integer"
        raise KernelError("invalid_request", f"{field} must be {rule}.")
    return given


def unless_deleted_since(frame: Json) -> int | None:
    seq = frame.get("unless_deleted_since")
    if seq is None or (type(seq) is int and seq >= 0):
        return seq
    raise KernelError("invalid_request", "unless_deleted_since must be an event_seq, or 0.")


def check_item_counts(frame: Json, frame_bytes: int, max_subscriptions: int) -> None:
    """Limits the items in each field, since each costs a check or a row. A tool's own output is exempt."""
    payload, limit = frame.get("payload"), max(_MAX_ITEMS, max_subscriptions)
    if frame_bytes <= limit or not isinstance(payload, dict):
        return
    for name, value in payload.items() if len(payload) <= limit else [("payload", payload)]:
        if (type(value) is list or type(value) is dict) and len(value) > limit and name not in ("result", "progress"):
            message = f"{name[:80]!r} has more than {limit} items; send fewer in one command."
            raise KernelError("limit_exceeded", message, stage="parse")


def check_exact_integers(params: Params, data: bytes) -> None:
    """These fields hold the application's own values. Two ids that were rounded could become the same."""
    fields = vars(params)
    for name in _FIELDS_WITH_IDS:
        if (value := fields.get(name)) and may_have_rounded_integer(orjson.dumps(value)):
            exact = json.loads(without_lone_surrogates(data))["payload"].get(name)
            inexact = inexact_numbers(json.dumps(exact))
            if number := next((each for each in inexact if each.lstrip("-").isdigit()), None):
                message = f"The integer {number[:60]} in {name} does not fit in 64 bits; send it as a string."
                raise KernelError("invalid_request", message)


def params_of(command: Command, frame: Json) -> tuple[Params, list[str]]:
    """Returns the validated payload, and the warnings for the response."""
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
    ignored = zip(_unknown_fields(params), range(_MAX_WARNINGS), strict=False)
    return params, [f"{command.name} has no field {name[:80]!r}, so it was ignored." for name, _ in ignored]


def _unknown_fields(params: Params) -> Iterator[str]:
    yield from params.model_extra or ()
    for name, value in params.__dict__.items():
        if isinstance(value, Params):
            yield from (f"{name}.{inner}" for inner in _unknown_fields(value))


def _explain(command: Command, error: ValidationError) -> str:
    """Describes the first problem without quoting a value, which could be an API key."""
    problem = error.errors(include_url=False, include_input=False)[0]
    # The location also names the member of a union that was tried.
    path = [str(part)[:80] for part in problem["loc"] if isinstance(part, int) or re.fullmatch(r"[a-z_0-9]+", part)]
    field = ".".join(part for part in path if part not in ("str", "int", "bool"))
    if problem["type"] == "missing":
        return f"{command.name} needs payload.{field}; add it."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"payload.{field} of {command.name} is wrong: {reason[0].lower()}{reason[1:]}."
