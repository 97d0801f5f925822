"""Retries, fallbacks and limits."""

import asyncio
import socket

import pytest

from agentkernel_server.testing import Failure, FakeModel, Gate, Raw, Reply
from tests.harness import APIS
from tests.providers import streams
from tests.providers.sessions import configured_kernel, retries

QUOTA = Failure(429, body={"error": {"code": "insufficient_quota"}})
TOO_LONG = Failure(400, "prompt is too long")


@pytest.fixture
def dead_url():
    """Bound, so that nothing else can take the port, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("api", APIS)
async def test_a_cut_stream_and_a_server_error_are_announced_and_tried_again(session, model, api):
    await session.use(model, api)
    model.script(Reply("Half an", cut=True), Failure(503, headers={"retry-after": "0.02"}), "Whole answer")
    assert (await session.send("Hello"))["content"] == "Whole answer"
    assert [(retry["attempt"], retry["max_retries"]) for retry in retries(session)] == [(1, 3), (2, 3)]
    assert retries(session)[1]["delay_ms"] == 20
    assert await session.transcript() == [("user", "Hello"), ("assistant", "Whole answer")]


@pytest.mark.parametrize(
    ("reply", "code", "requests", "words"),
    [
        (Failure(500, "Out of cheese"), "provider_error", 4, "HTTP 500: Out of cheese"),
        (Failure(429, headers={"retry-after": "3600"}), "provider_error", 1, "limiting the rate"),
        (Failure(401), "provider_auth", 1, "check api_key"),
        (QUOTA, "provider_quota", 1, "credit or quota"),
        (TOO_LONG, "context_overflow", 1, "trim or compact"),
        (Failure(400, "x does not support tools"), "provider_error", 1, "text_match"),
        (Raw(streams.chat()), "provider_error", 4, "empty reply"),
        (Raw("<html>Sign in</html>"), "provider_error", 4, "not that of a model API"),
    ],
)
async def test_a_failure_is_tried_again_only_if_that_can_help(session, model, reply, code, requests, words):
    model.respond_with(lambda request: reply)
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], len(model.requests), words in failure["error"]) == (code, requests, True)
    model.script("Better now.")
    assert (await session.call("session.retry"))["content"] == "Better now."


async def test_an_unreachable_provider_gets_a_clear_error(session, dead_url):
    await session.call("provider.update", base_url=dead_url)
    assert (await session.refused("session.send", message="Hello"))["error"] == (
        f"The provider at {dead_url} cannot be reached (Connection refused);"
        " check that the server is running and that base_url is right."
    )


async def test_a_run_can_be_cancelled_while_it_waits_to_try_again(session, model):
    model.script(Failure(503, headers={"retry-after": "100"}))
    run_id = await session.begin("Hello")
    await session.event("run.retrying", delay_ms=100_000)
    await session.call("run.cancel")
    assert ((await session.end_of(run_id))["status"], len(model.requests)) == ("cancelled", 1)


@pytest.mark.parametrize("api", APIS)
async def test_a_cancel_closes_the_providers_stream(session, model, api):
    await session.use(model, api)
    model.script(Reply(["Hel", Gate()]))
    await session.begin("Hello")
    await session.event("model.delta")
    await session.call("run.cancel")
    await model.requests[0].disconnected()


async def test_a_reply_is_over_at_its_end_marker_though_the_server_holds_on(session, model):
    model.script(Raw([streams.chat("Hi"), Gate()]))
    assert (await session.send("Hello"))["content"] == "Hi"


async def test_a_field_that_the_server_refuses_is_left_out_from_then_on(session, model):
    await session.use(model, model=session.id)
    model.script(Failure(422, body={"message": {"detail": [{"loc": ["body", "stream_options"]}]}}))
    await session.send("One")
    await session.send("Two")
    assert ["stream_options" in request.body for request in model.requests] == [True, False, False]


async def test_a_request_on_a_connection_that_the_server_has_dropped_is_sent_again_unannounced(session):
    body, dropped, writers = streams.chat("Hi").encode(), [], []

    async def answer_once(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
        writers.append(writer)
        dropped.append(await reader.read(4))
        writer.close()

    async with await asyncio.start_server(answer_once, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await session.call("provider.update", base_url=url, context_window_tokens=9000)
        for message in ("One", "Two"):
            assert (await session.send(message))["content"] == "Hi"
        assert (dropped, retries(session)) == ([b"POST"], [])
        for writer in writers:
            writer.close()
            await writer.wait_closed()


async def test_keep_alives_do_not_hide_a_stall_and_a_slow_reply_is_not_one(new_kernel, connect, model):
    session = (await connect(await new_kernel("--provider-stall-seconds", 1, model=model))).session()
    model.script(Raw([": waiting\n\n"] * 20_000), Reply(["a"] * 30, delay=0.05))
    assert (await session.send("Hello"))["content"] == "a" * 30
    assert ["no progress for 1 s" in retry["error"] for retry in retries(session)] == [True]
    await model.requests[0].disconnected()


async def test_fallbacks_follow_the_retries_and_inherit_nothing(new_kernel, connect, model, tmp_path, dead_url):
    async with FakeModel() as spare:
        config = f"""
            [profiles.dead]
            base_url = "{dead_url}"
            model = "dead"
            [profiles.spare]
            protocol = "claude"
            base_url = "{spare.url}"
            model = "spare"
        """
        kernel = await configured_kernel(new_kernel, tmp_path, config, "--provider-max-retries", 1)
        session = (
            await (await connect(kernel)).session().use(model, fallbacks=["dead", "spare"], extra_body={"seed": 1})
        )
        model.script(Failure(500), Failure(500), QUOTA, TOO_LONG)
        spare.script("From the spare", "And again")

        assert (await session.send("One"))["content"] == "From the spare"
        assert [(retry["attempt"], retry["model"]) for retry in retries(session)] == list(
            enumerate(["scripted", "dead", "dead", "spare"], 1)
        )
        assert (await session.send("Two"))["content"] == "And again"
        assert (await session.refused("session.send", message="Three"))["code"] == "context_overflow"

    assert [event["payload"]["model"] for event in session.events("model.step")] == ["spare", "spare"]
    assert len(spare.requests) == 2
    assert "seed" not in spare.requests[0].body
    assert "test-key" not in str(dict(spare.requests[0].headers))


async def test_a_profiles_limits_hold_runs_back_in_order_of_priority(new_kernel, connect, model, tmp_path):
    config = f"""
        profile = "narrow"
        [profiles.narrow]
        base_url = "{model.url}"
        model = "scripted"
        context_window_tokens = 9000
        max_concurrency = 1
        requests_per_minute = 4
    """
    client = await connect(await configured_kernel(new_kernel, tmp_path, config))
    gate = Gate()
    model.script(Reply(["Hel", gate, "lo"]))
    await client.session().begin("first")
    await gate.reached()
    runs = {}
    for name, priority in (("last", -1), ("low", 0), ("high", 9), ("middle", 5)):
        runs[name] = await client.session(name).begin(name, priority=priority)
    await client.session("middle").call("session.get")
    gate.open()

    await client.session("low").end_of(runs["low"])
    await client.session("last").call("run.cancel")
    assert (await client.session("last").end_of(runs["last"]))["status"] == "cancelled"
    assert [request.text for request in model.requests] == ["first", "high", "middle", "low"]


async def test_one_429_holds_up_the_providers_other_calls_but_not_another_providers(session, client, model):
    await session.use(model, api_key=session.id)
    model.script(Failure(429, headers={"retry-after": "100"}))
    await session.begin("throttled")
    await session.event("run.retrying")
    held = await client.session().use(model, api_key=session.id)
    run_id = await held.begin("held")
    await (await client.session().use(model, api_key="another-account")).send("free")

    await held.call("run.cancel")
    assert (await held.end_of(run_id))["status"] == "cancelled"
    assert [request.text for request in model.requests] == ["throttled", "free"]
