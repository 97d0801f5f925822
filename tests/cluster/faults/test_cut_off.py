"""Single commands and commits that are cut off at the worst moment."""

import asyncio
import os
import signal
from functools import partial

import asyncpg
import pytest

from agentkernel_server.cluster.owner.attachment import SessionAttachment
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.runtime.model_calls import model_call
from agentkernel_server.runtime.sessions import session
from tests.cluster.faults.test_every_commit import fail_at_commit
from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.system.durability.checks import calls_then_answers, follow, types


@pytest.fixture
async def cut_off(new_cluster, on):
    """Sends a command for `s` through one node to another, which dies just after its commit."""
    countdown, cluster = FORKS.RawValue("i", 0), new_cluster()
    owner, edge = cluster.nodes
    owner.fault = partial(fail_at_commit, countdown, committed=True, dies=True)
    await cluster.start()
    await (await on(owner)).insert("user", "Hello")

    async def cut_off(command, **payload):
        remote, countdown.value = await on(edge), 1
        request = await remote.start(command, **payload)
        await eventually(lambda: owner.process.poll() == -9)
        cluster.expire(owner)
        return remote, await remote.client.result(request)

    return cut_off


async def test_a_fork_whose_owner_dies_after_making_it_succeeds(cut_off):
    ids = {"source_session_id": "s", "new_session_id": "copy"}
    source, answer = await cut_off("session.fork", **ids)
    assert (answer["forked"], answer["session"]["session_id"]) == (True, "copy")
    assert await source.client.session("copy").transcript() == [("user", "Hello")]
    assert (await source.refused("session.fork", **ids))["code"] == "conflict"


@pytest.mark.long
@pytest.mark.parametrize("verb", ["update", "close", "archive", "unarchive"])
async def test_a_change_whose_owner_dies_after_making_it_is_announced_once(cut_off, verb):
    remote, _ = await cut_off(f"session.{verb}")
    assert types(await remote.log()).count(f"session.{verb}d") == 1


def die_instead_of_sending_a_call():
    """Runs in the node. The delay lets all messages before the call's request arrive."""

    def die(*_):
        asyncio.get_running_loop().call_later(0.2, os.kill, os.getpid(), signal.SIGKILL)

    EventBus.publish_with_executor = die


def fail_the_first_catch_up():
    """Runs in the node. By then a request is waiting behind the replay."""
    catch_up = SessionAttachment.catch_up

    async def failing_catch_up(self, *_):
        SessionAttachment.catch_up = catch_up
        await eventually(lambda: any(b"tool.call.request" in each for each in self._client.following["s"].backlog))
        raise KernelError("storage_error", "Postgres is away.")

    SessionAttachment.catch_up = failing_catch_up


@pytest.fixture
async def lose_a_request(new_cluster, on, model):
    """The owner commits a call's delivery to an executor on another node, and dies with the request unsent."""

    async def lose_a_request(*flags, edge_fault=None, **options):
        calls_then_answers(model, "notify")
        cluster = new_cluster(*flags)
        owner, edge = cluster.nodes
        owner.fault, edge.fault = die_instead_of_sending_a_call, edge_fault
        await cluster.start()
        sender, executor = await on(owner), await on(edge)
        await sender.insert("user", "Hello")
        await executor.register("notify", **options)
        await follow(executor, observe=True)
        await sender.start("session.send", message="Go")
        await eventually(lambda: owner.process.poll() == -9)
        cluster.expire(owner)
        return executor

    return lose_a_request


async def test_an_executor_is_not_waited_for_on_a_call_that_never_reached_it(lose_a_request):
    executor = await lose_a_request("--tool-grace", 2)  # Longer than the edge takes to see that the owner is gone.
    assert (await executor.event("tool.call.result"))["payload"]["code"] == "outcome_unknown"
    await executor.event("run.completed")
    assert executor.events("tool.call.request") == []


async def test_a_request_that_is_lost_with_a_failed_replay_is_made_again(lose_a_request):
    executor = await lose_a_request(edge_fault=fail_the_first_catch_up, idempotent=True)
    assert (await executor.answer())["attempt"] == 3
    await executor.event("run.completed")


def lose_the_connection_while_a_run_finishes():
    """Runs in the node. Postgres is not told, as when a firewall forgets a connection."""
    executemany = asyncpg.Connection.executemany
    model_call.STORAGE_RETRY_SECONDS = session.STORAGE_RETRY_SECONDS = 0.01

    async def last_executemany(self, sql, rows):
        await executemany(self, sql, rows)
        if sql.startswith("INSERT INTO tenants"):
            asyncpg.Connection.executemany = executemany
            os.dup(self._transport.get_extra_info("socket").fileno())
            self._transport.abort()
            raise TimeoutError

    asyncpg.Connection.executemany = last_executemany


async def test_a_transaction_whose_connection_was_lost_does_not_hold_up_the_tenants_runs_forever(new_cluster, on):
    cluster = new_cluster("--lease-seconds", 3)
    a, b = cluster.nodes
    a.fault = lose_the_connection_while_a_run_finishes
    await cluster.start()
    first = await on(a)
    run_id = await first.begin("Hi")
    await eventually(lambda: "commit failed" in a.log)

    assert (await (await on(b, "other")).send("Hi"))["status"] == "completed"
    assert (await first.end_of(run_id))["status"] == "completed"
    assert await first.transcript() == [("user", "Hi"), ("assistant", "Hi")]
