import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import eventually


async def test_an_answer_streams_as_markdown_with_its_thinking_tools_and_context(chat, session, model):
    gate = Gate()
    await session.call("provider.update", context_window_tokens=1000)
    await session.register("weather")
    model.script(
        Reply(thinking="First thought.\nLast thought.", calls=[Call("weather", {"city": "Oslo"}), Call("absent")]),
        Reply(["# Forecast\n\nIt is **sun", "ny**.\n\n- dry\n", gate, "- calm"], input_tokens=850),
    )
    async with chat(session) as user:
        await user.say("How is Oslo?")
        await user.sees("Last thought.", "weather  running  city: Oslo", "absent  not run", but_not="First thought.")
        call = await session.next_call()
        await session.call("tool.call.progress", call_id=call["call_id"], progress="Asking the station")
        await user.sees("Asking the station")
        await session.call("tool.execute.result", call_id=call["call_id"], result="a\nb\nc\nd\nfifth\nsixth")
        await user.sees("weather  done", "2 more lines", "It is sunny.", "• dry", "Working", but_not="# Forecast")
        assert "calm" not in user.screen
        gate.open()
        await user.sees("• calm", "Ready")
        await user.sees("{usage_percent}% · {estimated_tokens} of 1,000".format_map(await session.call("session.get")))
        await user.press("ctrl+t")
        await user.sees("First thought.", "sixth")
    assert (await session.call("session.info"))["session"]["title"] == "How is Oslo?"


async def test_a_message_steers_the_run_and_escape_stops_it(chat, session, model):
    first, never = Gate(), Gate()
    model.script(Reply(["One", first]), Reply(["Shorter", never]))
    async with chat(session) as user:
        await user.say("Tell")
        await user.sees("One")
        await user.say("Be brief")
        await user.sees("Next: Be brief")
        await eventually(lambda: not user.app.controller.unsent)
        first.open()
        await user.sees("Be brief", "Shorter", but_not="Next:")
        await user.press("escape")
        await user.sees("Shorter", "Stopped.", "Ready")
    assert [text for _, text in await session.transcript()] == ["Tell", "One", "Be brief", "Shorter"]
    assert [run["status"] for run in (await session.call("run.list"))["runs"]] == ["cancelled"]


async def test_a_broken_step_leaves_the_screen_and_a_failed_run_can_be_tried_again(chat, session, model):
    gate = Gate()
    model.script(Reply(["Half a thou", gate], cut=True), Failure(401), "Whole.")
    async with chat(session) as user:
        await user.say("Hello")
        await user.sees("Half a thou")
        gate.open()
        await user.sees("Trying again.", "refused the key", "Ctrl+R", "Ready", but_not="Half a thou")
        await user.press("ctrl+r")
        await user.sees("Whole.")


async def test_text_from_a_model_or_a_tool_is_never_markup_or_an_escape(chat, session, model):
    odd = "[/b][@click=app.quit]x[/] \x1b[2J\x9b\u202e"
    shown = r"[/b][@click=app.quit]x[/] \x1b[2J\x9b\u202e"
    await session.call("session.update", title=odd)
    await session.register("look", approval="blocking")
    answer = f"A{odd}\n\n<b>tag</b> [site](https://example.com/a) &#8238;\n\n[ref]: /hidden\n\n|h|\n|-|\n|[/cell]|"
    model.script(Reply(thinking=f"T{odd}", calls=[Call("look", {"at": f"{odd}\r\u200b\nas: root"})]), answer)
    async with chat(session) as user:
        await session.begin(f"U{odd}")
        await user.sees(f"U{shown}", f"T{shown}", rf"at: {shown}\r\u200b", "↳ as: root")
        await user.decide("ctrl+y")
        await session.answer(f"R{odd}")
        await user.sees(f"R{shown}", f"A{shown}", "<b>tag</b> site (https://example.com/a)", "/hidden", "[/cell]")
        await user.pilot.hover(".cell")
        await user.pilot.pause(0.7)  # Longer than Textual's usual wait before a tooltip.
        assert user.screen.replace("\n", "").isprintable()
        await user.press("ctrl+o")
        await user.sees("New session", "4 messages", shown)
        assert user.screen.replace("\n", "").isprintable()


