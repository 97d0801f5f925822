"""Ollama's native chat API."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict, assert_never

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.errors import classify
from agentkernel_server.providers.request import media
from agentkernel_server.providers.request.history import Encoded
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, joined_text
from agentkernel_server.providers.response.json_values import numbers_in
from agentkernel_server.providers.response.reader import Reader
from agentkernel_server.providers.response.usage import count

_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens"}


# Ollama's SDK has only pydantic models, which mypy cannot check a dict against. They also lack `truncate`, `shift`
# and the ids of calls.
class _Options(TypedDict):
    num_ctx: int
    num_predict: NotRequired[int]
    temperature: NotRequired[float]


class _Settings(TypedDict):
    model: str
    stream: bool
    truncate: bool
    shift: bool
    options: _Options
    think: NotRequired[bool | str]
    format: NotRequired[Json]


class _Function(TypedDict):
    name: str
    arguments: Json


class _Call(TypedDict):
    id: str
    function: _Function


class _Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    images: NotRequired[list[str]]
    thinking: NotRequired[str]
    tool_calls: NotRequired[list[_Call]]
    tool_name: NotRequired[str]
    tool_call_id: NotRequired[str]


class OllamaWriter(Writer):
    max_tokens_fields = ("num_predict",)
    has_tool_choice = False
    _think: bool | str | None = None

    def choose_thinking(self) -> None:
        setting = self.config.thinking
        if setting is None:
            return
        # Only a few models take a level. The others take true or false.
        level = _LEVELS.get(setting, setting) if isinstance(setting, str) else None
        chosen = self.options.choose("thinking_type", [level, "true"] if level else [str(bool(setting)).lower()])
        self._think = chosen == "true" if chosen in ("true", "false") else chosen
        if chosen is None or (level and chosen != setting):
            self.chosen.warn_of_thinking(chosen)

    def settings(self) -> Item:
        config = self.config
        # By default, Ollama uses a small window and silently drops the start of a prompt that does not fit.
        body: _Settings = {
            "model": config.model,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {"num_ctx": config.context_window_tokens},
        }
        if config.max_tokens:
            body["options"]["num_predict"] = config.max_tokens
        if config.temperature is not None:
            body["options"]["temperature"] = config.temperature
        if self._think is not None:
            body["think"] = self._think
        if self.schema is not None:
            body["format"] = self.schema
        return body

    def tool(self, name: str, description: str, schema: Json) -> Item:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def user(self, content: list[Block], caller: Message) -> Sequence[_Message]:
        names = {block["id"]: block["name"] for block in caller.content if block["type"] == "tool_use"}
        items: list[_Message] = []
        for block in content:
            if block["type"] == "tool_result":
                result: _Message = {
                    "role": "tool",
                    "content": media.result_text(block),
                    "tool_name": wire_name(names.get(block["tool_use_id"], "")),
                    "tool_call_id": self.call_id(block["tool_use_id"], caller),
                }
                items.append(_with_images(result, block["images"] or ()))
        user = _with_images({"role": "user", "content": joined_text(content)}, content)
        return [*items, user] if user["content"] or "images" in user else items

    def assistant(self, message: Message, replay: Json) -> Sequence[_Message]:
        item: _Message = {"role": "assistant", "content": joined_text(message.content)}
        if replay.get("reasoning_fields"):
            thoughts = (block["thinking"] for block in message.content if block["type"] == "thinking")
            item["thinking"] = "\n\n".join(filter(str.strip, thoughts))
        if message.call_ids:
            item["tool_calls"] = [
                {
                    "id": self.call_id(block["id"], message),
                    "function": {"name": wire_name(block["name"]), "arguments": block["input"]},
                }
                for block in message.content
                if block["type"] == "tool_use"
            ]
        return [item] if item["content"] or message.call_ids else ()

    def native_schema(self, schema: Json) -> Json | None:
        """Ollama turns a schema into a grammar, which would block tool calls."""
        return None if self.tools else schema

    def merged(self, items: list[Json]) -> Sequence[Item]:
        merged = {name: value for item in items for name, value in item.items()}
        merged["content"] = "\n\n".join(item["content"] for item in items if item["content"])
        if "images" in merged:
            merged["images"] = [image for item in items for image in item.get("images", ())]
        return [merged]

    def finish(self, items: Encoded, tail: Encoded) -> Encoded:
        system: _Message = {"role": "system", "content": self.request.system}
        return self.encoded([system] if system["content"].strip() else []) + items + tail


def _with_images(item: _Message, content: Sequence[Block]) -> _Message:
    for block in content:
        match block["type"]:
            case "image":
                item.setdefault("images", []).append(block["source"]["data"])
            case "text" | "audio" | "video" | "document" | "thinking" | "tool_use" | "tool_result":
                pass
            case _:
                assert_never(block)
    return item


def _may_be_rounded(number: float) -> bool:
    """Ollama holds every number as a double, and prints a large one with its shortest digits and then zeros."""
    return type(number) is int and abs(number) >= 2**53 and Decimal(repr(float(number))) == number


class OllamaReader(Reader):
    def event(self, event: Json) -> None:
        builder = self.builder
        message = event.get("message") or {}
        if isinstance(message, str):  # A string here is an error message.
            raise classify(event)
        if message.get("thinking"):
            builder.replay["reasoning_fields"] = ["thinking"]
            builder.thinking(message["thinking"])
        if message.get("content"):
            builder.think_tags.feed(message["content"])
        for sent in message.get("tool_calls") or ():
            call = builder.open("call")
            call.provider_id, call.name = str(sent.get("id") or ""), str(sent["function"].get("name") or "")
            arguments = sent["function"].get("arguments") or {}
            call.inexact_number = next((f"near {each}" for each in numbers_in(arguments) if _may_be_rounded(each)), "")
            builder.arguments(call, arguments)
        if event.get("done"):
            reason = str(event.get("done_reason") or "stop")
            builder.stop_reason = _STOP_REASONS.get(reason, reason)
            builder.usage = Usage(count(event, "prompt_eval_count"), count(event, "eval_count"))
            self.complete = self.ended = True
