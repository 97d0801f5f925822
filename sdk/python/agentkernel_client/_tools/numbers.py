"""Finds a number that validation has changed by converting it to or from a float."""

import dataclasses
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import BaseModel, Secret

_LONG_INTEGER = re.compile(r"-?[0-9]{16,300}")


def changed_number(written: Any, validated: Any) -> int | float | None:
    """Returns a number of the JSON value `written` that `validated` holds only approximately.

    Aliases and validators move values, so this looks for the result of the conversion anywhere in `validated`.
    """
    numbers = list(_numbers_in(written))
    at_risk = {converted: number for number in numbers if (converted := _inexact_conversion(number))}
    if not at_risk:
        return None
    added = Counter(map(_key, _numbers_in(validated))) - Counter(map(_key, numbers))
    return next((number for converted, number in at_risk.items() if converted in added), None)


def _key(number: Any) -> tuple[bool, Any]:
    return isinstance(number, float), number


def _inexact_conversion(number: int | float) -> tuple[bool, Any] | None:
    if isinstance(number, int):
        return None if float(number) == number else _key(float(number))
    # The model wrote the digits of `repr`, but `int` and `Fraction` take the float's binary value.
    return None if Decimal(repr(number)) == number else _key(Fraction(number))


def _numbers_in(value: Any) -> Iterator[Any]:
    waiting, seen = [value], {}
    while waiting:
        each = waiting.pop()
        if isinstance(each, int | float | Fraction) or (isinstance(each, Decimal) and each.is_finite()):
            yield each
        elif isinstance(each, str):
            # A dict's key and a complex number are written as strings.
            yield from map(int, _LONG_INTEGER.findall(each))
        elif id(each) not in seen:
            # A validator may have made a cycle, such as a link from a child to its parent.
            seen[id(each)] = each
            waiting += _parts_of(each)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, BaseModel):
        return [*vars(value).values(), value.model_extra]
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, Secret):
        return [value.get_secret_value()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return list(value) if isinstance(value, list | tuple | set | frozenset | deque) else []
