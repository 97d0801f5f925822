"""Single commands and commits that are cut off at the worst moment."""

import os
from functools import partial

import asyncpg
import pytest

from agentkernel_server.runtime import model_call, session
from tests.cluster.test_every_commit import fail_at_commit
from tests.durability.checks import types
from tests.harness import eventually
from tests.harness.forks import FORKS


@pytest.fixture
async def cut_off(new_cluster, on):
    """Sends a command for `s` through one node to another, which dies just after its commit."""
    countdown, cluster = FORKS.RawValue("i", 0), new_cluster()
    host, home = cluster.nodes
    host.fault = partial(fail_at_commit, countdown, committed=True, dies=True)
    await cluster.start()
    await (await on(host)).insert("user", "Hello")

    async def cut_off(command, **payload):
        remote, countdown.value = await on(home), 1
        request = await remote.start(command, **payload)
        await eventually(lambda: host.process.poll() == -9)
        cluster.expire(host)
        return remote, await remote.client.result(request)

    return cut_off


async def test_a_fork_whose_host_dies_after_making_it_succeeds(cut_off):
    ids = {"source_session_id": "s", "new_session_id": "copy"}
    source, answer = await cut_off("session.fork", **ids)
    assert (answer["forked"], answer["session"]["session_id"]) == (True, "copy")
    assert await source.client.session("copy").transcript() == [("user", "Hello")]
    assert (await source.refused("session.fork", **ids))["code"] == "conflict"


@pytest.mark.long
@pytest.mark.parametrize("verb", ["update", "close", "archive", "unarchive"])
async def test_a_change_whose_host_dies_after_making_it_is_announced_once(cut_off, verb):
    remote, _ = await cut_off(f"session.{verb}")
    assert types(await remote.log()).count(f"session.{verb}d") == 1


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


async def test_a_transaction_whose_connection_was_lost_does_not_hold_up_the_tenants_runs_for_good(new_cluster, on):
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
