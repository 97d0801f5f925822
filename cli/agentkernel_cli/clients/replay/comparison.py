"""Pairs the calls of a replayed turn with the recorded ones."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agentkernel_client.types import ToolResultBlock

Status = Literal["same", "reordered", "not_in_record", "not_made"]


@dataclass(eq=False)
class Call:
    name: str
    input: dict[str, Any]
    """What the model wrote."""
    step: int
    """Counted from 1 in the turn. Calls of the same step are parallel."""
    repaired_input: dict[str, Any] | None = None
    result: ToolResultBlock | None = None
    """Set for a recorded call."""

    def is_like(self, other: "Call") -> bool:
        return self.name == other.name and (
            _equal(self.input, other.input) or _equal(self._tool_input, other._tool_input)
        )

    @property
    def _tool_input(self) -> dict[str, Any]:
        return self.input if self.repaired_input is None else self.repaired_input


@dataclass(frozen=True)
class Pair:
    status: Status
    recorded: Call | None
    replayed: Call | None


@dataclass
class Comparison:
    not_made: list[Call]
    """The recorded calls that the replay has not made so far. Each can be made once."""
    made: list[Pair] = field(default_factory=list)

    def add(self, call: Call) -> Call | None:
        """Returns the recorded call that answers `call`, if there is one."""
        recorded = next((each for each in self.not_made if each.is_like(call)), None)
        if recorded is None:
            self.made.append(Pair("not_in_record", None, call))
            return None
        self.not_made.remove(recorded)
        # Parallel calls have no order, on either side.
        is_late = any(
            pair.recorded and pair.replayed and pair.replayed.step < call.step and pair.recorded.step > recorded.step
            for pair in self.made
        )
        self.made.append(Pair("reordered" if is_late else "same", recorded, call))
        return recorded

    @property
    def pairs(self) -> list[Pair]:
        return [*self.made, *(Pair("not_made", call, None) for call in self.not_made)]

    @property
    def differs(self) -> bool:
        return any(pair.status != "same" for pair in self.pairs)


def _equal(left: Any, right: Any) -> bool:
    """Compares JSON values. Python's own comparison takes `true` for 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[name], right[name]) for name in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
