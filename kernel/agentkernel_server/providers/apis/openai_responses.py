"""OpenAI Responses, with nothing stored at the provider: reasoning goes back encrypted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, assert_never, cast

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ToolResultBlock
from agentkernel_server.model.messages import Message, Usage
from agentkernel_server.providers.errors import classify
from agentkernel_server.providers.request import media, schemas
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras, joined_text
from agentkernel_server.providers.response.reader import Reader, count
from agentkernel_server.providers.response.reply_builder import Part, ReplyBuilder

if TYPE_CHECKING:
    from openai.types import responses
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_input_param import FunctionCallOutput

_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_KINDS = {"message": "text", "reasoning": "thinking", "function_call": "call"}
_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")


class ResponsesWriter(Writer):
    has_signed_thinking = True
    max_tokens_fields = ("max_output_tokens",)
    list_name = "input"

    def settings(self) -> Item:
        config, request = self.config, self.request
        body: ResponseCreateParamsStreaming = {"model": config.model, "stream": True, "store": False}
        if self.may_use("include"):
            body["include"] = ["reasoning.encrypted_content"]
        if config.max_tokens:
            body["max_output_tokens"] = config.max_tokens
        if config.temperature is not None:
            body["temperature"] = config.temperature
        if effort := self.effort():
            body["reasoning"] = {"effort": effort, "summary": "auto"}
        elif config.thinking is False:
            body["reasoning"] = {"effort": "none"}
        if self.tools and request.forced_tool is not None:
            body["tool_choice"] = {"type": "function", "name": wire_name(request.forced_tool)}
        elif self.tools and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if self.schema is not None:
            strict = schemas.is_strict(self.schema)
            body["text"] = {
                "format": {"type": "json_schema", "name": "output", "schema": self.schema, "strict": strict}
            }
        if request.system.strip():
            body["instructions"] = request.system
        return body

    def tool(self, name: str, description: str, schema: Json) -> responses.FunctionToolParam:
        # This API is strict unless told otherwise, which would make every optional argument a required one.
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def user(self, content: list[Block], caller: Message) -> Sequence[Item]:
        items: list[responses.ResponseInputItemParam] = [
            self._result(block, caller) for block in content if block["type"] == "tool_result"
        ]
        parts = [part for block in content if (part := _part(block))]
        if any(part["type"] != "input_text" for part in parts):
            items.append({"role": "user", "content": parts})
        elif text := joined_text(content):
            items.append({"role": "user", "content": text})
        return items

    def assistant(self, message: Message, replay: Json) -> Sequence[Item]:
        items: list[responses.ResponseInputItemParam] = []
        for block, extra in blocks_with_extras(message, replay):
            if block is None:
                items.append(cast("responses.ResponseReasoningItemParam", extra))
            elif block["type"] == "text":
                reply: responses.EasyInputMessageParam = {
                    "type": "message",
                    "role": "assistant",
                    "content": block["text"],
                }
                if "phase" in extra:
                    reply["phase"] = extra["phase"]
                items.append(reply)
            elif block["type"] == "tool_use":
                call_id, name = self.call_id(block["id"], message), wire_name(block["name"])
                arguments = orjson.dumps(block["input"]).decode()
                items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments})
        while items and items[-1].get("type") == "reasoning":  # The API refuses reasoning that no item follows.
            items.pop()
        return items

    def takes_schema(self, schema: Json) -> bool:
        return schemas.has_object_root(schema) and (self.quirks.schema == "native" or not self.tools)

    def _result(self, block: ToolResultBlock, caller: Message) -> FunctionCallOutput:
        text = media.result_text(block)
        output: responses.ResponseFunctionCallOutputItemListParam = [{"type": "input_text", "text": text}]
        for image in block["images"] or ():
            output.append({"type": "input_image", "image_url": media.data_url(image), "detail": "auto"})
        call_id = self.call_id(block["tool_use_id"], caller)
        return {"type": "function_call_output", "call_id": call_id, "output": output if block["images"] else text}


def _part(block: Block) -> responses.ResponseInputContentParam | None:
    match block["type"]:
        case "text":
            return {"type": "input_text", "text": block["text"]}
        case "image":
            return {"type": "input_image", "image_url": media.data_url(block), "detail": "auto"}
        case "document":
            return {"type": "input_file", "filename": media.file_name(block), "file_data": media.data_url(block)}
        case "audio" | "thinking" | "tool_use" | "tool_result":
            return None
        case _:
            assert_never(block)


class ResponsesReader(Reader):
    """Builds the reply from item events, since some gateways close with an empty `output`."""

    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._parts: dict[Any, Part] = {}
        """By output index and by item id, as servers leave out one or the other."""
        self._latest: Part | None = None
        self._streamed: set[Part] = set()
        self._unfinished: set[Part] = set()
        self._refused = False

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._text(event)
            case "response.refusal.delta":
                self._refused = True
                self._text(event)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                part = self._find(event, "thinking")
                self.builder.thinking(event["delta"], part)
            case "response.reasoning_summary_part.added":
                if (part := self._find(event, "thinking")).pieces:
                    self.builder.thinking("\n\n", part)
            case "response.function_call_arguments.delta":
                self.builder.arguments(self._find(event, "call"), event["delta"])
            case "response.function_call_arguments.done":
                self._finish_call(self._find(event, "call"), event.get("arguments"))
            case "response.output_item.added":
                self._open(event["item"], event.get("output_index"))
            case "response.output_item.done":
                self._close(event["item"], event.get("output_index"))
            case "response.completed" | "response.incomplete" | "response.failed" | "response.done" as kind:
                self._end({"status": kind.removeprefix("response.")} | (event.get("response") or {}))
            case "error":
                raise classify(event)
            case None if "output" in event:
                self._end(event)
            case None if "message" in event or "detail" in event:
                raise classify(event)

    def _text(self, event: Json) -> None:
        self._streamed.add(self._find(event, "text"))
        self.builder.text(event["delta"])

    def _find(self, event: Json, kind: Any) -> Part:
        part = self._parts.get(event.get("item_id")) or self._parts.get(event.get("output_index")) or self._latest
        if part is None or part.kind != kind:
            part = self._index_part(self.builder.open(kind), event.get("item_id"), event.get("output_index"))
        return part

    def _index_part(self, part: Part, *keys: Any) -> Part:
        self._parts.update((key, part) for key in keys if key not in (None, ""))
        self._latest = part
        return part

    def _open(self, item: Json, index: int | None) -> Part | None:
        match item.get("type"):
            case "message":
                return self._index_part(self.builder.open("text"), item.get("id"), index)
            case "reasoning":
                self._index_part(self.builder.open("opaque"), ("opaque", item.get("id") or index))
                return self._index_part(self.builder.open("thinking"), item.get("id"), index)
            case "function_call":
                call = self.builder.open("call")
                call.provider_id, call.name = str(item.get("call_id") or ""), str(item.get("name") or "")
                self._unfinished.add(call)
                return self._index_part(call, item.get("id"), item.get("call_id"), index)
        return None

    def _close(self, item: Json, index: int | None) -> None:
        known = self._parts.get(item.get("id")) or self._parts.get(item.get("call_id")) or self._parts.get(index)
        part = known or self._open(item, index)
        if part is None:
            return
        if part.kind == "call":
            part.provider_id = str(item.get("call_id") or part.provider_id)
            part.name = str(item.get("name") or part.name)
            part.truncated = item.get("status") == "incomplete"
            self._finish_call(part, item.get("arguments"))
        elif part.kind == "text":
            if item.get("phase"):
                part.extra["phase"] = item["phase"]
            for piece in () if part in self._streamed else item.get("content") or ():
                self._refused |= piece.get("type") == "refusal"
                self.builder.text(piece.get("text") or piece.get("refusal") or "")
            self._streamed.add(part)
        elif item.get("type") == "reasoning":
            if not part.pieces:
                pieces = item.get("summary") or item.get("content") or ()
                self.builder.thinking("\n\n".join(piece.get("text", "") for piece in pieces), part)
            # The provider stores nothing, so it would refuse a reasoning item that has only an id.
            if item.get("encrypted_content") or item.get("content"):
                opaque = self._parts.get(("opaque", item.get("id") or index)) or self.builder.open("opaque")
                opaque.extra = {"summary": []} | {name: item[name] for name in _REASONING_FIELDS if item.get(name)}

    def _finish_call(self, call: Part, arguments: Any) -> None:
        """The complete arguments in the closing event replace those that were streamed."""
        self._unfinished.discard(call)
        if not call.pieces:
            self.builder.arguments(call, arguments)
        elif arguments and isinstance(arguments, str) and not self.builder.lenient:
            self.builder.replace_arguments(call, arguments)

    def _end(self, response: Json) -> None:
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details")
            self.builder.usage = Usage(
                count(usage, "input_tokens"),
                count(usage, "output_tokens"),
                count(details, "cached_tokens"),
                count(details, "cache_write_tokens"),
            )
        status = response.get("status")
        if response.get("error") or status in ("failed", "cancelled"):
            raise classify(response.get("error") or f"the response {status} with no reason given")
        streamed = {part.kind for part in self._parts.values()}
        for index, item in enumerate(response.get("output") or ()):
            # The list may repeat streamed items under other ids and places, and must not double them.
            if item.get("id") in self._parts or item.get("call_id") in self._parts:
                self._close(item, None)
            elif _KINDS.get(item.get("type")) not in streamed:
                self._close(item, -1 - index)
        if status == "incomplete":
            reason = str((response.get("incomplete_details") or {}).get("reason") or "incomplete")
            self.builder.stop_reason = _INCOMPLETE.get(reason, reason)
            for call in self._unfinished:
                call.truncated = True
        if self._refused:
            self.builder.stop_reason = "refusal"
        self.complete = self.ended = True
