"""An executor is told to stop when another connection's result settles its call."""

import pytest

from tests.system.durability.checks import calls_then_answers, claim, finish, follow, status, types, until_executors


@pytest.fixture(autouse=True)
def one_call(model):
    calls_then_answers(model, "t")


@pytest.mark.parametrize("options", [{}, {"ack": True}, {"idempotent": True}], ids=["plain", "ack", "idempotent"])
async def test_an_executor_that_does_not_follow_the_session_is_told(session, join, options):
    executor = await join()
    await executor.client.call("tool.register", tool_name="t", **options)
    run_id = await session.begin("Go")
    call = await executor.next_call()
    await claim(executor, call, "mine")
    assert await finish(session, call, "from elsewhere")
    await session.end_of(run_id)
    await status(executor, call)
    assert types(executor.events()) == ["tool.call.request", "tool.call.cancelled"]


@pytest.mark.parametrize("command", ["tool.call.status", "tool.call.progress"])
@pytest.mark.parametrize("end", ["result", "cancel"])
async def test_every_executor_of_an_idempotent_call_is_told(session, join, command, end):
    await follow(session, observe=True)
    first, second = await join(), await join()
    await first.register("t", idempotent=True)
    run_id = await session.begin("Go")
    call = await first.next_call()
    await first.client.drop()
    await until_executors(session, 0)
    await second.register("t", idempotent=True)
    await second.next_call()
    first = await join()
    await first.client.call(command, call_id=call["call_id"])
    await (finish(session, call) if end == "result" else session.call("run.cancel"))
    await session.end_of(run_id)
    for executor in (first, second):
        await status(executor, call)
        assert [each["payload"] for each in executor.events("tool.call.cancelled")] == [{"call_id": call["call_id"]}]
