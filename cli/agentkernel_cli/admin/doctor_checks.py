"""The checks that `agentkernel doctor` makes on one provider.

The tool round trip must work. After that, a provider's error is a failure, and a model's poor answer is only a note.
"""

import asyncio
import base64
import random
import re
import struct
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Literal

import orjson

from agentkernel_protocol.typed_parts import Block, ImageBlock
from agentkernel_server.model.messages import Message, ToolSpec
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import Attempt, ModelReply, ModelRequest, ProviderError, RetryNotice
from agentkernel_server.runtime.json_schema.compile import Compiled

Finding = tuple[Literal["ok", "note", "FAILED"], str]

_TOOL = ToolSpec("get_door_code", "Get today's door code.", {"type": "object", "properties": {}})
_TOOL_QUESTION = "What is today's door code? Use the tool get_door_code."
# A model that chooses whether to think does not think about a trivial question.
_THINKING_QUESTION = "What is the smallest prime number above 200? Answer with the number alone."
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "letters": {"type": "integer"}},
    "required": ["city", "letters"],
    "additionalProperties": False,
}
_COLOURS = {"red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
_IMAGE_SIZE = 128
_CHECK_TOKENS = 1024
_MAX_NAMES_SHOWN = 8
_MAX_QUOTED = 80


class _PoorAnswer(Exception):
    """The provider took the request, but the reply shows nothing about the feature. The message says why."""


class _StreamProbe:
    def __init__(self) -> None:
        self.deltas = 0
        self.reports_usage = False

    def text(self, delta: str) -> None:
        self.deltas += 1

    def thinking(self, delta: str) -> None:
        self.deltas += 1

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None:
        self.deltas += 1

    async def reserve(self, config: ProviderConfig, input_tokens: int, max_tokens: int | None) -> None:
        pass

    async def sending(self, attempt: Attempt, estimate: Callable[[], Usage]) -> None:
        pass

    def ended(self, attempt: Attempt) -> None:
        self.reports_usage |= bool(attempt.usage.total_tokens) and not attempt.usage.estimated

    async def retrying(self, retry: RetryNotice) -> None:
        pass

    async def correcting(self, model: str) -> None:
        pass


class ProviderChecks:
    def __init__(self, providers: Providers, config: ProviderConfig, timeout: float) -> None:
        self._providers, self._config, self._timeout = providers, config, timeout
        self._probe = _StreamProbe()
        self._notes: list[str] = []

    async def run(self) -> AsyncIterator[tuple[str, Finding]]:
        """Yields each check's name and result as soon as it is known, and after it any new notes."""
        checks: dict[str, Callable[[], Awaitable[Finding]]] = {
            "forced tool": self._forced_tool,
            "thinking on": self._thinking_on,
            "thinking off": self._thinking_off,
            "structured output": self._structured_output,
            "image": self._image,
        }
        try:
            async with asyncio.timeout(self._timeout):
                self._config = await self._providers.prepare(self._config)
                finding = await self._round_trip()
        except TimeoutError:
            checks, finding = {}, self._no_answer()
        except ProviderError as error:
            # Every other check would repeat an error such as a wrong key.
            checks, finding = {}, ("FAILED", error.message)
            await self._note_served_models(error)
        yield "tool call", finding
        for note in self._notes:
            yield "", ("note", note)
        for name, check in checks.items():
            shown = len(self._notes)
            yield name, await self._attempt(check)
            for note in self._notes[shown:]:
                yield "", ("note", note)

    async def _attempt(self, check: Callable[[], Awaitable[Finding]]) -> Finding:
        try:
            async with asyncio.timeout(self._timeout):
                return await check()
        except TimeoutError:
            if self._probe.deltas:
                return "note", f"The model was still writing after {self._timeout:g} s; raise --timeout to check this."
            return self._no_answer()
        except _PoorAnswer as problem:
            return "note", str(problem)
        except ProviderError as error:
            # The kernel treats an empty reply as an error. After the round trip, the likely cause is a weak model.
            return "note" if "sent an empty reply" in error.message else "FAILED", error.message

    def _no_answer(self) -> Finding:
        return "FAILED", f"The check did not finish in {self._timeout:g} s; check the server, or raise --timeout."

    async def _call(self, config: ProviderConfig, request: ModelRequest) -> ModelReply:
        self._probe.deltas = 0
        reply = await self._providers.call(config, request, self._probe)
        # The image check reports refused media in its own words, since the warning names a message of a session.
        changes = (each["message"] for each in reply.warnings if each["code"] != "media_refused")
        self._notes += [message for message in changes if message not in self._notes]
        return reply

    async def _ask(self, request: ModelRequest, *, thinking: bool | None = None) -> ModelReply:
        """Makes a cheap call: a short reply, and none of the provider's own tools, which cost extra."""
        config = self._config
        # Some servers refuse a request whose output limit does not fit in the window beside the prompt.
        limit = min(config.max_tokens or _CHECK_TOKENS, _CHECK_TOKENS, max(config.context_window_tokens // 4, 1))
        config = replace(config, max_tokens=limit, provider_tools=())
        reply = await self._call(config if thinking is None else replace(config, thinking=thinking), request)
        if reply.refusal:
            raise _PoorAnswer(f"The model refused: {reply.refusal}")
        return reply

    async def _round_trip(self) -> Finding:
        """Uses the settings unchanged, so that the provider gets what `serve` would send."""
        config = self._config
        started, code = time.monotonic(), str(random.randrange(1000, 10_000))
        request = _request(_TOOL_QUESTION, tools=[_TOOL])
        reply = await self._call(config, request)
        if not _calls_tool(reply):
            return "FAILED", _why_no_call(reply, config)
        calls = Message("assistant", reply.content, replay=reply.replay)
        results: list[Block] = [
            {"type": "tool_result", "tool_use_id": call_id, "content": f"The door code is {code}.", "is_error": False}
            for call_id in calls.call_ids
        ]
        messages = [*request.messages, calls, Message("user", results)]
        if code not in _text(await self._call(config, replace(request, messages=messages))):
            hint = "check the server's chat template, or choose a larger model"
            return "FAILED", f"The model called the tool but did not use its result; {hint}."
        if self._probe.deltas < 2:
            self._notes.append("The answer came in one piece; if long answers do too, turn off proxy buffering.")
        if not self._probe.reports_usage:
            self._notes.append("The provider reports no token usage, so token limits and costs use estimates.")
        if not (config.configured.window or config.discovered.window):
            assumed = f"{config.context_window_tokens:,} tokens is used"
            self._notes.append(f"The context window is not known, so {assumed}; set context_window_tokens.")
        return "ok", f"The model called the tool and used the result, in {time.monotonic() - started:.1f} s."

    async def _forced_tool(self) -> Finding:
        # The message gives no reason to call the tool, so only `tool_choice` can cause a call.
        request = replace(_request("Good morning.", tools=[_TOOL]), tool_choice="required", forced_tool=_TOOL.name)
        if _calls_tool(reply := await self._ask(request)):
            return "ok", "The model called the tool that tool_choice named."
        return "note", f"The model did not call the tool that tool_choice named. {_quote(reply)}"

    async def _thinking_on(self) -> Finding:
        if _shows_thinking(await self._ask(_request(_THINKING_QUESTION), thinking=True)):
            return "ok", "The model showed its thinking."
        return "note", "The model showed no thinking. It may not think, or its provider may hide the thinking."

    async def _thinking_off(self) -> Finding:
        if _shows_thinking(await self._ask(_request(_THINKING_QUESTION), thinking=False)):
            return "note", "The model thought anyway, so thinking = false may not save tokens."
        return "ok", "The model answered and showed no thinking."

    async def _structured_output(self) -> Finding:
        question = "What is the capital of Norway, and how many letters does its name have?"
        reply = await self._ask(replace(_request(question), output_schema=_SCHEMA))
        try:
            # The kernel allows a code fence around the answer.
            output = orjson.loads(re.sub(r"^```\w*\s|```$", "", _text(reply)))
        except orjson.JSONDecodeError:
            return "note", f"The answer is not JSON, so a run would ask for a repair. {_quote(reply)}"
        if not Compiled(_SCHEMA).is_valid(output):
            return "note", f"The answer does not match the schema, so a run would ask for a repair. {_quote(reply)}"
        return "ok", "The answer matches the schema."

    async def _image(self) -> Finding:
        if not self._config.supports_image:
            return "note", "Skipped, because the model takes no images; set supports_image = true if it does."
        # Two colours, so that a model which never got the image is unlikely to guess the answer.
        top, bottom = random.sample(list(_COLOURS), 2)
        question = "Name the colour of this image's top half, then that of its bottom half. Answer in two words."
        reply = await self._ask(_request(question, _two_colour_png(top, bottom)))
        if any(warning["code"] == "media_refused" for warning in reply.warnings):
            return "note", "The provider refused the image; set supports_image = false if the model takes none."
        named = re.findall(rf"\b({'|'.join(_COLOURS)})\b", _text(reply).lower())
        if list(dict.fromkeys(named)) == [top, bottom]:
            return "ok", "The model named the image's colours."
        hint = "set supports_image = false if it takes no images"
        return "note", f"The model did not name the image's colours, {top} and {bottom}; {hint}. {_quote(reply)}"

    async def _note_served_models(self, error: ProviderError) -> None:
        if error.retryable or error.code not in ("provider_error", "provider_not_configured"):
            return
        try:
            async with asyncio.timeout(self._timeout):
                served = [listed["id"] for listed in await self._providers.models(self._config)]
        except (ProviderError, TimeoutError):
            return
        if served and self._config.model not in served:
            more = f", and {len(served) - _MAX_NAMES_SHOWN} more" if len(served) > _MAX_NAMES_SHOWN else ""
            self._notes.append(f"The provider lists these models: {', '.join(served[:_MAX_NAMES_SHOWN])}{more}.")


def _request(question: str, *media: Block, tools: Sequence[ToolSpec] = ()) -> ModelRequest:
    return ModelRequest("", [Message("user", [{"type": "text", "text": question}, *media])], tools)


def _text(reply: ModelReply) -> str:
    return Message("assistant", reply.content).text.strip()


def _quote(reply: ModelReply) -> str:
    if reply.stop_reason == "max_tokens":
        return "The reply reached this check's output limit."
    text = " ".join(_text(reply).split())
    return f"It said: {text[:_MAX_QUOTED]}{'...' * (len(text) > _MAX_QUOTED)}" if text else "It wrote no text."


def _shows_thinking(reply: ModelReply) -> bool:
    return any(block["type"] == "thinking" and block["thinking"].strip() for block in reply.content)


def _calls_tool(reply: ModelReply) -> bool:
    calls = (block for block in reply.content if block["type"] == "tool_use")
    return any(call["name"] == _TOOL.name and call["id"] not in reply.broken_calls for call in calls)


def _why_no_call(reply: ModelReply, config: ProviderConfig) -> str:
    if reply.refusal:
        return f"The model refused: {reply.refusal}"
    if reply.stop_reason == "max_tokens":
        return "The output limit cut the reply before the model had called the tool; raise max_tokens."
    if config.tools_mode == "text_match":
        return "The model did not write its tool call in the requested format; choose a larger model."
    return "The model did not call the tool; turn on tool calling in the server, or set tools_mode to text_match."


def _two_colour_png(top: str, bottom: str) -> ImageBlock:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    # Each row starts with its filter type, 0. The header says 8 bits for each of red, green and blue.
    rows = b"".join((b"\0" + bytes(_COLOURS[name]) * _IMAGE_SIZE) * (_IMAGE_SIZE // 2) for name in (top, bottom))
    header = struct.pack(">IIBBBBB", _IMAGE_SIZE, _IMAGE_SIZE, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    data = base64.b64encode(png).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
