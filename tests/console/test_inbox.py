"""The inbox, and clicks on rows that move."""

import contextlib
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

DATE = re.compile(r"^\d+ \w+ \d\d:\d\d:\d\d$")


@contextlib.asynccontextmanager
async def guard_frozen(ui):
    """The guard lasts as long as an animation. With animations stopped, a slow machine cannot outwait it."""
    devtools = await ui.page.context.new_cdp_session(ui.page)
    await devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    yield
    await devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})


async def double_click_first(ui, buttons):
    """The second click comes once the next row has taken the first row's place."""
    await expect(buttons).to_have_count(2)
    await buttons.first.click(trial=True)
    box = await buttons.first.bounding_box()
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    async with guard_frozen(ui):
        await ui.page.mouse.click(*middle)
        await expect(buttons).to_have_count(1)
        assert await buttons.evaluate("(button, at) => button.contains(document.elementFromPoint(...at))", middle)
        await ui.page.mouse.click(*middle)


async def test_a_double_click_never_reaches_the_row_that_moves_up(new_kernel, connect, blank, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session()
    await session.register("pay", approval="blocking", external=True)
    await session.register("ask", external=True)
    for content in ("First seed", "Second seed"):
        await session.call("context.seed.add", content=content)
    model.script(*(Reply(calls=[Call(name, {"n": 1}), Call(name, {"n": 2})]) for name in ("ask", "pay")))
    run_id = await session.begin("Go")

    ui = await blank.open(kernel.http_url, session.id, "tools")
    await ui.panel.get_by_label("Result").first.fill("One")
    await double_click_first(ui, ui.button("Send result"))
    await ui.panel.get_by_label("Result").fill("Two")
    await ui.click("Send result")
    await ui.tab("Approvals")
    assert [block["content"] for block in await results(session)] == ["One", "Two"]

    await double_click_first(ui, ui.button("Approve"))
    await ui.click("Deny")
    await ui.submit("Deny")
    assert (await session.call("approval.list"))["approvals"][1]["status"] == "denied"
    await session.call("run.cancel", run_id=run_id)

    await ui.tab("Context")
    await double_click_first(ui, ui.button("Delete seed"))
    await ui.click("Add seed")
    await ui.submit("Add", {"Content": "Third seed"})
    seeds = (await session.call("context.preview"))["seeds"]
    assert [seed["content"] for seed in seeds] == ["Second seed", "Third seed"]


async def results(session):
    async def stored():
        blocks = (block for message in await session.messages() for block in message["content"])
        return [block for block in blocks if block["type"] == "tool_result"]

    return await eventually(stored)


async def test_the_inbox_edits_input_exactly_decides_pending_approvals_and_answers_questions(
    blank, kernel, client, session, model
):
    other = await client.session().use(model)
    await other.register("deploy", approval="deferred")
    model.script(Reply(calls=[Call("deploy")]), "It waits.")
    await other.send("Ship it")
    await session.register("pay", approval="blocking", schema={"properties": {"amount": {"type": "number"}}})
    await session.register("ask_user", external=True)
    questions = [Call("ask_user", {"question": text}) for text in ("Tea?", "Milk?")]
    model.script(Reply(calls=[Call("pay", {"id": 1234567890123456789, "amount": 9})]), Reply(calls=questions))
    run_id = await session.begin("Pay the bill")

    ui = await blank.open(kernel.http_url, session.id)
    await ui.page.get_by_role("link", name="Inbox").click()
    payment = ui.page.locator(".entry", has=ui.page.get_by_title(session.id))
    await expect(payment).to_contain_text('"id": 1234567890123456789')
    await expect(payment.get_by_role("link")).to_have_text("Pay the bill")
    await expect(payment.locator("time")).to_have_text(DATE)
    shown_input, approve = (
        await payment.locator(".code").bounding_box(),
        await ui.button("Approve", payment).bounding_box(),
    )
    assert shown_input["y"] < approve["y"]
    await ui.click("Edit input", payment)
    editor = ui.dialog.get_by_label("Input")
    shown = await editor.input_value()
    for text, problem in [
        ("null", "must be a JSON object"),
        ('{"amount": 0.1234567890123456789}', "would be rounded"),
        ('{"amount": "many"}', "amount"),
    ]:
        await editor.fill(text)
        await ui.click("Approve with this input")
        await expect(ui.dialog.get_by_role("alert")).to_contain_text(problem)
    await ui.submit("Approve with this input", {"Input": shown.replace('"amount": 9', '"amount": 2.50')})
    assert (await session.answer("Paid."))["input"] == {"id": 1234567890123456789, "amount": 2.5}

    tea, milk = (ui.page.locator(".entry", has_text=text) for text in ("Tea?", "Milk?"))
    await tea.get_by_label("Answer").fill("Green, please.")
    await expect(milk).to_be_visible()
    milk_id = (await session.call("tool.call.list"))["calls"][1]["call_id"]
    await client.call("tool.execute.result", call_id=milk_id, result="No milk.")
    await expect(milk).to_have_count(0)
    await ui.click("Send answer", tea)
    await session.end_of(run_id)
    assert [block["content"] for block in await results(session)][1:] == ["Green, please.", "No milk."]

    release = ui.page.locator(".entry", has=ui.page.get_by_title(other.id))
    await expect(release).to_contain_text("has not asked for a decision")
    await ui.button("Approve", release).press("Enter")
    await expect(release).to_have_count(0)
    await expect(ui.page.locator("ak-waiting .entries")).to_be_focused()
    assert (await other.call("approval.list"))["approvals"][0]["status"] == "approved"


async def test_a_row_that_moves_when_someone_else_decides_takes_no_tap(new_kernel, connect, blank, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session()
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"n": 1}), Call("pay", {"n": 2})]))
    await session.begin("Go")
    ui = await blank.open(kernel.http_url, session.id, "approvals")
    await expect(ui.button("Approve")).to_have_count(2)
    async with guard_frozen(ui):
        [first, _] = (await session.call("approval.list"))["approvals"]
        await session.call("approval.decide", approval_id=first["approval_id"], approve=False)
        await expect(ui.button("Approve")).to_have_count(1)
        await ui.button("Approve").click(force=True)
    await ui.click("Deny")
    await ui.submit("Deny")
    assert [each["status"] for each in (await session.call("approval.list"))["approvals"]] == ["denied", "denied"]
