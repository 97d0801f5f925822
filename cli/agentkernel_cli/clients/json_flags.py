"""Reads a flag whose value is a JSON object."""

import contextlib
import json
import math
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from agentkernel_cli.clients.connection import usage_error


def parse_object(flag: str, text: str, example: str) -> dict[str, Any]:
    exact_float = partial(_exact_float, flag)
    try:
        value = json.loads(text, parse_float=exact_float, parse_constant=exact_float)
    except (ValueError, RecursionError) as error:
        raise usage_error(f"{flag} is not valid JSON ({error}); quote it as in {example}.") from None
    if not isinstance(value, dict):
        raise usage_error(f"{flag} must be a JSON object, as in {example}.")
    return value


def _exact_float(flag: str, text: str) -> float:
    number = float(text)
    with contextlib.suppress(InvalidOperation):
        if math.isfinite(number) and Decimal(repr(number)) == Decimal(text):
            return number
    raise usage_error(f"The number {text[:60]} in {flag} cannot be passed on exactly; write it as a string.")
