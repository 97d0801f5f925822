"""Chooses the form of each optional parameter of a request, avoiding the forms that the provider has refused."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Parameter = Literal[
    "output_schema",
    "tool_choice",
    "temperature",
    "summary",
    "tools_with_thinking",
    "thinking_type",
    "effort",
    "max_tokens",
    "max_tokens_field",
    "stream_options",
    "include",
    "cache_control",
    "developer_role",
    "file_part",
    "stale_thinking",
    "old_thinking",
    "reasoning_fields",
]
ANY = "*"
"""The value of a refusal that holds for every value of its parameter."""
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_DEPENDS_ON_THINKING: tuple[Parameter, ...] = ("temperature", "tool_choice")


class Refusal(NamedTuple):
    parameter: Parameter
    value: str
    """For `max_tokens`, the highest value that is accepted."""
    thinking: bool | None = None
    """For a parameter that depends on thinking: whether the request turned thinking on or off, or did neither."""


class Options:
    def __init__(self, refusals: frozenset[Refusal]) -> None:
        self.refusals = refusals
        self.thinking: bool | None = None
        """Whether this request turns thinking on or off. Set it before choosing a parameter that depends on it."""
        self.sent: dict[Parameter, Sequence[str]] = {}
        """For each parameter in the request, its value and then the values to fall back to."""
        self.changes: dict[str, str] = {}
        """For each of the client's settings that is not sent as it was given, a sentence for the client."""

    def choose(self, parameter: Parameter, values: Sequence[str]) -> str | None:
        """Returns the first value that has not been refused, or None if the parameter must be left out."""
        left = [value for value in values if not self.is_refused(parameter, value)] if self.refusals else values
        if not left:
            return None
        self.sent[parameter] = left
        return left[0]

    def allows(self, parameter: Parameter, value: str = "") -> bool:
        return self.choose(parameter, (value,)) is not None

    def is_refused(self, parameter: Parameter, value: str = "") -> bool:
        refusals = self.refusals
        return bool(refusals) and not refusals.isdisjoint(self.refusal(parameter, each) for each in (value, ANY))

    def refusal(self, parameter: Parameter, value: str) -> Refusal:
        return Refusal(parameter, value, self.thinking if parameter in _DEPENDS_ON_THINKING else None)

    def effort(self, wanted: str, accepted: Sequence[str] | None) -> str | None:
        """Returns the accepted level that is nearest to `wanted`. It turns thinking off only if `wanted` does."""
        place, high = EFFORTS.index(wanted), EFFORTS.index("high")
        places = sorted(range(min(place, 1), len(EFFORTS)), key=lambda each: (abs(each - place), abs(each - high)))
        levels = (EFFORTS[each] for each in places)
        return self.choose("effort", [level for level in levels if accepted is None or level in accepted])

    def max_tokens(self, wanted: int) -> int:
        limit = min([wanted, *(int(each.value) for each in self.refusals if each.parameter == "max_tokens")])
        self.sent["max_tokens"] = (str(limit),)
        return limit
