"""Spans and metrics. Their names are all here, since the GenAI conventions are still changing."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from opentelemetry.metrics import Meter, NoOpMeter
from opentelemetry.trace import NoOpTracer, Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentkernel_cli.clients.evaluation.agents import Work
from agentkernel_cli.clients.evaluation.records import Record
from agentkernel_cli.terminal import Notify
from agentkernel_client import __version__

_PREFIX = "agentkernel.eval"
_AGENT = "gen_ai.agent.name"
_SECONDS = [2**power / 4 for power in range(15)]
_TOKENS = [4**power for power in range(13)]
_SCORES = [tenths / 10 for tenths in range(11)]
_FLUSH_SECONDS = 10


class Telemetry:
    """Exports no task text, replies or error messages, since they may be private."""

    def __init__(self, tracer: Tracer, meter: Meter) -> None:
        self._tracer = tracer
        histogram = meter.create_histogram
        self._seconds = histogram(f"{_PREFIX}.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS)
        self._tokens = histogram(f"{_PREFIX}.tokens", "{token}", explicit_bucket_boundaries_advisory=_TOKENS)
        self._scores = histogram(f"{_PREFIX}.score", "1", explicit_bucket_boundaries_advisory=_SCORES)

    @contextlib.contextmanager
    def span(self, name: str, kind: SpanKind = SpanKind.CLIENT) -> Iterator[Span]:
        with self._tracer.start_as_current_span(
            name, kind=kind, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                _fail(span, type(error).__name__)
                raise

    def task(self) -> contextlib.AbstractContextManager[Span]:
        return self.span("eval_task", SpanKind.INTERNAL)

    @contextlib.contextmanager
    def invocation(self, agent: str, work: Work) -> Iterator[None]:
        with self.span(f"invoke_agent {agent}") as span:
            work.traceparent = trace_headers().get("traceparent", "")
            try:
                yield
            finally:
                attributes = {
                    "gen_ai.operation.name": "invoke_agent",
                    _AGENT: agent,
                    "gen_ai.conversation.id": work.conversation,
                    "gen_ai.usage.input_tokens": work.input_tokens,
                    "gen_ai.usage.output_tokens": work.output_tokens,
                }
                span.set_attributes(_without_none(attributes))

    def report(self, span: Span, record: Record) -> None:
        labels = _without_none({f"{_PREFIX}.benchmark": record.benchmark, _AGENT: record.agent})
        ending = labels | _without_none({f"{_PREFIX}.outcome": record.outcome, "error.type": record.error_type})
        span.set_attributes(
            ending | _without_none({f"{_PREFIX}.task.id": record.task_id, f"{_PREFIX}.score": record.score})
        )
        if record.error_type:
            _fail(span, record.error_type)
        # Also record a task that never reached the agent, so that the histogram's count is the number of tasks.
        self._seconds.record(record.seconds or 0, ending)
        if record.score is not None and record.score >= 0:
            self._scores.record(record.score, labels)
        for kind, tokens in (("input", record.input_tokens), ("output", record.output_tokens)):
            if tokens is not None:
                self._tokens.record(tokens, labels | {"gen_ai.token.type": kind})


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def _without_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _fail(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def _is_exported(signal: str, notify: Notify) -> bool:
    """Requires an explicit endpoint. OpenTelemetry's default would send data to whatever listens on localhost."""
    endpoint, protocol = (
        os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
        for name in ("ENDPOINT", "PROTOCOL")
    )
    if not endpoint or os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower() == "none":
        return False
    if endpoint.startswith(("http://", "https://")) and protocol.strip() in ("", "http/protobuf"):
        return True
    notify(f"No {signal.lower()} are exported; name a collector's http:// or https:// address, and use http/protobuf.")
    return False


@contextlib.asynccontextmanager
async def open_telemetry(notify: Notify) -> AsyncIterator[Telemetry]:
    has_traces, has_metrics = _is_exported("TRACES", notify), _is_exported("METRICS", notify)
    if not (has_traces or has_metrics):
        yield Telemetry(NoOpTracer(), NoOpMeter(_PREFIX))
        return

    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk import metrics, resources, trace
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    own = resources.Resource.create({resources.SERVICE_NAME: "agentkernel-eval"})
    resource = own.merge(resources.OTELResourceDetector().detect())
    tracers = trace.TracerProvider(resource=resource, shutdown_on_exit=False)
    if has_traces:
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    readers = [PeriodicExportingMetricReader(OTLPMetricExporter())] if has_metrics else []
    meters = metrics.MeterProvider(readers, resource, shutdown_on_exit=False)
    try:
        tracer = tracers.get_tracer(_PREFIX, __version__) if has_traces else NoOpTracer()
        yield Telemetry(tracer, meters.get_meter(_PREFIX, __version__))
    finally:
        flushes = [threading.Thread(target=provider.shutdown, daemon=True) for provider in (tracers, meters)]
        deadline = time.monotonic() + _FLUSH_SECONDS
        for flush in flushes:
            flush.start()
        for flush in flushes:
            await asyncio.to_thread(flush.join, max(deadline - time.monotonic(), 0))
        if any(flush.is_alive() for flush in flushes):
            notify("The OTLP collector is slow or unreachable, so spans and metrics may be lost.")
