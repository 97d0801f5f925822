import asyncio
import re

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from protocol.conformance.proxy import Proxy

pytestmark = pytest.mark.edits_history

WINDOW = 2000
SUMMARISE = "Summarise."


def page(number, words=200):
    return f"fact{number} " + "word " * words


def facts_in(text):
    return sorted({int(number) for number in re.findall(r"fact(\d+)", text)})


def summary_or(answer):
    """A summariser that keeps exactly the facts that it is shown."""

    def reply(request):
        if request.system == SUMMARISE:
            return "Notes: " + " ".join(f"fact{number}" for number in facts_in(request.text))
        return answer(request)

    return reply


def summary_requests(model):
    return [request for request in model.requests if request.system == SUMMARISE]


@pytest.fixture(autouse=True)
async def small_window(chat, model):
    model.context_window = WINDOW
    model.respond_with(summary_or(lambda request: "Noted."))
    await chat.provider_update(context_window_tokens=WINDOW)


async def fill(chat, pages):
    for number in range(pages):
        await chat.message_insert(role="user", content=page(number))
        await chat.message_insert(role="assistant", content="Noted.")


async def forks_of(chat):
    sessions = (await chat.client.session_list(limit=100))["sessions"]
    return [each["session_id"] for each in sessions if each["forked_from"] == chat.id]


async def test_a_conversation_continues_past_its_window_and_loses_nothing(chat, model):
    await chat.auto_compact(instructions=SUMMARISE)
    for number in range(24):
        assert (await chat.send(page(number))).content == "Noted."

    last = model.requests[-1]
    assert (facts_in(last.text), last.turns[-1].text) == (list(range(24)), page(23))
    history = (await chat.messages(role="user"))["messages"]
    assert [message["text"] for message in history] == [page(number) for number in range(24)]
    assert (history[0]["hidden"], await forks_of(chat)) == (True, [])


async def test_the_summariser_has_the_session_s_key_and_none_of_its_tools_seeds_or_limits(chat, model):
    @chat.tool(approval="deferred")
    def pay(): ...

    model.api_key = "test-key"
    await chat.update(toolsets=["context"], limits={"max_total_tokens": 1})
    await chat.context_seed_add(content="A seed")
    await fill(chat, 6)
    await chat.auto_compact(instructions=SUMMARISE)
    await chat.send("Go on", limits={"max_total_tokens": 10**6})

    assert {(len(each.tools), len(each.turns), "A seed" in each.text) for each in summary_requests(model)} == {
        (0, 1, False)
    }
    assert "A seed" in model.requests[-1].system and facts_in(model.requests[-1].text) == list(range(6))


@pytest.mark.parametrize("claimed_window", [WINDOW, 100_000])
async def test_an_older_part_that_overflows_is_summarised_in_pieces(chat, model, claimed_window):
    await chat.provider_update(context_window_tokens=claimed_window)
    await fill(chat, 20)
    await chat.message_insert(role="user", content="".join(page(number) for number in range(20, 32)))
    await chat.auto_compact(instructions=SUMMARISE)

    assert (await chat.send("Go on")).content == "Noted."
    assert len(summary_requests(model)) > 3
    assert facts_in(model.requests[-1].text) == list(range(32))


@pytest.mark.parametrize("words", [300, 1300])
async def test_it_compacts_again_and_again_inside_one_tool_loop(chat, model, words):
    @chat.tool
    async def read(number: int):
        return page(number, words)

    def next_page(request):
        number = len(facts_in(request.text))
        return Reply(calls=[Call("read", {"number": number})]) if number < 10 else "Read them all."

    model.respond_with(summary_or(next_page))
    await chat.auto_compact(instructions=SUMMARISE)
    run = chat.stream("Read ten pages")
    pauses = [event async for event in run if event.type == "run.paused"]
    result = await run.result()
    assert (result.content, result.tool_calls_made, len(pauses) > 1) == ("Read them all.", 10, True)


