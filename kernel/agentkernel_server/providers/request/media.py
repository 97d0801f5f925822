"""Adapts a message's content to what the model accepts."""

import base64
from typing import assert_never

from agentkernel_protocol.typed_parts import AudioBlock, Block, DocumentBlock, ImageBlock, TextBlock, ToolResultBlock
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.util.text_files import decode_document

_NO_OUTPUT = "(no output)"
_NOUNS = {"image": "An image", "audio": "An audio clip", "document": "A document"}


def for_model(content: list[Block], config: ProviderConfig) -> list[Block]:
    """Drops blank text, fills empty results, inlines text documents, and replaces unsupported media with a note."""
    blocks = (_block_for_model(block, config) for block in content)
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def data_url(block: ImageBlock | DocumentBlock) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def file_name(document: DocumentBlock) -> str:
    return document.get("name") or "document.pdf"


def result_text(result: ToolResultBlock) -> str:
    """Returns a result's text for the APIs that have no error flag on tool results."""
    text = result["content"]
    return f"Error: {text}" if result.get("is_error") and not text.lower().startswith("error") else text


def _block_for_model(block: Block, config: ProviderConfig) -> Block:
    match block["type"]:
        case "text" | "thinking" | "tool_use":
            return block
        case "tool_result":
            images = block.get("images") or []
            text = block["content"] if block["content"].strip() else _NO_OUTPUT
            if not config.supports_image:
                text, images = "\n".join([text, *(_placeholder(image)["text"] for image in images)]), []
            return {**block, "content": text, "images": images}
        case "image":
            return block if config.supports_image else _placeholder(block)
        case "audio":
            return block if config.supports_audio else _placeholder(block)
        case "document":
            if block["source"]["media_type"].startswith("text/"):
                return _inlined(block)
            return block if config.supports_documents else _placeholder(block)
        case _:
            assert_never(block)


def _placeholder(block: ImageBlock | AudioBlock | DocumentBlock) -> TextBlock:
    return {"type": "text", "text": f"[{_NOUNS[block['type']]} is left out here, as this model cannot take it.]"}


def _inlined(document: DocumentBlock) -> TextBlock:
    source = document["source"]
    try:
        data = base64.b64decode(source["data"])
    except ValueError:
        return _placeholder(document)
    # A new document is stored as UTF-8. One that was imported, or stored by an earlier release, may be in any
    # encoding and can no longer be refused.
    text = decode_document(data, source["media_type"])
    if text is None:
        text = data.decode("cp1252", errors="replace")
    return {"type": "text", "text": f"Document {document.get('name') or 'untitled'!r}:\n{text}"}
