"""The names from OpenTelemetry's conventions for generative AI. They still change, so they are written only here."""

from collections.abc import Iterable
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage, to_dollars
from agentkernel_server.providers.config.resolved import ProviderConfig

INVOKE_AGENT, CHAT, EXECUTE_TOOL = "invoke_agent", "chat", "execute_tool"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
CONVERSATION = "gen_ai.conversation.id"
AGENT_NAME = "gen_ai.agent.name"
REQUEST_MODEL = "gen_ai.request.model"
REQUEST_MAX_TOKENS = "gen_ai.request.max_tokens"
REQUEST_TEMPERATURE = "gen_ai.request.temperature"
AGENT_VERSION = "gen_ai.agent.version"
RESPONSE_ID = "gen_ai.response.id"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
TOOL_NAME = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOKEN_TYPE = "gen_ai.token.type"
ERROR_TYPE = "error.type"

CAPTURE_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CAPTURE_CONTENT_VALUES = ("true", "span_only", "span_and_event")
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

DURATION_METRIC = "gen_ai.client.operation.duration"
DURATION_BUCKETS = [0.01 * 2**power for power in range(14)]
TOKEN_METRIC = "gen_ai.client.token.usage"
TOKEN_BUCKETS = [float(4**power) for power in range(14)]

_PROVIDERS = {
    "claude": "anthropic",
    "openai_responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "foundry": "anthropic",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
}
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_call", "max_tokens": "length", "refusal": "content_filter"}
_MAX_TEXT = 16_384


def provider_name(config: ProviderConfig) -> str:
    """Returns the vendor's name if it is known, or else the name of the API that the server implements."""
    name = config.quirks.name or config.protocol
    return _PROVIDERS.get(name, name)


def finish_reason(stop_reason: str) -> str:
    return _FINISH_REASONS.get(stop_reason, stop_reason)


def usage_attributes(usage: Usage) -> Json:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "agentkernel.usage.estimated": usage.estimated,
        **({} if usage.cost is None else {"agentkernel.usage.cost_usd": to_dollars(usage.cost)}),
    }


def instructions(system: str) -> str:
    return _json([{"type": "text", "content": truncate(system)}])


def messages(history: Iterable[Message], **extra: str) -> str:
    return _json([_message(message) | extra for message in history])


def arguments(tool_input: Json) -> str:
    return truncate(_json(tool_input))


def truncate(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"


def _message(message: Message) -> Json:
    return {"role": "tool" if message.result_ids else message.role, "parts": list(map(_part, message.content))}


def _part(block: Block) -> Json:
    match block["type"]:
        case "text":
            return {"type": "text", "content": truncate(block["text"])}
        case "thinking":
            return {"type": "reasoning", "content": truncate(block["thinking"])}
        case "tool_use":
            return {
                "type": "tool_call",
                "id": block["id"],
                "name": block["name"],
                "arguments": arguments(block["input"]),
            }
        case "tool_result":
            return {"type": "tool_call_response", "id": block["tool_use_id"], "response": truncate(block["content"])}
        case media:
            return {"type": media}


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
