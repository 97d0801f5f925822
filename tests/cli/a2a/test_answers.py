from a2a import types as wire
from google.protobuf.json_format import MessageToDict

from tests.cli.a2a.agents import answer, events, request, said, send, state
from tests.cli.a2a.test_methods import assembled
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
