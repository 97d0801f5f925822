"""An OTLP/HTTP receiver on loopback, which decodes with the official protobuf definitions."""

import asyncio
from types import SimpleNamespace

from aiohttp import web
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness import eventually


def plain(attributes):
    def value_of(holder):
        value = getattr(holder, kind := holder.WhichOneof("value"))
        return list(map(value_of, value.values)) if kind == "array_value" else value

    return {each.key: value_of(each.value) for each in attributes}


class Collector:
    def __init__(self):
        self.spans, self.histograms, self.headers, self.received = [], {}, [], b""
        self.answering = asyncio.Event()
        self.answering.set()

    async def __aenter__(self):
        app = web.Application()
        app.add_routes([web.post("/v1/traces", self._take_spans), web.post("/v1/metrics", self._take_metrics)])
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._runner.addresses[0][1]}",
            "OTEL_BSP_SCHEDULE_DELAY": "20",
            "no_proxy": "127.0.0.1",
        }
        return self

    async def __aexit__(self, *error):
        self.answering.set()
        await self._runner.cleanup()

    async def trace(self, run_id):
        """Waits for the run's span, and returns all spans of that trace in the order in which they ended."""

        def own_span():
            spans = (span for span in self.spans if span.attributes["agentkernel.run.id"] == run_id)
            return next((span for span in spans if span.name.startswith("invoke_agent")), None)

        trace_id = (await eventually(own_span)).trace_id
        return [span for span in self.spans if span.trace_id == trace_id]

    async def _body(self, request):
        assert request.content_type == "application/x-protobuf"
        body = await request.read()
        self.headers.append(request.headers)
        self.received += body
        await self.answering.wait()
        return body

    async def _take_spans(self, request):
        for batch in ExportTraceServiceRequest.FromString(await self._body(request)).resource_spans:
            self.spans += [
                SimpleNamespace(
                    name=span.name,
                    kind=span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                    trace_id=span.trace_id.hex(),
                    id=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    start=span.start_time_unix_nano,
                    end=span.end_time_unix_nano,
                    failed=span.status.code == span.status.STATUS_CODE_ERROR,
                    attributes=plain(span.attributes),
                    events=[plain(event.attributes) for event in span.events],
                    resource=plain(batch.resource.attributes),
                )
                for scope in batch.scope_spans
                for span in scope.spans
            ]
        return web.Response(content_type="application/x-protobuf")

    async def _take_metrics(self, request):
        for batch in ExportMetricsServiceRequest.FromString(await self._body(request)).resource_metrics:
            for scope in batch.scope_metrics:
                self.histograms |= {metric.name: list(metric.histogram.data_points) for metric in scope.metrics}
        return web.Response(content_type="application/x-protobuf")
