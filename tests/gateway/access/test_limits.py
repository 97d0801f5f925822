"""Each limit refuses with a reason. The kernel is killed if refusing takes much memory or CPU time."""

import asyncio
import base64
import json

import pytest
import websockets

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import capped, handshake
from tests.harness import Kernel, eventually

MIB = 1 << 20
DEFAULTS = {
    "max_frame_bytes": 32 * MIB,
    "max_json_depth": 128,
    "max_tools_per_session": 1024,
    "max_queued_runs": 256,
    "max_active_runs": 5000,
    "max_commands_per_second": 20_000,
    "max_connections": 10_000,
    "max_subscriptions": 50_000,
    "max_unanswered_commands": 50_000,
    "max_outbox_bytes": 16 * MIB,
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """With the default limits."""
    command = capped(mebibytes=768, cpu_seconds=60)
    kernel = Kernel(tmp_path_factory.mktemp("capped"), "--drain-seconds", 0, command=command).launch()
    yield kernel
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
def small_kernel(new_kernel, model):
    async def start(**limits):
        env = {f"AGENTKERNEL_{name.upper()}": str(value) for name, value in limits.items()}
        return await new_kernel(env=env, model=model, command=capped(mebibytes=256, cpu_seconds=20))

    return start


def check(failure, code, words):
    assert (failure["code"], failure["retryable"]) == (code, code == "overloaded"), failure
    assert words in failure["error"]


async def refusal_of(client, payload_text, command="session.update"):
    await client.raw(f'{{"command":"{command}","request_id":"big","session_id":"s","payload":{payload_text}}}')
    response = await client.response("big")
    assert not response["success"]
    return response["payload"]


def test_hello_has_every_limit(client):
    assert {name: client.hello["limits"][name] for name in DEFAULTS} == DEFAULTS


async def test_a_frame_past_the_limit_closes_with_1009_before_it_is_read(client):
    header_of_a_terabyte = b"\x81\xff" + (1 << 40).to_bytes(8) + bytes(4)
    client.socket.transport.write(header_of_a_terabyte)
    assert await client.closed() == 1009


async def test_a_frame_may_be_as_large_as_the_limit_and_no_larger_even_in_fragments(client):
    whole = '{"command":"system.stats","request_id":"full"}'.ljust(32 * MIB)
    await client.raw(whole)
    assert (await client.response("full"))["success"]
    with pytest.raises(websockets.ConnectionClosed):
        await client.socket.send(" " * MIB for _ in range(2000))
    assert await client.closed() == 1009


async def test_a_frame_may_be_as_deep_as_the_limit_and_no_deeper(session):
    def nested(depth):
        return '{"metadata":{"a":' + "[" * (depth - 3) + "]" * (depth - 3) + "}}"

    await session.call("session.update", **json.loads(nested(128)))
    for depth in (129, 2000, 1_000_000):
        check(await refusal_of(session.client, nested(depth)), "limit_exceeded", "max_json_depth")


@pytest.mark.parametrize("item", ["0", '"\\\\"', '{"a":[]}'])
async def test_a_frame_of_millions_of_values_is_refused_before_they_are_built(client, item):
    items = f"{item}," * (31 * MIB // (len(item) + 1))
    check(await refusal_of(client, f'{{"metadata":{{"a":[{items}0]}}}}'), "limit_exceeded", "values")


async def test_commas_and_quotes_in_a_string_are_not_values(client):
    await client.raw({"command": "system.stats", "request_id": "text", "ignored": '\\"[{,' * 1_000_000 + "\ud800"})
    assert (await client.response("text"))["success"]


async def test_a_field_with_too_many_items_is_refused(client):
    failure = await refusal_of(client, json.dumps({"session_ids": [None] * 200_000}), "events.subscribe")
    check(failure, "limit_exceeded", "'session_ids' has more than")


async def test_costly_globs_are_refused(session):
    check(await session.refused("session.update", shared_tools=["*a" * 500]), "limit_exceeded", "globs")


async def test_tool_results_of_20_mb_and_an_image_of_10_mb_reach_the_model_whole(new_kernel, connect, model):
    model.check_prefix = False
    # The JSON library reserves about ten times a document's size, and touches little of it.
    client = await connect(await new_kernel(model=model, command=capped(mebibytes=2048, cpu_seconds=60)))
    rows = [{"id": number, "name": f"row {number}", "note": "n" * 60} for number in range(200_000)]
    text = json.dumps(rows, separators=(",", ":"))
    assert len(text) > 20_000_000
    for result in (text, rows):
        session = client.session()
        await session.register("t")
        await session.call("provider.update", context_window_tokens=100_000_000)
        model.script(Reply(calls=[Call("t")]), "Read")
        sending = await session.start("session.send", message="Go")
        await session.answer(result)
        assert (await client.result(sending))["content"] == "Read"
        is_whole = model.requests.pop().turns[-1].text == text
        assert is_whole

    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40_000)
    await client.session().send("Look", images=[image.decode()])
    is_whole = image in model.requests[-1].raw
    assert is_whole


async def test_1024_tools_work_and_one_more_is_refused(session, model):
    await session.use(model, "claude")  # OpenAI itself takes only 128.
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    for request_id in [await session.start("tool.register", tool_name=f"t{n}", schema=schema) for n in range(1024)]:
        await session.client.result(request_id)
    check(await session.refused("tool.register", tool_name="more"), "limit_exceeded", "max_tools_per_session")
    await session.register("t0", description="Replacing one needs no room.")

    model.script(Reply(calls=[Call("t1023", {"n": 1})]), "Done")
    sending = await session.start("session.send", message="Go")
    await session.answer(tool_name="t1023")
    assert (await session.client.result(sending))["content"] == "Done"
    assert len(model.requests[-1].tools) == 1024


async def test_256_runs_queue_and_one_more_is_refused(session, model):
    model.script(Reply([Gate()]))
    for _ in range(1 + 256):
        await session.begin("Go", if_busy="queue")
    check(await session.refused("session.send", message="Go", if_busy="queue"), "limit_exceeded", "max_queued_runs")


async def test_subscriptions_past_the_limit_are_refused_and_change_nothing(client):
    await client.call("events.subscribe", "first")
    failure = await client.refused("events.subscribe", session_ids=list(range(50_000)), mode="add")
    check(failure, "overloaded", "50000 subscriptions")
    assert (await client.call("events.unsubscribe", clear_all=True))["removed_session_ids"] == ["first"]


async def test_runs_shared_tools_and_unanswered_commands_are_limited_and_others_still_have_room(
    small_kernel, join, model
):
    kernel = await small_kernel(max_active_runs=3, max_unanswered_commands=20, max_tools_per_session=2)
    client, neighbour, gate = await join(kernel, "a"), await join(kernel, "b"), Gate()
    model.respond_with(lambda request: Reply([gate, "Done"]))

    sends = [await client.start("session.send", f"s{n}", message="Go", wait=False) for n in range(10)]
    responses = [await client.response(request_id) for request_id in sends]
    run_ids = [response["payload"]["run_id"] for response in responses if response["success"]]
    assert len(run_ids) == 3
    for response in responses:
        if not response["success"]:
            check(response["payload"], "overloaded", "max_active_runs")
    await neighbour.session().begin("Go")

    for name in ("one", "two"):
        await client.call("tool.register", tool_name=name)
    check(await client.refused("tool.register", tool_name="three"), "limit_exceeded", "max_tools_per_session")
    await neighbour.call("tool.register", tool_name="three")

    waits = [await client.start("run.get", run_id=run_ids[0], wait=True) for _ in range(20)]
    check(await client.refused("system.stats"), "overloaded", "20 unanswered commands")
    await client.call("run.cancel", run_id=run_ids[0])
    assert {(await client.result(request_id))["status"] for request_id in waits} == {"cancelled"}
    await client.session().begin("There is room again")


async def test_a_connection_past_its_rate_is_refused_for_a_while_and_alone(small_kernel, connect):
    kernel = await small_kernel(max_commands_per_second=5)
    client, other = await connect(kernel), await connect(kernel)
    responses = [await client.response(each) for each in [await client.start("system.stats") for _ in range(500)]]
    assert all(response["success"] for response in responses[:5])
    check(next(each["payload"] for each in responses if not each["success"]), "overloaded", "max_commands_per_second")
    await other.call("system.stats")

    async def is_served():
        return (await client.response(await client.start("system.stats")))["success"]

    await eventually(is_served)


async def test_a_connection_past_the_limit_gets_503_until_one_leaves(small_kernel, connect):
    kernel = await small_kernel(max_connections=4)
    clients = await asyncio.gather(*(connect(kernel) for _ in range(12)), return_exceptions=True)
    refusals = [each.response for each in clients if isinstance(each, websockets.InvalidStatus)]
    assert [(each.status_code, b"max_connections" in each.body) for each in refusals] == [(503, True)] * 8
    await next(each for each in clients if not isinstance(each, Exception)).drop()

    async def is_admitted():
        return (await handshake(kernel.url))[0] == 101

    await eventually(is_admitted)


async def test_unread_events_close_with_1013_and_unread_responses_never_do(small_kernel, connect):
    kernel = await small_kernel(max_outbox_bytes=MIB)
    writer, slow = await connect(kernel), await connect(kernel)
    await slow.call("events.subscribe", "s")
    slow.socket.transport.pause_reading()
    for _ in range(40):
        await writer.session("s").insert("user", "x" * (MIB // 2))
    slow.socket.transport.resume_reading()
    assert await slow.closed() == 1013

    again = await connect(kernel)
    await again.call("events.subscribe", cursors={"s": slow.events()[-1]["event_seq"]})
    assert [event["event_seq"] for event in slow.events() + again.events()] == list(range(1, 42))

    # These responses come to more than the kernel's cap.
    async with websockets.connect(kernel.url, proxy=None, max_size=None, max_queue=1) as greedy:
        for _ in range(300):
            await greedy.send('{"command":"session.messages","session_id":"s","payload":{"limit":1}}')
        for _ in range(50):
            await writer.call("session.get", "s")
        sizes = [len(await greedy.recv(decode=False)) for _ in range(1 + 300)]
    assert min(sizes[1:]) > MIB
