import pytest

from agentkernel_server.core import clock_steps, loop
from agentkernel_server.errors import KernelError
from tests.core.world import World

LONG = "word " * 600


@pytest.mark.parametrize("limits", [{"max_steps": 2}, {"max_total_tokens": 100}])
def test_a_limit_fails_the_run_before_the_next_model_call(world, limits):
    run = world.send(limits=limits)
    for name in ("a", "b"):
        assert run.status == "running"
        world.reply(calls=[name], tokens=50)
    assert (run.failure["code"], len(world.requests)) == ("budget_exceeded", 2)


def test_max_duration_ends_a_run_that_waits_for_a_tool(world):
    _, call = world.start_call(limits={"max_duration_ms": 500})
    assert world.next_deadline == world.now + 500
    world.tick(500)
    assert (world.event("run.failed")["code"], call.code) == ("budget_exceeded", "outcome_unknown")


DEADLINES = [{"timeout_ms": 500}, {"limits": {"max_duration_ms": 500}}]


@pytest.mark.parametrize("options", DEADLINES)
def test_a_result_that_was_queued_at_the_deadline_is_accepted(world, options):
    _, call = world.start_call(**options)
    world.reports_applied_ms = world.now + 499
    world.tick(600)
    assert (world.needs_reports, world.next_deadline, world.events) == (True, None, [])
    world.result(call, text="paid")
    assert (call.result, call.code) == ("paid", None)


@pytest.mark.parametrize("options", DEADLINES)
def test_a_call_ends_once_the_reports_up_to_its_deadline_are_applied(world, options):
    _, call = world.start_call(**options)
    world.reports_applied_ms = world.now + 500
    world.tick(600)
    assert (world.needs_reports, call.code) == (False, "outcome_unknown")


@pytest.mark.parametrize("options", DEADLINES)
def test_with_no_reconnect_seconds_a_deadline_applies_at_once(options):
    world = World(reconnect_seconds=0)
    _, call = world.start_call(**options)
    world.reports_applied_ms = world.now
    world.tick(500)
    assert (world.needs_reports, call.code) == (False, "outcome_unknown")


@pytest.mark.parametrize("options", DEADLINES)
def test_a_call_that_cannot_have_run_waits_for_no_reports(world, options):
    _, call = world.start_call(delivery="ack", **options)
    world.reports_applied_ms = world.now
    world.tick(500)
    assert (world.needs_reports, call.code) == (False, "not_run")


def test_the_same_call_in_too_many_steps_in_a_row_fails_the_run(world):
    run = world.send(max_repeats=2)
    for name in ("a", "a", "b", "a", "a"):
        world.reply(calls=[name])
    assert run.status == "running"
    world.reply(calls=["a"])
    assert run.failure["code"] == "tool_loop"


def test_a_threshold_is_announced_once(world):
    world.state.settings.thresholds = [50]
    world.send(LONG)
    assert world.event("context.threshold.reached")["threshold"] == 50
    world.reply()
    assert "context.threshold.reached" not in world.event_types


def test_a_full_run_pauses_resumes_at_its_timeout_and_does_not_pause_again(world):
    world.state.settings.pause_at = 50
    run = world.send(LONG)
    assert (run.phase, world.requests) == ("paused", [])
    world.tick(world.state.settings.pause_timeout_ms)
    world.reply(calls=["unknown"])
    assert (run.phase, len(world.requests)) == ("model", 2)


def test_an_overflow_pauses_the_run_and_fails_it_if_it_is_resumed_unchanged(world):
    world.state.settings.pause_at = 99
    run = world.send()
    with world.change() as change:
        loop.on_model_failure(change, run, KernelError("context_overflow", "Too long."))
    assert world.event_types == ["context.overflow", "run.paused"]
    with world.change() as change:
        loop.resume(change, run, "requested")
    assert run.failure["code"] == "context_overflow"


@pytest.mark.parametrize("step_ms", [-900_000, 900_000])
def test_a_step_of_the_clock_leaves_a_timeout_its_length(world, step_ms):
    world.start_call(timeout_ms=100)
    world.now += 40 + step_ms
    with world.change() as change:
        clock_steps.shift_deadlines(change, step_ms)
    assert world.next_deadline == world.now + 60
