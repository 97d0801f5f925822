"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, assert_never, cast

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ImageBlock, ToolResultBlock
from agentkernel_server.model.messages import Message, Usage
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.request import schemas
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras
from agentkernel_server.providers.response.reader import Reader, count
from agentkernel_server.providers.response.reply_builder import Part, ReplyBuilder

if TYPE_CHECKING:
    from anthropic import types
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

_BREAKPOINT: types.CacheControlEphemeralParam = {"type": "ephemeral"}
_SAFE_MAX_TOKENS = 8192
_MAX_DEFAULT_TOKENS = 32_000
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesWriter(Writer):
    has_signed_thinking = True
    max_tokens_fields = ("max_tokens",)
    _auto_cache = False

    def settings(self) -> Item:
        config, request = self.config, self.request
        size = config.max_tokens or min(config.discovered.max_output or _SAFE_MAX_TOKENS, _MAX_DEFAULT_TOKENS)
        body: MessageCreateParamsStreaming = {"model": config.model, "stream": True, "max_tokens": size, "messages": ()}
        if self._auto_cache:
            body["cache_control"] = _BREAKPOINT
        if self.tools and request.forced_tool is not None:
            body["tool_choice"] = {"type": "tool", "name": wire_name(request.forced_tool)}
        elif self.tools and request.tool_choice != "auto":
            body["tool_choice"] = {"type": "any"} if request.tool_choice == "required" else {"type": "none"}
        self._think(body)
        if self.schema is not None and (closed := schemas.closed(self.schema)):
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": closed}
        if request.system.strip():
            # Sessions that share their tools and prompt share the cache up to here.
            body["system"] = [{"type": "text", "text": request.system, "cache_control": _BREAKPOINT}]
        # The SDK lacks `temperature` and the newest models refuse it, but older models and other servers take it.
        return body if config.temperature is None else {**body, "temperature": config.temperature}

    def tool(self, name: str, description: str, schema: Json) -> types.ToolParam:
        return {"name": name, "description": description, "input_schema": schema}

    def user(self, content: list[Block], caller: Message) -> Sequence[Item]:
        results = [self._result(block, caller) for block in content if block["type"] == "tool_result"]
        item: types.MessageParam = {"role": "user", "content": [*results, *filter(None, map(_part, content))]}
        return [item] if item["content"] else ()

    def assistant(self, message: Message, replay: Json) -> Sequence[Item]:
        blocks: list[types.ContentBlockParam] = []
        for block, extra in blocks_with_extras(message, replay):
            if block is None:
                blocks.append(cast("types.RedactedThinkingBlockParam", extra))
            elif block["type"] == "thinking" and replay and (signature := block.get("signature")):
                blocks.append({"type": "thinking", "thinking": block["thinking"], "signature": signature})
            elif block["type"] == "text":
                blocks.append({"type": "text", "text": block["text"]})
            elif block["type"] == "tool_use":
                call_id, name = self.call_id(block["id"], message), wire_name(block["name"])
                blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": block["input"]})
        item: types.MessageParam = {"role": "assistant", "content": blocks}
        return [item] if any(block["type"] in ("text", "tool_use") for block in blocks) else ()

    def takes_schema(self, schema: Json) -> bool:
        if self.config.discovered.structured_output is False or (self.tools and self.quirks.schema != "native"):
            return False
        return schemas.has_object_root(schema) and schemas.closed(schema) is not None

    def merged(self, items: list[Json]) -> Sequence[Item]:
        return [items[0] | {"content": [block for item in items for block in item["content"]]}]

    def finish(self, items: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
        # The top-level marker leaves the messages' bytes alone, but it would also cache the tail, which changes.
        self._auto_cache = not self.tail and self.may_use("auto_cache")
        if not self._auto_cache and items and items[-1][0] == "user":
            last = orjson.loads(items[-1][1])
            last["content"][-1]["cache_control"] = _BREAKPOINT
            items[-1] = ("user", orjson.dumps(last))
        return super().finish(items)

    def _think(self, body: MessageCreateParamsStreaming) -> None:
        setting, effort = self.config.thinking, self.effort()
        if setting is False:
            body["thinking"] = {"type": "disabled"}
        # The API refuses thinking together with a forced tool call.
        if effort is None or ("tool_choice" in body and body["tool_choice"]["type"] != "none"):
            return
        adaptive = self.config.discovered.adaptive_thinking
        if adaptive or (adaptive is None and type(setting) is not int):
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            if setting is not True:
                body["output_config"] = {"effort": "low" if effort == "minimal" else effort}
        elif self._turn_began_with_thinking():
            budget = setting if type(setting) is int else _BUDGETS[effort]
            body["thinking"] = {"type": "enabled", "budget_tokens": budget}
            if body["max_tokens"] <= budget:  # The budget counts towards max_tokens.
                body["max_tokens"] += budget

    def _turn_began_with_thinking(self) -> bool:
        """The API refuses a budget in the middle of a tool turn that did not begin with this model's thinking."""
        messages = self.request.messages
        if len(messages) < 2 or not messages[-1].result_ids:
            return True
        start = len(messages) - 2
        while start >= 2 and messages[start - 1].result_ids:
            start -= 2
        first = messages[start]
        signed = "opaque" in first.replay or any(block.get("signature") for block in first.content)
        return signed and first.replay.get("source") == self.source and start >= self.thinking_start

    def _result(self, block: ToolResultBlock, caller: Message) -> types.ToolResultBlockParam:
        call_id = self.call_id(block["tool_use_id"], caller)
        result: types.ToolResultBlockParam = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": block["content"],
        }
        if block["images"]:
            result["content"] = [{"type": "text", "text": block["content"]}, *map(_image, block["images"])]
        if block.get("is_error"):
            result["is_error"] = True
        return result


