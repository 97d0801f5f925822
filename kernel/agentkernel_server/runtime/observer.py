"""How logs, metrics and spans learn what has happened, so that the run loop need not tell them."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from agentkernel_protocol.base import Json
from agentkernel_server.core.state.run import Run

if TYPE_CHECKING:
    from agentkernel_server.core.change import Change


class Emitted(NamedTuple):
    """An event of a change. Deltas are never among them."""

    event_type: str
    payload: Json
    run: Run | None
    subject: object
    """The call, message or retry that the event is about, which knows more than the payload."""


class Observer(Protocol):
    def committed(self, change: "Change") -> None:
        """Once for each change, after it is published. It must not raise, block or alter anything."""

    def trace_flags(self, run: Run) -> str:
        """For a run that starts: whether its trace is kept, which executors must be told as well."""

    def parent_span_id(self, run: Run, own_id: str) -> str:
        """For work that is handed on by the run, or by one of its calls, with that id."""


class NullObserver:
    """For a kernel that starts no run."""

    def committed(self, change: "Change") -> None:
        pass

    def trace_flags(self, run: Run) -> str:
        return run.trace_flags

    def parent_span_id(self, run: Run, own_id: str) -> str:
        return run.parent_span_id
