"""A past step, opened from the timeline."""

import json

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Reply

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

CAUSE = "The upstream pool is exhausted. " * 8 + "Ask for more"


@pytest.mark.edits_history
@pytest.mark.parametrize(("protocol", "name"), [("claude", "claude-sonnet-4-5"), ("openai", "gpt-4o")])
async def test_a_step_shows_its_request_its_cost_and_why_the_cache_missed(
    blank, kernel, session, model, protocol, name
):
    await session.call("provider.update", protocol=protocol, model=name)
    await session.call("system_prompt.set", system_prompt="Old prompt")
    await session.register("lookup")
    model.script(
        Reply(calls=[Call("lookup", {"id": 1234567890123456789})], input_tokens=2000),
        Reply("Found.", input_tokens=2100, cache_read_tokens=2000),
        Failure(529, CAUSE),
        Reply("Again.", input_tokens=100_000, output_tokens=0),
    )
    oldest = [await session.insert(role, "Small talk") for role in ("user", "assistant")]
    run_id = await session.begin("First")
    await session.answer("v1")
    await session.end_of(run_id)
    await session.call("system_prompt.set", system_prompt="New prompt")
    await session.register("extra")
    await session.call("context.exclude", start_message_id=oldest[0], end_message_id=oldest[1])
    cost = (await session.send("Second"))["usage"]["cost_usd"]

    ui = await blank.open(kernel.http_url, session.id, "timeline")
    cause = ui.panel.locator("summary").get_by_text(CAUSE)
    assert await cause.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    await expect(ui.panel).not_to_contain_text("session.retry")
    changes, request = (ui.dialog.get_by_role("region", name=name) for name in ("Changes", "Request"))

    async def inspect(text):
        row = ui.panel.locator("details", has_text=text)
        await row.locator("summary").click()
        await ui.click("Inspect this step", row)

    await inspect("100,000 in")
    await expect(ui.dialog).to_contain_text(f"Cost${cost:.2f}")
    await expect(changes).to_contain_text("only up to the first change below.The tool extra was added")
    await expect(changes).to_contain_text("New prompt")
    await expect(changes).to_contain_text("2 messages left the view")
    await ui.click("Attempt 1")
    await expect(ui.dialog).to_contain_text(CAUSE)
    await ui.click("Close")

    await inspect("2,100 in")
    await expect(changes).to_contain_text("starts with all of the step before. The provider read 2,000 tokens")
    await expect(changes.get_by_role("listitem")).to_have_text(["2 new messages"])
    assert json.loads(await request.locator(".code").text_content()) == model.requests[1].body

    await ui.click("Fork from here")
    await ui.page.get_by_label("New session id").fill(f"{session.id}-fork")
    await ui.click("Fork", ui.dialog)
    await expect(ui.chat).to_contain_text("First")
    await expect(ui.dialog).to_have_count(0)
    fork = await session.client.session(f"{session.id}-fork").call("context.preview", request=True)
    assert fork["request"] == model.requests[1].body
