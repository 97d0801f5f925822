"""The runtime's observer, which passes each committed change to the log, the metrics and the spans."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import structlog

from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.settings import Settings
from agentkernel_server.telemetry import genai
from agentkernel_server.telemetry.labels import span_id
from agentkernel_server.telemetry.metrics import Metrics
from agentkernel_server.telemetry.run_log import log_change

if TYPE_CHECKING:
    from agentkernel_server.telemetry.spans import Spans

log = structlog.get_logger()


class Telemetry:
    def __init__(self, settings: Settings) -> None:
        self.metrics = Metrics()
        self._spans = _spans_if_configured(os.environ)
        run_log = partial(log_change, detailed=settings.log_level == "debug")
        self._listeners: list[Callable[[Change], None]] = [run_log, self.metrics.committed]
        if self._spans is not None:
            self._listeners.append(self._spans.committed)

    def committed(self, change: Change) -> None:
        for listener in self._listeners:
            try:
                listener(change)
            except Exception:
                log.exception("telemetry failed", session_id=change.address.session_id)

    def trace_flags(self, run: Run) -> str:
        return run.trace_flags if self._spans is None else self._spans.trace_flags(run)

    def parent_span_id(self, run: Run, own_id: str) -> str:
        if self._spans is not None and self._spans.has_traces:
            return span_id(own_id)
        # A parent span that is never exported would disconnect the executor's spans from the caller's.
        return run.parent_span_id or span_id(own_id)

    def close(self) -> None:
        if self._spans is not None:
            self._spans.close()


def _spans_if_configured(environ: Mapping[str, str]) -> "Spans | None":
    """A platform may set these variables for all its programs, so a wrong value only logs a warning."""
    if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    traces, metrics = is_exported("TRACES", environ), is_exported("METRICS", environ)
    if not traces and not metrics:
        return None
    content = environ.get(genai.CAPTURE_CONTENT_VARIABLE, "").strip().lower() in genai.CAPTURE_CONTENT_VALUES
    try:
        # The OpenTelemetry SDK is optional, and slow to import.
        from agentkernel_server.telemetry.otel_export import Exporter
        from agentkernel_server.telemetry.spans import Spans

        spans = Spans(Exporter(traces=traces, metrics=metrics), with_content=content)
    except ImportError:
        log.warning("an OTLP endpoint is set, but OpenTelemetry is not installed; install the kernel's extra `otel`")
    except (ValueError, RuntimeError) as error:
        log.warning("OpenTelemetry is off, since an OTEL_ variable is wrong; fix the variable", error=str(error))
    else:
        log.info("exporting to OpenTelemetry", traces=traces, metrics=metrics, content=content)
        return spans
    return None


def is_exported(signal: str, environ: Mapping[str, str]) -> bool:
    def option(name: str) -> str:
        return environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    chosen = environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower()
    if chosen == "none" or not (chosen or option("ENDPOINT")):
        return False
    if chosen and "otlp" not in [name.strip() for name in chosen.split(",")]:
        fix = f"set OTEL_{signal}_EXPORTER to otlp or none"
    elif not _is_http_url(option("ENDPOINT")):
        # The SDK's default endpoint would send the data to whatever listens on this machine.
        fix = "set OTEL_EXPORTER_OTLP_ENDPOINT to the collector's http:// or https:// address"
    elif option("PROTOCOL").strip() not in ("", "http/protobuf"):
        fix = "set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use the collector's HTTP port"
    else:
        return True
    log.warning(f"{signal.lower()} are not exported; {fix}")
    return False


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
