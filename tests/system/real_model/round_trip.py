"""The proof that a kernel works: a real model calls a tool and answers from its result."""

import json

QUESTION = "What is the weather in Paris?"
# The model can get this number only from the tool's result.
WEATHER = "37 degrees and sunny"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


async def check_tool_round_trip(kernel, session):
    await session.register("get_weather", description="Get the current weather in a city.", schema=SCHEMA)
    request = await session.start("session.send", message=QUESTION)
    call = await _first_call(session)
    assert (call["tool_name"], call["input"]) == ("get_weather", {"city": "Paris"})
    await session.client.call("tool.execute.result", call_id=call["call_id"], result=WEATHER)
    result = await session.client.result(request)

    assert "37" in result["content"]
    assert (result["status"], result["traces"], result["tool_calls_made"]) == ("completed", 2, 1)
    _check_stream_and_usage(session, result)
    _check_files(kernel, session, call, result)


async def _first_call(session):
    """Fails at once, and shows why, if the run ends with no call."""
    wanted = {"tool.call.request", "model.completed", "run.failed"}
    event = await session.client.until(lambda: next((e for e in session.events() if e["event_type"] in wanted), None))
    assert event["event_type"] == "tool.call.request", event
    return event["payload"]


def _check_stream_and_usage(session, result):
    settled_at = session.events("tool.call.result")[0]["event_seq"]
    deltas = [event["payload"]["delta"] for event in session.events("model.delta") if event["event_seq"] > settled_at]
    assert len(deltas) > 1
    assert "".join(deltas) == result["content"]

    first, second = (event["payload"] for event in session.events("model.step"))
    assert (first["stop_reason"], second["stop_reason"]) == ("tool_use", "end_turn")
    # The second prompt extends the first, so it counts more, however much of it the server had cached.
    assert 0 < first["usage"]["input_tokens"] < second["usage"]["input_tokens"]
    assert first["usage"]["output_tokens"] > 0
    assert second["usage"]["output_tokens"] >= len(deltas)
    for name in ("input_tokens", "output_tokens"):
        assert result["usage"][name] == first["usage"][name] + second["usage"][name]


def _check_files(kernel, session, call, result):
    question, calls, results, answer = (message["content"] for message in kernel.lines(session.id, "messages.jsonl"))
    assert question == [{"type": "text", "text": QUESTION}]
    assert calls[-1] == {"type": "tool_use", "id": call["call_id"], "name": "get_weather", "input": call["input"]}
    assert results == [{"type": "tool_result", "tool_use_id": call["call_id"], "content": WEATHER, "is_error": False}]
    assert answer == [{"type": "text", "text": result["content"]}]

    logged = [event["event_type"] for event in kernel.lines(session.id, "events.jsonl")]
    milestones = ["run.started", "tool.call.request", "tool.call.result", "model.completed", "run.completed"]
    assert [event_type for event_type in logged if event_type in milestones] == milestones
    assert json.loads((kernel.folder(session.id) / "session.json").read_bytes())["session_id"] == session.id
