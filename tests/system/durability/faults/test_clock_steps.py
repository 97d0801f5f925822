"""The system clock is set forward or back while runs wait for a deadline."""

from functools import partial

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness.forks import FORKS
from tests.system.durability.wall_clock import shift_wall_clock

HOUR = 3600


@pytest.fixture
def clock():
    """A shared integer: how many seconds the kernel's wall clock is ahead."""
    return FORKS.RawValue("q", 0)


@pytest.fixture
async def kernel(new_kernel, clock, model):
    model.respond_with(
        lambda request: {"call": Reply(calls=[Call("t")]), "stream": Reply([Gate()])}.get(request.turns[-1].text, "ok")
    )
    return await new_kernel("--tool-grace", 1, "--reconnect-seconds", 1, fault=partial(shift_wall_clock, clock))


async def start_waiting(client, ms):
    """Returns the ids of three runs, which wait for a tool's timeout, a run's limit and a pause's timeout."""
    calling, streaming, paused = (client.session(name) for name in ("calling", "streaming", "paused"))
    await calling.register("t", timeout_ms=ms)
    await paused.call("provider.update", context_window_tokens=1000)
    await paused.call("context.configure", pause_at=10, pause_timeout_ms=ms)
    run_ids = [
        await calling.begin("call"),
        await streaming.begin("stream", limits={"max_duration_ms": ms}),
        await paused.begin("word " * 200),
    ]
    await calling.next_call()
    await paused.event("run.paused")
    return run_ids


@pytest.mark.parametrize("restarts", [False, True])
async def test_deadlines_still_fire_after_the_clock_steps_back(kernel, client, connect, clock, restarts):
    run_ids = await start_waiting(client, 1500)
    clock.value = -HOUR
    if restarts:
        await kernel.crash_and_restart()
        client = await connect(kernel)
    runs = [await client.call("run.get", run_id=run_id, wait=True) for run_id in run_ids]
    assert [run.get("code") for run in runs] == [None, "budget_exceeded", None]
    assert all(0 < run["duration_ms"] < HOUR * 1000 // 2 for run in runs)


async def test_the_grace_for_a_lost_executor_ends_after_the_clock_steps_back(kernel, session, connect, clock):
    executor = (await connect(kernel)).session(session.id)
    await executor.register("t")
    run_id = await session.begin("call")
    await executor.next_call()
    await executor.client.close()
    await session.call("session.update", title="The kernel has now seen the executor leave.")
    clock.value = -HOUR
    assert (await session.end_of(run_id))["status"] == "completed"


async def test_no_deadline_fires_early_after_the_clock_steps_forward(kernel, client, connect, clock):
    run_ids = await start_waiting(client, 600_000)
    clock.value = HOUR
    for name in ("calling", "streaming", "paused"):
        await client.call("session.update", name, title="Any change looks at the deadlines.")
    await kernel.crash_and_restart()
    later = await connect(kernel)
    phases = [(await later.call("run.get", run_id=run_id))["phase"] for run_id in run_ids]
    assert phases == ["waiting", "model", "paused"]
