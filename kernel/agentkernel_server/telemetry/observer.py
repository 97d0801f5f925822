"""The runtime's observer, which passes each committed change to the log, the metrics and the spans."""

import os
from collections.abc import Callable

import structlog

from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.settings import Settings
from agentkernel_server.telemetry.labels import span_id
from agentkernel_server.telemetry.metrics import Metrics
from agentkernel_server.telemetry.otel import spans_if_configured
from agentkernel_server.telemetry.run_log import RunLog

log = structlog.get_logger()


class Telemetry:
    def __init__(self, settings: Settings) -> None:
        self.metrics = Metrics()
        self._spans = spans_if_configured(os.environ)
        run_log = RunLog(detailed=settings.log_level == "debug")
        self._listeners: list[Callable[[Change], None]] = [run_log.committed, self.metrics.committed]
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
