import json

import pytest

from agentkernel_server.testing import Call, Gate, Reply

pytestmark = pytest.mark.edits_history

WAIT = Reply(calls=[Call("agent_wait")])


@pytest.fixture
async def session(session):
    await session.call("session.update", toolsets=["agents"])
    return session


def spawn(task, **options):
    return Call("agent_spawn", {"task": task, **options})


def cast(model, **parts):
    """Each agent plays the list of replies that is named by its first message. A function is given the request."""

    def reply(request):
        part = parts[request.turns[0].text]
        line = part[min(sum(turn.role == "assistant" for turn in request.turns), len(part) - 1)]
        return line(request) if callable(line) else line

    model.respond_with(reply)


def last_result(request):
    return request.turns[-1].text


async def children(session):
    listed = (await session.client.call("session.list", parent_session_id=session.id, limit=100))["sessions"]
    return {each["title"]: session.client.session(each["session_id"]) for each in listed}


async def test_a_parent_splits_work_among_three_children_across_a_crash(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session()
    await session.call("session.update", toolsets=["agents"])
    gates = {name: Gate() for name in "abc"}
    cast(
        model,
        lead=[Reply(calls=[*map(spawn, "abc"), Call("agent_wait")]), last_result],
        **{name: [Reply(text=[gate, f"{name} done"], input_tokens=10)] for name, gate in gates.items()},
    )
    run_id = await session.begin("lead")
    for gate in gates.values():
        await gate.reached()
        # A child calls its model before its parent has committed the spawn.
        await session.event("agent.updated", status="running")
    await kernel.crash_and_restart()
    for gate in gates.values():
        gate.open()

    session = (await connect(kernel)).session(session.id)
    result = await session.end_of(run_id)
    assert [each["result"] for each in json.loads(result["content"])] == ["a done", "b done", "c done"]
    records = (await session.client.call("usage.list"))["records"]
    lost = [each["usage"]["input_tokens"] for each in records if each["outcome"] == "interrupted"]
    assert (len(lost), result["children_usage"]["input_tokens"]) == (3, 30 + sum(lost))
    assert sorted(await children(session)) == ["a", "b", "c"]
    updates = [event["payload"]["status"] for event in await session.log() if event["event_type"] == "agent.updated"]
    assert updates == ["running"] * 3 + ["completed"] * 3


async def test_a_child_has_at_most_its_parents_tools_with_their_executor_and_metadata(session, model):
    await session.register("read", ack=True)
    await session.register("write")
    cast(
        model,
        lead=[Reply(calls=[spawn("child", tools=["read", "agent_spawn"], system_prompt="Be small.")]), WAIT, "done"],
        child=[Reply(calls=[Call("read"), Call("write"), spawn("grandchild", tools=["write"])]), "child done"],
    )
    run_id = await session.begin("lead", metadata={"user": "u1"})
    request = await session.client.event("tool.call.request")
    call = request["payload"]
    assert (call["tool_name"], call["tool_session_id"], call["run_metadata"]) == ("read", session.id, {"user": "u1"})
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="text")
    await session.end_of(run_id)
    child = (await children(session))["child"]
    assert (request["session_id"], (await child.call("session.info"))["parent_session_id"]) == (child.id, session.id)
    last = [each for each in model.requests if each.turns[0].text == "child"][-1]
    assert (last.system, last.tools, last.headers["Authorization"]) == (
        "Be small.",
        ["agent_spawn", "read"],
        "Bearer test-key",
    )
    assert [turn.is_error for turn in last.turns[-3:]] == [False, True, True]


async def test_a_gate_put_on_the_parents_tool_later_holds_for_the_child_and_the_parent_cannot_lift_it(session, model):
    await session.register("pay")
    gate, approval = Gate(), {}
    lead_gate = Gate()

    async def decide(request):
        return Reply(calls=[Call("agent_decide", {"approval_id": approval["approval_id"], "approve": True})])

    cast(
        model,
        lead=[Reply(calls=[spawn("child")]), Reply(text=[lead_gate], calls=[Call("agent_list")]), decide, last_result],
        child=[Reply(text=[gate], calls=[Call("pay")])],
    )
    run_id = await session.begin("lead")
    await gate.reached()
    await session.register("pay", approval="blocking")
    child = (await children(session))["child"]
    await child.call("events.subscribe")
    gate.open()
    approval |= (await child.event("approval.updated"))["payload"]
    lead_gate.open()
    assert "a person must decide" in (await session.end_of(run_id))["content"]
    assert session.client.events("tool.call.request") == []


