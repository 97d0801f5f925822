"""The public types: the replies that a test scripts, and the requests that the model records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentkernel_server.testing._flag import Flag

Json = dict[str, Any]
ApiName = Literal["openai", "openai_responses", "claude", "ollama"]
Outcome = Literal["pending", "answered", "failed", "cut", "left", "raw"]


class Gate:
    """Pauses a stream until the test opens the gate. Everything before the gate has been sent."""

    def __init__(self) -> None:
        self._reached = Flag()
        self._opened = Flag()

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
class Search:
    """A web search that the provider runs itself, with the one page that it finds."""

    query: str
    url: str
    title: str = ""
    cited_text: str = ""
    """The words of the page that the answer cites. Only Claude reports them."""


@dataclass(frozen=True)
class Reply:
    """A model's answer, written in whichever API asked for it."""

    text: str | Sequence[str | Gate] = ""
    """A string is streamed word by word; a list gives the exact deltas."""
    thinking: str | Sequence[str | Gate] = ""
    calls: Sequence[Call] = ()
    stop_reason: str | None = None
    """`end_turn`, `tool_use`, `max_tokens` and `refusal` are translated for each API. Others are sent unchanged."""
    input_tokens: int | None = None
    """The whole input, including cache reads and writes. The default is an estimate from the request."""
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    delay: float = 0.0
    """Seconds between deltas."""
    cut: bool = False
    """Drop the connection after the content, before anything that marks the end."""
    searches: Sequence[Search] = ()
    """Sent before the text, which cites each of them."""
    refusal: str = ""
    """Why the model declines to answer."""
    commentary: str = ""
    """A message with the phase `commentary`, before the answer. Only the Responses API sends it."""
    cache_write_tokens: int = 0
    reasoning_tokens: int | None = None
    """A part of `output_tokens`. By default OpenAI's APIs estimate it from `thinking`, and Claude leaves it out."""
    report_usage: bool = True
    """If false, the reply has no token counts at all."""

    def __post_init__(self) -> None:
        if self.input_tokens is not None and self.cache_read_tokens + self.cache_write_tokens > self.input_tokens:
            raise ValueError(
                "input_tokens counts the whole input, so it cannot be less than cache_read_tokens "
                "plus cache_write_tokens."
            )
        if self.output_tokens is not None and (self.reasoning_tokens or 0) > self.output_tokens:
            raise ValueError("output_tokens counts the whole output, so it cannot be less than reasoning_tokens.")


@dataclass(frozen=True)
class Failure:
    """An HTTP error with the API's own error body, or with `body` (JSON, text or bytes) if given."""

    status: int
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None


@dataclass(frozen=True)
class Raw:
    """Exact bytes. Each piece of a list is a separate write. `abort` closes without the final HTTP chunk."""

    body: bytes | str | Sequence[bytes | str | Gate]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    abort: bool = False


Scripted = str | Reply | Failure | Raw


@dataclass
class Turn:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    """The turn's text blocks, one to a line. Thinking is left out."""
    calls: list[Call] = field(default_factory=list)
    is_error: bool = False
    """Claude's flag on a result. For the other APIs, true if the text begins with `Error`."""
    media: list[str] = field(default_factory=list)
    """Media types, such as `image/png`."""


@dataclass(frozen=True)
class Usage:
    """The token counts that a reply reported. The input and the output include the three other counts."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(eq=False)
class Request:
    """One request for a reply. If its body had the wrong shape, `system`, `tools` and `turns` are empty."""

    api: ApiName
    path: str
    headers: Mapping[str, str] = field(repr=False)
    """Case-insensitive."""
    raw: bytes = field(repr=False)
    body: Json = field(repr=False)
    model: str
    system: str
    tools: list[str]
    turns: list[Turn]
    outcome: Outcome = field(default="pending", init=False)
    """How the server answered. `left` means that the client closed the connection first."""
    usage: Usage | None = field(default=None, init=False)
    """What the end of the reply reported. None if the reply had no counts, or did not get that far."""
    _ended: Flag = field(default_factory=Flag, init=False, repr=False)

    @property
    def text(self) -> str:
        """The system prompt and the text of every turn, one to a line."""
        return "\n".join(text for text in (self.system, *(turn.text for turn in self.turns)) if text)

    async def disconnected(self) -> None:
        """Wait until the client closes the stream early. Fails, rather than hang, if the reply ends first."""
        await self._ended.wait()
        if self.outcome != "left":
            raise AssertionError("The reply ended before the client disconnected. Hold it open with a Gate.")
