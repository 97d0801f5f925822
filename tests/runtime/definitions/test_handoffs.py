"""Passing a session to another agent, and starting one as a child."""

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import agentkernel

pytestmark = pytest.mark.edits_history


@pytest.fixture
async def desk(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    for tool in ("search", "refund"):
        await client.call("tool.register", tool_name=tool)
    triage = {
        "shared_tools": ["search"],
        "toolsets": ["agents"],
        "limits": {"max_steps": 6},
        "context": {"pause_at": 99},
    }
    await client.call("agent.put", name="triage", system_prompt="Triage", handoffs=["billing", "absent"], **triage)
    billing = {"shared_tools": ["refund"], "provider": {"model": "careful"}, "limits": {"max_steps": 50}}
    await client.call("agent.put", name="billing", description="Refunds money.", system_prompt="Billing", **billing)
    session = client.session()
    await session.call("session.update", agent="triage", agent_version=1)
    return session


def handing(*names):
    return Reply(calls=[Call("agent_handoff", {"agent": name}) for name in names])


async def test_a_hand_off_switches_the_session_and_the_run_from_the_next_step(desk, model):
    model.script(handing("billing"), "Refunded.")
    run = await desk.end_of(await desk.begin("My money"))
    await desk.send("Thanks")

    first, *later = model.requests
    assert (first.system, "agent_handoff" in first.tools, b"billing: Refunds money." in first.raw) == (
        "Triage",
        True,
        True,
    )
    assert [(each.system, each.model, each.tools) for each in later] == [("Billing", "careful", ["refund"])] * 2
    assert [each["agent"] for each in (await desk.call("run.steps", run_id=run["run_id"]))["steps"]] == [
        "triage",
        "billing",
    ]
    info = await desk.call("session.info")
    assert (run["agent"], info["agent"], info["agent_pinned"], info["handed_off_from"]) == (
        "billing",
        "billing",
        False,
        "triage",
    )
    assert (await desk.event("session.updated"))["payload"]["session"]["agent"] == "billing"


async def test_a_run_keeps_its_limits_after_a_hand_off(desk, model):
    model.script(handing("billing"))
    model.respond_with(lambda request: Reply(calls=[Call("unknown", {"n": len(model.requests)})]))
    assert ((await desk.refused("session.send", message="Go"))["code"], len(model.requests)) == ("budget_exceeded", 6)


@pytest.mark.parametrize(
    ("names", "errors", "agent"),
    [
        (["absent"], [True], "triage"),
        (["triage"], [True], "triage"),
        (["billing", "billing"], [False, True], "billing"),
    ],
)
async def test_only_one_hand_off_to_a_listed_agent_that_exists_takes_effect(desk, model, names, errors, agent):
    model.script(handing(*names))
    await desk.send("Go")
    assert [event["payload"]["is_error"] for event in desk.events("tool.call.result")] == errors
    assert (await desk.call("session.info"))["agent"] == agent


@pytest.mark.parametrize(
    ("given", "system", "name", "tool"),
    [({"agent": "billing"}, "Billing", "careful", "refund"), ({}, "Triage", "scripted", "search")],
)
async def test_a_child_has_the_named_agent_or_else_its_parents(desk, model, given, system, name, tool):
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Task", **given}), Call("agent_wait")]))
    await desk.send("Go", provider={"temperature": 0.5, "api_key": "of-run"})
    (child,) = [each for each in model.requests if each.turns[0].text == "Task"]
    assert (child.system, child.model, child.body["temperature"]) == (system, name, 0.5)
    assert [each for each in child.tools if not each.startswith("agent_") or each == "agent_handoff"] == [tool]
    assert child.headers["authorization"] == "Bearer of-run"


async def test_a_named_child_gets_no_shared_tool_that_the_session_has_ruled_out(desk, model):
    await desk.call("session.update", shared_tools=["search"])
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Task", "agent": "billing"}), Call("agent_wait")]))
    await desk.send("Go")
    assert [each.tools for each in model.requests if each.turns[0].text == "Task"] == [["search"]]


async def test_a_fork_keeps_the_agent_but_does_not_pause(desk):
    await desk.client.call("session.fork", source_session_id=desk.id, new_session_id="fork")
    info = await desk.client.call("session.info", "fork")
    assert (info["agent"], info["agent_pinned"], info["settings"]["context"]["pause_at"]["value"]) == (
        "triage",
        True,
        0,
    )


async def test_a_hand_off_does_not_undo_a_clients_later_choice(desk, model):
    gate = Gate()
    model.script(Reply([gate], calls=[Call("agent_handoff", {"agent": "billing"})]))
    run_id = await desk.begin("Go")
    await desk.call("session.update", agent="")
    gate.open()
    assert ((await desk.end_of(run_id))["agent"], (await desk.call("session.info"))["agent"]) == ("billing", None)


@pytest.mark.single_node
async def test_an_export_keeps_the_agent_and_its_hand_off(new_kernel, connect, model, tmp_path):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    for name in ("a", "b"):
        await client.call("agent.put", name=name, handoffs=["b"])
    model.script(handing("b"))
    await client.session("s").send("Go", agent="a")
    assert (await agentkernel("export", tmp_path / "export", "--data-dir", kernel.data_dir)).returncode == 0
    await client.call("session.delete", "s", permanent=True)
    assert (await agentkernel("import", tmp_path / "export", "--data-dir", kernel.data_dir)).returncode == 0
    info = await client.call("session.info", "s")
    assert (info["agent"], info["handed_off_from"]) == ("b", "a")


async def test_a_child_gets_the_runs_key_for_an_address_that_only_the_agent_names(new_kernel, connect, model):
    client = await connect(await new_kernel())
    provider = {"protocol": "openai", "base_url": model.url, "model": "of-agent"}
    await client.call("agent.put", name="lead", provider=provider, toolsets=["agents"])
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Task"}), Call("agent_wait")]))
    session = client.session()
    await session.call("provider.update", temperature=0.5)
    await session.send("Go", agent="lead", provider={"api_key": "of-run"})
    (child,) = [each for each in model.requests if each.turns[0].text == "Task"]
    assert (child.model, child.headers.get("authorization")) == ("of-agent", "Bearer of-run")
