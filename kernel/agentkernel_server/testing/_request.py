"""What the model was asked, in the same terms for every API."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agentkernel_server.testing._replies import Call, Json

ApiName = Literal["openai", "openai_responses", "claude", "ollama"]


@dataclass
class Turn:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    """The turn's text blocks, one to a line. Thinking is left out."""
    calls: list[Call] = field(default_factory=list)
    is_error: bool = False
    """Claude's flag on a result. The other APIs have none, so there it means that the text begins with `Error`."""
    media: list[str] = field(default_factory=list)
    """Media types, such as `image/png`."""


@dataclass(eq=False)
class Request:
    """One request for a reply. If its body had the wrong shape, `system`, `tools` and `turns` are empty."""

    api: ApiName
    path: str
    headers: Mapping[str, str] = field(repr=False)
    """Looked up in any letter case."""
    raw: bytes = field(repr=False)
    body: Json = field(repr=False)
    model: str
    system: str
    tools: list[str]
    turns: list[Turn]
    _ended: asyncio.Event = field(default_factory=asyncio.Event, init=False, repr=False)
    _client_left: bool = field(default=False, init=False, repr=False)

    @property
    def text(self) -> str:
        """The system prompt and the text of every turn, one to a line."""
        return "\n".join(text for text in (self.system, *(turn.text for turn in self.turns)) if text)

    async def disconnected(self) -> None:
        """Wait until the client closes the stream early. Fails, rather than hang, if the reply ends first."""
        await self._ended.wait()
        if not self._client_left:
            raise AssertionError("The reply ended before the client disconnected. Hold it open with a Gate.")
