"""The official 1.x client, over both transports."""

import pytest
from a2a import types as wire
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from agentkernel_client import Tool
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.cli.a2a.agents import answer, asking, begin, events, request, said, send, state
from tests.harness import eventually

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
def binding(request):
    return request.param


@pytest.fixture
async def agent(gateway, connect_agent, binding):
    return await connect_agent(gateway, binding=binding)


@pytest.fixture
async def streamer(gateway, connect_agent, binding):
    return await connect_agent(gateway, binding=binding, streaming=True)


def assembled(stream):
    task = wire.Task()
    task.CopyFrom(stream[0].task)
    for each in stream[1:]:
        if each.HasField("artifact_update"):
            append_artifact_to_task(task, each.artifact_update)
        else:
            task.status.CopyFrom(each.status_update.status)
    return task


async def has_text(agent, task):
    return answer(await agent.get_task(wire.GetTaskRequest(id=task.id)))


async def test_a_context_is_a_session_and_a_task_is_a_run(agent, model, backend):
    model.script(Reply("One.", input_tokens=7, output_tokens=2), "Two.")
    first = await send(agent, "Count")
    second = await send(agent, "Go on", context_id=first.context_id)
    assert (state(first), answer(first), answer(second)) == ("completed", "One.", "Two.")
    assert (first.metadata["usage"]["input_tokens"], first.metadata["usage"]["output_tokens"]) == (7, 2)
    assert [turn.text for turn in model.requests[1].turns] == ["Count", "One.", "Go on"]
    runs = (await backend.session(first.context_id).run_list())["runs"]
    assert [run["run_id"] for run in runs] == [first.id, second.id]
    assert await agent.get_task(wire.GetTaskRequest(id=first.id)) == first
    assert [message.parts[0].text for message in first.history] == ["Count"]
    assert not (await agent.get_task(wire.GetTaskRequest(id=first.id, history_length=0))).history


async def test_the_answer_streams_as_an_artifact_while_the_model_writes(streamer, model):
    gate, seen = Gate(), []
    model.script(Reply(["Once ", gate, "upon"]))
    async for each in streamer.send_message(request("Tell")):
        seen.append(each)
        if each.HasField("artifact_update"):
            gate.open()
    chunks = [each.artifact_update for each in seen if each.HasField("artifact_update")]
    assert [(each.artifact.parts[0].text, each.append, each.last_chunk) for each in chunks] == [
        ("Once ", False, False),
        ("upon", True, False),
        ("", True, True),
    ]
    assert [state(seen[0].task), state(seen[1].status_update), state(seen[-1].status_update)] == [
        "submitted",
        "working",
        "completed",
    ]


async def test_text_before_a_tool_call_or_a_retry_is_replaced(streamer, model, backend):
    @backend.tool
    def look() -> str:
        return "Seen"

    await backend.tool_list()
    model.script(Reply("Let me look.", calls=[Call("look")]), Reply("It is br", cut=True), "It is blue.")
    seen = await events(streamer, request("What colour?"))
    assert answer(assembled(seen)) == "It is blue."
    assert "Calling look." in [said(each.status_update) for each in seen if each.status_update.status.message.parts]


async def test_a_failed_run_is_a_failed_task_that_says_why(agent, model):
    model.script(Failure(400, "No such model"))
    sent = request("Hello")
    [first], [again] = await events(agent, sent), await events(agent, sent)
    assert (state(first.task), first.task.metadata["code"]) == ("failed", "provider_error")
    assert "No such model" in said(first.task)
    assert again == first


async def test_a_repeated_message_id_starts_nothing_new(agent, streamer, model):
    gate = Gate()
    model.script(Reply(["Only ", gate, "once"]))
    sent = request("Hello")
    first = await begin(agent, "Hello", message_id=sent.message.message_id)
    await gate.reached()
    during = streamer.send_message(sent)
    seen = [await anext(during)]
    gate.open()
    seen += [each async for each in during]
    [after] = await events(agent, sent)
    assert [(each.id, answer(each)) for each in (assembled(seen), after.task)] == [(first.id, "Only once")] * 2
    with pytest.raises(errors.InvalidParamsError, match="used for another message"):
        await send(agent, "Other words", message_id=sent.message.message_id)
    assert len(model.requests) == 1


async def test_a_question_is_input_required_and_each_reply_continues_the_task_once(agent, streamer, model):
    model.script(asking("Which city?"), asking("Which day?"), "Booked.")
    task = assembled(await events(streamer, request("Book a trip")))
    assert (state(task), said(task)) == ("input_required", "Which city?")
    with pytest.raises(errors.InvalidParamsError, match=f"{task.id} in this context waits for input"):
        await send(agent, "Oslo", context_id=task.context_id)
    reply = request("Oslo", task_id=task.id)
    for _ in range(2):
        [second] = await events(agent, reply)
        assert (second.task.id, state(second.task), said(second.task)) == (task.id, "input_required", "Which day?")
    done = assembled(await events(streamer, request("Monday", task_id=task.id, context_id=task.context_id)))
    assert (done.id, state(done), answer(done)) == (task.id, "completed", "Booked.")
    assert [turn.text for turn in model.requests[2].turns if turn.role == "tool"] == ["Oslo", "Monday"]
    assert "a2a:" not in model.requests[2].text
    history = (await agent.get_task(wire.GetTaskRequest(id=task.id))).history
    assert [each.parts[0].text for each in history] == ["Book a trip", "Which city?", "Oslo", "Which day?", "Monday"]
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await send(agent, "Tuesday", task_id=task.id)


