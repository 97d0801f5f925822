import asyncio
import json

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import APIS


async def test_the_three_frames_work_as_written_with_no_request_id(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    await client.raw(
        '{"command":"tool.register","session_id":"debug","payload":{"tool_name":"get_time","schema":{"type":"object"}}}'
    )
    await client.raw('{"command":"session.send","session_id":"debug","payload":{"message":"Get current time"}}')
    call_id = (await client.event("tool.call.request"))["payload"]["call_id"]
    await client.raw(
        f'{{"command":"tool.execute.result","payload":{{"call_id":"{call_id}","result":"2026-05-18 08:30:00"}}}}'
    )

    assert (await client.response(""))["payload"] == {"registered": "get_time", "session_id": "debug", "current_seq": 2}
    answer = await client.response("")
    assert "2026-05-18 08:30:00" in answer["payload"]["content"]
    assert client.frames[-1] == answer
    assert [frame["type"] for frame in client.frames].count("response") == 2
    folder = kernel.folder("debug")
    assert [tool["tool_name"] for tool in json.loads((folder / "session.json").read_text())["tools"]] == ["get_time"]
    assert [line["kind"] for line in kernel.lines("debug", "messages.jsonl")] == [
        "normal",
        "normal",
        "tool_result",
        "normal",
    ]
    assert kernel.lines("debug", "events.jsonl")[-1] == client.frames[-2]


@pytest.mark.parametrize("api", APIS)
async def test_a_run_streams_calls_a_tool_and_reports_its_usage(session, model, api):
    await session.use(model, api)
    await session.register("weather.get", schema={"type": "object", "properties": {"city": {"type": "string"}}})
    model.respond_with(
        lambda request: (
            Reply(
                thinking=["Look ", "it up."],
                calls=[Call(request.tools[0], {"city": "Oslo"})],
                input_tokens=10,
                output_tokens=3,
                reasoning_tokens=0,
            )
            if len(request.turns) == 1
            else Reply(text=["It is ", "cold."], input_tokens=20, output_tokens=4)
        )
    )
    sent = await session.start("session.send", message="Weather?")
    call = await session.answer({"celsius": -3})
    result = await session.client.result(sent)

    assert (call["tool_name"], call["input"], call["attempt"]) == ("weather.get", {"city": "Oslo"}, 1)
    assert result == {
        "session_id": session.id,
        "run_id": session.events()[0]["run_id"],
        "status": "completed",
        "content": "It is cold.",
        "partial_preserved": False,
        "usage": {
            "input_tokens": 30,
            "output_tokens": 7,
            "cache_read_tokens": 0,
            "cache_creation_tokens": 0,
            "reasoning_tokens": 0,
            "estimated": False,
            "cost_usd": None,
        },
        "traces": 2,
        "tool_calls_made": 1,
        "stop_reason": "end_turn",
    }
    assert [event["event_type"] for event in session.events() if not event["event_type"].endswith(".delta")] == [
        "run.started",
        "message.added",
        "tool_chain.diagnosed",
        "model.step",
        "tool.call.request",
        "tool.call.result",
        "model.step",
        "model.completed",
        "run.completed",
    ]
    deltas = [(event["payload"]["event_type"], event["payload"]["delta"]) for event in session.events("model.delta")]
    assert deltas == [("thinking", "Look "), ("thinking", "it up."), ("text", "It is "), ("text", "cold.")]
    assert model.requests[1].turns[-1].text == '{"celsius":-3}'
    numbers = [event["event_seq"] for event in await session.log()]
    assert numbers == list(range(1, len(numbers) + 1))


async def test_a_delta_is_sent_before_the_model_has_finished(session, model):
    gate = Gate()
    model.script(Reply(text=["early", gate, " late"]))
    run_id = await session.begin("Hi")
    await session.event("model.delta", delta="early")
    assert (await session.call("run.get", run_id=run_id))["phase"] == "model"
    gate.open()
    assert (await session.end_of(run_id))["content"] == "early late"


async def test_hundreds_of_sessions_run_at_once_on_one_connection(client, model):
    gate = Gate()
    model.respond_with(lambda request: Reply(text=[request.turns[0].text, gate, "!"]))
    sessions = await asyncio.gather(*(client.session().use(model) for _ in range(300)))
    sent = [await session.start("session.send", message=session.id) for session in sessions]
    await client.until(lambda: len(client.events("model.delta")) == 300)
    gate.open()
    assert [(await client.result(each))["content"] for each in sent] == [f"{session.id}!" for session in sessions]
