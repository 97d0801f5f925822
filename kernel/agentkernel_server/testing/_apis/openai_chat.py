"""OpenAI Chat Completions, with the reasoning fields that compatible servers add to it."""

import time
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from agentkernel_server.testing._apis import openai_common as common
from agentkernel_server.testing._apis import openai_rules
from agentkernel_server.testing._apis.answer import Answer, Mark, Stream, encode, new_id, paced, split_json, split_words
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.claude_body import CacheControl
from agentkernel_server.testing._apis.strict_model import OR_TEXT, StrictModel, names
from agentkernel_server.testing._apis.validation import IMAGE_TYPES, PDF, VIDEO_TYPES, ParsedRequest, Rules
from agentkernel_server.testing._types import Json, Usage

_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


class Part(StrictModel):
    ignored = names("prompt_cache_breakpoint")


class Text(Part):
    type: Literal["text"]
    text: str
    cache_control: CacheControl | None = None


class ImageUrl(StrictModel):
    ignored = names("detail")
    url: str


class Image(Part):
    type: Literal["image_url"]
    image_url: ImageUrl


class Video(Part):
    type: Literal["video_url"]
    video_url: ImageUrl


class AudioData(StrictModel):
    data: str
    format: Literal["wav", "mp3"]


class Audio(Part):
    type: Literal["input_audio"]
    input_audio: AudioData


class FileData(StrictModel):
    filename: str
    file_data: str


class File(Part):
    type: Literal["file"]
    file: FileData


class Invocation(StrictModel):
    name: str
    arguments: str


class ToolCall(StrictModel):
    ignored = names("extra_content")
    id: str
    type: Literal["function"]
    function: Invocation


class SystemMessage(StrictModel):
    ignored = names("name")
    role: Literal["system", "developer"]
    content: Annotated[list[Text], OR_TEXT]


class UserMessage(StrictModel):
    ignored = names("name")
    role: Literal["user"]
    content: Annotated[list[Annotated[Text | Image | Video | Audio | File, Field(discriminator="type")]], OR_TEXT]


class AssistantMessage(StrictModel):
    ignored = names("name refusal audio reasoning_content reasoning reasoning_details")
    role: Literal["assistant"]
    content: Annotated[list[Text] | None, OR_TEXT] = None
    tool_calls: list[ToolCall] | None = Field(None, min_length=1)


class ToolMessage(StrictModel):
    role: Literal["tool"]
    tool_call_id: str
    content: Annotated[list[Text], OR_TEXT]


class Function(StrictModel):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class Tool(StrictModel):
    type: Literal["function"]
    function: Function


class Name(StrictModel):
    name: str


class NamedChoice(StrictModel):
    type: Literal["function"]
    function: Name


class JsonSchema(StrictModel):
    ignored = names("description")
    name: str = Field(pattern=common.FORMAT_NAME)
    definition: Json = Field(alias="schema")
    strict: bool | None = None


