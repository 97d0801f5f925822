"""Logs what happens to runs. Each field is picked by name, so that no conversation content reaches the log."""

import structlog

from agentkernel_protocol.base import Json
from agentkernel_server.core.change import Change, Emitted
from agentkernel_server.core.state.run import Run
from agentkernel_server.providers.types import RetryNotice
from agentkernel_server.telemetry.labels import shortened, tool_name

log = structlog.get_logger()

_DETAILS = {
    "run.queued": ("run queued", ("position",)),
    "run.started": ("run started", ("provider", "model")),
    "model.step": ("model answered", ("step", "model", "usage", "first_token_ms", "duration_ms")),
    "tool.call.request": ("tool call requested", ("call_id", "attempt")),
    "tool.call.detached": ("tool call detached", ("call_id", "timeout_ms")),
    "tool.call.result": ("tool call settled", ("call_id", "is_error", "code")),
}


def log_change(change: Change, *, detailed: bool) -> None:
    for event in change.events:
        if event.run is not None:
            _write(change, event, event.run, detailed)
        elif event.event_type == "session.deleted":
            log.info("session deleted", **change.address._asdict())


def _write(change: Change, event: Emitted, run: Run, detailed: bool) -> None:
    payload = event.payload
    match event.event_type:
        case "run.completed" | "run.cancelled":
            log.info(event.event_type.replace(".", " "), **_ids(change, run), **_totals(run))
        case "run.failed":
            # The message is omitted, since a provider's error may quote the conversation.
            cause = _picked(payload, "code", "source", "stage", "retryable")
            log.warning("run failed", **_ids(change, run), **cause, **_totals(run))
        case "run.retrying" if isinstance(event.subject, RetryNotice):
            attempt = {"code": event.subject.error.code} | _picked(payload, "attempt", "delay_ms", "model")
            log.warning("model call will be tried again", **_ids(change, run), **attempt)
        case "run.paused" | "run.resumed":
            log.info(event.event_type.replace(".", " "), **_ids(change, run), reason=payload["reason"])
        case "tool.call.result" if payload.get("code") == "outcome_unknown":
            log.warning("tool call gave no result, and may have run", **_ids(change, run), **_call(change, payload))
        case kind if detailed and kind in _DETAILS:
            message, names = _DETAILS[kind]
            fields = _picked(payload, *names) | (_call(change, payload) if "call_id" in payload else {})
            log.debug(message, **_ids(change, run), **fields)


def _ids(change: Change, run: Run) -> Json:
    return change.address._asdict() | {"run_id": run.run_id, "trace_id": run.trace_id}


def _totals(run: Run) -> Json:
    usage = run.usage
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return {"duration_ms": run.duration_ms, "steps": run.step, "tool_calls": run.tool_calls_made, **tokens}


def _call(change: Change, payload: Json) -> Json:
    return {"call_id": payload["call_id"], "tool": tool_name(change, payload["tool_name"])}


def _picked(payload: Json, *names: str) -> Json:
    values = ((name, payload[name]) for name in names if name in payload)
    return {name: shortened(value) if isinstance(value, str) else value for name, value in values}
