"""A node keeps to its memory limit whichever node a large command comes from."""

import sys

import pytest

from agentkernel_server.testing import Call, Reply

MIB = 1 << 20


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
