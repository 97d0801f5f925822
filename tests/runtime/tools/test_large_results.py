"""A long result is shortened for the model, and stays whole in history."""

import re

import pytest

from agentkernel_server.testing import Call, Failure, Reply
from agentkernel_server.util.text_tokens import estimate_text
from tests.harness import APIS

LOG = "".join(f"line {number} of the log\n" for number in range(2000))


async def run_with(session, model, *results, **options):
    await session.register("read_log", **options)
    model.script(Reply(calls=[Call("read_log", {"n": n}) for n in range(len(results))]), "Read.")
    run_id = await session.begin("Go")
    calls = [await session.answer(result) for result in results]
    assert (await session.end_of(run_id))["status"] == "completed"
    return calls[0]["call_id"]


def results_in(request):
    return [turn.text for turn in request.turns if turn.role == "tool"]


def offers_reading(request):
    return b'"name":"result_read"' in request.raw


async def read(session, model, call_id, offset):
    model.script(Reply(calls=[Call("result_read", {"call_id": call_id, "offset": offset})]), "Read.")
    await session.send("Read on")
    return results_in(model.requests[-1])[-1]


@pytest.mark.edits_history
@pytest.mark.parametrize("api", APIS)
async def test_a_result_of_five_megabytes_does_not_end_the_session(session, model, api):
    result = f"FIRST {LOG * 120} LAST"
    await session.use(model, api, context_window_tokens=32_000)
    await run_with(session, model, result)
    await session.send("And now?")

    (shown,) = results_in(model.requests[-1])
    assert re.fullmatch(rf"FIRST .*has {len(result)} characters.*result_read.* LAST", shown, re.DOTALL)
    assert (estimate_text(shown) < 8000, [shown]) == (True, results_in(model.requests[-2]))
    assert list(map(offers_reading, model.requests)) == [False, True, True]
    assert (await session.event("tool.call.result"))["payload"]["shortened"] is True
    assert (await session.messages(page=2, limit=1))[0]["content"][0]["content"] == result


async def test_a_result_that_fits_is_whole(session, model):
    await run_with(session, model, LOG)
    assert (results_in(model.requests[-1]), offers_reading(model.requests[-1])) == ([LOG], False)
    assert "shortened" not in (await session.event("tool.call.result"))["payload"]


@pytest.mark.edits_history
@pytest.mark.parametrize("text", [LOG, "日本語のログ" * 3000, "9f" * 20_000], ids=["words", "japanese", "hex"])
async def test_results_that_fit_alone_but_not_together_are_shortened(session, model, text):
    await session.call("provider.update", context_window_tokens=32_000)
    await run_with(session, model, *[text] * 12)
    assert sum(map(estimate_text, results_in(model.requests[-1]))) < 32_000


async def test_the_model_reads_a_limited_result_to_its_end_also_in_a_fork_after_a_crash(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session()
    call_id = await run_with(session, model, LOG, max_result_tokens=3000)
    (shown,) = results_in(model.requests[-1])
    assert (offers_reading(model.requests[0]), 2000 < estimate_text(shown) <= 3000) == (True, True)

    await kernel.crash_and_restart()
    client = await connect(kernel)
    await client.call("session.fork", source_session_id=session.id, new_session_id="fork")
    text, page = shown.partition("\n[This result")[0], shown
    while offset := re.search(r"offset (\d+)", page):
        page = await read(client.session("fork"), model, call_id, int(offset[1]))
        text += page.rpartition("\n[Characters")[0]
    assert (text, results_in(model.requests[-1])[0]) == (LOG, shown)


@pytest.mark.edits_history
async def test_the_model_reads_no_result_of_another_session_and_none_that_is_excluded(session, model):
    call_id = await run_with(session, model, LOG, max_result_tokens=200)
    other = await session.client.session().use(model)
    await other.register("read_log", max_result_tokens=200)
    assert "no readable result" in await read(other, model, call_id, 0)
    assert "has only" in await read(session, model, call_id, 10**9)

    holder = (await session.messages())[2]["message_id"]
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=3)
    assert (await read(session, model, call_id, 0)).startswith("line 0 ")
    await session.call("context.exclude", start_message_id=holder)
    assert "no readable result" in await read(session, model, call_id, 0)


@pytest.mark.edits_history
async def test_the_tool_for_reading_stays_after_the_limited_tool_is_gone(session, model):
    await session.register("read_log", max_result_tokens=200)
    await session.send("One")
    await session.call("tool.unregister", tool_name="read_log")
    await session.send("Two")
    assert list(map(offers_reading, model.requests)) == [True, True]


@pytest.mark.edits_history
async def test_a_result_that_the_provider_finds_too_long_is_shortened_until_it_fits(session, model):
    too_long = Failure(400, "This model's maximum context length is 4096 tokens.")
    model.respond_with(lambda request: too_long if len(request.raw) > 16_000 else "Read.")
    await session.register("read_log")
    model.script(Reply(calls=[Call("read_log")]))
    run_id = await session.begin("Go")
    await session.answer(LOG * 6)
    assert (await session.end_of(run_id))["content"] == "Read."
    count = len(model.requests)
    await session.send("And now?")
    assert (len(model.requests) - count, offers_reading(model.requests[-1])) == (1, True)


@pytest.mark.edits_history
async def test_a_result_is_shortened_when_the_window_becomes_too_small_for_it(session, model):
    await run_with(session, model, LOG)
    await session.call("provider.update", context_window_tokens=8000)
    await session.send("And now?")
    assert estimate_text(results_in(model.requests[-1])[0]) <= 1000
