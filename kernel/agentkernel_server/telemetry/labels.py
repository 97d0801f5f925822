"""Names that clients and models choose, made fit for a log line, a label or a span."""

from agentkernel_server.core.change import Change

_MAX_NAME = 128


class Labels:
    """Gives the first values that it sees as they are and `other` for the rest, so that series cannot pile up."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._seen: set[str] = set()

    def __call__(self, value: str) -> str:
        value = shortened(value)
        if value not in self._seen:
            if len(self._seen) >= self._most:
                return "other"
            self._seen.add(value)
        return value


def shortened(name: str) -> str:
    return name[:_MAX_NAME]


def span_id(own_id: str) -> str:
    """The random end of a run's or a call's id, which is the same after a restart."""
    return own_id[-16:]


def tool_name(change: Change, name: str) -> str:
    """A name that the model made up is content."""
    return shortened(name) if name in change.model_input.tools else "unknown"
