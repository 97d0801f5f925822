import asyncio

import pytest

from agentkernel_server.testing import Failure, Gate, Reply
from tests.system.durability.checks import calls_then_answers, types


async def test_sends_that_race_under_one_key_share_one_run_and_its_events(model, join):
    model.script(Reply([gate := Gate(), "once"]))
    senders = [await join() for _ in range(4)]
    sends = await asyncio.gather(*(each.start("session.send", message="Hi", idempotency_key="k") for each in senders))
    for sender in senders:
        await sender.call("session.get")
    gate.open()
    answers = [await sender.client.result(send) for sender, send in zip(senders, sends, strict=True)]
    assert answers == [answers[0] | {"content": "once"}] * 4
    assert [types(sender.events())[-1] for sender in senders] == ["run.completed"] * 4
    assert len(model.requests) == 1


async def test_a_repeat_gives_the_first_outcome_after_a_crash_whatever_it_was(kernel, session, model, join):
    model.script("done", Failure(400), Reply(["cut", Gate()]))
    completed = await session.send("One", idempotency_key="1")
    failed = await session.refused("session.send", message="Two", idempotency_key="2")
    sending = await session.start("session.send", message="Three", idempotency_key="3")
    await session.event("model.delta", delta="cut")
    await session.call("run.cancel")
    cancelled = await session.client.result(sending)
    await kernel.crash_and_restart()

    later = await join()
    assert await later.send("One", idempotency_key="1") == completed
    assert await later.refused("session.send", message="Two", idempotency_key="2") == failed
    assert await later.send("Three", idempotency_key="3", wait=False) == cancelled
    assert len(model.requests) == 3


@pytest.mark.parametrize("if_busy", ["queue", "steer", "interrupt"])
async def test_a_repeat_in_a_busy_session_queues_steers_or_interrupts_nothing(session, model, if_busy):
    gate = Gate()
    model.respond_with(lambda request: Reply([gate, "done"]))
    await session.begin("First")
    first, second = [await session.begin("Second", if_busy=if_busy, idempotency_key="k") for _ in range(2)]
    gate.open()
    assert first == second
    assert (await session.end_of(first))["status"] == "completed"
    assert [text for role, text in await session.transcript() if role == "user"] == ["First", "Second"]
    assert (await session.call("session.state"))["active_run"] is None


@pytest.mark.parametrize(
    ("command", "given", "other"),
    [
        ("session.send", {"message": "Hi"}, {"metadata": {"user": 2}}),
        ("session.retry", {}, {"limits": {"max_steps": 3}}),
        ("session.message.insert", {"role": "user", "content": "Hi"}, {"role": "assistant"}),
        ("context.seed.add", {"content": "Hi"}, {"content": "Bye"}),
    ],
)
async def test_a_keyed_command_has_one_effect_and_other_input_under_its_key_is_a_conflict(
    kernel, session, join, command, given, other
):
    await session.insert("user", "Before")
    answer = await session.call(command, **given, idempotency_key="k")
    log = await session.log()
    await kernel.crash_and_restart()
    later = await join()
    assert await later.call(command, **given, idempotency_key="k") == answer
    assert (await later.refused(command, **given | other, idempotency_key="k"))["code"] == "conflict"
    assert await later.log() == log


async def test_a_key_is_scoped_to_its_session_and_deleted_with_it(session, client):
    runs = [await session.send("Hi", idempotency_key="k")]
    runs.append(await client.session("other").send("Hi", idempotency_key="k"))
    await session.call("session.delete", permanent=True)
    runs.append(await session.send("Hi", idempotency_key="k"))
    assert len({run["run_id"] for run in runs}) == 3


async def test_a_refused_send_does_not_use_up_its_key(session, model):
    model.script(Reply([gate := Gate(), "done"]))
    run_id = await session.begin("First")
    assert (await session.refused("session.send", message="Second", idempotency_key="k"))["code"] == "session_busy"
    gate.open()
    await session.end_of(run_id)
    assert (await session.send("Second", idempotency_key="k"))["run_id"] != run_id


async def test_a_sender_that_comes_back_with_its_key_is_given_the_call_that_waited(kernel, session, model, join):
    calls_then_answers(model, "t")
    model.script(Reply([Gate()]))
    await session.register("t")
    await session.begin("Go", idempotency_key="k")
    await model.wait_for_requests(1)
    await kernel.crash_and_restart()
    later = await join()
    await later.call("events.subscribe", cursors={"s": 0}, observe=True)
    await later.event("tool.call.observed")
    await later.call("events.unsubscribe")
    sending = await later.start("session.send", message="Go", idempotency_key="k")
    await later.answer()
    assert (await later.client.result(sending))["content"] == "done"
