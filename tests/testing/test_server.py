import asyncio
import io
import json

import aiohttp
import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.testing import Call, Failure, FakeModel, Gate, Raw, Reply, Turn
from tests.testing.wire import PATHS, ask, body, calls, client, image, result, said, tool, user

END = {"openai": '"stop"', "openai_responses": "response.completed", "claude": "end_turn", "ollama": '"done":true'}
OVERFLOW = {"claude": "prompt is too long", "ollama": "exceeds the context length"}


async def read_until(response, wanted):
    received = b""
    while wanted not in received:
        piece = await response.content.readany()
        assert piece, f"The stream ended after {received!r}."
        received += piece
    return received


async def deltas(http):
    lines = (await ask(http, "ollama"))[1].splitlines()
    return [json.loads(line)["message"]["content"] for line in lines[:-1]]


async def test_a_request_reads_the_same_in_every_api(fake, http, api):
    history = [image(api, "see"), *calls(api, "a", "b"), result(api, "a"), result(api, "b", "snow"), user("thanks")]
    await ask(http, api, *history, system="Be brief.", tools=[tool(api)])
    [request] = fake.requests
    assert (request.api, request.path, request.model, request.tools) == (api, PATHS[api], "m", ["weather"])
    assert request.turns == [
        Turn("user", "see", media=["image/png"]),
        Turn("assistant", calls=[Call("weather", {"city": "Oslo"})] * 2),
        Turn("tool", "rain"),
        Turn("tool", "snow"),
        Turn("user", "thanks"),
    ]
    assert (request.system, request.text) == ("Be brief.", "Be brief.\nsee\nrain\nsnow\nthanks")
    assert (json.loads(request.raw), request.headers["CONTENT-type"]) == (request.body, "application/json")


async def test_a_failed_result_is_marked(fake, http, api):
    failed = result(api, "a", "no" if api == "claude" else "Error: no")
    if api == "claude":
        failed["content"][0]["is_error"] = True
    await ask(http, api, user("hi"), *calls(api, "a"), failed)
    assert fake.requests[0].turns[-1].is_error


async def test_the_queue_comes_first_then_the_responder_then_the_demo(fake, http):
    async def responder(request):
        return "chosen" if request.text == "pick" else None

    fake.script("one", Reply("two"))
    fake.respond_with(responder)
    answers = [(await said(http, user(text)))["content"] for text in ("pick", "pick", "pick", "echo")]
    assert answers == ["one", "two", "chosen", "echo"]


@pytest.mark.parametrize(("responder", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: 5, "not int")])
async def test_a_responder_that_fails_is_a_violation(fake, http, responder, cause):
    fake.respond_with(responder)
    assert (await ask(http, "openai"))[0] == 400
    assert cause in fake.violations[0]


def test_misuse_is_an_error_that_says_so():
    with pytest.raises(TypeError, match="not Call"):
        FakeModel().script(Call("weather"))
    with pytest.raises(RuntimeError, match="async with"):
        _ = FakeModel().url
    with pytest.raises(ValueError, match="whole input"):
        Reply(input_tokens=1, cache_read_tokens=2)


async def test_a_string_streams_by_words_and_a_list_as_given(fake, http):
    fake.script(" One  two\nthree ", Reply(["a", "", "\ud83c", "\udf26"]))
    assert await deltas(http) == [" ", "One  ", "two\n", "three "]
    assert await deltas(http) == ["a", "", "\ud83c", "\udf26"]


async def test_a_gate_holds_the_stream_after_what_came_before_and_then_stays_open(fake, http, api):
    gate = Gate()
    fake.respond_with(lambda _: Reply(["before", gate, "after"]))
    async with http.post(PATHS[api], json=body(api)) as response:
        await gate.reached()
        received = await read_until(response, b"before")
        assert (await ask(http, api, model=""))[0] == 400  # A whole round trip, in which more could have come.
        assert b"after" not in received + response.content.read_nowait()
        gate.open()
        assert b"after" in await response.content.read()
    assert END[api] in (await ask(http, api))[1]


async def test_a_gate_also_holds_a_reply_that_is_not_streamed(fake, http):
    gate = Gate()
    fake.script(Reply(["a", gate, "b"]))
    answer = asyncio.create_task(said(http))
    await gate.reached()
    await said(http)
    assert not answer.done()
    gate.open()
    assert (await answer)["content"] == "ab"


async def test_a_client_that_leaves_at_a_gate_is_seen(fake, http, api):
    fake.script(Reply([Gate(), "never"]))
    async with http.post(PATHS[api], json=body(api)) as response:
        assert response.status == 200
        disconnected = asyncio.create_task(fake.requests[0].disconnected())
        await ask(http, api)
        assert not disconnected.done()
    await disconnected


async def test_a_delay_comes_between_deltas(fake, http, api):
    fake.script(Reply("first second", delay=600))
    async with http.post(PATHS[api], json=body(api)) as response:
        assert b"second" not in await read_until(response, b"first")
    await fake.requests[0].disconnected()


@pytest.mark.parametrize("reply", [Reply("whole"), Reply("a b", delay=0.001), Reply("cut", cut=True)])
async def test_waiting_for_a_disconnection_fails_once_the_reply_has_ended(fake, http, reply):
    fake.script(reply)
    async with http.post(PATHS["openai"], json=body("openai")):
        with pytest.raises(AssertionError, match="ended before"):
            await fake.requests[0].disconnected()