async def test_a_run_that_had_paused_is_compacted_once_by_two_replicas(kernel, open_sdk, chat, session, model):
    await fill(chat, 8)
    await chat.context_configure(pause_at=75)
    run_id = await session.begin("Go on")
    await session.event("run.paused")
    both_asked, summarise = asyncio.Barrier(2), summary_or(lambda request: "Noted.")

    async def reply(request):
        if len(model.requests) <= 2:
            await both_asked.wait()
        return summarise(request)

    model.respond_with(reply)
    replicas = [await open_sdk(kernel) for _ in range(2)]
    for replica in replicas:
        await replica.session(chat.id).auto_compact(instructions=SUMMARISE)
    assert (await session.end_of(run_id))["content"] == "Noted."
    for replica in replicas:
        await replica.close()
    assert (len(session.events("context.updated")), await forks_of(chat)) == (1, [])


@pytest.mark.parametrize(
    "lost",
    [
        {"event_type": "run.paused"},
        *({"answers": command} for command in ("session.fork", "session.send", "context.compact")),
        {"command": "run.resume"},
    ],
    ids=lambda lost: next(iter(lost.values())),
)
async def test_it_survives_a_connection_that_drops(kernel, open_sdk, chat, model, lost):
    await fill(chat, 8)
    async with Proxy(kernel, {}) as proxy:
        watcher = await open_sdk(proxy)
        await watcher.session(chat.id).auto_compact(instructions=SUMMARISE)
        proxy.faults.append(("cut", lost))
        assert (await chat.send("Go on")).content == "Noted."
        await watcher.close()
    answered = next(request for request in model.requests if request.system != SUMMARISE)
    assert (proxy.faults, facts_in(answered.text), await forks_of(chat)) == ([], list(range(8)), [])


@pytest.mark.parametrize(
    "trouble",
    [Failure(401), Reply(thinking="Hm.", stop_reason="max_tokens"), Reply("I cannot help.", stop_reason="refusal")],
)
async def test_if_summarising_fails_nothing_is_hidden_and_the_run_continues(chat, model, caplog, trouble):
    await fill(chat, 7)
    model.context_window = None
    model.script(trouble)
    await chat.auto_compact(pause_at=50, instructions=SUMMARISE)
    assert (await chat.send("Go on")).content == "Noted."
    assert (len(model.requests[-1].turns), await forks_of(chat)) == (15, [])
    assert "continues without compaction" in caplog.text


async def test_cancelling_the_run_stops_the_summary(chat, model):
    await fill(chat, 8)
    model.script(Reply(["Notes", gate := Gate()]))
    await chat.auto_compact()
    run = await chat.stream("Go on")
    await gate.reached()
    await run.cancel()
    await model.requests[0].disconnected()
    assert (await chat.context_preview())["active_context"]["mode"] == "full"


async def test_a_fork_that_is_deleted_meanwhile_does_not_send_the_conversation_to_the_default_provider(
    new_kernel, open_sdk, model
):
    kernel = await new_kernel(model=model)
    chat = (await open_sdk(kernel)).session()
    await chat.provider_update(model="private", context_window_tokens=WINDOW)
    await fill(chat, 8)
    async with Proxy(kernel, {}) as proxy:
        watcher = await open_sdk(proxy)
        await watcher.session(chat.id).auto_compact(instructions=SUMMARISE)
        proxy.faults.append(("hold", {"command": "system_prompt.set"}))
        run = await chat.stream("Go on")
        held = await proxy.frames.take({"command": "system_prompt.set"}, {})
        await chat.client.session(held["session_id"]).delete(permanent=True)
        proxy.released.set()
        assert (await run.result()).content == "Noted."
        await watcher.close()
    assert {request.model for request in summary_requests(model)} == {"private"}


async def test_options_that_could_not_work_are_refused(chat):
    with pytest.raises(ValueError, match="keep the smaller"):
        await chat.auto_compact(pause_at=50, keep=50)
