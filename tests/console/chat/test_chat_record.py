"""Chat loses nothing that the user wrote, and shows what happened in a run."""

import json
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Gate, Reply, Search
from tests.harness import agentkernel

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

LONG_ID = 1234567890123456789
NOTES = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Buy milk."}


async def test_a_draft_stays_with_its_session_and_goes_at_sign_out(blank, new_kernel):
    kernel = await new_kernel()
    token = (await agentkernel("token", "create", "--data-dir", kernel.data_dir)).stdout.strip()
    ui = await blank.open(kernel.http_url, "first")
    attached = ui.panel.get_by_text("notes.txt")

    async def sign_in():
        await ui.page.get_by_label("Token").fill(token)
        await ui.page.keyboard.press("Enter")

    await sign_in()
    await ui.message.fill("Private")
    await ui.page.locator("input[type=file]").set_input_files(NOTES)
    await expect(attached).to_be_visible()
    await ui.open(kernel.http_url, "second")
    await expect(ui.message).to_have_value("")
    await expect(attached).to_have_count(0)
    await ui.open(kernel.http_url, "first")
    await expect(ui.message).to_have_value("Private")
    await expect(attached).to_be_visible()

    await ui.click("Sign out")
    assert await ui.page.evaluate("sessionStorage.length") == 0
    await sign_in()
    await expect(ui.message).to_have_value("")
    await expect(attached).to_have_count(0)


async def test_a_reload_in_mid_step_keeps_thinking_steers_and_the_queue(ui, session, model):
    gate = Gate()
    model.script(Reply("Done.", thinking=["First thought", *["."] * 2100, "Last thought", gate]), "Steered.", "Read.")
    run_id = await session.begin("Go")
    await ui.send("South instead", "Steer")
    await expect(ui.message).to_have_value("")
    await ui.page.locator("input[type=file]").set_input_files(NOTES)
    await expect(ui.panel.get_by_text("notes.txt")).to_be_visible()
    await ui.send("Later", "Queue")
    await expect(ui.message).to_have_value("")
    await session.send("Last", if_busy="queue", wait=False)
    await session.event("model.delta", delta="Last thought")

    await ui.page.reload()
    await ui.chat.get_by_text("Thinking").click()
    await expect(ui.chat).to_contain_text(re.compile(r"First thought\.{2100}Last thought"))
    await expect(ui.chat.get_by_role("article", name="Not read yet")).to_contain_text("South instead")
    queued = ui.chat.get_by_role("article", name="Queued")
    await expect(queued).to_contain_text(["notes.txtLater", "Last"])

    await ui.click("Edit")
    await ui.click("Send again")
    await expect(ui.dialog.get_by_role("alert")).to_have_text(re.compile(r"^The session is still running\.[\w ,.]+$"))
    await ui.click("Cancel")

    await ui.message.fill("Typed")
    await ui.button("Withdraw").first.click()
    await expect(ui.message).to_have_value("Typed\n\nLater")
    await expect(queued).to_have_count(1)
    await expect(queued).to_contain_text("Last")
    await ui.click("Withdraw")
    await expect(ui.message).to_have_value("Typed\n\nLater\n\nLast")
    gate.open()
    await session.end_of(run_id)
    await ui.click("Send")
    assert "Buy milk." in (await model.wait_for_requests(3)).text
    await expect(ui.chat.locator(".ending")).to_have_count(0)


async def test_waits_stops_and_failures_leave_a_dated_trace(ui, session, model):
    busy = Failure(503, "Too busy.", headers={"Retry-After": "1"})
    model.script(Failure(400, "Not today."), Failure(503, "Too busy."), Reply([Gate()]), busy, "At last.")
    await session.refused("session.send", message="One")
    await expect(ui.chat.get_by_role("alert")).to_contain_text("The model call failed")
    await session.begin("Two")
    timer = ui.chat.get_by_role("timer")
    await expect(timer).to_have_text(re.compile(r"^Waiting for scripted · [1-9]\d* s · attempt 2 of \d+$"))
    await expect(ui.chat).to_contain_text(re.compile("Attempt 1 failed.*Too busy"))
    await ui.click("Stop")
    await session.event("run.cancelled")
    await session.send("Three")

    await ui.page.reload()
    await expect(ui.chat.locator(".bubble, .ending")).to_contain_text(
        ["One", re.compile("The model call failed.*Not today"), "Two", "Stopped after", "Three"]
    )
    await expect(ui.chat.locator(".day").first).to_have_text(re.compile(r"day,? \d+ \w+ 20\d\d"))
    await expect(ui.chat.get_by_role("article").locator("time")).to_have_text([re.compile(r"\d+ \w+ \d\d:\d\d")] * 4)
    footer = await ui.chat.get_by_text("in all").inner_text()
    amount, unit, total = re.search(r"([\d.]+) (m?s) \(attempt 2, ([\d.]+) s in all\)", footer).groups()
    assert float(total) - float(amount) / (1000 if unit == "ms" else 1) > 0.5, "The wait is no part of the call."

    await ui.click("Inspect step")
    await expect(ui.page.get_by_role("dialog", name="Step 1")).to_contain_text("One\\n\\nTwo\\n\\nThree")


async def test_a_call_shows_the_input_that_ran_and_the_part_of_the_result_that_the_model_got(ui, session, model):
    await session.use(model, "anthropic")
    await session.register("pay", approval="deferred", max_result_tokens=200)
    model.script(Reply(calls=[Call("pay", {"order": 1})]), "Asked.")
    await session.send("Pay")
    approval_id = (await session.event("approval.updated"))["payload"]["approval_id"]
    redeem = Reply(calls=[Call("approval_redeem", {"id": approval_id})])
    source = Search("terms", "https://example.com/terms", "Terms", "Refunds take a week.")
    model.script(redeem, redeem, Reply("Paid.", searches=[source]))
    await session.call("approval.decide", approval_id=approval_id, approve=True, input={"order": LONG_ID})
    await session.answer(json.dumps({"order": LONG_ID, "log": "line " * 1000}))
    await expect(ui.chat.get_by_role("list", name="Sources")).to_contain_text("Refunds take a week.")

    calls = ui.chat.locator(".call")
    await expect(calls.locator("summary")).to_have_text(
        ['pay{"order":1}done', f'pay{{"order":{LONG_ID}}}shorteneddone', re.compile("^approval_redeem.*error$")]
    )
    await calls.nth(1).locator("summary").click()
    await expect(calls.nth(1).locator(".code")).to_contain_text([str(LONG_ID)] * 2)
    await expect(calls.nth(1)).to_contain_text(re.compile(r"only the first \d+ and the last \d+ of these 5,121 char"))
    await ui.click("Copy input")
    await expect(ui.page.get_by_text("Copied.")).to_be_visible()
    assert json.loads(await ui.page.evaluate("navigator.clipboard.readText()")) == {"order": LONG_ID}
