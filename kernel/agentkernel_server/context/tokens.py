"""Token estimates that need no tokenizer, and their correction by what the provider reported."""

import string
from collections.abc import Iterable
from typing import assert_never

import orjson

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.shortening import shown_text
from agentkernel_server.model.messages import ToolSpec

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
_SAMPLE_LENGTH = 32_768


def _character_classes() -> bytes:
    """Maps each UTF-8 byte to a letter for its class, so that `bytes.count` does all the counting."""
    classes = bytearray(b"." * 128 + b"_" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
    for characters, mark in ((string.ascii_letters, "a"), (string.digits, "0"), (" \t\r", " "), ("\n", "n")):
        for character in characters:
            classes[ord(character)] = ord(mark)
    return bytes(classes)


_CLASSES = _character_classes()


def estimate_text(text: str) -> int:
    if len(text) > 3 * _SAMPLE_LENGTH:
        middle = len(text) // 2
        sample = text[:_SAMPLE_LENGTH] + text[middle : middle + _SAMPLE_LENGTH] + text[-_SAMPLE_LENGTH:]
        return estimate_text(sample) * len(text) // len(sample)
    count = (b" " + text.encode().translate(_CLASSES)).count
    # A common word is one token, with the space or mark before it. Three digits or two marks make a token.
    words = count(b" a") + count(b"na") + count(b"0a") + count(b"_a") + 0.7 * count(b".a")
    long_words = count(b"aaaaaaaa") * 0.6 + count(b"a" * 20) * 4
    numbers = count(b" 0") * 2 + count(b".0") + count(b"a0") + count(b"n0") + count(b"_0") + count(b"0000")
    marks = count(b".") - count(b"..") * 1.1 + count(b"n") * 0.6 + count(b"    ") * 0.3
    # By length in UTF-8: accented, Greek and Cyrillic letters; Chinese, Japanese and Korean; emoji.
    others = count(b"2") * 0.5 + count(b"3") * 1.1 + count(b"4") * 2.5
    return round(words + long_words + numbers + max(marks, 0) + others)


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
