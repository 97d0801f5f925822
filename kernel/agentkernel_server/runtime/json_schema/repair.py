"""Repairs the mistakes in a model's tool input that have only one reading under the tool's schema.

These are JSON text where the schema takes no string, null for an optional argument that takes no null, and a whole
number that is written as a float. The result is validated afterwards, so the schema is only approximated here.
"""

from decimal import Decimal
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.util.numbers import first_inexact_number

_MAX_DEPTH = 64
_MAX_BRANCHES = 64
_MAX_STEPS = 1_000_000
_TYPE_OF = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_ANY_TYPE = frozenset(_TYPE_OF.values())
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

Branch = tuple[Json, ...]
"""One way to satisfy a schema: the schemas that must all hold."""


class Repairer:
    def __init__(self, schema: Json, *, only_numbers: bool = False) -> None:
        """`only_numbers` is for valid input, whose text and nulls some branch of the schema takes as they are."""
        self._root = schema
        self._only_numbers = only_numbers
        self._branches: dict[int, list[Branch]] = {}
        self._steps = 0
        self.inexact_integer: float | None = None
        """A value such as 1e23 where an integer is wanted. The tool would convert it to another integer."""

    def repair(self, value: Json) -> Json:
        """Returns the same object if there is nothing to repair, and never changes it."""
        repaired: Json = self._value(value, self._expand(self._root, 0), 0)
        return value if self._steps > _MAX_STEPS else repaired

    def _value(self, value: Any, branches: list[Branch], depth: int) -> Any:
        self._steps += sum(map(len, branches)) + 1
        if depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return value
        types = _types_of(branches)
        if type(value) is str and "string" not in types and not self._only_numbers:
            value = _parsed(value, types)
        if type(value) is float and "integer" in types and "number" not in types:
            if type(value := _whole(value)) is float and value.is_integer():
                self.inexact_integer = value
            return value
        if type(value) is dict:
            return self._object(value, [each for each in branches if "object" in _types(each)], depth)
        if type(value) is list:
            return self._array(value, [each for each in branches if "array" in _types(each)], depth)
        return value

    def _object(self, value: Json, branches: list[Branch], depth: int) -> Json:
        branches = [branch for branch in branches if _may_be(branch, value)] or branches
        repaired: Json = {}
        for name, item in value.items():
            declaring = [each for each in branches if any(name in _map(part, "properties") for part in each)]
            inner = self._union([[_of_property(part, name) for part in each] for each in declaring or branches])
            is_wrong_null = item is None and not self._only_numbers and "null" not in _types_of(inner)
            if is_wrong_null and not _is_required(name, branches):
                continue
            repaired[name] = self._value(item, inner, depth + 1)
        is_same = len(repaired) == len(value) and all(repaired[name] is value[name] for name in value)
        return value if is_same else repaired

    def _array(self, value: list[Any], branches: list[Branch], depth: int) -> list[Any]:
        repaired = []
        for index, item in enumerate(value):
            inner = self._union([[_of_item(part, index) for part in each] for each in branches])
            repaired.append(self._value(item, inner, depth + 1))
        return value if all(new is old for new, old in zip(repaired, value, strict=True)) else repaired

    def _union(self, alternatives: list[list[Any]]) -> list[Branch]:
        if self._steps > _MAX_STEPS:
            return [()]
        branches = [
            branch for schemas in alternatives for branch in self._product([self._expand(each, 0) for each in schemas])
        ]
        return branches if alternatives and len(branches) <= _MAX_BRANCHES else [()]

    def _expand(self, schema: Any, depth: int) -> list[Branch]:
        """Returns the schema's alternatives. `[()]` allows any value, and so allows no repair."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return [] if schema is False else [()]
        if id(schema) not in self._branches:
            self._branches[id(schema)] = [()]  # In case the schema refers to itself.
            factors: list[list[Branch]] = [[(schema,)], self._expand(self._target(schema.get("$ref")), depth + 1)]
            factors += (self._expand(each, depth + 1) for each in _list(schema, "allOf"))
            for union in filter(None, (_list(schema, "anyOf"), _list(schema, "oneOf"))):
                factors.append([branch for each in union for branch in self._expand(each, depth + 1)])
            self._branches[id(schema)] = self._product(factors)
        return self._branches[id(schema)]

    def _product(self, factors: list[list[Branch]]) -> list[Branch]:
        branches: list[Branch] = [()]
        for factor in factors:
            self._steps += len(branches) * len(factor)
            if len(branches) * len(factor) > _MAX_BRANCHES:
                return [()]
            branches = [(*left, *right)[:_MAX_BRANCHES] for left in branches for right in factor]
        return branches

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return None
        target: Any = self._root
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target


def _types_of(branches: list[Branch]) -> frozenset[str]:
    return frozenset().union(*map(_types, branches))


def _types(branch: Branch) -> frozenset[str]:
    types = _ANY_TYPE
    for part in branch:
        if "type" in part:
            named = {str(each) for each in (part["type"] if isinstance(part["type"], list) else [part["type"]])}
        elif values := [part["const"]] if "const" in part else _list(part, "enum")[:_MAX_BRANCHES]:
            named = {_TYPE_OF[type(each)] for each in values} if len(values) < _MAX_BRANCHES else set(_ANY_TYPE)
        else:
            continue
        types &= named | ({"integer"} if "number" in named else set()) | ({"null"} if part.get("nullable") else set())
    return types


def _parsed(text: str, types: frozenset[str]) -> Any:
    try:
        value = orjson.loads(_PYTHON_WORDS.get(text, text))
    except orjson.JSONDecodeError:
        return text
    if type(value) is float and "number" not in types:
        value = _whole(value)
    return value if _TYPE_OF[type(value)] in types and not first_inexact_number(text) else text


def _whole(number: float) -> int | float:
    """Goes by the digits that were written, since a large double is near those but not equal to them."""
    return int(Decimal(repr(number))) if number.is_integer() and -(2**63) < number < 2**64 else number


def _may_be(branch: Branch, value: Json) -> bool:
    """False if the branch belongs to another value of the union's discriminator."""
    properties = (_map(part, "properties") for part in branch)
    schemas = (
        (each[name], item) for each in properties for name, item in value.items() if type(item) is str and name in each
    )
    return all(schema.get("const", item) == item for schema, item in schemas if isinstance(schema, dict))


def _is_required(name: str, branches: list[Branch]) -> bool:
    return all(any(name in _list(part, "required") for part in branch) for branch in branches)


def _of_property(schema: Json, name: str) -> Any:
    other = True if "patternProperties" in schema else schema.get("additionalProperties", True)
    return _map(schema, "properties").get(name, other)


def _of_item(schema: Json, index: int) -> Any:
    leading = _list(schema, "prefixItems")
    return leading[index] if index < len(leading) else schema.get("items", True)


def _map(schema: Json, keyword: str) -> Json:
    return schema[keyword] if isinstance(schema.get(keyword), dict) else {}


def _list(schema: Json, keyword: str) -> list[Any]:
    return schema[keyword] if isinstance(schema.get(keyword), list) else []
