"""The connection that links use: each command gets its own reply or a `RedisError`, and is never sent twice."""

import asyncio
import os

import pytest
import redis.exceptions as errors

from agentkernel_server.cluster.redis_direct import DirectConnection
from agentkernel_server.cluster.redis_pool import opened_redis, reconnect
from tests.harness import eventually
from tests.harness.services import Redis


@pytest.fixture
def server():
    with Redis() as server:
        yield server


@pytest.fixture
async def client(server):
    async with opened_redis(server.url) as client:
        yield client


async def start_blocked_pop(connection, server):
    pop = asyncio.create_task(connection.execute(("BLPOP", "list", 0)))
    await eventually(lambda: server.command("INFO", "clients")["blocked_clients"])
    return pop


async def test_replies_keep_their_order_and_bytes_however_they_are_split(client):
    large = os.urandom(8 << 20)
    replies = await DirectConnection(client).execute(
        ("RPUSH", "list", large, b"", b"\r\n\0"), ("LPOP", "list", 3), ("LPOP", "list"), ("LLEN", "list")
    )
    assert replies == [3, [large, b"", b"\r\n\0"], None, 0]


async def test_the_urls_password_and_database_are_used(server):
    server.command("CONFIG", "SET", "requirepass", "secret")
    async with opened_redis(server.url.replace("//", "//:secret@") + "/3") as client:
        await DirectConnection(client).execute(("SET", "key", "value"))
        assert list(await client.info("keyspace")) == ["db3"]


async def test_an_error_is_raised_and_later_commands_get_their_own_replies(client):
    connection = DirectConnection(client)
    with pytest.raises(errors.ResponseError, match="WRONGTYPE"):
        await connection.execute(("SET", "key", 1), ("RPUSH", "key", 1), ("ECHO", "old"))
    assert await connection.execute(("ECHO", "new")) == [b"new"]


async def test_a_cancelled_command_does_not_delay_or_answer_the_next(client, server):
    connection = DirectConnection(client)
    pop = await start_blocked_pop(connection, server)
    pop.cancel()
    await asyncio.wait([pop])
    assert await connection.execute(("ECHO", "new")) == [b"new"]


async def test_a_crash_fails_the_waiting_command_and_the_next_one_reconnects(client, server):
    connection = DirectConnection(client)
    pop = await start_blocked_pop(connection, server)
    await asyncio.to_thread(server.crash)
    with pytest.raises(errors.ConnectionError):
        await pop
    await asyncio.to_thread(server.start)
    assert await connection.execute(("ECHO", "new")) == [b"new"]


async def test_a_command_without_a_reply_times_out_also_after_earlier_commands(client):
    connection = DirectConnection(client)
    await connection.execute(("PING",))
    await connection.execute(("BLPOP", "list", 0.1))
    with pytest.raises(errors.TimeoutError):
        await connection.execute(("BLPOP", "list", 0))


async def test_notifications_are_not_taken_for_replies(client):
    connection = DirectConnection(client)
    await connection.execute(("CLIENT", "TRACKING", "ON"), ("GET", "key"))
    await client.set("key", "changed")
    assert await connection.execute(("ECHO", "new")) == [b"new"]


async def test_one_connection_is_kept_until_a_reconnect_which_lets_the_waiting_command_finish(client, server):
    connection = DirectConnection(client)
    first = await connection.execute(("CLIENT", "ID"))
    assert await connection.execute(("CLIENT", "ID")) == first
    pop = await start_blocked_pop(connection, server)
    reconnect(client)
    server.command("RPUSH", "list", "item")
    assert await pop == [[b"list", b"item"]]
    assert await connection.execute(("CLIENT", "ID")) != first
