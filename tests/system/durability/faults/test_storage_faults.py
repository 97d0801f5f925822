import asyncio
from functools import partial

import psutil
import pytest

from agentkernel_server.runtime.events.delta_buffer import RESERVED_AHEAD
from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import eventually
from tests.harness.monitoring import Scrape
from tests.system.durability import wrapper
from tests.system.durability.checks import (
    as_logged,
    calls_then_answers,
    check_files,
    claim,
    finish,
    follow,
    numbers,
    requests_of,
    status,
    types,
)

pytestmark = pytest.mark.single_node


async def until_a_commit_fails(kernel):
    await eventually(lambda: "commit failed" in kernel.log)


async def check_refused(session, command, **payload):
    refusal = await session.refused(command, **payload)
    assert (refusal["code"], refusal["retryable"], refusal["source"]) == ("storage_error", True, "storage")


async def test_on_a_full_disk_every_change_is_refused_nothing_is_published_and_reads_go_on(
    kernel, session, model, join
):
    await follow(session)
    await session.send("Before")
    before = await session.log()
    kernel.fill_disk()
    for target in (session, session.client.session("new")):
        await check_refused(target, "session.send", message="Lost?", idempotency_key="k")
        await check_refused(target, "session.message.insert", role="user", content="Lost?")
        await check_refused(target, "context.seed.add", content="Lost?")
        await check_refused(target, "tool.register", tool_name="t")
    await check_refused(session, "session.delete", permanent=True)
    assert (await session.client.refused("tool.register", tool_name="shared"))["code"] == "storage_error"
    assert (await session.call("tool.list"))["tools"] == []
    assert (await session.client.call("session.list"))["total"] == 1
    assert await session.log() == before
    assert as_logged(session.events()) == as_logged(before)
    assert len(model.requests) == 1

    kernel.free_disk()
    await session.send("Other input under the key that was refused", idempotency_key="k")
    assert numbers(session.events()) == list(range(1, len(session.events()) + 1))
    await kernel.crash_and_restart()
    later = await join()
    assert as_logged(await later.log()) == as_logged(session.events())
    await check_files(kernel, later)


async def test_a_read_only_database_refuses_changes_until_it_can_be_written(new_kernel, connect, tmp_path):
    marker = tmp_path / "read-only"
    session = (await connect(await new_kernel(fault=partial(wrapper.read_only_while, marker)))).session()
    marker.touch()
    assert "readonly" in (await session.refused("session.send", message="Hi"))["error"]
    marker.unlink()
    assert (await session.send("Hi"))["status"] == "completed"
    assert len(await session.messages()) == 2


async def test_an_answer_waits_for_space_and_the_model_is_not_paid_twice(kernel, session, model):
    model.script(Reply(["kept ", gate := Gate(), "safe"], output_tokens=7), "second")
    sending = await session.start("session.send", message="Hi")
    queued = await session.begin("Next", if_busy="queue")
    await gate.reached()
    kernel.fill_disk()
    gate.open()
    await session.event("model.delta", delta="safe")
    await until_a_commit_fails(kernel)
    assert (await session.call("session.state"))["partial_text"] == "kept safe"
    assert session.events("model.step") == []

    kernel.free_disk()
    answer = await session.client.result(sending)
    assert (answer["content"], answer["usage"]["output_tokens"]) == ("kept safe", 7)
    assert (await session.end_of(queued))["content"] == "second"
    assert as_logged(await session.log())[1:] == as_logged(session.events())
    await check_files(kernel, session)


async def test_no_call_is_sent_no_claim_granted_and_no_result_accepted_without_a_commit(kernel, session, model):
    model.script(Reply([gate := Gate(), "Calling"], calls=[Call("t")]), "done")
    await session.register("t", ack=True)
    run_id = await session.begin("Go")
    await gate.reached()
    kernel.fill_disk()
    gate.open()
    await until_a_commit_fails(kernel)
    assert await requests_of(session) == []
    kernel.free_disk()
    call = await session.next_call(attempt=1)

    kernel.fill_disk()
    await check_refused(session, "tool.call.ack", call_id=call["call_id"], claim_id="refused")
    assert (await status(session, call))["state"] == "delivered"
    kernel.free_disk()
    assert await claim(session, call, "granted")

    kernel.fill_disk()
    await check_refused(session, "tool.execute.result", call_id=call["call_id"], result="refused")
    kernel.free_disk()
    assert await finish(session, call, "accepted")
    await session.end_of(run_id)
    assert model.requests[-1].turns[-1].text == "accepted"
    assert len(await requests_of(session)) == 1


async def test_a_hand_over_that_could_not_be_stored_is_made_when_space_returns(kernel, session, model, join):
    calls_then_answers(model, "t")
    await session.register("t", ack=True)
    await session.begin("Go")
    await session.next_call()
    second = await join()
    await second.register("t", ack=True)
    kernel.fill_disk()
    await session.client.drop()
    await until_a_commit_fails(kernel)
    assert await requests_of(second) == []
    kernel.free_disk()
    assert (await second.next_call())["attempt"] == 2


