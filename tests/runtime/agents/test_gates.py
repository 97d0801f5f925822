"""An approval gate outlives its tool's registration, and only an admin lifts it."""

import contextlib
import sqlite3

import pytest

from agentkernel_server.core.state.tool import ApprovalPolicy
from agentkernel_server.testing import Call, Reply
from tests.gateway.access.guard import bearer, new_token
from tests.harness import agentkernel
from tests.harness.cluster import query
from tests.harness.kernel import eventually
from tests.runtime.agents.test_child_agents import WAIT, cast, children, last_result, spawn

pytestmark = pytest.mark.edits_history

LARGE = {"properties": {"amount": {"minimum": 100}}}
PAY = Reply(calls=[Call("pay", {"amount": 500})])


@pytest.fixture
async def kernel(new_kernel, model):
    return await new_kernel("--shared-tool-seconds", 0.1, "--max-tools-per-session", 3, model=model)


@pytest.fixture
def join(kernel, connect):
    """Connects an admin and a client, which in a cluster are on different nodes."""
    tokens = [new_token(kernel, "acme", role) for role in ("admin", "client")]

    async def join():
        return [await connect(kernel, **bearer(token)) for token in tokens]

    return join


async def is_gated(session, model, reply=PAY):
    model.script(reply)
    run_id = await session.begin("Pay")
    outcomes = ("approval.updated", "tool.call.request", "tool.call.observed", "tool.call.result")
    first = await session.client.next_frame(
        lambda frame: frame.get("run_id") == run_id and frame["event_type"] in outcomes
    )
    await session.call("run.cancel", run_id=run_id)
    return first["event_type"] == "approval.updated"


async def cannot_weaken(client, session_id, **weaker):
    failure = await client.refused("tool.register", session_id, tool_name="pay", **weaker)
    return failure["code"] == "forbidden" and "only an admin" in failure["error"]


async def expire(client, name):
    async def is_gone():
        return name not in [tool["name"] for tool in (await client.call("tool.list"))["tools"]]

    await client.call("tool.unregister", tool_name=name)
    await eventually(is_gone)


def test_combined_gates_are_weaker_than_neither():
    gates = [
        ApprovalPolicy(),
        *(ApprovalPolicy(mode, when) for mode in ("deferred", "blocking") for when in (None, LARGE, {})),
    ]
    for first in gates:
        for second in gates:
            combined = first.combined_with(second)
            assert (combined.is_weaker_than(first), combined.is_weaker_than(second)) == (False, False)
    assert ApprovalPolicy("deferred").combined_with(ApprovalPolicy("blocking", LARGE)) == ApprovalPolicy("blocking")


async def test_a_sessions_gate_outlives_unregistering_a_restart_and_a_fork(kernel, join, model):
    admin, client = await join()
    await admin.call("tool.register", "s", tool_name="pay", approval="blocking", approval_when=LARGE)
    await client.call("tool.unregister", "s", tool_name="pay")
    assert await cannot_weaken(client, "s")
    await client.call("tool.register", "s", tool_name="pay", approval="blocking", approval_when=LARGE)
    await client.call("tool.unregister", "s", tool_name="pay")
    await client.call("session.fork", source_session_id="s", new_session_id="fork")
    await kernel.crash_and_restart()

    admin, client = await join()
    await client.call("tool.register", tool_name="pay")
    for session_id in ("s", "fork"):
        assert await cannot_weaken(client, session_id)
        assert await cannot_weaken(client, session_id, approval="deferred")
        assert await is_gated(client.session(session_id), model)
    assert not await is_gated(client.session("s"), model, Reply(calls=[Call("pay", {"amount": 5})]))
    assert not await is_gated(client.session("other"), model)

    await admin.call("tool.register", "s", tool_name="pay")
    await client.call("tool.unregister", "s", tool_name="pay")
    await client.call("session.close", "s")
    await client.call("tool.register", "s", tool_name="pay")
    assert not await is_gated(client.session("s"), model)


