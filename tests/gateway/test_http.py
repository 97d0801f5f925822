"""Commands and events over HTTP."""

import asyncio
import codecs
import json

import pytest

from agentkernel_protocol.commands import CONNECTION_COMMANDS
from agentkernel_server.testing import Call, Failure, Reply
from tests.harness.client import check_event
from tests.harness.http import SSE, Http, until

JSON = {"Content-Type": "application/json"}


@pytest.fixture
async def http(kernel):
    async with Http(kernel) as http:
        yield http


async def test_a_send_is_answered_with_the_response_frame(http, session, model):
    model.script("Hello there")
    body = {"session_id": session.id, "request_id": 'a "1"', "payload": {"message": "Hi"}}
    response = await http.post("/v1/commands/session.send", json=body)
    frame = response.json()
    assert (response.status_code, frame["type"], frame["request_id"]) == (200, "response", 'a "1"')
    assert frame["payload"]["content"] == "Hello there"
    assert await http.call("session.messages", session.id) == await session.call("session.messages")
    assert (await http.post("/v1/commands/system.stats", headers=JSON)).json()["request_id"] == ""


async def test_a_streamed_send_gives_the_events_as_they_happen_and_then_its_response(http, session, model):
    await session.register("lookup")
    model.script(Reply(["Looking\n\n", "now"], calls=[Call("lookup")]), "Found")
    async with http.send_streamed(session.id, message="Hi") as events:
        early = await until(events, "tool.call.observed")
        await session.answer()
        *later, (_, answer) = [each async for each in events]
    assert all(seq == frame["event_seq"] for seq, frame in later)
    frames = early + [frame for _, frame in later]
    stored = [each for each in await session.log() if each["run_id"]]
    assert [each["event_seq"] for each in frames] == [each["event_seq"] for each in stored]
    assert [each["payload"]["delta"] for each in frames if each["event_type"] == "model.delta"] == [
        "Looking\n\n",
        "now",
        "Found",
    ]
    assert (answer["request_id"], answer["success"], answer["payload"]["content"]) == ("mine", True, "Found")


async def test_a_failure_has_the_status_of_its_code(http, session, model):
    async def outcome(response):
        response = await response
        assert response.json()["success"] is False
        return response.status_code, response.json()["payload"]["code"]

    path = "/v1/commands/session.send"
    assert await outcome(http.command("session.sned", session.id)) == (404, "unknown_command")
    assert await outcome(http.command("run.get", run_id="none")) == (404, "not_found")
    assert await outcome(http.post(path, json={"session_id": session.id}, headers=SSE)) == (400, "invalid_request")
    assert await outcome(http.post(path, json={"command": "session.delete"})) == (400, "invalid_request")
    assert await outcome(http.post(path, content=b"{", headers=JSON)) == (400, "parse_error")
    assert await outcome(http.post(path, content=b"[]", headers=JSON)) == (400, "parse_error")
    assert await outcome(http.post(path, content=b"{}", headers={"Content-Type": "text/plain"})) == (
        415,
        "invalid_request",
    )
    assert await outcome(http.get(path)) == (405, "invalid_request")
    assert await outcome(http.get("/v1/nothing")) == (404, "not_found")
    model.script(Failure(401, "No"))
    assert await outcome(http.command("session.send", session.id, message="Hi")) == (502, "provider_auth")


@pytest.mark.parametrize("encode", [lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: text.encode("utf-16")])
async def test_a_body_may_be_a_file_as_an_editor_saved_it(http, session, encode):
    frame = {"session_id": session.id, "payload": {"role": "user", "content": "Grüße"}}
    body = encode(json.dumps(frame, indent=1, ensure_ascii=False).replace("\n", "\r\n") + "\r\n")
    assert (await http.post("/v1/commands/session.message.insert", content=body, headers=JSON)).status_code == 200
    assert await session.transcript() == [("user", "Grüße")]


