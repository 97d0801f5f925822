"""Adapts a message's content to what the model accepts."""

import base64
from collections.abc import Iterator, Sequence
from itertools import count
from typing import assert_never

from agentkernel_protocol.typed_parts import (
    AudioBlock,
    Block,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    ToolResultBlock,
    VideoBlock,
)
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.util.text_files import decode_document

Media = ImageBlock | AudioBlock | VideoBlock | DocumentBlock

NOUNS = {"image": "An image", "audio": "An audio clip", "video": "A video", "document": "A document"}
_NO_OUTPUT = "(no output)"


def for_model(content: list[Block], config: ProviderConfig, refused: Sequence[int]) -> list[Block]:
    """Drops blank text, fills empty results, inlines text documents, and puts a note in place of other media that the
    model does not take. `refused` has indexes of `media_in(content)`."""
    indexes = count()

    def fitted(media: Media) -> Block:
        if next(indexes) in refused:
            return _note(media, "the model's provider refused it, perhaps for its size or format")
        if media["type"] == "document" and is_text(media):
            return _inlined(media)
        return media if is_supported(media, config) else _note(media)

    blocks: list[Block] = []
    for block in content:
        match block["type"]:
            case "text":
                blocks += [block] if block["text"].strip() else []
            case "thinking" | "tool_use":
                blocks.append(block)
            case "tool_result":
                parts = [fitted(image) for image in block.get("images") or ()]
                text = block["content"] if block["content"].strip() else _NO_OUTPUT
                text = "\n".join([text, *(part["text"] for part in parts if part["type"] == "text")])
                blocks.append({**block, "content": text, "images": [part for part in parts if part["type"] == "image"]})
            case "image" | "audio" | "video" | "document":
                blocks.append(fitted(block))
            case _:
                assert_never(block)
    return blocks


def media_in(content: list[Block]) -> Iterator[Media]:
    for block in content:
        match block["type"]:
            case "tool_result":
                yield from block.get("images") or ()
            case "image" | "audio" | "video" | "document":
                yield block
            case "text" | "thinking" | "tool_use":
                pass
            case _:
                assert_never(block)


def is_text(media: Media) -> bool:
    return media["type"] == "document" and media["source"]["media_type"].startswith("text/")


def is_supported(media: Media, config: ProviderConfig) -> bool:
    return {
        "image": config.supports_image,
        "audio": config.supports_audio,
        "video": config.supports_video,
        "document": config.supports_documents,
    }[media["type"]]


def data_url(block: ImageBlock | VideoBlock | DocumentBlock) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def file_name(document: DocumentBlock) -> str:
    return document.get("name") or "document.pdf"


def result_text(result: ToolResultBlock) -> str:
    """Returns a result's text for the APIs that have no error flag on tool results."""
    text = result["content"]
    return f"Error: {text}" if result.get("is_error") and not text.lower().startswith("error") else text


def _note(media: Media, reason: str = "this model cannot take it") -> TextBlock:
    return {"type": "text", "text": f"[{NOUNS[media['type']]} is left out here, as {reason}.]"}


def _inlined(document: DocumentBlock) -> TextBlock:
    source = document["source"]
    try:
        data = base64.b64decode(source["data"])
    except ValueError:
        return _note(document)
    # A new document is stored as UTF-8. One that was imported, or stored by an earlier release, may be in any
    # encoding and can no longer be refused.
    text = decode_document(data, source["media_type"])
    if text is None:
        text = data.decode("cp1252", errors="replace")
    return {"type": "text", "text": f"Document {document.get('name') or 'untitled'!r}:\n{text}"}
