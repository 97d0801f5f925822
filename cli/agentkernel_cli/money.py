"""Prints amounts of money exactly, and never with an exponent."""

import json
import re
from decimal import Decimal

import orjson


class Dollars(Decimal):
    @classmethod
    def of(cls, *amounts: float) -> "Dollars":
        """Returns the exact sum of the amounts, as they are written in JSON."""
        return cls(sum((Decimal(repr(amount)) for amount in amounts), Decimal()).normalize())

    def __str__(self) -> str:
        return format(self, "f")

    def with_symbol(self) -> str:
        whole, _, fraction = str(self).partition(".")
        return f"${int(whole):,}.{fraction:0<2}"


def json_with_dollars(value: object) -> str:
    """Returns JSON in ASCII, with each `Dollars` as a plain number."""
    text = orjson.dumps(value, default=lambda dollars: orjson.Fragment(str(dollars))).decode()
    return re.sub(r"[^ -~]+", lambda found: json.dumps(found[0])[1:-1], text)
