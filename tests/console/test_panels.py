import json
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Reply

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

MARKUP = '<img src=x onerror="alert(1)"><b id=planted>x</b></script>'
TABS = ["Chat", "Timeline", "Context", "Tools", "Approvals", "Agents", "Events", "Frames", "Settings"]


async def test_sessions_are_found_renamed_forked_archived_and_deleted(ui, session):
    await session.send("Hello")
    await ui.page.get_by_label("Search sessions").fill(f" {session.id} ")
    await ui.click("Rename")
    await ui.submit("Rename", {"Title": "The trunk"})
    await expect(ui.sessions.locator("strong")).to_have_text(["The trunk"])

    await ui.click("Fork")
    await ui.dialog.get_by_label("New session id").fill(session.id)
    await ui.click("Fork", ui.dialog)
    await expect(ui.dialog).to_contain_text("exists already")
    await ui.submit("Fork", {"New session id": f"{session.id} #2&"})
    await expect(ui.sessions.locator("[aria-current] strong")).to_have_text("Fork of The trunk")
    await expect(ui.chat).to_contain_text("Hello")

    await ui.click("Archive")
    await expect(ui.sessions.get_by_role("link")).to_have_count(1)
    await ui.page.get_by_label("Archived").check()
    await expect(ui.sessions.get_by_role("link")).to_have_text([re.compile("Fork")])
    await ui.click("Delete")
    await ui.submit("Delete permanently")
    await expect(ui.sessions).to_have_text("No session matches.")
    assert (await session.client.call("session.list", query=session.id))["total"] == 1

    before = ui.page.url
    await ui.click("New session")
    await expect(ui.message).to_be_focused()
    assert ui.page.url != before


async def test_the_timeline_shows_retries_calls_and_cache_hits_and_is_reached_by_keyboard(ui, session, model):
    await session.register("lookup")
    model.script(
        Failure(529, "Busy."),
        Reply(calls=[Call("lookup", {"key": "k1"})], input_tokens=1000, output_tokens=20),
        Reply("Found.", input_tokens=2000, cache_read_tokens=1000, output_tokens=5),
    )
    await session.begin("Find it")
    await ui.page.get_by_role("tab", name="Chat").press("ArrowRight")
    await expect(ui.panel.locator("[data-open]")).to_have_attribute("data-kind", "tool")
    await expect(ui.sessions.locator("[aria-current]")).to_contain_text("waiting")
    await session.answer("v1")

    await expect(ui.panel).to_contain_text("completed")
    rows = ["attempt 1.*Busy", "Wait to retry", "1,000 in · 20 out", "lookup.*v1", r"2,000 in \(50% cached\) · 5 out"]
    await expect(ui.panel.locator("summary")).to_have_text([re.compile(row) for row in rows])
    await expect(ui.panel).to_contain_text("3 model calls")
    lefts = [(await bar.bounding_box())["x"] for bar in await ui.panel.locator(".bar-track > i").all()]
    assert lefts == sorted(lefts) and lefts[0] < lefts[-1]
    await ui.panel.locator("summary").nth(3).press("Enter")
    await expect(ui.panel).to_contain_text('"key": "k1"')


