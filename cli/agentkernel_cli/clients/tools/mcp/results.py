"""Converts an MCP result to the text and images that the kernel accepts."""

import json

from mcp import types

from agentkernel_client import ToolResult

# The base64 prefixes of PNG, JPEG, GIF and WebP. The kernel checks the bytes, and rejects any other image format.
_IMAGES = ("iVBOR", "/9j/", "R0lGOD", "UklGR")


def result_of(result: types.CallToolResult) -> ToolResult:
    texts, images = [], []
    for block in result.content:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                texts.append(text)
            case types.ImageContent(data=data) if data.startswith(_IMAGES):
                images.append(data)
            case types.BlobResourceContents(blob=data, mime_type=str(kind)) if _is_image(data, kind):
                images.append(data)
            case types.ResourceLink(name=name, uri=uri):
                texts.append(f"[{name}]({uri})")
            case other:
                texts.append(f"[Content of the type {getattr(other, 'mime_type', None) or 'unknown'} is left out.]")
    # Servers that send both text and structured content put the same data in each.
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(texts), images, result.is_error)


def _is_image(data: str, kind: str) -> bool:
    return kind.startswith("image/") and data.startswith(_IMAGES)
