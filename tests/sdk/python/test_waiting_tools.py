"""Detached calls and external tools. The conformance scenarios cover reconnects and restarts."""

import asyncio

import pytest

from agentkernel_client import Tool, ToolCall, ToolResult, blocking
from agentkernel_server.testing import Call, Reply


async def detached(run):
    return await anext(event.payload async for event in run if event.type == "tool.call.detached")


@pytest.mark.parametrize("options", [{}, {"ack": False}, {"idempotent": True}], ids=str)
async def test_a_sync_handler_detaches_even_without_return_and_the_first_answer_wins(chat, sdk, model, options):
    @chat.tool(**options)
    def ask(call: ToolCall):
        call.detach(timeout_ms=600_000)

    model.script(Reply(calls=[Call("ask")]), "Done.")
    call = await detached(run := chat.stream("Go"))
    assert call["timeout_ms"] == 600_000
    assert [await sdk.answer(call["call_id"], {"id": each}) for each in (10**30, 1)] == [True, False]
    await run.result()
    assert model.requests[-1].turns[-1].text == f'{{"id":{10**30}}}'


async def test_a_timeout_of_none_means_no_limit(chat, model):
    await chat.register(Tool("ask", lambda call: call.detach(timeout_ms=None)))
    model.script(Reply(calls=[Call("ask")]))
    assert (await detached(chat.stream("Go")))["timeout_ms"] == 0


async def test_a_bad_timeout_is_an_error_result(chat, model):
    await chat.register(Tool("ask", lambda call: call.detach(timeout_ms=1.5)))
    model.script(Reply(calls=[Call("ask")]), "Done.")
    await chat.send("Go")
    assert "whole number of milliseconds" in model.requests[-1].turns[-1].text


async def test_an_external_function_only_describes_its_tool_and_a_blocking_client_answers(chat, kernel, model):
    @chat.tool(external=True)
    def ask(question: str):
        raise AssertionError

    def decline_all():
        with blocking.connect(kernel.url, token="") as other:
            calls = other.session(chat.id).open_calls(limit=1)
            return [each["input"] for each in calls if other.answer(each["call_id"], ToolResult("No.", is_error=True))]

    questions = [{"question": "Red?"}, {"question": "Blue?"}]
    model.script(Reply(calls=[Call("ask", each) for each in questions]), "Done.")
    await detached(run := chat.stream("Go"))
    assert await asyncio.to_thread(decline_all) == questions
    results = [event.payload async for event in run if event.type == "tool.call.result"]
    assert [(each["result"], each["is_error"]) for each in results] == [("No.", True)] * 2


@pytest.mark.parametrize("arguments", [{"handler": print, "external": True}, {"external": False}], ids=str)
def test_a_tool_has_a_handler_or_is_external(arguments):
    with pytest.raises(TypeError, match="either a handler or external"):
        Tool("ask", **arguments)


async def test_a_result_over_the_tools_limit_is_shortened_for_the_model(chat, model):
    @chat.tool(max_result_tokens=200)
    def dump():
        return "word " * 5000

    model.script(Reply(calls=[Call("dump")]), "Done.")
    results = [event.payload async for event in chat.stream("Go") if event.type == "tool.call.result"]
    assert [each["shortened"] for each in results] == [True]
    assert len(model.requests[-1].turns[-1].text) < 5000
