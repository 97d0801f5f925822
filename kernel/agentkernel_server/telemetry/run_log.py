"""The log's lines about runs. Each field is picked by name, so that no content can come along."""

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
    "tool.call.result": ("tool call settled", ("call_id", "is_error", "code")),
}


class Journal:
    def __init__(self, *, detailed: bool) -> None:
        self._detailed = detailed

    def committed(self, change: Change) -> None:
        for event in change.events:
            if event.run is not None:
                self._write(change, event, event.run)
            elif event.event_type == "session.deleted":
                log.info("session deleted", **change.address._asdict())

    def _write(self, change: Change, event: Emitted, run: Run) -> None:
        payload = event.payload
        match event.event_type:
            case "run.completed":
                log.info("run completed", **_ids(change, run), **_totals(run))
            case "run.cancelled":
                log.info("run cancelled", **_ids(change, run), **_totals(run))
            case "run.failed":
                # Not the sentence, since a provider's error may quote the conversation.
                cause = _picked(payload, "code", "source", "stage", "retryable")
                log.warning("run failed", **_ids(change, run), **cause, **_totals(run))
            case "run.retrying" if isinstance(event.subject, RetryNotice):
                attempt = _picked(payload, "attempt", "delay_ms", "model")
                log.warning(
                    "model call will be tried again", **_ids(change, run), code=event.subject.error.code, **attempt
                )
            case "run.paused":
                log.info("run paused", **_ids(change, run), reason=payload["reason"])
            case "run.resumed":
                log.info("run resumed", **_ids(change, run), reason=payload["reason"])
            case "tool.call.result" if payload.get("code") == "outcome_unknown":
                log.warning("tool call gave no result, and may have run", **_ids(change, run), **_call(change, payload))
            case kind if self._detailed and kind in _DETAILS:
                message, names = _DETAILS[kind]
                fields = _picked(payload, *names) | (_call(change, payload) if "call_id" in payload else {})
                log.debug(message, **_ids(change, run), **fields)


def _ids(change: Change, run: Run) -> Json:
    tenant, session_id = change.address
    return {"tenant": tenant, "session_id": session_id, "run_id": run.run_id, "trace_id": run.trace_id}


def _totals(run: Run) -> Json:
    usage = run.usage
    return {
        "duration_ms": run.duration_ms,
        "steps": run.step,
        "tool_calls": run.tool_calls_made,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
    }


def _call(change: Change, payload: Json) -> Json:
    return {"call_id": payload["call_id"], "tool": tool_name(change, payload["tool_name"])}


def _picked(payload: Json, *names: str) -> Json:
    values = ((name, payload[name]) for name in names if name in payload)
    return {name: shortened(value) if isinstance(value, str) else value for name, value in values}