async def test_a_cut_drops_the_connection_after_the_content_and_before_the_end(fake, http, api):
    fake.script(Reply("partial", cut=True), Reply("partial", cut=True))
    # A bare socket, since an HTTP client may drop what it has buffered when it sees the cut.
    reader, writer = await asyncio.open_connection(*fake.url.removeprefix("http://").split(":"))
    content = json.dumps(body(api))
    head = f"POST {PATHS[api]} HTTP/1.1\r\nHost: x\r\nanthropic-version: 1\r\nContent-Length: {len(content)}\r\n\r\n"
    writer.write((head + content).encode())
    received = (await reader.read()).decode()
    writer.close()
    assert ("partial" in received, END[api] in received, received.endswith("0\r\n\r\n")) == (True, False, False)
    with pytest.raises(aiohttp.ClientPayloadError):
        await ask(http, api, stream=False)


async def test_raw_pieces_arrive_exactly_and_apart(fake, http):
    gate = Gate()
    fake.script(Raw([gate, b"\xe5\xa4", b"\xa9", "!"], status=201, headers={"Content-Type": "text/x"}))
    async with http.post(PATHS["openai"], json=body("openai")) as response:
        gate.open()
        assert (response.status, response.headers.getall("content-type")) == (201, ["text/x"])
        assert [piece async for piece, _ in response.content.iter_chunks() if piece] == [b"\xe5\xa4", b"\xa9", b"!"]


async def test_a_raw_reply_can_abort(fake, http):
    fake.script(Raw("data: ", abort=True))
    with pytest.raises(aiohttp.ClientPayloadError):
        await ask(http, "openai")


async def test_a_failure_can_carry_any_body(fake, http):
    fake.script(Failure(502, body="<html>"), Failure(400, body=[{"error": 1}]), Failure(529))
    assert await ask(http, "claude") == (502, "<html>")
    assert await ask(http, "claude") == (400, '[{"error":1}]')
    assert json.loads((await ask(http, "claude"))[1])["error"] == {"type": "overloaded_error", "message": "Overloaded"}


async def test_usage_is_estimated_from_text_tools_and_media(fake, http):
    async def usage(*messages, **fields):
        fake.script("x" * 40)
        answer = json.loads((await ask(http, "ollama", *messages, stream=False, **fields))[1])
        return answer["prompt_eval_count"], answer["eval_count"]

    assert await usage(user("x" * 400)) == (100, 10)
    assert await usage(image("ollama", "x" * 400)) == (1100, 10)
    tools = [tool("ollama")]
    assert await usage(user("x" * (400 - len(json.dumps(tools, separators=(",", ":"))))), tools=tools) == (100, 10)


async def test_an_input_beyond_the_window_gets_the_apis_overflow_error(fake, http, api):
    fake.context_window = 100
    fake.script("kept")
    status, answer = await ask(http, api, user("x" * 401))
    assert (status, OVERFLOW.get(api, "context_length_exceeded") in answer) == (400, True)
    assert "kept" in (await ask(http, api, user("x" * 400)))[1]
    assert fake.violations == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 401), ({"authorization": "Bearer no"}, 401), ({"authorization": "Bearer k"}, 200), ({"x-api-key": "k"}, 200)],
)
async def test_only_the_configured_key_is_accepted(headers, status):
    async with FakeModel(api_key="k") as model, client(model.url, **headers) as http, http.get("/v1/models") as listed:
        assert ((await ask(http, "claude"))[0], listed.status) == (status, status)
        assert (len(model.requests), model.violations) == (1, [])


@pytest.mark.parametrize(("base", "status"), [("/v1beta/openai", 200), ("", 404), ("/v1/v1", 404), ("/v1/", 404)])
async def test_any_base_path_is_served_but_a_mangled_one(http, base, status):
    async with http.post(f"{base}/chat/completions", json=body("openai")) as chat, http.get(f"{base}/models") as listed:
        assert (chat.status, listed.status) == (status, status)


async def test_a_body_of_megabytes_is_taken_also_after_100_continue(fake, http):
    fake.script("ok")
    content = io.BytesIO(json.dumps(body("openai", user("x" * 3_000_000))).encode())
    async with http.post(PATHS["openai"], data=content, expect100=True) as response:
        assert response.status == 200


async def test_hundreds_of_streams_wait_at_one_gate(fake):
    gate = Gate()
    fake.respond_with(lambda request: Reply([gate, request.text]))
    async with aiohttp.ClientSession(fake.url, connector=aiohttp.TCPConnector(limit=0)) as http:
        answers = asyncio.gather(*(said(http, user(str(n))) for n in range(200)))
        first, last = await asyncio.gather(fake.wait_for_requests(1), fake.wait_for_requests(200))
        assert [first, last] == [fake.requests[0], fake.requests[199]]
        gate.open()
        assert [answer["content"] for answer in await answers] == [str(n) for n in range(200)]


async def test_stopping_drops_a_held_stream_and_frees_the_port():
    async with aiohttp.ClientSession() as http:
        async with FakeModel() as model:
            model.script(Reply([Gate()]))
            response = await http.post(model.url + PATHS["openai"], json=body("openai"))
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    async with FakeModel(port=response.url.port) as again:
        assert again.url == model.url
        with pytest.raises(SetupError, match="choose another address"):
            await FakeModel(port=response.url.port).__aenter__()
