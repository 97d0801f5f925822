"""Messages and tool definitions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ToolResultBlock

Speaker = Literal["user", "assistant"]


@dataclass(slots=True, eq=False)
class Message:
    """One message of history. Its content never changes, so derived forms can be cached on it."""

    role: Speaker
    content: list[Block]
    message_id: str = ""
    run_id: str = ""
    token_estimate: int = 0
    created_at: str = ""
    metadata: Json = field(default_factory=dict)
    replay: Json = field(default_factory=dict)
    """Data that the provider which wrote the message needs back, such as its call ids and encrypted reasoning."""
    position: int = 0
    """The place in the session's history, from 1."""
    group: int = 0
    """For tool results, the position of their calls; otherwise `position`. Rules hide or show a group as a whole."""
    rendered: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """A cache of derived forms, such as the bytes for one provider."""
    call_ids: tuple[str, ...] = field(init=False)
    result_ids: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        call_ids, result_ids = [], []
        for block in self.content:
            if block["type"] == "tool_use":
                call_ids.append(block["id"])
            elif block["type"] == "tool_result":
                result_ids.append(block["tool_use_id"])
        self.call_ids, self.result_ids = tuple(call_ids), tuple(result_ids)

    @property
    def kind(self) -> str:
        return "tool_result" if self.result_ids else "normal"

    @property
    def is_automatic(self) -> bool:
        """Whether a schedule, an approval's decision or the repair of an answer wrote it."""
        return not self.metadata.keys().isdisjoint(("schedule", "approval_id", "output_repair"))

    @property
    def text(self) -> str:
        """The text and tool-result blocks, joined."""
        return "\n".join(
            block["text"] if block["type"] == "text" else block["content"]
            for block in self.content
            if block["type"] == "text" or block["type"] == "tool_result"
        )


@dataclass(slots=True, eq=False)
class ToolSpec:
    """A tool as the model is offered it. A changed registration makes a new object."""

    name: str
    description: str
    schema: Json
    is_of_run: bool = False
    """Whether a send declared the tool. An end user may have written its schema."""
    rendered: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """A cache of derived forms, as on a message."""


def tool_result(call_id: str, content: str, *, is_error: bool) -> ToolResultBlock:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}


def message_wire(message: Message, session_id: str, *, hidden: bool, omit_media: bool, excluded: bool = False) -> Json:
    wire: Json = {
        "message_id": message.message_id,
        "session_id": session_id,
        "run_id": message.run_id,
        "role": message.role,
        "kind": message.kind,
        "content": content_wire(message.content, omit_media=omit_media),
        "token_estimate": message.token_estimate,
        "created_at": message.created_at,
        "metadata": message.metadata,
        "text": message.text,
        "hidden": hidden,
    }
    return wire | {"excluded": True} if excluded else wire


def content_wire(content: Sequence[Block], *, omit_media: bool) -> Sequence[Block | Json]:
    return [_without_media(dict(block)) for block in content] if omit_media else content


def _without_media(block: Json) -> Json:
    if "source" in block:
        return block | {"source": block["source"] | {"data": ""}}
    if "images" in block:
        return block | {"images": [_without_media(image) for image in block["images"]]}
    return block
