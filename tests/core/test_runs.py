import pytest

from agentkernel_server.core import effects, inbox, loop
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from tests.core.world import World


def test_a_send_starts_the_run_and_its_model_call_in_one_change(world):
    world.send("Hi")
    assert world.event_types == ["run.started", "message.added", "tool_chain.diagnosed"]
    assert [type(each) for each in world.effects] == [effects.Publish] * 3 + [effects.StartModelCall]
    assert [message.text for message in world.requests[0].messages] == ["Hi"]


def test_an_answer_completes_the_run_and_its_waiters_are_answered_after_its_events(world):
    run = world.send()
    world.now += 250
    world.reply("Hello", tokens=7)
    assert world.event_types == ["model.step", "model.completed", "run.completed"]
    assert world.effects[-2:] == [effects.RunFinished(run), effects.WakeParent()]
    assert (run.status, run.content, run.duration_ms, run.usage.input_tokens) == ("completed", "Hello", 250, 7)


def test_a_queued_run_starts_in_the_change_that_ends_the_one_before(world):
    _, second = world.send("one"), world.send("two")
    assert (second.status, world.history) == ("queued", [("user", "one")])
    world.reply("first")
    assert world.state.active is second
    assert world.history == [("user", "one"), ("assistant", "first"), ("user", "two")]


def test_a_steer_makes_the_model_answer_again_in_the_same_run(world):
    run = world.send("one")
    assert world.send("also", steer=True) is run
    world.reply("first")
    assert (run.status, world.requests[-1].messages[-1].text) == ("running", "also")


def test_an_insert_during_a_step_follows_the_answer_and_starts_no_model_call(world):
    run = world.send("one")
    with world.change() as change:
        inbox.insert(change, "user", [{"type": "text", "text": "note"}])
    world.reply("answer")
    assert (run.status, [text for _, text in world.history]) == ("completed", ["one", "answer", "note"])


def test_a_cancel_keeps_the_text_so_far_and_any_unread_steer(world):
    run = world.send("one")
    world.send("also", steer=True)
    world.cancel(partial_text="half")
    assert (run.status, [text for _, text in world.history]) == ("cancelled", ["one", "half", "also"])


def test_a_cancelled_queued_run_leaves_nothing_in_history(world):
    world.send("one")
    world.cancel(world.send("two"))
    world.reply("answer")
    assert (world.state.runs, [text for _, text in world.history]) == ([], ["one", "answer"])


def test_a_providers_failure_fails_the_run(world):
    run = world.send()
    with world.change() as change:
        loop.on_model_failure(change, run, KernelError("provider_auth", "Bad key."))
    assert (run.status, world.event("run.failed")["code"]) == ("failed", "provider_auth")


def test_invalid_output_is_sent_back_twice_and_then_fails_the_run(world):
    run = world.send()
    for _ in range(2):
        world.reply("bad", output_problem="it is not JSON")
        assert world.event_types == ["run.retrying", "model.step"]
    world.reply("bad", output_problem="it is not JSON")
    assert (run.failure["code"], len(world.requests)) == ("output_invalid", 3)


def test_no_run_is_admitted_past_the_tenants_limit_but_a_steer_is():
    world = World(max_active_runs=1)
    run = world.send()
    with pytest.raises(KernelError, match="max_active_runs"):
        world.send()
    assert world.send(steer=True) is run


def test_a_stopping_kernel_admits_no_run_and_starts_no_queued_one(world):
    _, second = world.send(), world.send()
    world.draining = True
    with pytest.raises(KernelError, match="stopping"):
        world.send()
    world.reply()
    assert (second.status, len(world.requests)) == ("queued", 1)


def test_a_warning_is_given_once_in_a_run(world):
    warning = {"code": "parameter_changed", "message": "No temperature.", "model": "m"}
    run = world.send()
    world.reply(calls=["unknown"], warnings=[warning])
    assert world.events[0] == ("run.warning", warning)
    world.reply(warnings=[warning])
    assert ("run.warning" in world.event_types, run.report("s")["warnings"]) == (False, ["No temperature."])


def test_a_node_of_the_first_release_gets_a_run_with_only_the_fields_that_it_knows(world):
    world.has_format_1_nodes = True
    run = world.send()
    world.reply("", refusal="No.", warnings=[{"code": "thinking_dropped", "message": "Lost.", "model": "m"}])
    stored = world.stored(Run)[run.run_id]
    assert (run.refusal, stored.status, stored.refusal, stored.warnings) == ("No.", "completed", "", [])
