"""Compiles a client's JSON Schema and validates values, with no limit on cost. `validator` decides where this runs."""

from itertools import islice
from typing import Any

import jsonschema_rs

_MAX_PROBLEMS = 3
_PROBLEM_LENGTH = 300


class Unusable(Exception):
    """Says what is wrong with a schema."""


class Undecided(Exception):
    """The pattern engine gave up, so the value may or may not fit. The library calls such a value invalid."""


def compiled(schema: Any) -> jsonschema_rs.Validator:
    try:
        # `offline`: a `$ref` reads no URL and no file.
        return jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise Unusable(_short(str(getattr(error, "message", error)))) from None


def problems(validator: jsonschema_rs.Validator, value: Any, *, only_first: bool = False) -> str:
    """Describes an invalid value. Use `only_first` for a large one: the library finds all errors before yielding."""
    errors: list[jsonschema_rs.ValidationError] = []
    try:
        if only_first:
            validator.validate(value)
        else:
            errors += islice(validator.iter_errors(value), _MAX_PROBLEMS)
    except jsonschema_rs.ValidationError as error:
        errors.append(error)
    if any(isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded) for error in errors):
        raise Undecided
    return "; ".join(map(_sentence, errors)) or "it does not fit the schema"


def _sentence(error: jsonschema_rs.ValidationError) -> str:
    place = f"at /{_short('/'.join(map(str, error.instance_path)))}, " if error.instance_path else ""
    return place + _short(error.message)


def _short(text: str) -> str:
    """Shortens text in the middle, since a message quotes the value before it says what is wrong."""
    half = _PROBLEM_LENGTH // 2
    return text if len(text) <= _PROBLEM_LENGTH else f"{text[:half]}…{text[-half:]}"