@pytest.mark.edits_history
async def test_the_context_is_edited_in_place_and_the_request_shown_is_the_one_sent(ui, session, model):
    await session.call("provider.update", context_window_tokens=200)
    for role, text in [("user", "Alpha " * 150), ("assistant", "Bravo"), ("user", "Charlie"), ("assistant", "Delta")]:
        await session.insert(role, text)
    await ui.tab("Context")
    history, view = (ui.page.get_by_role("region", name=name) for name in ("History", "View"))
    await ui.click("Thresholds")
    await ui.submit("Save", {"Send an event at": "40, 70", "Pause a run at": "50"})
    await expect(ui.panel.locator(".mark")).to_have_text(["40%", "70%", "pause at 50%"])
    run_id = await session.begin("Echo")
    await expect(ui.panel).to_contain_text("The run is paused")

    charlie = history.locator(".entry", has_text="Charlie")
    await ui.click("Exclude", charlie)
    await expect(view).not_to_contain_text("Charlie")
    await ui.click("Include", charlie)
    await expect(view).to_contain_text("Charlie")
    await ui.click("Trim")
    await ui.submit("Set trim", {"Messages to keep": "1"})
    await expect(view.locator(".snip")).to_have_text(["Echo"])
    await ui.click("Reset")
    await ui.submit("Reset view")
    await expect(view).to_contain_text("Bravo")
    await history.get_by_text("Bravo").click()
    await ui.click("Compact through here")
    await ui.submit("Compact", {"Summary": "They said hello."})
    await ui.click("Add seed")
    await ui.submit("Add", {"Content": "Likes tea."})
    await expect(view.locator(".snip")).to_have_text(["They said hello.", "Likes tea.", "Charlie", "Delta", "Echo"])
    tokens = (await session.call("context.preview"))["tokens"]
    await expect(ui.panel.locator(".legend b")).to_have_text([str(each) for each in tokens.values()])

    await ui.click("Request")
    shown = json.loads(await view.locator(".code").text_content())
    await ui.click("Resume")
    assert (await session.end_of(run_id))["status"] == "completed"
    assert shown == model.requests[-1].body


@pytest.mark.edits_history
async def test_the_model_summarises_the_view_and_costs_are_shown_beside_tokens(ui, session, model):
    await session.call("provider.update", protocol="openai", model="gpt-4o")
    model.script(Reply("Bravo", input_tokens=1000, output_tokens=100), "They said hello.")
    await session.send("Alpha")
    for tab in ("Chat", "Timeline"):
        await ui.tab(tab)
        await expect(ui.panel).to_contain_text("1,000 in · 100 out · $0.0035")

    await ui.tab("Context")
    await ui.click("Compact")
    await ui.submit("Summarise")
    await expect(ui.panel).to_contain_text("They said hello.")
    assert (await session.call("context.preview"))["active_context"]["mode"] == "compacted"


async def test_a_tool_is_registered_and_answered_by_hand_even_after_a_reload(ui, session, model):
    await ui.tab("Tools")
    await ui.click("Register a tool")
    await ui.dialog.get_by_label("Name").fill("ask_me")
    await ui.dialog.get_by_label("Input schema").fill("{")
    await ui.click("Register", ui.dialog)
    await expect(ui.dialog).to_contain_text("The schema is not JSON")
    await ui.submit("Register", {"Input schema": '{"type": "object"}'})
    await expect(ui.panel).to_contain_text("answered here")

    model.script(Reply(calls=[Call("ask_me", {"question": "Tea?"})]))
    run_id = await session.begin("Ask")
    await ui.page.reload()
    await expect(ui.panel).to_contain_text('"question": "Tea?"')
    await ui.panel.get_by_label("Result").fill("Yes, please.")
    await ui.click("Send result")
    assert "Yes, please." in (await session.end_of(run_id))["content"]
    await expect(ui.panel).to_contain_text("No call is waiting")


async def test_the_console_never_takes_a_backends_calls_even_in_a_run_that_it_starts(
    ui, kernel, connect, session, model
):
    backend = (await connect(kernel)).session(session.id)
    await backend.register("get_time")
    await backend.client.close()
    model.script(Reply(calls=[Call("get_time", {})]))
    await ui.click("Run the get_time demo")
    await ui.tab("Tools")
    await expect(ui.panel).to_contain_text("0 executors")
    await expect(ui.panel.get_by_label("Result")).to_be_visible()
    await ui.click("Register a tool")
    await ui.dialog.get_by_label("Name").fill("get_time")
    await ui.click("Register", ui.dialog)
    await expect(ui.dialog).to_contain_text("would take its calls")
    await ui.click("Cancel")

    await session.register("get_time")
    await session.answer("From the backend.")
    await expect(ui.panel).to_contain_text("1 executor")
    await ui.tab("Chat")
    await expect(ui.chat).to_contain_text("From the backend.")