async def test_a_request_is_never_an_executor_but_can_answer_a_call(kernel, http, connect, model):
    registrar = await (await connect(kernel)).session().use(model)
    await registrar.register("lookup")
    await registrar.client.close()
    session_id = registrar.id
    for name in CONNECTION_COMMANDS:
        assert "needs a connection" in (await http.command(name, session_id)).json()["payload"]["error"]
    assert (await http.command("tool.register", session_id, tool_name="other")).status_code == 400
    await http.call("tool.register", session_id, tool_name="ask", external=True)

    model.script(Reply(calls=[Call("lookup"), Call("ask")]), "Done")
    async with http.send_streamed(session_id, message="Hi") as events:
        frames = await until(events, "tool.call.detached")
        assert "tool.call.request" not in [each["event_type"] for each in frames]
        lookup, ask = (await http.call("tool.call.list", session_id))["calls"]
        assert (lookup["state"], ask["state"]) == ("pending", "detached")
        assert (await http.command("tool.call.progress", call_id=lookup["call_id"])).status_code == 400
        assert (await http.command("tool.call.ack", call_id=lookup["call_id"], claim_id="a")).status_code == 400
        assert (await http.call("tool.call.ack", call_id=ask["call_id"], claim_id="a"))["claimed"]
        await http.call("tool.call.progress", call_id=ask["call_id"])
        await http.call("tool.execute.result", call_id=lookup["call_id"])
        body = '{"payload": {"call_id": "%s", "result": [89014103211118510720]}}' % ask["call_id"]  # noqa: UP031
        assert (await http.post("/v1/commands/tool.execute.result", content=body, headers=JSON)).status_code == 200
        await until(events, "run.completed")
    assert b"89014103211118510720" in model.requests[-1].raw


async def test_a_run_outlives_its_request_and_a_repeat_joins_it(http, session, model):
    await session.register("lookup")
    model.script(Reply(calls=[Call("lookup")]), "Found")
    async with http.send_streamed(session.id, message="Hi", idempotency_key="k") as events:
        await until(events, "model.step")
    repeat = asyncio.create_task(http.call("session.send", session.id, message="Hi", idempotency_key="k"))
    await session.answer()
    assert ((await repeat)["content"], len(model.requests)) == ("Found", 2)


async def test_events_resume_from_the_last_event_id_with_no_gap(http, client, model):
    session = await client.session(f"{client.session().id}/a b?%2F/events").use(model)
    model.script(Reply(["a", "b", "c"]), "Again")
    await session.send("Hi")
    async with http.follow(session.id) as events:
        first = await until(events, "model.delta")
    async with http.follow(
        session.id, headers={"Last-Event-ID": str(first[-1]["event_seq"])}, params={"since_seq": 1}
    ) as events:
        rest = await until(events, "run.completed")
        await session.send("More")
        rest += await until(events, "run.completed")
    for frame in rest:
        check_event(frame)
    assert [each["id"] for each in first + rest] == [each["id"] for each in await session.log()]
    path = f"/v1/sessions/{client.session().id}/events"
    assert [(await http.get(path, params={"since_seq": each})).status_code for each in ("5", "x", "-1")] == [
        409,
        400,
        400,
    ]


async def test_a_stream_says_that_the_kernel_is_stopping(new_kernel):
    kernel = await new_kernel("--ping-seconds", 0.2)
    async with Http(kernel) as http:
        async with http.stream("GET", "/v1/sessions/s/events") as response:
            assert await anext(response.aiter_raw()) == b": ping\n\n"
        async with http.follow("s") as events:
            assert await kernel.stop() == 0
            [(_, last)] = [each async for each in events]
    assert (last["success"], last["payload"]["retryable"]) == (False, True)


async def test_a_run_has_tools_of_its_own_which_lose_every_clash(session, model):
    await session.register("refund", description="The real one")
    tools = [{"name": name, "description": "The page's"} for name in ("refund", "agent_spawn", "pick_colour")]
    model.check_prefix = False
    model.script(Reply(calls=[Call("pick_colour")]), "Blue it is", "Bye")
    run_id = await session.begin("Hi", tools=tools)
    await session.call("events.subscribe", since_seq=1)
    call = await session.event("tool.call.detached", tool_name="pick_colour", external=True)
    await session.call("tool.execute.result", call_id=call["payload"]["call_id"], result="blue")
    await session.end_of(run_id)
    await session.send("Thanks")
    offered = [
        [(each["function"]["name"], each["function"]["description"]) for each in json.loads(request.raw)["tools"]]
        for request in model.requests
    ]
    with_own = [("pick_colour", "The page's"), ("refund", "The real one")]
    assert offered == [with_own, with_own, with_own[1:]]