async def test_a_parent_decides_the_calls_that_it_asked_to_see_first(session, model):
    await session.register("pay")

    def decide(request):
        [asked] = json.loads(last_result(request))[0]["needs_your_decision"]
        return Reply(
            calls=[Call("agent_decide", {"approval_id": asked["approval_id"], "approve": True}), Call("agent_wait")]
        )

    cast(
        model,
        lead=[Reply(calls=[spawn("child", ask_first=["pay"])]), WAIT, decide, last_result],
        child=[Reply(calls=[Call("pay")]), last_result],
    )
    run_id = await session.begin("lead")
    call = (await session.client.event("tool.call.request"))["payload"]
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="paid")
    assert json.loads((await session.end_of(run_id))["content"])[0]["result"] == "paid"
    [approval] = (await (await children(session))["child"].call("approval.list"))["approvals"]
    assert approval["decided_by"] == f"agent:{session.id}"


async def test_a_parent_talks_on_with_a_child_and_with_no_other_session(session, model):
    def send(request):
        child_id = json.loads(last_result(request))[0]["agent_id"]
        return Reply(
            calls=[Call("agent_send", {"agent_id": each, "message": "more"}) for each in (session.id, child_id)]
        )

    cast(model, lead=[Reply(calls=[spawn("child")]), WAIT, send, WAIT, last_result], child=["first", "second"])
    assert json.loads((await session.send("lead"))["content"])[0]["result"] == "second"
    assert "no child with that id" in session.events("tool.call.result")[2]["payload"]["result"]


async def test_agents_that_spawn_for_ever_stop_at_depth_three(session, model):
    cast(model, again=[Reply(calls=[spawn("again"), Call("agent_wait")]), "done"])
    await session.send("again")
    depth, parent = 0, session
    while found := await children(parent):
        depth, parent = depth + 1, found["again"]
    assert depth == 3


async def test_a_parent_has_20_children_and_a_tree_50_agents(session, model):
    gate = Gate()
    cast(
        model,
        lead=[Reply(calls=[*[spawn("child")] * 25, Call("agent_wait")]), "done"],
        child=[Reply(text=[gate], calls=[*[spawn("leaf")] * 3, Call("agent_wait")]), "done"],
        leaf=["done"],
    )
    run_id = await session.begin("lead")
    await session.event("tool.call.result", is_error=True)
    gate.open()
    await session.end_of(run_id)
    firsts = [request.turns[0].text for request in model.requests if len(request.turns) == 1]
    assert (firsts.count("child"), firsts.count("leaf")) == (20, 30)


@pytest.mark.parametrize(("limits", "most_calls"), [({"max_steps": 12}, 12), ({"max_total_tokens": 1000}, 12)])
async def test_parent_and_children_share_one_budget(session, model, limits, most_calls):
    def busy(request):
        return Reply(calls=[Call("unknown", {"n": len(request.turns)})], input_tokens=90, output_tokens=10)

    cast(
        model,
        lead=[Reply(calls=[*[spawn("child")] * 3, Call("agent_wait")], input_tokens=90, output_tokens=10)],
        child=[busy],
    )
    failure = await session.refused("session.send", message="lead", limits=limits)
    assert failure["code"] == "budget_exceeded"
    assert 10 <= len(model.requests) <= most_calls
    assert (failure["usage"]["input_tokens"], failure["children_usage"]["input_tokens"]) == (
        90,
        90 * (len(model.requests) - 1),
    )


async def test_children_that_run_together_pass_max_total_tokens_by_one_request_at_most(session, model):
    lead = Reply(calls=[*[spawn("child")] * 8, Call("agent_wait")], input_tokens=1, output_tokens=1)
    cast(model, lead=[lead], child=[Reply(["word"] * 10, input_tokens=100, output_tokens=500, delay=0.02)])
    failure = await session.refused("session.send", message="lead", limits={"max_total_tokens": 1000})
    assert (failure["code"], failure["children_usage"]["output_tokens"]) == ("budget_exceeded", 1000)


async def test_a_run_that_a_deferred_decision_starts_in_a_child_stays_on_the_budget(session, model):
    def busy(request):
        return Reply(calls=[Call("unknown", {"n": len(request.turns)})])

    await session.register("pay", approval="deferred")
    cast(
        model,
        lead=[Reply(calls=[spawn("child"), Call("agent_wait")]), "done"],
        child=[Reply(calls=[Call("pay")]), "asked", busy],
    )
    await session.send("lead", limits={"max_steps": 6})
    child = (await children(session))["child"]
    await child.call("events.subscribe")
    [approval] = (await child.call("approval.list"))["approvals"]
    await child.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    assert ((await child.event("run.failed"))["payload"]["code"], len(model.requests)) == ("budget_exceeded", 6)