async def test_a_task_is_cancelled_with_its_text_so_far_and_the_next_in_its_context_runs(agent, model):
    gate = Gate()
    model.script(Reply(["Half ", gate, "done"]), "Next.")
    task = await begin(agent, "Long job")
    another = {"context_id": task.context_id, "message_id": "another"}
    queued = await begin(agent, "Another", **another)
    await eventually(lambda: has_text(agent, task))
    assert state(await agent.get_task(wire.GetTaskRequest(id=queued.id))) == "submitted"
    cancelled = await agent.cancel_task(wire.CancelTaskRequest(id=task.id))
    assert (state(cancelled), answer(cancelled)) == ("canceled", "Half ")
    await model.requests[0].disconnected()
    assert answer(await send(agent, "Another", **another)) == "Next."
    with pytest.raises(errors.TaskNotCancelableError):
        await agent.cancel_task(wire.CancelTaskRequest(id=queued.id))


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("Yes.", "Paid 5"),
        ("no, too much", "Error: The tool was not run, because approval was denied. The reason given: too much"),
        (ParseDict({"data": {"approve": True}}, wire.Part()), "Paid 5"),
    ],
    ids=["yes", "no", "data"],
)
async def test_an_approval_is_input_required_and_only_a_clear_reply_decides_it(agent, model, backend, reply, result):
    def pay(amount: int) -> str:
        return f"Paid {amount}"

    await backend.register(Tool.from_function(pay, approval="blocking"))
    model.script(Reply(calls=[Call("pay", {"amount": 5})]), "Done.")
    task = await send(agent, "Pay")
    assert (state(task), said(task)) == ("input_required", 'May pay run with {"amount": 5}? Say yes or no.')
    assert MessageToDict(task.status.message.parts[1].data)["input"] == {"amount": 5}
    with pytest.raises(errors.InvalidParamsError, match="waits for an approval"):
        await send(agent, "yes, but only 3", task_id=task.id)
    with pytest.raises(errors.InvalidParamsError, match="no field 'input'"):
        await send(agent, ParseDict({"data": {"approve": True, "input": {"amount": 3}}}, wire.Part()), task_id=task.id)
    done = await send(agent, reply, task_id=task.id)
    assert (done.id, answer(done), model.requests[1].turns[-1].text) == (task.id, "Done.", result)


async def test_a_subscriber_gets_the_text_so_far_and_then_all_the_rest(agent, streamer, model):
    gate = Gate()
    model.script(Reply(["Well, ", gate, "hm."], calls=asking("Sure?").calls), "Good.")
    task = await begin(agent, "Think")
    await eventually(lambda: has_text(agent, task))
    seen = []
    async for each in streamer.subscribe(wire.SubscribeToTaskRequest(id=task.id)):
        seen.append(each)
        gate.open()
        if state(each.status_update) == "input_required":
            assert answer(assembled(seen)) == "Well, hm."
            await send(agent, "Sure", task_id=task.id)
    assert (answer(seen[0].task), answer(assembled(seen)), state(assembled(seen))) == ("Well, ", "Good.", "completed")
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await anext(streamer.subscribe(wire.SubscribeToTaskRequest(id=task.id)))


async def test_tasks_are_listed_newest_first_by_page_and_by_filter(agent, model, backend):
    model.script("One.", "Not a task.", "Two.", asking("Three?"))
    first = await send(agent, "1")
    context = {"context_id": first.context_id}
    other = await backend.session(first.context_id).send("From the backend")
    second, third = await send(agent, "2", **context), await send(agent, "3", **context)

    async def listed(**query):
        return await agent.list_tasks(wire.ListTasksRequest(**query))

    page = await listed(page_size=2, **context)
    rest = await listed(page_size=2, page_token=page.next_page_token, include_artifacts=True, **context)
    assert [(each.id, answer(each)) for each in page.tasks] == [(third.id, ""), (second.id, "")]
    assert (list(rest.tasks), rest.next_page_token, rest.total_size) == ([first], "", 3)
    assert [each.id for each in (await listed(status="TASK_STATE_INPUT_REQUIRED")).tasks] == [third.id]
    assert (await listed(status_timestamp_after=second.status.timestamp)).total_size == 2
    with pytest.raises(errors.InvalidParamsError, match="pageToken"):
        await listed(page_token="nonsense")
    for unknown in (other.run_id, "no such task"):
        with pytest.raises(errors.TaskNotFoundError):
            await agent.get_task(wire.GetTaskRequest(id=unknown))
        with pytest.raises(errors.TaskNotFoundError):
            await agent.cancel_task(wire.CancelTaskRequest(id=unknown))


async def test_the_extended_card_names_the_tenants_tools(agent, backend):
    await backend.register(Tool("weather", str, description="The forecast."))
    card = await agent.get_extended_agent_card(wire.GetExtendedAgentCardRequest())
    assert ("weather", "The forecast.") in [(each.name, each.description) for each in card.skills]
