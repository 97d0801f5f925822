"""OpenAI Responses, with no stored state."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from agentkernel_server.testing._apis import openai_common as common
from agentkernel_server.testing._apis import openai_rules
from agentkernel_server.testing._apis.answer import (
    Answer,
    Mark,
    Stream,
    named_event,
    new_id,
    paced,
    sign,
    split_json,
    split_words,
)
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.strict_model import StrictModel, names, or_string
from agentkernel_server.testing._apis.validation import PDF, ParsedRequest, Rules
from agentkernel_server.testing._types import Gate, Json, Usage

_Deltas = Sequence[str | Gate]
_INCOMPLETE = {"end_turn": None, "tool_use": None, "max_tokens": "max_output_tokens", "refusal": "content_filter"}
_REQUIRED_OF_TOOL = {"file_search": "vector_store_ids", "code_interpreter": "container", "mcp": "server_label"}
_OVERFLOW = "Your input exceeds the context window of this model."


class InputText(StrictModel):
    ignored = names("prompt_cache_breakpoint")
    type: Literal["input_text"]
    text: str


class InputImage(StrictModel):
    ignored = names("detail prompt_cache_breakpoint")
    type: Literal["input_image"]
    image_url: str


class InputFile(StrictModel):
    ignored = names("detail prompt_cache_breakpoint")
    type: Literal["input_file"]
    filename: str
    file_data: str


class OutputText(StrictModel):
    ignored = names("annotations logprobs")
    type: Literal["output_text"]
    text: str


class Refusal(StrictModel):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


InputPart = Annotated[InputText | InputImage | InputFile, Field(discriminator="type")]
OutputPart = Annotated[OutputText | Refusal, Field(discriminator="type")]
OR_INPUT_TEXT = or_string(lambda text: {"type": "input_text", "text": text})


class InputMessage(StrictModel):
    ignored = names("status")
    type: Literal["message"]
    role: Literal["user", "system", "developer"]
    content: Annotated[list[InputPart], OR_INPUT_TEXT]


class OutputMessage(StrictModel):
    ignored = names("status")
    type: Literal["message"]
    role: Literal["assistant"]
    id: str | None = Field(None, pattern="^msg")
    phase: Literal["commentary", "final_answer"] | None = None
    content: Annotated[list[OutputPart], or_string(lambda text: {"type": "output_text", "text": text})]


class FunctionCall(StrictModel):
    ignored = names("async caller namespace status")
    type: Literal["function_call"]
    id: str | None = Field(None, pattern="^fc")
    call_id: str
    name: str
    arguments: str


class FunctionOutput(StrictModel):
    ignored = names("id caller name namespace status")
    type: Literal["function_call_output"]
    call_id: str
    output: Annotated[list[InputPart], OR_INPUT_TEXT]


class Summary(StrictModel):
    type: Literal["summary_text"]
    text: str


class Reasoning(StrictModel):
    ignored = names("content status")
    type: Literal["reasoning"]
    id: str | None = Field(None, pattern="^rs")
    summary: list[Summary]
    encrypted_content: str | None = None


class WebSearchCall(StrictModel):
    ignored = names("results arguments call_id name")  # All but the first are xAI's.
    type: Literal["web_search_call"]
    id: str = Field(min_length=1)
    status: Literal["in_progress", "searching", "completed", "failed", "incomplete"]
    action: Json | None = None


class BuiltInCall(StrictModel):
    model_config = ConfigDict(extra="allow")
    type: Literal["file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call", "mcp_list_tools"]
    id: str


Message = Annotated[InputMessage | OutputMessage, Field(discriminator="role")]
Item = Annotated[
    Message | FunctionCall | FunctionOutput | Reasoning | WebSearchCall | BuiltInCall,
    Field(discriminator="type"),
    BeforeValidator(lambda item: {"type": "message", **item} if isinstance(item, dict) else item),
]


class Tool(StrictModel):
    ignored = names("async allowed_callers defer_loading output_schema")
    type: Literal["function"]
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class BuiltInTool(StrictModel):
    model_config = ConfigDict(extra="allow")
    type: Literal[
        "web_search",
        "web_search_2025_08_26",
        "web_search_preview",
        "web_search_preview_2025_03_11",
        "file_search",
        "code_interpreter",
        "image_generation",
        "mcp",
    ]


class NamedChoice(StrictModel):
    type: Literal["function"]
    name: str


class PlainFormat(StrictModel):
    type: Literal["text", "json_object"]


class SchemaFormat(StrictModel):
    ignored = names("description")
    type: Literal["json_schema"]
    name: str = Field(pattern=common.FORMAT_NAME)
    definition: Json = Field(alias="schema")
    strict: bool | None = None


class TextOptions(StrictModel):
    ignored = names("verbosity")
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] | None = None


class ReasoningOptions(StrictModel):
    ignored = names("context experimental generate_summary mode")
    effort: common.Effort | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


class StreamOptions(StrictModel):
    ignored = names("include_obfuscation")


class Body(StrictModel):
    ignored = names(
        "access_programs background background_options context_management image include max_tool_calls metadata "
        "moderation parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier "
        "service_tier storage_routing store top_logprobs top_p truncation user"
    )
    model: str = Field(min_length=1)
    instructions: str | None = None
    input: Annotated[list[Item], Field(min_length=1), or_string(lambda text: {"role": "user", "content": text})]
    previous_response_id: str | None = None
    tools: list[Annotated[Tool | BuiltInTool, Field(discriminator="type")]] = Field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | NamedChoice | None = None
    max_output_tokens: int | None = Field(None, ge=16)
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning: ReasoningOptions | None = None
    text: TextOptions | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None


def read(data: Json, parsed: ParsedRequest) -> None:
    body = Body.model_validate(data)
    parsed.stream = bool(body.stream)
    if body.previous_response_id:
        parsed.refuse("previous_response_id", "Not found: this server stores nothing. Send the whole history.")
    for index, tool in enumerate(body.tools):
        if isinstance(tool, Tool):
            common.read_tool(parsed, f"tools.{index}", tool.name, tool.parameters, tool.strict)
        else:
            parsed.provider_tool(f"tools.{index}")
            if (required := _REQUIRED_OF_TOOL.get(tool.type)) and not hasattr(tool, required):
                parsed.refuse(f"tools.{index}.{required}", "Field required.")
    if isinstance(body.tool_choice, NamedChoice):
        parsed.tool_choice("required", body.tool_choice.name)
    else:
        parsed.tool_choice(body.tool_choice)
    if body.text and isinstance(wanted := body.text.format, SchemaFormat):
        common.read_output_schema(parsed, "text.format", wanted.definition, wanted.strict)
    reasoning = body.reasoning or ReasoningOptions()
    openai_rules.check_responses(parsed, reasoning.effort, reasoning.summary, body.temperature)
    if body.instructions:
        parsed.instructions("instructions", [body.instructions])
    item_ids: set[str] = set()
    for index, (item, following) in enumerate(itertools.zip_longest(body.input, body.input[1:])):
        where = f"input.{index}"
        if item_id := getattr(item, "id", None):
            if item_id in item_ids and not parsed.sent_raw(item_id):
                parsed.refuse(where, f"Duplicate item found with id {item_id}.")
            item_ids.add(item_id)
        if isinstance(item, Reasoning):
            _check_reasoning(parsed, where, item, body.model)
            if not isinstance(following, OutputMessage | FunctionCall | Reasoning | WebSearchCall | BuiltInCall):
                parsed.refuse(where, "An item of type 'reasoning' was provided without its required following item.")
        _read_item(parsed, where, item)


def _read_item(parsed: ParsedRequest, where: str, item: Item) -> None:
    match item:
        case InputMessage(role="user"):
            parsed.user(where, *_read_parts(parsed, where, item.content))
        case InputMessage():
            texts, media = _read_parts(parsed, where, item.content)
            if media:
                parsed.refuse(where, f"A message with role {item.role!r} can hold only text.")
            parsed.instructions(where, texts)
        case OutputMessage():
            parsed.assistant(where, [part.text for part in item.content], has_more=False, join=True)
        case FunctionCall():
            parsed.assistant(where, [], has_more=True, join=True)
            parsed.call(where, item.call_id, item.name, item.arguments)
        case WebSearchCall() | BuiltInCall():
            parsed.assistant(where, [], has_more=True, join=True)
        case FunctionOutput():
            parsed.result(where, item.call_id, *_read_parts(parsed, where, item.output))


def _read_parts(parsed: ParsedRequest, where: str, parts: list[InputPart]) -> tuple[list[str], list[str]]:
    texts, media = [], []
    for part in parts:
        match part:
            case InputText():
                texts.append(part.text)
            case InputImage():
                media.append(parsed.image_url(where, part.image_url))
            case InputFile():
                media.append(parsed.data_url(where, part.file_data, [PDF]))
    return texts, media


def _check_reasoning(parsed: ParsedRequest, where: str, item: Reasoning, model: str) -> None:
    if not item.encrypted_content:
        parsed.refuse(where, f"Item with id {item.id!r} not found. Items are not stored: send its encrypted_content.")
        return
    text = "".join(part.text for part in item.summary)
    if item.encrypted_content != sign(API.name, model, text) and not parsed.sent_raw(item.encrypted_content):
        parsed.refuse(where, f"The encrypted content for item {item.id} could not be verified.")


def stream(answer: Answer) -> Stream:
    numbers = itertools.count()

    def event(kind: str, **fields: Any) -> bytes:
        return named_event({"type": f"response.{kind}", "sequence_number": next(numbers), **fields})

    output = _output(answer)
    response = _response(answer, [item for item, _ in output])
    opening: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield event("created", response=opening)
    yield event("in_progress", response=opening)
    for index, (item, deltas) in enumerate(output):
        yield from _stream_item(index, item, deltas, event)
    yield Mark.ENDING
    yield event(response["status"], response=response)


def _stream_item(index: int, item: Json, deltas: _Deltas, event: Callable[..., bytes]) -> Stream:
    def added(**empty: Any) -> bytes:
        return event("output_item.added", output_index=index, item={**item, **empty})

    at: Json = {"item_id": item["id"], "output_index": index}
    if item["type"] == "reasoning":
        part = item["summary"][0]
        at["summary_index"] = 0
        yield added(summary=[], encrypted_content=None)
        yield event("reasoning_summary_part.added", **at, part={**part, "text": ""})
        yield from paced(deltas, lambda delta: event("reasoning_summary_text.delta", **at, delta=delta))
        yield event("reasoning_summary_text.done", **at, text=part["text"])
        yield event("reasoning_summary_part.done", **at, part=part)
    elif item["type"] == "message":
        part = item["content"][0]
        at["content_index"] = 0
        yield added(status="in_progress", content=[])
        yield from _stream_part(part, deltas, partial(event, **at))
    elif item["type"] == "web_search_call":
        yield added(status="in_progress", action={"type": "search"})
        yield from (event(f"web_search_call.{step}", **at) for step in ("in_progress", "searching", "completed"))
    else:
        yield added(status="in_progress", arguments="")
        yield from paced(deltas, lambda piece: event("function_call_arguments.delta", **at, delta=piece))
        yield event("function_call_arguments.done", **at, arguments=item["arguments"])
    yield event("output_item.done", output_index=index, item=item)


def _stream_part(part: Json, deltas: _Deltas, event: Callable[..., bytes]) -> Stream:
    if part["type"] == "refusal":
        yield event("content_part.added", part={**part, "refusal": ""})
        yield from paced(deltas, lambda delta: event("refusal.delta", delta=delta))
        yield event("refusal.done", refusal=part["refusal"])
    else:
        yield event("content_part.added", part={**part, "text": "", "annotations": []})
        yield from paced(deltas, lambda delta: event("output_text.delta", delta=delta, logprobs=[]))
        for index, annotation in enumerate(part["annotations"]):
            yield event("output_text.annotation.added", annotation_index=index, annotation=annotation)
        yield event("output_text.done", text=part["text"], logprobs=[])
    yield event("content_part.done", part=part)


def response_body(answer: Answer) -> Json:
    return _response(answer, [item for item, _ in _output(answer)])


def _response(answer: Answer, output: list[Json]) -> Json:
    reason = _INCOMPLETE.get(answer.stop_reason, answer.stop_reason)
    if reason and output and "status" in output[-1]:
        output[-1]["status"] = "incomplete"
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": answer.request_body.get("tool_choice") or "auto",
        "tools": answer.request_body.get("tools", []),
        "usage": answer.usage and _usage(answer.usage),
    }


def _usage(usage: Usage) -> Json:
    cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": cache,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


def _output(answer: Answer) -> list[tuple[Json, _Deltas]]:
    """Returns each item with the deltas that stream it."""
    items: list[tuple[Json, _Deltas]] = []

    def add(kind: str, prefix: str, deltas: _Deltas, **fields: Any) -> None:
        items.append(({"type": kind, "id": new_id(prefix), **fields}, deltas))

    def add_message(phase: str, part: Json, deltas: _Deltas) -> None:
        add("message", "msg_", deltas, status="completed", role="assistant", phase=phase, content=[part])

    if answer.thinking_deltas:
        summary = [{"type": "summary_text", "text": answer.thinking}]
        signed = sign(API.name, answer.model, answer.thinking)
        add("reasoning", "rs_", answer.thinking_deltas, summary=summary, encrypted_content=signed)
    if answer.commentary:
        part: Json = {"type": "output_text", "text": answer.commentary, "annotations": []}
        add_message("commentary", part, split_words(answer.commentary))
    for search in answer.searches:
        action = {"type": "search", "queries": [search.query], "query": search.query}
        add("web_search_call", "ws_", (), status="completed", action=action)
    if answer.text_deltas:
        annotations = [{"type": "url_citation", **citation} for citation in common.citations(answer)]
        part = {"type": "output_text", "text": answer.text, "annotations": annotations}
        add_message("commentary" if answer.calls else "final_answer", part, answer.text_deltas)
    if answer.refusal:
        add_message("final_answer", {"type": "refusal", "refusal": answer.refusal}, split_words(answer.refusal))
    for name, arguments in answer.calls:
        call = {"call_id": new_id("call_"), "name": name, "arguments": arguments}
        add("function_call", "fc_", split_json(arguments), status="completed", **call)
    return items


API: Api = Api(
    name="openai_responses",
    route="/responses",
    rules=Rules(
        tool_name="[a-zA-Z0-9_-]{1,64}",
        call_id=".{1,64}",
        banned_at_root=common.BANNED_AT_ROOT,
        unanswered="No tool output found for function call {}.",
        orphan="No tool call found for function call output with call_id {}.",
    ),
    read=read,
    stream=stream,
    response_body=response_body,
    error=common.error,
    overflow=lambda tokens, window: common.error(400, _OVERFLOW, "context_length_exceeded"),
)
