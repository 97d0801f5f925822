"""What the runtime hands to a provider, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from agentkernel_protocol.base import Code, Json
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Block, Message, ToolSpec, Usage
from agentkernel_server.providers.config.resolved import ProviderConfig


@dataclass(frozen=True, slots=True)
class ModelRequest:
    system: str
    """The system prompt with the leading seeds; may be empty."""
    messages: Sequence[Message]
    """Starts and ends with a user message, and one message of results follows each message of calls.

    Neighbours may share a role, and a message may hold nothing that a given API can take.
    """
    tools: Sequence[ToolSpec] = ()
    """Sorted by name. History may name tools that are not here."""
    tail: str = ""
    """Seeds that go after the messages, and after the last cache breakpoint."""
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None
    output_schema: Json | None = None
    """Asked for natively or in words. The runtime validates the answer."""
    estimated_tokens: int = 0
    tenant: str = "default"
    priority: int = 0


@dataclass(frozen=True, slots=True)
class RetryNotice:
    """The payload of `run.retrying`, less what follows from these."""

    attempt: int
    max_retries: int
    delay_ms: int
    error: KernelError
    model: str
    """The model of the next attempt."""
    fallback: ProviderConfig | None = None
    """The provider of the next attempt, if it is another."""


class StreamSink(Protocol):
    """Takes a model call's progress. Deltas are never empty and hold no lone surrogate."""

    def text(self, delta: str) -> None: ...

    def thinking(self, delta: str) -> None: ...

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None: ...

    def spent(self, model: str, usage: Usage) -> None:
        """Called once for each attempt that reported usage, however it ended, cancellation included."""

    async def retrying(self, retry: RetryNotice) -> None:
        """Awaited before the delay. It voids the deltas so far."""


@dataclass(frozen=True, slots=True)
class ModelReply:
    content: list[Block]
    """A `tool_use` block has an id of ours, the name as registered, and an object as input."""
    stop_reason: str
    """`end_turn`, `tool_use`, `max_tokens`, `refusal`, or the provider's own word."""
    usage: Usage
    """Of the attempt that gave this reply."""
    provider: str
    model: str
    replay: Json = field(default_factory=dict)
    broken_calls: dict[str, str] = field(default_factory=dict)
    """Calls that must not run, such as those with cut arguments: by call id, what to tell the model."""


class ProviderError(KernelError):
    def __init__(self, code: Code, message: str, *, retryable: bool = False, stage: str = "model.request") -> None:
        super().__init__(code, message, retryable=retryable, source="provider", stage=stage)
