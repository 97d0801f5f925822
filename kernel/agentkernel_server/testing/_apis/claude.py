"""Anthropic Messages, with the rules of the models that refuse a prefilled answer."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from agentkernel_server.testing._apis.answer import Answer, Mark, Stream, named_event, new_id, paced, sign, split_json
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.strict_model import OR_TEXT, StrictModel, names
from agentkernel_server.testing._apis.validation import IMAGE_TYPES, PDF, ParsedRequest, Rules, json_object
from agentkernel_server.testing._types import Gate, Json

_MAX_CACHE_MARKERS = 4
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class CacheControl(StrictModel):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"


class Cacheable(StrictModel):
    cache_control: CacheControl | None = None


class Text(Cacheable):
    ignored = names("citations")
    type: Literal["text"]
    text: str


class InlineSource(StrictModel):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class UrlSource(StrictModel):
    type: Literal["url"]
    url: str = Field(pattern="^https?://")


class Media(Cacheable):
    ignored = names("citations context title transformations")
    type: Literal["image", "document"]
    source: InlineSource | UrlSource = Field(discriminator="type")


class ToolUse(Cacheable):
    ignored = names("caller toolset_name")
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class ToolResult(Cacheable):
    ignored = names("status toolset_name")
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[Annotated[Text | Media, Field(discriminator="type")]], OR_TEXT]
    is_error: bool = False


class Thinking(StrictModel):
    type: Literal["thinking"]
    thinking: str
    signature: str


class RedactedThinking(StrictModel):
    type: Literal["redacted_thinking"]
    data: str


class UserMessage(StrictModel):
    role: Literal["user"]
    content: Annotated[list[Annotated[Text | Media | ToolResult, Field(discriminator="type")]], OR_TEXT]


class AssistantMessage(StrictModel):
    role: Literal["assistant"]
    content: Annotated[
        list[Annotated[Text | ToolUse | Thinking | RedactedThinking, Field(discriminator="type")]], OR_TEXT
    ]


class SystemMessage(StrictModel):
    role: Literal["system"]
    content: Annotated[list[Text], OR_TEXT]


class Tool(Cacheable):
    ignored = names("allowed_callers defer_loading eager_input_streaming input_examples type")
    name: str
    description: str = ""
    input_schema: Json
    strict: bool = False


class ToolChoice(StrictModel):
    ignored = names("disable_parallel_tool_use")
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None


class BudgetedThinking(StrictModel):
    ignored = names("display block_binding")
    type: Literal["enabled"]
    budget_tokens: int = Field(ge=1024)


class OtherThinking(StrictModel):
    ignored = names("display block_binding")
    type: Literal["adaptive", "between_tools", "disabled"]


class OutputFormat(StrictModel):
    type: Literal["json_schema"]
    definition: Json = Field(alias="schema")


class OutputConfig(StrictModel):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


Message = Annotated[UserMessage | AssistantMessage | SystemMessage, Field(discriminator="role")]


class Body(Cacheable):
    ignored = names("container diagnostics inference_geo metadata service_tier speed stop_sequences top_k top_p")
    model: str = Field(min_length=1)
    max_tokens: int = Field(ge=1)
    system: Annotated[list[Text], OR_TEXT] = Field(default_factory=list)
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    thinking: Annotated[BudgetedThinking | OtherThinking, Field(discriminator="type")] | None = None
    temperature: float | None = Field(None, ge=0, le=1)
    output_config: OutputConfig | None = None
    stream: bool = False


def read(data: Json, parsed: ParsedRequest) -> None:
    body = Body.model_validate(data)
    parsed.stream = body.stream
    _read_settings(parsed, body)
    if body.system:
        parsed.instructions("system", _texts(parsed, "system", body.system))
    for index, message in enumerate(body.messages):
        where = f"messages.{index}"
        match message:
            case UserMessage():
                _read_user(parsed, where, message)
            case AssistantMessage():
                _read_assistant(parsed, where, message, body.model)
            case SystemMessage():
                parsed.instructions(where, _texts(parsed, where, message.content))
    if body.messages[0].role != "user":
        parsed.refuse("messages.0", "The first message must use the 'user' role.")
    if body.messages[-1].role == "assistant":
        parsed.refuse("messages", "This model does not support prefill. The conversation must end with a user message.")
    markers = [block.cache_control.ttl for block in _cacheable(body) if block.cache_control]
    if len(markers) > _MAX_CACHE_MARKERS:
        parsed.refuse("", f"A maximum of 4 blocks with cache_control may be provided. Found {len(markers)}.")
    if "5m" in markers and "1h" in markers[markers.index("5m") :]:
        parsed.refuse("", "A cache_control block with ttl '1h' must not come after one with ttl '5m'.")


def _read_settings(parsed: ParsedRequest, body: Body) -> None:
    for index, tool in enumerate(body.tools):
        parsed.tool(f"tools.{index}", tool.name, tool.input_schema, strict=tool.strict)
    if choice := body.tool_choice:
        parsed.tool_choice("required" if choice.type in ("any", "tool") else choice.type, choice.name)
        if (choice.type == "tool") != (choice.name is not None):
            parsed.refuse("tool_choice.name", "Required with type 'tool', and not permitted with any other.")
    else:
        parsed.tool_choice(None)
    if body.thinking and body.thinking.type != "disabled":
        if parsed.must_call:
            parsed.refuse("thinking", "Thinking may not be enabled when tool_choice forces tool use.")
        if body.temperature not in (None, 1):
            parsed.refuse("temperature", "May only be set to 1 when thinking is enabled.")
        if isinstance(body.thinking, BudgetedThinking) and body.thinking.budget_tokens >= body.max_tokens:
            parsed.refuse("max_tokens", "Must be greater than thinking.budget_tokens.")
    if body.output_config and body.output_config.format:
        parsed.output_schema = body.output_config.format.definition
        parsed.check_closed("output_config.format", parsed.output_schema)


def _read_user(parsed: ParsedRequest, where: str, message: UserMessage) -> None:
    rest = list(message.content)
    while rest and isinstance(result := rest[0], ToolResult):
        del rest[0]
        texts, media = _texts(parsed, where, result.content), _media(parsed, where, result.content)
        parsed.result(where, result.tool_use_id, texts, media, is_error=result.is_error)
    if any(isinstance(block, ToolResult) for block in rest):
        parsed.refuse(where, "`tool_result` blocks must come before any other content.")
    if rest or not message.content:
        parsed.user(where, _texts(parsed, where, rest), _media(parsed, where, rest))


def _read_assistant(parsed: ParsedRequest, where: str, message: AssistantMessage, model: str) -> None:
    texts = _texts(parsed, where, message.content)
    parsed.assistant(where, texts, has_more=len(message.content) > len(texts), join=True)
    for index, block in enumerate(message.content):
        at = f"{where}.content.{index}"
        match block:
            case ToolUse():
                parsed.call(at, block.id, block.name, block.input)
            case Thinking() if block.signature != sign(API.name, model, block.thinking):
                if not parsed.sent_raw(block.signature):
                    parsed.refuse(at, "Invalid `signature` in `thinking` block.")
            case RedactedThinking() if not parsed.sent_raw(block.data):
                parsed.refuse(at, "Invalid `data` in `redacted_thinking` block.")
    if message.content and isinstance(message.content[-1], Thinking | RedactedThinking):
        parsed.refuse(where, "The final block in an assistant message cannot be `thinking`.")


def _texts(parsed: ParsedRequest, where: str, blocks: Sequence[StrictModel]) -> list[str]:
    texts = [block.text for block in blocks if isinstance(block, Text)]
    if any(text.isspace() for text in texts):
        parsed.refuse(where, "Text content blocks must contain non-whitespace text.")
    return texts


def _media(parsed: ParsedRequest, where: str, blocks: Sequence[StrictModel]) -> list[str]:
    kinds = []
    for block in blocks:
        match block:
            case Media(source=UrlSource()):
                kinds.append("image/*" if block.type == "image" else PDF)
            case Media(type="document", source=InlineSource(type="text", media_type="text/plain")):
                kinds.append("text/plain")
            case Media(source=InlineSource(type="base64") as source):
                allowed = IMAGE_TYPES if block.type == "image" else (PDF,)
                kinds.append(parsed.media(where, source.data, source.media_type, allowed))
            case Media():
                parsed.refuse(where, "A source of type 'text' must be a document of type text/plain.")
    return kinds


def _cacheable(body: Body) -> Iterator[Cacheable]:
    """Yields the blocks in prompt order. A marker on the request counts as a marker on its last block."""
    yield from body.tools
    yield from body.system
    for message in body.messages:
        for block in message.content:
            if isinstance(block, ToolResult):
                yield from block.content
            if isinstance(block, Cacheable):
                yield block
    yield body


def stream(answer: Answer) -> Stream:
    message = response_body(answer)
    usage = message["usage"]
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield _event("message_start", message=opening)
    yield _event("ping")
    arguments = (text for _, text in answer.calls)
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            yield _event("content_block_start", index=index, content_block={**block, "thinking": "", "signature": ""})
            yield from _deltas(index, "thinking_delta", "thinking", answer.thinking_deltas)
            signature = {"type": "signature_delta", "signature": block["signature"]}
            yield _event("content_block_delta", index=index, delta=signature)
        elif block["type"] == "text":
            yield _event("content_block_start", index=index, content_block={**block, "text": ""})
            yield from _deltas(index, "text_delta", "text", answer.text_deltas)
        else:
            yield _event("content_block_start", index=index, content_block={**block, "input": {}})
            text = next(arguments)
            # Claude opens with an empty piece, and sends no other for a call without arguments.
            pieces = [""] if text == "{}" else ["", *split_json(text)]
            yield from _deltas(index, "input_json_delta", "partial_json", pieces)
        yield _event("content_block_stop", index=index)
    yield Mark.ENDING
    yield _event("message_delta", delta={"stop_reason": answer.stop_reason, "stop_sequence": None}, usage=usage)
    yield _event("message_stop")


def _event(kind: str, **fields: Any) -> bytes:
    return named_event({"type": kind, **fields})


def _deltas(index: int, kind: str, key: str, deltas: Sequence[str | Gate]) -> Stream:
    return paced(deltas, lambda text: _event("content_block_delta", index=index, delta={"type": kind, key: text}))


def response_body(answer: Answer) -> Json:
    content: list[Json] = []
    if answer.thinking_deltas:
        signature = sign(API.name, answer.model, answer.thinking)
        content.append({"type": "thinking", "thinking": answer.thinking, "signature": signature})
    if answer.text_deltas:
        content.append({"type": "text", "text": answer.text})
    for name, arguments in answer.calls:
        content.append(
            {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": json_object(arguments) or {}}
        )
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": answer.stop_reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": answer.cached_tokens,
            "output_tokens": answer.output_tokens,
        },
    }


def error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": new_id("req_")}


API: Api = Api(
    name="claude",
    route="/messages",
    rules=Rules(
        tool_name="[a-zA-Z0-9_-]{1,128}",
        call_id="[a-zA-Z0-9_-]+",
        banned_at_root=("oneOf", "anyOf", "allOf"),
        unanswered="`tool_use` ids were found without `tool_result` blocks immediately after: {}.",
        orphan="Unexpected `tool_use_id` found in `tool_result` blocks: {}.",
    ),
    read=read,
    stream=stream,
    response_body=response_body,
    error=error,
    overflow=lambda tokens, window: error(400, f"prompt is too long: {tokens} tokens > {window} maximum"),
)
