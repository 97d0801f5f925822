"""Structured output and the images of tools, as artifacts; and the text of a task's history."""

import json

import pytest
from a2a import types as wire
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from agentkernel_client import Tool, ToolResult
from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.a2a.agents import Gateway, asking, begin, events, request, send
from tests.cli.a2a.inbound.test_input import PNG

SCHEMA = {"type": "object", "properties": {"ids": {"type": "array", "maxItems": 3}}, "required": ["ids"]}
WITH_SCHEMA = {"agentkernel.output_schema": SCHEMA}


def data_of(artifact):
    [part] = artifact.parts
    assert part.media_type == "application/json"
    return MessageToDict(part.data)


async def test_structured_output_is_a_data_artifact_with_exact_integers(gateway, backend, connect_agent, model):
    agent, streamer = await connect_agent(gateway), await connect_agent(gateway, streaming=True)
    model.script("Not JSON.", '{"ids": [17, 1234567890123456789]}')
    *_, last, end = await events(streamer, request("List", metadata=WITH_SCHEMA))
    expected = {"ids": [17, "1234567890123456789"]}
    update = last.artifact_update
    assert (data_of(update.artifact), update.append, update.last_chunk) == (expected, False, True)
    [stored] = (await agent.get_task(wire.GetTaskRequest(id=end.status_update.task_id))).artifacts
    assert stored == update.artifact

    for depth, has_data in [(28, True), (40, False)]:
        model.script(text := '{"ids": [], "deep": ' + '{"a": ' * depth + "1" + "}" * (depth + 1))
        [artifact] = (await send(agent, "List", metadata=WITH_SCHEMA)).artifacts
        assert (data_of(artifact) if has_data else json.loads(artifact.parts[0].text)) == json.loads(text)
    with pytest.raises(errors.InvalidParamsError, match="give a JSON Schema"):
        await send(agent, "List", metadata={"agentkernel.output_schema": "object"})


async def test_the_config_file_gives_an_agent_its_schema_and_skills(
    served_kernel, backend, start, tmp_path, connect_agent, model
):
    await backend.agent_put(name="lister", shared_tools=[])
    await backend.register(Tool("not_for_lister", str))
    text = """[agents.lister]
        output_schema = { type = "object", required = ["ids"] }
        skills = [{ id = "list", name = "List", description = "Lists ids." }]"""
    agent = await connect_agent(await start(Gateway(tmp_path, served_kernel, text, "--agent", "lister")))
    model.script('{"ids": [1]}')
    assert [data_of(each) for each in (await send(agent, "List")).artifacts] == [{"ids": [1]}]
    card = await agent.get_extended_agent_card(wire.GetExtendedAgentCardRequest())
    assert ([each.id for each in card.skills], card.default_output_modes[0]) == (["list"], "application/json")
    with pytest.raises(errors.InvalidParamsError, match="schema of its own"):
        await send(agent, "List", metadata=WITH_SCHEMA)
    await backend.unregister("not_for_lister")


async def test_each_image_of_a_tool_is_a_file_artifact_that_a_stream_gets_once(gateway, backend, connect_agent, model):
    agent, streamer = await connect_agent(gateway), await connect_agent(gateway, streaming=True)
    await backend.register(Tool("chart", lambda call: ToolResult("Drawn.", images=[PNG + bytes(call.input["n"])] * 2)))
    gate = Gate()
    model.script(
        Reply(calls=[Call("chart", {"n": 1})]),
        Reply([gate], calls=[Call("chart", {"n": 2})]),
        asking("Like this?"),
        "Here.",
    )
    task = await begin(agent, "Draw")
    await gate.reached()
    stream = streamer.subscribe(wire.SubscribeToTaskRequest(id=task.id))
    streamed = list((await anext(stream)).task.artifacts)
    gate.open()
    async for event in stream:
        streamed += [event.artifact_update.artifact] if event.HasField("artifact_update") else []
        if event.status_update.status.state == wire.TaskState.TASK_STATE_INPUT_REQUIRED:
            await begin(agent, "Yes", wire.Part(raw=PNG, media_type="image/png"), task_id=task.id)
    await backend.unregister("chart")

    first, *images = (await agent.get_task(wire.GetTaskRequest(id=task.id))).artifacts
    assert first.parts[0].text == "Here."
    assert [(each.parts[0].filename, each.parts[0].media_type, each.parts[0].raw) for each in images] == [
        (f"chart-{number}.png", "image/png", PNG + bytes(step)) for step in (1, 2) for number in (1, 2)
    ]
    assert [each for each in streamed if each.artifact_id != "answer"] == images
    for wanted, count in [(True, 5), (False, 0)]:
        listing = wire.ListTasksRequest(context_id=task.context_id, include_artifacts=wanted)
        assert len((await agent.list_tasks(listing)).tasks[0].artifacts) == count


async def test_a_redacted_reply_leaves_the_history(gateway, backend, connect_agent, model, served_kernel):
    agent = await connect_agent(gateway)
    model.script(asking("Your address?"), "Thanks.")
    task = await send(agent, "Ship it")
    await send(agent, "12 Elm Street", task_id=task.id)
    session = backend.session(task.context_id)
    [reply] = (await session.messages(query="Elm"))["messages"]
    await session.message_redact(message_id=reply["message_id"])
    history = (await agent.get_task(wire.GetTaskRequest(id=task.id))).history
    assert [each.parts[0].text for each in history] == ["Ship it", "Your address?", "[This content was removed.]"]
    assert (
        "Elm" not in str(await session.store_list()) + (served_kernel.folder(session.id) / "events.jsonl").read_text()
    )


async def test_a_decision_for_an_earlier_approval_does_not_decide_the_next(gateway, backend, connect_agent, model):
    agent, paid = await connect_agent(gateway), []
    await backend.register(Tool("pay_twice", lambda call: paid.append(call.input["sum"]), approval="blocking"))
    model.script(Reply(calls=[Call("pay_twice", {"sum": 1}), Call("pay_twice", {"sum": 1000})]), "Done.")
    task = await send(agent, "Pay")
    first = MessageToDict(task.status.message.parts[1].data)["approval_id"]
    await backend.approval_decide(approval_id=first, approve=True)
    stale = ParseDict({"data": {"approve": True, "approval_id": first}}, wire.Part())
    with pytest.raises(errors.InvalidParamsError, match="another approval"):
        await send(agent, stale, task_id=task.id)
    done = await send(agent, "No, too much", task_id=task.id)
    await backend.unregister("pay_twice")
    assert paid == [1]
    assert [each.parts[0].text for each in done.history[1:]] == [
        'May pay_twice run with {"sum": 1000}? Say yes or no.',
        "no, too much",
    ]
