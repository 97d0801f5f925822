"""Steps with many calls and large metadata: what is sent when, and what is stored."""

import asyncio

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually
from tests.system.durability.checks import (
    as_logged,
    calls_then_answers,
    claim,
    finish,
    follow,
    requests_of,
    status,
    until_a_grace_period_has_passed,
    until_claim_timeouts_have_passed,
    with_flags,
)
from tests.system.durability.connections.test_slow_clients import MIB, small_outbox, stop_reading

pytestmark = pytest.mark.edits_history

CALLS = 150
METADATA = {"notes": "m" * 90_000}


async def serve(executor, count):
    calls = [(await executor.client.event("tool.call.request"))["payload"] for _ in range(count)]
    await asyncio.gather(*(finish(executor, call) for call in calls))
    return calls


async def last_call_state(session):
    call = (await session.call("session.state"))["pending_tools"][-1]
    return (await status(session, call))["state"]


async def whole_log(session):
    page = await session.call("events.pull")
    assert not page["has_more"]
    return page["events"]


def stored_bytes(kernel):
    return (kernel.folder("s") / "events.jsonl").stat().st_size


@small_outbox
@pytest.mark.parametrize("follows", [False, True], ids=["only executes", "follows"])
async def test_calls_wait_until_their_executor_has_read_the_earlier_ones(kernel, session, model, join, follows):
    calls_then_answers(model, *["t"] * CALLS)
    executor = await join()
    await executor.register("t")
    if follows:
        await follow(executor)
    resume_reading = stop_reading(executor)
    run_id = await session.begin("Go", metadata=METADATA)
    await session.event("tool.call.observed")
    assert await last_call_state(session) == "pending"
    resume_reading()
    calls = await serve(executor, CALLS)
    assert [(call["input"], call["attempt"], call["run_metadata"]) for call in calls] == [
        ({"n": n}, 1, METADATA) for n in range(CALLS)
    ]
    assert (await session.end_of(run_id))["content"] == "done"
    assert stored_bytes(kernel) < MIB // 2


@with_flags("--max-outbox-bytes", MIB, "--tool-grace", 0.1)
async def test_calls_of_many_sessions_wait_for_a_slow_executor_past_the_grace(client, model, join):
    calls_then_answers(model, "t")
    executor = await join()
    await executor.client.call("tool.register", tool_name="t")
    resume_reading = stop_reading(executor)
    sessions = [client.session(f"s{number}") for number in range(30)]
    runs = [await each.begin("Go", metadata={"notes": f"{each.id} " * 100_000}) for each in sessions]
    await eventually(lambda: len(client.events("model.step")) == len(sessions))
    await until_a_grace_period_has_passed(join)
    resume_reading()
    await serve(executor, len(sessions))
    for each, run_id in zip(sessions, runs, strict=True):
        await each.end_of(run_id)
    assert [event["payload"]["result"] for event in client.events("tool.call.result")] == ["ok"] * len(sessions)


@small_outbox
async def test_an_executor_that_reconnects_with_a_replay_gets_every_call(session, model, join):
    calls_then_answers(model, *["t"] * CALLS)
    gone = await join()
    await gone.client.call("tool.register", tool_name="t", ack=True)
    run_id = await session.begin("Go", metadata=METADATA)
    await gone.event("tool.call.request", input={"n": CALLS - 1})
    await gone.client.drop()
    back = await join()
    resume_reading = stop_reading(back)
    await back.client.start("events.subscribe", cursors={"quiet": 0, "s": 0}, observe=True)
    await back.client.start("tool.register", tool_name="t", ack=True)
    await last_call_state(session)
    resume_reading()
    assert {call["attempt"] for call in await serve(back, CALLS)} == {2}
    assert (await session.end_of(run_id))["content"] == "done"
    replayed = back.events("tool.call.observed")
    assert [event["payload"]["run_metadata"] for event in replayed] == [METADATA] * CALLS


@small_outbox
async def test_a_subscriber_is_not_closed_by_calls_that_a_faster_executor_reads(session, model, join):
    calls_then_answers(model, *["t"] * CALLS)
    slow = await join()
    await follow(slow, observe=True)
    resume_reading = stop_reading(slow)
    await session.register("t")
    run_id = await session.begin("Go", metadata=METADATA)
    await serve(session, CALLS)
    await session.end_of(run_id)
    resume_reading()
    await slow.event("run.completed")
    assert as_logged(slow.events()) == as_logged(await whole_log(session))


@small_outbox
async def test_one_commit_of_many_large_events_closes_no_reader(session, model):
    calls_then_answers(model, "t")
    await follow(session)
    await session.register("t")
    run_id = await session.begin("Go")
    call = await session.next_call()
    for _ in range(8):
        await session.insert("user", "x" * (MIB // 2))
    model.respond_with(lambda request: "done")
    await finish(session, call)
    await session.end_of(run_id)
    assert [len(event["payload"]["content"]) for event in session.events("message.added")[1:]] == [MIB // 2] * 8


async def test_a_new_attempt_stores_neither_input_nor_metadata_again(kernel, session, model, join):
    large = {"text": "i" * 50_000}
    model.script(Reply(calls=[Call("t", large)]))
    await session.call("session.update", metadata=METADATA)
    await follow(session, observe=True)
    sizes = []
    for attempt in (1, 2, 3):
        executor = await join()
        await executor.register("t", ack=True)
        if attempt == 1:
            await session.begin("Go", metadata={"run": METADATA})
        call = await executor.next_call(attempt=attempt)
        assert (call["input"], call["run_metadata"], call["session_metadata"]) == (large, {"run": METADATA}, METADATA)
        await session.event("tool.call.observed", attempt=attempt)
        sizes.append(stored_bytes(kernel))
        await executor.client.drop()
    assert sizes[-1] - sizes[0] < 10_000
    last = session.events("tool.call.observed")[-1]
    await kernel.crash_and_restart()
    pulled = await (await join()).call("events.pull", since_seq=last["event_seq"] - 1, limit=1)
    assert pulled["events"] == as_logged([last])


@small_outbox
async def test_approvals_store_the_run_metadata_once_and_still_show_it(kernel, session, model, join):
    calls_then_answers(model, *["t"] * 50)
    await session.register("t", approval="blocking")
    await session.begin("Go", metadata=METADATA)
    shown = [(await session.event("approval.updated"))["payload"] for _ in range(50)]
    assert [each["run_metadata"] for each in shown] == [METADATA] * 50
    assert stored_bytes(kernel) < MIB // 2
    if kernel.database_url is None:
        assert sum(path.stat().st_size for path in kernel.data_dir.glob("kernel.db*")) < 3 * MIB
    await kernel.crash_and_restart()
    later = await join()
    assert (await later.call("approval.list"))["approvals"] == shown
    assert [each["payload"] for each in await later.log() if each["event_type"] == "approval.updated"] == shown
    for _ in ("open", "decided"):
        decided = await later.call("approval.decide", approval_id=shown[0]["approval_id"], approve=False)
        assert decided["run_metadata"] == METADATA


@with_flags("--claim-seconds", 0.2)
async def test_a_busy_executor_is_not_sent_its_queued_call_again_but_an_idle_one_is(session, model, join):
    calls_then_answers(model, "t", "t")
    await session.register("t", ack=True)
    await session.begin("Go")
    running, queued = await session.next_call(), await session.next_call()
    await claim(session, running, "mine")
    before = await requests_of(session)
    await until_claim_timeouts_have_passed(join)
    assert await requests_of(session) == before
    await finish(session, running)
    await session.next_call(call_id=queued["call_id"], attempt=before[-1]["attempt"] + 1)
