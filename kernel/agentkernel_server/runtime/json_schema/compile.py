"""Compiling a client's JSON Schema and judging a value by it, at whatever cost. `schemas` decides where this runs."""

from itertools import islice
from typing import Any

import jsonschema_rs

_PROBLEMS_TOLD = 3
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
    """For a value that is not valid. The library finds every error before it yields one, hence `only_first`."""
    errors: list[jsonschema_rs.ValidationError] = []
    try:
        if only_first:
            validator.validate(value)
        else:
            errors += islice(validator.iter_errors(value), _PROBLEMS_TOLD)
    except jsonschema_rs.ValidationError as error:
        errors.append(error)
    if any(isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded) for error in errors):
        raise Undecided
    return "; ".join(map(_sentence, errors)) or "it does not fit the schema"


def _sentence(error: jsonschema_rs.ValidationError) -> str:
    place = f"at /{_short('/'.join(map(str, error.instance_path)))}, " if error.instance_path else ""
    return place + _short(error.message)


def _short(text: str) -> str:
    """Keeps the end too, since a message quotes the value before it says what is wrong."""
    half = _PROBLEM_LENGTH // 2
    return text if len(text) <= _PROBLEM_LENGTH else f"{text[:half]}…{text[-half:]}"
