"""Finds the numbers in JSON text that would change when the text is parsed."""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

# A number with fewer digits and a smaller exponent is always exact.
_MAY_BE_INEXACT = re.compile(r"\d[\d.]{15}|\d[eE][-+]?\d{3}")
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?)')
_LONGEST_INTEGER = 20
_LARGE_FLOAT = re.compile(rb"\de\+?(?:1[89]|[2-9]\d|\d{3})(?:[,\]}]|$)")


def may_have_rounded_integer(encoded: bytes) -> bool:
    """For JSON that orjson has read and written again. It reads an integer past 64 bits as a float."""
    return _LARGE_FLOAT.search(encoded) is not None


def inexact_numbers(text: str) -> Iterator[str]:
    """The kernel holds an integer in 64 bits, and any other number as a double."""
    if _MAY_BE_INEXACT.search(text):
        numbers = (found[1] for found in _STRING_OR_NUMBER.finditer(text) if found[1])
        yield from (number for number in numbers if _MAY_BE_INEXACT.search(number) and not _is_exact(number))


def first_inexact_number(text: str) -> str:
    """Returns the number, cut short for an error message, or "" if all are exact."""
    number = next(inexact_numbers(text), "")
    return number if len(number) <= 60 else f"{number[:60]}…"


def _is_exact(number: str) -> bool:
    if number.lstrip("-").isdigit():
        return len(number) <= _LONGEST_INTEGER and -(2**63) <= int(number) < 2**64
    value = float(number)
    try:
        # Some languages print every double with 17 digits.
        return Decimal(number) in (Decimal(repr(value)), Decimal(f"{value:.17g}"))
    except InvalidOperation:
        return False
