"""Regenerate and Edit make versions, and each version can be brought back."""

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Reply

pytestmark = [pytest.mark.timeout(300), pytest.mark.edits_history]  # Chromium is slow to start on a busy machine.


async def undo_is_refused(ui):
    await ui.tab("Context")
    await ui.click("Undo")
    await expect(ui.page.get_by_text("Use the version arrows")).to_be_visible()
    await ui.click("Dismiss")
    await ui.tab("Chat")


async def test_undo_never_shows_two_versions_or_none(blank, kernel, session):
    await session.send("pay Alice")
    alice = [message["message_id"] for message in await session.messages()]
    await session.send("pay Bob", from_message_id=alice[0])
    bob = [message["message_id"] for message in await session.messages()][2:]
    await session.call("context.exclude", start_message_id=bob[0])
    ui = await blank.open(kernel.http_url, session.id, "context")
    await ui.click("Undo")
    await expect(ui.page.get_by_role("region", name="View").locator(".snip").first).to_have_text("pay Bob")
    await undo_is_refused(ui)

    # A switch that another client made.
    await session.call("context.exclude", start_message_id=alice[0], end_message_id=bob[1])
    await session.call("context.include", start_message_id=alice[0], end_message_id=alice[1])
    await ui.tab("Context")
    await expect(ui.page.get_by_role("region", name="View").locator(".snip").first).to_have_text("pay Alice")
    await undo_is_refused(ui)
    assert [message["message_id"] for message in (await session.call("context.preview"))["messages"]] == alice


async def test_each_version_comes_back_as_it_was_left(blank, kernel, session, model):
    await session.register("look")
    # So many deltas push the edits out of the events that the console loads at first.
    long = Reply("A4", thinking=["."] * 2100)
    model.script("A1", Reply(calls=[Call("look", {})]), "A2", "A3", Failure(400, "Not today."), "B1", "B2", long)
    await session.send("Q1")
    run_id = await session.begin("Q2")
    await session.answer("Private")
    await session.end_of(run_id)
    await session.send("Q3")
    ids = {message["text"]: message["message_id"] for message in await session.messages()}
    await session.call("context.exclude", start_message_id=ids["Q3"], end_message_id=ids["A3"])
    await session.call("context.exclude", start_message_id=ids["Private"], results_only=True)
    ui = await blank.open(kernel.http_url, session.id)
    said, versions = ui.chat.locator(".bubble, .prose:visible"), ui.chat.get_by_role("group", name="Versions")

    await ui.button("Regenerate").first.click()
    await expect(ui.chat.get_by_role("alert")).to_contain_text("Not today")
    await expect(said).to_have_text(["Q1"])
    await ui.click("Restore the hidden messages")
    await expect(said).to_have_text(["Q1", "A1", "Q2", "A2"])
    await expect(ui.chat.get_by_role("alert")).to_have_count(0)

    await ui.button("Regenerate").first.click()
    await expect(said).to_have_text(["Q1", "B1"])
    await session.send("R2")
    await expect(said).to_have_text(["Q1", "B1", "R2", "B2"])
    await expect(versions).to_have_text("Version 2 of 2")
    version = (await session.call("context.preview"))["active_context"]["version"]
    await ui.click("Previous version")
    await expect(said).to_have_text(["Q1", "A1", "Q2", "A2"])
    # With several edits, a message sent in between would get no version, or the excluded tool output.
    assert (await session.call("context.preview"))["active_context"]["version"] == version + 1
    await undo_is_refused(ui)
    await session.send("Q4")
    seen = [turn.text for turn in model.requests[-1].turns]
    assert seen[:3] + seen[-2:] == ["Q1", "A1", "Q2", "A2", "Q4"]
    assert "Private" not in seen

    await ui.page.reload()
    await expect(versions).to_have_text(["Version 1 of 2", "Version 2 of 2"])
    await ui.click("Next version", versions.first)
    await expect(said).to_have_text(["Q1", "B1", "R2", "B2"])
    await ui.click("Previous version")
    await expect(said).to_have_text(["Q1", "A1", "Q2", "A2", "Q4", "A4"])
