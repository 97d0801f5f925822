"""Clients of the nodes that stay keep their connections, and miss nothing."""

import asyncio
import signal

import pytest

from agentkernel_server.testing import Gate, Reply
from tests.gateway.access.guard import get
from tests.harness import eventually
from tests.harness.monitoring import Scrape
from tests.harness.services import Postgres, Redis, query
from tests.system.durability.checks import (
    calls_then_answers,
    check_stream,
    claim,
    finish,
    follow,
    status,
    text_of,
    types,
    until_executors,
    with_flags,
)

short_lease = with_flags("--lease-seconds", 3)


async def streaming_on(node, other, on, model, gate):
    """A run on `node`, whose sender and reader are on `other`."""
    model.script(Reply(["Once ", gate, "upon a time"]), "Another tale")
    await (await on(node)).register("keeps_it_there")
    sender, reader = await on(other), await on(other)
    await follow(reader, observe=True)
    request = await sender.start("session.send", message="Tell")
    await sender.event("model.delta")
    return sender, reader, request


async def check_it_went_on(sender, reader, request, content="Another tale"):
    assert (await sender.client.result(request))["content"] == content
    assert await sender.transcript() == [("user", "Tell"), ("assistant", content)]
    await reader.event("run.completed")
    log = await sender.log()
    assert text_of(sender.events()[: types(sender.events()).index("model.step")]) == content
    check_stream(sender.events(), [event for event in log if event["run_id"]])
    check_stream(reader.events(), log)


@short_lease
async def test_a_dead_nodes_run_goes_on_when_its_lease_runs_out(cluster, a, b, on, model):
    parts = await streaming_on(a, b, on, model, Gate())
    await a.kill()
    await check_it_went_on(*parts)
    assert cluster.host_of("s") is b


async def test_a_stopped_nodes_runs_go_on_at_once_also_with_no_client(cluster, a, b, on, model):
    """The leases are ten minutes long."""
    parts = await streaming_on(a, b, on, model, Gate())
    model.respond_with(lambda request: "Another tale")
    alone = await on(a, "alone")
    await alone.send("Uses up the script")
    model.script(Reply([gate := Gate()]))
    run_id = await alone.begin("More")
    await gate.reached()

    assert await a.stop() == 0
    await check_it_went_on(*parts)
    await eventually(lambda: len(model.requests) == 5)
    assert (await (await on(b, "alone")).end_of(run_id))["content"] == "Another tale"


async def test_a_node_stops_although_a_client_has_more_commands_waiting_than_it_reads(a, b, on):
    await (await on(b)).insert("user", "Hi")
    session = await on(a)
    await session.call("session.get")
    b.process.send_signal(signal.SIGSTOP)
    for _ in range(300):
        await session.start("session.get")
    await (await session.client.socket.ping())
    a.process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(a.process.wait, 40) == 0


@short_lease
async def test_a_frozen_node_that_wakes_commits_nothing_and_joins_again(cluster, a, b, on, model):
    sender, reader, request = await streaming_on(a, b, on, model, gate := Gate())
    own, old_id = await on(a), cluster.node_id(a)
    await own.call("session.get")
    a.process.send_signal(signal.SIGSTOP)
    await check_it_went_on(sender, reader, request)
    log = await sender.log()

    # The node wakes to a finished model call and a command, for a session that it believes it still owns.
    gate.open()
    await own.start("session.message.insert", role="user", content="Too late")
    a.process.send_signal(signal.SIGCONT)
    await own.client.closed()
    assert [frame["success"] for frame in own.client.frames if frame["type"] == "response"][1:] in ([], [False])
    await eventually(lambda: cluster.node_id(a) != old_id)
    assert await (await reconnected(a, on)).log() == log


async def reconnected(node, on):
    async def attempt():
        try:
            return await on(node)
        except OSError:
            return None

    return await eventually(attempt)


