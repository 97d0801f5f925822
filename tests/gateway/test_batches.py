"""A client may ask for the frames that are ready together as one message."""

import json

import pytest
from websockets.asyncio.client import connect

from agentkernel_server.testing import Reply


@pytest.mark.parametrize("headers", [{}, {"AgentKernel-Batch": "1"}])
async def test_only_a_client_that_asks_gets_arrays_and_they_hold_every_frame_in_order(kernel, session, model, headers):
    model.script(Reply([f"{number} " for number in range(1000)] + ["x" * 70_000, "end"]))
    await session.send("Count")
    log, messages, frames = await session.log(), [], []
    async with connect(kernel.url, additional_headers=headers) as socket:
        assert json.loads(await socket.recv())["request_id"] == "hello"
        payload = {"cursors": {session.id: 0}}
        await socket.send(json.dumps({"command": "events.subscribe", "request_id": 1, "payload": payload}))
        while not frames or frames[-1]["type"] == "event":
            messages.append(await socket.recv())
            frames += decoded if isinstance(decoded := json.loads(messages[-1]), list) else [decoded]
    assert [each["event_seq"] for each in frames[:-1]] == [each["event_seq"] for each in log]
    arrays = [each for each in messages if each.startswith("[")]
    assert (bool(arrays), [each for each in arrays if len(each) > 34_000]) == (bool(headers), [])