async def test_calls_are_approved_in_the_chat_and_denied_from_another_sessions_inbox(ui, session, model):
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"amount": 1})]), Reply(calls=[Call("pay", {"amount": 999})]))
    run_id = await session.begin("Pay")
    await ui.click("Approve", ui.chat)
    assert (await session.answer("Paid."))["input"] == {"amount": 1}

    await ui.click("New session")
    await ui.tab("Approvals")
    waiting = ui.panel.locator(".entry", has_text=session.id)
    await expect(waiting).to_contain_text('"amount": 999')
    await ui.click("Deny", waiting)
    await ui.submit("Deny", {"Reason": "Too much."})
    assert "Too much." in (await session.end_of(run_id))["content"]
    await expect(waiting).to_have_count(0)
    await ui.page.go_back()
    await ui.page.go_back()
    await ui.tab("Approvals")
    await expect(ui.panel.locator("summary .badge")).to_have_text(["denied", re.compile("approved|redeemed")])


async def test_a_long_integer_is_shown_to_the_approver_and_in_the_logs_with_every_digit(ui, session, model):
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"id": 1790123456789012345})]))
    await session.begin("Pay")
    await expect(ui.chat).to_contain_text('{"id":1790123456789012345}')
    for tab in ("Approvals", "Context"):
        await ui.tab(tab)
        await expect(ui.panel).to_contain_text("1790123456789012345")
    await ui.tab("Events")
    await ui.panel.get_by_role("option", name="approval.updated").click()
    await expect(ui.panel).to_contain_text('"input":{"id":1790123456789012345}')


@pytest.mark.edits_history
async def test_the_agent_tree_shows_each_child_and_leads_to_it(ui, session, model):
    def reply(request):
        if request.turns[0].text != "Split":
            return "Child done." if request.turns[0].text == "Easy" else Failure(400)
        steps = [[Call("agent_spawn", {"task": task}) for task in ("Easy", "Hard")], [Call("agent_wait", {})]]
        done = sum(turn.role == "assistant" for turn in request.turns)
        return Reply(calls=steps[done]) if done < len(steps) else "All back."

    model.respond_with(reply)
    await ui.tab("Agents")
    await ui.click("Turn on the agents toolset")
    await expect(ui.panel).to_contain_text("toolset is on")
    await session.send("Split")
    children = ui.panel.locator("li li")
    await expect(children.filter(has_text="Hard")).to_contain_text("failed")
    await expect(children.filter(has_text="Easy")).to_contain_text("completed")
    await children.get_by_text("Easy").click()
    await expect(ui.chat).to_contain_text("Child done.")
    await ui.tab("Agents")
    await expect(ui.panel).to_contain_text("3 agents")


async def test_events_are_filtered_paused_and_copied_and_only_those_in_view_are_drawn(blank, kernel, session, model):
    model.script(Reply([f"w{number} " for number in range(4500)]))
    await session.send("Many words")
    log = await session.log()
    ui = await blank.open(kernel.http_url, session.id, "events")
    rows = ui.panel.get_by_role("option")
    await expect(ui.panel.get_by_text(f"{len(log):,} events", exact=True)).to_be_visible()
    await expect(rows.last).to_contain_text("run.completed")
    assert await rows.count() < 60
    await ui.panel.get_by_role("listbox").press("Home")
    await expect(ui.page.get_by_role("complementary", name="Details")).to_contain_text('"session.created"')

    await ui.page.get_by_label("Filter events").fill("MESSAGE.added")
    await ui.click("Pause")
    await session.insert("user", "Unseen")
    await expect(ui.sessions.locator("[aria-current]")).to_contain_text("Unseen")
    await expect(rows).to_have_count(1)
    await ui.click("Pause")
    await expect(rows).to_have_count(2)
    await ui.click("Copy all")
    await expect(ui.page.get_by_text("Copied.")).to_be_visible()
    copied = await ui.page.evaluate("navigator.clipboard.readText()")
    assert [json.loads(line)["payload"]["content"] for line in copied.splitlines()] == ["Many words", "Unseen"]


