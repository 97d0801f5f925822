"""Sets up the OpenTelemetry SDK to export finished spans with ids that the kernel chose."""

import os
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

import structlog
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags, set_span_in_context

from agentkernel_protocol.base import Json
from agentkernel_server import __version__
from agentkernel_server.core.state.run import Run
from agentkernel_server.telemetry import genai
from agentkernel_server.telemetry.labels import span_id

log = structlog.get_logger()

_FLUSH_SECONDS = 3


class SpanEvent(NamedTuple):
    name: str
    at_ms: int
    attributes: Json


class _PresetIds(IdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Exporter:
    """The SDK's providers are not made global, so that no library's own instrumentation exports through them."""

    def __init__(self, *, traces: bool, metrics: bool) -> None:
        own = Resource.create({SERVICE_NAME: "agentkernel", SERVICE_VERSION: __version__})
        resource = own.merge(OTELResourceDetector().detect())
        self.has_traces = traces
        self._ids = _PresetIds()
        # The configured sampler decides per run and not per span, so that a run is kept or dropped whole.
        self._sampler = TracerProvider(resource=resource, shutdown_on_exit=False).sampler
        self._traces = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        if traces:
            self._traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._traces.get_tracer("agentkernel", __version__)

        readers = [PeriodicExportingMetricReader(OTLPMetricExporter())] if metrics else []
        self._metrics = MeterProvider(readers, resource, shutdown_on_exit=False)
        histogram = self._metrics.get_meter("agentkernel", __version__).create_histogram
        self.durations = histogram(
            genai.DURATION_METRIC, "s", "Model calls.", explicit_bucket_boundaries_advisory=genai.DURATION_BUCKETS
        )
        self.tokens = histogram(
            genai.TOKEN_METRIC, "{token}", "Tokens per call.", explicit_bucket_boundaries_advisory=genai.TOKEN_BUCKETS
        )

    def is_sampled(self, run: Run) -> bool:
        parent = _context(run, run.parent_span_id)
        sampling = self._sampler.should_sample(parent, int(run.trace_id, 16), genai.INVOKE_AGENT)
        return sampling.decision is Decision.RECORD_AND_SAMPLE

    def span(
        self, run: Run, target: str, attributes: Json, start_ms: int, end_ms: int, events: Iterable[SpanEvent] = ()
    ) -> None:
        """Exports the span of the run, or of a call in the run. `target` names the agent, the model or the tool."""
        operation, run_span_id = attributes[genai.OPERATION], span_id(run.run_id)
        if operation == genai.INVOKE_AGENT:
            own_id, parent_id = run_span_id, run.parent_span_id
        else:
            own_id, parent_id = (
                span_id(attributes.get(genai.TOOL_CALL_ID) or os.urandom(8).hex()),
                run.run_id and run_span_id,
            )
        self._ids.trace_id, self._ids.span_id = int(run.trace_id, 16), int(own_id, 16)
        name, kind = f"{operation} {target}", SpanKind.CLIENT if operation == genai.CHAT else SpanKind.INTERNAL
        span = self._tracer.start_span(name, _context(run, parent_id), kind, attributes, start_time=start_ms * 10**6)
        for event in events:
            span.add_event(event.name, event.attributes, event.at_ms * 10**6)
        if genai.ERROR_TYPE in attributes:
            span.set_status(StatusCode.ERROR)
        span.end(max(end_ms, start_ms) * 10**6)

    def close(self) -> None:
        """The SDK waits 30 s or more for an unreachable collector, so its threads are abandoned after a timeout."""
        threads = [threading.Thread(target=each.shutdown, daemon=True) for each in (self._traces, self._metrics)]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + _FLUSH_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if any(thread.is_alive() for thread in threads):
            log.warning("the OTLP collector did not answer in time, so the last spans and metrics may be lost")


def _context(run: Run, parent_id: str) -> Context:
    if not parent_id:
        return Context()
    is_remote = parent_id == run.parent_span_id and not run.parent_run_id
    parent = SpanContext(int(run.trace_id, 16), int(parent_id, 16), is_remote, TraceFlags(int(run.trace_flags, 16)))
    return set_span_in_context(NonRecordingSpan(parent), Context())