class ResponseFormat(StrictModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class Thinking(StrictModel):
    ignored = names("keep")
    type: Literal["enabled", "disabled"]


class StreamOptions(StrictModel):
    ignored = names("include_obfuscation")
    include_usage: bool = False


Message = Annotated[SystemMessage | UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]


class Body(StrictModel):
    ignored = names(
        "audio frequency_penalty logit_bias logprobs metadata modalities moderation n prediction presence_penalty "
        "prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier seed service_tier stop store "
        "top_logprobs top_p user verbosity web_search_options"
    )
    model: str = Field(min_length=1)
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = Field(None, min_length=1, max_length=128)
    tool_choice: Literal["auto", "none", "required"] | NamedChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: common.Effort | None = None
    thinking: Thinking | None = None
    response_format: ResponseFormat | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None


def read(data: Json, parsed: ParsedRequest) -> None:
    body = Body.model_validate(data)
    parsed.stream = bool(body.stream)
    for index, tool in enumerate(body.tools or ()):
        function = tool.function
        common.read_tool(parsed, f"tools.{index}", function.name, function.parameters, function.strict)
    if isinstance(body.tool_choice, NamedChoice):
        parsed.tool_choice("required", body.tool_choice.function.name)
    else:
        parsed.tool_choice(body.tool_choice)
    if body.parallel_tool_calls is not None and not body.tools:
        parsed.refuse("parallel_tool_calls", "Only allowed when 'tools' are specified.")
    if body.stream_options and not body.stream:
        parsed.refuse("stream_options", "Only allowed when 'stream' is enabled.")
    if body.max_tokens and body.max_completion_tokens:
        parsed.refuse("max_tokens", "Cannot be set together with 'max_completion_tokens'.")
    if body.response_format and body.response_format.type == "json_schema":
        if wanted := body.response_format.json_schema:
            common.read_output_schema(parsed, "response_format", wanted.definition, wanted.strict)
        else:
            parsed.refuse("response_format.json_schema", "Field required.")
    for index, message in enumerate(body.messages):
        _read_message(parsed, f"messages.{index}", message)
    _check_cache_markers(parsed, body)
    openai_rules.check_chat(
        parsed, body.reasoning_effort, body.thinking.type if body.thinking else None, body.temperature
    )


def _check_cache_markers(parsed: ParsedRequest, body: Body) -> None:
    ttls = []
    for index, message in enumerate(body.messages):
        for position, part in enumerate(message.content or ()):
            if isinstance(part, Text) and part.cache_control:
                ttls.append(part.cache_control.ttl)
                # OpenRouter passes markers on to Claude.
                if not parsed.model.startswith("anthropic/claude-"):
                    parsed.refuse(
                        f"messages.{index}.content.{position}.cache_control", "Extra inputs are not permitted."
                    )
    parsed.check_cache_markers(ttls)


def _read_message(parsed: ParsedRequest, where: str, message: Message) -> None:
    texts = [part.text for part in message.content or () if isinstance(part, Text)]
    match message:
        case SystemMessage():
            parsed.instructions(where, texts)
        case UserMessage():
            media = [_read_media(parsed, where, part) for part in message.content if not isinstance(part, Text)]
            parsed.user(where, texts, media)
        case AssistantMessage():
            parsed.assistant(where, texts, has_more=bool(message.tool_calls))
            for index, call in enumerate(message.tool_calls or ()):
                parsed.call(f"{where}.tool_calls.{index}", call.id, call.function.name, call.function.arguments)
        case ToolMessage():
            parsed.result(where, message.tool_call_id, texts)


def _read_media(parsed: ParsedRequest, where: str, part: Image | Video | Audio | File) -> str:
    gemini = parsed.model.removeprefix("models/").startswith("gemini-")
    if gemini and isinstance(part, Video | File):
        openai_rules.refuse_gemini_part(parsed, part.type)
    match part:
        case Image() if gemini:
            return parsed.image_url(where, part.image_url.url, (*IMAGE_TYPES, PDF, *VIDEO_TYPES))
        case Video():
            return parsed.video_url(where, part.video_url.url)
        case Image():
            return parsed.image_url(where, part.image_url.url)
        case Audio():
            kind = "audio/wav" if part.input_audio.format == "wav" else "audio/mpeg"
            return parsed.media(where, part.input_audio.data, kind, [kind])
        case File():
            return parsed.data_url(where, part.file.file_data, [PDF])


def stream(answer: Answer) -> Stream:
    head = _head(answer, "chat.completion.chunk")

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return b"data: %b\n\n" % encode({**head, "choices": [choice]})

    def arguments_chunk(index: int, piece: str) -> bytes:
        return chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})

    yield chunk({"role": "assistant", "content": ""})
    yield from paced(answer.thinking_deltas, lambda delta: chunk({"reasoning_content": delta}))
    yield from paced(answer.text_deltas, lambda delta: chunk({"content": delta}))
    if annotations := _annotations(answer):
        yield chunk({"annotations": annotations})
    yield from paced(split_words(answer.refusal), lambda delta: chunk({"refusal": delta}))
    for index, (name, arguments) in enumerate(answer.calls):
        yield chunk({"tool_calls": [{"index": index, **_call(name, "")}]})
        yield from paced(split_json(arguments), partial(arguments_chunk, index))
    yield Mark.ENDING
    yield chunk({}, _finish_reason(answer))
    if answer.usage:
        yield b"data: %b\n\n" % encode({**head, "choices": [], "usage": _usage(answer.usage)})
    yield b"data: [DONE]\n\n"


def response_body(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None, "refusal": answer.refusal or None}
    if annotations := _annotations(answer):
        message["annotations"] = annotations
    if answer.thinking:
        message["reasoning_content"] = answer.thinking
    if answer.calls:
        message["tool_calls"] = [_call(name, arguments) for name, arguments in answer.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
    usage = {"usage": _usage(answer.usage)} if answer.usage else {}
    return {**_head(answer, "chat.completion"), "choices": [choice], **usage}


def overflow(tokens: int, window: int) -> Json:
    message = f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens}."
    return common.error(400, message, "context_length_exceeded")


def _head(answer: Answer, kind: str) -> Json:
    return {"id": new_id("chatcmpl-"), "object": kind, "created": int(time.time()), "model": answer.model}


def _annotations(answer: Answer) -> list[Json]:
    return [{"type": "url_citation", "url_citation": citation} for citation in common.citations(answer)]


def _call(name: str, arguments: str) -> Json:
    return {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish_reason(answer: Answer) -> str:
    return _FINISH_REASONS.get(answer.stop_reason, answer.stop_reason)


def _usage(usage: Usage) -> Json:
    cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


API = Api(
    name="openai",
    route="/chat/completions",
    rules=Rules(
        # OpenAI also takes a leading digit or dash, but Gemini, which speaks this API too, does not.
        tool_name="[a-zA-Z_][a-zA-Z0-9_-]{0,63}",
        call_id=".{1,40}",
        banned_at_root=common.BANNED_AT_ROOT,
        unanswered="An assistant message with 'tool_calls' must be followed by a tool message for each of: {}.",
        orphan="A message with role 'tool' must answer a preceding message with 'tool_calls'; {} does not.",
    ),
    read=read,
    stream=stream,
    response_body=response_body,
    error=common.error,
    overflow=overflow,
)
