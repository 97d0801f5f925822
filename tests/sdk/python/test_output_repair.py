"""An answer that does not fit `output_schema` is no part of a run's text."""

import pytest

from agentkernel_client import KernelError
from agentkernel_server.testing import Call, Gate, Reply

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
WRONG, RIGHT = '{"n": "x"}', '{"n": 1}'


async def test_a_repaired_answer_is_voided_live_and_in_a_replay(chat, model):
    model.script(Reply("Looking. ", calls=[Call("absent")]), Reply(WRONG, thinking="Hmm."), RIGHT)
    live = chat.stream("Count", output_schema=SCHEMA)
    events = [event async for event in live]
    replay = chat.follow(live.id)
    assert [event.voided async for event in replay if event.voided] == [WRONG]
    assert live.text == replay.text == f"Looking. {RIGHT}"

    # SDKs that do not know `rejected` void on this event, which must come before the step's end.
    [retry] = [event for event in events if event.type == "run.retrying"]
    assert (retry.voided, retry.voided_thinking) == (WRONG, "Hmm.")
    assert [retry.payload[name] for name in ("stage", "attempt", "max_attempts")] == ["output_schema", 1, 3]
    assert [event.payload.get("rejected") for event in events if event.type == "model.step"] == [None, True, None]


async def test_a_run_that_fails_for_its_output_has_no_text(chat, model):
    model.respond_with(lambda request: WRONG)
    live = await chat.stream("Count", output_schema=SCHEMA)
    for run in (live, chat.follow(live.id)):
        voiding = []
        with pytest.raises(KernelError, match="output_schema"):
            async for event in run:
                voiding += [event.type] if event.voided else []
        assert (run.text, voiding) == ("", ["run.retrying", "run.retrying", "model.step"])


async def test_an_invalid_answer_that_a_steer_follows_is_voided_too(chat, model):
    model.script(Reply([WRONG, gate := Gate()]), RIGHT)
    run = await chat.stream("Count", output_schema=SCHEMA)
    await gate.reached()
    await chat.call("session.send", {"message": "As a number", "if_busy": "steer", "wait": False})
    gate.open()
    assert [event.voided async for event in run if event.voided] == [WRONG]
    assert run.text == RIGHT
