import asyncio
import base64
import datetime
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agentkernel_client import KernelError, Tool, ToolCall, ToolResult
from agentkernel_server.testing import Call, Reply
from tests.harness import eventually

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SPAWN = Call("agent_spawn", {"task": "Child, look it up"})


def calls_then_done(model, *calls):
    model.script(Reply(calls=list(calls)), "Done.")


async def results_in(chat):
    messages = (await chat.messages())["messages"]
    return [block for message in messages for block in message["content"] if block["type"] == "tool_result"]


class Guest(BaseModel):
    name: str


async def test_type_hints_make_the_schema_and_the_handler_gets_those_types(chat, model):
    got = []

    @chat.tool
    async def book(
        day: datetime.date, guest: Guest, schema: Annotated[int, Field(ge=1)] = 2, room: Literal["a", "b"] = "a"
    ):
        got.append((day, guest, schema, room))
        return {"guest": guest, "day": day}

    calls_then_done(model, Call("book", {"day": "2026-05-18", "guest": {"name": "张"}}))
    await chat.send("Book it")

    assert (await chat.tool_get(tool_name="book"))["tool"]["input_schema"] == {
        "type": "object",
        "properties": {
            "day": {"type": "string", "format": "date"},
            "guest": {"$ref": "#/$defs/Guest"},
            "schema": {"type": "integer", "minimum": 1, "default": 2},
            "room": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
        "required": ["day", "guest"],
        "$defs": {"Guest": Guest.model_json_schema() | {"properties": {"name": {"type": "string"}}}},
    }
    assert got == [(datetime.date(2026, 5, 18), Guest(name="张"), 2, "a")]
    assert model.requests[-1].turns[-1].text == '{"guest":{"name":"张"},"day":"2026-05-18"}'


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n    city (str): Where to look,\n        by name.\n    days: How far: at most 9.",
        "Parameters\n----------\ncity : str\n    Where to look,\n    by name.\ndays\n    How far: at most 9.",
        ":param str city: Where to look,\n    by name.\n:param days: How far: at most 9.\n:returns: Words.",
    ],
)
def test_descriptions_come_from_a_docstring_in_any_common_style(parameters):
    def weather(city: str, days: int, call: ToolCall | None = None): ...

    weather.__doc__ = f"Get the forecast.\n\n{parameters}"
    tool = Tool.from_function(weather)
    assert tool.description == "Get the forecast."
    assert {name: each["description"] for name, each in tool.schema["properties"].items()} == {
        "city": "Where to look, by name.",
        "days": "How far: at most 9.",
    }


def test_a_function_that_cannot_be_a_tool_is_refused_with_the_reason():
    def spread(*words): ...
    def opaque(thread: threading.Thread): ...
    def pieces():
        yield "one"

    for function, reason in [(spread, "by name"), (opaque, "No schema"), (lambda: 1, "name="), (pieces, "progress")]:
        with pytest.raises(TypeError, match=reason):
            Tool.from_function(function)


async def test_a_handler_gets_its_call_reports_progress_and_returns_an_image(chat, model):
    got = []

    @chat.tool
    def screenshot(call: ToolCall):
        got.append(call)
        call.progress({"percent": 50})
        return ToolResult("The page", images=[PNG])

    await chat.update(metadata={"plan": "pro"})
    calls_then_done(model, Call("screenshot", {}))
    run = chat.stream("Look", metadata={"user": 7})
    progress = [event.payload["progress"] async for event in run if event.type == "tool.call.progress"]

    (call,), (result,) = got, await results_in(chat)
    assert (call.call_id, call.session_id, call.run_id) == (result["tool_use_id"], chat.id, run.id)
    assert (call.run_metadata, call.session_metadata, progress) == ({"user": 7}, {"plan": "pro"}, [{"percent": 50}])
    assert base64.b64decode(result["images"][0]["source"]["data"]) == PNG


async def test_each_way_that_a_handler_can_go_wrong_becomes_an_error_result(chat, model):
    async def cancelled_inside(call):
        raise asyncio.CancelledError

    def day(when: datetime.date): ...

    handlers = {
        "throws": (lambda call: 1 / 0, "ZeroDivisionError"),
        "exhausted": (lambda call: next(iter(())), "StopIteration"),
        "cancelled": (cancelled_inside, "CancelledError"),
        "opaque": (lambda call: object(), "The tool ran, but"),
        "bad_image": (lambda call: ToolResult(images=[b"text"]), "The tool ran, but"),
        "own_words": (lambda call: ToolResult("Sold out.", is_error=True), "Sold out."),
    }
    for name, (handler, _) in handlers.items():
        await chat.register(Tool(name, handler))
    await chat.register(day)
    calls_then_done(model, *(Call(name, {}) for name in handlers), Call("day", {"when": "2026-02-30"}))

    assert (await chat.send("Go")).content == "Done."
    for result, words in zip(await results_in(chat), [*(each for _, each in handlers.values()), "when"], strict=True):
        assert result["is_error"] and words in result["content"]


