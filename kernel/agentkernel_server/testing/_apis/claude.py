"""Anthropic Messages, with the rules of the models that refuse a prefilled answer."""

from collections.abc import Iterator, Sequence

from agentkernel_server.testing._apis import claude_rules, models
from agentkernel_server.testing._apis.answer import new_id, sign
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.claude_body import (
    AssistantMessage,
    Body,
    Cacheable,
    InlineSource,
    Media,
    OtherThinking,
    RedactedThinking,
    ServerToolResult,
    ServerToolUse,
    SystemMessage,
    Text,
    Thinking,
    Tool,
    ToolResult,
    ToolUse,
    UrlSource,
    UserMessage,
    WebCitation,
)
from agentkernel_server.testing._apis.claude_reply import extend_digest, response_body, seal, stream
from agentkernel_server.testing._apis.strict_model import StrictModel
from agentkernel_server.testing._apis.validation import IMAGE_TYPES, PDF, ParsedRequest, Rules
from agentkernel_server.testing._types import Json

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_BOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block". '
    f"That setting requires the `{_BINDING_BETA}` value in the `anthropic-beta` header."
)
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
                _read_assistant(parsed, where, message)
            case SystemMessage():
                parsed.instructions(where, _texts(parsed, where, message.content))
    if body.messages[0].role != "user":
        parsed.refuse("messages.0", "The first message must use the 'user' role.")
    last = body.messages[-1]
    paused = _check_server_tools(parsed, body)
    # After `pause_turn`, the client sends the unfinished turn back as the last message.
    continues = paused or (last.content and isinstance(last.content[-1], ServerToolResult))
    if last.role == "assistant" and not continues:
        parsed.refuse("messages", "This model does not support prefill. The conversation must end with a user message.")
    parsed.paused_searches = [use.id for use in paused if use.name == "web_search"]
    parsed.check_cache_markers([block.cache_control.ttl for block in _cacheable(body) if block.cache_control])
    _check_signatures(parsed, body)


def _read_settings(parsed: ParsedRequest, body: Body) -> None:
    for index, tool in enumerate(body.tools):
        if isinstance(tool, Tool):
            parsed.tool(f"tools.{index}", tool.name, tool.input_schema, strict=tool.strict)
        else:
            if tool.name != (name := tool.type.rpartition("_")[0]):
                parsed.refuse(f"tools.{index}.{tool.type}.name", f"Input should be {name!r}.")
            parsed.provider_tool(f"tools.{index}", tool.name)
    if choice := body.tool_choice:
        parsed.tool_choice("required" if choice.type in ("any", "tool") else choice.type, choice.name)
        if (choice.type == "tool") != (choice.name is not None):
            parsed.refuse("tool_choice.name", "Required with type 'tool', and not permitted with any other.")
    else:
        parsed.tool_choice(None)
    if body.output_config and body.output_config.format:
        parsed.output_schema = body.output_config.format.definition
        parsed.check_closed("output_config.format", parsed.output_schema)
    claude_rules.check_settings(parsed, body)
    claude_rules.check_schemas(parsed, body)


def _read_user(parsed: ParsedRequest, where: str, message: UserMessage) -> None:
    results = 0
    for result in message.content:
        if not isinstance(result, ToolResult):
            break
        texts = _texts(parsed, where, result.content)
        media = _media(parsed, f"{where}.content.{results}.tool_result", result.content)
        parsed.result(where, result.tool_use_id, texts, media, is_error=result.is_error)
        results += 1
    rest = message.content[results:]
    if any(isinstance(block, ToolResult) for block in rest):
        parsed.refuse(where, "`tool_result` blocks must come before any other content.")
    if rest or not message.content:
        parsed.user(where, _texts(parsed, where, rest), _media(parsed, where, message.content))


