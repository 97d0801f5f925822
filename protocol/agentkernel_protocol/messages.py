"""Messages and their content blocks."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Json, Shape


class MediaSource(Shape):
    type: Literal["base64"]
    media_type: str
    data: str
    """The media in base64. Empty if the command set `omit_media`."""


class AudioSource(Shape):
    data: str
    """The audio in base64. Empty if the command set `omit_media`."""
    format: str


class Citation(Shape):
    """A source of a model's text. A field is absent if the provider does not give it."""

    url: str | None = None
    title: str | None = None
    """The title of the page, or the name of the document or file."""
    cited_text: str | None = None
    """The passage of the source, cut to 2,000 characters."""
    file_id: str | None = None
    """The provider's id of the file."""
    start: int | None = None
    """Where the supported text starts, in Unicode code points."""
    end: int | None = None
    """Where the supported text ends. The code point at this offset is not part of it."""


class TextBlock(Shape):
    type: Literal["text"]
    text: str
    reasoning_content: str | None = None
    """Present only on imported messages."""
    citations: list[Citation] | None = None
    """Their offsets are in this block's `text`. Absent if there are none."""


class ThinkingBlock(Shape):
    type: Literal["thinking"]
    thinking: str
    signature: str | None = None


class ToolUseBlock(Shape):
    type: Literal["tool_use"]
    id: str
    """The tool call's `call_id`."""
    name: str
    input: Json


class ImageBlock(Shape):
    type: Literal["image"]
    source: MediaSource


class ShownPart(Shape):
    """The part of a long result that the model is given."""

    start: int
    """The number of characters from the start."""
    end: int
    """The number of characters from the end."""


class ToolResultBlock(Shape):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str
    is_error: bool
    images: list[ImageBlock] | None = None
    shown: ShownPart | None = None
    """Present if the model gets only a part of `content`."""


class AudioBlock(Shape):
    type: Literal["audio"]
    source: AudioSource


class VideoBlock(Shape):
    type: Literal["video"]
    source: MediaSource


class DocumentBlock(Shape):
    type: Literal["document"]
    source: MediaSource
    name: str


Block = Annotated[
    TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock,
    Field(discriminator="type"),
]


class Message(Shape):
    message_id: str
    session_id: str
    run_id: str
    role: Literal["user", "assistant"]
    kind: Literal["normal", "tool_result"]
    content: list[Block]
    token_estimate: int
    created_at: str
    metadata: Json
    text: str
    """The joined text of the text and tool result blocks. It is cut to 1,000 characters if this message alone would
    fill the frame."""
    hidden: bool
    """Whether the message is hidden from the model."""
    excluded: bool | None = None
    """True if `from_message_id` or `context.exclude` has hidden it, rather than a trim or a summary. Else absent."""


class RecentMessage(Message):
    has_tool_use: bool
    has_tool_result: bool
