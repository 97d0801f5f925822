"""Writes requests for Anthropic Messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, assert_never, cast

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ImageBlock, ToolResultBlock
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.apis.anthropic_platforms import for_platform
from agentkernel_server.providers.request import schemas
from agentkernel_server.providers.request.history import Encoded
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras

if TYPE_CHECKING:
    from anthropic import types
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

_BREAKPOINT: types.CacheControlEphemeralParam = {"type": "ephemeral"}
_TOOL_CHOICES: dict[str, types.ToolChoiceParam] = {
    "auto": {"type": "auto"},
    "none": {"type": "none"},
    "required": {"type": "any"},
}
_SAFE_MAX_TOKENS = 8192
_MIN_ANSWER_TOKENS = 4000
_MAX_DEFAULT_TOKENS = 32_000
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}


class MessagesWriter(Writer):
    has_signed_thinking = True
    max_tokens_fields = ("max_tokens",)
    _cache: str | None = None
    _thinking_type: str | None = None
    _effort: str | None = None

    def choose_thinking(self) -> None:
        setting, wanted = self.config.thinking, self.chosen.wanted_effort
        if wanted is None:
            return
        # The API refuses thinking together with a forced tool call.
        if setting and self.request.tools and self.request.tool_choice == "required" and self._can_force():
            self.chosen.warn("thinking", "cannot think in a step that must call a tool, so thinking was left out")
            return
        kinds = ["disabled", "between_tools"] if setting is False else ["adaptive", "enabled"]
        if type(setting) is int and ("adaptive", True) not in self.config.discovered.thinking_types:
            kinds.reverse()
        kind = self._thinking_type = self.options.choose("thinking_type", list(filter(self._takes_type, kinds)))
        if kind == "enabled" and not self._turn_began_with_thinking():
            self._thinking_type = None
        elif kind is not None:
            self.options.thinking = setting is not False
        # A model that always thinks is asked to think as little as it can.
        if (kind == "adaptive" and setting is not True) or (kind is None and setting is False):
            efforts = self.config.discovered.efforts
            accepted = self.config.traits.efforts if efforts is None else efforts
            self._effort = self.options.effort("low" if wanted in ("none", "minimal") else wanted, accepted)
        if kind is None or (kind == "adaptive" and isinstance(setting, str) and self._effort != setting):
            self.chosen.warn_of_thinking(self._effort)

    @property
    def wanted_max_tokens(self) -> int:
        config, budget = self.config, self._thinking_budget
        size = config.max_tokens or min(config.discovered.max_output or _SAFE_MAX_TOKENS, _MAX_DEFAULT_TOKENS)
        # The budget counts towards max_tokens.
        has_room = budget < (size if config.max_tokens else size - _MIN_ANSWER_TOKENS)
        return size if has_room else size + budget

    @property
    def _thinking_budget(self) -> int:
        if self._thinking_type != "enabled":
            return 0
        setting = self.config.thinking
        return setting if type(setting) is int else _BUDGETS[self.chosen.wanted_effort or ""]

    def settings(self) -> Item:
        config, request, size = self.config, self.request, self.wanted_max_tokens
        body: MessageCreateParamsStreaming = {"model": config.model, "stream": True, "max_tokens": size, "messages": ()}
        if self._cache == "request":
            body["cache_control"] = _BREAKPOINT
        if self.tool_choice == "named":
            body["tool_choice"] = {"type": "tool", "name": wire_name(request.forced_tool or "")}
        elif self.tool_choice is not None:
            body["tool_choice"] = _TOOL_CHOICES[self.tool_choice]
        self._add_thinking(body)
        if self.schema is not None:
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": self.schema}
        if request.system.strip():
            system: types.TextBlockParam = {"type": "text", "text": request.system}
            # Sessions that share their tools and prompt share the cache up to here.
            body["system"] = [system | {"cache_control": _BREAKPOINT} if self._cache else system]
        # The SDK lacks `temperature` and the newest models refuse it, but older models and other servers take it.
        temperature = self.chosen.temperature()
        return for_platform(body if temperature is None else {**body, "temperature": temperature}, config)

    def tool(self, name: str, description: str, schema: Json) -> types.ToolParam:
        return {"name": name, "description": description, "input_schema": schema}

    def user(self, content: list[Block], caller: Message) -> Sequence[Item]:
        results = [self._result(block, caller) for block in content if block["type"] == "tool_result"]
        item: types.MessageParam = {"role": "user", "content": [*results, *filter(None, map(_part, content))]}
        return [item] if item["content"] else ()

    def assistant(self, message: Message, replay: Json) -> Sequence[Item]:
        blocks = self._blocks(message, replay)
        if "opaque" in replay and not message.call_ids:
            # A turn that ended while it was paused has calls of the provider's tools that will never get a result.
            answered = {block.get("tool_use_id") for block in blocks}
            blocks = [each for each in blocks if not each["type"].endswith("_tool_use") or each.get("id") in answered]
        has_answer = any(block["type"] in ("text", "tool_use") for block in blocks)
        while has_answer and blocks[-1]["type"].endswith("thinking"):  # The API refuses thinking as the last block.
            blocks.pop()
        return [{"role": "assistant", "content": blocks}] if has_answer else ()

    def paused_turn(self, partial: Message) -> Sequence[Item]:
        blocks = self._blocks(partial, partial.replay)
        # The API goes on from its own tools' blocks. Without them it would take the text for a prefill, and refuse it.
        has_provider_tools = any("_tool_" in block["type"] for block in blocks)
        return [{"role": "assistant", "content": blocks}] if has_provider_tools else super().paused_turn(partial)

    def native_schema(self, schema: Json) -> Json | None:
        if self.config.discovered.structured_output is False or (self.tools and self.quirks.schema != "native"):
            return None
        return schemas.for_anthropic(schema) if schemas.has_object_root(schema) else None

    def merged(self, items: list[Json]) -> Sequence[Item]:
        return [items[0] | {"content": [block for item in items for block in item["content"]]}]

    def finish(self, items: Encoded, tail: Encoded) -> Encoded:
        # The marker on the request leaves the messages' bytes alone, but it would also cache the tail.
        # On the cloud platforms, only some models take it.
        forms = ("block",) if tail or self.config.platform else ("request", "block")
        self._cache = self.options.choose("cache_control", forms)
        if self._cache == "block" and items and items[-1][0] == "user":
            last = orjson.loads(items[-1][1])
            last["content"][-1]["cache_control"] = _BREAKPOINT
            items[-1] = ("user", orjson.dumps(last))
        return items + tail

    def _blocks(self, message: Message, replay: Json) -> list[Item]:
        blocks: list[types.ContentBlockParam] = []
        for block, extra in blocks_with_extras(message, replay):
            if block is None:
                blocks.append(cast("types.ContentBlockParam", extra))
            elif block["type"] == "thinking" and "source" in replay and (signature := block.get("signature")):
                blocks.append({"type": "thinking", "thinking": block["thinking"], "signature": signature})
            elif block["type"] == "text":
                blocks += _cited_blocks(block["text"], extra.get("blocks") or [[0, []]])
            elif block["type"] == "tool_use":
                call_id, name = self.call_id(block["id"], message), wire_name(block["name"])
                blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": block["input"]})
        return cast("list[Item]", blocks)

    def _can_force(self) -> bool:
        choice = "required" if self.request.forced_tool is None else "named"
        return self.config.traits.forced_tools != "no" and not self.options.is_refused("tool_choice", choice)

    def _takes_type(self, kind: str) -> bool:
        known = self.config.traits.thinking_types
        return dict(self.config.discovered.thinking_types).get(kind, known is None or kind in known)

    def _add_thinking(self, body: MessageCreateParamsStreaming) -> None:
        size, budget = self.chosen.max_tokens(body["max_tokens"]), self._thinking_budget
        if self._thinking_type == "enabled":
            if self.config.max_tokens and size > self.config.max_tokens:
                self.chosen.warn("max_tokens", f"counts its thinking budget towards max_tokens, so {size} was sent")
            body["thinking"] = {"type": "enabled", "budget_tokens": budget if budget < size else size * 3 // 4}
        else:
            if self._thinking_type is not None:
                body["thinking"] = cast("types.ThinkingConfigParam", {"type": self._thinking_type})
            if self._thinking_type == "adaptive" and self.options.allows("summary"):
                body["thinking"] = {"type": "adaptive", "display": "summarized"}
        body["max_tokens"] = size
        if self._effort is not None:
            body["output_config"] = {"effort": cast("Any", self._effort)}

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
        return signed and first.replay.get("source") == self.source and start >= self.history.replay_start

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


def _cited_blocks(text: str, starts: list[list[Any]]) -> list[types.TextBlockParam]:
    """Cuts a text into the blocks that the model wrote. `starts` has each block's offset and its citations."""
    blocks: list[types.TextBlockParam] = []
    start = 0
    for (_, citations), (end, _) in zip(starts, [*starts[1:], [len(text), []]], strict=True):
        if text[start:end].strip():  # The API refuses a blank block, so white space joins the next one.
            blocks.append({"type": "text", "text": text[start:end]})
            if citations:
                blocks[-1]["citations"] = citations
            start = end
    blocks[-1]["text"] += text[start:]
    return blocks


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
        case "audio" | "video" | "thinking" | "tool_use" | "tool_result":
            return None
        case _:
            assert_never(block)
