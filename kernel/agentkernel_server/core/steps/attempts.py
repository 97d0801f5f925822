"""Writes one row for each request to a provider, in a commit that the run makes anyway.

While a model call is in progress, the run holds what its attempts share. So a crash still leaves a record.
"""

from agentkernel_protocol.base import Json
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.steps import snapshots
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import Attempt, ModelRequest

SENT = "sent"
"""The key in `Run.open_step` of the attempt that is known to be in progress."""
_ANSWERED = "answered"


def open_step(change: Change, run: Run, config: ProviderConfig, request: ModelRequest) -> None:
    if change.env.has_format_1_nodes:  # Such a node would not erase these rows with their session.
        return
    fields = {
        "setup": snapshots.save_setup(change, run),
        "provider": snapshots.save_provider(change, config, change.env.refusals_of(config)),
        "message_count": change.state.row.message_count,
        "context_version": change.state.context_version,
        "estimated_tokens": request.estimated_tokens,
        "tails_removed_through": request.tails_removed_through,
        "tool_choice": request.tool_choice != "auto" and request.tool_choice,
        "forced_tool": request.forced_tool,
        "started_ms": change.now,
    }
    run.open_step = _without_blanks(fields)


def note_retry(change: Change, run: Run, fallback: ProviderConfig | None) -> None:
    if run.open_step is not None:
        run.open_step["started_ms"] = change.now
        if fallback is not None:
            provider = snapshots.save_provider(change, fallback, change.env.refusals_of(fallback))
            run.open_step |= {"provider": provider, "is_fallback": True}
        change.save_run(run)


def note_sent(change: Change, run: Run, attempt: Attempt) -> None:
    if run.open_step is not None and SENT not in run.open_step:
        run.open_step[SENT] = _fields(change, attempt)
        change.save_run(run)


def record(change: Change, run: Run, attempt: Attempt) -> None:
    """For an attempt that has ended. Adds its usage to the run and the session."""
    change.attempts.append((run, attempt))
    change.save_run(run)
    if usage := attempt.usage:
        stats, model = change.state.row.stats, attempt.config.model
        run.usage_by_model[model] = usage.added_to(run.usage_by_model.get(model, {}))
        stats.usage = usage.added_to(stats.usage)
    if run.open_step is not None:
        is_stopping = attempt.outcome == "cancelled" and change.env.draining
        _write(change, run, _fields(change, attempt) | ({"outcome": "interrupted"} if is_stopping else {}))
        run.open_step[_ANSWERED] = attempt.outcome != "failed"


def close_step(change: Change, run: Run, *, after_crash: bool = False) -> None:
    """After a crash, a request may have been sent that no commit has noted."""
    if run.open_step is not None:
        if SENT in run.open_step or (after_crash and not run.open_step.get(_ANSWERED)):
            ending = {"outcome": "interrupted" if after_crash else "cancelled"}
            _write(change, run, run.open_step.get(SENT, {}) | ending)
        run.open_step = None


def in_progress(run: Run) -> Json | None:
    """Returns the record of the attempt in progress, as far as it is known."""
    return _record(run.open_step, run.open_step[SENT]) if run.open_step and SENT in run.open_step else None


def _write(change: Change, run: Run, fields: Json) -> None:
    assert run.open_step is not None
    run.attempts += 1
    change.transaction.put_step(run.run_id, run.step + 1, run.attempts, _record(run.open_step, fields))
    run.open_step.pop(SENT, None)


def _record(shared: Json, own: Json) -> Json:
    return {name: value for name, value in shared.items() if name not in (SENT, _ANSWERED)} | own


def _fields(change: Change, attempt: Attempt) -> Json:
    paused, error = attempt.paused, attempt.error
    fields = {
        "provider": snapshots.save_provider(change, attempt.config, attempt.refusals),
        "is_fallback": attempt.is_fallback,
        "left_out": attempt.left_out and snapshots.save(change, attempt.left_out),
        "paused": paused and snapshots.save(change, {"content": paused.content, "replay": paused.replay}),
        "checksum": attempt.checksum,
        "started_ms": attempt.started_ms,
        "outcome": attempt.outcome,
        "usage": attempt.usage and _without_blanks({**attempt.usage.wire()}),
        "request_id": attempt.request_id,
        "response_id": attempt.response_id,
        "response_model": attempt.response_model,
        "code": error and error.code,
        "error": error and error.message,
    }
    times = {"duration_ms": attempt.duration_ms, "first_token_ms": attempt.first_token_ms}
    return _without_blanks(fields) | {name: ms for name, ms in times.items() if ms is not None}


def _without_blanks(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
