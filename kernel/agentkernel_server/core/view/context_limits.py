"""Telling the application that the context is filling, and pausing a run so that the application can make room."""

from typing import Any, Literal

from agentkernel_protocol import typed_events as events
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import StartModelCall
from agentkernel_server.core.model_input import InputSize
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.errors import KernelError
from agentkernel_server.model import provider_secrets


def check_thresholds(change: Change, run: Run, size: InputSize) -> None:
    """Announces each threshold that the view has newly crossed."""
    stats, percent = change.state.row.stats, size.percent
    crossed = [threshold for threshold in sorted(set(change.state.effective.thresholds)) if percent >= threshold]
    for threshold in crossed:
        if threshold not in stats.fired:
            change.emit(events.CONTEXT_THRESHOLD_REACHED({**size.usage(), "threshold": threshold}), run)
    stats.estimated_tokens, stats.fired = size.tokens, crossed


def update_stats(change: Change) -> None:
    """Called after a change, since the view may shrink below a threshold and grow again between two checks."""
    if change.effects and type(change.effects[-1]) is StartModelCall:
        return  # `pause_if_full` has just measured the view.
    stats, size = change.state.row.stats, change.model_input.size()
    stats.estimated_tokens = size.tokens
    if stats.fired:
        stats.fired = [threshold for threshold in stats.fired if size.percent >= threshold]


def pause_if_full(change: Change, run: Run, size: InputSize) -> bool:
    check_thresholds(change, run, size)
    rearm_pause(change)
    if run.pause_waived or not _is_full(change):
        return False
    _pause(change, run, "context_threshold")
    return True


def pause_on_overflow(change: Change, run: Run, error: KernelError) -> bool:
    """For a view that the provider refused as too long. Returns False if the application has not enabled pausing."""
    change.emit(events.CONTEXT_OVERFLOW({**change.model_input.size().usage(), "error": error.message}), run)
    if not change.state.effective.pause_at:
        return False
    run.refused_view = _view_fingerprint(change)
    _pause(change, run, "context_overflow")
    return True


def end_pause(change: Change, run: Run, reason: Literal["requested", "timeout"]) -> KernelError | None:
    """Returns an error if the view is still the one that the provider refused."""
    refused_view, run.refused_view = run.refused_view, None
    run.phase = "ready"
    change.save_run(run)
    change.emit(events.RUN_RESUMED({"reason": reason}), run)
    if refused_view == _view_fingerprint(change):
        message = "The view is still the one that the provider refused as too long; compact it, then session.retry."
        return KernelError("context_overflow", message, stage="run")
    run.pause_waived = _is_full(change)
    return None


def needs_room(change: Change, run: Run) -> bool:
    """For a paused run: whether the reason for the pause still holds."""
    return _is_full(change) or run.refused_view == _view_fingerprint(change)


def inherit_pausing(state: SessionState, source: SessionSettings) -> None:
    """No client watches a new fork or child, so it pauses only if the kernel is to summarise."""
    if state.effective.on_pause == "summarize":
        if source.is_own("pause_at"):
            state.settings.set("pause_at", source.pause_at)
    elif state.effective.pause_at:
        state.settings.set("pause_at", 0)
    state.cache.pop("effective", None)


def rearm_pause(change: Change) -> None:
    """Lets a run that was resumed while full pause again, once the view has fallen below `pause_at`."""
    run = change.state.active
    if run is not None and run.pause_waived and not _is_full(change):
        run.pause_waived = False
        change.save_run(run)


def _is_full(change: Change) -> bool:
    pause_at = change.state.effective.pause_at
    return bool(pause_at and change.model_input.size().percent >= pause_at)


def _pause(change: Change, run: Run, reason: Literal["context_threshold", "context_overflow"]) -> None:
    run.phase, run.pause_deadline_ms = "paused", change.now + change.state.effective.pause_timeout_ms
    change.save_run(run)
    change.emit(events.RUN_PAUSED({"reason": reason}), run)


def _view_fingerprint(change: Change) -> list[Any]:
    provider = provider_secrets.masked(change.model_input.provider_override)
    provider.pop("api_key", None)
    return [change.model_input.plain_estimate, len(change.state.visible.shown), provider]
