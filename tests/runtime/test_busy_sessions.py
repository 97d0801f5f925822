import json

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply


@pytest.fixture
async def gate(session, model):
    """The session is in a run that has said "one" and waits at this gate."""
    gate = Gate()
    model.script(Reply(text=["one", gate]))
    await session.begin("1")
    await session.event("model.delta")
    return gate


async def test_a_second_send_is_rejected_and_leaves_nothing(session, gate):
    failure = await session.refused("session.send", message="2")
    assert (failure["code"], failure["retryable"]) == ("session_busy", True)
    assert await session.transcript() == [("user", "1")]


async def test_queued_runs_go_in_order_and_their_input_enters_history_when_they_start(session, model, gate):
    model.script("two", "four")
    queued = [await session.send(text, if_busy="queue", wait=False) for text in "234"]
    assert [each["status"] for each in queued] == ["queued"] * 3
    state = await session.call("session.state")
    assert [run["run_id"] for run in state["queued_runs"]] == [each["run_id"] for each in queued]
    assert await session.transcript() == [("user", "1")]
    await session.call("run.cancel", run_id=queued[1]["run_id"])
    gate.open()
    await session.end_of(queued[2]["run_id"])
    assert [text for _, text in await session.transcript()] == ["1", "one", "2", "two", "4", "four"]
    withdrawn = [event["event_type"] for event in session.events() if event["run_id"] == queued[1]["run_id"]]
    assert withdrawn == ["run.queued", "run.cancelled"]


async def test_steers_and_queued_messages_can_be_read_until_they_enter_history(session, model, gate):
    model.script("two", "three")
    steered = await session.send("steer", if_busy="steer", wait=False)
    await session.start("session.message.insert", role="user", content="inserted")
    note = {"name": "a.txt", "media_type": "text/plain", "data": "aGk="}
    queued = await session.send("later", documents=[note], if_busy="queue", wait=False)
    unread = (await session.call("session.state"))["unread_messages"]
    assert [each["run_id"] for each in unread] == [steered["run_id"], queued["run_id"]]
    assert '"aGk="' in json.dumps(unread)
    assert '"aGk="' not in json.dumps(await session.call("session.state", omit_media=True))
    gate.open()
    await session.end_of(queued["run_id"])
    stored = {each["message_id"]: each["content"] for each in (await session.call("session.messages"))["messages"]}
    assert [stored[each["message_id"]] for each in unread] == [each["content"] for each in unread]
    assert "unread_messages" not in await session.call("session.state")


async def test_an_unread_message_that_would_overfill_the_frame_is_left_out_of_the_state(session, gate):
    for text in ("a" * (17 << 20), "b" * (17 << 20), "c"):
        await session.send(text, if_busy="queue", wait=False)
    unread = (await session.call("session.state"))["unread_messages"]
    assert [each["content"][0]["text"][0] for each in unread] == ["a", "c"]


async def test_an_interruption_cancels_the_active_run_and_goes_before_the_queue(session, model, gate):
    model.script("urgent done", "later done")
    queued = await session.begin("later", if_busy="queue")
    await session.send("urgent", if_busy="interrupt")
    await session.end_of(queued)
    assert [text for _, text in await session.transcript()] == [
        "1",
        "one",
        "urgent",
        "urgent done",
        "later",
        "later done",
    ]
    assert len(session.events("run.cancelled")) == 1


async def test_a_run_does_not_end_with_a_steer_unread(session, model, gate):
    model.script("two")
    steered = await session.start("session.send", message="2", if_busy="steer")
    await session.call("session.get")
    gate.open()
    result = await session.client.result(steered)
    assert (result["content"], result["traces"]) == ("two", 2)
    assert {event["run_id"] for event in session.events()} == {result["run_id"]}
    assert [event["payload"]["content"] for event in session.events("model.completed")] == ["two"]
    assert [text for _, text in await session.transcript()] == ["1", "one", "2", "two"]


async def test_a_steer_outlives_the_cancel_of_its_run(session, gate):
    await session.begin("2", if_busy="steer")
    await session.call("run.cancel")
    assert [text for _, text in await session.transcript()] == ["1", "one", "2"]


async def test_steers_and_inserts_wait_for_the_results_of_open_calls(session, model):
    await session.register("t")
    model.script(Reply(calls=[Call("t")]), "done")
    run_id = await session.begin("Go")
    call = await session.next_call()
    assert await session.begin("steer", if_busy="steer") == run_id
    inserted = await session.insert("assistant", "note")
    await session.call("tool.execute.result", call_id=call["call_id"], result="result")
    await session.end_of(run_id)
    messages = await session.messages()
    assert [message["text"] for message in messages] == ["Go", "", "result", "steer", "note", "done"]
    assert messages[4]["message_id"] == inserted


@pytest.mark.parametrize("if_busy", ["queue", "interrupt", "steer"])
async def test_in_an_idle_session_every_choice_starts_a_run(session, if_busy):
    assert (await session.send("Hi", if_busy=if_busy))["status"] == "completed"
    assert session.events()[0]["event_type"] == "run.started"


async def test_a_wrong_interruption_cancels_nothing(session, gate):
    failure = await session.refused("session.send", message="2", if_busy="interrupt", from_message_id="msg_none")
    assert failure["code"] == "not_found"
    gate.open()
    await session.event("run.completed")


async def test_a_failure_does_not_stop_the_queue(session, model, gate):
    model.script(Failure(400, "no"), "three")
    runs = [await session.begin(text, if_busy="queue") for text in "23"]
    gate.open()
    assert [(await session.end_of(run_id))["status"] for run_id in runs] == ["failed", "completed"]


async def test_running_sessions_are_listed_with_their_phase(session, gate):
    listing = await session.client.call("runtime.sessions")
    [run] = [run for run in listing["runs"] if run["session_id"] == session.id]
    assert (run["status"], run["phase"]) == ("running", "model")
    assert listing["running_run_count"] == len(listing["runs"])


async def test_finished_runs_are_listed_in_order_of_finishing_with_usage_by_model(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    gate = Gate()
    model.script(Reply(text=[gate, "slow"], input_tokens=7, output_tokens=1), "fast")
    slow = await client.session("a").begin("Slow", metadata={"user": "u1"})
    await gate.reached()
    fast = (await client.session("b").send("Fast"))["run_id"]
    first = await client.call("run.list")
    assert [run["run_id"] for run in first["runs"]] == [fast]
    gate.open()
    await client.session("a").end_of(slow)

    rest = await client.call("run.list", cursor=first["next_cursor"])
    [run] = rest["runs"]
    assert (run["run_id"], run["metadata"], run["usage_by_model"]["scripted"]["input_tokens"]) == (
        slow,
        {"user": "u1"},
        7,
    )
    assert await client.call("run.list", cursor=rest["next_cursor"]) == rest | {"runs": []}
    assert (await client.call("run.list", limit=1))["has_more"]
    assert (await client.call("run.list", "a"))["runs"] == [run]
    assert (await client.refused("run.list", cursor="soon"))["code"] == "invalid_request"
    assert "u1" not in model.requests[0].raw.decode()
