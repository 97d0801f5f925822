"""What a test tells the model to answer."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class Gate:
    """Holds a stream at one point until the test opens it. What came before has been sent."""

    def __init__(self) -> None:
        self._reached = asyncio.Event()
        self._opened = asyncio.Event()

    async def reached(self) -> None:
        """Wait until a stream has arrived here."""
        await self._reached.wait()

    def open(self) -> None:
        """Let every stream through, now and later."""
        self._opened.set()

    async def _hold(self) -> None:
        self._reached.set()
        await self._opened.wait()


@dataclass(frozen=True)
class Call:
    name: str
    input: Json | str = field(default_factory=dict)
    """An object, or the arguments' exact text, which need not be valid JSON."""


@dataclass(frozen=True)
class Reply:
    """A model's answer, written in whichever API asked for it."""

    text: str | Sequence[str | Gate] = ""
    """A string is streamed word by word; a list gives the exact deltas."""
    thinking: str | Sequence[str | Gate] = ""
    calls: Sequence[Call] = ()
    stop_reason: str | None = None
    """`end_turn`, `tool_use`, `max_tokens` and `refusal` become the API's own word. Any other is sent as it is."""
    input_tokens: int | None = None
    """The whole input, cache reads included. Left out, it is estimated from the request."""
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    delay: float = 0.0
    """Seconds between deltas."""
    cut: bool = False
    """Drop the connection after the content, before anything that marks the end."""

    def __post_init__(self) -> None:
        if self.input_tokens is not None and self.cache_read_tokens > self.input_tokens:
            raise ValueError("input_tokens counts the whole input, so it cannot be less than cache_read_tokens.")


@dataclass(frozen=True)
class Failure:
    """An HTTP error with the API's own error body, or with `body` (JSON, text or bytes) if given."""

    status: int
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None


@dataclass(frozen=True)
class Raw:
    """Exact bytes. The pieces of a list are written apart; `abort` closes without the final HTTP chunk."""

    body: bytes | str | Sequence[bytes | str | Gate]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    abort: bool = False


Scripted = str | Reply | Failure | Raw
