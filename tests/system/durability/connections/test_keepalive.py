"""Pings find dead clients, and only those, also while the kernel is not reading a client's commands."""

import asyncio
import signal
from functools import partial

import pytest

from agentkernel_server.gateway.connection import InFlight
from agentkernel_server.gateway.websocket import socket as kernel_socket
from tests.harness import Session, eventually
from tests.harness.forks import FORKS
from tests.system.durability.checks import calls_then_answers, with_flags
from tests.system.durability.connections.test_slow_clients import MIB, stop_reading

pytestmark = pytest.mark.edits_history

PING_SECONDS = 0.4


def hold_up_session_list(is_free, read_ahead_bytes):
    """Runs in the kernel. `session.list` waits, as for a slow database, and so do all commands behind it."""
    wait = InFlight.drain

    async def held_up(self):
        await eventually(lambda: is_free.value)
        await wait(self)

    InFlight.drain = held_up
    kernel_socket.MAX_READ_AHEAD_BYTES = read_ahead_bytes


@pytest.fixture
def busy_kernel(new_kernel):
    async def start(*, read_ahead_bytes, ping_seconds=PING_SECONDS):
        is_free = FORKS.RawValue("i", 1)
        fault = partial(hold_up_session_list, is_free, read_ahead_bytes)
        return await new_kernel("--ping-seconds", ping_seconds, fault=fault), is_free

    return start


async def pipeline(client, is_free, count):
    is_free.value = 0
    await client.start("session.list")
    return [await client.start("session.get", "s") for _ in range(count)]


async def test_a_client_is_not_closed_for_pongs_that_the_kernel_has_not_read(busy_kernel, connect):
    kernel, is_free = await busy_kernel(read_ahead_bytes=0)
    client = await connect(kernel)
    asked = await pipeline(client, is_free, 200)
    await asyncio.sleep(4 * PING_SECONDS)
    is_free.value = 1
    assert (await client.result(asked[-1]))["message_count"] == 0


async def test_a_clients_ping_is_answered_behind_thousands_of_waiting_commands(busy_kernel, connect):
    kernel, is_free = await busy_kernel(read_ahead_bytes=8 * MIB, ping_seconds=600)
    client = await connect(kernel)
    await pipeline(client, is_free, 3000)
    await asyncio.wait_for(await client.socket.ping(), 10)
    assert client.frames == []


async def test_a_client_is_sent_heartbeats_while_the_kernel_is_not_reading_its_pings(busy_kernel, connect):
    kernel, is_free = await busy_kernel(read_ahead_bytes=0, ping_seconds=600)
    client, pongs = await connect(kernel), []
    client.socket.acknowledge_pings = pongs.append
    await pipeline(client, is_free, 20)
    await eventually(lambda: len(pongs) > 1, 10)


async def executors(session, model, connect, kernel):
    """Gives `session` a call. Returns a second executor, which gets the call once the first is found dead."""
    calls_then_answers(model, "t")
    await session.register("t", idempotent=True)
    await session.begin("Go")
    await session.next_call()
    healthy = Session(await connect(kernel), session.id)
    await healthy.register("t", idempotent=True)
    return healthy


async def test_a_client_that_died_while_the_kernel_was_not_reading_is_found(busy_kernel, connect, model):
    kernel, is_free = await busy_kernel(read_ahead_bytes=0)
    dead = Session(await connect(kernel), "s")
    healthy = await executors(dead, model, connect, kernel)
    await pipeline(dead.client, is_free, 20)
    stop_reading(dead)
    await asyncio.sleep(2 * PING_SECONDS)
    is_free.value = 1
    assert (await healthy.next_call())["attempt"] == 2


@with_flags("--ping-seconds", PING_SECONDS)
async def test_a_dead_client_whose_unread_responses_stop_the_kernel_reading_is_found(kernel, session, connect, model):
    await session.client.session("big").insert("user", "x" * (MIB // 2))
    healthy = await executors(session, model, connect, kernel)
    stop_reading(session)
    for _ in range(60):
        await session.client.start("session.messages", "big")
    assert (await healthy.next_call())["attempt"] == 2


@with_flags("--ping-seconds", 1)
async def test_a_client_that_reads_its_responses_slowly_is_not_closed(session):
    await session.insert("user", "x" * (MIB // 4))
    transport, resume_reading = session.client.socket.transport, stop_reading(session)
    asked = [await session.start("session.messages") for _ in range(40)]
    transport.max_size = MIB // 16
    for _ in range(30):
        resume_reading()
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        transport.pause_reading()
        await asyncio.sleep(0.1)
    assert len(session.client.frames) < len(asked)
    transport.max_size = MIB
    resume_reading()
    assert (await session.client.result(asked[-1]))["total"] == 1


@pytest.mark.single_node
@with_flags("--ping-seconds", PING_SECONDS)
async def test_a_client_is_not_closed_for_a_pong_that_came_while_the_kernel_was_frozen(kernel, session):
    socket, frozen = session.client.socket, asyncio.Event()
    data_received = socket.data_received

    def freeze_the_kernel_before_answering(data):
        del socket.data_received
        kernel.process.send_signal(signal.SIGSTOP)
        frozen.set()
        socket.loop.call_later(0.05, data_received, data)

    socket.data_received = freeze_the_kernel_before_answering
    await frozen.wait()
    await asyncio.sleep(2 * PING_SECONDS)
    kernel.process.send_signal(signal.SIGCONT)
    await asyncio.sleep(PING_SECONDS)
    await session.call("session.get")
