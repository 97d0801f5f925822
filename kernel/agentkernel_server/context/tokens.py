"""Token estimates of messages and tools, and their correction by what the provider reported."""

from collections.abc import Iterable
from typing import assert_never

import orjson

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.shortening import shown_text
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.util.text_tokens import estimate_text

MESSAGE_OVERHEAD = 5
CALL_OVERHEAD = 12
TOOL_OVERHEAD = 10
# Providers scale images down, to between about 800 and 1,600 tokens.
IMAGE_TOKENS = 1200
# Per base64 character: about 32 tokens a second of sound, and 1,500 a page of 50 kB.
_AUDIO_RATE = 0.001
_PDF_RATE = 0.022
# About 300 tokens a second, at 2 Mbit/s.
_VIDEO_RATE = 0.001
_TEXT_FILE_RATE = 0.19


def _estimate_block(block: Block) -> int:
    match block["type"]:
        case "text":
            return estimate_text(block["text"])
        case "thinking":
            return estimate_text(block["thinking"])
        case "tool_use":
            return CALL_OVERHEAD + estimate_text(f"{block['name']} {orjson.dumps(block['input']).decode()}")
        case "tool_result":
            return MESSAGE_OVERHEAD + estimate_text(shown_text(block)) + IMAGE_TOKENS * len(block.get("images") or ())
        case "image":
            return IMAGE_TOKENS
        case "audio":
            return round(len(block["source"]["data"]) * _AUDIO_RATE)
        case "video":
            return round(len(block["source"]["data"]) * _VIDEO_RATE)
        case "document":
            is_text = block["source"]["media_type"].startswith("text/")
            return round(len(block["source"]["data"]) * (_TEXT_FILE_RATE if is_text else _PDF_RATE))
        case _:
            assert_never(block)


def estimate_message(content: Iterable[Block]) -> int:
    return MESSAGE_OVERHEAD + sum(map(_estimate_block, content))


def estimate_tool(tool: ToolSpec) -> int:
    tokens: int | None = tool.rendered.get("tokens")
    if tokens is None:
        text = f"{tool.name} {tool.description} {orjson.dumps(tool.schema).decode()}"
        tokens = tool.rendered["tokens"] = TOOL_OVERHEAD + estimate_text(text)
    return tokens


def anchored(estimate: int, anchor: list[int] | None) -> int:
    """Corrects an estimate using the last model call. `anchor` is that call's reported and estimated input."""
    if not anchor:
        return estimate
    reported, estimated_then = anchor
    if estimate >= estimated_then:
        return reported + estimate - estimated_then
    # After the view has shrunk, subtracting would leave all of the old error in a small number, so scale instead.
    return reported * estimate // estimated_then
