import base64

import pytest
from playwright.async_api import expect

from tests.sdk.replies import MP4, REASON, THINKING_THEN_ANSWER, citing, refusing, warn_of_temperature

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.


async def test_sources_warnings_and_refusals_are_shown_live_and_after_a_reload(ui, session, model):
    await warn_of_temperature(session, model)
    sources = [
        ("<b>Facts</b>", "https://example.com/a"),
        ("Script", "javascript:alert(1)"),
        ("Local", "/web_console/main.js"),
        ("", "http://example.org/b"),
    ]
    model.script(citing("Oslo.", *sources), refusing())
    await session.send("Capital?")
    await session.send("Do harm")
    listed, notes = ui.chat.get_by_role("list", name="Sources"), ui.chat.get_by_role("note")
    for _ in range(2):
        await expect(listed.get_by_role("listitem")).to_have_text(
            [
                "<b>Facts</b>example.com",
                "Scriptjavascript:alert(1)",
                "Local/web_console/main.js",
                "http://example.org/b",
            ]
        )
        links = await listed.get_by_role("link").evaluate_all("links => links.map((link) => link.href)")
        assert links == ["https://example.com/a", "http://example.org/b"]
        await expect(notes).to_contain_text(["temperature = 0.5", "temperature = 0.5", f"The model refused{REASON}"])
        await expect(ui.chat.get_by_text(REASON)).to_have_count(1)
        await ui.page.reload()


async def test_text_that_turns_out_to_be_thinking_is_no_failed_call(ui, session, model):
    await session.call("provider.update", protocol="openai")
    model.script(THINKING_THEN_ANSWER)
    await session.send("Capital?")
    await expect(ui.chat.locator(".prose:visible")).to_have_text(["Oslo."])
    await ui.tab("Timeline")
    await expect(ui.panel).to_contain_text("1 model call")
    await expect(ui.panel).not_to_contain_text("Wait to retry")


async def test_video_and_provider_tools_are_set_and_an_edit_keeps_the_video(ui, session, model):
    await ui.tab("Settings")
    await ui.panel.get_by_label("API", exact=True).select_option("openai")
    await ui.panel.get_by_label("Accepts video").select_option("Yes")
    await ui.panel.get_by_label("Provider tools").fill('[{"type": "web_search"}]')
    await ui.click("Save provider")
    await expect(ui.page.get_by_text("Saved.")).to_be_visible()
    provider = (await session.call("provider.get"))["provider"]
    assert (provider["supports_video"], provider["provider_tools"]) == (True, [{"type": "web_search"}])

    await session.call("provider.update", provider_tools=[])  # Chat Completions has no web_search tool.
    model.script("A clip.", "The same clip.")
    await ui.tab("Chat")
    await ui.page.locator("input[type=file]").set_input_files({"name": "a.mp4", "mimeType": "video/mp4", "buffer": MP4})
    await expect(ui.page.get_by_label("Attached video")).to_be_visible()
    await ui.send("Look")
    url = f"data:video/mp4;base64,{base64.b64encode(MP4).decode()}"
    await expect(ui.chat.get_by_label("Attached video")).to_have_attribute("src", url)
    await expect(ui.chat.get_by_text("A clip.")).to_be_visible()
    await ui.click("Edit")
    await ui.submit("Send again", {"Text": "Look again"})
    request = await model.wait_for_requests(2)
    assert (b"Look again" in request.raw, request.raw.count(url.encode())) == (True, 1)
