"""Writes requests for OpenAI Responses, with nothing stored at the provider: reasoning goes back encrypted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, assert_never, cast

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, ToolResultBlock
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.request import media, schemas
from agentkernel_server.providers.request.history import Encoded
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.request.writer import Item, Writer, blocks_with_extras, joined_text

if TYPE_CHECKING:
    from openai.types import responses
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_input_param import FunctionCallOutput


class ResponsesWriter(Writer):
    has_signed_thinking = True
    max_tokens_fields = ("max_output_tokens",)
    list_name = "input"
    _effort: str | None = None

    def choose_thinking(self) -> None:
        self._effort = self.chosen.effort(self.config.traits.efforts)

    def settings(self) -> Item:
        config, request = self.config, self.request
        body: ResponseCreateParamsStreaming = {"model": config.model, "stream": True, "store": False}
        if self.options.allows("include"):
            body["include"] = ["reasoning.encrypted_content"]
        if config.max_tokens:
            body["max_output_tokens"] = self.chosen.max_tokens(config.max_tokens)
        if (temperature := self.chosen.temperature()) is not None:
            body["temperature"] = temperature
        if self._effort is not None:
            body["reasoning"] = {"effort": cast("Any", self._effort)}
            if config.thinking and self.options.allows("summary"):
                body["reasoning"] = {"effort": cast("Any", self._effort), "summary": "auto"}
        if self.tool_choice == "named":
            body["tool_choice"] = {"type": "function", "name": wire_name(request.forced_tool or "")}
        elif self.tool_choice is not None:
            body["tool_choice"] = cast("Any", self.tool_choice)
        if self.schema is not None:
            strict = schemas.is_strict(self.schema)
            body["text"] = {
                "format": {"type": "json_schema", "name": "output", "schema": self.schema, "strict": strict}
            }
        if request.system.strip() and "developer_role" not in self.options.sent:
            body["instructions"] = request.system
        return body

    def finish(self, items: Encoded, tail: Encoded) -> Encoded:
        system = self.request.system
        if system.strip() and not self.config.traits.caches_instructions and self.options.allows("developer_role"):
            return self.encoded([{"role": "developer", "content": system}]) + items + tail
        return items + tail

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
                items.append(cast("responses.ResponseInputItemParam", extra))
            elif block["type"] == "thinking" and "phase" in extra:
                items.append(
                    {"type": "message", "role": "assistant", "content": block["thinking"], "phase": extra["phase"]}
                )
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

    def native_schema(self, schema: Json) -> Json | None:
        return (
            schema if schemas.has_object_root(schema) and (self.quirks.schema == "native" or not self.tools) else None
        )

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
        case "audio" | "video" | "thinking" | "tool_use" | "tool_result":
            return None
        case _:
            assert_never(block)
