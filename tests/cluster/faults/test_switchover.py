"""A node recovers by itself when Postgres or Redis turns read-only, or gets another primary."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from agentkernel_server.cluster.rate_limits import SharedRateLimiter
from agentkernel_server.cluster.redis_pool import opened_redis
from agentkernel_server.providers.config.resolved import RateLimits
from tests.gateway.access.guard import get
from tests.harness import eventually
from tests.harness.client import Refused
from tests.harness.services import Postgres, Redis, query


@contextlib.asynccontextmanager
async def endpoint(service):
    """A hosted service's address. When `target` changes, new connections go there and old ones stay where they are."""
    address, writers = SimpleNamespace(target=service, silent=None), []

    async def copy(reader, writer, target):
        writers.append(writer)
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                if target is not address.silent:
                    writer.write(data)

    async def forward(reader, writer):
        target = address.target
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target.port)
        await asyncio.gather(copy(reader, far_writer, target), copy(far_reader, writer, target))

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as server:
        address.url = service.url.replace(str(service.port), str(server.sockets[0].getsockname()[1]))
        try:
            yield address
        finally:
            for writer in writers:
                writer.close()


async def insert_when_possible(session, text):
    async def inserted():
        with contextlib.suppress(Refused):
            return await session.insert("user", text)

    await eventually(inserted, 15)


async def is_ready(node, status=200):
    return await get(node, "/ready") == status


async def test_a_node_that_connected_while_the_database_was_read_only_writes_again(new_cluster, services, on):
    postgres = services[0]
    query(postgres.url, "CREATE DATABASE briefly_read_only")
    url = postgres.url.replace("/postgres?", "/briefly_read_only?")
    [node] = (await new_cluster(database_url=url, size=1).start()).nodes
    session = await on(node)
    await session.insert("user", "Before")

    query(postgres.url, "ALTER DATABASE briefly_read_only SET default_transaction_read_only = on")
    query(postgres.url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'briefly_read_only'")
    for each in (session, session, session.client.session("new")):
        assert (await each.refused("session.message.insert", role="user", content="No"))["code"] == "storage_error"
    await eventually(lambda: is_ready(node, 503))
    query(postgres.url, "ALTER DATABASE briefly_read_only RESET default_transaction_read_only")

    await insert_when_possible(session, "After")
    await insert_when_possible(session.client.session("new"), "After")
    assert await session.transcript() == [("user", "Before"), ("user", "After")]
    await eventually(lambda: is_ready(node))


@pytest.mark.timeout(300)
async def test_every_connection_follows_a_postgres_failover_that_leaves_the_old_primary_up(new_cluster, services, on):
    with Postgres() as old, Postgres(standby_of=old) as new:
        url = old.new_database().replace(f":{old.port}", f":{old.port},127.0.0.1:{new.port}")
        cluster = await new_cluster(services=(old, services[1]), database_url=url, size=1).start()
        session = await on(cluster)
        await session.insert("user", "Before")
        await session.client.call("session.list")

        old.configure(default_transaction_read_only="on")
        [(position,)] = query(old.url, "SELECT pg_current_wal_flush_lsn()")
        await eventually(lambda: query(new.url, "SELECT pg_last_wal_replay_lsn()")[0][0] >= position)
        query(new.url, "SELECT pg_promote()")

        await insert_when_possible(session, "After")
        await insert_when_possible(session.client.session("new"), "After")
        assert await session.transcript() == [("user", "Before"), ("user", "After")]
        assert {each["session_id"] for each in (await session.client.call("session.list"))["sessions"]} == {"s", "new"}
        renewal = url.replace(f"127.0.0.1:{old.port},", ""), "SELECT expires FROM nodes"
        before = query(*renewal)
        await eventually(lambda: query(*renewal) != before)


async def test_no_connection_stays_on_a_postgres_primary_that_has_gone_silent(new_cluster, services, on):
    postgres = services[0]
    async with endpoint(postgres) as address:
        url = postgres.new_database().replace(postgres.url, address.url)
        [node] = (await new_cluster("--lease-seconds", 2, database_url=url, size=1).start()).nodes
        session = await on(node)
        await session.insert("user", "Before")
        await session.client.call("session.list")

        address.silent, address.target = postgres, SimpleNamespace(port=postgres.port)
        await eventually(lambda: "cannot renew" in node.log, 15)

        await insert_when_possible(session.client.session("new"), "After")
        assert len((await asyncio.wait_for(session.client.call("session.list"), 15))["sessions"]) == 2


@pytest.mark.parametrize("serves_stale_data", ["yes", "no"], ids=["READONLY", "MASTERDOWN"])
async def test_nodes_find_each_other_again_after_a_redis_switchover(new_cluster, services, on, serves_stale_data):
    with Redis() as old, Redis() as new:
        async with endpoint(old) as address:
            cluster = await new_cluster(services=(services[0], address)).start()
            a, b = cluster.nodes
            await (await on(a)).insert("user", "Hello")
            remote = await on(b)
            await remote.call("session.get")

            address.target = new
            if serves_stale_data == "no":
                # So that the old primary never gets in step with the new one.
                old.command("CONFIG", "SET", "replica-serve-stale-data", "no", "masterauth", "wrong")
            old.command("REPLICAOF", "127.0.0.1", new.port)

            assert (await asyncio.wait_for(remote.call("session.get"), 15))["message_count"] == 1


async def test_a_providers_limits_are_counted_in_the_new_redis_after_a_switchover():
    with Redis() as old, Redis() as new:
        async with endpoint(old) as address, opened_redis(address.url) as redis:
            await asyncio.gather(*(redis.ping() for _ in range(4)))
            gate = SharedRateLimiter(
                RateLimits(requests_per_minute=100, owner="profile"), redis, "c", 600, lambda: True
            )
            address.target = new
            old.command("REPLICAOF", "127.0.0.1", new.port)

            await gate.enter("default", 0, 1)
            await asyncio.gather(*(redis.incr("writes") for _ in range(4)))
            await gate.enter("default", 0, 1)
            assert new.command("ZCARD", "agentkernel:limits:c:profile:requests") == 1
