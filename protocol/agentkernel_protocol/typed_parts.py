# Generated from the command table by `make generate`. Do not edit.
# ruff: noqa: E501, RUF100
# fmt: off
"""A type for each content part of a message. At run time a part is a plain dict."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class AudioBlock(TypedDict):
    type: Literal["audio"]
    source: AudioSource


class AudioSource(TypedDict):
    data: str
    format: str


class Citation(TypedDict):
    url: NotRequired[str | None]
    title: NotRequired[str | None]
    cited_text: NotRequired[str | None]
    file_id: NotRequired[str | None]
    start: NotRequired[int | None]
    end: NotRequired[int | None]


class DocumentBlock(TypedDict):
    type: Literal["document"]
    source: MediaSource
    name: str


class ImageBlock(TypedDict):
    type: Literal["image"]
    source: MediaSource


class MediaSource(TypedDict):
    type: Literal["base64"]
    media_type: str
    data: str


class ShownPart(TypedDict):
    start: int
    end: int


class TextBlock(TypedDict):
    type: Literal["text"]
    text: str
    reasoning_content: NotRequired[str | None]
    citations: NotRequired[list[Citation] | None]


class ThinkingBlock(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: NotRequired[str | None]


class ToolResultBlock(TypedDict):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str
    is_error: bool
    images: NotRequired[list[ImageBlock] | None]
    shown: NotRequired[ShownPart | None]


class ToolUseBlock(TypedDict):
    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, Any]


class VideoBlock(TypedDict):
    type: Literal["video"]
    source: MediaSource


Block = TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | ImageBlock | AudioBlock | VideoBlock | DocumentBlock
