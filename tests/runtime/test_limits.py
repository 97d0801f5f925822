import itertools

import pytest

from agentkernel_server.testing import Call, Gate, Reply


def call_for_ever(model, inputs):
    """The tool is not registered, so each call is answered by the kernel at once."""
    model.respond_with(lambda request: Reply(calls=[Call("t", next(inputs))], input_tokens=90, output_tokens=10))


@pytest.mark.parametrize(("given", "allowed"), [(None, 10), (0, 10), (2, 2)])
async def test_the_same_call_too_often_in_a_row_fails_the_run_before_it_is_made(session, model, given, allowed):
    await session.register("t")
    call_for_ever(model, itertools.cycle([{"a": 1, "b": 2}, {"b": 2, "a": 1}]))
    sent = await session.start("session.send", message="Go", max_repeated_tool_calls=given)
    for _ in range(allowed):
        await session.answer()
    assert (await session.client.failure(sent))["code"] == "tool_loop"
    assert len(session.events("tool.call.request")) == allowed
    model.script("recovered")
    assert (await session.call("session.retry"))["content"] == "recovered"


async def test_a_run_has_200_steps_unless_it_is_given_a_limit(session, model):
    call_for_ever(model, ({"n": number} for number in itertools.count()))
    failure = await session.refused("session.send", message="Go")
    assert (failure["code"], len(model.requests)) == ("budget_exceeded", 200)
    assert "max_steps of 200" in failure["error"]


async def test_a_runs_limits_are_laid_over_its_sessions(session, model):
    call_for_ever(model, ({"n": number} for number in itertools.count()))
    await session.call("session.update", limits={"max_steps": 2, "max_total_tokens": 250})
    assert "max_steps of 2" in (await session.refused("session.send", message="Go"))["error"]
    failure = await session.refused("session.retry", limits={"max_steps": 50})
    assert "max_total_tokens of 250" in failure["error"]
    assert (failure["usage"]["input_tokens"], failure["usage"]["output_tokens"]) == (270, 30)


async def test_the_duration_limit_ends_a_run_that_is_streaming(session, model):
    await session.send("Warm up")
    model.script(Reply(text=["for ever", Gate()]))
    failure = await session.refused("session.send", message="Go", limits={"max_duration_ms": 300})
    assert (failure["code"], session.events("run.failed")[0]["payload"]) == ("budget_exceeded", failure)


async def test_the_duration_limit_ends_a_run_that_waits_for_a_tool(session, model):
    await session.register("t")
    await session.send("Warm up")
    model.script(Reply(calls=[Call("t")]))
    assert (await session.refused("session.send", message="Go", limits={"max_duration_ms": 2000}))[
        "code"
    ] == "budget_exceeded"
    assert session.events("tool.call.result")[0]["payload"]["code"] == "outcome_unknown"


async def test_an_answer_cut_by_max_tokens_says_so(session, model):
    model.script(Reply(text="It was a dark and", stop_reason="max_tokens"))
    result = await session.send("A story")
    assert (result["status"], result["stop_reason"]) == ("completed", "max_tokens")
