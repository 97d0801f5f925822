"""Applies hooks' answers to a user's input and to a model's reply."""

import binascii
import contextlib
import re
from dataclasses import replace

import orjson

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.types import ModelReply
from agentkernel_server.runtime.hooks.pools import HookPools, Subject
from agentkernel_server.runtime.hooks.screening import Screening

_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")


def screened_input(screening: Screening, subject: Subject, content: list[Block]) -> list[Block]:
    """Raises `blocked` or `HookNeeded`."""
    texts = {index: text for index, block in enumerate(content) if (text := _text_of(block)) is not None}
    answers = dict(zip(texts, screening.check(subject, list(texts.values())), strict=True))
    screened: list[Block] = []
    for index, block in enumerate(content):
        if index not in answers:
            screened.append(block)
        elif not (text := answers[index]).strip():
            continue  # Providers refuse an empty block.
        elif block["type"] == "document":
            data = binascii.b2a_base64(text.encode(), newline=False).decode()
            screened.append({**block, "source": {**block["source"], "data": data}})
        else:
            screened.append({"type": "text", "text": text})
    if not screened:
        raise emptied_error()
    return screened


def emptied_error() -> KernelError:
    return KernelError("blocked", "A hook removed all of the input.", source="hook", stage="input")


def _text_of(block: Block) -> str | None:
    if block["type"] == "document" and block["source"]["media_type"].startswith("text/"):
        return binascii.a2b_base64(block["source"]["data"]).decode()
    return block["text"] if block["type"] == "text" else None


def _unescaped(json_text: str) -> str:
    """A hook would not recognise "Jos\\u00e9", which the kernel then parses into the name."""

    def written_out(escapes: re.Match[str]) -> str:
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.dumps(orjson.loads(f'"{escapes[0]}"')).decode()[1:-1]
        return escapes[0]

    return _ESCAPES.sub(written_out, json_text)


async def screened_reply(
    screening: Screening, pools: HookPools, subject: Subject, reply: ModelReply, *, is_json: bool
) -> ModelReply:
    """Keeps only the screened text and the calls. Thinking, citations and the provider's own data may repeat the text.

    With no `replay`, the message goes back to the provider as if another model had written it.
    """
    text = "".join(block["text"] for block in reply.content if block["type"] == "text")
    reason = "" if reply.refusal == text.strip() else reply.refusal
    text = _unescaped(text) if is_json else text
    texts = list(filter(None, dict.fromkeys((text, reason))))
    answers = dict(zip(texts, await screening.screen(pools, subject, texts), strict=True))
    screened = answers.get(text, "")
    content: list[Block] = [{"type": "text", "text": screened}] if screened else []
    content += (block for block in reply.content if block["type"] == "tool_use")
    refusal = reply.refusal and (answers.get(reply.refusal, screened).strip() or "A hook removed the reason.")
    return replace(reply, content=content, replay={}, refusal=refusal)
