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


async def test_a_retry_keeps_the_options_of_the_run_that_it_continues_unless_it_gives_others(session, model):
    await session.register("pay")
    model.script(Failure(401), Reply(calls=[Call("pay")]), Failure(401), '{"paid": true}')
    options = {"metadata": {"user": "u1"}, "output_schema": {"type": "object"}, "tool_choice": {"name": "pay"}}
    await session.refused("session.send", message="Pay", **options)
    request = await session.start("session.retry")
    assert (await session.answer())["run_metadata"] == {"user": "u1"}
    await session.client.failure(request)

    result = await session.call("session.retry", metadata={"user": "u2"})
    assert (result["output"], (await session.end_of(result["run_id"]))["metadata"]) == ({"paid": True}, {"user": "u2"})
    assert [isinstance(each.body.get("tool_choice"), dict) for each in model.requests] == [True, True, False, False]


@pytest.mark.edits_history
async def test_regenerating_forces_the_tool_again_only_from_the_runs_first_answer(session, model):
    await session.register("pay")
    model.script(Reply(calls=[Call("pay")]), "Paid.", "Paid again.", "Not paid.")
    run_id = await session.begin("Pay", tool_choice={"name": "pay"})
    await session.answer()
    await session.end_of(run_id)
    ids = [message["message_id"] for message in await session.messages()]
    await session.call("session.retry", from_message_id=ids[3])
    await session.call("session.retry", from_message_id=ids[1])
    assert [isinstance(each.body.get("tool_choice"), dict) for each in model.requests] == [True, False, False, True]


@pytest.mark.edits_history
async def test_a_retry_after_invalid_output_asks_for_the_last_answer_again(session, model):
    model.script("no", "no", "still no", "{}")
    failure = await session.refused("session.send", message="JSON", output_schema={"type": "object"})
    assert (failure["code"], (await session.call("session.retry"))["output"]) == ("output_invalid", {})
    assert "still no" not in model.requests[-1].text


@pytest.mark.edits_history
async def test_editing_a_message_that_a_summary_tells_of_drops_the_summary(session, model):
    await session.send("Hello")
    await session.send("I live in Paris")
    ids = [message["message_id"] for message in await session.messages()]
    await session.call("context.compact", summary="Lives in Paris", through_message_id=ids[-1])
    await session.send("I live in Rome", from_message_id=ids[2])
    assert "Paris" not in model.requests[-1].text
    assert [turn.text for turn in model.requests[-1].turns if turn.role == "user"] == ["Hello", "I live in Rome"]


async def test_an_insert_in_mid_stream_follows_the_answer_that_never_saw_it(session, model):
    model.script(Reply(["An ", gate := Gate(), "answer"]))
    run_id = await session.begin("One")
    await gate.reached()
    await session.insert("user", "Two")
    gate.open()
    await session.end_of(run_id)
    assert await session.transcript() == [("user", "One"), ("assistant", "An answer"), ("user", "Two")]
