"""The endpoints for the AI SDK's `useChat`."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field
from starlette.responses import Response

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.http.exchange import Exchange
from agentkernel_server.gateway.http.sse import EventStream
from agentkernel_server.gateway.ui.ai_sdk_format import ChunkWriter, ui_messages
from agentkernel_server.gateway.ui.bodies import Body, Input, parse
from agentkernel_server.gateway.ui.chat import Answers, Chat


class _Approval(Body):
    id: str
    approved: Annotated[bool, Field(strict=True)] | None = None
    reason: str | None = None


class _Part(Body):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: _Approval | None = None


class _Message(Body):
    id: str
    role: Literal["user", "assistant"]
    parts: list[_Part]


class _Request(Body):
    id: str | int
    messages: Annotated[list[Any], Field(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    tools: list[Json] = Field(default_factory=list)


async def post(exchange: Exchange) -> Response:
    body = parse(_Request, exchange.json)
    last = parse(_Message, body.messages[-1], f"messages.{len(body.messages) - 1}")
    chat = Chat(exchange, body.id)
    if last.role == "assistant":
        if body.trigger == "regenerate-message":
            raise KernelError("invalid_request", "Only the reply to a user's message can be regenerated.")
        return await _stream(exchange, chat, last.id, _answers(last))
    is_new = body.trigger == "submit-message" and body.message_id is None
    stored = None if is_new else await chat.find({last.id})
    if stored and body.trigger == "regenerate-message":
        run_id = await chat.regenerate(stored, body.tools, key=None)
    else:
        # A message that is not found never reached the kernel, and is sent now.
        key = f"ai-sdk:{last.id}" if is_new else None
        run_id = await chat.send(_input(last), body.tools, replacing=stored, key=key)
    return await _stream(exchange, chat, run_id)


async def resume(exchange: Exchange) -> Response:
    chat = Chat(exchange, exchange.request.path_params["session_id"])
    run_id = await chat.latest_run(unfinished=True)
    return await _stream(exchange, chat, run_id) if run_id else Response(status_code=204)


async def messages(exchange: Exchange) -> Response:
    chat = Chat(exchange, exchange.request.path_params["session_id"])
    listed = ui_messages(await chat.load_history(), can_approve=chat.can_approve)
    return Response(orjson.dumps({"messages": listed}), media_type="application/json")


def _input(message: _Message) -> Input:
    given = Input(message.id)
    for part in message.parts:
        if part.type == "text":
            given.texts.append(part.text)
        elif part.type == "file":
            given.add_url(part.url, part.media_type, part.filename)
    return given


def _answers(message: _Message) -> Answers:
    answers = Answers()
    for part in message.parts:
        if part.type == "step-start":
            answers.has_partial_step = True
        if part.tool_call_id is None or part.state == "input-streaming":
            continue
        answers.has_partial_step = False
        answers.calls.add(part.tool_call_id)
        if part.approval:
            answers.asked.add(part.approval.id)
        if part.state == "input-available" and part.provider_executed is False:
            answers.asked.add(part.tool_call_id)
        if part.provider_executed:
            answers.from_kernel.add(part.tool_call_id)
        if part.state == "output-available":
            answers.results[part.tool_call_id] = part.output, False
        elif part.state == "output-error":
            answers.results[part.tool_call_id] = part.error_text or "The tool failed.", True
        elif part.state == "approval-responded" and part.approval and part.approval.approved is not None:
            answers.decisions[part.approval.id] = part.approval.approved, part.approval.reason or ""
    return answers


async def _stream(exchange: Exchange, chat: Chat, run_id: str, answers: Answers | None = None) -> Response:
    updates, writer = await chat.follow(run_id, answers), ChunkWriter(answers or Answers())

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield b"".join(map(_data, writer.start(run_id)))
        async for batch in updates:
            yield b"".join([_data(chunk) for update in batch for chunk in writer.chunks(update)])
        yield b"data: [DONE]\n\n"

    return EventStream(chunks(), exchange.settings.ping_seconds, {"x-vercel-ai-ui-message-stream": "v1"})


def _data(chunk: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(chunk)
