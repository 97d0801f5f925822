"""A cluster of the previous release's nodes is upgraded node by node."""

import asyncio
import signal

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import Refused, eventually
from tests.harness.cluster import Cluster
from tests.harness.kernel import COMMAND, killed_at_the_end
from tests.harness.services import query
from tests.system.durability.deployment import flags_for
from tests.system.upgrade.load import Load

pytestmark = [pytest.mark.long, pytest.mark.timeout(900), pytest.mark.edits_history]

SECRET = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}
_MIGRATING = "SELECT 1 FROM chores WHERE name != 'import_session_folders'"
VIDEO = "data:video/mp4;base64,AAAAGGZ0eXBtcDQy"
OF_A_TENANT = [
    ("agent.put", {"name": "support"}),
    ("budget.set", {"account": "ada", "max_tokens": 10**9, "period": "total"}),
    ("hook.register", {"name": "mask"}),
    ("schedule.put", {"name": "later", "session_id": "later", "message": "Hi", "at": "2999-01-01T00:00Z"}),
    ("feed.pull", {}),
    ("tool.call.list", {}),
    ("session.purge", {"account": "nobody", "permanent": True}),
]
OF_A_SESSION = [
    ("session.update", {"hooks": {"input": "mask"}}),
    ("session.update", {"retention_days": 1}),
    ("session.update", {"account": "ada"}),
    ("session.update", {"agent": "support"}),
    ("session.update", {"limits": {"max_cost_usd": 1}}),
    ("session.send", {"message": "Hi", "account": "ada"}),
    ("session.send", {"message": "Hi", "agent": "support"}),
    ("session.send", {"message": "Hi", "limits": {"max_cost_usd": 1}}),
    ("session.send", {"message": "Hi", "shared_tools": []}),
    ("session.send", {"message": "Hi", "provider": {"model": "other"}}),
    ("session.send", {"message": "Hi", "videos": [VIDEO]}),
    ("tool.register", {"tool_name": "ask", "external": True}),
    ("tool.register", {"tool_name": "dump", "max_result_tokens": 500}),
    ("context.configure", {"pause_at": 50, "on_pause": "summarize"}),
    ("context.summarize", {}),
    ("context.revert", {"version": 0}),
    ("provider.update", {"unset": ["temperature"]}),
    ("session.store.set", {"key": "k", "value": 1}),
]


@pytest.fixture
async def start_cluster(old, tmp_path, services, model):
    async def start(size):
        clusters.append(Cluster(tmp_path, services, *flags_for(model), size=size, env=SECRET, command=old.command))
        return await clusters[-1].start()

    async with killed_at_the_end() as clusters:
        yield start


async def replace(cluster, node, number=signal.SIGTERM):
    await asyncio.to_thread(node.end, number)
    if number == signal.SIGKILL:
        await asyncio.to_thread(cluster.expire, node)
    node.command = COMMAND
    await asyncio.to_thread(cluster.launch_node, node)


async def outcome(client, command, session_id, payload):
    try:
        return await client.call(command, session_id, **payload)
    except Refused as refusal:
        return "upgrade" if "upgrade every node" in refusal.payload["error"] else refusal.payload


async def not_refused(client, session_id, features):
    """Returns the new features that got another answer than the advice to upgrade every node."""
    outcomes = [(*each, await outcome(client, each[0], session_id, each[1])) for each in features]
    return [each for each in outcomes if each[-1] != "upgrade"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
async def test_nothing_is_lost_or_repeated_under_load(start_cluster, connect, model, number):
    cluster = await start_cluster(3)
    async with Load(cluster, model).running() as load:
        for node in cluster.nodes:
            await load.progress()
            if node is not cluster.nodes[0]:
                assert await not_refused(await connect(cluster.nodes[0]), None, OF_A_TENANT) == []
            load.out_of_service.add(node)
            await replace(cluster, node, number)
            load.out_of_service.clear()
            await load.rebalance()
        await eventually(lambda: not query(cluster.database_url, _MIGRATING), 120)
        for node in cluster.nodes:
            client = await connect(node)
            for command, payload in OF_A_TENANT:
                await client.call(command, **payload)
        await load.progress()
        await load.finish_and_check()
    assert query(cluster.database_url, "SELECT 1 FROM documents WHERE instr(body, $1) > 0", b'"user":"user') == []


@pytest.mark.parametrize("owner", [0, 1], ids=["new owner", "old owner"])
async def test_a_new_node_refuses_what_an_old_node_would_ignore(start_cluster, connect, model, owner):
    cluster = await start_cluster(2)
    await replace(cluster, cluster.nodes[0])
    # A session stays on the node of the connection that has registered its tools.
    executor = (await connect(cluster.nodes[owner])).session("s")
    await executor.register("refund", approval="blocking")
    await executor.send("Hello.")
    client = await connect(cluster.nodes[0])
    assert await not_refused(client, "s", OF_A_SESSION) == []

    model.script(Reply(calls=[Call("refund", {"sum": 500})]))
    run_id = await executor.begin("Refund.")
    decision = {"approval_id": (await executor.event("approval.updated"))["payload"]["approval_id"], "approve": True}
    assert await outcome(client, "approval.decide", None, decision | {"input": {"sum": 5}}) == "upgrade"
    assert (await client.call("approval.decide", **decision))["accepted"]
    call = await executor.next_call()
    assert await outcome(client, "tool.call.detach", None, {"call_id": call["call_id"]}) == "upgrade"
    await client.call("tool.execute.result", call_id=call["call_id"], result="done")
    assert (await executor.end_of(run_id))["status"] == "completed"

    redaction = {"message_id": (await executor.messages())[0]["message_id"]}
    fork = {"source_session_id": "s", "new_session_id": "trial", "temporary": True}
    assert await not_refused(client, "s", [("session.message.redact", redaction), ("session.fork", fork)]) == []
    assert cluster.host_of("s") is cluster.nodes[owner]


async def test_an_old_node_does_not_start_again_once_a_new_one_has(start_cluster, old):
    cluster = await start_cluster(1)
    [node] = cluster.nodes
    await replace(cluster, node)
    await node.stop()
    node.command = old.command
    with pytest.raises(AssertionError, match="upgrade AgentKernel"):
        await node.start()