async def test_a_pause_whose_time_ran_out_on_a_full_disk_ends_when_space_returns(kernel, session, model):
    model.script(Reply([gate := Gate(), "done"]))
    await session.call("provider.update", context_window_tokens=1000)
    await session.call("context.configure", pause_at=10, pause_timeout_ms=1500)
    await session.begin("word " * 200)
    await session.event("run.paused")
    kernel.fill_disk()
    gate.open()
    await until_a_commit_fails(kernel)
    kernel.free_disk()
    await session.event("run.completed")


async def test_a_cancel_that_was_refused_has_not_happened(kernel, session, model):
    model.script(Reply(["first try", Gate()]), "second try")
    await session.begin("Hi")
    await session.event("model.delta")
    kernel.fill_disk()
    await check_refused(session, "run.cancel")
    assert (await session.call("session.state"))["active_run"]["status"] == "running"
    kernel.free_disk()
    await session.event("run.completed")
    assert await session.transcript() == [("user", "Hi"), ("assistant", "second try")]
    assert "run.resumed" in types(session.events())


async def test_a_kernel_that_starts_on_a_full_disk_serves_reads_and_recovers_unasked_when_space_returns(
    kernel, session, model, join
):
    model.script(Reply([Gate()]), Reply([again := Gate(), "done"]))
    run_id = await session.begin("Hi")
    await model.wait_for_requests(1)
    await kernel.kill()
    kernel.fault = partial(wrapper.start_on_a_full_disk, kernel.wal_size)
    await kernel.start()
    later = await join()
    assert await later.transcript() == [("user", "Hi")]

    async def has_failed_twice():
        return (await Scrape.of(kernel))("commit_failures_total") > 1

    await eventually(has_failed_twice)
    kernel.free_disk()
    await asyncio.wait_for(again.reached(), 30)
    again.open()
    assert (await later.end_of(run_id))["content"] == "done"


async def test_a_stream_on_a_full_disk_stops_at_its_reserved_numbers_and_waits_without_spinning(kernel, session, model):
    count = RESERVED_AHEAD + 100
    model.script(Reply([gate := Gate(), *["x"] * count, end := Gate()]))
    run_id = await session.begin("Hi")
    await gate.reached()
    kernel.fill_disk()
    gate.open()
    await session.client.until(lambda: len(session.client.frames) >= RESERVED_AHEAD)
    await until_a_commit_fails(kernel)
    await session.call("session.get")
    assert len(session.events("model.delta")) == RESERVED_AHEAD

    # Each attempt is at least one write, and a loop with no wait makes hundreds a second.
    process = psutil.Process(kernel.process.pid)
    writes = process.io_counters().write_count
    await asyncio.sleep(1)
    assert process.io_counters().write_count - writes < 100

    kernel.free_disk()
    end.open()
    assert (await session.end_of(run_id))["content"] == "x" * count
    assert len(session.events("model.delta")) == count


@pytest.mark.parametrize("heals_by", ["the next change", "itself"])
async def test_files_that_cannot_be_written_fail_no_run_and_catch_up(new_kernel, connect, heals_by):
    kernel = await new_kernel(fault=wrapper.keep_up_often if heals_by == "itself" else None)
    session = (await connect(kernel)).session("s")
    await session.send("One")
    obstacle = kernel.folder("s") / "events.jsonl"
    obstacle.unlink()
    obstacle.mkdir()
    assert (await session.send("Two"))["status"] == "completed"
    await eventually(lambda: "cannot write the session's files" in kernel.log)
    obstacle.rmdir()
    if heals_by == "itself":
        await eventually(lambda: obstacle.is_file() and obstacle.read_text().count('"run.completed"') == 2)
    else:
        await session.insert("user", "Three")
    await check_files(kernel, session)


async def test_sigterm_on_a_full_disk_exits_0_and_the_run_goes_on_at_the_next_start(kernel, session, model, join):
    model.script(Reply(["half", Gate()]), "whole")
    run_id = await session.begin("Hi")
    await session.event("model.delta")
    kernel.fill_disk()
    assert await kernel.stop() == 0
    await kernel.start()
    assert (await (await join()).end_of(run_id))["content"] == "whole"


async def test_a_replay_retries_a_failed_read_and_leaves_no_gap_before_live_events(new_kernel, connect):
    kernel = await new_kernel(fault=wrapper.fail_every_other_read_of_events)
    writer, reader = (await connect(kernel)).session("s"), (await connect(kernel)).session("s")
    for number in range(5):
        await writer.insert("user", str(number))
    subscribing = await reader.start("events.subscribe", cursors={"s": 0})
    await reader.event("session.created")
    await writer.call("session.archive")
    await reader.client.result(subscribing)
    await reader.event("session.archived")
    assert [event["event_seq"] for event in reader.events()] == list(range(1, 8))
