"""When a call may be given to an executor again, and how it ends when no result comes."""

import asyncio

import pytest

from tests.system.durability.checks import (
    calls_then_answers,
    claim,
    finish,
    follow,
    requests_of,
    status,
    until_a_grace_period_has_passed,
    until_claim_timeouts_have_passed,
    until_executors,
    with_flags,
)

PLAIN, ACK, IDEMPOTENT = {}, {"ack": True}, {"idempotent": True}


@pytest.fixture(autouse=True)
def one_call(model):
    calls_then_answers(model, "t")


@pytest.fixture(params=["its executor dies", "the kernel dies"])
def lose(request, kernel, join):
    """Returns a function that loses the call's executor, and returns a new executor with the given options."""

    async def lose(executor, options):
        await (executor.client.drop() if request.param == "its executor dies" else kernel.crash_and_restart())
        successor = await join()
        await until_executors(successor, 0)
        await successor.register("t", **options)
        return successor

    return lose


async def deliver(session, options):
    await session.register("t", **options)
    run_id = await session.begin("Go")
    return run_id, await session.next_call()


@pytest.mark.parametrize("later_options", [PLAIN, IDEMPOTENT], ids=["plain", "idempotent"])
async def test_a_plain_call_is_never_handed_over_again(session, lose, later_options):
    run_id, call = await deliver(session, PLAIN)
    successor = await lose(session, later_options)
    await follow(successor)
    assert await requests_of(successor) == []
    assert (await status(successor, call))["state"] == "delivered"
    assert await finish(successor, call)
    assert (await successor.end_of(run_id))["content"] == "done"


async def test_an_unclaimed_call_is_handed_over_as_a_new_event_with_the_next_attempt(session, lose):
    _, call = await deliver(session, ACK)
    successor = await lose(session, ACK)
    assert await successor.next_call() == call | {"attempt": 2}
    assert successor.events("tool.call.request")[0]["event_seq"] > session.events()[-1]["event_seq"]
    assert await claim(successor, call, "second delivery")
    assert not await claim(successor, call, "first delivery")


async def test_a_claimed_call_is_never_handed_over_again_and_its_claim_can_be_repeated(session, lose):
    run_id, call = await deliver(session, ACK)
    assert await claim(session, call, "mine")
    successor = await lose(session, ACK)
    assert await requests_of(successor) == []
    assert not await claim(successor, call, "another")
    assert await claim(successor, call, "mine")
    assert await finish(successor, call)
    assert not await claim(successor, call, "mine")
    assert (await successor.end_of(run_id))["content"] == "done"


async def test_an_idempotent_call_is_handed_over_until_a_result_arrives(session, lose):
    _, call = await deliver(session, IDEMPOTENT)
    executor = session
    for attempt in (2, 3):
        await executor.client.call("tool.call.progress", call_id=call["call_id"])
        executor = await lose(executor, IDEMPOTENT)
        assert await executor.next_call() == call | {"attempt": attempt}
    await finish(executor, call)
    assert await requests_of(await lose(executor, IDEMPOTENT)) == []


@pytest.mark.parametrize("later_options", [PLAIN, ACK], ids=["plain", "ack"])
async def test_a_call_that_may_have_run_is_redelivered_only_to_an_idempotent_executor(session, lose, later_options):
    await deliver(session, IDEMPOTENT)
    assert await requests_of(await lose(session, later_options)) == []


async def test_a_late_claim_is_refused_once_the_call_has_gone_to_an_executor_without_ack(session, lose):
    _, call = await deliver(session, ACK)
    successor = await lose(session, PLAIN)
    assert (await successor.next_call())["ack"] is False
    assert not await claim(successor, call, "first delivery")


async def test_progress_without_a_claim_also_ends_hand_overs(session, lose):
    _, call = await deliver(session, ACK)
    await session.client.call("tool.call.progress", call_id=call["call_id"])
    assert await requests_of(await lose(session, ACK)) == []


async def test_a_tool_cannot_be_both_ack_and_idempotent(session):
    assert (await session.refused("tool.register", tool_name="t", **ACK, **IDEMPOTENT))["code"] == "invalid_request"


async def test_of_claims_that_race_one_is_granted(session, join):
    _, call = await deliver(session, ACK)
    rivals = [await join() for _ in range(8)]
    granted = await asyncio.gather(*(claim(rival, call, f"claim {n}") for n, rival in enumerate(rivals)))
    assert granted.count(True) == 1


@with_flags("--claim-seconds", 0.2)
async def test_a_call_that_is_not_claimed_in_time_goes_to_another_and_the_first_claim_still_wins(session, join):
    second = await join()
    await session.register("t", **ACK)
    await second.register("t", **ACK)
    await session.begin("Go")
    call = await session.next_call(attempt=1)
    await second.next_call(attempt=2)
    assert await claim(session, call, "slow")
    assert not await claim(second, call, "quick")
    settled_on = await status(session, call)
    await until_claim_timeouts_have_passed(join)
    assert await status(session, call) == settled_on | {"state": "claimed"}


