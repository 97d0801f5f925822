"""The page follows what other clients do."""

import json
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.core.redaction import NOTE
from agentkernel_server.testing import Call, Reply
from tests.harness.kernel import eventually

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

DIALOG_HAS_PASSWORD = """[...document.querySelectorAll("dialog, dialog textarea")]
    .some((each) => (each.value ?? each.textContent).includes("hunter2"))"""


async def test_the_inbox_follows_the_feed_and_is_listed_again_when_the_cursor_expires(blank, kernel, session, model):
    sent = []

    def relay(page_side):
        kernel_side = page_side.connect_to_server()

        def forward(text):
            frame = json.loads(text)
            if frame["command"] in ("feed.pull", "approval.list") and not frame["session_id"]:
                sent.append("now" if frame["payload"].get("cursor") == "now" else frame["command"])
                if sent[-1] == "feed.pull" and sent.count("now") == 1:
                    frame["payload"]["cursor"] = "999999999"
            kernel_side.send(json.dumps(frame))

        page_side.on_message(forward)

    await blank.page.route_web_socket(re.compile("/ws"), relay)
    ui = await blank.open(kernel.http_url, "another", "approvals")
    await eventually(lambda: len(sent) >= 8)
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"amount": 7})]))
    await session.begin("Pay")
    waiting = ui.panel.locator(".entry", has_text=session.id)
    await expect(waiting).to_contain_text('"amount": 7')
    await session.call("run.cancel")
    await expect(waiting).to_have_count(0)

    assert sent[:8] == ["now", "approval.list", "approval.list", "feed.pull"] * 2
    await expect(ui.page.get_by_role("alert")).to_have_count(0)


@pytest.mark.edits_history
async def test_redacted_text_leaves_every_panel_and_unsent_text_stays(ui, session, model):
    model.script("Noted: hunter2")
    await expect(ui.chat).to_contain_text("See exactly")
    await session.send("My password is hunter2")
    for tab in ("Context", "Events", "Frames", "Chat"):
        await ui.tab(tab)
        await expect(ui.panel).to_contain_text("hunter2")
    await ui.message.fill("Unsent")

    for message in await session.messages():
        await session.call("session.message.redact", message_id=message["message_id"])

    await expect(ui.page.locator("body")).not_to_contain_text("hunter2")
    await expect(ui.chat.locator("article:visible")).to_contain_text([NOTE, NOTE])
    await expect(ui.message).to_have_value("Unsent")
    for tab, shown in {"Context": NOTE, "Events": "message.redacted", "Frames": "frame"}.items():
        await ui.tab(tab)
        await expect(ui.panel).to_contain_text(shown)
        await expect(ui.panel).not_to_contain_text("hunter2")


@pytest.mark.edits_history
async def test_a_dialog_closes_when_its_text_is_erased(ui, session):
    for opener, command in (("Edit", "redact"), ("Inspect step", "redact"), ("Inspect step", "delete")):
        await session.send("My password is hunter2")
        *_, question, _ = messages = await session.messages()
        await expect(ui.chat.get_by_role("article")).to_have_count(len(messages))
        await ui.click(opener, ui.chat.get_by_role("article").nth(-2 if opener == "Edit" else -1))
        await eventually(lambda: ui.page.evaluate(DIALOG_HAS_PASSWORD))

        if command == "redact":
            await session.call("session.message.redact", message_id=question["message_id"])
        else:
            await session.call("session.delete", permanent=True)

        await expect(ui.page.locator("dialog")).to_have_count(0)


@pytest.mark.edits_history
async def test_the_console_keeps_no_text_of_a_session_that_is_not_open(ui, client, session, model):
    await session.register("pay", approval="deferred")
    model.script(Reply(calls=[Call("pay", {"pin": "hunter2"})] * 2), "Asked.", "Noted.", "Noted.")
    await expect(ui.chat).to_contain_text("See exactly")
    await session.send("Pay with hunter2")
    await ui.tab("Frames")
    await expect(ui.panel).to_contain_text("hunter2")

    other = client.session()
    await ui.page.evaluate("(id) => location.hash = new URLSearchParams({ session: id, tab: 'approvals' })", other.id)
    payments = ui.page.locator(".entry", has=ui.page.get_by_title(session.id))
    await session.call("events.subscribe")
    await ui.click("Deny", payments.first)
    await ui.submit("Deny", {"Reason": "Not with hunter2"})
    await eventually(lambda: len(session.events("run.completed")) == 2)
    await expect(payments).to_have_count(1)
    await ui.click("Edit input", payments)
    await eventually(lambda: ui.page.evaluate(DIALOG_HAS_PASSWORD))
    await session.call("session.message.redact", message_id=(await session.messages())[1]["message_id"])

    await expect(ui.page.locator("dialog")).to_have_count(0)
    await ui.tab("Frames")
    await other.insert("user", "Hello")
    await expect(ui.panel).to_contain_text("Hello")
    await ui.page.get_by_label("Filter frames").fill("hunter2")
    await expect(ui.panel).to_contain_text(re.compile(r"(?<!\d)0 of \d+ frames?"))
