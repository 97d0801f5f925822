"""Claude binds its thinking to all that came before it, and refuses the thinking once any of that has changed."""

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.providers.sessions import warnings


@pytest.fixture
async def session(session, model):
    await session.use(model, "claude", model="claude-sonnet-5-6", thinking=True)
    await session.register("ping")
    return session


async def set_clock(session, content):
    await session.call("context.seed.set", content=content, kind="world_state", position="end")


async def five_steps(session, model, between=None):
    model.script(*(Reply(thinking=f"Thought {n}", calls=[Call("ping", {"n": n})]) for n in range(4)), "Done.")
    sending = await session.start("session.send", message="Go")
    for step in range(4):
        call = await session.next_call()
        if between:
            await between(step)
        await session.client.call("tool.execute.result", call_id=call["call_id"], result="ok")
    return await session.client.result(sending)


def thoughts_in(request):
    return request.raw.count(b'"signature"')


async def test_a_seed_at_the_end_stays_where_it_was_sent_and_is_added_again_only_when_it_changes(session, model):
    async def at_step(step):
        await set_clock(session, "It is noon." if step < 2 else "It is dusk.")

    await set_clock(session, "It is noon.")
    result = await five_steps(session, model, at_step)

    assert (len(model.requests), thoughts_in(model.requests[-1]), "warnings" in result) == (5, 4, False)
    texts = [turn.text for turn in model.requests[-1].turns if turn.role != "assistant"]
    assert texts == ["Go\nIt is noon.", "ok", "ok", "ok", "It is dusk.", "ok"]


async def test_the_preview_shows_the_earlier_seeds_that_are_sent(session, model):
    model.script(Reply("One", thinking="Hm"))
    await set_clock(session, "noon")
    await session.send("first")
    await set_clock(session, "dusk")
    await session.insert("user", "second")
    preview = await session.call("context.preview", request=True)
    await session.call("session.retry")

    assert preview["request"] == model.requests[-1].body
    assert preview["preview"].splitlines()[1::3] == ["[seeds] noon", "[seeds] dusk"]


@pytest.mark.edits_history
@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "scripted"])
@pytest.mark.parametrize("command", ["context.seed.clear", "context.seed.delete", "context.seed.set"])
async def test_a_removed_seed_leaves_every_place_where_it_was_sent(session, model, command, name):
    await session.call("provider.update", model=name)
    await session.call("context.seed.set", content="Secret", seed_id="it", kind="world_state", position="end")
    gate = Gate()
    model.script(Reply(["One", gate], thinking="Hm"), Reply("Two", thinking="Hm"), "Three")
    run_id = await session.begin("first")
    await gate.reached()
    fields = {
        "context.seed.clear": {},
        "context.seed.delete": {"seed_id": "it"},
        "context.seed.set": {"content": "Off", "kind": "world_state", "position": "end", "enabled": False},
    }
    await session.call(command, **fields[command])
    gate.open()
    await session.end_of(run_id)
    await session.client.call("session.fork", source_session_id=session.id, new_session_id=f"{session.id}-fork")

    await session.send("second")
    await session.client.session(f"{session.id}-fork").send("second")
    assert ["Secret" in request.text for request in model.requests] == [True, False, False]


@pytest.mark.edits_history
async def test_a_sliding_window_causes_no_refusal_and_the_client_is_told_of_the_lost_thinking(session, model):
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=4)
    await five_steps(session, model)
    assert [thoughts_in(request) for request in model.requests] == [0, 1, 0, 0, 0]
    assert [warning["code"] for warning in warnings(session)] == ["thinking_dropped"]


@pytest.mark.edits_history
async def test_a_model_that_is_not_known_to_bind_its_thinking_refuses_it_once(session, model):
    model.behaves_like["next"] = "claude-sonnet-5-6"
    await session.call("provider.update", model="next")
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=4)
    await five_steps(session, model)
    assert (len(model.requests), len(model.refusals)) == (6, 1)


@pytest.mark.edits_history
async def test_a_model_that_does_not_bind_its_thinking_keeps_it_in_a_sliding_window(session, model):
    await session.call("provider.update", model="claude-sonnet-4-6")
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=4)
    await five_steps(session, model)
    assert ([thoughts_in(request) for request in model.requests], warnings(session)) == ([0, 1, 2, 2, 2], [])


@pytest.mark.edits_history
async def test_an_edit_loses_only_the_thinking_after_it_and_a_new_tool_loses_all(session, model):
    for number in range(3):
        model.script(Reply(f"Answer {number}", thinking=f"Thought {number}"))
        await session.send(f"Question {number}")
    messages = await session.messages()
    await session.call(
        "context.exclude", start_message_id=messages[2]["message_id"], end_message_id=messages[3]["message_id"]
    )
    model.script(Reply("Answer 3", thinking="Thought 3"))
    await session.send("Question 3")
    await session.send("Question 4")
    await session.register("pong")
    await session.send("Question 5")

    kept = [[n for n in range(4) if b"Thought %d" % n in request.raw] for request in model.requests[3:]]
    assert (kept, model.refusals) == ([[0], [0, 3], []], [])


async def test_thinking_and_seeds_are_still_sent_after_a_crash(new_kernel, connect, model):
    kernel = await new_kernel()
    session = await (await connect(kernel)).session().use(model, "claude", model="claude-sonnet-5-6")
    await session.register("ping")
    await set_clock(session, "It is noon.")
    await five_steps(session, model)
    await kernel.crash_and_restart()
    await (await connect(kernel)).session(session.id).send("Again")
    assert (len(model.requests), thoughts_in(model.requests[-1]), model.requests[-1].text.count("noon")) == (6, 4, 1)
