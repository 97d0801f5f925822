"""What may come in, and from where."""

import asyncio
import base64

import httpx
import pytest
from a2a import types as wire
from a2a.utils import errors
from google.protobuf.json_format import ParseDict

from agentkernel_server.testing import Reply
from tests.cli.a2a.agents import answer, asking, begin, send, state
from tests.sdk.replies import MP4

pytestmark = pytest.mark.usefixtures("backend")
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


@pytest.fixture
async def agent(gateway, connect_agent):
    return await connect_agent(gateway)


@pytest.fixture
async def http(gateway):
    async with httpx.AsyncClient(base_url=gateway.url, timeout=60) as http:
        yield http


async def test_text_file_and_data_parts_reach_the_model(agent, model, backend, receiver):
    task = await send(
        agent,
        "看 these",
        ParseDict({"data": {"order": 17, "rate": 0.5}}, wire.Part()),
        wire.Part(raw="\ufeffa,é".encode(), filename="table.csv"),
        wire.Part(url="data:text/plain,two%20words"),
        wire.Part(url=f"{receiver.url}/big.zip", filename="big.zip"),
        wire.Part(raw=PNG, media_type="image/png"),
        wire.Part(url=f"data:application/pdf;base64,{base64.b64encode(b'%PDF-1.4').decode()}", filename="a.pdf"),
    )
    assert model.requests[0].turns[0].text.split("\n\n") == [
        "看 these",
        '{"order": 17, "rate": 0.5}',
        "table.csv holds:\na,é",
        "A file holds:\ntwo words",
        f"big.zip is at {receiver.url}/big.zip",
    ]
    stored = (await backend.session(task.context_id).messages())["messages"][0]["content"]
    assert [base64.b64decode(block["source"]["data"]) for block in stored[1:]] == [PNG, b"%PDF-1.4"]
    assert receiver.posts.empty()


async def test_a_video_reaches_a_model_that_takes_video_and_typescript_stays_text(agent, model, backend):
    video = wire.Part(raw=MP4, filename="clip.mp4")
    first = await send(agent, wire.Part(raw=b"let a", media_type="video/mp2t", filename="a.ts"))
    assert model.requests[0].turns[0].text == "a.ts holds:\nlet a"
    with pytest.raises(errors.A2AError, match="supports_video"):
        await send(agent, video, context_id=first.context_id)
    await backend.session(first.context_id).provider_update(supports_video=True)
    await send(agent, video, context_id=first.context_id)
    assert list(model.requests[-1].turns[-1].media) == ["video/mp4"]


async def test_a_file_uri_is_never_read_and_unusable_input_starts_nothing(agent, backend, model, tmp_path):
    (private := tmp_path / "private.txt").write_text("Private")
    for part, refusal, words in [
        (wire.Part(url=private.as_uri()), errors.ContentTypeNotSupportedError, "send the file's bytes"),
        (wire.Part(url=str(private)), errors.ContentTypeNotSupportedError, "send the file's bytes"),
        (wire.Part(raw=b"\xff\xfe\x00", filename="a.zip"), errors.ContentTypeNotSupportedError, "application/zip"),
        (wire.Part(raw=b"words", media_type="image/png"), errors.InvalidParamsError, "not a PNG"),
        (wire.Part(url="data:image/png;base64,a"), errors.InvalidParamsError, "not base64"),
        (wire.Part(), errors.InvalidParamsError, "part is empty"),
        (" ", errors.InvalidParamsError, "message is empty"),
    ]:
        with pytest.raises(refusal, match=words):
            await send(agent, part)
    with pytest.raises(errors.InvalidParamsError, match="control character"):
        await send(agent, "Hello", context_id="two\nlines")
    await (theirs := backend.session()).system_prompt_set(system_prompt="The backend's own.")
    before = await theirs.info()
    with pytest.raises(errors.InvalidParamsError, match="A2A did not make"):
        await send(agent, "Hello", context_id=theirs.id)
    assert await theirs.info() == before
    with pytest.raises(errors.InvalidParamsError, match="not a count"):
        await send(agent, "Hello", metadata={"agentkernel.hops": -1})
    assert model.requests == []


async def test_a_refused_reply_leaves_the_question_open_and_of_two_at_once_one_is_told_that_it_lost(agent, model):
    model.script(asking("Which?"), "Thanks.")
    task = await send(agent, "Choose")
    with pytest.raises(errors.InvalidParamsError, match="not a PNG"):
        await send(agent, "This", wire.Part(raw=b"words", media_type="image/png"), task_id=task.id)
    with pytest.raises(errors.InvalidParamsError, match="another context"):
        await send(agent, "This", task_id=task.id, context_id="elsewhere")
    both = await asyncio.gather(*(send(agent, each, task_id=task.id) for each in "AB"), return_exceptions=True)
    assert sorted(isinstance(each, errors.A2AError) for each in both) == [False, True]
    history = (await agent.get_task(wire.GetTaskRequest(id=task.id))).history
    assert [each.parts[0].text for each in history] == ["Choose", "Which?", model.requests[1].turns[-1].text]


async def test_copies_of_one_message_that_come_at_once_make_one_task(agent, model):
    model.script(Reply("Once."))
    tasks = await asyncio.gather(*(send(agent, "Hello", message_id="at once") for _ in range(5)))
    assert {(each.id, state(each), answer(each)) for each in tasks} == {(tasks[0].id, "completed", "Once.")}
    assert len(model.requests) == 1


async def test_with_no_config_the_card_names_every_version_at_both_addresses(http, gateway):
    card = (await http.get("/.well-known/agent-card.json")).json()
    assert [
        (each["url"], each["protocolBinding"], each["protocolVersion"]) for each in card["supportedInterfaces"]
    ] == [
        (gateway.url, "JSONRPC", "1.0"),
        (gateway.url.removesuffix("/"), "HTTP+JSON", "1.0"),
        (gateway.url, "JSONRPC", "0.3.0"),
    ]
    assert (card["url"], card["name"], "securitySchemes" in card) == (gateway.url, "AgentKernel", False)
    assert (await http.get("/.well-known/agent.json")).json() == card


async def test_with_no_config_no_push_url_is_allowed(agent, model, receiver):
    with pytest.raises(errors.PushNotificationNotSupportedError, match="allow_push"):
        await begin(agent, "Hello", push={"url": receiver.url})
    assert model.requests == []


async def test_a_malformed_request_is_told_why(http):
    headers = {"A2A-Version": "1.0"}
    assert (await http.post("/", content=b"{", headers=headers)).json()["error"]["code"] == -32700
    empty = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {}}}
    assert (await http.post("/", json=empty, headers=headers)).json()["error"]["code"] == -32602
    assert (await http.post("/message:send", content=b"[", headers=headers)).status_code == 400


@pytest.mark.parametrize("token", [{}, {"Authorization": "Bearer made-up"}])
async def test_a_kernel_with_no_tokens_is_not_opened_to_web_pages(http, token):
    headers = {"A2A-Version": "1.0"} | token
    for foreign in ({"Origin": "https://site.invalid"}, {"Origin": "null"}, {"Host": "site.invalid"}):
        assert (await http.get("/tasks", headers=headers | foreign)).status_code == 403