def _read_assistant(parsed: ParsedRequest, where: str, message: AssistantMessage) -> None:
    texts = _texts(parsed, where, message.content)
    parsed.assistant(where, texts, has_more=len(message.content) > len(texts), join=True)

    def check_sealed(at: str, given: str, expected: str, problem: str) -> None:
        if given != expected and not parsed.sent_raw(given):
            parsed.refuse(at, problem)

    for index, block in enumerate(message.content):
        at = f"{where}.content.{index}"
        match block:
            case ToolUse():
                parsed.call(at, block.id, block.name, block.input)
            case RedactedThinking() if not parsed.sent_raw(block.data):
                parsed.refuse(at, "Invalid `data` in `redacted_thinking` block.")
            case ServerToolResult(content=list(pages)):
                for page in pages:
                    problem = "Invalid `encrypted_content` in `search_result` block."
                    check_sealed(at, page.encrypted_content, seal(page.url), problem)
            case Text(citations=list(citations)):
                for cited in citations:
                    if isinstance(cited, WebCitation):
                        problem = "Invalid `encrypted_index` in `text` block."
                        check_sealed(at, cited.encrypted_index, seal(cited.url, cited.cited_text), problem)
    if message.content and isinstance(message.content[-1], Thinking | RedactedThinking):
        parsed.refuse(where, "The final block in an assistant message cannot be `thinking`.")


def _check_server_tools(parsed: ParsedRequest, body: Body) -> list[ServerToolUse]:
    """Pairs each use of a server tool with its result. Returns the uses that the next reply must finish."""
    waiting: dict[str, ServerToolUse] = {}
    used_at = ""
    for index, message in enumerate(body.messages):
        # A server tool that was called together with the client's tools runs after their results arrive.
        if message.role != "assistant" and not all(isinstance(block, ToolResult) for block in message.content):
            for use in waiting.values():
                problem = f"was found without a corresponding `{use.name}_tool_result` block."
                parsed.refuse(used_at, f"`{use.name}` tool use with id `{use.id}` {problem}")
            waiting.clear()
        for position, block in enumerate(message.content):
            if isinstance(block, ServerToolUse):
                waiting[block.id], used_at = block, f"messages.{index}"
            elif isinstance(block, ServerToolResult) and not waiting.pop(block.tool_use_id, None):
                parsed.refuse(
                    f"messages.{index}.content.{position}",
                    f"unexpected `tool_use_id` found in `{block.type}` blocks: {block.tool_use_id}. "
                    f"Each `{block.type}` block must have a corresponding `server_tool_use` block before it.",
                )
    return list(waiting.values())


def _check_signatures(parsed: ParsedRequest, body: Body) -> None:
    """A signature covers the text. If the model binds thinking, a digest of all earlier blocks follows it."""
    model = models.claude(parsed.model)
    binds = model is not None and model.binds_thinking
    binding = body.thinking.block_binding if isinstance(body.thinking, OtherThinking) else None
    if binding:
        parsed.betas["thinking.block_binding"] = _BINDING_BETA
    digest = ""
    for part in (*body.tools, *body.system) if binds else ():
        digest = extend_digest(digest, "", part)
    for index, message in enumerate(body.messages):
        for position, block in enumerate(message.content):
            if isinstance(block, Thinking):
                at, signed = f"messages.{index}.content.{position}", sign(API.name, body.model, block.thinking)
                if block.signature == signed + digest or parsed.sent_raw(block.signature):
                    pass
                elif not (binds and block.signature.startswith(signed) and len(block.signature) == 2 * len(signed)):
                    parsed.refuse(at, "Invalid `signature` in `thinking` block.")
                elif binding and binding.prefix_mismatch_behavior == "drop_block":
                    continue
                else:
                    parsed.model_refuses(f"{at}: {_BOUND}")
            if binds:
                digest = extend_digest(digest, message.role, block)
    parsed.digest = digest if binds else None


def _texts(parsed: ParsedRequest, where: str, blocks: Sequence[StrictModel]) -> list[str]:
    texts = [block.text for block in blocks if isinstance(block, Text)]
    if any(text.isspace() for text in texts):
        parsed.refuse(where, "Text content blocks must contain non-whitespace text.")
    return texts


def _media(parsed: ParsedRequest, where: str, blocks: Sequence[StrictModel]) -> list[str]:
    kinds = []
    for index, block in enumerate(blocks):
        match block:
            case Media(source=UrlSource()):
                kinds.append("image/*" if block.type == "image" else PDF)
            case Media(type="document", source=InlineSource(type="text", media_type="text/plain")):
                kinds.append("text/plain")
            case Media(source=InlineSource(type="base64") as source):
                allowed = IMAGE_TYPES if block.type == "image" else (PDF,)
                kinds.append(parsed.media(where, source.data, source.media_type, allowed))
                if block.type == "image":
                    claude_rules.check_image(parsed, f"{where}.content.{index}", source.data)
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