async def test_a_thread_is_told_of_a_cancel_and_its_result_is_kept_as_a_late_one(chat, sdk, model):
    @chat.tool
    def slow(call: ToolCall):
        call.progress()
        return f"Stopped: {call.cancelled.wait(60)}"

    model.script(Reply(calls=[Call("slow", {})]))
    async for event in (run := chat.stream("Go")):
        if event.type == "tool.call.progress":
            call_id = event.payload["call_id"]
            await run.cancel()

    async def late_result():
        return (await sdk.tool_call_status(call_id=call_id)).get("late_result")

    assert await eventually(late_result) == {"result": "Stopped: True", "is_error": False}


async def test_a_refused_tool_raises_from_register_or_else_from_the_next_send(chat, model):
    with pytest.raises(KernelError, match="schema"):
        await chat.register(Tool("raw", print, schema={"type": "nonsense"}))

    @chat.tool(timeout_ms=-1)
    def decorated(): ...

    with pytest.raises(KernelError, match="timeout_ms"):
        await chat.send("Hello")
    assert model.requests == []
    assert (await chat.send("Hello")).status == "completed"


async def test_replicas_pool_a_shared_tool_and_one_may_withdraw(new_kernel, open_sdk, model):
    kernel, name, both_running = await new_kernel(model=model), "pooled", asyncio.Barrier(2)
    chat = (await open_sdk(kernel)).session()
    replicas = {label: await open_sdk(kernel) for label in "ab"}
    for label, replica in replicas.items():

        async def handler(call, label=label):
            if call.input["meet"]:
                await both_running.wait()
            return label

        await replica.register(Tool(name, handler))
    calls_then_done(model, Call(name, {"meet": True}), Call(name, {"meet": True}))
    await chat.send("Both")
    await replicas["a"].unregister(name)
    calls_then_done(model, Call(name, {"meet": False}), Call(name, {"meet": False}))
    await chat.send("One")

    labels = [result["content"] for result in await results_in(chat)]
    assert (sorted(labels[:2]), labels[2:]) == (["a", "b"], ["b", "b"])


async def test_closing_during_a_stuck_call_tells_the_model_that_its_effect_is_unknown(kernel, open_sdk, chat, model):
    worker, running = await open_sdk(kernel), asyncio.Event()

    async def forever(call):
        running.set()
        await asyncio.Event().wait()

    await worker.session(chat.id).register(Tool("forever", forever))
    calls_then_done(model, Call("forever", {}))
    run = await chat.stream("Go")
    await running.wait()
    await worker.close(timeout=0)
    await run.result()
    assert "may or may not have had its effect" in model.requests[-1].turns[-1].text


async def test_only_calls_that_match_wait_for_a_decision_and_a_denied_one_never_runs(chat, sdk, model):
    paid = []

    @chat.tool(approval="blocking", approval_when={"properties": {"amount": {"minimum": 100}}})
    async def pay(amount: int):
        paid.append(amount)

    calls_then_done(model, *(Call("pay", {"amount": amount}) for amount in (5, 100, 9000)))
    async for event in chat.stream("Pay"):
        if event.type == "approval.updated" and event.payload["status"] == "committed":
            approve = event.payload["input"]["amount"] < 1000
            await sdk.approval_decide(approval_id=event.payload["approval_id"], approve=approve, reason="Policy")

    assert sorted(paid) == [5, 100]
    assert [each["input"] for each in (await chat.approval_list(status="denied"))["approvals"]] == [{"amount": 9000}]


@pytest.mark.edits_history
async def test_a_child_agent_s_call_reaches_its_parent_s_handler(chat, model):
    sessions = []

    @chat.tool
    async def lookup(call: ToolCall):
        sessions.append(call.session_id)

    def reply(request):
        calls = [Call("lookup", {})] if "Child" in request.turns[0].text else [SPAWN, Call("agent_wait", {})]
        step = sum(turn.role == "assistant" for turn in request.turns)
        return Reply(calls=[calls[step]]) if step < len(calls) else "Done."

    model.respond_with(reply)
    await chat.update(toolsets=["agents"])
    await chat.send("Delegate")
    children = (await chat.client.session_list(parent_session_id=chat.id))["sessions"]
    assert sessions == [children[0]["session_id"]]
