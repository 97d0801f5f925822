"""Rejects unknown fields where ignoring them would allow more than the client meant.

A `StrictParams` model rejects every unknown field. Any other model rejects a name that resembles one of its
`guard_fields`, which are the fields that restrict a command. Other unknown fields only get a warning.
"""

import difflib
import re
from functools import cache
from itertools import islice
from typing import get_args

from agentkernel_protocol.base import Json, Params, StrictParams
from agentkernel_protocol.commands import Command
from agentkernel_protocol.frames import CommandFrame
from agentkernel_server.errors import KernelError

_FRAME_FIELDS = {*CommandFrame.model_fields, "type"}
_MIN_SIMILARITY = 0.8
# Comparing names is slow, and a payload may have 100,000.
MAX_COMPARED_FIELDS = 256


def check(command: Command, frame: Json, payload: Json) -> None:
    model = command.params
    if not _FRAME_FIELDS.issuperset(frame):
        extra = {name: value for name, value in frame.items() if name not in _FRAME_FIELDS}
        if name := _first_rejected(model, extra, known=frozenset()):
            fix = "put its fields in payload, and remove any other"
            raise KernelError("invalid_request", f"{command.name} has no field {name[:80]!r} beside payload; {fix}.")
    _check_object(command, model, payload, "")


def _check_object(command: Command, model: type[Params], given: Json, path: str) -> None:
    known = _field_names(model)
    if not known.issuperset(given) and (name := _first_rejected(model, given, known)):
        guess, fields = _similar_guard(model, name), ", ".join(sorted(known))
        # A name like `approved_input` resembles a field that is there already, so a guess would mislead.
        fix = f"did you mean {guess}?" if guess and guess not in given else f"remove it, as the fields are {fields}."
        raise KernelError("invalid_request", f"{command.name} has no field {path + name[:80]!r}; {fix}")
    for field, inner in _strict_parts(model).items():
        if isinstance(value := given.get(field), dict):
            _check_object(command, inner, value, f"{path}{field}.")


def _first_rejected(model: type[Params], given: Json, known: frozenset[str]) -> str | None:
    unknown = (name or '""' for name, value in given.items() if name not in known and value is not None)
    if issubclass(model, StrictParams):
        return next(unknown, None)
    # A value of false asks for no guard, so ignoring it allows nothing more.
    compared = islice(unknown, MAX_COMPARED_FIELDS)
    return next((name for name in compared if given.get(name) is not False and _similar_guard(model, name)), None)


def _similar_guard(model: type[Params], name: str) -> str | None:
    """Returns the path of the guard that the name resembles, such as `limits.max_steps` for `maxSteps`."""
    guards, normalized = _guards(model), _normalize(name[:80])
    matches = difflib.get_close_matches(normalized, guards, n=1, cutoff=_MIN_SIMILARITY)
    # The second kind of match is for names like `requires_approval`.
    matches += (guard for guard in guards if guard in normalized)
    return guards[matches[0]] if matches else None


def _normalize(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@cache
def _field_names(model: type[Params]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


@cache
def _strict_parts(model: type[Params]) -> dict[str, type[StrictParams]]:
    return {
        name: each
        for name, field in model.model_fields.items()
        for each in (field.annotation, *get_args(field.annotation))
        if isinstance(each, type) and issubclass(each, StrictParams)
    }


@cache
def _guards(model: type[Params]) -> dict[str, str]:
    """Returns the paths of the model's guards, by normalized name. Every field of a strict model is a guard."""
    names = model.model_fields if issubclass(model, StrictParams) else model.guard_fields
    guards = {_normalize(name): name for name in names if name in model.model_fields}
    for field, inner in _strict_parts(model).items():
        if field in names:
            guards |= {_normalize(name): f"{field}.{name}" for name in inner.model_fields}
    return guards
