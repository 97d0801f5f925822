"""Converts an MCP result to the text and images that the kernel accepts."""

import base64
import contextlib
import json
import re
from typing import Any

from mcp import types

from agentkernel_cli.clients.text import decode_text, is_image
from agentkernel_client import ToolResult

_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(json|xml|yaml)\b")
# Python's MCP libraries wrap a value that is no object in "result". The reference servers use "content".
_WRAPPERS = ("result", "content")


def regular_result(result: dict[str, Any]) -> dict[str, Any]:
    """Leaves only text and image blocks, before the `mcp` package can refuse the whole result for one odd block."""
    if result.get("resultType", "complete") != "complete":
        return result
    content = result.get("content") or []
    sent = content if isinstance(content, list) else [content]
    blocks = list(map(_regular_block, sent))
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    structured = result.get("structuredContent")
    if structured is not None and not _is_repeated(structured, texts, sent):
        blocks.append(_text(json.dumps(structured, ensure_ascii=False)))
    return {"resultType": "complete", "content": blocks, "isError": result.get("isError") or False}


def result_of(result: types.CallToolResult) -> ToolResult:
    """Takes a result that has passed through `regular_result`."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    images = [block.data for block in result.content if isinstance(block, types.ImageContent)]
    return ToolResult("\n".join(texts), images, result.is_error)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _regular_block(block: Any) -> dict[str, str]:
    if not isinstance(block, dict):
        return _text(block if isinstance(block, str) else json.dumps(block, ensure_ascii=False))
    if isinstance(block.get("resource"), dict):
        block = block["resource"]
    kind = str(block.get("mimeType") or block.get("type") or "unknown")
    match block:
        case {"text": str(text)}:
            return _text(text)
        case {"type": "resource_link", "uri": uri}:
            return _text(f"[{block.get('name') or uri}]({uri}) {block.get('description') or ''}".rstrip())
        case {"data": str(encoded)} | {"blob": str(encoded)}:
            with contextlib.suppress(ValueError):
                # Some servers send a data URL.
                data = base64.b64decode(encoded.rpartition(",")[2])
                if is_image(data):
                    return {"type": "image", "mimeType": kind, "data": base64.b64encode(data).decode()}
                if _TEXT_TYPE.match(kind):
                    return _text(decode_text(data))
    place = f" at {block['uri']}" if "uri" in block else ""
    return _text(f"[Content of the type {kind}{place} is left out.]")


def _is_repeated(structured: Any, texts: list[str], blocks: list[Any]) -> bool:
    """Returns whether the content already gives the model all of the structured content."""
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        values += [structured[key] for key in _WRAPPERS if key in structured]
    for value in values:
        if any(_says(text, value) for text in texts):
            return True
        # A list is sent as one block for each item.
        is_itemized = isinstance(value, list) and 0 < len(value) == len(blocks)
        if is_itemized and (value == blocks or (len(texts) == len(value) and all(map(_says, texts, value)))):
            return True
    return False


def _says(text: str, value: Any) -> bool:
    if text == value:
        return True
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value, dict):
            # The JSON may follow a sentence, or be in a code fence.
            return bool(json.JSONDecoder().raw_decode(text, text.index("{"))[0] == value)
        return bool(json.loads(text) == value)
    return False