@with_flags("--tool-grace", 0.2)
@pytest.mark.parametrize(
    ("options", "claims", "code", "words"),
    [
        (PLAIN, False, "outcome_unknown", "may or may not have run"),
        (IDEMPOTENT, False, "outcome_unknown", "may or may not have run"),
        (ACK, True, "outcome_unknown", "may or may not have run"),
        (ACK, False, "not_run", "was not run"),
    ],
    ids=["plain", "idempotent", "claimed", "unclaimed"],
)
@pytest.mark.parametrize("end", ["grace", "cancel"])
async def test_a_call_that_ends_with_no_result_says_whether_it_may_have_run(
    session, model, join, end, options, claims, code, words
):
    run_id, call = await deliver(session, options)
    if claims:
        await claim(session, call, "mine")
    watcher = await join()
    await follow(watcher, observe=True)
    await (session.client.drop() if end == "grace" else watcher.call("run.cancel"))
    result = (await watcher.event("tool.call.result"))["payload"]
    assert (result["code"], result["is_error"]) == (code, True)
    await watcher.end_of(run_id)
    if end == "cancel":
        await watcher.call("session.retry")
    assert words in model.requests[-1].turns[-1].text
    assert not await claim(watcher, call, "too late")


@pytest.mark.parametrize(
    ("options", "code"), [(PLAIN, "outcome_unknown"), (ACK, "not_run")], ids=["plain", "unclaimed"]
)
async def test_a_timeout_says_whether_the_call_may_have_run_and_tells_the_executor_to_stop(session, options, code):
    _, call = await deliver(session, options | {"timeout_ms": 100})
    assert (await session.event("tool.call.cancelled"))["payload"] == {"call_id": call["call_id"]}
    assert (await session.event("tool.call.result"))["payload"]["code"] == code


@with_flags("--tool-grace", 0.1)
async def test_the_grace_period_does_not_end_a_call_that_has_an_executor_or_a_timeout(session, join):
    _, held = await deliver(session, PLAIN)
    timed = (await join()).client.session("timed")
    _, abandoned = await deliver(timed, {"timeout_ms": 600_000})
    await timed.client.drop()
    await until_a_grace_period_has_passed(join)
    assert [(await status(session, call))["state"] for call in (held, abandoned)] == ["delivered"] * 2


@with_flags("--tool-grace", 0.1)
@pytest.mark.parametrize("command", ["tool.call.ack", "tool.call.progress"])
async def test_a_repeated_claim_or_progress_makes_its_connection_the_holder(session, join, command):
    _, call = await deliver(session, ACK)
    await claim(session, call, "mine")
    holder = await join()
    await holder.client.call(command, call_id=call["call_id"], claim_id="mine")
    await session.client.drop()
    await until_executors(holder, 0)
    await until_a_grace_period_has_passed(join)
    assert (await status(holder, call))["state"] == "claimed"
    await holder.call("run.cancel")
    await holder.event("tool.call.cancelled")


async def test_progress_is_passed_on_and_restarts_the_timeout(session):
    _, call = await deliver(session, {"timeout_ms": 2000})
    # The reports span 2.4 s in all, which is longer than the timeout.
    for percent in range(12):
        await asyncio.sleep(0.2)
        answer = await session.client.call("tool.call.progress", call_id=call["call_id"], progress={"done": percent})
        assert answer["accepted"]
    passed_on = session.events("tool.call.progress")[-1]["payload"]
    assert passed_on == {"call_id": call["call_id"], "tool_name": "t", "progress": {"done": 11}}
    await session.event("tool.call.result", code="outcome_unknown")
    assert not (await session.client.call("tool.call.progress", call_id=call["call_id"]))["accepted"]


async def test_status_follows_a_call_through_its_life_and_the_first_result_wins(kernel, session, model, join):
    run_id, call = await deliver(session, ACK)
    named = {"call_id": call["call_id"], "session_id": "s", "tool_name": "t", "attempt": 1}
    assert await status(session, call) == named | {"state": "delivered"}
    await session.client.drop()
    later = await join()
    await until_executors(later, 0)
    assert await status(later, call) == named | {"state": "pending"}
    await claim(later, call, "mine")
    assert await status(later, call) == named | {"state": "claimed"}
    assert await finish(later, call, "first", is_error=True)
    assert not await finish(later, call, "second")
    await later.end_of(run_id)
    await kernel.crash_and_restart()
    later = await join()
    assert not await finish(later, call, "third")
    assert await status(later, call) == named | {"state": "settled", "result": "first", "is_error": True}


async def test_the_first_late_result_is_kept_for_the_application_and_never_reaches_the_model(kernel, session, join):
    run_id, call = await deliver(session, {"timeout_ms": 50})
    await session.end_of(run_id)
    history = await session.transcript()
    assert not await finish(session, call, {"charged": 5})
    assert not await finish(session, call, "later still")
    await kernel.crash_and_restart()
    later = await join()
    settled = await status(later, call)
    assert settled["code"] == "outcome_unknown"
    assert settled["late_result"] == {"result": '{"charged":5}', "is_error": False}
    assert await later.transcript() == history


@pytest.mark.parametrize("command", ["tool.execute.result", "tool.call.ack", "tool.call.progress", "tool.call.status"])
async def test_an_unknown_call_is_not_found(client, command):
    assert (await client.refused(command, call_id="call_none", claim_id="c"))["code"] == "not_found"