async def test_a_shared_gate_outlives_expiry_and_a_restart_and_holds_for_a_sessions_tool(kernel, join, model):
    admin, client = await join()
    await client.call("tool.register", "early", tool_name="pay")
    await admin.call("tool.register", tool_name="pay", approval="blocking")
    assert await is_gated(client.session("early"), model)
    assert await cannot_weaken(client, "late")
    await expire(admin, "pay")
    assert await cannot_weaken(client, None)
    await kernel.crash_and_restart()

    admin, client = await join()
    assert await is_gated(client.session("early"), model)
    assert await cannot_weaken(client, None)
    assert await cannot_weaken(client, "late")
    await admin.call("tool.register", "exempt", tool_name="pay")
    await client.call("tool.register", "exempt", tool_name="pay")
    assert not await is_gated(client.session("exempt"), model)

    await admin.call("tool.register", tool_name="pay")
    await client.call("tool.register", tool_name="pay")
    assert not await is_gated(client.session("early"), model)


async def test_the_gate_of_a_shared_tool_from_an_older_database_outlives_its_expiry(kernel, join):
    admin, client = await join()
    await admin.call("tool.register", tool_name="pay", approval="blocking")
    if kernel.database_url:
        query(kernel.database_url, "DELETE FROM shared_gates")
    else:
        with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database, database:
            database.execute("DELETE FROM shared_gates")
    assert await cannot_weaken(client, "s")
    await expire(admin, "pay")
    # Commits are made in order, so this one ends after the expiry's.
    await admin.call("system_prompt.set", system_prompt="Hello")
    assert await cannot_weaken(client, "s")


async def test_a_gate_holds_for_the_built_in_tool_that_takes_the_name_back(join, model):
    admin, client = await join()
    await admin.call("session.update", "s", toolsets=["agents"])
    await admin.call("tool.register", "s", tool_name="agent_spawn", approval="blocking")
    await client.call("tool.unregister", "s", tool_name="agent_spawn")
    assert await is_gated(client.session("s"), model, Reply(calls=[spawn("child")]))


async def test_a_gate_put_on_after_the_spawn_holds_for_a_childs_own_tool_and_for_its_fork(join, model):
    admin, client = await join()
    lead = client.session("lead")
    await lead.call("session.update", toolsets=["agents"])
    await lead.register("pay")
    cast(model, lead=[Reply(calls=[spawn("a"), spawn("b"), Call("agent_wait")]), "done"], a=["ok"], b=["ok"])
    await lead.send("lead")
    with_own, with_copy = (await children(lead)).values()
    await with_own.register("pay")
    await admin.call("tool.register", "lead", tool_name="pay", approval="blocking")
    await client.call("session.fork", source_session_id=with_copy.id, new_session_id="fork")
    assert await is_gated(with_own, model)
    assert await is_gated(client.session("fork"), model)

    for session in (lead, with_copy):
        await session.call("tool.unregister", tool_name="pay")
    assert await cannot_weaken(client, with_copy.id)
    assert await is_gated(with_own, model)


async def reimport(kernel, session, tmp_path):
    assert (await agentkernel("export", tmp_path / "out", session.id, *kernel.where)).returncode == 0
    await session.call("session.delete", permanent=True)
    assert (await agentkernel("import", tmp_path / "out", *kernel.where)).returncode == 0
    return session


@pytest.mark.parametrize("copied_by", ["fork", "import"])
async def test_a_copy_of_a_child_has_no_more_tools_and_no_fewer_gates(kernel, client, model, tmp_path, copied_by):
    lead = client.session("lead")
    await lead.call("session.update", toolsets=["agents"])
    await lead.register("own")
    for name in ("pay", "withheld"):
        await client.call("tool.register", tool_name=name)
    task = spawn("a", tools=["own", "pay"], ask_first=["own", "pay"])
    cast(model, lead=[Reply(calls=[task, Call("agent_wait")]), "done"], a=["ok"])
    await lead.send("lead")
    child = (await children(lead))["a"]

    if copied_by == "fork":
        await client.call("session.fork", source_session_id=child.id, new_session_id="fork")
    copy = client.session("fork") if copied_by == "fork" else await reimport(kernel, child, tmp_path)

    assert await is_gated(copy, model)
    assert list(model.requests[-1].tools) == ["own", "pay"]
    assert await is_gated(copy, model, Reply(calls=[Call("own")]))


