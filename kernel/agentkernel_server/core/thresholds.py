"""Telling the application that the context is filling."""

from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run


def check(change: Change, run: Run) -> int:
    """Fires each threshold that has been crossed since it was armed, and gives the percent in use."""
    fullness = change.model_input.fullness()
    percent: int = fullness["usage_percent"]
    figures = change.state.row.figures
    crossed = [threshold for threshold in change.state.settings.thresholds if percent >= threshold]
    for threshold in crossed:
        if threshold not in figures.get("fired", ()):
            change.emit("context.threshold.reached", fullness | {"threshold": threshold}, run)
    figures["fired"] = crossed
    return percent


def rearm(change: Change) -> None:
    """After any change, since the view may shrink and grow again between two checks."""
    figures = change.state.row.figures
    if figures.get("fired"):
        percent = change.model_input.fullness()["usage_percent"]
        figures["fired"] = [threshold for threshold in figures["fired"] if percent >= threshold]
