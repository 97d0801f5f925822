"""Stopping a run so that the application can make room in the context."""

from typing import Any

from agentkernel_server.core import endings, thresholds
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from agentkernel_server.model import provider_secrets


def pause_if_full(change: Change, run: Run) -> bool:
    percent = thresholds.check(change, run)
    pause_at = change.state.settings.pause_at
    rearm(change)
    if not pause_at or percent < pause_at or run.pause_waived:
        return False
    _pause(change, run, "context_threshold")
    return True


def rearm(change: Change) -> None:
    """Lets a run that was resumed while full pause again, once the view has fallen below `pause_at`."""
    run = change.state.active
    if run is not None and run.pause_waived and not _is_full(change):
        run.pause_waived = False
        change.save_run(run)


def _is_full(change: Change) -> bool:
    pause_at = change.state.settings.pause_at
    return bool(pause_at and change.model_input.fullness()["usage_percent"] >= pause_at)


def overflow(change: Change, run: Run, error: KernelError) -> None:
    change.emit("context.overflow", change.model_input.fullness() | {"error": error.message}, run)
    if change.state.settings.pause_at:
        run.refused_view = _view_mark(change)
        _pause(change, run, "context_overflow")
    else:
        endings.fail(change, run, error)


def resume(change: Change, run: Run, reason: str) -> None:
    refused_view, run.refused_view = run.refused_view, None
    run.phase = "ready"
    change.save_run(run)
    change.emit("run.resumed", {"reason": reason}, run)
    if refused_view == _view_mark(change):
        message = "The view is still the one that the provider refused as too long; compact it, then session.retry."
        endings.fail(change, run, KernelError("context_overflow", message, stage="run"))
    else:
        run.pause_waived = _is_full(change)


def _pause(change: Change, run: Run, reason: str) -> None:
    run.phase, run.pause_deadline_ms = "paused", change.now + change.state.settings.pause_timeout_ms
    change.save_run(run)
    change.emit("run.paused", {"reason": reason}, run)


def _view_mark(change: Change) -> list[Any]:
    provider = provider_secrets.masked(change.state.settings.provider)
    return [change.model_input.plain_estimate, len(change.state.visible.shown), provider]
