"""Ollama's native chat. The real server ignores much that is refused here, and the model then answers badly."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from agentkernel_server.testing._apis.answer import Answer, Mark, Stream, encode, new_id, paced, split_words
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.strict_model import StrictModel, names
from agentkernel_server.testing._apis.validation import IMAGE_TYPES, ParsedRequest, Rules, json_object
from agentkernel_server.testing._types import Json

_DONE_REASONS = {"end_turn": "stop", "tool_use": "stop", "refusal": "stop", "max_tokens": "length"}


class Invocation(StrictModel):
    ignored = names("index")
    name: str
    arguments: Json


class ToolCall(StrictModel):
    type: Literal["function"] = "function"
    id: str | None = None
    function: Invocation


class SystemMessage(StrictModel):
    role: Literal["system"]
    content: str


class UserMessage(StrictModel):
    role: Literal["user"]
    content: str = ""
    images: list[str] | None = None


class AssistantMessage(StrictModel):
    role: Literal["assistant"]
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[ToolCall] | None = Field(None, min_length=1)


class ToolMessage(StrictModel):
    role: Literal["tool"]
    content: str = ""
    images: list[str] | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None


class Function(StrictModel):
    name: str
    description: str | None = None
    parameters: Json | None = None


class Tool(StrictModel):
    type: Literal["function"] = "function"
    function: Function


class Options(StrictModel):
    ignored = names(
        "embedding_only f16_kv frequency_penalty logits_all low_vram main_gpu min_p mirostat mirostat_eta mirostat_tau "
        "num_batch num_gpu num_keep num_thread numa penalize_newline presence_penalty repeat_last_n repeat_penalty "
        "seed stop tfs_z top_k top_p typical_p use_mlock use_mmap vocab_only"
    )
    num_ctx: int | None = Field(None, ge=1)
    num_predict: int | None = None
    temperature: float | None = None


Message = Annotated[SystemMessage | UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]


class Body(StrictModel):
    ignored = names("keep_alive logprobs top_logprobs")
    model: str = Field(min_length=1)
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = None
    options: Options | None = None
    format: Literal["", "json"] | Json | None = None
    think: bool | Literal["low", "medium", "high", "max"] | None = None
    truncate: bool | None = None
    shift: bool | None = None
    stream: bool = True


def read(data: Json, parsed: ParsedRequest) -> None:
    body = Body.model_validate(data)
    parsed.stream = body.stream
    for index, tool in enumerate(body.tools or ()):
        parsed.tool(f"tools.{index}", tool.function.name, tool.function.parameters)
    parsed.tool_choice(None)
    if isinstance(body.format, dict):
        parsed.output_schema = body.format
    for index, message in enumerate(body.messages):
        _read_message(parsed, f"messages.{index}", message)


def _read_message(parsed: ParsedRequest, where: str, message: Message) -> None:
    texts = [message.content] if message.content else []
    match message:
        case SystemMessage():
            parsed.instructions(where, texts)
        case UserMessage():
            parsed.user(where, texts, _media(parsed, where, message.images))
        case AssistantMessage():
            parsed.assistant(where, texts, has_more=bool(message.tool_calls))
            for index, call in enumerate(message.tool_calls or ()):
                parsed.call(f"{where}.tool_calls.{index}", call.id, call.function.name, call.function.arguments)
        case ToolMessage():
            media = _media(parsed, where, message.images)
            parsed.result(where, message.tool_call_id, texts, media, name=message.tool_name)


def _media(parsed: ParsedRequest, where: str, images: list[str] | None) -> list[str]:
    return [parsed.media(where, image, None, IMAGE_TYPES) for image in images or ()]


def stream(answer: Answer) -> Stream:
    head = _head(answer)

    def line(**message: object) -> bytes:
        return encode({**head, "message": {"role": "assistant", "content": "", **message}, "done": False}) + b"\n"

    yield from paced(answer.thinking_deltas, lambda delta: line(thinking=delta))
    yield from paced(answer.text_deltas, lambda delta: line(content=delta))
    yield from paced(split_words(answer.refusal), lambda delta: line(content=delta))
    for call in _calls(answer):
        yield Mark.DELTA
        if "error" in call:
            yield encode(call) + b"\n"
            return
        yield line(tool_calls=[call])
    yield Mark.ENDING
    yield encode(_last(answer, {"role": "assistant", "content": ""})) + b"\n"


def response_body(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text + answer.refusal}
    if answer.thinking:
        message["thinking"] = answer.thinking
    if calls := _calls(answer):
        if "error" in calls[-1]:
            return calls[-1]
        message["tool_calls"] = calls
    return _last(answer, message)


def _calls(answer: Answer) -> list[Json]:
    """Ollama parses arguments itself. A broken call ends the list with an error, or is lost to the output cap."""
    calls: list[Json] = []
    for index, (name, text) in enumerate(answer.calls):
        arguments = json_object(text or "{}")
        if arguments is None:
            if answer.stop_reason != "max_tokens":
                calls.append({"error": f"error parsing tool call: raw={text!r}"})
            break
        calls.append({"id": new_id("call_"), "function": {"index": index, "name": name, "arguments": arguments}})
    return calls


def _head(answer: Answer) -> Json:
    return {"model": answer.model, "created_at": datetime.now(UTC).isoformat()}


def _last(answer: Answer, message: Json) -> Json:
    usage = answer.usage
    return {
        **_head(answer),
        "message": message,
        "done": True,
        "done_reason": _DONE_REASONS.get(answer.stop_reason, answer.stop_reason),
        **({"prompt_eval_count": usage.input_tokens, "eval_count": usage.output_tokens} if usage else {}),
    }


API = Api(
    name="ollama",
    route="/api/chat",
    stream_type="application/x-ndjson",
    rules=Rules(
        tool_name=".+",
        call_id=".+",
        banned_at_root=("oneOf", "anyOf", "allOf"),
        unanswered="Tool calls must be followed by a tool message for each of: {}.",
        orphan="A tool message must answer a call of the assistant message before it; {} does not.",
    ),
    read=read,
    stream=stream,
    response_body=response_body,
    error=lambda status, message: {"error": message},
    overflow=lambda tokens, window: {"error": "the input length exceeds the context length"},
)
