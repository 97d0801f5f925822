"""Finding sessions, the agent tree, and the console on a phone."""

import json
import struct
from urllib.parse import urljoin

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Reply

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.


async def test_sessions_have_readable_titles_and_are_found_by_content_agent_account_and_failure(
    ui, client, session, model
):
    word, other = f"word{session.id[::-1]}", await client.session().use(model)
    await client.call("agent.put", name=session.id)
    await session.call("session.update", agent=session.id)
    await other.call("session.update", account=session.id)
    model.script(f"It is in {word}.", Failure(400))
    await session.send("Where is my parcel?")
    await other.end_of(await other.begin("Refund me"))
    await other.insert("user", word)

    titles = ui.sessions.locator("strong")
    await ui.page.get_by_label("Search sessions").fill(word)
    await expect(titles).to_have_text(["Refund me", "Where is my parcel?"])
    await expect(ui.sessions.get_by_text("Today")).to_be_visible()
    await ui.click("Filters")
    for label, title in [("Agent's name", "Where is my parcel?"), ("Account", "Refund me")]:
        await ui.page.get_by_label(label).fill(session.id)
        await expect(titles).to_have_text([title])
        await ui.page.get_by_label(label).clear()
    await expect(titles).to_have_count(2)
    await ui.page.get_by_label("With a failed run").check()
    await expect(titles).to_have_text(["Refund me"])
    heading = ui.page.get_by_role("heading", level=1)
    await expect(heading).to_have_text("Where is my parcel?")
    await session.call("session.message.redact", message_id=(await session.messages())[0]["message_id"])
    note = (await session.messages())[0]["text"]
    await expect(heading).to_have_text(note)
    await ui.click("Filters")
    await expect(titles).to_have_text([note, "Refund me"])


@pytest.mark.edits_history
async def test_an_archived_child_stays_in_the_tree_with_its_tokens(blank, kernel, client, session, model):
    def reply(request):
        if request.turns[0].text == "Count":
            return Reply("Three.", input_tokens=4321, output_tokens=7)
        steps = [Call("agent_spawn", {"task": "Count"}), Call("agent_wait")]
        done = sum(turn.role == "assistant" for turn in request.turns)
        return Reply(calls=[steps[done]]) if done < len(steps) else "All back."

    model.respond_with(reply)
    await session.call("session.update", toolsets=["agents"])
    await session.send("Split")
    [child] = (await client.call("session.list", parent_session_id=session.id))["sessions"]
    await client.call("session.archive", child["session_id"])
    ui = await blank.open(kernel.http_url, session.id, "agents")
    await expect(ui.panel.locator("li li")).to_contain_text("4,321 in · 7 out")
    await expect(ui.panel.locator("li li .badge")).to_have_text(["archived", "completed"])


async def test_on_a_phone_the_sidebar_is_a_drawer_and_approve_has_the_tools_name(blank, kernel, session, model):
    name = "transfer_money_between_two_accounts"
    await session.register(name, approval="blocking")
    model.script(Reply(calls=[Call(name, {"amount": 5})]))
    await session.begin("Pay")
    await blank.page.set_viewport_size({"width": 390, "height": 760})
    ui = await blank.open(kernel.http_url, session.id)

    async def expect_whole_name(within):
        await expect(ui.button("Approve", within)).to_be_in_viewport(ratio=1)
        shown = within.get_by_text(name, exact=True).last
        await expect(shown).to_be_in_viewport(ratio=1)
        assert await shown.evaluate("name => name.scrollWidth <= name.clientWidth")
        assert await ui.page.evaluate("document.documentElement.scrollWidth") == 390

    await expect_whole_name(ui.chat)
    assert (await ui.panel.bounding_box())["width"] == 390
    await expect(ui.page.get_by_role("tab", name="Settings")).to_be_in_viewport(ratio=1)
    await ui.click("Menu")
    await expect(ui.sessions).to_be_visible()
    await ui.page.keyboard.press("Escape")
    await expect(ui.button("Menu")).to_be_focused()
    await ui.click("Menu")
    await ui.page.get_by_role("link", name="Inbox").click()
    await expect(ui.sessions).to_be_hidden()
    await expect_whole_name(ui.page.locator(".entry", has_text=name))

    await ui.click("Menu")
    await ui.page.set_viewport_size({"width": 1024, "height": 390})
    await ui.click("Approve", ui.page.locator(".entry", has_text=name))
    assert (await session.answer("Paid."))["input"] == {"amount": 5}


async def test_the_console_can_be_installed_as_an_app(ui, kernel):
    devtools = await ui.page.context.new_cdp_session(ui.page)
    loaded = await devtools.send("Page.getAppManifest")
    assert (loaded["errors"], loaded["manifest"]["startUrl"]) == ([], f"{kernel.http_url}/")
    problems = (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    assert {each["errorId"] for each in problems} <= {"in-incognito"}  # Each test has a private browser context.
    for icon in json.loads(loaded["data"])["icons"]:
        response = await ui.page.request.get(urljoin(loaded["url"], icon["src"]))
        width, height = struct.unpack_from(">II", await response.body(), 16)
        assert (response.headers["content-type"], f"{width}x{height}") == (icon["type"], icon["sizes"])
