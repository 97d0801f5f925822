"""Commands that wait for another node do not delay the connection's other sessions."""

import asyncio

import pytest

from agentkernel_server.cluster.edge.route import MAX_BLOCKED_COMMANDS
from tests.harness.services import Redis
from tests.system.durability.checks import follow

# Well below the 30 s after which a waiting command fails.
SOON = 10


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture
async def sessions(new_cluster, services, redis, on):
    """Stops Redis. Returns `s` on its owner, `s` through an edge node, and an edge session on the same socket."""
    a, b = (await new_cluster(services=(services[0], redis)).start()).nodes
    on_owner, remote = await on(a), await on(b)
    await on_owner.insert("user", "Hello")
    await follow(remote, observe=True)
    await asyncio.to_thread(redis.crash)
    return on_owner, remote, remote.client.session("local")


async def test_other_sessions_work_while_reads_and_changes_wait_and_those_keep_their_order(sessions, redis):
    _, remote, local = sessions
    reads = []
    for _ in range(20):
        reads.append(await remote.start("session.get"))
        await remote.start("session.message.insert", role="user", content="More")
    async with asyncio.timeout(SOON):
        await local.client.call("events.subscribe", session_ids=["local"], mode="add")
        assert (await local.send("Hi"))["status"] == "completed"
        await local.client.call("session.fork", source_session_id="local", new_session_id="copy")

    await asyncio.to_thread(redis.start)
    assert [(await remote.client.result(each))["message_count"] for each in reads] == list(range(1, 21))


async def test_commands_past_the_limit_on_waiting_are_refused_and_other_sessions_still_work(sessions, redis):
    _, remote, local = sessions
    asked = [await remote.start("session.get") for _ in range(MAX_BLOCKED_COMMANDS + 1)]
    async with asyncio.timeout(SOON):
        refusal = await remote.client.failure(asked.pop())
        await local.insert("user", "Hi")
        await local.client.call("session.list")
    assert (refusal["code"], refusal["retryable"]) == ("overloaded", True)

    await asyncio.to_thread(redis.start)
    assert (await remote.client.result(asked[-1]))["message_count"] == 1


async def test_a_waiting_command_fails_early_when_a_later_one_must_not_pass_it(sessions):
    on_owner, remote, local = sessions
    change = await remote.start("session.message.insert", role="user", content="More")
    async with asyncio.timeout(SOON):
        await local.client.call("tool.register", tool_name="shared")
        assert (await remote.client.failure(change))["code"] == "overloaded"
        refusal = await local.client.refused("session.fork", source_session_id="s", new_session_id="copy")
    assert refusal["code"] == "overloaded"
    assert await on_owner.transcript() == [("user", "Hello")]


async def test_a_subscription_to_an_unreachable_session_ends_at_once_and_for_good(sessions, redis):
    on_owner, remote, _ = sessions
    await asyncio.wait_for(remote.client.call("events.unsubscribe", session_ids=["s"]), SOON)
    seen = len(remote.events())
    await on_owner.insert("user", "Unseen")

    await asyncio.to_thread(redis.start)
    assert (await remote.call("session.get"))["message_count"] == 2
    assert len(remote.events()) == seen
