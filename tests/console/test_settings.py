"""Settings says where each value comes from, and drops nothing unasked."""

import re

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import FakeModel

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.


async def test_a_field_is_cleared_and_a_key_is_never_dropped_unasked(blank, kernel, client, session, model):
    agent = f"agent-{session.id}"
    await client.call("agent.put", name=agent, system_prompt="The agent's prompt", limits={"max_steps": 7})
    await session.call("session.update", agent=agent, limits={"max_total_tokens": 9000})
    await session.call("provider.update", temperature=0.5, max_tokens=77)
    ui = await blank.open(kernel.http_url, session.id, "settings")
    limits = ui.panel.get_by_label("Limits settings").locator("tr:has([scope=row])")
    rows = ["max steps7agent", "max total tokens9000session", "max cost usdNonedefault", "max duration msNonedefault"]
    await expect(limits).to_have_text(rows)
    await expect(ui.panel.get_by_role("link")).to_have_text(f"{agent} (version 1)")
    await ui.click("Reset", ui.panel.get_by_label("Limits settings"))
    await ui.submit("Reset")
    await expect(limits.nth(1)).to_have_text("max total tokensNonedefault")

    await ui.panel.get_by_label("Temperature").fill("")
    await ui.click("Save provider")
    await expect(ui.panel.locator("tr", has_text="temperature")).to_have_text("temperatureNonedefault")
    await session.send("Hello")
    request = model.requests[-1]
    assert "temperature" not in request.body and 77 in request.body.values()
    assert request.headers["authorization"] == "Bearer test-key"

    async with FakeModel() as other:
        await ui.panel.get_by_label("Base URL").fill(other.url)
        await ui.click("Save provider")
        await expect(ui.dialog).to_contain_text("The saved API key will be dropped")
        assert (await session.call("provider.get"))["provider"]["api_key"] == "********"
        await ui.submit("Save", {"API key": "third-key"})
        await session.send("Hello again")
        assert other.requests[-1].headers["authorization"] == "Bearer third-key"
        await expect(ui.panel.locator("tr", has_text="base url")).to_contain_text(other.url)

        await session.call(
            "provider.update", profile="ollama", base_url=other.url, model="m", temperature=1, max_tokens=9
        )
        await expect(ui.panel.get_by_label("Temperature")).to_have_value("1")
        before = (await session.call("provider.get"))["provider"]
        await ui.panel.get_by_label("Temperature").fill("")
        await ui.click("Save provider")
        await expect(ui.panel.locator("tr", has_text="temperature")).to_contain_text("None")
        await expect(ui.panel.locator("tr", has_text="max tokens")).to_have_text("max tokens9session")
        assert (await session.call("provider.get"))["provider"] == before | {"temperature": None}

    prompt, extra = ui.panel.get_by_label("System prompt"), ui.panel.get_by_label("Extra body")
    stored_extra = await extra.input_value()
    await extra.fill('{"p": 0.12345678901234567891}')
    await prompt.fill("Half typed")
    await session.call("provider.update", max_tokens=11)
    await session.call("system_prompt.set", system_prompt="Theirs")
    await expect(ui.panel.get_by_label("Max output tokens")).to_have_value("11")
    await expect(ui.page.get_by_text('"System prompt" was changed while you edited it')).to_be_visible()
    await expect(prompt).to_have_value("Half typed")
    await expect(prompt).to_be_focused()
    await ui.click("Dismiss")
    await ui.click("Save provider")
    await expect(ui.panel.get_by_role("alert")).to_contain_text("would be rounded")
    await extra.fill(stored_extra)

    for choice, stored in [("none", "Nonesession"), ("inherit", "The agent's promptagent")]:
        await prompt.fill("")
        await ui.click("Save prompt")
        await ui.dialog.get_by_role("combobox").select_option(choice)
        await ui.submit("Save")
        await expect(ui.panel.locator("tr", has_text="system prompt")).to_contain_text(stored)
    await expect(prompt).to_have_value("The agent's prompt")

    await ui.panel.get_by_label("Thinking").fill("very hard")
    await ui.click("Save provider")
    await expect(ui.panel.get_by_role("alert")).to_have_text(re.compile('^"Thinking" is not valid'))
