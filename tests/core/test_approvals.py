from agentkernel_server.core.tools import approvals


def test_a_blocking_call_is_delivered_only_once_it_is_approved(world):
    executor, _ = world.start_call(approval="blocking")
    assert (world.event("approval.updated")["status"], world.deliveries) == ("committed", [])
    world.decide(True)
    assert world.deliveries == [executor]


def test_a_denial_becomes_an_error_result_with_its_reason(world):
    _, call = world.start_call(approval="blocking")
    world.decide(False, "Too much.")
    assert (call.code, world.deliveries) == ("not_run", [])
    assert world.requests[-1].messages[-1].text.endswith("Too much.")


def test_the_wait_for_a_decision_uses_up_no_timeout(world):
    _, call = world.start_call(approval="blocking", timeout_ms=100)
    world.tick(1_000_000)
    world.decide(True)
    assert (call.state, world.next_deadline) == ("delivered", world.now + 100)


def test_cancelling_the_run_cancels_its_blocking_approval(world):
    _, call = world.start_call(approval="blocking")
    world.cancel()
    assert (world.event("approval.updated")["status"], call.code, world.state.approvals) == ("cancelled", "not_run", {})


def test_a_deferred_call_runs_once_when_its_approval_is_redeemed(world):
    world.register("approval_redeem", builtin=True)
    executor, first = world.start_call(approval="deferred")
    assert (first.code, first.is_error, world.deliveries) == ("not_run", False, [])
    approval = world.decide(True, run=world.state.active)
    [call] = world.reply(calls=["approval_redeem"])
    with world.change() as change:
        approvals.redeem(change, approval, call, world.state.tools["t"])
    assert (world.event("tool.call.request")["tool_name"], world.deliveries) == ("t", [executor])
    assert (approval.status, world.state.approvals) == ("redeemed", {})


def test_a_deferred_decision_is_input_for_the_run(world):
    world.start_call(approval="deferred")
    world.decide(False, run=world.state.active)
    world.reply("Waiting.")
    assert "was denied" in world.requests[-1].messages[-1].text


def test_a_call_past_the_limit_of_open_approvals_is_not_run(world):
    world.register(approval="blocking")
    world.send()
    calls = world.reply(calls=["t"] * (approvals.MAX_OPEN_APPROVALS + 1))
    assert [call.state for call in calls[-2:]] == ["awaiting_approval", "settled"]
