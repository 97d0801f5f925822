"""Nothing unscreened gets through when a session's owner fails, or the hook's connection to another node."""

import asyncio
import time
from functools import partial

import asyncpg
import pytest

from agentkernel_server.cluster.owner.remote_client import RemoteClient
from tests.cluster.faults.test_every_commit import fail_at_commit
from tests.harness.forks import FORKS
from tests.runtime.privacy.traces import answer, next_request, stored_traces
from tests.system.durability import screening
from tests.system.durability.screening import LOG_EVERYTHING, MARK, MASK

pytestmark = [pytest.mark.edits_history, pytest.mark.timeout(600)]


def keep_sessions():
    RemoteClient._move_session_to_edge = lambda self, attachment: False


def hold_at_commit(countdown, is_held):
    """Runs in the node. That COMMIT sets `is_held`, and is sent once the test has cleared that."""
    execute = asyncpg.Connection.execute
    keep_sessions()

    async def held_execute(self, sql, *values, **options):
        if sql == "COMMIT" and countdown.value:
            countdown.value -= 1
            is_held.value = not countdown.value
            while is_held.value:
                await asyncio.sleep(0.002)
        return await execute(self, sql, *values, **options)

    asyncpg.Connection.execute = held_execute


@pytest.fixture
def check_storage(services, tmp_path):
    started = time.time()

    async def check(cluster):
        assert await stored_traces(cluster, tmp_path, MARK) == []
        segments = (services[0].folder / "data" / "pg_wal").glob("0*")
        wal = b"".join(path.read_bytes() for path in segments if path.stat().st_mtime >= started)
        assert (MARK.encode() in wal, MASK.encode() in wal) == (False, True)

    return check


@pytest.fixture
def sweep(new_cluster, model, connect, check_storage):
    async def sweep(fault, with_fault, hook_on="edge"):
        cluster, restarting = new_cluster(*LOG_EVERYTHING), asyncio.Lock()
        owner, edge = cluster.nodes
        owner.fault = fault
        await cluster.start()

        async def restart_the_owner():
            while True:
                async with restarting:
                    if owner.process.poll() is not None:
                        await cluster.start()
                await asyncio.sleep(0.005)

        async def load_on_the_owner(session_id):
            async with restarting:
                await (await connect(owner)).call("session.get", session_id)

        supervisor = asyncio.create_task(restart_the_owner())
        try:
            nodes = {"client_node": edge, "hook_node": edge if hook_on == "edge" else owner}
            assert await screening.sweep(cluster, model, with_fault, **nodes, before_each=load_on_the_owner) > 5
        finally:
            supervisor.cancel()
        await check_storage(cluster)

    return sweep


@pytest.mark.long
@pytest.mark.parametrize(("committed", "hook_on"), [(True, "edge"), (False, "edge"), (True, "owner")])
async def test_killing_the_owner_at_any_commit_lets_nothing_unscreened_through(sweep, committed, hook_on):
    countdown = FORKS.RawValue("i", 0)
    await sweep(
        partial(fail_at_commit, countdown, committed=committed, dies=True), screening.at_commit(countdown), hook_on
    )


@pytest.mark.long
async def test_losing_a_hook_on_another_node_at_any_commit_lets_nothing_unscreened_through(sweep):
    shared = FORKS.RawValue("i", 0), FORKS.RawValue("b", False)
    await sweep(partial(hold_at_commit, *shared), screening.drop_hook_at_commit(*shared))


@pytest.mark.long
async def test_losing_a_hook_on_another_node_at_any_request_lets_nothing_unscreened_through(sweep):
    await sweep(keep_sessions, screening.drop_hook_at_request)


async def test_inputs_that_wait_for_a_hook_when_the_owner_dies_are_stored_once_and_in_order(
    new_cluster, connect, check_storage
):
    cluster = new_cluster(*LOG_EVERYTHING)
    owner, edge = cluster.nodes
    owner.fault = keep_sessions
    await cluster.start()
    await (await connect(owner)).call("session.update", "s", hooks={"input": "mask"})
    server, session = await connect(edge), (await connect(edge)).session("s")
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    inputs = [{"role": "user", "content": f"{n} {MARK}", "idempotency_key": f"k{n}"} for n in range(3)]
    sent = [await session.start("session.message.insert", **each) for each in inputs]
    stale = await next_request(server)
    assert await session.messages() == []
    assert cluster.host_of("s") is owner

    await owner.kill()
    cluster.expire(owner)

    await answer(server, stale, "replace", text="An answer to the dead owner")
    for each in inputs:
        request = await next_request(server)
        assert request["text"] == each["content"]
        await answer(server, request, "replace", text=request["text"].replace(MARK, MASK))
    ids = [(await session.client.result(each))["message_id"] for each in sent]
    stored = [(each["message_id"], each["text"]) for each in await session.messages()]
    assert stored == [(message_id, f"{n} {MASK}") for n, message_id in enumerate(ids)]
    await check_storage(cluster)
