import asyncio
import base64
import dataclasses
import json

import pytest

from agentkernel_client import KernelError, Result, blocking
from agentkernel_server.testing import Call, Failure, Reply
from tests.sdk.replies import MP4, REASON, citing, refusing, warn_of_temperature


@pytest.fixture(autouse=True)
async def chat_completions(session):
    await session.call("provider.update", protocol="openai")


async def test_a_plain_result_equals_one_made_from_the_first_eight_fields(chat, model):
    model.script("Hello.")
    result = await chat.send("Hi")
    assert result == Result(chat.id, result.run_id, "completed", "Hello.", None, result.usage, "end_turn", 0)
    as_json = json.loads(json.dumps(dataclasses.asdict(result)))
    assert (as_json["citations"], as_json["refusal"], as_json["warnings"]) == ([], None, [])


@pytest.mark.parametrize("reply", [citing("🌍 Oslo", ("Oslo", "https://example.com/")), refusing()])
async def test_a_result_is_the_same_from_send_from_run_get_and_from_events(chat, session, model, caplog, reply):
    await warn_of_temperature(session, model)
    model.script(reply)
    sent = await chat.send("Hi")
    followed = chat.follow(sent.run_id)
    assert [event.type async for event in followed].count("run.warning") == 1
    fetched = await chat.follow(sent.run_id).result()
    await chat.delete(permanent=True)
    assert sent == fetched == await followed.result()
    cited = [{"url": "https://example.com/", "title": "Oslo", "start": 0, "end": 6}]
    assert (sent.citations, sent.refusal) == (([], REASON) if sent.stop_reason == "refusal" else (cited, None))
    assert [(record.getMessage(), record.run_id) for record in caplog.records] == [(*sent.warnings, sent.run_id)]


async def test_a_stream_logs_a_warning_although_nobody_asks_for_its_result(chat, session, model, caplog):
    await warn_of_temperature(session, model)
    [event] = [event async for event in chat.stream("Hi") if event.type == "run.warning"]
    assert caplog.messages == [event.payload["message"]]


async def test_a_send_that_fails_logs_its_warnings(chat, session, model, caplog):
    await warn_of_temperature(session, model)
    model.script(Reply(calls=[Call("absent", {})]), Failure(401))
    with pytest.raises(KernelError) as raised:
        await chat.send("Hi")
    assert caplog.messages == raised.value.payload["warnings"] != []


async def test_videos_are_sent_as_bytes_or_text(kernel, chat, model):
    encoded = base64.b64encode(MP4).decode()
    await chat.provider_update(supports_video=True)

    def send():
        with blocking.connect(kernel.url, token="") as client:
            client.session(chat.id).send("Look", videos=[MP4, f"data:video/mp4;base64,{encoded}"])

    await asyncio.to_thread(send)
    assert model.requests[0].raw.count(f"data:video/mp4;base64,{encoded}".encode()) == 2
    with pytest.raises(TypeError, match="videos is a list"):
        chat.stream("Look", videos=MP4)
