"""Clients that read slowly, or not at all."""

import asyncio
import json
import socket

import psutil
import pytest
from websockets.frames import Frame, Opcode

from tests.harness import eventually
from tests.system.durability.checks import (
    as_logged,
    calls_then_answers,
    follow,
    numbers,
    requests_of,
    status,
    with_flags,
)

pytestmark = pytest.mark.edits_history

MIB = 1 << 20
# Well past what the operating system buffers for a socket.
FLOOD = 24
small_outbox = with_flags("--max-outbox-bytes", MIB)


def stop_reading(session):
    transport = session.client.socket.transport
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB // 4)
    transport.pause_reading()
    return transport.resume_reading


async def open_call(session, model):
    calls_then_answers(model, "t")
    await session.register("t")
    await session.begin("Go")
    return await session.next_call()


async def flood(session, call, halves=FLOOD):
    """Events of half a MiB each."""
    for _ in range(halves):
        await session.client.call("tool.call.progress", call_id=call["call_id"], progress="x" * (MIB // 2))


@small_outbox
async def test_a_reader_that_stops_holds_nobody_up_is_closed_with_1013_and_resumes(session, model, join):
    slow = await join()
    await follow(slow, observe=True)
    call = await open_call(session, model)
    resume_reading = stop_reading(slow)
    await flood(session, call)
    assert len(session.events("tool.call.progress")) == FLOOD
    resume_reading()
    assert await slow.client.closed() == 1013
    assert len(slow.events("tool.call.progress")) < FLOOD

    again = await join()
    await follow(again, slow.events()[-1]["event_seq"], observe=True)
    assert as_logged(slow.events() + again.events()) == as_logged(await session.log())


@small_outbox
async def test_a_long_replay_goes_at_the_readers_pace_and_live_events_follow_it(session, model, join):
    call = await open_call(session, model)
    await flood(session, call)
    slow = await join()
    resume_reading = stop_reading(slow)
    subscribing = await slow.start("events.subscribe", cursors={"s": 0}, observe=True)
    await slow.client.start("session.update", "sign", title="The subscription is in place")

    async def is_subscribed():
        return (await session.client.call("session.info", "sign"))["session"]

    await eventually(is_subscribed)
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="ok")
    ending = await session.event("run.completed")
    resume_reading()
    answer = await slow.client.response(subscribing)
    await slow.event("run.completed")
    assert numbers(slow.events()) == list(range(1, ending["event_seq"] + 1))
    following = slow.client.frames[slow.client.frames.index(answer) + 1]
    assert (following["event_type"], following["event_seq"]) == ("tool.call.result", answer["payload"]["replayed"] + 1)


@small_outbox
async def test_live_events_that_wait_behind_a_stalled_replay_count_toward_the_limit(session, model, join):
    call = await open_call(session, model)
    await flood(session, call)
    slow = await join()
    await slow.start("events.subscribe", cursors={"s": 0}, observe=True)
    await slow.event("session.created")
    resume_reading = stop_reading(slow)
    await flood(session, call, 6)
    resume_reading()
    assert await slow.client.closed() == 1013
    assert numbers(slow.events()) == list(range(1, len(slow.events()) + 1))


@small_outbox
@pytest.mark.single_node
async def test_unread_responses_take_bounded_memory_and_never_close_a_connection(kernel, session, join):
    await session.insert("user", "x" * (MIB // 4))
    await session.messages()
    memory = psutil.Process(kernel.process.pid).memory_info
    before = memory().rss
    slow = await join()
    resume_reading = stop_reading(slow)
    asked = [await slow.start("session.messages") for _ in range(200)]
    # These commands queue behind the slow client's commands, so the kernel has time to process those.
    for _ in range(30):
        await session.call("session.get")
    # The 200 responses total 50 MiB, so the limit must be well below that.
    assert memory().rss - before < 25 * MIB
    resume_reading()
    assert (await slow.client.result(asked[-1]))["total"] == 1


@small_outbox
async def test_one_event_larger_than_the_limit_closes_no_reader(session):
    await follow(session)
    await session.insert("user", "x" * (3 * MIB))
    assert len((await session.event("message.added"))["payload"]["content"]) == 3 * MIB
    await session.call("session.get")


@with_flags("--ping-seconds", 1)
async def test_pings_find_a_half_open_executor_and_its_call_goes_to_another(session, model, join):
    calls_then_answers(model, "t")
    await session.register("t", idempotent=True)
    await session.begin("Go")
    call = await session.next_call()
    healthy = await join()
    await healthy.register("t", idempotent=True)
    assert await requests_of(healthy) == []
    stop_reading(session)
    assert await healthy.next_call() == call | {"attempt": 2}
    assert (await status(healthy, call))["state"] == "delivered"


@with_flags("--ping-seconds", 1)
async def test_a_slow_upload_is_not_cut_for_the_pong_that_waits_behind_it(session):
    command = {"command": "session.get", "session_id": "s", "request_id": "slow"}
    data = Frame(Opcode.TEXT, json.dumps(command).encode()).serialize(mask=True)
    resume_reading = stop_reading(session)
    for byte in data:
        session.client.socket.transport.write(bytes([byte]))
        await asyncio.sleep(2.5 / len(data))
    resume_reading()
    assert (await session.client.response("slow"))["success"]
