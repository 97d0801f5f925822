"""After an outage, executors have time to bring the results that they kept."""

import asyncio
import signal

import pytest

from agentkernel_server.testing import Call, Reply
from tests.system.durability.checks import calls_then_answers, claim, finish, requests_of, status, with_flags

TIMEOUT_MS = 1500


@pytest.fixture(autouse=True)
def two_calls(model):
    calls_then_answers(model, "t", "t")


async def start_calls(session, *, timeout_ms=TIMEOUT_MS, **limits):
    await session.register("t", ack=True, timeout_ms=timeout_ms)
    run_id = await session.begin("Go", limits=limits)
    claimed, unclaimed = await session.next_call(), await session.next_call()
    assert await claim(session, claimed, "mine")
    return run_id, claimed, unclaimed


async def let_the_deadline_pass():
    """The kernel is dead, frozen or unable to commit, so there is no event to wait for."""
    await asyncio.sleep(TIMEOUT_MS / 1000)


@pytest.mark.parametrize(
    ("limits", "ending"),
    [({}, "completed"), ({"timeout_ms": 0, "max_duration_ms": TIMEOUT_MS}, "failed")],
    ids=["timeout_ms", "max_duration_ms"],
)
async def test_a_result_that_waited_for_a_restart_is_accepted(kernel, session, join, limits, ending):
    run_id, claimed, unclaimed = await start_calls(session, **limits)
    await kernel.kill()
    await let_the_deadline_pass()
    await kernel.start()
    later = await join()
    await later.register("t", ack=True)
    assert await requests_of(later) == []
    assert (await status(later, unclaimed))["code"] == "not_run"
    assert await finish(later, claimed, "paid")
    assert (await later.end_of(run_id))["status"] == ending
    assert (await later.messages())[2]["content"][0]["content"] == "paid"


@with_flags("--reconnect-seconds", 0.5)
@pytest.mark.parametrize("limits", [{}, {"timeout_ms": 0, "max_duration_ms": TIMEOUT_MS}], ids=["call", "run"])
async def test_a_deadline_applies_once_no_executor_has_reported(kernel, session, join, limits):
    run_id, claimed, _ = await start_calls(session, **limits)
    await kernel.kill()
    await let_the_deadline_pass()
    await kernel.start()
    later = await join()
    await later.end_of(run_id)
    assert (await status(later, claimed))["code"] == "outcome_unknown"


@with_flags("--reconnect-seconds", 600)
@pytest.mark.edits_history
async def test_a_call_made_after_the_restart_times_out_as_usual(kernel, session, model, join):
    run_id, *calls = await start_calls(session, timeout_ms=0)
    await kernel.crash_and_restart()
    later = await join()
    await later.register("quick", timeout_ms=50)
    model.script(Reply(calls=[Call("quick")]))
    for call in calls:
        await finish(later, call)
    await later.end_of(run_id)
    assert (await status(later, await later.next_call()))["code"] == "outcome_unknown"


@pytest.mark.single_node
async def test_a_result_that_a_full_disk_refused_is_accepted_when_it_is_sent_again(kernel, session):
    _, claimed, _ = await start_calls(session)
    kernel.fill_disk()
    refusal = await session.client.refused("tool.execute.result", call_id=claimed["call_id"], result="paid")
    assert refusal["code"] == "storage_error"
    await let_the_deadline_pass()
    kernel.free_disk()
    await session.event("tool.call.result", code="not_run")
    assert await finish(session, claimed, "paid")


@pytest.mark.single_node
async def test_results_that_waited_for_a_frozen_kernel_are_accepted(kernel, session):
    _, claimed, other = await start_calls(session)
    await claim(session, other, "mine")
    kernel.process.send_signal(signal.SIGSTOP)
    results = asyncio.gather(finish(session, claimed), finish(session, other))
    await let_the_deadline_pass()
    await asyncio.sleep(1.1)
    kernel.process.send_signal(signal.SIGCONT)
    assert await results == [True, True]
