from a2a import types as wire

from agentkernel_server.testing import Failure, Gate, Reply
from tests.cli.a2a.agents import answer, send, state
from tests.cli.a2a.inbound.test_methods import assembled


async def test_a_task_that_fails_for_its_output_keeps_no_rejected_text(gateway, connect_agent, model, backend):
    """Only the application can give a task a schema, by retrying its run."""
    streamer = await connect_agent(gateway, streaming=True)
    model.script(Failure(400), Reply(["Wrong", gate := Gate()]), "Wrong again", "Still wrong")
    first = await send(await connect_agent(gateway), "Count")
    retried = await backend.session(first.context_id).call(
        "session.retry", {"output_schema": {"type": "object"}, "wait": False}
    )
    await gate.reached()
    stream = streamer.subscribe(wire.SubscribeToTaskRequest(id=retried["run_id"]))
    seen = [await anext(stream)]
    gate.open()
    seen += [each async for each in stream]
    assert (state(seen[-1].status_update), answer(assembled(seen))) == ("failed", "")
