"""A node keeps to its memory limit whichever node a large command comes from."""

import asyncio
import sys

import pytest

from agentkernel_server.testing import Call, Reply
from tests.gateway.access.test_memory import LARGE, MIB, UPLOADS_OF_32_MIB, stall


@pytest.mark.skipif(sys.platform != "linux", reason="the kernel measures its memory through /proc")
async def test_an_owner_refuses_a_forwarded_result_that_does_not_fit_and_its_call_stays_open(new_cluster, on, model):
    cluster = new_cluster()
    owner, edge = cluster.nodes
    owner.flags += ["--memory-limit-bytes", str(128 * MIB)]
    await cluster.start()
    model.script(Reply(calls=[Call("fetch")]), "Done")
    executor, answerer = await on(owner), await on(edge)
    await executor.register("fetch")
    await executor.call("session.send", message="Go", wait=False)
    call_id = (await executor.event("tool.call.request"))["payload"]["call_id"]

    failure = await answerer.refused("tool.execute.result", call_id=call_id, result="x" * 16 * MIB)
    assert (failure["code"], failure["retryable"]) == ("overloaded", True)
    assert (await answerer.call("tool.execute.result", call_id=call_id, result="Less"))["accepted"]
    await executor.event("run.completed")
    assert cluster.host_of("s") is owner


@pytest.mark.edits_history
async def test_a_call_does_not_time_out_while_its_result_waits_for_memory_on_another_node(new_cluster, on, model):
    cluster = await new_cluster(*UPLOADS_OF_32_MIB, "--ping-seconds", 600).start()
    owner, edge = cluster.nodes
    sender = await on(owner)
    stalled, earlier, executor, small = [await on(edge) for _ in range(4)]
    await stall(stalled.client, small.client)
    await stall(earlier.client, small.client)
    model.script(Reply(calls=[Call("fetch")]), "Done")
    await sender.call("events.subscribe")
    await executor.register("fetch", timeout_ms=50)
    await sender.begin("Go")
    answer = asyncio.create_task(
        executor.call("tool.execute.result", call_id=(await executor.next_call())["call_id"], result=LARGE)
    )
    await asyncio.sleep(0.3)
    await stalled.client.drop()
    await earlier.client.drop()
    assert (await answer)["accepted"]
    assert cluster.host_of("s") is owner
