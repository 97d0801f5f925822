import re

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel

LARGE = {"properties": {"amount": {"minimum": 100}}}


async def asked(session, status="committed"):
    return (await session.event("approval.updated", status=status))["payload"]


async def test_a_blocking_call_reaches_its_executor_only_once_it_is_approved(session, model):
    await session.register("pay", approval="blocking", ack=True, timeout_ms=60_000)
    model.script(Reply(calls=[Call("pay", {"amount": 5})]), "paid")
    run_id = await session.begin("Pay", metadata={"user": "u1"})
    approval = await asked(session)
    call = {"call_id": approval["call_id"]}
    assert (approval["input"], approval["run_metadata"]) == ({"amount": 5}, {"user": "u1"})
    assert (await session.call("tool.call.status", **call))["state"] == "awaiting_approval"
    assert (await session.refused("tool.execute.result", **call, result="forged"))["code"] == "conflict"
    assert (await session.call("tool.call.ack", **call, claim_id="early"))["claimed"] is False
    assert (await session.call("tool.call.progress", **call))["accepted"] is False
    assert session.events("tool.call.request") == []
    assert approval in (await session.client.call("approval.list", status="committed"))["approvals"]

    first = await session.client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    second = await session.client.call("approval.decide", approval_id=approval["approval_id"], approve=False)
    assert [(each["accepted"], each["status"]) for each in (first, second)] == [(True, "approved"), (False, "approved")]
    assert first["decided_by"] == session.client.hello["connection_id"]
    assert (await session.answer())["input"] == {"amount": 5}
    assert (await session.end_of(run_id))["content"] == "paid"
    assert len(session.events("tool.call.request")) == 1


async def test_a_denial_becomes_an_error_result_and_only_matching_input_is_gated(session, model):
    await session.register("pay", approval="blocking", approval_when=LARGE)
    model.script(Reply(calls=[Call("pay", {"amount": 500}), Call("pay", {"amount": 5})]), "done")
    run_id = await session.begin("Pay")
    await session.answer("small paid", input={"amount": 5})
    await session.call(
        "approval.decide", approval_id=(await asked(session))["approval_id"], approve=False, reason="Too much."
    )
    await session.end_of(run_id)
    assert [turn.text for turn in model.requests[1].turns[-2:]] == [
        "Error: The tool was not run, because approval was denied. The reason given: Too much.",
        "small paid",
    ]
    assert len(session.events("tool.call.request")) == 1


async def test_a_cancel_cancels_the_approval(session, model):
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay")]))
    await session.begin("Pay")
    approval = await asked(session)
    await session.call("run.cancel")
    late = await session.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    assert (late["accepted"], late["status"]) == (False, "cancelled")
    assert session.events("tool.call.result")[0]["payload"]["code"] == "not_run"
    assert (await session.refused("approval.decide", approval_id="apr_none", approve=True))["code"] == "not_found"


async def test_an_approval_survives_a_crash_and_waiting_for_it_uses_up_no_grace(new_kernel, connect, model):
    kernel = await new_kernel("--tool-grace", 0, model=model)
    session = (await connect(kernel)).session()
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay")]), "paid")
    run_id = await session.begin("Pay")
    approval = await asked(session)
    await kernel.crash_and_restart()
    session = (await connect(kernel)).session(session.id)
    assert (await session.call("approval.list"))["approvals"] == [approval]
    await session.register("pay", approval="blocking")
    await session.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await session.answer()
    assert (await session.end_of(run_id))["content"] == "paid"


def deferring(request):
    """Asks, tries to redeem too early, and once it is told redeems twice with other input."""
    found = re.search(r"apr_\w+", request.text)
    step = sum(turn.role == "assistant" for turn in request.turns)
    redeem = Call("approval_redeem", {"id": found and found[0], "amount": 999})
    return [
        Reply(calls=[Call("pay", {"amount": 5})]),
        Reply(
            calls=[
                Call("approval_commit", {"id": found and found[0], "reason": "Rent."}),
                redeem,
                Call("approval_list"),
            ]
        ),
        "waiting",
        Reply(calls=[redeem, redeem]),
        "finished",
    ][step]


@pytest.mark.parametrize("approve", [True, False])
async def test_a_deferred_decision_starts_a_run_and_can_be_redeemed_once_with_the_approved_input(
    session, model, approve
):
    await session.register("pay", approval="deferred")
    await session.call("events.subscribe")
    model.respond_with(deferring)
    assert (await session.send("Pay", metadata={"user": "u1"}))["content"] == "waiting"
    approval = await asked(session)
    assert approval["reason"] == "Rent."
    assert "committed, not approved" in model.requests[2].turns[-2].text
    assert approval["approval_id"] in model.requests[2].turns[-1].text
    assert session.events("tool.call.request") == []

    await session.call("approval.decide", approval_id=approval["approval_id"], approve=approve)
    if approve:
        call = await session.answer("paid")
        assert (call["tool_name"], call["input"], call["run_metadata"]) == ("pay", {"amount": 5}, {"user": "u1"})
    await session.event("model.completed", content="finished")
    assert ("granted" if approve else "denied") in model.requests[3].turns[-1].text
    assert [turn.text == "paid" for turn in model.requests[4].turns[-2:]] == [approve, False]
    assert len(session.events("tool.call.request")) == approve
    statuses = [event["payload"]["status"] for event in session.events("approval.updated")]
    assert statuses == ["pending", "committed", *(["approved", "redeemed"] if approve else ["denied"])]


async def test_a_decision_starts_no_run_in_a_closed_session_and_a_fork_has_no_approvals(session, model):
    await session.register("pay", approval="deferred")
    model.respond_with(deferring)
    await session.send("Pay")
    copy = session.client.session()
    await session.client.call("session.fork", source_session_id=session.id, new_session_id=copy.id)
    assert (await copy.call("approval.list"))["approvals"] == []
    await session.call("session.close")
    await session.call("approval.decide", approval_id=(await asked(session))["approval_id"], approve=True)
    assert (await session.call("session.state"))["active_run"] is None
    assert "granted" in (await session.transcript())[-1][1]


async def test_the_model_can_withdraw_a_deferred_approval(session, model):
    await session.register("pay", approval="deferred")
    model.script(Reply(calls=[Call("pay")]))
    model.respond_with(
        lambda request: (
            "ok"
            if len(request.turns) > 3
            else Reply(calls=[Call("approval_cancel", {"id": re.search(r"apr_\w+", request.text)[0]})])
        )
    )
    await session.send("Pay")
    assert [each["status"] for each in (await session.call("approval.list"))["approvals"]] == ["cancelled"]


async def test_the_strictest_live_replica_decides_and_only_an_admin_weakens_a_gate(new_kernel, connect, model):
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": "a" * 32}, model=model)
    token = (await agentkernel("token", "create", *kernel.where, "--tenant", "default", "--role", "client")).stdout
    admin, backend = [
        await connect(kernel, additional_headers={"Authorization": f"Bearer {each.strip()}"})
        for each in ("a" * 32, token)
    ]
    await backend.call("tool.register", tool_name="pay", approval="blocking")
    for weaker in ({}, {"approval": "deferred"}, {"approval": "blocking", "approval_when": LARGE}):
        assert (await backend.refused("tool.register", tool_name="pay", **weaker))["code"] == "forbidden"
    await admin.call("tool.register", tool_name="pay")
    model.script(Reply(calls=[Call("pay")]))
    session = admin.session()
    await session.begin("Pay")
    assert (await asked(session))["tool_name"] == "pay"