def _image(block: ImageBlock) -> types.ImageBlockParam:
    media_type: Any = block["source"]["media_type"]  # Checked when the image was accepted.
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": block["source"]["data"]}}


def _part(block: Block) -> types.ContentBlockParam | None:
    match block["type"]:
        case "text":
            return {"type": "text", "text": block["text"]}
        case "image":
            return _image(block)
        case "document":
            document: types.DocumentBlockParam = {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": block["source"]["data"]},
            }
            if block.get("name"):
                document["title"] = block["name"]
            return document
        case "audio" | "thinking" | "tool_use" | "tool_result":
            return None
        case _:
            assert_never(block)


class MessagesReader(Reader):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._parts: dict[Any, Part] = {}
        """By index, as llama.cpp opens a block before it closes the last."""
        self._inputs: dict[Part, Any] = {}
        """The input in each call's opening event. Some servers give the whole input there, and no fragments."""
        self._counts = dict.fromkeys(_USAGE_FIELDS, 0)
        self._in_text = False

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event["delta"], event.get("index"))
            case "content_block_start":
                self._open(event["content_block"], event.get("index"))
            case "message_start":
                self._usage((event.get("message") or {}).get("usage"))
            case "message_delta":
                self._usage(event.get("usage"))
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self._stop(reason)
            case "message_stop":
                self._stop(self.builder.stop_reason)
                self.ended = True
            case "message":
                self._usage(event.get("usage"))
                for index, block in enumerate(event.get("content") or ()):
                    self._open(block, index)
                self._stop(event.get("stop_reason") or "")
                self.ended = True
            case "error":
                raise classify(event)
            case None if "message" in event or "detail" in event:
                raise classify(event)

    def _open(self, block: Json, index: Any) -> None:
        builder, kind = self.builder, block.get("type")
        if kind == "text":
            if not self._in_text:  # Citations cut one paragraph into many blocks.
                builder.open("text")
            builder.text(block.get("text") or "")
        elif kind == "thinking":
            part = self._parts[index] = builder.open("thinking")
            part.signature += block.get("signature") or ""
            builder.thinking(block.get("thinking") or "", part)
        elif kind == "tool_use":
            part = self._parts[index] = builder.open("call")
            part.provider_id, part.name = str(block.get("id") or ""), str(block.get("name") or "")
            self._inputs[part] = block.get("input")
        elif kind == "redacted_thinking":
            builder.open("opaque").extra = block
        self._in_text = kind == "text"

    def _delta(self, delta: Json, index: Any) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            self.builder.text(delta["text"])
            return
        part = self._parts.get(index)
        if kind == "thinking_delta":
            self.builder.thinking(delta["thinking"], part if part and part.kind == "thinking" else None)
        elif kind == "signature_delta" and part:
            part.signature += delta["signature"]
        elif kind == "input_json_delta" and part and part.kind == "call":
            self.builder.arguments(part, delta["partial_json"])

    def _stop(self, reason: str) -> None:
        if reason == "model_context_window_exceeded":
            raise AttemptError("overflow", "the window filled up during the reply")
        if reason == "schema_enforcement_failed":
            raise AttemptError("transient", "it could not keep the reply to the schema")
        for call, given in self._inputs.items():
            if given and not call.pieces:
                self.builder.arguments(call, given)
        self.builder.stop_reason = "end_turn" if reason == "stop_sequence" else str(reason)
        self.complete = True

    def _usage(self, usage: Any) -> None:
        """The counts are running totals, and a later event may leave some out."""
        if not usage:
            return
        for name in _USAGE_FIELDS:
            self._counts[name] = count(usage, name) or self._counts[name]
        counted = Usage(*self._counts.values())
        whole_input = counted.input_tokens + counted.cache_read_tokens + counted.cache_creation_tokens
        self.builder.usage = replace(counted, input_tokens=whole_input)
