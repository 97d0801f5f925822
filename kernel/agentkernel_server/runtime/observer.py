"""The interface through which logs, metrics and spans see each committed change."""

from typing import Protocol

from agentkernel_server.core.change import Change
from agentkernel_server.core.environment import Tracer
from agentkernel_server.core.state.run import Run


class Observer(Tracer, Protocol):
    def committed(self, change: Change) -> None:
        """Called once for each change, after its effects. It must not raise, block or change anything."""


class NullObserver:
    """For a kernel that starts no run."""

    def committed(self, change: Change) -> None:
        pass

    def trace_flags(self, run: Run) -> str:
        return run.trace_flags

    def parent_span_id(self, run: Run, own_id: str) -> str:
        return run.parent_span_id
