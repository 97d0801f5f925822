import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import APIS


@pytest.mark.parametrize("api", APIS)
async def test_cancel_closes_the_providers_stream_and_keeps_the_text_so_far(session, model, api):
    await session.use(model, api)
    model.script(Reply(thinking="Hmm", text=["Once ", "upon", Gate(), " a time"]), "next")
    sent = await session.start("session.send", message="A story")
    run_id = (await session.event("model.delta", delta="upon"))["run_id"]
    assert await session.call("run.cancel") == {
        "status": "cancelling",
        "session_id": session.id,
        "run_id": run_id,
        "cancelled": True,
    }
    result = await session.client.result(sent)
    await model.requests[0].disconnected()

    assert (result["status"], result["content"], result["partial_preserved"]) == ("cancelled", "Once upon", True)
    assert session.events()[-1]["payload"].items() >= {"partial_content": "Once upon", "preserved": True}.items()
    last = (await session.messages())[-1]
    assert (last["role"], last["text"], last["metadata"]) == ("assistant", "Once upon", {"interrupted": True})
    assert (await session.send("Go on"))["content"] == "next"


async def test_a_cancelled_call_is_still_billed_for_what_the_provider_reported(session, model):
    await session.use(model, "claude")
    model.script(Reply(text=["a", Gate()], input_tokens=123))
    run_id = await session.begin("Hi")
    await session.event("model.delta")
    await session.call("run.cancel")
    assert (await session.end_of(run_id))["usage"]["input_tokens"] == 123


async def test_cancel_keeps_the_results_that_arrived_and_answers_the_other_calls(session, model):
    await session.register("t")
    model.script(Reply(calls=[Call("t", {"n": 1}), Call("t", {"n": 2})]), "fine")
    run_id = await session.begin("Go")
    await session.answer("first", input={"n": 1})
    await session.client.call("run.cancel", run_id=run_id)
    assert (await session.end_of(run_id))["partial_preserved"] is False
    await session.send("And now?")
    first, second = [turn.text for turn in model.requests[1].turns if turn.role == "tool"]
    assert first == "first"
    assert "outcome is unknown" in second


async def test_cancelling_nothing_is_no_error(session):
    finished = (await session.send("Hi"))["run_id"]
    for run_id in (None, finished, "run_unknown"):
        answer = await session.call("run.cancel", run_id=run_id)
        assert (answer["status"], answer["cancelled"]) == ("not_found", False)


async def test_a_send_straight_after_a_cancel_is_not_refused(session, model):
    gate = Gate()
    model.script(Reply(text=[gate]), "second")
    await session.begin("First")
    await gate.reached()
    await session.start("run.cancel")
    assert (await session.send("Second"))["content"] == "second"


async def test_retry_continues_a_failed_run_and_is_refused_after_a_final_answer(session, model):
    assert (await session.refused("session.retry"))["code"] == "conflict"
    model.script(Failure(400, "no"), "yes")
    failure = await session.refused("session.send", message="Hi")
    details = await session.call("run.get", run_id=failure["run_id"])
    assert (details["status"], details["code"], details["error"]) == ("failed", "provider_error", failure["error"])
    result = await session.call("session.retry")
    assert (result["content"], result["retried"]) == ("yes", True)
    assert (await session.refused("session.retry"))["code"] == "conflict"
    assert await session.transcript() == [("user", "Hi"), ("assistant", "yes")]


async def test_retry_goes_on_from_an_interrupted_answer_and_keeps_the_cache(session, model):
    await session.use(model, "claude")
    model.script(Reply(text=["Half", Gate()]), "and the rest", "more")
    await session.begin("Hi")
    await session.event("model.delta")
    await session.call("run.cancel")
    await session.call("session.retry")
    await session.send("More")
    assert [turn.text for turn in model.requests[2].turns] == ["Hi", "Half", "Continue.", "and the rest", "More"]


async def test_a_run_goes_on_when_its_client_leaves(kernel, connect, session, model):
    gate = Gate()
    model.script(Reply(text=[gate, "finished"]))
    leaver = await connect(kernel)
    run_id = await leaver.session(session.id).begin("Hi")
    await leaver.drop()
    gate.open()
    assert (await session.end_of(run_id))["content"] == "finished"
