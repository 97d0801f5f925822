import asyncio
import json
import time
from functools import partial

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness.forks import FORKS
from tests.system.durability import wrapper
from tests.system.durability.checks import (
    as_logged,
    calls_then_answers,
    check_files,
    finish,
    follow,
    numbers,
    text_of,
    types,
    with_flags,
)


async def pause(session, timeout_ms=600_000):
    await session.call("provider.update", context_window_tokens=1000)
    await session.call("context.configure", pause_at=10, pause_timeout_ms=timeout_ms)
    run_id = await session.begin("word " * 200)
    await session.event("run.paused")
    return run_id


async def test_a_streaming_run_starts_its_step_again_with_no_client_there(kernel, session, model, join):
    model.script(Reply(["half ", "said", Gate()]), "all of it")
    run_id = await session.begin("Hi")
    await session.event("model.delta", delta="said")
    await kernel.crash_and_restart()
    await model.wait_for_requests(2)

    later = await join()
    assert (await later.end_of(run_id))["content"] == "all of it"
    assert await later.transcript() == [("user", "Hi"), ("assistant", "all of it")]
    assert model.requests[1].raw == model.requests[0].raw
    await follow(later, session.events()[-1]["event_seq"])
    resumed = later.events()[0]
    assert (resumed["event_type"], resumed["payload"]) == ("run.resumed", {"reason": "restart"})
    whole = session.events() + later.events()
    assert text_of(whole[: types(whole).index("model.step")]) == "all of it"
    assert types(whole).count("run.started") == types(whole).count("run.completed") == 1


async def test_queued_runs_and_an_unread_steer_go_on_in_order(kernel, session, model, join):
    model.script(Reply([Gate()]))
    model.respond_with(lambda request: f"re: {request.turns[-1].text.split()[-1]}")
    await session.begin("one")
    await model.wait_for_requests(1)
    queued = [await session.begin(text, if_busy="queue") for text in ("two", "withdrawn", "three")]
    await session.call("run.cancel", run_id=queued[1])
    await session.begin("steer", if_busy="steer")
    await kernel.crash_and_restart()

    later = await join()
    await later.end_of(queued[2])
    texts = [text for _, text in await later.transcript()]
    assert texts == ["one", "steer", "re: steer", "two", "re: two", "three", "re: three"]


async def test_a_waiting_run_keeps_its_results_and_takes_the_rest_from_any_connection(kernel, session, model, join):
    calls_then_answers(model, "t", "t")
    await session.register("t")
    run_id = await session.begin("Go")
    await session.answer("before")
    second = await session.next_call()
    await kernel.crash_and_restart()

    later = await join()
    assert (await later.call("session.state"))["pending_tools"] == [{"call_id": second["call_id"], "tool_name": "t"}]
    assert await finish(later, second, "after")
    assert (await later.end_of(run_id))["content"] == "done"
    assert [turn.text for turn in model.requests[-1].turns[-2:]] == ["before", "after"]
    assert len(model.requests) == 2


async def test_a_paused_run_stays_paused_until_it_is_resumed(kernel, session, model, join):
    run_id = await pause(session)
    await kernel.crash_and_restart()
    later = await join()
    assert (await later.call("run.get", run_id=run_id))["phase"] == "paused"
    assert model.requests == []
    await later.call("run.resume")
    assert (await later.end_of(run_id))["status"] == "completed"


@with_flags("--reconnect-seconds", 0)
async def test_deadlines_are_kept_and_do_not_begin_again(kernel, client, model, connect):
    seconds = 3
    model.respond_with(
        lambda request: Reply(calls=[Call("t")]) if request.turns[-1].text == "call" else Reply([Gate()])
    )
    paused, waiting, limited = (client.session(name) for name in ("paused", "waiting", "limited"))
    await waiting.register("t", timeout_ms=seconds * 1000)
    await waiting.begin("call")
    call = await waiting.next_call()
    await pause(paused, seconds * 1000)
    run_id = await limited.begin("stream", limits={"max_duration_ms": seconds * 1000})
    passed = time.monotonic() + seconds
    await kernel.kill()
    await asyncio.sleep(passed - time.monotonic())
    await kernel.start()

    # The first responses show that the deadlines have passed, so the timers did not restart.
    later = await connect(kernel)
    assert (await later.call("tool.call.status", call_id=call["call_id"]))["code"] == "outcome_unknown"
    assert (await later.call("run.get", run_id=run_id))["code"] == "budget_exceeded"
    assert (await later.call("session.state", "paused"))["active_run"]["phase"] == "model"


async def test_a_deadline_that_is_still_ahead_fires_after_the_restart(kernel, session, join):
    run_id = await pause(session, 2000)
    await kernel.crash_and_restart()
    later = await join()
    assert (await later.end_of(run_id))["status"] == "completed"
    assert {"reason": "timeout"} in [event["payload"] for event in await later.log()]


