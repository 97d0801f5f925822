import asyncio

import pytest
from pydantic import BaseModel, field_validator

from agentkernel_client import KernelError
from agentkernel_server.testing import Call, Failure, Gate, Reply


async def test_a_stream_yields_a_run_from_its_first_event_to_its_last(chat, model):
    @chat.tool
    def get_time() -> str:
        return "noon"

    model.script(Reply(calls=[Call("get_time", {})]), Reply(["It is ", "noon."], thinking="Hm."))
    run = chat.stream("What time is it?")
    events = [event async for event in run]

    kinds = [event.type for event in events]
    assert (kinds[0], kinds[-1], kinds.count("tool.call.request")) == ("run.started", "run.completed", 1)
    assert [event.text for event in events if event.text] == ["It is ", "noon."]
    assert "".join(event.thinking for event in events) == "Hm."
    result = await run.result()
    assert (run.text, result.content, result.tool_calls_made) == ("It is noon.", "It is noon.", 1)
    assert model.requests[-1].turns[-1].text == "noon"


async def test_a_cancelled_run_ends_its_stream_and_keeps_its_text(chat, model):
    model.script(Reply(["Once ", Gate(), "upon"]))
    run = chat.stream("Tell a story")
    async for event in run:
        if event.text:
            assert await run.cancel()
    result = await run.result()
    assert (event.type, result.status, result.content) == ("run.cancelled", "cancelled", "Once ")
    assert not await chat.cancel()


async def test_a_failed_run_raises_with_its_code_and_can_be_retried(chat, model):
    model.script(Failure(401), Failure(401), "Better now.")
    with pytest.raises(KernelError) as sent:
        await chat.send("Hello")
    run = chat.retry()
    with pytest.raises(KernelError) as streamed:
        [event async for event in run]
    assert (sent.value.code, streamed.value.code, streamed.value.run_id) == ("provider_auth", "provider_auth", run.id)
    assert (await chat.retry().result()).content == "Better now."


async def test_a_reader_is_told_which_text_a_retry_voids(chat, model):
    model.script(Reply("Looking. ", calls=[Call("absent", {})]), Reply(["Wrong ", "start"], cut=True), "Right.")
    run = chat.stream("Hello")
    assert [event.voided async for event in run if event.voided] == ["Wrong start"]
    assert run.text == "Looking. Right."


async def test_another_client_follows_a_run_from_its_start_both_live_and_later(kernel, open_sdk, chat, model):
    gate = Gate()
    model.script(Reply(["word "] * 600), Reply(["One ", gate, "two"]))
    await chat.send("Earlier")
    run = await chat.stream("Count")
    await gate.reached()
    other = (await open_sdk(kernel)).session(chat.id)
    live = []
    async for event in other.follow(run.id):
        live.append(event.seq)
        gate.open()
    assert live == [event.seq async for event in run] == [event.seq async for event in other.follow(run.id)]


async def test_a_repeated_key_streams_the_first_run_again(chat, model):
    model.script("Only once.")
    first = await chat.send("Hello", idempotency_key="order-17")
    again = chat.stream("Hello", idempotency_key="order-17")
    assert "".join([event.text async for event in again]) == "Only once."
    assert (again.id, len(model.requests)) == (first.run_id, 1)


async def test_queued_runs_each_get_their_own_events(chat, model):
    model.script("First.", "Second.")
    runs = [await chat.stream(text, if_busy="queue") for text in ("One", "Two")]
    assert ["".join([event.text async for event in run]) for run in reversed(runs)] == ["Second.", "First."]


async def test_a_reader_that_falls_far_behind_misses_nothing_and_holds_little(chat, model):
    words = [f"{number} " for number in range(5000)]
    model.script(Reply(words))
    run = chat.stream("Count")
    await run.result()
    assert len(run._reader.live) <= 2000
    assert [event.text async for event in run if event.text] == words


async def test_a_session_s_events_can_be_read_from_a_cursor_and_go_on_live(chat):
    await chat.message_insert(role="user", content="One")
    cursor = (await chat.state())["current_seq"]
    await chat.message_insert(role="user", content="Two")
    events = chat.events(cursor)
    assert (await anext(events)).payload["content"] == "Two"
    live, _ = await asyncio.gather(anext(events), chat.message_insert(role="user", content="Three"))
    assert live.payload["content"] == "Three"
    await events.aclose()


async def test_events_from_a_cursor_before_a_delete_begin_with_the_delete(chat, session):
    cursor = (await chat.state())["current_seq"]
    await session.call("session.delete", permanent=True)
    events = chat.events(cursor)
    assert (await anext(events)).type == "session.deleted"
    await events.aclose()


class City(BaseModel):
    name: str
    people: int

    @field_validator("people")
    @classmethod
    def _inhabited(cls, people):
        assert people > 0
        return people


async def test_an_answer_comes_as_the_output_type_or_is_an_error(chat, model):
    model.script('{"name": "Oslo", "people": 700000}', '{"name": "Troy", "people": 0}')
    assert (await chat.send("A city?", output=City)).output == City(name="Oslo", people=700000)
    with pytest.raises(KernelError, match="people") as caught:
        await chat.stream("Another?", output=City).result()
    assert caught.value.code == "output_invalid"


@pytest.mark.parametrize("arrived", ["as events that were read", "as unread events", "as a result"])
async def test_a_result_outlasts_its_session(chat, model, arrived):
    model.script(Reply(calls=[Call("absent", {})]), '```json\n{"name": "Oslo", "people": 700000}\n```')
    run = await chat.stream("A city?", output=City)
    stored = await chat.follow(run.id, output=City).result()
    if arrived == "as events that were read":
        [event async for event in run]
    elif arrived == "as a result":
        run = chat.follow(run.id, output=City)
        await run.result()
    await chat.delete(permanent=True)

    assert await run.result() == stored
    assert (stored.output.name, stored.tool_calls_made) == ("Oslo", 1)
    with pytest.raises(KernelError) as caught:
        await chat.follow(run.id).result()
    assert caught.value.code == "not_found"


async def test_a_cancelled_run_s_result_outlasts_its_session_too(chat, model):
    model.script(Reply(calls=[Call("absent", {})]), Reply(["Once ", Gate()]))
    run = chat.stream("Tell a story")
    async for event in run:
        if event.text:
            await run.cancel()
    stored = await chat.follow(run.id).result()
    await chat.delete(permanent=True)
    assert await run.result() == stored
    assert (stored.status, stored.content, stored.tool_calls_made) == ("cancelled", "Once ", 1)


async def test_a_result_says_that_a_failure_is_worth_a_retry_even_once_its_session_is_gone(chat, model):
    model.respond_with(lambda request: Failure(503))
    run = await chat.stream("Hello")
    with pytest.raises(KernelError) as stored:
        await chat.follow(run.id).result()
    await chat.delete(permanent=True)
    with pytest.raises(KernelError) as remembered:
        await run.result()
    for error in (stored.value, remembered.value):
        assert (error.code, error.retryable, error.run_id) == ("provider_error", True, run.id)
