"""Plays the durability scenarios from an edge node, while the owner fails at each commit in turn."""

import asyncio
import itertools
import os
import signal
from functools import partial

import asyncpg
import pytest

from agentkernel_server.cluster.owner.remote_client import RemoteClient
from agentkernel_server.runtime.model_calls import model_call
from agentkernel_server.runtime.sessions import session
from tests.harness.forks import FORKS
from tests.system.durability import bill
from tests.system.durability.backend import Backend
from tests.system.durability.biller import Biller
from tests.system.durability.checks import check_stream, types
from tests.system.durability.faults.test_every_commit import check_bill, check_totals, record_of, without_chance
from tests.system.durability.scenarios import (
    TOOLS,
    BlockingApprovals,
    ChildAgents,
    ParallelToolsSteerAndPause,
    SummaryOnPause,
    UnderABudget,
)

pytestmark = [pytest.mark.edits_history, pytest.mark.timeout(600)]


def fail_at_commit(countdown, *, committed, dies):
    """Runs in the node. Just before or after that COMMIT it dies, or else loses its connection to Postgres."""
    execute = asyncpg.Connection.execute
    RemoteClient._move_session_to_edge = lambda self, attachment: False
    model_call.STORAGE_RETRY_SECONDS = session.STORAGE_RETRY_SECONDS = 0.01

    async def failing_execute(self, sql, *values, **options):
        if sql == "COMMIT" and countdown.value:
            countdown.value -= 1
            if not countdown.value:
                if committed:
                    await execute(self, sql)
                if dies:
                    os.kill(os.getpid(), signal.SIGKILL)
                self.terminate()
                raise ConnectionResetError
        return await execute(self, sql, *values, **options)

    asyncpg.Connection.execute = failing_execute


@pytest.mark.parametrize(
    ("kind", "committed", "dies"),
    [
        (ParallelToolsSteerAndPause, True, True),
        pytest.param(ParallelToolsSteerAndPause, False, True, marks=pytest.mark.long),
        (ParallelToolsSteerAndPause, True, False),
        pytest.param(ParallelToolsSteerAndPause, False, False, marks=pytest.mark.long),
        (BlockingApprovals, True, True),
        pytest.param(ChildAgents, True, True, marks=pytest.mark.long),
        (UnderABudget, True, False),
        pytest.param(UnderABudget, True, True, marks=pytest.mark.long),
        pytest.param(UnderABudget, False, False, marks=pytest.mark.long),
        pytest.param(SummaryOnPause, True, True, marks=pytest.mark.long),
        pytest.param(SummaryOnPause, True, False, marks=pytest.mark.long),
    ],
)
async def test_an_owners_fault_at_any_commit_is_hidden_from_a_client_of_another_node(
    new_cluster, model, connect, kind, committed, dies
):
    countdown, cluster = FORKS.RawValue("i", 0), new_cluster()
    owner, edge = cluster.nodes
    owner.fault = partial(fail_at_commit, countdown, committed=committed, dies=dies)
    await cluster.start()
    restarting, biller = asyncio.Lock(), Biller()

    async def restart_the_owner():
        while True:
            async with restarting:
                if owner.process.poll() is not None:
                    await cluster.start()
            await asyncio.sleep(0.005)

    async def play(fatal_commit):
        scenario, session_id = kind(), f"s{fatal_commit}"
        model.respond_with(bill.with_unique_counts(scenario.reply))
        async with restarting:
            await (await connect(owner)).call("session.get", session_id)
        async with Backend(edge, TOOLS, scenario.run_tool) as backend:
            followed = await backend.follow(session_id)
            connection = backend._client
            await scenario.prepare(followed)
            countdown.value = fatal_commit
            await scenario.play(followed)
            spared, countdown.value = countdown.value > 0, 0
            record = without_chance(await record_of(cluster, followed))
            check_stream(backend.seen[session_id], await followed.log())
            await check_bill(backend, biller, model, scenario, fatal_commit)
            assert backend._client is connection
        assert set(types(backend.seen[session_id])) >= set(kind.must_happen)
        assert tuple(sorted(scenario.ran)) == kind.effects, f"at commit {fatal_commit}"
        return record, spared

    supervisor = asyncio.create_task(restart_the_owner())
    try:
        undisturbed, _ = await play(0)
        for fatal_commit in itertools.count(1):
            process = owner.process
            record, spared = await play(fatal_commit)
            assert record == undisturbed, f"at commit {fatal_commit}"
            if spared:
                break
            assert process.poll() == (-9 if dies else None)
    finally:
        supervisor.cancel()
    assert fatal_commit > 5
    await check_totals(edge, biller)