async def test_an_import_of_a_child_keeps_the_gates_that_its_ancestors_got_later(kernel, client, model, tmp_path):
    lead = client.session("lead")
    await lead.call("session.update", toolsets=["agents"])
    await lead.register("pay")
    cast(model, lead=[Reply(calls=[spawn("a"), Call("agent_wait")]), "done"], a=["ok"])
    await lead.send("lead")
    child = (await children(lead))["a"]
    await lead.register("pay", approval="blocking")

    assert await is_gated(await reimport(kernel, child, tmp_path), model)


async def test_a_parent_cannot_name_tools_for_a_childs_fork_that_the_childs_agent_lacks(client, model):
    await client.call("agent.put", name="lead", toolsets=["agents"], handoffs=["helper"])
    await client.call("agent.put", name="helper", shared_tools=["pay"])
    for name in ("pay", "withheld"):
        await client.call("tool.register", tool_name=name)
    task = spawn("a", agent="helper", tools=["pay", "withheld", "*"])
    cast(model, lead=[Reply(calls=[task, Call("agent_wait")]), "done"], a=["ok"])
    await (lead := client.session("lead")).send("lead", agent="lead")
    await client.call("session.fork", source_session_id=(await children(lead))["a"].id, new_session_id="fork")
    await client.session("fork").send("Hi")
    assert model.requests[-1].tools == ["pay"]


async def test_the_gate_of_an_unregistered_tool_survives_an_export(kernel, client, model, tmp_path):
    session = client.session("s")
    await session.register("pay", approval="blocking", approval_when=LARGE)
    await session.call("tool.unregister", tool_name="pay")
    await reimport(kernel, session, tmp_path)
    await client.call("tool.register", tool_name="pay")
    assert await is_gated(session, model)
    assert not await is_gated(session, model, Reply(calls=[Call("pay", {"amount": 5})]))


async def test_a_parent_cannot_decide_for_a_gate_that_was_registered_in_its_child(join, model):
    admin, _ = await join()
    lead = admin.session("lead")
    await lead.call("session.update", toolsets=["agents"])
    await lead.register("pay")
    cast(model, lead=[Reply(calls=[spawn("a")]), WAIT, last_result], a=["ok", PAY])
    await lead.send("lead")
    child = (await children(lead))["a"]
    await child.register("pay", approval="blocking")
    await child.begin("Pay")
    approval_id = (await child.event("approval.updated"))["payload"]["approval_id"]
    model.script(Reply(calls=[Call("agent_decide", {"approval_id": approval_id, "approve": True})]))
    assert "a person must decide" in (await lead.send("Approve it"))["content"]


@pytest.mark.parametrize("session_id", ["s", None])
async def test_kept_gates_are_limited_and_an_admin_makes_room(join, session_id):
    admin, _ = await join()

    async def come_and_go(name, **gate):
        await admin.call("tool.register", session_id, tool_name=name, **gate)
        await (admin.call("tool.unregister", session_id, tool_name=name) if session_id else expire(admin, name))

    for name in "abcc":
        await come_and_go(name, approval="blocking")
    failure = await admin.refused("tool.register", session_id, tool_name="d", approval="blocking")
    assert (failure["code"], "such as 'a'" in failure["error"]) == ("limit_exceeded", True)
    await come_and_go("a")
    await come_and_go("d", approval="blocking")


async def test_an_admins_exemption_from_a_shared_gate_does_not_pass_to_a_clients_fork(join, model):
    admin, client = await join()
    await admin.call("tool.register", "s", tool_name="pay")
    await admin.call("tool.register", tool_name="pay", approval="blocking")
    for forker, fork_id, gated in ((admin, "by-admin", False), (client, "by-client", True)):
        await forker.call("session.fork", source_session_id="s", new_session_id=fork_id)
        assert await is_gated(client.session(fork_id), model) == gated
    assert await cannot_weaken(client, "by-client")
