"""Limits the names that clients and models choose, before they go in a log line, a metric label or a span."""

from agentkernel_server.core.change import Change

_MAX_NAME = 128


class Labels:
    """Limits a label's cardinality: the first `max_values` distinct values pass, and the rest become `other`."""

    def __init__(self, max_values: int) -> None:
        self._max_values = max_values
        self._seen: set[str] = set()

    def __call__(self, value: str) -> str:
        value = shortened(value)
        if value not in self._seen:
            if len(self._seen) >= self._max_values:
                return "other"
            self._seen.add(value)
        return value


def shortened(name: str) -> str:
    return name[:_MAX_NAME]


def span_id(own_id: str) -> str:
    """Returns the random end of a run's or a call's id, so the span id is the same after a restart."""
    return own_id[-16:]


def tool_name(change: Change, name: str) -> str:
    """Hides a name that the model made up, because such a name is conversation content."""
    return shortened(name) if name in change.model_input.tools else "unknown"
