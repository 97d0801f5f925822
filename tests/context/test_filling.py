import base64

import pytest

from agentkernel_server.testing import Call, Reply

pytestmark = pytest.mark.edits_history


@pytest.fixture
async def session(session):
    await session.call("provider.update", context_window_tokens=1000)
    await session.register("t")
    return session


async def tokens(session):
    return (await session.call("session.get"))["estimated_tokens"]


async def compact_all(session):
    last = (await session.messages())[-1]["message_id"]
    await session.call("context.compact", summary="so far", through_message_id=last)


async def test_the_estimate_is_the_reported_input_and_what_has_changed_since(session, model):
    model.script(Reply(text="ok", input_tokens=500))
    await session.send("Hi")
    answer = (await session.messages())[-1]["token_estimate"]
    assert await tokens(session) == 500 + answer
    added = await session.insert("user", "word " * 100)
    assert 100 <= await tokens(session) - 500 - answer <= 110
    await session.call("context.exclude", start_message_id=added)
    assert await tokens(session) == 500 + answer
    await session.register("wordy", description="word " * 200)
    assert await tokens(session) > 700
    assert (await session.call("session.get"))["usage_percent"] == await tokens(session) // 10


async def test_chinese_counts_by_the_character_and_an_image_not_by_its_bytes(session):
    await session.insert("user", "今天天气很好我们去公园散步吧" * 10)
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(2_000_000)).decode()
    await session.call("provider.update", context_window_tokens=100_000)
    await session.send("", images=[image])
    chinese, picture, _ = await session.messages(omit_media=True)
    assert 120 <= chinese["token_estimate"] <= 200
    assert 500 <= picture["token_estimate"] <= 2000
    assert picture["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    ]


async def test_a_threshold_fires_once_and_again_only_after_usage_fell_below_it(session, model):
    await session.call("context.configure", thresholds=[80, 50])
    model.script(*(Reply(text="word " * 20, input_tokens=used) for used in (100, 600, 650, 900, 910, 850)))
    fired = []
    for turn in range(6):
        if turn == 5:
            await compact_all(session)
        before = len(session.events("context.threshold.reached"))
        await session.send("Hi")
        fired.append([event["payload"]["threshold"] for event in session.events("context.threshold.reached")[before:]])
    assert fired == [[], [50], [], [80], [], [50, 80]]
    assert [event["event_type"] for event in session.events()[-2:]] == ["context.threshold.reached", "run.completed"]


async def test_the_kernel_trims_nothing_unasked(session, model):
    model.respond_with(lambda request: Reply(text="ok", input_tokens=5000))
    for turn in range(3):
        await session.send(f"turn {turn}")
    assert len(model.requests[-1].turns) == 5
    assert session.events("run.paused") == session.events("context.updated") == []


async def test_a_tool_loop_pauses_each_time_it_fills_and_goes_on_after_compaction(session, model):
    await session.call("context.configure", pause_at=70)
    model.script(*(Reply(calls=[Call("t", {"n": n})]) for n in range(4)), "done")
    run_id = await session.begin("Go")
    for _ in range(2):
        await session.answer("word " * 400)
        await session.answer("word " * 400)
        assert (await session.event("run.paused"))["payload"] == {"reason": "context_threshold"}
        assert (await session.call("run.get", run_id=run_id))["phase"] == "paused"
        await compact_all(session)
        await session.call("run.resume")
    assert (await session.end_of(run_id))["content"] == "done"
    assert [len(request.turns) for request in model.requests] == [1, 3, 1, 3, 1]
    assert len(await session.messages()) == 10


async def test_a_run_resumed_still_full_does_not_pause_again_but_the_next_one_does(session, model):
    await session.call("context.configure", pause_at=50, pause_timeout_ms=20)
    model.script(Reply(calls=[Call("unknown")]), "done")
    await session.send("word " * 800)
    assert [event["payload"] for event in session.events("run.resumed")] == [{"reason": "timeout"}]
    await session.send("Again")
    assert len(session.events("run.paused")) == 2


async def test_a_run_that_was_resumed_full_pauses_again_once_it_is_compacted_and_refilled(session, model):
    await session.call("context.configure", pause_at=50)
    model.script(Reply(calls=[Call("t")]), "done")
    long = await session.insert("user", "word " * 600)
    run_id = await session.begin("Go")
    await session.event("run.paused")
    await session.call("run.resume")
    call = await session.next_call()
    await session.call("context.compact", summary="words", through_message_id=long)
    await session.call("tool.execute.result", call_id=call["call_id"], result="word " * 600)
    assert (await session.call("run.get", run_id=run_id))["phase"] == "paused"


async def test_only_a_paused_run_can_be_resumed_and_it_can_be_cancelled(session):
    assert (await session.refused("run.resume"))["code"] == "not_found"
    await session.call("context.configure", pause_at=1)
    run_id = await session.begin("word " * 50)
    await session.event("run.paused")
    await session.call("run.cancel")
    assert (await session.refused("run.resume", run_id=run_id))["code"] == "conflict"


async def test_an_overflow_fails_the_run_and_retry_continues_after_compaction(session, model):
    model.context_window = 300
    long = await session.insert("user", "word " * 400)
    failure = await session.refused("session.send", message="Short")
    assert (failure["code"], len(model.requests), len(session.events("context.overflow"))) == ("context_overflow", 1, 1)
    await session.call("context.compact", summary="words", through_message_id=long)
    assert (await session.call("session.retry"))["status"] == "completed"


@pytest.mark.parametrize("compacts", [True, False])
async def test_an_overflow_pauses_if_pausing_is_on_and_fails_if_the_view_stays_the_same(session, model, compacts):
    model.context_window = 300
    await session.call("context.configure", pause_at=95)
    run_id = await session.begin("word " * 400)
    assert (await session.event("run.paused"))["payload"] == {"reason": "context_overflow"}
    if compacts:
        await compact_all(session)
    await session.client.call("run.resume", run_id=run_id)
    details = await session.end_of(run_id)
    assert (details.get("code"), len(model.requests)) == ((None, 2) if compacts else ("context_overflow", 1))