async def test_a_commit_under_a_lease_that_has_moved_is_refused(cluster, a, on):
    """The node's heartbeat is healthy, so only the check inside the transaction can detect the lost lease."""
    session = await on(a)
    await session.insert("user", "Mine")
    query(cluster.database_url, "UPDATE leases SET epoch = DEFAULT")
    assert (await session.refused("session.message.insert", role="user", content="Stale"))["code"] == "storage_error"
    await session.client.closed()
    assert await (await reconnected(a, on)).transcript() == [("user", "Mine")]


@with_flags("--tool-grace", 0.5)
@pytest.mark.parametrize("ack", [True, False])
async def test_a_long_call_stays_with_its_executor_when_its_session_moves(cluster, a, b, on, model, ack):
    calls_then_answers(model, "charge")
    executor = await on(b, None)
    await executor.register("charge", ack=ack)
    run_id = await (await on(a)).begin("Go")
    call = await executor.next_call()
    if ack:
        assert await claim(executor, call, "mine")
    await a.stop()
    await eventually(lambda: cluster.host_of("s") is b)

    await asyncio.sleep(1.5)  # Three times the grace.
    assert (await status(executor, call))["state"] == ("claimed" if ack else "delivered")
    assert await finish(executor, call)
    assert (await (await on(b)).end_of(run_id))["content"] == "done"
    assert len(executor.events("tool.call.request")) == 1


async def test_while_redis_is_down_own_sessions_work_and_readers_catch_up_after(new_cluster, services, on, model):
    with Redis() as redis:
        cluster = await new_cluster(services=(services[0], redis)).start()
        a, b = cluster.nodes
        parts = await streaming_on(a, b, on, model, gate := Gate())
        await (await on(b, None)).register("shared")
        await asyncio.to_thread(redis.crash)
        gate.open()
        local = await on(a)
        await local.end_of(parts[0].events()[0]["run_id"])
        assert (await (await on(b, "other")).send("Hi"))["status"] == "completed"
        waiting = await parts[0].start("session.get")

        await asyncio.to_thread(redis.start)
        assert (await parts[0].client.result(waiting))["message_count"] == 2
        await check_it_went_on(*parts, content="Once upon a time")
        await until_executors(local, 2)


async def test_nodes_on_different_redis_databases_say_so(new_cluster, services):
    cluster = await new_cluster("--lease-seconds", 2).start()
    a = cluster.nodes[0]

    async def are_unreachable(count):
        return (await Scrape.of(a))("nodes_unreachable") == count

    await eventually(lambda: are_unreachable(0))
    flags = "--redis-url", f"{services[1].url}/1"
    stray = await new_cluster(*flags, database_url=cluster.database_url, size=1).start()
    await eventually(lambda: are_unreachable(1))
    await eventually(lambda: "some nodes do not answer" in a.log)
    assert stray.node_id(stray.nodes[0]) in next(line for line in a.log.splitlines() if "do not answer" in line)
    await stray.stop()
    await eventually(lambda: are_unreachable(0))


@pytest.mark.timeout(300)
async def test_while_postgres_is_down_nothing_is_acknowledged_and_runs_go_on_after(new_cluster, services, on, model):
    with Postgres() as postgres:
        cluster = await new_cluster(services=(postgres, services[1])).start()
        a, b = cluster.nodes
        parts = await streaming_on(a, b, on, model, gate := Gate())
        await asyncio.to_thread(postgres.crash)
        gate.open()
        other = parts[0].client.session("other")
        refusal = await other.refused("session.message.insert", role="user", content="Lost?")
        assert (refusal["code"], refusal["retryable"]) == ("storage_error", True)
        assert "Postgres" in refusal["error"]

        async def is_not_ready():
            return await get(b, "/ready") == 503

        await eventually(is_not_ready)
        await eventually(lambda: '"level":"error"' in b.log)

        await asyncio.to_thread(postgres.start)
        await check_it_went_on(*parts, content="Once upon a time")
        assert await other.transcript() == []
