"""Writes one row for each request to a provider, in a commit that the run makes anyway.

While a model call is in progress, the run holds what its attempts share. So a crash still leaves a record.
"""

from agentkernel_protocol.base import Json
from agentkernel_server.core.billing import records
from agentkernel_server.core.billing.records import Payer
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.steps import snapshots
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import Attempt, ModelRequest

SENT = "sent"
"""The key in `Run.open_step` of the attempt that is known to be in progress."""


def open_step(change: Change, run: Run, config: ProviderConfig, request: ModelRequest) -> None:
    estimate = Usage(request.estimated_tokens, estimated=True)
    records.open_request(change, records.STEP, Payer.of(run), config, estimate)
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
    """For an attempt that has ended."""
    records.record(change, records.STEP, Payer.of(run), attempt)
    if run.open_step is not None:
        _write(change, run, _fields(change, attempt) | {"outcome": records.outcome_of(change, attempt)})


def close_step(change: Change, run: Run, *, after_crash: bool = False) -> None:
    """A request that is still open gets an estimate."""
    lost = records.close(change, records.STEP, "interrupted" if after_crash else "cancelled")
    if lost and run.open_step is not None:
        _write(change, run, run.open_step.get(SENT, {}) | {"outcome": lost.outcome, "usage": _stored(lost.usage)})
    run.open_step = None


def in_progress(run: Run) -> Json | None:
    """Returns the record of the attempt in progress, as far as it is known."""
    return _record(run.open_step, run.open_step[SENT]) if run.open_step and SENT in run.open_step else None


def _write(change: Change, run: Run, fields: Json) -> None:
    assert run.open_step is not None
    run.attempts += 1
    change.transaction.put_step(run.run_id, run.step + 1, run.attempts, _record(run.open_step, fields))
    run.open_step.pop(SENT, None)
    change.save_run(run)


def _record(shared: Json, own: Json) -> Json:
    record = shared | own
    record.pop(SENT, None)
    return record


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
        "usage": _stored(attempt.usage),
        "request_id": attempt.request_id,
        "response_id": attempt.response_id,
        "response_model": attempt.response_model,
        "code": error and error.code,
        "error": error and error.message,
    }
    times = {"duration_ms": attempt.duration_ms, "first_token_ms": attempt.first_token_ms}
    return _without_blanks(fields) | {name: ms for name, ms in times.items() if ms is not None}


def _stored(usage: Usage) -> Json:
    is_free = usage.total_tokens and usage.cost == 0
    return _without_blanks({**usage.wire()}) | ({"cost_usd": 0} if is_free else {})


def _without_blanks(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