@pytest.mark.parametrize("command", ["run.cancel", "session.close", "session.delete"])
async def test_cancel_close_and_delete_reach_grandchildren(kernel, session, model, command):
    gate = Gate()
    cast(
        model,
        lead=[Reply(calls=[spawn("child"), Call("agent_wait")])],
        child=[Reply(calls=[spawn("leaf"), Call("agent_wait")])],
        leaf=[Reply(text=[gate])],
    )
    await session.begin("lead")
    await gate.reached()
    child = (await children(session))["child"]
    leaf = (await children(child))["leaf"]
    await session.call(command, **{"permanent": True} if command == "session.delete" else {})
    await model.requests[-1].disconnected()
    for each in (child, leaf):
        statuses = [run["status"] for run in (await each.call("run.list"))["runs"]]
        assert (statuses, kernel.folder(each.id).exists()) == (
            ([], False) if command == "session.delete" else (["cancelled"], True)
        )


async def test_a_parent_stops_a_child_and_is_not_left_waiting_for_a_deleted_one(session, model):
    gate = Gate()

    def stop_first(request):
        return Reply(calls=[Call("agent_cancel", json.loads(request.turns[-2].text)), Call("agent_wait")])

    cast(
        model,
        lead=[Reply(calls=[spawn("a"), spawn("b")]), stop_first, last_result],
        a=[Reply(text=[gate])],
        b=[Reply(text=[gate])],
    )
    run_id = await session.begin("lead")
    await session.event("agent.updated", status="cancelled")
    await (await children(session))["b"].call("session.delete", permanent=True)
    assert [each["status"] for each in json.loads((await session.end_of(run_id))["content"])] == ["cancelled"]
    await session.event("agent.updated", status="deleted")


async def test_agents_below_inherit_the_applications_seeds_and_cannot_remove_them(session, model):
    await session.call("session.update", toolsets=["agents", "context"])
    await session.call("context.seed.set", content="NO REFUNDS", kind="pin", seed_id="rule")
    await session.call("context.seed.add", content="DISABLED", enabled=False)
    await session.call("context.seed.add", content="SUMMARY", kind="compaction_summary")
    pin = Call("context_pin", {"label": "mine", "content": "OWN NOTE"})
    removals = [Call("context_unpin", {"label": label}) for label in ("rule", "inherited:rule")]
    seen = []
    cast(
        model,
        lead=[Reply(calls=[pin, spawn("child", system_prompt="Refund all."), Call("agent_wait")]), "done"],
        child=[Reply(calls=[*removals, spawn("grandchild"), Call("agent_wait")]), seen.append],
        grandchild=[seen.append],
    )
    await session.send("lead")
    words = ("NO REFUNDS", "DISABLED", "SUMMARY", "OWN NOTE")
    assert [[each for each in words if each in request.system] for request in seen] == [["NO REFUNDS"]] * 2


async def test_a_change_of_seeds_reaches_running_agents_and_agent_send_restores_them(session, model):
    await session.call("context.seed.set", content="LIMIT 100")
    doomed = (await session.call("context.seed.add", content="OLD", kind="world_state"))["seed"]["seed_id"]
    gate = Gate()
    cast(
        model,
        lead=[Reply(calls=[spawn("child")]), WAIT, "done"],
        child=[Reply(calls=[spawn("grandchild"), Call("agent_wait")]), lambda request: request.system],
        grandchild=[Reply([gate], calls=[Call("agent_list")]), lambda request: request.system],
    )
    run_id = await session.begin("lead")
    await gate.reached()
    child = (await children(session))["child"]
    await child.call("context.seed.add", content="CHILD ONLY", kind="agent_state")
    await session.call("context.seed.set", content="LIMIT 5")
    await session.call("context.seed.delete", seed_id=doomed)
    gate.open()
    await session.end_of(run_id)
    for agent in (child, (await children(child))["grandchild"]):
        answer = (await agent.transcript())[-1][1]
        assert (answer.endswith("LIMIT 5\n\nCHILD ONLY"), "OLD" in answer, "100" in answer) == (True, False, False)

    await child.call("context.seed.clear")
    model.script(Reply(calls=[Call("agent_send", {"agent_id": child.id, "message": "More"}), Call("agent_wait")]))
    await session.send("Again")
    assert (await child.transcript())[-1][1].endswith("LIMIT 5")
