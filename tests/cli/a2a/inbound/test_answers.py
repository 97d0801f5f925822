from a2a import types as wire
from google.protobuf.json_format import MessageToDict

from agentkernel_client import Tool
from agentkernel_server.testing import Call, Reply
from tests.cli.a2a.agents import answer, events, request, said, send, state
from tests.cli.a2a.inbound.test_methods import assembled
from tests.sdk.replies import NO_TEMPERATURE, REASON, citing, refusing


async def test_a_refusal_is_a_rejected_task_with_the_reason_and_no_answer(gateway, connect_agent, model):
    agent = await connect_agent(gateway)
    model.script(refusing(), "Gladly.")
    task = await send(agent, "Do harm")
    assert (state(task), said(task), list(task.artifacts)) == ("rejected", REASON, [])
    assert task.metadata["code"] == "refusal"
    assert (await agent.get_task(wire.GetTaskRequest(id=task.id))).status == task.status
    assert answer(await send(agent, "Do good", context_id=task.context_id)) == "Gladly."


async def test_a_stream_withdraws_the_text_of_a_refusal(gateway, connect_agent, model):
    model.script(refusing())
    task = assembled(await events(await connect_agent(gateway, streaming=True), request("Do harm")))
    assert (state(task), said(task), answer(task)) == ("rejected", REASON, "")


async def test_citations_and_warnings_are_in_the_metadata_of_a_task_and_of_its_last_update(
    gateway, connect_agent, model, backend
):
    agent = await connect_agent(gateway, streaming=True)
    context_id = assembled(await events(agent, request("Hello"))).context_id
    await backend.session(context_id).provider_update(model=f"model-of-{context_id}", temperature=0.5)
    model.script(NO_TEMPERATURE, citing("Oslo.", ("Facts", "https://example.com/a")))
    last = (await events(agent, request("Capital?", context_id=context_id)))[-1].status_update
    metadata = MessageToDict(last.metadata)
    assert metadata["citations"] == [{"url": "https://example.com/a", "title": "Facts", "start": 0, "end": 5}]
    assert ["temperature = 0.5" in warning for warning in metadata["warnings"]] == [True]
    assert (await agent.get_task(wire.GetTaskRequest(id=last.task_id))).metadata == last.metadata


async def test_a_task_says_that_it_waits_for_a_detached_call_until_the_backend_answers(
    gateway, connect_agent, model, backend
):
    agent = await connect_agent(gateway, streaming=True)
    session = backend.session(assembled(await events(agent, request("Hello"))).context_id)
    await session.register(Tool("review"))
    model.script(Reply(calls=[Call("review")]), "Accepted.")
    updates = []
    async for update in agent.send_message(request("Review this", context_id=session.id)):
        updates.append(update)
        if [part.text for part in update.status_update.status.message.parts] == ["Waiting for the result of review."]:
            task = await agent.get_task(wire.GetTaskRequest(id=update.status_update.task_id))
            assert (state(task), said(task)) == ("working", "Waiting for the result of review.")
            assert await backend.answer((await anext(session.open_calls()))["call_id"], "Fine")
    assert answer(assembled(updates)) == "Accepted."
