"""Tokens and money. Money is counted in whole nanodollars, so that sums are exact."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json

_NANOS_PER_DOLLAR = 10**9
_FORMAT_1_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
COUNTS = (*_FORMAT_1_COUNTS, "reasoning_tokens")


def to_nanos(dollars: float | Decimal) -> int:
    return round(Decimal(str(dollars)) * _NANOS_PER_DOLLAR) if dollars else 0


def to_dollars(nanos: int) -> float:
    return nanos / _NANOS_PER_DOLLAR


def format_dollars(nanos: int) -> str:
    return f"${Decimal(nanos) / _NANOS_PER_DOLLAR:f}"


class Usage(NamedTuple):
    input_tokens: int = 0
    """The whole input, with what was read from or written to the provider's cache."""
    output_tokens: int = 0
    """The whole output, with the reasoning."""
    cache_read_tokens: int = 0
    cache_creation_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False
    cost: int | None = 0
    """In nanodollars. None if the price of any of the tokens is unknown."""

    def __add__(self, other: "Usage") -> "Usage":  # type: ignore[override]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_creation_tokens + other.cache_creation_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.estimated or other.estimated,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "Usage":
        """Reads the form of `wire`, in which any field may be missing."""
        get = stored.get
        given, written, dollars = get("input_tokens", 0), get("output_tokens", 0), get("cost_usd")
        cost = to_nanos(dollars) if dollars is not None else None if given or written else 0
        read, cached = get("cache_read_tokens", 0), get("cache_creation_tokens", 0)
        return cls(given, written, read, cached, get("reasoning_tokens", 0), get("estimated", False), cost)

    def added_to(self, stored: Json, *, for_format_1: bool = False) -> Json:
        """Returns a stored total with this usage added. Fields that this release does not know are kept."""
        total: Json = {**stored, **(Usage.restore(stored) + self).wire()}
        return {name: total[name] for name in _FORMAT_1_COUNTS} if for_format_1 else total

    def wire(self) -> events.Usage:
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_creation_tokens": self.cache_creation_tokens,
            "reasoning_tokens": self.reasoning_tokens,
            "estimated": self.estimated,
            "cost_usd": None if self.cost is None else to_dollars(self.cost),
        }
