import json

import pytest

from agentkernel_server.testing import Call, Gate, Reply

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


async def test_a_tool_is_listed_read_and_removed(session):
    options = {"description": "d", "client_id": "c", "permissions": ["p"], "timeout_ms": 5, "tags": ["t"]}
    await session.call("events.subscribe")
    await session.register("weather", schema=CITY, **options)
    assert (await session.call("tool.list"))["tools"] == [
        {
            "name": "weather",
            "description": "d",
            "client_id": "c",
            "timeout_ms": 5,
            "tags": ["t"],
            "shared": False,
            "executors": 1,
        }
    ]
    details = await session.call("tool.get", tool_name="weather")
    schemas = {"input_schema": CITY, "compiled_schemas": {"claude": CITY, "openai": CITY}}
    assert details["tool"] == {"name": "weather", "description": "d"} | schemas
    assert details["registration"].items() >= (options | {"tool_name": "weather"}).items()
    assert await session.call("tool.unregister", tool_name="weather") == {
        "unregistered": "weather",
        "session_id": session.id,
    }
    assert (await session.call("tool.list"))["count"] == 0
    payload = {"tool_name": "weather", "client_id": "c", "session_id": session.id}
    assert [(event["event_type"], event["payload"]) for event in session.events()] == [
        ("tool.registered", payload),
        ("tool.unregistered", payload),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"schema": {"type": "objekt"}},
        {"schema": {"type": "string"}},
        {"schema": {"$ref": "#/nowhere"}},
        {"ack": True, "idempotent": True},
    ],
)
async def test_a_tool_that_could_never_be_called_is_refused(session, options):
    assert (await session.refused("tool.register", tool_name="t", **options))["code"] == "invalid_request"
    assert (await session.call("tool.list"))["tools"] == []


async def test_parallel_calls_are_sent_at_once_and_their_results_are_one_message_in_call_order(session, model):
    await session.register("weather", schema=CITY)
    model.script(Reply(calls=[Call("weather", {"city": city}) for city in "ABC"]), "done")
    run_id = await session.begin("Weather?")
    calls = [await session.next_call() for _ in range(3)]
    for call in reversed(calls):
        city = call["input"]["city"]
        await session.call("tool.execute.result", call_id=call["call_id"], result=city, is_error=city == "B")
    assert (await session.end_of(run_id))["tool_calls_made"] == 3
    _, asked, answered, _ = await session.messages()
    assert [block["id"] for block in asked["content"]] == [call["call_id"] for call in calls]
    assert (answered["role"], answered["kind"], answered["text"]) == ("user", "tool_result", "A\nB\nC")
    assert [block["is_error"] for block in answered["content"]] == [False, True, False]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (Call("weather", {"city": 5}), "at /city, 5 is not of type"),
        (Call("weather", {}), '"city" is a required property'),
        (Call("wether", {"city": "Oslo"}), "no tool named 'wether'"),
        (Call("weather", '{"city": "Os'), "JSON"),
    ],
)
async def test_a_wrong_call_never_reaches_the_executor_and_the_model_is_told_why(session, model, call, words):
    await session.register("weather", schema=CITY)
    model.script(Reply(calls=[call]), "sorry")
    assert (await session.send("Weather?"))["content"] == "sorry"
    assert session.events("tool.call.request") == []
    assert session.events("tool.call.result")[0]["payload"]["code"] == "not_run"
    assert words in model.requests[1].turns[-1].text


@pytest.mark.parametrize(
    ("result", "text"),
    [(None, "null"), (False, "false"), ([1, "é"], '[1,"é"]'), (2.5, "2.5"), ({"n": 25**20}, f'{{"n":{25**20}}}')],
)
async def test_a_result_that_is_not_a_string_reaches_the_model_as_json(session, model, result, text):
    await session.register("t")
    model.script(Reply(calls=[Call("t")]), "done")
    run_id = await session.begin("Go")
    await session.answer(result)
    await session.end_of(run_id)
    assert model.requests[1].turns[-1].text == text


@pytest.mark.edits_history
async def test_changes_in_mid_run_apply_from_the_next_model_call(session, model):
    await session.register("old")
    model.script(Reply(calls=[Call("old")]), "done")
    run_id = await session.begin("Go")
    call = await session.next_call()
    await session.register("new")
    await session.call("tool.unregister", tool_name="old")
    await session.call("system_prompt.set", system_prompt="Be brief.")
    await session.call("provider.update", model="other")
    await session.call("tool.execute.result", call_id=call["call_id"], result="ok")
    await session.end_of(run_id)
    assert [(each.tools, each.system, each.model) for each in model.requests] == [
        (["old"], "", "scripted"),
        (["new"], "Be brief.", "other"),
    ]


@pytest.mark.edits_history
async def test_a_tool_removed_while_the_model_streams_is_not_called(session, model):
    gate = Gate()
    await session.register("t")
    model.script(Reply(text=["Calling", gate], calls=[Call("t")]), "done")
    run_id = await session.begin("Go")
    await gate.reached()
    await session.call("tool.unregister", tool_name="t")
    gate.open()
    await session.end_of(run_id)
    assert session.events("tool.call.request") == []
    assert "no tool named 't'" in model.requests[1].turns[-1].text


async def test_a_call_does_not_time_out_while_its_result_waits_behind_other_commands(session, model):
    """A connection may have only a few reads in flight, so the result waits unread."""
    await session.register("t")
    model.script(Reply(calls=[Call("t", {"n": 1}), Call("t", {"n": 2})]), "done")
    run_id = await session.begin("Go")
    timed, unanswered = [(await session.next_call())["call_id"] for _ in range(2)]
    commands = [("tool.call.detach", {"call_id": each, "timeout_ms": 1}) for each in (timed, unanswered)]
    commands += [("session.messages", {})] * 200 + [("tool.execute.result", {"call_id": timed, "result": "ok"})]
    # One write, so that the result has arrived when the timeout begins.
    socket = session.client.socket
    for command, payload in commands:
        socket.protocol.send_text(
            json.dumps({"command": command, "session_id": session.id, "payload": payload}).encode()
        )
    socket.transport.write(b"".join(socket.protocol.data_to_send()))

    await session.end_of(run_id)
    statuses = [await session.call("tool.call.status", call_id=each) for each in (timed, unanswered)]
    assert [each.get("code") for each in statuses] == [None, "outcome_unknown"]


async def test_a_timeout_becomes_an_error_result_and_the_run_goes_on(session, model):
    await session.register("slow", timeout_ms=50)
    model.script(Reply(calls=[Call("slow")]), "gave up")
    assert (await session.send("Go"))["content"] == "gave up"
    assert "timed out after 50 ms" in model.requests[1].turns[-1].text
