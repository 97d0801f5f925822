import signal

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.replay.recording import ORDER, calling, record, session_ids, verdicts
from tests.gateway.access.guard import bearer, new_token
from tests.harness import eventually


async def requests_to(worker):
    await worker.call("tool.list")  # Any earlier event arrives before this response.
    return [(event["session_id"], event["payload"]["tool_name"]) for event in worker.events("tool.call.request")]


async def test_no_worker_gets_a_call_even_of_a_tool_that_it_registers_meanwhile(session, client, model, replay):
    await client.call("tool.register", tool_name="refund", schema=ORDER)
    await client.call("agent.put", name="support")
    await record(session, model, "Refund", calling("refund"), "Done.")

    async def respond(request):
        if request.turns[-1].role == "tool":
            return calling("late")
        for name in ("late", "refund"):
            await client.call("tool.register", tool_name=name, schema=ORDER)
        return calling("refund")

    for flags in ((), ("--agent", "support")):
        model.respond_with(respond)
        code, report = await replay(*flags)
        assert (code, verdicts(report)) == (1, [[("same", "refund"), ("not_in_record", "late")]])
        await client.call("tool.unregister", tool_name="late")
    assert await requests_to(client) == [("ticket", "refund")]


async def test_a_child_agent_is_not_started(session, client, model, replay):
    def respond(request):
        last = request.turns[-1]
        if last.text == "Child's task":
            return "Child's answer"
        if last.text == "Delegate":
            return Reply(calls=[Call("agent_spawn", {"task": "Child's task"}), Call("agent_wait")])
        return "Delegated."

    model.respond_with(respond)
    await session.call("session.update", toolsets=["agents"])
    await session.send("Delegate")
    recorded, sessions = list(model.requests), await session_ids(client)
    code, report = await replay()
    assert (code, verdicts(report)) == (0, [[("same", "agent_spawn"), ("same", "agent_wait")]])
    assert [request.turns for request in model.requests[3:]] == [recorded[0].turns, recorded[2].turns]
    assert await session_ids(client) == sessions


async def test_a_hand_off_is_compared_and_each_agent_keeps_its_own_turns(session, client, model, replay):
    await client.call("tool.register", tool_name="refund", schema=ORDER)
    await client.call("agent.put", name="billing", system_prompt="Billing")
    await client.call("agent.put", name="triage", system_prompt="Triage", shared_tools=[], handoffs=["billing"])
    script = Reply(calls=[Call("agent_handoff", {"agent": "billing"})]), calling("refund"), "Done."
    model.script(*script)
    run_id = await session.begin("Refund", agent="triage")
    await session.answer()
    await session.end_of(run_id)
    await client.call("agent.put", name="billing", system_prompt="Billing 2")
    await client.call("agent.put", name="other", system_prompt="Other", handoffs=["billing"])

    for agent, prompts in (
        ("billing", ["Triage", "Billing 2", "Billing 2"]),
        ("other", ["Other", "Billing", "Billing"]),
    ):
        model.script(*script)
        code, report = await replay("--agent", agent)
        assert (code, verdicts(report)) == (0, [[("same", "agent_handoff")], [("same", "refund")]])
        assert [request.system for request in model.requests[-3:]] == prompts
    assert await requests_to(client) == [("ticket", "refund")]


@pytest.mark.parametrize("role", ["admin", "client"])
async def test_gates_neither_stop_the_replay_nor_let_a_tool_run(kernel, connect, model, replay, role):
    token = new_token(kernel, role=role)
    client = await connect(kernel, **bearer(token))
    session = client.session("ticket")
    await client.call("tool.register", tool_name="refund", schema=ORDER, approval="blocking")
    await client.call("tool.register", tool_name="deploy", schema=ORDER, approval="deferred")
    model.script(calling("refund"), calling("deploy"), "Asked.")
    run_id = await session.begin("Go")
    blocking = (await session.event("approval.updated", tool_name="refund"))["payload"]["approval_id"]
    await client.call("approval.decide", approval_id=blocking, approve=True, input={"order": 18})
    await session.answer()
    await session.end_of(run_id)
    await session.call("events.subscribe")
    deferred = (await session.event("approval.updated", tool_name="deploy"))["payload"]["approval_id"]
    redeem = Reply(calls=[Call("approval_redeem", {"id": deferred})])
    model.script(redeem, "Deployed.")
    await client.call("approval.decide", approval_id=deferred, approve=True)
    await session.answer("Live")
    await session.event("model.completed", content="Deployed.")

    model.script(calling("refund"), calling("deploy"), "Asked.", redeem, "Deployed.")
    code, report = await replay("--token", token)
    assert (code, verdicts(report)) == (0, [[("same", "refund"), ("same", "deploy")], [("same", "approval_redeem")]])
    assert [each.turns for each in model.requests[5:]] == [each.turns for each in model.requests[:5]]
    assert await requests_to(client) == [("ticket", "refund"), ("ticket", "deploy")]
    assert len((await client.call("approval.list"))["approvals"]) == 2


async def test_a_token_that_only_reads_is_refused(session, kernel, model, replay):
    await record(session, model, "Hello", "Hi.")
    code, report = await replay("--token", new_token(kernel, role="observer"))
    assert (code, report["code"]) == (2, "forbidden")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_stopped_replay_ends_its_model_call_and_leaves_nothing(session, client, model, start_replay, number):
    await record(session, model, "Hello", "Hi.")
    model.script(Reply(["Wait", gate := Gate()]))
    process = await start_replay()
    await gate.reached()
    process.send_signal(number)
    assert (await process.communicate(), process.returncode) == ((b"", b""), 130)
    await model.requests[-1].disconnected()
    assert await session_ids(client) == ["ticket"]


async def test_a_killed_replay_runs_no_tool_and_only_then_is_cleaned_up(session, client, model, replay, start_replay):
    await client.call("tool.register", tool_name="refund", schema=ORDER)
    await record(session, model, "Refund", calling("refund"), "Done.")
    await client.call("session.update", "agentkernel-replay-notes", title="Not a replay's")
    model.script(Reply(["Wait", gate := Gate()], calls=calling("refund").calls))
    process = await start_replay()
    await gate.reached()
    while_running = await session_ids(client)
    assert len(while_running) == 4
    await replay()
    assert await session_ids(client) == while_running

    process.kill()
    await process.communicate()
    gate.open()

    async def open_calls():
        return [call for each in while_running for call in (await client.call("tool.call.list", each))["calls"]]

    assert [call["state"] for call in await eventually(open_calls)] == ["detached"]
    assert (await client.call("tool.call.list"))["calls"] == []
    await replay()
    assert (await session_ids(client), await open_calls()) == (["agentkernel-replay-notes", "ticket"], [])
    assert await requests_to(client) == [("ticket", "refund")]
