"""The endpoints for AG-UI's `HttpAgent`."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field
from starlette.responses import Response

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.http.exchange import Exchange
from agentkernel_server.gateway.http.sse import EventStream
from agentkernel_server.gateway.ui.ag_ui_format import EventWriter, ag_ui_messages, result_id_of
from agentkernel_server.gateway.ui.bodies import Body, Input, parse
from agentkernel_server.gateway.ui.chat import Answers, Chat, Found
from agentkernel_server.gateway.ui.history import client_id_of, is_from_user, is_shown
from agentkernel_server.gateway.ui.reply import Ended, Update


class _Source(Body):
    type: Literal["data", "url"]
    value: str
    mime_type: str = ""


class _Part(Body):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str = ""
    source: _Source | None = None
    metadata: Any = None


class _UserMessage(Body):
    content: list[_Part]


class _ToolCall(Body):
    id: str


class _Message(Body):
    id: str
    role: str
    content: Any = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None


class _Decision(Body):
    approved: Annotated[bool, Field(strict=True)]
    reason: str | None = None


class _Resume(Body):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Request(Body):
    thread_id: str
    run_id: Annotated[str, Field(max_length=200)]
    messages: list[_Message] = Field(default_factory=list)
    tools: list[Json] = Field(default_factory=list)
    resume: list[_Resume] | None = None


async def post(exchange: Exchange) -> Response:
    body = parse(_Request, exchange.json)
    chat = Chat(exchange, body.thread_id)
    last_role = body.messages[-1].role if body.messages else None
    answers = Answers()
    if last_role == "user":
        run_id, needs_snapshot = await _start(chat, body)
    elif last_role == "tool" or body.resume:
        run_id, answers = await chat.latest_run(unfinished=False), _answers(body)
        needs_snapshot = not _ends_with_calls_of(body.messages, run_id)
    else:
        run_id, needs_snapshot = await chat.latest_run(unfinished=True), True
    held, history = exchange.json.get("messages", []), None
    if needs_snapshot:
        history = ag_ui_messages(await chat.load_history(), streamed_run_id=run_id)
        answers.calls = {call["id"] for message in history for call in message.get("toolCalls", ())}
        # A new message enters history only when the run that it interrupts has ended.
        if last_role == "user" and all(message["id"] != held[-1]["id"] for message in history):
            history.append(held[-1])
    updates = await chat.follow(run_id, answers) if run_id else _nothing()
    writer = EventWriter(body.thread_id, body.run_id, held, answers.discarded)

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield b"".join(map(_data, [writer.started(), *(() if history is None else writer.replace_messages(history))]))
        async for batch in updates:
            yield b"".join([_data(event) for update in batch for event in writer.events(update)])

    return EventStream(chunks(), exchange.settings.ping_seconds)


async def messages(exchange: Exchange) -> Response:
    history = await Chat(exchange, exchange.request.path_params["session_id"]).load_history()
    return Response(orjson.dumps({"messages": ag_ui_messages(history)}), media_type="application/json")


async def _start(chat: Chat, body: _Request) -> tuple[str | None, bool]:
    """Sends, edits or regenerates. Returns the run, and whether the client's copy of the history is wrong."""
    given = _input(body.messages[-1], f"messages.{len(body.messages) - 1}")
    found = await chat.find({message.id for message in body.messages if message.role == "user"})
    key, tools = f"ag-ui:{body.run_id}:{given.id}", list(map(_tool, body.tools))
    if found is None or client_id_of(found.message) != given.id:
        is_stale = found is not None and _is_stale(body.messages[:-1], found)
        return await chat.send(given, tools, replacing=None, key=key), is_stale
    latest = [found.message, *found.later][-1]["run_id"]
    try:
        is_same, is_last = _is_same(given, found.message), not any(map(is_from_user, found.later))
        if is_same and is_last and (unfinished := await chat.latest_run(unfinished=True)):
            return unfinished, False
        if not is_same or given.media:  # Only the number of files was compared.
            return await chat.send(given, tools, replacing=found, key=key), False
        return await chat.regenerate(found, tools, key=key), False
    except KernelError as error:
        if error.code != "conflict" or not latest:
            raise
        return latest, True  # The request is a repeat, and its key has been used.


def _tool(given: Json) -> Json:
    """AG-UI's client removes the fields that it does not know, so `idempotent` is in `metadata`."""
    metadata = given.get("metadata")
    return given | {"idempotent": metadata.get("idempotent")} if isinstance(metadata, dict) else given


def _is_same(given: Input, stored: Json) -> bool:
    files = sum(block["type"] != "text" for block in stored["content"])
    return (given.text.strip(), sum(map(len, given.media.values()))) == (stored["text"].strip(), files)


def _is_stale(messages: list[_Message], found: Found) -> bool:
    """Whether the client lacks text or results since the last message that both have, as after a broken stream."""
    start = max(index for index, each in enumerate(messages) if each.id == client_id_of(found.message)) + 1
    calls = {call.id for each in messages[start:] for call in each.tool_calls or ()}
    if calls - {each.tool_call_id for each in messages[start:]}:
        return True
    of_client = (each.content for each in messages[start:] if each.role in ("user", "assistant"))
    stored = (block for each in found.later if is_shown(each) for block in each["content"])
    return "".join(map(str, filter(None, of_client))) != "".join(block.get("text", "") for block in stored)


def _ends_with_calls_of(messages: list[_Message], run_id: str | None) -> bool:
    """False if a stream broke after the page's answers, or if another run has started since."""
    last = next((each for each in reversed(messages) if each.role != "tool"), None)
    return bool(run_id and last and last.tool_calls and last.id.startswith(run_id))


def _input(message: _Message, path: str) -> Input:
    content = [{"type": "text", "text": message.content}] if isinstance(message.content, str) else message.content
    given = Input(message.id)
    for part in parse(_UserMessage, {"content": content}, path).content:
        name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
        if part.source is None:
            given.texts.append(part.text)
        else:
            add = given.add_file if part.source.type == "data" else given.add_url
            add(part.source.value, part.source.mime_type, name if isinstance(name, str) else None)
    return given


def _answers(body: _Request) -> Answers:
    answers = Answers()
    for message in body.messages:
        answers.calls.update(call.id for call in message.tool_calls or ())
        if message.role == "tool" and message.tool_call_id:
            answers.calls.add(message.tool_call_id)
            answers.results[message.tool_call_id] = message.error or message.content, bool(message.error)
            if message.id == result_id_of(message.tool_call_id):
                answers.from_kernel.add(message.tool_call_id)
    for index, each in enumerate(body.resume or ()):
        if each.status == "cancelled":
            answers.decisions[each.interrupt_id] = False, ""
        else:
            decision = parse(_Decision, each.payload or {}, f"resume.{index}.payload")
            answers.decisions[each.interrupt_id] = decision.approved, decision.reason or ""
    return answers


async def _nothing() -> AsyncGenerator[list[Update], None]:
    yield [Ended("")]


def _data(event: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(event)
