"""Three nodes fire many schedules that are due together, and one node dies among them."""

import itertools
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from agentkernel_server.store.background import schedules
from tests.cluster.faults.test_every_commit import fail_at_commit
from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.system.durability import wrapper
from tests.system.durability.backend import Backend
from tests.system.durability.wall_clock import set_wall_clock, shift_wall_clock

EACH_KIND = 30


def die_at_firing(number, *, committed):
    """Runs in the node, which dies at the first COMMIT after it has prepared that many firings."""
    countdown, note_fired, firings = FORKS.RawValue("i", 0), schedules.note_fired, itertools.count(1)
    fail_at_commit(countdown, committed=committed, dies=True)

    def counting(*arguments):
        if next(firings) == number:
            countdown.value = 1
        note_fired(*arguments)

    schedules.note_fired = counting


@pytest.mark.parametrize(
    ("number", "committed"),
    [(5, True), *(pytest.param(*each, marks=pytest.mark.long) for each in [(1, False), (1, True), (9, False)])],
)
async def test_schedules_that_are_due_together_fire_once_each_when_a_node_dies(
    new_cluster, model, connect, number, committed
):
    model.respond_with(lambda request: "Done")
    clock, due = FORKS.RawValue("q", 0), datetime.now(UTC) + timedelta(hours=1)
    usual = partial(wrapper.together, partial(shift_wall_clock, clock), wrapper.look_for_schedules_often)
    cluster = new_cluster(size=3, fault=usual)
    victim, survivor, _ = cluster.nodes
    victim.fault = partial(usual, partial(die_at_firing, number, committed=committed))
    await cluster.start()
    clients, names = [await connect(node) for node in cluster.nodes], []
    await clients[0].call("agent.put", name="a")
    for n, client in zip(range(EACH_KIND), itertools.cycle(clients)):
        await client.call("session.update", f"s{n}", title="Each node owns a third of these sessions.")
        for kind, target in (("session", {"session_id": f"s{n}"}), ("agent", {"agent": "a"})):
            names.append(name := f"{n} {kind}")
            await client.call("schedule.put", name=name, message=name, at=due.isoformat(), **target)

    set_wall_clock(clock, due + timedelta(seconds=1))
    assert await victim.exit_code() == -9
    victim.fault = usual
    await cluster.start()

    async with Backend(survivor) as backend:

        async def all_fired():
            listed = (await backend.call("schedule.list"))["schedules"]
            return all(each["next_at"] is None for each in listed) and listed

        for schedule in await eventually(all_fired, 60):
            assert schedule["last_error"] is None
            assert (await backend.call("run.get", run_id=schedule["last_run_id"], wait=True))["status"] == "completed"
        sessions = (await backend.call("session.list", limit=200))["sessions"]
        transcripts = [await backend.session(each["session_id"]).transcript() for each in sessions]
    assert sorted(transcripts) == [[("user", name), ("assistant", "Done")] for name in sorted(names)]
