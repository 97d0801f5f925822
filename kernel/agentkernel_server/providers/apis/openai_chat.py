"""Writes requests for OpenAI Chat Completions, and the many servers that are nearly compatible with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, assert_never, cast

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ToolUseBlock
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.request import media, schemas
from agentkernel_server.providers.request.history import Encoded
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras, joined_text

if TYPE_CHECKING:
    from openai.types import chat
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming


class ChatWriter(Writer):
    max_tokens_fields = ("max_tokens", "max_completion_tokens")
    _effort: str | None = None
    _disables_thinking = False

    def choose_thinking(self) -> None:
        config, traits = self.config, self.config.traits
        # Kimi has a switch of its own, and refuses the effort `none`.
        if config.thinking is False and traits.thinking_types == ("disabled",):
            self._disables_thinking = self.options.allows("thinking_type", "disabled")
        if self._disables_thinking:
            self.options.thinking = False
        elif not self._must_not_think():
            self._effort = self.chosen.effort(traits.efforts)
        elif self.options.allows("effort", "none"):
            self._effort, self.options.thinking = "none", False
            if config.thinking:
                self.chosen.warn("thinking", "cannot think beside tools on Chat Completions; use openai_responses")

    def settings(self) -> Item:
        config, request = self.config, self.request
        body: CompletionCreateParamsStreaming = {"model": config.model, "stream": True, "messages": ()}
        if self.quirks.stream_options and self.options.allows("stream_options"):
            body["stream_options"] = {"include_usage": True}
        if config.max_tokens:
            names = sorted(self.max_tokens_fields, key=self.quirks.max_tokens_field.__ne__)
            is_old_name = self.options.choose("max_tokens_field", names) == "max_tokens"
            body["max_tokens" if is_old_name else "max_completion_tokens"] = self.chosen.max_tokens(config.max_tokens)
        if (temperature := self.chosen.temperature()) is not None:
            body["temperature"] = temperature
        if self._effort is not None:
            body["reasoning_effort"] = cast("Any", self._effort)
        if self.tool_choice == "named":
            body["tool_choice"] = {"type": "function", "function": {"name": wire_name(request.forced_tool or "")}}
        elif self.tool_choice is not None:
            body["tool_choice"] = cast("Any", self.tool_choice)
        if self.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "output", "schema": self.schema, "strict": schemas.is_strict(self.schema)},
            }
        # Here, since a message that is cached is not rendered again.
        self.options.allows("reasoning_fields")
        if not self.quirks.media_as_image_url:
            self.options.allows("file_part")
        return {**body, "thinking": {"type": "disabled"}} if self._disables_thinking else body

    def tool(self, name: str, description: str, schema: Json) -> chat.ChatCompletionFunctionToolParam:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def user(self, content: list[Block], caller: Message) -> Sequence[Item]:
        items: list[chat.ChatCompletionMessageParam] = []
        rest: list[Block] = []
        for block in content:
            if block["type"] != "tool_result":
                rest.append(block)
                continue
            call_id = self.call_id(block["tool_use_id"], caller)
            items.append({"role": "tool", "tool_call_id": call_id, "content": media.result_text(block)})
            if block["images"]:  # A tool message takes only text.
                rest += [{"type": "text", "text": f"Images from the tool call {call_id}:"}, *block["images"]]
        parts = [part for block in rest if (part := self._part(block))]
        if any(part["type"] != "text" for part in parts):
            items.append({"role": "user", "content": parts})
        elif text := joined_text(rest):
            items.append({"role": "user", "content": text})
        return items

    def assistant(self, message: Message, replay: Json) -> Sequence[Item]:
        text = joined_text(message.content)
        calls = [
            self._call(block, message, extra, replay)
            for block, extra in blocks_with_extras(message, replay)
            if block and block["type"] == "tool_use"
        ]
        if not text and not calls:
            return ()
        item: chat.ChatCompletionAssistantMessageParam = {"role": "assistant", "content": text or None}
        if calls:
            item["tool_calls"] = calls
        return [{**item, **self._reasoning(message, replay)}]

    def native_schema(self, schema: Json) -> Json | None:
        mode = self.quirks.schema
        is_safe = mode == "native" or (mode == "without_tools" and not self.tools)
        return schema if is_safe and schemas.has_object_root(schema) else None

    def merged(self, items: list[Json]) -> Sequence[Item]:
        contents = [item["content"] for item in items if item["content"]]
        merged = {name: value for item in items for name, value in item.items()}
        if all(isinstance(content, str) for content in contents):
            return [merged | {"content": "\n\n".join(contents)}]
        lists = ([{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents)
        return [merged | {"content": [part for parts in lists for part in parts]}]

    def finish(self, items: Encoded, tail: Encoded) -> Encoded:
        if self.request.system.strip():
            system: chat.ChatCompletionSystemMessageParam = {"role": "system", "content": self.request.system}
            items = self.encoded([system]) + items
        # Claude caches only up to a marker. Gateways name it `anthropic/...`, and pass the marker on.
        is_gateway = self.quirks.name == "openrouter" or "anthropic/" in self.config.model
        if self.config.traits.is_claude and is_gateway and items and self.options.allows("cache_control"):
            for index in {0 if items[0][0] == "system" else len(items) - 1, len(items) - 1}:
                items[index] = items[index][0], _with_breakpoint(items[index][1])
        items = items + tail
        if not self.quirks.user_after_tool:
            for index in range(len(items) - 1, 0, -1):
                if (items[index - 1][0], items[index][0]) == ("tool", "user"):
                    items[index:index] = self.encoded([{"role": "assistant", "content": "I have the results."}])
        return items

    def _call(
        self, block: ToolUseBlock, message: Message, extra: Json, replay: Json
    ) -> chat.ChatCompletionMessageFunctionToolCallParam:
        call: chat.ChatCompletionMessageFunctionToolCallParam = {
            "id": self.call_id(block["id"], message),
            "type": "function",
            "function": {"name": wire_name(block["name"]), "arguments": orjson.dumps(block["input"]).decode()},
        }
        if not replay and self.quirks.foreign_signature:
            extra = {"extra_content": {"google": {"thought_signature": self.quirks.foreign_signature}}}
        call.update(extra)  # type: ignore[typeddict-item]  # Gemini's addition to OpenAI's shape.
        return call

    def _reasoning(self, message: Message, replay: Json) -> Json:
        if self.quirks.reasoning == "never" or self.options.is_refused("reasoning_fields"):
            return {}
        thought = "".join(block["thinking"] for block in message.content if block["type"] == "thinking")
        fields: Json = dict.fromkeys(replay.get("reasoning_fields", ()), thought)
        if self.quirks.reasoning == "always" and "reasoning_content" not in fields:
            texts = (block for block in message.content if block["type"] == "text")
            fields["reasoning_content"] = "".join(block.get("reasoning_content") or "" for block in texts)
        return fields | {name: replay[name] for name in ("reasoning_details", "extra_content") if name in replay}

    def _must_not_think(self) -> bool:
        """Some models take tools on this API only while thinking is off."""
        traits, setting = self.config.traits, self.config.thinking
        if not self.tools or setting is False:
            return False
        # Other servers that have these models translate the request, and have no such rule.
        is_openai = self.quirks.name in ("openai", "azure")
        if is_openai and traits.chat_tools == "without_thinking" and "none" in (traits.efforts or ()):
            return True
        return not self.options.allows("tools_with_thinking")

    def _part(self, block: Block) -> chat.ChatCompletionContentPartParam | None:
        match block["type"]:
            case "text":
                return {"type": "text", "text": block["text"]}
            case "image":
                return {"type": "image_url", "image_url": {"url": media.data_url(block)}}
            case "audio":
                name: Any = block["source"]["format"]  # Other servers take more formats than OpenAI's two.
                return {"type": "input_audio", "input_audio": {"data": block["source"]["data"], "format": name}}
            case "document" | "video":
                url = media.data_url(block)
                if self.quirks.media_as_image_url or self.options.is_refused("file_part"):
                    return {"type": "image_url", "image_url": {"url": url}}
                if block["type"] == "video":  # OpenAI has no such part. vLLM's form is the usual one.
                    return cast("chat.ChatCompletionContentPartParam", {"type": "video_url", "video_url": {"url": url}})
                return {"type": "file", "file": {"filename": media.file_name(block), "file_data": url}}
            case "thinking" | "tool_use" | "tool_result":
                return None
            case _:
                assert_never(block)


def _with_breakpoint(item: bytes) -> bytes:
    message = orjson.loads(item)
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    # Gateways read the marker only on a text part.
    for part in [part for part in message["content"] or () if part["type"] == "text"][-1:]:
        part["cache_control"] = {"type": "ephemeral"}
    return orjson.dumps(message)
