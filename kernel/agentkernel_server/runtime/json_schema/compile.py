"""Compiles a client's JSON Schema and validates values, with no limit on cost. `validator` decides where this runs.

The tool checks its input again with its own types, and this check must not refuse what that one would take. So a
keyword that languages read differently gets its most permissive meaning.
"""

from itertools import islice
from typing import Any

import jsonschema_rs
import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model import loose_schemas
from agentkernel_server.runtime.json_schema import patterns

_MAX_PROBLEMS = 3
_PROBLEM_LENGTH = 300


class Unusable(Exception):
    """Says what is wrong with a schema."""


class Undecided(Exception):
    """The pattern engine gave up, so the value may or may not fit. The library calls such a value invalid."""


class Compiled:
    def __init__(self, schema: Any) -> None:
        """Raises Unusable."""
        self._originals: dict[str, str] = {}
        """The client's own spelling of each pattern that was rewritten."""
        for classes in (patterns.UNICODE, patterns.BEYOND_ASCII):
            try:
                # `offline`: a `$ref` reads no URL and no file.
                self._validator = jsonschema_rs.validator_for(self._permissive(schema, classes, True), offline=True)
                return
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                problem = self._fault_in_schema(error)
                if not self._originals:
                    break
        raise Unusable(problem)

    def is_valid(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def problems(self, value: Any, *, only_first: bool = False) -> str:
        """Describes an invalid value. Use `only_first` for a large one: the library finds all errors at once."""
        errors: list[jsonschema_rs.ValidationError] = []
        try:
            if only_first:
                self._validator.validate(value)
            else:
                errors += islice(self._validator.iter_errors(value), _MAX_PROBLEMS)
        except jsonschema_rs.ValidationError as error:
            errors.append(error)
        errors = list(map(_cause, errors))
        if any(isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded) for error in errors):
            raise Undecided
        return "; ".join(map(self._fault_in_value, errors)) or "it does not fit the schema"

    def _permissive(self, given: Any, classes: patterns.Classes, widen: bool) -> Any:
        """`widen` is false inside `not`, where a schema that accepts more makes the whole accept less."""
        if isinstance(given, list):
            return [self._permissive(each, classes, widen) for each in given]
        if not isinstance(given, dict):
            return given
        schema: Json = dict(given)
        for name, value in given.items():
            if name in loose_schemas.SCHEMA_KEYWORDS or name in loose_schemas.SCHEMA_LIST_KEYWORDS:
                schema[name] = self._permissive(value, classes, widen != (name == "not"))
            elif (name in loose_schemas.SCHEMA_MAP_KEYWORDS or name == "dependencies") and isinstance(value, dict):
                keys = (self._pattern(key, classes, True) if name == "patternProperties" else key for key in value)
                schema[name] = dict(zip(keys, self._permissive(list(value.values()), classes, widen), strict=True))
        if isinstance(schema.get("pattern"), str):
            schema["pattern"] = self._pattern(schema["pattern"], classes, widen)
        if widen and isinstance(schema.get("format"), str):
            del schema["format"]  # Older drafts enforce it, more strictly than most languages' own types.
        if widen and schema.get("nullable") is True:  # From OpenAPI 3.0.
            for name, null in (("type", "null"), ("enum", None)):
                if name in schema and null not in (values := loose_schemas.as_list(schema[name])):
                    schema[name] = [*values, null]
        return schema

    def _pattern(self, pattern: str, classes: patterns.Classes, widen: bool) -> str:
        rewritten = patterns.rewrite(pattern, classes, widen=widen)
        if rewritten != pattern:
            self._originals[rewritten] = pattern
        return rewritten

    def _fault_in_schema(self, error: Exception) -> str:
        message, path = str(getattr(error, "message", error)), getattr(error, "instance_path", ())
        if isinstance(pattern := getattr(error, "instance", None), str) and pattern in self._originals:
            message = f'{orjson.dumps(self._originals[pattern]).decode()} is not a "regex"'
        return f"at {self._place(path)}, {_short(message)}" if path else _short(message)

    def _fault_in_value(self, error: jsonschema_rs.ValidationError) -> str:
        message, pattern = error.message, getattr(error.kind, "pattern", None)
        if pattern in self._originals:
            message = message.replace(f'"{pattern}"', f'"{self._originals[pattern]}"')
        place = f"at {self._place(error.instance_path)}, " if error.instance_path else ""
        keyword = next((step for step in reversed(error.schema_path) if isinstance(step, str)), "false")
        return f"{place}{_short(message)} (keyword: {_short(keyword)})"

    def _place(self, path: Any) -> str:
        return _short("".join(f"/{self._originals.get(step, step)}" for step in path))


def _cause(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """If only one branch of a union has the value's type, as in an optional argument, its error says more."""
    branches = [errors[0] for errors in getattr(error.kind, "context", ()) if errors and error.kind.name == "anyOf"]
    fitting = [each for each in branches if each.kind.name != "type" or each.instance_path != error.instance_path]
    return _cause(fitting[0]) if len(fitting) == 1 else error


def _short(text: str) -> str:
    """Shortens text in the middle, since a message quotes the value before it says what is wrong."""
    half = _PROBLEM_LENGTH // 2
    return text if len(text) <= _PROBLEM_LENGTH else f"{text[:half]}…{text[-half:]}"
