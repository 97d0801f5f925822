"""Context, Tools and the logs do what the user meant, and show what is so."""

import json
import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness.kernel import eventually

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

LONG_ID = 1234567890123456789
DATE = re.compile(r"\d+ [A-Z][a-z]+ \d\d:\d\d:\d\d")


async def copied(ui, label):
    await ui.page.evaluate("navigator.clipboard.writeText('')")
    await ui.click(label)
    await ui.page.wait_for_function("async () => await navigator.clipboard.readText()")
    return await ui.page.evaluate("navigator.clipboard.readText()")


@pytest.mark.edits_history
async def test_context_edits_are_cancelled_undone_and_redone(blank, kernel, session, model):
    gate = Gate()
    model.script("Bravo", Reply([gate, "A summary."]))
    await session.send("Alpha")
    await session.call("context.seed.add", content="Likes tea.")
    frames = []
    blank.page.on("websocket", lambda socket: socket.on("framereceived", lambda text: frames.append(text)))
    ui = await blank.open(kernel.http_url, session.id, "context")
    view = ui.page.get_by_role("region", name="View").locator(".snip")
    await expect(ui.page.get_by_role("region", name="History")).to_contain_text(DATE)

    await ui.click("Compact")
    await ui.click("Summarise")
    await gate.reached()
    await ui.click("Cancel")
    gate.open()
    await eventually(lambda: any('"summary":"A summary."' in frame for frame in frames))

    await ui.click("Trim")
    await ui.dialog.get_by_label("Messages to keep").fill("")
    await ui.dialog.get_by_label("Mode").select_option("none")
    await ui.submit("Set trim")
    assert not any("compaction_summary" in frame for frame in frames)
    await ui.click("Trim")
    await ui.submit("Set trim", {"Messages to keep": "1"})
    await expect(view).to_have_text(["Likes tea.", "Bravo"])
    await ui.click("Delete seed")
    await expect(view).to_have_text(["Bravo"])
    await ui.click("Undo")
    await expect(view).to_have_text(["Likes tea.", "Bravo"])
    await ui.page.reload()
    for action, shown in [
        ("Undo", ["Likes tea.", "Alpha", "Bravo"]),
        ("Redo", ["Likes tea.", "Bravo"]),
    ]:
        await ui.click(action)
        await expect(view).to_have_text(shown)

    await ui.click("Thresholds")
    await ui.dialog.get_by_label("Send an event at").fill("500")
    await ui.click("Save", ui.dialog)
    await expect(ui.dialog.get_by_role("alert")).to_have_text(re.compile(r'^"Send an event at" is not valid: [^(]+$'))


async def test_the_next_request_follows_the_tenant_and_a_console_tool_yields_to_a_backend(
    blank, new_kernel, connect, model
):
    kernel = await new_kernel(model=model)
    backend = await connect(kernel)
    ui = await blank.open(kernel.http_url, "s", "tools")
    await ui.click("Register a tool")
    await ui.submit("Register", {"Name": "lookup"})
    await ui.tab("Context")
    await ui.click("Request")
    request = ui.panel.locator(".request")
    await expect(request).to_contain_text('"Continue.", is a placeholder')

    await backend.call("tool.register", tool_name="lookup", description="The backend's own")
    await expect(request).to_contain_text("The backend's own")
    await backend.call("system_prompt.set", system_prompt="A new default")
    await expect(request).to_contain_text("A new default")
    await backend.session("s").insert("user", "Continue.")
    await expect(request).not_to_contain_text("placeholder")

    model.script(Reply(calls=[Call("lookup")]))
    await backend.session("s").begin("Look it up")
    assert (await backend.event("tool.call.request"))["payload"]["tool_name"] == "lookup"

    await backend.session("s").call("system_prompt.set", system_prompt="Its own")
    await ui.tab("Settings")
    await expect(ui.panel.get_by_label("System prompt")).to_have_value("Its own")
    await ui.panel.get_by_label("System prompt").fill("For everyone")
    await ui.click("Make it the default")
    await ui.submit("Set default")
    await expect(ui.panel.get_by_text("tenant default")).to_be_visible()
    assert (await backend.session("s").call("system_prompt.get"))["system_prompt"] == "For everyone"


async def test_calls_and_frames_are_shown_and_copied_exactly_but_without_secrets(ui, session, model):
    await ui.tab("Tools")
    await expect(ui.panel).to_contain_text("No call is waiting")
    await session.register("pay", external=True, schema={"type": "object", "properties": {"id": {"type": "integer"}}})
    # The kernel repairs the string, and the tool gets the number.
    model.script(Reply(calls=[Call("pay", {"id": str(LONG_ID)})]), "Paid.")
    run_id = await session.begin("Pay")
    call = ui.panel.locator(".entry.roomy")
    await expect(call).to_contain_text(f'"id": {LONG_ID}')
    await expect(call).to_contain_text(DATE)
    await expect(call.locator(".badge")).to_have_text("waiting")
    await expect(call.locator("textarea:invalid")).to_have_count(1)
    await call.get_by_label("Result").fill('{"access_token": "hush-1"}')
    await ui.click("Send result")
    await session.end_of(run_id)

    await ui.tab("Events")
    await expect(ui.panel.get_by_role("option").last).to_contain_text(DATE)
    assert f'"id":{LONG_ID}' in await copied(ui, "Copy all")

    await ui.tab("Frames")
    await session.call("session.update", metadata={"api_key": "hush-2", "hook": "/in?key=hush-3"})
    issue = {"command": "token.issue", "payload": {"session_id": session.id, "agent": "a", "account": "a"}}
    for text in ("not\njson", json.dumps(issue | {"request_id": "last"}, indent=2)):
        await ui.page.get_by_label("Raw command").fill(text)
        await ui.click("Send frame")
        await expect(ui.panel.get_by_role("option").last).to_contain_text("← in")
    await expect(ui.panel.get_by_role("option", name="session.updated")).to_be_visible()
    text = await copied(ui, "Copy all")
    frames = [json.loads(line) for line in text.split("\n")]
    assert {"text": "not\njson"} in frames and issue | {"request_id": "last"} in frames
    assert f'"id":{LONG_ID}' in text and "access_token" in text and "/in?key=" in text
    assert "hush" not in text
