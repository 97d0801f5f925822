"""What the runtime must do for a change. It applies effects in order, and only after the change is committed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from agentkernel_server.core.state.run import Run
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.store.event_codec import EventContext, SharedFrame

Executor = Any
"""A client's connection. The core only compares these and hands them back."""


@dataclass(slots=True)
class Publish:
    """Send an event to the session's subscribers."""

    frame: bytes


@dataclass(slots=True)
class PublishToExecutors:
    """Send an event to these executors, and to the subscribers, who get a tool request only as an observation."""

    frame: bytes | SharedFrame
    executors: Collection[Executor]


@dataclass(slots=True)
class StartModelCall:
    origin: EventContext
    config: ProviderConfig
    request: ModelRequest
    plain_estimate: int
    """The request's tokens, estimated without the correction from the provider's last count."""
    output_hooks: list[str]


@dataclass(slots=True)
class RunBuiltins:
    """Run the session's pending calls of built-in tools."""


@dataclass(slots=True)
class ForgetCall:
    """Remove a settled call from the executor table."""

    call_id: str


@dataclass(slots=True)
class RunFinished:
    """Answer the commands that wait for this run."""

    run: Run


@dataclass(slots=True)
class WakeParent:
    """Tell the parent agent, if there is one, that this session has news for it."""


@dataclass(slots=True)
class Callback:
    """For a command whose response has a fixed place among the events. The core itself adds none."""

    function: Callable[[], None]


# Assignments change the executor table at once, before the commit, so that the next call, of this session or another,
# already sees how busy each executor is.


@dataclass(slots=True)
class DeliverCall:
    """Make the executor the call's holder, and reserve room for the request. A rollback undoes both."""

    executor: Executor
    call_id: str
    is_running: bool
    """False if the executor must claim the call before it runs it."""
    is_repeat: bool
    """Whether the executor has been sent this call before."""
    request_bytes: int


@dataclass(slots=True)
class HoldCall:
    """Make the executor the holder of a call that it has claimed or reported progress on."""

    executor: Executor
    call_id: str


@dataclass(slots=True)
class ReleaseCall:
    """Leave the call with no holder."""

    call_id: str


@dataclass(slots=True)
class WaitForExecutor:
    """Wake the session when one of these executors has read enough to take another request."""

    executors: list[Executor]


Assignment = DeliverCall | HoldCall | ReleaseCall | WaitForExecutor
Effect = (
    Publish | PublishToExecutors | StartModelCall | RunBuiltins | ForgetCall | RunFinished | WakeParent | Callback
) | DeliverCall
