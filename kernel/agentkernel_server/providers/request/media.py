"""Leaves in a message only what the model can take."""

import base64
import binascii
import codecs
import contextlib
from email.message import Message as Headers

from agentkernel_server.model.messages import Block
from agentkernel_server.providers.config.resolved import ProviderConfig

_NO_OUTPUT = "(no output)"
_NOUNS = {"image": "An image", "audio": "An audio clip", "document": "A document"}
# Python has these codecs too, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")


def fitted(content: list[Block], config: ProviderConfig) -> list[Block]:
    """A user message's blocks, with no blank text or result, text documents as text, and notes for other media."""
    blocks = (_fitted(block, config) for block in content)
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def data_url(block: Block) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def file_name(document: Block) -> str:
    return document.get("name") or "document.pdf"


def result_text(result: Block) -> str:
    """For the APIs that have no mark for a failed call."""
    text: str = result["content"]
    return f"Error: {text}" if result.get("is_error") and not text.lower().startswith("error") else text


def _fitted(block: Block, config: ProviderConfig) -> Block:
    kind = block["type"]
    if kind == "tool_result":
        images = block.get("images") or []
        text = block["content"] if block["content"].strip() else _NO_OUTPUT
        if not config.supports_image:
            text, images = "\n".join([text, *(_placeholder(image)["text"] for image in images)]), []
        return block | {"content": text, "images": images}
    if kind == "document" and block["source"]["media_type"].startswith("text/"):
        return _inlined(block)
    supported = {"image": config.supports_image, "audio": config.supports_audio, "document": config.supports_documents}
    return block if supported.get(kind, True) else _placeholder(block)


def _placeholder(block: Block) -> Block:
    return {"type": "text", "text": f"[{_NOUNS[block['type']]} is left out here, as this model cannot take it.]"}


def _inlined(document: Block) -> Block:
    try:
        data = base64.b64decode(document["source"]["data"])
    except (binascii.Error, ValueError):
        return _placeholder(document)
    name = document.get("name") or "untitled"
    return {"type": "text", "text": f"Document {name!r}:\n{_decoded(data, document['source']['media_type'])}"}


def _decoded(data: bytes, media_type: str) -> str:
    headers = Headers()
    headers["content-type"] = media_type
    marked = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    for encoding in (headers.get_content_charset() or marked, marked):
        with contextlib.suppress(ValueError, LookupError):
            if codecs.lookup(encoding).name not in _NOT_CHARSETS:
                return data.decode(encoding).removeprefix("\ufeff").encode(errors="replace").decode()
    return data.decode("cp1252", errors="replace")
