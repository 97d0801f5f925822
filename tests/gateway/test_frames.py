import asyncio
import json
import urllib.request

import pytest

from agentkernel_protocol.commands import COMMANDS
from agentkernel_server import __version__
from agentkernel_server.testing import Gate, Reply


async def test_hello_names_the_commands_and_the_limits(client):
    assert client.hello["commands"] == list(COMMANDS)
    assert (client.hello["protocol_version"], client.hello["tenant"], client.hello["role"]) == (1, "default", "admin")
    assert client.hello["limits"]["max_frame_bytes"] == 32 * 2**20


async def test_health_answers_on_the_same_port(kernel):
    with await asyncio.to_thread(urllib.request.urlopen, f"{kernel.http_url}/health") as response:
        assert json.load(response) == {"ok": True, "service": "agentkernel", "version": __version__}


@pytest.mark.parametrize("frame", ["", "{", "not json", "[1]", '"text"', "null", b"\xff\xfe", '{"command":NaN}'])
async def test_a_frame_that_is_not_a_json_object_fails_and_the_connection_goes_on(client, frame):
    await client.raw(frame)
    assert (await client.response("parse_error"))["payload"]["code"] == "parse_error"
    assert (await client.call("session.get", "nobody"))["message_count"] == 0


async def test_a_number_that_is_too_large_for_a_double_is_refused_under_its_request_id(client):
    failure = await client.refused("session.update", "s", metadata={"v": 2**2048})
    assert (failure["code"], "send it as a string" in failure["error"]) == ("limit_exceeded", True)


@pytest.mark.parametrize(
    ("frame", "code", "words"),
    [
        ({}, "invalid_request", "names no command"),
        ({"command": "session.sned"}, "unknown_command", "did you mean session.send?"),
        ({"command": "session.send", "payload": {"message": "x"}}, "invalid_request", "needs a session_id"),
        ({"command": "session.get", "session_id": "a\nb"}, "invalid_request", "no control character"),
        ({"command": "session.get", "session_id": "x" * 257}, "invalid_request", "up to 256"),
        ({"command": "session.get", "session_id": True}, "invalid_request", "session_id must be"),
        ({"command": "session.get", "session_id": "s", "payload": "x"}, "invalid_request", "payload must be"),
        ({"command": "tool.register", "session_id": "s"}, "invalid_request", "needs payload.tool_name"),
        (
            {"command": "session.send", "session_id": "s", "payload": {"message": 7}},
            "invalid_request",
            "payload.message",
        ),
        ({"command": "session.send", "session_id": "s", "payload": {"message": " "}}, "invalid_request", "is empty"),
        (
            {"command": "session.messages", "session_id": "s", "payload": {"page": 2**63}},
            "invalid_request",
            "payload.page",
        ),
        ({"command": "tool.execute.result", "payload": {"call_id": "no"}}, "not_found", "no call 'no'"),
        ({"command": "run.get", "payload": {"run_id": "no"}}, "not_found", "no run 'no'"),
        ({"command": "run.cancel"}, "invalid_request", "or payload.run_id"),
    ],
)
async def test_a_bad_command_gets_a_code_and_a_sentence_and_creates_nothing(client, frame, code, words):
    await client.raw(frame | {"request_id": "bad"})
    failure = (await client.response("bad"))["payload"]
    assert (failure["code"], failure["retryable"]) == (code, False)
    assert words in failure["error"]
    assert (await client.call("session.info", "s"))["session"] is None


async def test_ids_may_be_integers_and_null_is_absent_in_a_binary_frame(client):
    frame = {"type": "command", "command": "session.messages", "request_id": 0, "session_id": 4711}
    await client.raw(json.dumps(frame | {"payload": {"limit": None, "order": None}}).encode())
    payload = (await client.response(0))["payload"]
    assert (payload["session_id"], payload["limit"], payload["order"], "warnings" in payload) == (
        "4711",
        50,
        "asc",
        False,
    )


async def test_unknown_fields_are_ignored_and_named(session, model):
    await session.register("t")
    model.script("Hello")
    result = await session.send("Hi", mesage="typo", tool_choice={"name": "t", "type": "function"})
    assert result["status"] == "completed"
    assert result["warnings"] == [
        "session.send has no field 'mesage', so it was ignored.",
        "session.send has no field 'tool_choice.type', so it was ignored.",
    ]


async def test_odd_text_survives_and_a_lone_surrogate_is_replaced(kernel, session, model):
    odd = 'nul \0 line \u2028 percent %d %b quote " 😀 中文 \\ud800'
    model.script(Reply(text=[odd, "!"]))
    result = await session.send(f"{odd} \ud83d")
    assert model.requests[0].turns[0].text == f"{odd} \ufffd"
    assert result["content"] == f"{odd}!"
    assert [line["content"][0]["text"] for line in kernel.lines(session.id, "messages.jsonl")] == [
        f"{odd} \ufffd",
        f"{odd}!",
    ]


async def test_commands_take_effect_in_the_order_sent_without_waiting_for_answers(client, model):
    first, second = client.session(), client.session()
    await first.start("provider.update", base_url=model.url, model="scripted")
    for number in range(20):
        await first.start("session.message.insert", role="user", content=str(number))
    await client.start("session.fork", source_session_id=first.id, new_session_id=second.id)
    await second.start("tool.register", tool_name="late")
    await second.send("go")
    assert model.requests[0].tools == ["late"]
    assert [text for _, text in await second.transcript()][:21] == [*map(str, range(20)), "go"]


async def test_a_command_that_waits_holds_up_no_later_one(session, model):
    gate = Gate()
    model.script(Reply(text=[gate, "done"]))
    sent = await session.start("session.send", message="Hi")
    run_id = (await session.event("run.started"))["run_id"]
    waiting = await session.start("run.get", run_id=run_id, wait=True)
    assert session.id in (await session.client.call("runtime.sessions"))["sessions"]
    assert (await session.call("session.get"))["message_count"] == 1
    gate.open()
    assert (await session.client.result(waiting))["content"] == (await session.client.result(sent))["content"] == "done"


@pytest.mark.parametrize(
    "command",
    [name for name, row in COMMANDS.items() if row.role == "observer" and row.scope in ("session", "optional")],
)
async def test_reading_an_unknown_session_creates_nothing(kernel, client, command):
    session = client.session()
    if command == "tool.get":
        assert (await session.refused(command, tool_name="t"))["code"] == "not_found"
    else:
        await session.call(command)
    assert (await session.call("session.info"))["session"] is None
    assert not kernel.folder(session.id).exists()


async def test_a_listing_is_cut_short_to_fit_a_frame(new_kernel, connect):
    client = await connect(await new_kernel("--max-frame-bytes", 20_000), max_size=20_000)
    session = client.session()
    ids = [
        await session.insert("user", letter * size)
        for letter, size in zip("abcd", (15_000, 3000, 3000, 3000), strict=True)
    ]
    read = []
    while len(read) < 4:
        page = await session.call("session.messages", after_message_id=read[-1] if read else None)
        read += [message["message_id"] for message in page["messages"]]
        assert page["has_more"] == (len(read) < 4)
    assert read == ids
    for command in ("events.pull", "context.preview", "session.state"):
        assert (await session.call(command))["has_more"]