async def test_five_crashes_in_one_step_fail_the_run_and_retry_continues_it(kernel, session, model, join):
    model.script(*[Reply([Gate()])] * 5, "next", "at last")
    run_id = await session.begin("Hi")
    queued = await session.begin("And then", if_busy="queue")
    for crash in range(1, 6):
        await model.wait_for_requests(crash)
        await kernel.crash_and_restart()

    later = await join()
    failed = await later.end_of(run_id)
    assert (failed["status"], failed["code"]) == ("failed", "interrupted")
    assert (await later.end_of(queued))["content"] == "next"
    assert types(await later.log()).count("run.resumed") == 4
    first_answer = (await later.messages())[-1]["message_id"]
    assert (await later.call("session.retry", from_message_id=first_answer))["content"] == "at last"


async def test_crashes_in_other_steps_and_while_waiting_do_not_add_up(kernel, session, model, join):
    stalls = [Reply([Gate()])] * 4
    model.script(*stalls, Reply(calls=[Call("t")]), *stalls, "done")
    await session.register("t", idempotent=True)
    run_id = await session.begin("Go")
    for request in range(1, 5):
        await model.wait_for_requests(request)
        await kernel.crash_and_restart()
    for _ in range(5):
        executor = await join()
        await executor.register("t", idempotent=True)
        call = await executor.next_call()
        await kernel.crash_and_restart()
    await finish(await join(), call)
    for request in range(6, 10):
        await model.wait_for_requests(request)
        await kernel.crash_and_restart()
    assert (await (await join()).end_of(run_id))["content"] == "done"


@pytest.mark.single_node
async def test_a_run_goes_on_when_the_first_read_after_a_start_fails(kernel, session, model, join):
    model.script(Reply([Gate()]), Reply(["again", gate := Gate()]))
    run_id = await session.begin("Hi")
    await model.wait_for_requests(1)
    kernel.fault = wrapper.fail_the_first_load
    await kernel.crash_and_restart()
    await gate.reached()

    later = await join()
    await follow(later)
    gate.open()
    assert (await later.end_of(run_id))["content"] == "again"
    assert len(model.requests) == 2


async def test_no_number_is_used_again_and_only_a_crash_leaves_a_gap(kernel, session, model, join):
    model.script("one two", Reply(["lost ", "words", Gate()]), "three")
    await follow(session)
    await session.send("Hi")
    assert await kernel.stop() == 0
    await kernel.start()
    second = await join()
    await follow(second, session.events()[-1]["event_seq"])
    run_id = await second.begin("More")
    await second.event("model.delta", delta="words")
    sent = session.events() + second.events()
    assert numbers(sent) == list(range(1, len(sent) + 1))

    await kernel.crash_and_restart()
    third = await join()
    await third.end_of(run_id)
    log = await third.log()
    resumed = types(log).index("run.resumed")
    assert as_logged(log[:resumed]) == as_logged(sent[:resumed])
    assert set(types(sent[resumed:])) <= {"model.delta"}
    assert log[resumed]["event_seq"] > len(sent)


async def test_a_reused_session_id_continues_the_sequence_numbers_after_a_crash(kernel, session, model, join):
    model.script(Reply(["word", Gate()]))
    await follow(session)
    await session.begin("Hi")
    await session.event("model.delta")
    await session.call("session.delete", permanent=True)
    await kernel.crash_and_restart()
    later = await join()
    await later.insert("user", "Anew")
    assert (await later.log())[0]["event_seq"] == (await session.event("session.deleted"))["event_seq"] + 1


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data, id="behind"),
        pytest.param(lambda data: data[:-9], id="torn"),
        pytest.param(lambda data: data[:-1], id="no newline"),
        pytest.param(lambda data: data[:-20] + bytes(20), id="zeros"),
        pytest.param(lambda data: data * 3, id="repeated"),
        pytest.param(None, id="missing"),
    ],
)
@pytest.mark.parametrize("last_line", ["short", "large"])
@pytest.mark.single_node
async def test_the_files_catch_up_with_no_repeated_or_torn_line(kernel, session, join, damage, last_line):
    await session.send("Line one\nand 🙂 two")
    if last_line == "large":
        await session.insert("user", "and 🙂 two " * 60_000)
    kernel.fault = partial(wrapper.die_at_commit, FORKS.RawValue("i", 1), committed=True)
    await kernel.crash_and_restart()
    doomed = await join()
    with pytest.raises(ConnectionError):
        await doomed.call("session.update", title="Only in the database")
    await kernel.exit_code()
    for name in ("messages.jsonl", "events.jsonl"):
        path = kernel.folder("s") / name
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()

    kernel.fault = None
    await kernel.start()
    await check_files(kernel, await join())
    assert json.loads((kernel.folder("s") / "session.json").read_bytes())["title"] == "Only in the database"


@with_flags("--tool-grace", 1)
async def test_a_call_with_no_executor_after_a_restart_settles_when_the_grace_period_ends(kernel, session, model, join):
    calls_then_answers(model, "t")
    await session.register("t")
    run_id = await session.begin("Go")
    await session.next_call()
    await kernel.crash_and_restart()
    assert (await (await join()).end_of(run_id))["content"] == "done"
    assert "outcome is unknown" in model.requests[-1].turns[-1].text
