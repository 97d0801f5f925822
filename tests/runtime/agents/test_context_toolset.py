import json

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import APIS

pytestmark = pytest.mark.edits_history


def calling(name, **given):
    return Reply(calls=[Call(name, given)])


async def test_toolsets_are_off_until_they_are_asked_for(session, model):
    await session.send("Hi")
    await session.call("session.update", toolsets=["context"])
    await session.send("Hi")
    assert [len(request.tools) for request in model.requests] == [0, 5]
    assert (await session.refused("session.update", toolsets=["shell"]))["code"] == "invalid_request"


@pytest.mark.parametrize("api", APIS)
async def test_evicting_keeps_pins_and_the_runs_input_and_search_finds_the_rest(session, model, api):
    await session.use(model, api)
    await session.call("session.update", toolsets=["context"])
    await session.insert("user", "The safe's code is 4711.")
    model.script(
        calling("context_pin", label="plan", content="Open the safe."),
        calling("context_status"),
        calling("context_evict", summary="We spoke of a safe."),
        calling("history_search", query="SAFE'S CODE"),
        "done",
    )
    await session.send("The task")
    assert json.loads(model.requests[2].turns[-1].text)["pins"] == ["plan"]
    after = model.requests[3]
    assert ("Open the safe." in after.system, "We spoke of a safe." in after.system, "4711" in after.text) == (
        True,
        True,
        False,
    )
    assert [turn.role for turn in after.turns] == ["user", "assistant", "tool"]
    assert after.turns[0].text == "The task"
    assert json.loads(model.requests[4].turns[-1].text)["matches"][0]["excerpt"] == "The safe's code is 4711."
    assert session.events("tool.call.request") == []
    preview = await session.call("context.preview")
    await session.call("session.close")
    assert await session.call("context.preview") == preview
    assert preview["active_context"]["mode"] == "compacted"


async def test_pins_take_at_most_a_quarter_of_the_window_and_the_model_removes_only_its_own(session, model):
    await session.call("provider.update", context_window_tokens=1000)
    await session.call("session.update", toolsets=["context"])
    ours = (await session.call("context.seed.add", kind="pin", content="the application's"))["seed"]
    model.script(
        calling("context_pin", label="a", content="word " * 150),
        calling("context_pin", label="b", content="word " * 150),
        calling("context_pin", label="a", content="word " * 160),
        calling("context_unpin", label=ours["seed_id"]),
        calling("context_unpin", label="a"),
        "done",
    )
    await session.send("Go")
    assert [event["payload"]["is_error"] for event in session.events("tool.call.result")] == [
        False,
        True,
        False,
        True,
        False,
    ]
    assert (await session.call("context.preview"))["seeds"] == [ours]


async def test_evicting_in_a_retry_keeps_the_request_that_is_being_retried(session, model):
    await session.call("session.update", toolsets=["context"])
    model.script("Hello.", calling("context_status"), calling("context_evict", summary="We met."), "done")
    await session.send("Small talk")
    stopped = await session.refused("session.send", message="The task", limits={"max_steps": 1})
    assert stopped["code"] == "budget_exceeded"
    await session.call("session.retry")
    after = model.requests[-1]
    assert [turn.role for turn in after.turns] == ["user", "assistant", "tool"]
    assert after.turns[0].text == "The task"


async def test_editing_the_request_of_a_run_that_evicted_drops_its_summary_and_a_later_edit_keeps_it(session, model):
    await session.call("session.update", toolsets=["context"])
    model.script(calling("context_status"), calling("context_evict", summary="Lives in Paris"), "done")
    await session.send("I live in Paris")
    await session.send("Go on")
    messages = await session.messages()
    await session.send("Go further", from_message_id=messages[-2]["message_id"])
    assert "Lives in Paris" in model.requests[-1].system
    await session.send("I live in Rome", from_message_id=messages[0]["message_id"])
    assert "Paris" not in model.requests[-1].text


async def test_search_finds_what_was_trimmed_but_not_what_was_excluded(session, model):
    await session.call("session.update", toolsets=["context"])
    await session.register("look")
    trimmed = await session.insert("user", "code trimmed")
    excluded = await session.insert("user", "code excluded")
    model.script(Reply("code kept", calls=[Call("look")]), "ok")
    run_id = await session.begin("Look")
    await session.answer("code muted")
    await session.end_of(run_id)
    muted = (await session.messages())[-2]["message_id"]
    edited = await session.insert("user", "code edited")
    await session.call("context.trim.set", mode="include_after", message_id=trimmed)
    await session.call("context.exclude", start_message_id=excluded)
    await session.call("context.exclude", start_message_id=muted, results_only=True)

    model.script(calling("history_search", query="code"), "done")
    await session.send("Search", from_message_id=edited)

    found = json.loads(model.requests[-1].turns[-1].text)
    assert (found["total"], [each["excerpt"] for each in found["matches"]]) == (2, ["code kept", "code trimmed"])
