import orjson
import pytest

from agentkernel_server.core import loop
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model.stats import SessionStats
from agentkernel_server.model.stored import to_stored

RECONNECT_MS = 10_000


def test_a_model_call_that_was_cut_off_is_made_again_with_the_same_messages(world):
    world.send()
    world.crash()
    assert world.event("run.resumed") == {"reason": "restart"}
    assert world.requests[1].messages == world.requests[0].messages


def test_five_crashes_in_one_step_fail_the_run(world):
    world.send()
    for _ in range(5):
        world.crash()
    assert (world.event("run.failed")["code"], len(world.requests)) == ("interrupted", 5)


def test_an_orderly_stop_does_not_count_as_a_crash(world):
    world.send()
    world.draining = True
    with world.change() as change:
        loop.suspend(change, world.state.active)
    world.draining = False
    world.crash()
    assert (world.state.active.interruptions, len(world.requests)) == (0, 2)


def test_queued_runs_and_an_unread_steer_survive_in_order(world):
    for text in ("one", "two"):
        world.send(text)
    world.send("steer", steer=True)
    world.crash()
    world.reply("answer")
    assert [text for _, text in world.history] == ["one", "steer", "answer", "two"]


@pytest.mark.parametrize(
    ("delivery", "claims", "deliveries"),
    [("plain", False, 1), ("ack", False, 2), ("ack", True, 1), ("idempotent", False, 2)],
)
def test_after_a_crash_a_call_is_delivered_again_only_if_that_is_safe(world, delivery, claims, deliveries):
    executor, call = world.start_call(delivery=delivery)
    if claims:
        world.claim(call, executor)
    world.crash()
    world.register(delivery=delivery)
    assert len(world.deliveries) == deliveries
    assert world.call(call.call_id).state == ("claimed" if claims else "delivered")


def test_a_result_that_is_reported_after_a_restart_is_taken_though_the_timeout_has_passed(world):
    _, call = world.start_call(timeout_ms=100)
    world.crash(after_ms=60_000)
    world.tick(RECONNECT_MS - 1)
    world.result(call, text="paid")
    assert world.requests[-1].messages[-1].text == "paid"


def test_with_no_report_the_timeout_applies_after_reconnect_seconds_and_nothing_is_delivered_meanwhile(world):
    world.start_call(timeout_ms=100, delivery="idempotent")
    world.crash(after_ms=60_000)
    world.register(delivery="idempotent")
    world.tick(RECONNECT_MS)
    assert (world.event("tool.call.result")["code"], len(world.deliveries)) == ("outcome_unknown", 1)


def test_an_approval_survives_a_crash_and_is_not_asked_for_again(world):
    world.start_call(approval="blocking")
    world.crash()
    assert "approval.updated" not in world.event_types
    executor = world.register(approval="blocking")
    world.decide(True)
    assert world.deliveries == [executor]


@pytest.mark.parametrize(
    "value",
    [
        Run("r", 1, "trace"),
        Call("c", "r", "t", {}, 1),
        Approval("a", "c", "blocking", "committed", "t", {}, {}, 1),
        SessionSettings(),
        SessionStats(),
    ],
)
def test_a_stored_row_keeps_the_fields_of_a_later_release(value):
    body = orjson.loads(orjson.dumps(value)) | {"from_a_later_release": [1]}
    assert orjson.loads(orjson.dumps(to_stored(type(value).restore(body)))) == body


def test_a_call_that_waited_for_its_executor_is_also_delivered_only_once(world):
    world.disconnect(world.register())
    world.send()
    [call] = world.reply(calls=["t"])
    executor = world.register()
    world.crash()
    world.register()
    assert (world.deliveries, world.call(call.call_id).state) == ([executor], "delivered")
