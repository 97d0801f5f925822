import base64
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import agentkernel

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


async def test_a_newcomer_runs_the_demo_and_the_answer_outlasts_a_reload_and_a_restart(blank, new_kernel, model):
    kernel = await new_kernel(model=model)
    ui = await blank.open(kernel.http_url)
    await expect(ui.message).to_be_focused()
    first, second = Gate(), Gate()
    model.script(
        Reply(calls=[Call("get_time", {})]),
        Reply(["It is ", first, "nearly ", second], thinking="Reading the clock."),
        "It is noon.",
    )
    await ui.button("Run the get_time demo").press("Enter")
    await expect(ui.chat).to_contain_text("It is")
    await expect(ui.message).to_be_focused()
    assert re.search(r"20\d\d", model.requests[1].turns[-1].text)

    await ui.message.fill("A draft")
    await ui.page.reload()
    await expect(ui.message).to_have_value("A draft")
    first.open()
    await expect(ui.chat.locator(".prose:visible")).to_have_text(["It is nearly"])
    await ui.chat.get_by_text("Thinking").click()
    await expect(ui.chat).to_contain_text("Reading the clock.")

    await kernel.kill()
    await expect(ui.page.get_by_text("Connection lost")).to_be_visible()
    await kernel.start()
    await expect(ui.button("Send")).to_be_visible()
    await expect(ui.chat.locator(".prose:visible")).to_have_text(["It is noon."])
    await expect(ui.page.get_by_text("Connection lost")).to_have_count(0)
    await ui.tab("Timeline")
    await expect(ui.panel).to_contain_text("Kernel restart")


@pytest.mark.edits_history
async def test_an_answer_is_formatted_and_can_be_regenerated_and_its_question_edited(ui, session, model):
    model.script(Reply("Use **this**:\n\n```py\nprint('*a*')\n```\n\n1. one\n2. two", thinking="Hmm."))
    await ui.message.fill("First")
    await ui.message.press("Enter")
    await expect(ui.button("Regenerate")).to_be_visible()
    await expect(ui.chat.locator("strong")).to_have_text("this")
    await expect(ui.chat.get_by_role("listitem")).to_have_text(["one", "two"])
    await expect(ui.chat.get_by_text("Hmm.")).to_be_hidden()
    await expect(ui.message).to_have_value("")
    await ui.click("Copy", ui.chat.get_by_role("figure"))
    await expect(ui.page.get_by_text("Copied.")).to_be_visible()
    assert await ui.page.evaluate("navigator.clipboard.readText()") == "print('*a*')"

    model.script("Another try.", "About the second.")
    await ui.click("Regenerate")
    await expect(ui.chat.get_by_role("article", name="Assistant")).to_have_text([re.compile("Another try")])
    await expect(ui.message).to_be_focused()
    await ui.click("Edit")
    await ui.submit("Send again", {"Text": "Second"})
    await expect(ui.chat).to_contain_text("About the second.")
    await expect(ui.chat.get_by_role("group", name="Versions")).to_have_text("Version 2 of 2")
    await expect(ui.message).to_be_focused()
    assert [turn.text for turn in model.requests[-1].turns] == ["Second"]


async def test_a_run_is_steered_queued_behind_and_stopped(ui, session, model):
    gate = Gate()
    model.script(Reply(["Going ", gate, "north."]), Reply(["Turning ", Gate()]))
    await ui.send("Go")
    await ui.send("South instead", "Steer")
    await expect(ui.chat).to_contain_text("Not read yet")
    await expect(ui.message).to_have_value("")
    await ui.send("Later", "Queue")
    await ui.click("Withdraw")
    await expect(ui.button("Withdraw")).to_have_count(0)
    gate.open()
    await expect(ui.chat).to_contain_text("Turning")
    await ui.click("Stop")
    await expect(ui.chat).to_contain_text("stopped")
    await expect(ui.message).to_be_focused()
    await expect(ui.chat.locator(".bubble, .prose:visible")).to_have_text(
        ["Go", "Going north.", "South instead", "Turning"]
    )
    await expect(ui.button("Send")).to_be_visible()


async def test_attachments_reach_the_model_and_a_failure_is_told_and_retried(ui, session, model):
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)},
        {"name": "main.rs", "mimeType": "", "buffer": b"fn main() {}"},
        {"name": "a.bin", "mimeType": "application/octet-stream", "buffer": b"\xff\xfe\x00"},
    ]
    await ui.page.locator("input[type=file]").set_input_files(files)
    await expect(ui.panel).to_contain_text("a.bin cannot be attached")
    model.script(Failure(400, "Not today."), "A dot.")
    await ui.send("Look")
    await expect(ui.chat.get_by_role("alert")).to_contain_text("Not today")
    icon, card = await ui.button("Edit").bounding_box(), await ui.chat.get_by_role("alert").bounding_box()
    assert icon["y"] + icon["height"] <= card["y"]
    await ui.click("Retry")
    await expect(ui.chat).to_contain_text("A dot.")
    await expect(ui.chat.get_by_role("alert")).to_have_count(0)
    await expect(ui.chat.get_by_role("img")).to_have_js_property("naturalWidth", 1)
    assert model.requests[-1].turns[-1].media
    assert "fn main() {}" in model.requests[-1].text


async def test_a_long_history_opens_at_its_end_and_pages_back(blank, kernel, session):
    for number in range(160):
        last = await session.start("session.message.insert", role="user", content=f"Line {number}.")
    await session.client.result(last)
    ui = await blank.open(kernel.http_url, session.id)
    await expect(ui.chat.get_by_text("Line 159.")).to_be_in_viewport()
    await expect(ui.chat.get_by_role("article")).to_have_count(60)
    await ui.click("Show earlier messages")
    await expect(ui.chat.locator(".bubble")).to_have_text([f"Line {number}." for number in range(50, 160)])
    await expect(ui.chat.get_by_text("Line 100.")).to_be_in_viewport()

    await ui.tab("Context")
    await ui.page.get_by_label("Search history").fill("line 7.")
    await expect(ui.page.get_by_role("region", name="History").locator(".snip")).to_have_text(["Line 7."])


async def test_signing_in_needs_a_good_token_which_stays_out_of_the_url_until_it_is_revoked(blank, new_kernel):
    kernel = await new_kernel()
    made = await agentkernel("token", "create", "--role", "observer", "--data-dir", kernel.data_dir)
    token = made.stdout.strip()
    ui = await blank.open(kernel.http_url)
    await ui.page.get_by_label("Token").fill("wrong")
    await ui.click("Sign in")
    await expect(ui.page.get_by_role("alert")).to_contain_text("refused this token")
    await ui.page.get_by_label("Token").fill(token)
    await ui.page.keyboard.press("Enter")
    await expect(ui.page.get_by_text("default · observer")).to_be_visible()

    await ui.page.reload()
    await expect(ui.button("Send")).to_be_disabled()
    assert token not in ui.page.url

    await agentkernel("token", "revoke", token, "--data-dir", kernel.data_dir)
    await expect(ui.page.get_by_text("no longer accepts this token")).to_be_visible()
    assert await ui.page.evaluate("sessionStorage.length") == 0
