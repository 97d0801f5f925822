import pytest

from agentkernel_server.core import effects, loop
from agentkernel_server.core.tools import tool_calls

GRACE_MS, CLAIM_MS = 300_000, 10_000


def test_a_call_goes_to_its_executor_and_its_result_to_the_model(world):
    executor, call = world.start_call()
    assert (world.deliveries, call.state) == ([executor], "delivered")
    world.result(call, executor, "42")
    assert world.requests[-1].messages[-1].text == "42"


def test_the_model_waits_for_all_of_a_steps_results_and_gets_them_in_call_order(world):
    world.register()
    world.send()
    first, second = world.reply(calls=["t", "t"])
    world.result(second, text="2")
    assert len(world.requests) == 1
    world.result(first, text="1")
    assert world.requests[-1].messages[-1].text == "1\n2"


def test_a_steps_calls_are_spread_over_the_executors(world):
    executors = [world.register(), world.register()]
    world.send()
    world.reply(calls=["t"] * 4)
    assert world.deliveries == executors * 2


def test_a_refused_call_reaches_no_executor_and_the_run_goes_on(world):
    world.register()
    world.send()
    [call] = world.reply(calls=["unknown"])
    assert (call.code, world.deliveries, len(world.requests)) == ("not_run", [], 2)


@pytest.mark.parametrize(
    ("delivery", "claims", "is_delivered_again"),
    [("plain", False, False), ("ack", False, True), ("ack", True, False), ("idempotent", False, True)],
)
def test_after_its_executor_is_lost_a_call_moves_on_only_if_that_is_safe(world, delivery, claims, is_delivered_again):
    first, call = world.start_call(delivery=delivery)
    if claims:
        world.claim(call, first)
    second = world.register(delivery=delivery)
    world.disconnect(first)
    assert world.deliveries == [first, second][: 1 + is_delivered_again]


def test_an_unclaimed_call_moves_on_after_claim_seconds_and_only_one_claim_is_granted(world):
    first, call = world.start_call(delivery="ack")
    second = world.register(delivery="ack")
    assert world.next_deadline == world.now + CLAIM_MS
    world.tick(CLAIM_MS)
    assert world.deliveries == [first, second]
    claims = [world.claim(call, second, "b"), world.claim(call, first, "a"), world.claim(call, second, "b")]
    assert claims == [True, False, True]


def test_another_connections_result_cancels_the_call_on_its_executor(world):
    executor, call = world.start_call()
    world.result(call, executor=object())
    assert world.event_types[:2] == ["tool.call.cancelled", "tool.call.result"]
    assert world.effects[0].executors == [executor]


@pytest.mark.parametrize(("delivery", "code"), [("plain", "outcome_unknown"), ("ack", "not_run")])
def test_a_call_with_no_executor_ends_after_the_grace_and_says_whether_it_may_have_run(world, delivery, code):
    executor, call = world.start_call(delivery=delivery)
    world.disconnect(executor)
    world.tick(GRACE_MS - 1)
    assert call.state != "settled"
    world.tick(1)
    assert call.code == code


def test_progress_restarts_the_timeout(world):
    executor, call = world.start_call(timeout_ms=100)
    world.now += 90
    with world.change() as change:
        tool_calls.on_progress(change, call, executor, "working")
    world.tick(99)
    assert call.state == "delivered"
    world.tick(1)
    assert (call.code, world.event_types[0]) == ("outcome_unknown", "tool.call.cancelled")


def test_among_many_calls_only_a_late_claim_and_the_last_result_advance_at_once(world):
    executor = world.register(delivery="ack", timeout_ms=100)
    world.send()
    *others, last = world.reply(calls=["t"] * 40)
    with world.change() as change:
        for call in others:
            tool_calls.on_result(change, call, executor, "ok", is_error=False, images=[])
            assert loop.advance_delay_ms(change, call) > 0
        assert loop.advance_delay_ms(change, last) > 0
    world.now += 100
    with world.change() as change:
        assert loop.advance_delay_ms(change, last) == 0
        tool_calls.on_result(change, last, executor, "ok", is_error=False, images=[])
        assert loop.advance_delay_ms(change, last) == 0


def test_a_cancel_gives_each_open_call_a_result_so_that_history_stays_valid(world):
    _, call = world.start_call()
    world.cancel()
    assert world.state.visible.messages[-1].result_ids == (call.call_id,)
    assert call.code == "outcome_unknown"


def test_a_built_in_call_is_run_by_the_kernel_and_not_delivered(world):
    world.start_call(builtin=True)
    assert (world.deliveries, world.effects[-1]) == ([], effects.RunBuiltins())


def detach(world, call, executor, timeout_ms=0):
    with world.change() as change:
        tool_calls.detach(change, world.call(call.call_id), executor, timeout_ms)


@pytest.mark.parametrize("delivery", ["plain", "ack", "idempotent"])
def test_a_detached_call_is_not_delivered_again_and_has_no_deadline(world, delivery):
    executor, call = world.start_call(delivery=delivery, timeout_ms=100)
    detach(world, call, executor)
    world.crash(after_ms=10 * GRACE_MS)
    world.register(delivery=delivery)
    world.tick(10 * GRACE_MS)
    assert (world.deliveries, world.call(call.call_id).state, world.next_deadline) == ([executor], "detached", None)


def test_a_detached_calls_own_timeout_starts_when_it_is_detached(world):
    executor, call = world.start_call()
    world.tick(5000)
    detach(world, call, executor, timeout_ms=1000)
    world.tick(999)
    assert call.state == "detached"
    world.tick(1)
    assert call.code == "outcome_unknown"


def claim_external(world, call, claim_id):
    with world.change() as change:
        return tool_calls.claim_external(change, world.call(call.call_id), claim_id)


def test_the_grace_of_a_pages_call_starts_at_the_second_claim_and_outlives_a_crash(world):
    world.register(external=True)
    world.send(tools=[world.state.tools["t"].stored()])
    [call] = world.reply(calls=["t"])
    assert [claim_external(world, call, "first") for _ in range(2)] == [True, True]
    world.crash(after_ms=2 * GRACE_MS)
    assert not claim_external(world, call, "second")
    world.crash(after_ms=GRACE_MS // 2)
    assert not claim_external(world, call, "third")
    world.tick(GRACE_MS // 2 - 1)
    assert world.call(call.call_id).state == "detached"
    world.tick(1)
    assert world.event("tool.call.result")["code"] == "outcome_unknown"


def test_a_second_claim_sets_no_deadline_for_a_sessions_external_tool(world):
    _, call = world.start_call(external=True)
    assert [claim_external(world, call, each) for each in ("first", "second")] == [True, False]
    world.tick(2 * GRACE_MS)
    assert world.call(call.call_id).state == "detached"


def test_an_external_call_waits_for_its_tools_timeout_and_not_for_an_executor(world):
    _, call = world.start_call(external=True, timeout_ms=2 * GRACE_MS)
    assert (world.deliveries, call.state, world.next_deadline) == ([], "detached", world.now + 2 * GRACE_MS)
