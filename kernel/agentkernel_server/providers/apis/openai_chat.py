"""OpenAI Chat Completions, and the many servers that are nearly compatible with it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, assert_never

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ToolUseBlock
from agentkernel_server.model.messages import Message, Usage
from agentkernel_server.providers.apis.openai_tool_calls import CallDeltas
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.request import media, schemas
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras, joined_text
from agentkernel_server.providers.response.reader import Reader, count
from agentkernel_server.providers.response.reply_builder import ReplyBuilder

if TYPE_CHECKING:
    from openai.types import chat
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "refusal",
}
_FAILED = re.compile(r"error|malformed|insufficient_system_resource|abort|timeout", re.IGNORECASE)
_REASONING_FIELDS = ("reasoning_content", "reasoning")


class ChatWriter(Writer):
    max_tokens_fields = ("max_tokens", "max_completion_tokens")

    def settings(self) -> Item:
        config, request = self.config, self.request
        body: CompletionCreateParamsStreaming = {"model": config.model, "stream": True, "messages": ()}
        if self.quirks.stream_options and self.may_use("stream_options"):
            body["stream_options"] = {"include_usage": True}
        if config.max_tokens:
            old_name = self.quirks.max_tokens_field == "max_tokens" and self.may_use("max_tokens")
            body["max_tokens" if old_name else "max_completion_tokens"] = config.max_tokens
        if config.temperature is not None:
            body["temperature"] = config.temperature
        if effort := self.effort():
            body["reasoning_effort"] = effort
        elif config.thinking is False or self._refuses_tools_with_reasoning():
            body["reasoning_effort"] = "none"
        if self.tools and request.forced_tool is not None:
            body["tool_choice"] = {"type": "function", "function": {"name": wire_name(request.forced_tool)}}
        elif self.tools and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if self.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "output", "schema": self.schema, "strict": schemas.is_strict(self.schema)},
            }
        return body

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
        parts = [part for block in rest if (part := _part(block))]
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

    def takes_schema(self, schema: Json) -> bool:
        mode = self.quirks.schema
        return mode != "prompt" and (mode == "native" or not self.tools) and schemas.has_object_root(schema)

    def merged(self, items: list[Json]) -> Sequence[Item]:
        contents = [item["content"] for item in items if item["content"]]
        merged = {name: value for item in items for name, value in item.items()}
        if all(isinstance(content, str) for content in contents):
            return [merged | {"content": "\n\n".join(contents)}]
        lists = ([{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents)
        return [merged | {"content": [part for parts in lists for part in parts]}]

    def finish(self, items: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
        items = super().finish(items)
        if not self.quirks.user_after_tool:
            for index in range(len(items) - 1, 0, -1):
                if (items[index - 1][0], items[index][0]) == ("tool", "user"):
                    items[index:index] = self.encoded([{"role": "assistant", "content": "I have the results."}])
        system: chat.ChatCompletionSystemMessageParam = {"role": "system", "content": self.request.system}
        return self.encoded([system]) + items if self.request.system.strip() else items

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
        if self.quirks.reasoning == "never":
            return {}
        thought = "".join(block["thinking"] for block in message.content if block["type"] == "thinking")
        fields: Json = dict.fromkeys(replay.get("reasoning_fields", ()), thought)
        if self.quirks.reasoning == "always" and "reasoning_content" not in fields:
            texts = (block for block in message.content if block["type"] == "text")
            fields["reasoning_content"] = "".join(block.get("reasoning_content") or "" for block in texts)
        return fields | {name: replay[name] for name in ("reasoning_details", "extra_content") if name in replay}

    def _refuses_tools_with_reasoning(self) -> bool:
        pattern = self.quirks.effort_none_with_tools
        return bool(self.tools and pattern and re.match(pattern, self.config.model))


def _part(block: Block) -> chat.ChatCompletionContentPartParam | None:
    match block["type"]:
        case "text":
            return {"type": "text", "text": block["text"]}
        case "image":
            return {"type": "image_url", "image_url": {"url": media.data_url(block)}}
        case "audio":
            name: Any = block["source"]["format"]  # Other servers take more formats than OpenAI's two.
            return {"type": "input_audio", "input_audio": {"data": block["source"]["data"], "format": name}}
        case "document":
            return {"type": "file", "file": {"filename": media.file_name(block), "file_data": media.data_url(block)}}
        case "thinking" | "tool_use" | "tool_result":
            return None
        case _:
            assert_never(block)


class ChatReader(Reader):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._calls = CallDeltas(builder)
        self._refused = False

    def done(self) -> None:
        self.complete = self.ended = True

    def event(self, event: Json) -> None:
        choices = event.get("choices")
        if usage := event.get("usage"):
            self._usage(usage)
        if not choices:
            if event.get("object") == "error" or (choices is None and ("message" in event or "detail" in event)):
                raise classify(event)
            if usage := event.get("x_groq", {}).get("usage"):
                self._usage(usage)
            return
        choice = choices[0]
        if choice.get("index"):  # Only `n` in extra_body brings a second choice.
            return
        delta = choice.get("delta")
        if delta:
            content = delta.get("content")
            if len(delta) == 1 and type(content) is str:
                self.builder.think_tags.feed(content)
            else:
                self._delta(delta)
        elif delta is None and choice.get("message"):
            self._whole_message(choice["message"])
        if choice.get("usage"):  # Moonshot puts the usage here.
            self._usage(choice["usage"])
        if choice.get("finish_reason") or choice.get("native_finish_reason") or "error" in choice:
            self._finish(choice)

    def _whole_message(self, message: Json) -> None:
        if not self.builder.progress:  # Otherwise the message only repeats what was streamed.
            self._delta(message | {"tool_calls": None})
            for call in message.get("tool_calls") or ():
                CallDeltas(self.builder).add(call)
        self.complete = True

    def _finish(self, choice: Json) -> None:
        if choice.get("error"):
            raise classify(choice["error"])
        reason = choice.get("finish_reason") or ""
        for word in (reason, choice.get("native_finish_reason") or ""):
            if _FAILED.search(word):
                raise AttemptError("transient", f"it ended the reply with '{word}'")
        if reason:
            self.complete = True
            self.builder.stop_reason = "refusal" if self._refused else _STOP_REASONS.get(reason.lower(), reason)

    def _delta(self, delta: Json) -> None:
        builder = self.builder
        thought = ""
        for name in _REASONING_FIELDS:
            if isinstance(delta.get(name), str):
                thought = thought or delta[name]  # Some servers send the same text under both names.
                if name not in (sent := builder.replay.setdefault("reasoning_fields", [])):
                    sent.append(name)
        details = [self._detail(detail) for detail in delta.get("reasoning_details") or ()]
        builder.thinking(thought or "".join(details))
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                self._content_part(part)
        elif content:
            builder.think_tags.feed(content)
        if delta.get("refusal"):
            self._refused = True
            builder.text(delta["refusal"])
        if delta.get("extra_content"):
            builder.replay["extra_content"] = delta["extra_content"]
        for call in delta.get("tool_calls") or ():
            self._calls.add(call)
        if delta.get("function_call"):
            self._calls.add({"function": delta["function_call"]})

    def _content_part(self, part: Any) -> None:
        if isinstance(part, str):
            self.builder.think_tags.feed(part)
        elif part.get("type") == "thinking":
            thought = part.get("thinking") or ""
            self.builder.thinking(thought if isinstance(thought, str) else "".join(t.get("text", "") for t in thought))
        elif part.get("text"):
            self.builder.think_tags.feed(part["text"])

    def _detail(self, detail: Json) -> str:
        """OpenRouter streams a signed block in fragments, and needs it back whole."""
        self.builder.progress += 1
        details: list[Json] = self.builder.replay.setdefault("reasoning_details", [])
        place = (detail.get("type"), detail.get("index"))
        known = next((old for old in reversed(details) if (old.get("type"), old.get("index")) == place), None)
        # An encrypted block comes whole, and several may share an index.
        if known is None or (known.get("data") and detail.get("data")):
            self.builder.limit.add_block()
            details.append(dict(detail))
        else:
            for name, value in detail.items():
                if value and name in ("text", "summary"):
                    known[name] = (known.get(name) or "") + value
                elif value:
                    known[name] = value
        return detail.get("text") or detail.get("summary") or ""

    def _usage(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details")
        read = (
            count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens")
        )
        input_tokens, output_tokens = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        if input_tokens or output_tokens:
            self.builder.usage = Usage(input_tokens, output_tokens, read, count(details, "cache_write_tokens"))
