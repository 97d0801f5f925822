"""The Prometheus metrics."""

from functools import cache, partial

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from agentkernel_server import __version__
from agentkernel_server.core.change import Change, Emitted
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model.usage import COUNTS, to_dollars
from agentkernel_server.providers.types import RetryNotice
from agentkernel_server.store.event_codec import RUN_ENDS
from agentkernel_server.telemetry.labels import Labels, tool_name

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_FAST_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_SLOW_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900)


class Metrics:
    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, namespace="agentkernel", registry=registry)
        gauge = partial(Gauge, namespace="agentkernel", registry=registry)
        slow = partial(Histogram, namespace="agentkernel", registry=registry, buckets=_SLOW_BUCKETS)
        fast = partial(Histogram, namespace="agentkernel", registry=registry, buckets=_FAST_BUCKETS)
        self._tenant, self._model, self._tool = Labels(50), Labels(30), Labels(200)

        # `labels` checks its arguments and takes a lock on each call. Label values are bounded, so it can be cached.
        self._runs = cache(counter("runs", "Finished runs.", ["tenant", "status", "code"]).labels)
        self._run_seconds = cache(slow("run_seconds", "From a run's start to its end.", ["status"]).labels)
        self._recovered = counter("runs_recovered", "Runs that went on after a restart.")
        first_token = slow("first_token_seconds", "From a model call's start to its first delta.", ["model"])
        model_seconds = slow("model_call_seconds", "Answered model calls, with their retries.", ["model"])
        retries = counter("model_retries", "Retries and fallbacks, by the next model.", ["model", "code"])
        self._first_token, self._model_seconds = cache(first_token.labels), cache(model_seconds.labels)
        self._retries = cache(retries.labels)
        self._tokens = cache(counter("tokens", "Tokens, failed attempts included.", ["tenant", "model", "type"]).labels)
        by_model = partial(counter, labelnames=["tenant", "model"])
        self._cost = cache(by_model("cost_usd", "The cost of requests whose price is known.").labels)
        self._estimated_tokens = cache(by_model("estimated_tokens", "Tokens of requests with estimated usage.").labels)
        self._unpriced_tokens = cache(by_model("unpriced_tokens", "Tokens of requests whose price is unknown.").labels)
        self._calls = cache(counter("tool_calls", "Settled tool calls.", ["tool", "outcome"]).labels)
        self._call_seconds = slow("tool_call_seconds", "From the model's call to its result.")
        self._commit_seconds = fast("commit_seconds", "Commits, each of all the changes that were waiting.")
        self._commit_failures = counter("commit_failures", "Commits that failed.")
        self.loop_lag = fast("loop_lag_seconds", "How late a timer fires.")
        self.unfinished_runs = gauge("runs_unfinished", "Runs that are running, waiting, paused or queued.")
        self.connections = gauge("connections", "Open WebSockets, and HTTP requests in progress under /v1.")
        self.sessions = gauge("sessions_in_memory", "Sessions in memory.")
        self.unreachable_nodes = gauge("nodes_unreachable", "Other nodes that do not answer over Redis.")
        self.ready = gauge("ready", "1 while /ready answers 200.")
        gauge("build_info", "The kernel's version.", ["version"]).labels(__version__).set(1)

    def text(self) -> bytes:
        """Thread-safe."""
        return prometheus_client.generate_latest(self._registry)

    def commit_ended(self, seconds: float | None) -> None:
        """Thread-safe. `None` means that the commit failed."""
        if seconds is None:
            self._commit_failures.inc()
        else:
            self._commit_seconds.observe(seconds)

    def committed(self, change: Change) -> None:
        for record in change.usage:
            usage, labels = record.usage, (self._tenant(change.address.tenant), self._model(record.model))
            for name in COUNTS:
                if count := getattr(usage, name):
                    self._tokens(*labels, name.removesuffix("_tokens")).inc(count)
            if usage.estimated:
                self._estimated_tokens(*labels).inc(usage.total_tokens)
            if usage.cost is None:
                self._unpriced_tokens(*labels).inc(usage.total_tokens)
            elif usage.total_tokens:
                self._cost(*labels).inc(to_dollars(usage.cost))
        for event in change.events:
            self._count(change, event)

    def _count(self, change: Change, event: Emitted) -> None:
        kind, payload, run, subject = event
        if kind == "model.step":
            model = self._model(payload["model"])
            self._first_token(model).observe(payload["first_token_ms"] / 1000)
            self._model_seconds(model).observe(payload["duration_ms"] / 1000)
        elif kind in RUN_ENDS and run is not None:
            self._runs(self._tenant(change.address.tenant), run.status, payload.get("code", "")).inc()
            if run.started_ms:
                self._run_seconds(run.status).observe(run.duration_ms / 1000)
        elif kind == "tool.call.result" and isinstance(subject, Call):
            outcome = subject.code or ("error" if subject.is_error else "ok")
            self._calls(self._tool(tool_name(change, subject.tool_name)), outcome).inc()
            self._call_seconds.observe(max(change.now - subject.created_ms, 0) / 1000)
        elif kind == "run.retrying" and isinstance(subject, RetryNotice):
            self._retries(self._model(subject.model), subject.error.code).inc()
        elif kind == "run.resumed" and payload["reason"] == "restart":
            self._recovered.inc()