async def test_the_picker_opens_a_session_with_all_its_history_and_starts_a_new_one(chat, client, session, model):
    old = await client.session().use(model)
    await old.call("session.update", title=f"Plans {old.id}")
    await old.register("look")
    model.script(Reply(calls=[Call("look")]), "Looked.")
    run_id = await old.begin("The first message")
    await old.answer("A result across two pages")
    await old.end_of(run_id)
    for number in range(28):
        await old.insert("user", f"Note {number}")
    async with chat(session) as user:
        await user.press("ctrl+o")
        user.app.screen.query_one("Input").value = f"plans {old.id}"
        await user.sees("32 messages", but_not="│ New session")
        await user.press("enter")
        await user.sees("Note 27", "Ready", but_not="Search titles")
        await user.press("pageup", "pageup")
        await user.sees("Show earlier messages (2)", but_not="The first message")
        await user.press("tab", "enter")
        await user.sees("The first message", "look  done", "A result across two pages", but_not="Show earlier")
        await user.press("ctrl+o", "enter")
        await user.sees("New session", "Type a message", but_not="Note")


async def test_opening_in_the_middle_of_an_answer_shows_each_word_once(chat, session, model):
    gate = Gate()
    model.script(Reply(["Before ", gate, "after."]))
    await session.begin("Go")
    await session.event("model.delta")
    async with chat(session) as user:
        await user.sees("Before", "Working")
        gate.open()
        await user.sees("Before after.", "Ready")
        assert user.screen.count("Before") == 1


async def test_a_long_transcript_is_drawn_anew_with_each_message_once(chat, session, model, monkeypatch):
    monkeypatch.setattr("agentkernel_cli.clients.chat.session_controller._MAX_ENTRIES", 1)
    model.script("Reply one", "Reply two")
    async with chat(session) as user:
        await user.say("Ask one")
        await user.sees("Reply one", "Ready")
        [drawn_before] = user.app.query("Answer")
        await user.say("Ask two")
        await user.sees("Reply one", "Reply two", "Ready", but_not="Next:")
        assert (user.screen.count("▌ Ask"), user.screen.count("Reply"), drawn_before.is_attached) == (2, 2, False)


@pytest.mark.single_node
async def test_an_outage_is_said_and_loses_no_message(chat, new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    model.script(Reply(["Lost words", Gate()]), "Found again.", "And here.")
    async with chat((await connect(kernel)).session(), kernel, retry_for=0) as user:
        await user.say("Hello")
        await user.sees("Lost words")
        await kernel.kill()
        await user.sees("Lost the connection")
        await user.say("Are you there?")
        await user.sees("Your message was not sent.")
        assert user.draft == "Are you there?"
        await kernel.start()
        await user.sees("Found again.", "Ready", but_not="Lost")
        await user.press("enter")
        await user.sees("Are you there?", "And here.")


async def test_leaving_stops_a_run_that_needs_the_chats_tools_and_takes_them_away(chat, session, model, tmp_path):
    model.script(Reply(calls=[Call("shell", {"command": "touch made"})]))
    async with chat(session, workspace=tmp_path) as user:
        await user.say("Make it")
        await user.sees("command: touch made")
    assert [run["status"] for run in (await session.call("run.list"))["runs"]] == ["cancelled"]
    assert [tool for tool in (await session.call("tool.list"))["tools"] if not tool["shared"]] == []


async def test_a_flag_that_cannot_be_used_ends_the_chat_with_its_reason(chat, session, tmp_path):
    async with chat(session, workspace=tmp_path / "absent") as user:
        assert "absent" in str(user.app.failure)
