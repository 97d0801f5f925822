"""The request, the reply and the errors of a model call."""

import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from agentkernel_protocol.base import Code, Json
from agentkernel_protocol.typed_events import RunWarning
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message, ToolSpec
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig


@dataclass(frozen=True, slots=True)
class ModelRequest:
    system: str
    """The system prompt with the leading seeds; may be empty."""
    messages: Sequence[Message]
    """Starts and ends with a user message, and a message of results follows each message of tool calls.

    Adjacent messages may share a role, and a message may have no content that a given API accepts.
    """
    tools: Sequence[ToolSpec] = ()
    """Sorted by name. History may name tools that are not here."""
    tail: str = ""
    """Seeds that go after the messages, and after the last cache breakpoint."""
    tails_removed_through: int = 0
    """A reply up to this position is sent without the tail that came before it, since that holds a removed seed."""
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None
    output_schema: Json | None = None
    """Sent in the API's own field, or else in the prompt. The runtime validates the answer."""
    estimated_tokens: int = 0
    tenant: str = "default"
    priority: int = 0
    render_cache: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """Where the request's writer keeps its work for the session's next request."""


@dataclass(frozen=True, slots=True)
class RetryNotice:
    """The data from which the `run.retrying` event is made."""

    attempt: int
    max_retries: int
    delay_ms: int
    error: KernelError
    model: str
    """The model of the next attempt."""
    fallback: ProviderConfig | None = None
    """The provider of the next attempt, if that attempt uses a fallback."""


@dataclass(slots=True)
class Attempt:
    """One request to a provider. With the call's `ModelRequest`, its first five fields are enough to write it again."""

    config: ProviderConfig
    is_fallback: bool = False
    refusals: frozenset[Refusal] = frozenset()
    left_out: Mapping[str, Sequence[int]] | None = None
    """The media that was left out because the provider refused it. None means as in the model's last reply."""
    paused: Message | None = None
    """The reply so far, if this request continues one that the provider paused."""
    checksum: str = ""
    started_ms: int = 0
    first_token_ms: int | None = None
    duration_ms: int | None = None
    outcome: Literal["running", "completed", "failed", "cancelled"] = "running"
    error: KernelError | None = None
    usage: Usage = field(default_factory=Usage)
    """Set when the attempt ends, with estimates for what the provider did not report."""
    request_id: str = ""
    response_id: str = ""
    response_model: str = ""


def body_checksum(body: bytes) -> str:
    """Only accidents need detecting, and a cryptographic hash of each long request would cost too much."""
    return f"{len(body):x}-{zlib.crc32(body):x}"


class StreamSink(Protocol):
    """Receives a model call's progress. Deltas are never empty and hold no lone surrogate."""

    def text(self, delta: str) -> None: ...

    def thinking(self, delta: str) -> None: ...

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None: ...

    async def reserve(self, config: ProviderConfig, input_tokens: int, max_tokens: int | None) -> None:
        """Awaited before each request. It waits, or raises, if the request would pass a limit on spending."""

    async def sending(self, attempt: Attempt, estimate: Callable[[], Usage]) -> None:
        """The request is sent as soon as this returns. `estimate` gives its tokens so far, until it ends."""

    def ended(self, attempt: Attempt) -> None:
        """Called once after each `sending` that returned, however the attempt ended, cancellation included."""

    async def retrying(self, retry: RetryNotice) -> None:
        """Awaited before the delay. The deltas sent so far no longer count."""

    async def correcting(self, model: str) -> None:
        """The deltas sent so far no longer count, and the same reply's corrected deltas follow."""


@dataclass(slots=True)
class ModelReply:
    content: list[Block]
    """A `tool_use` block has an id made by the kernel, the name as registered, and an object as input."""
    stop_reason: str
    """`end_turn`, `tool_use`, `max_tokens`, `refusal`, or the provider's own word."""
    usage: Usage
    """The usage of the successful attempt only."""
    provider: str
    model: str
    replay: Json = field(default_factory=dict)
    broken_calls: dict[str, str] = field(default_factory=dict)
    """By call id, the error to tell the model for each call that must not run, as when its arguments were truncated."""
    refusal: str = ""
    """The reason, if `stop_reason` is `refusal`."""
    prompt_tokens: int = 0
    """The provider's count of the request's tokens, or 0. `usage` also counts what the provider's own tools add."""
    warnings: Sequence[RunWarning] = ()


class ProviderError(KernelError):
    def __init__(self, code: Code, message: str, *, retryable: bool = False, stage: str = "model.request") -> None:
        super().__init__(code, message, retryable=retryable, source="provider", stage=stage)
