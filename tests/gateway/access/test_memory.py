"""Large frames wait for memory or are refused, and small ones go on. Each node has its own budgets."""

import asyncio
import json
import sys

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness.http import Http, until

MIB = 1 << 20
LARGE = "Straße 📦 " * 40_000
UPLOADS_OF_32_MIB = ("--memory-limit-bytes", 12 * 32 * MIB)
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="the kernel measures its memory through /proc")


async def stall(client, witness):
    """Begins a frame of 32 MiB, and sends no more of it."""
    client.socket.transport.write(b"\x81\xff" + (32 * MIB).to_bytes(8) + bytes(4))
    await round_trips(witness)


async def round_trips(client):
    for _ in range(5):
        await client.call("session.message.insert", "small", role="user", content="Hello")


def insert(client, session_id):
    return asyncio.create_task(client.call("session.message.insert", session_id, role="user", content=LARGE))


async def texts(client, session_id):
    return [each["text"] for each in (await client.call("session.messages", session_id))["messages"]]


async def test_a_stalled_upload_delays_only_the_large_uploads_of_its_own_tenant(new_kernel, join):
    kernel = await new_kernel(*UPLOADS_OF_32_MIB, "--ping-seconds", 600)
    stalled, small, large, other = [await join(kernel, tenant) for tenant in "aaab"]
    await stall(stalled, small)
    waiting = insert(large, "s")
    await insert(other, "s")
    await round_trips(small)
    assert await texts(small, "s") == []
    await stalled.drop()
    await waiting
    assert await texts(small, "s") == [LARGE]


@pytest.mark.single_node
async def test_http_bodies_and_fragments_share_the_budget(new_kernel, connect):
    kernel = await new_kernel(*UPLOADS_OF_32_MIB, "--ping-seconds", 600)
    small, in_fragments = await connect(kernel), await connect(kernel)
    _, stalled = await asyncio.open_connection("127.0.0.1", kernel.port)
    head = "POST /v1/commands/system.stats HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    stalled.write(f"{head}Content-Length: {32 * MIB}\r\n\r\n{{".encode())
    await round_trips(small)
    payload = {"role": "user", "content": LARGE}
    frame = json.dumps({"command": "session.message.insert", "request_id": 1, "session_id": "s", "payload": payload})
    async with Http(kernel) as http:
        waiting = asyncio.gather(
            http.call("session.message.insert", "s", **payload),
            in_fragments.socket.send(frame[at : at + 50_000] for at in range(0, len(frame), 50_000)),
            in_fragments.response(1),
        )
        await round_trips(small)
        assert await texts(small, "s") == []
        stalled.close()
        await waiting
    assert await texts(small, "s") == [LARGE, LARGE]


@pytest.mark.single_node
async def test_a_trickling_upload_is_closed_once_another_waits_and_the_waiting_one_is_not(new_kernel, connect):
    kernel = await new_kernel(*UPLOADS_OF_32_MIB, "--ping-seconds", 2)
    slow, large = await connect(kernel), await connect(kernel)

    async def trickle():
        while not slow.socket.transport.is_closing():
            slow.socket.transport.write(b" ")
            await asyncio.sleep(0.05)

    await stall(slow, large)
    await asyncio.gather(trickle(), insert(large, "s"))
    assert await slow.closed() == 1013


async def test_large_frames_that_are_sent_together_keep_their_order_with_small_ones(session):
    contents = [f"{number} {LARGE if number % 3 else ''}" for number in range(9)]
    started = [await session.start("session.message.insert", role="user", content=each) for each in contents]
    await session.client.result(started[-1])
    assert await texts(session.client, session.id) == contents


@pytest.mark.edits_history
@pytest.mark.single_node
async def test_a_call_does_not_time_out_while_its_result_waits_for_memory(new_kernel, connect, model):
    kernel = await new_kernel(*UPLOADS_OF_32_MIB, "--ping-seconds", 600, model=model)
    stalled, earlier, executor, small = [await connect(kernel) for _ in range(4)]
    await stall(stalled, small)
    await stall(earlier, small)  # The tenant is delayed before the call begins, however slow this test is.
    model.script(Reply(calls=[Call("fetch")]), "Done")
    session = executor.session()
    await session.call("tool.register", tool_name="fetch", timeout_ms=50)
    await session.call("session.send", message="Go", wait=False)
    call_id = (await session.event("tool.call.request"))["payload"]["call_id"]
    answer = asyncio.create_task(session.call("tool.execute.result", call_id=call_id, result=LARGE))
    await asyncio.sleep(0.3)
    await stalled.drop()
    await earlier.drop()
    assert (await answer)["accepted"]
    await session.event("run.completed")


@only_linux
async def test_a_result_that_does_not_fit_is_refused_and_its_call_stays_open(new_kernel, connect, model):
    client = await connect(await new_kernel("--memory-limit-bytes", 128 * MIB, model=model))
    model.script(Reply(calls=[Call("fetch")]), "Done")
    session = client.session()
    await session.call("tool.register", tool_name="fetch")
    await session.call("session.send", message="Go", wait=False)
    call_id = (await session.event("tool.call.request"))["payload"]["call_id"]
    failure = await session.refused("tool.execute.result", call_id=call_id, result="x" * 16 * MIB)
    assert (failure["code"], failure["retryable"]) == ("overloaded", True)
    assert "too little memory" in failure["error"]
    assert (await session.call("tool.execute.result", call_id=call_id, result="Less"))["accepted"]
    await session.event("run.completed")


@only_linux
@pytest.mark.edits_history
async def test_sessions_that_wait_for_tools_make_room_and_go_on(new_kernel, connect, model):
    """Together the sessions hold more than the limit allows."""
    client = await connect(await new_kernel("--memory-limit-bytes", 200 * MIB, model=model))
    sessions, calls, result = [client.session() for _ in range(10)], [], "📦".ljust(3 * MIB, "x")
    for session in sessions:
        model.script(Reply(calls=[Call("fetch")]), Reply(calls=[Call("fetch")]))
        await session.call("tool.register", tool_name="fetch", max_result_tokens=200)
        await session.call("session.send", message=session.id, wait=False)
        call_id = (await session.event("tool.call.request"))["payload"]["call_id"]
        await session.call("tool.execute.result", call_id=call_id, result=result)
        calls.append((await session.event("tool.call.request"))["payload"]["call_id"])
    for session, call_id in zip(sessions, calls, strict=True):
        model.script("Done")
        assert (await session.call("tool.execute.result", call_id=call_id, result="Small"))["accepted"]
        await session.event("run.completed")
        assert len(session.events("tool.call.request")) == 2


@pytest.mark.edits_history
async def test_a_large_event_reaches_a_reader_of_server_sent_events_whole(kernel, session, model):
    model.script(Reply(calls=[Call("fetch")]), "Done")
    await session.call("tool.register", tool_name="fetch")
    await session.call("session.send", message="Go", wait=False)
    call_id = (await session.event("tool.call.request"))["payload"]["call_id"]
    await session.call("tool.execute.result", call_id=call_id, result=LARGE)
    async with Http(kernel) as http, http.follow(session.id) as events:
        read = await until(events, "run.completed")
    assert [each["payload"]["result"] for each in read if each["event_type"] == "tool.call.result"] == [LARGE]