async def test_settings_reach_the_model_and_no_key_shows_in_them_or_in_the_frames(ui, session, model):
    await ui.tab("Settings")
    await ui.panel.get_by_label("API key").fill("sk-very-secret")
    await ui.panel.get_by_label("Temperature").fill("0.25")
    await ui.click("Save provider")
    await expect(ui.panel.get_by_label("API key")).to_have_value("")
    await expect(ui.panel.get_by_label("API key")).to_have_attribute("placeholder", "********")
    await ui.panel.get_by_label("System prompt").fill("Be brief.")
    await ui.click("Save prompt")
    await expect(ui.panel.get_by_text("this session's own")).to_have_count(2)

    await ui.tab("Frames")
    rows = ui.panel.get_by_role("option")
    await expect(rows.filter(has_text="provider.update")).to_contain_text('"api_key":"********"')
    preview = await rows.filter(has_text="system_prompt.set").locator("span").last.text_content()
    assert json.loads(preview)["system_prompt"] == "Be brief."
    await ui.page.get_by_label("Raw command").fill("not json")
    await ui.click("Send frame")
    await expect(rows.last).to_contain_text("failure")
    frame = {"command": "session.send", "session_id": session.id, "payload": {"message": "Raw"}}
    await ui.page.get_by_label("Raw command").fill(json.dumps(frame))
    await ui.click("Send frame")
    request = await model.wait_for_requests(1)
    assert (request.system, request.body["temperature"], request.turns[-1].text) == ("Be brief.", 0.25, "Raw")
    assert request.headers["authorization"] == "Bearer sk-very-secret"
    assert "sk-very-secret" not in await ui.page.content()


@pytest.mark.edits_history
async def test_markup_in_every_field_stays_text_and_no_panel_overflows(blank, kernel, client, model):
    wide = MARKUP + "W" * 150
    session = await client.session(wide).use(model, model=wide)
    await session.call("session.update", title=wide, metadata={wide: wide}, toolsets=["agents"])
    await session.call("system_prompt.set", system_prompt=wide)
    await session.call("context.seed.add", content=wide)
    schema = {"type": "object", "description": wide}
    await session.register(wide, description=wide, schema=schema, tags=[wide], client_id=wide)
    await session.register("gated", approval="blocking")
    text = f"# {wide}\n[{wide}](javascript:alert(1)) ![x](/beacon)\n\n```{wide}\n{wide}\n```\n| {wide} |\n|-|\n- {wide}"

    def reply(request):
        if "gated" not in request.tools:
            return Failure(400, wide)
        (named,) = (name for name in request.tools if "img" in name)
        calls = [
            Call(named, {wide: wide}),
            Call("gated", {wide: wide}),
            Call("agent_spawn", {"task": wide, "tools": []}),
        ]
        return Reply(text, thinking=wide, calls=calls)

    model.respond_with(reply)
    document = {"media_type": "text/plain", "data": "eA==", "name": wide}
    await session.begin(wide, documents=[document], metadata={wide: wide})
    await session.answer(wide, tool_name=wide)
    ui = await blank.open(kernel.http_url, session.id)
    await expect(ui.page.get_by_role("heading", level=1)).to_have_text(wide)
    await expect(ui.sessions).to_contain_text(MARKUP)

    for tab in TABS:
        await ui.tab(tab)
        if tab == "Frames":
            await ui.click("Send frame")
        if tab == "Settings":
            await expect(ui.panel.get_by_label("System prompt")).to_have_value(wide)
        else:
            await expect(ui.panel).to_contain_text("<img src=x onerror=")
        await ui.panel.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert await ui.page.locator("#planted, main img, main a[href^=javascript]").count() == 0, tab
        too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.tagName)"
        assert await ui.page.locator("html, .body > *, .scroller, .entries, nav").evaluate_all(too_wide) == [], tab

    refused = await ui.page.evaluate("() => { try { document.body.innerHTML = 'x' } catch (e) { return e.name } }")
    assert refused == "TypeError"
    await session.call("session.delete", permanent=True)
    await expect(ui.page.get_by_role("heading", level=1)).to_have_text("New session")
    ui.errors[:] = [error for error in ui.errors if "TrustedHTML" not in error]
