"""The hub's page, with two of our agents and one that is written directly on the official library."""

import os
import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from agentkernel_client import Tool, connect
from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.a2a.agents import asking
from tests.cli.a2a.hubs import MARKUP, Faulty, Hub, studio_agent
from tests.harness import agentkernel


@pytest.fixture
async def studio():
    async with studio_agent() as agent:
        yield agent


@pytest.fixture
async def open_hub(blank, tmp_path, studio):
    hubs = []

    async def open_hub(kernel, *arguments):
        hubs.append(await Hub(tmp_path, kernel, *arguments).start())
        await blank.page.goto(hubs[-1].url)
        return hubs[-1]

    yield open_hub
    for hub in hubs:
        await hub.kill()
        assert "Traceback" not in hub.log, hub.log
    # A browser logs each request that is refused or cut off, and no page can stop that.
    blank.errors[:] = [each for each in blank.errors if not re.search(r"status of 40[019]|net::ERR_", each)]


def answer_of(ui, name):
    return ui.chat.get_by_role("article", name=f"@{name}", exact=True).last


async def screenshots(ui, name):
    """Set HUB_SCREENSHOTS to a folder to look at the page."""
    for width, height in [(390, 800), (1024, 720)] if (folder := os.environ.get("HUB_SCREENSHOTS")) else []:
        await ui.page.set_viewport_size({"width": width, "height": height})
        for scheme in ("dark", "light"):
            await ui.page.emulate_media(color_scheme=scheme)
            await ui.page.screenshot(path=Path(folder, f"{name}-{width}-{scheme}.png"))


async def test_one_conversation_directs_three_agents(blank, open_hub, new_kernel, model, studio):
    ui, page, kernel = blank, blank.page, await new_kernel(model=model)
    async with connect(kernel.url, token="") as backend:
        await backend.agent_put(name="buyer", description="Orders supplies.", system_prompt="Buy.")
        await backend.register(Tool("order", lambda call: "Ordered.", approval="blocking"))
        hub = await open_hub(kernel)
        await ui.click("Create")
        await ui.submit("Create", {"Name": "writer", "Description": "Writes copy.", "Prompt": "Write."})
        await ui.click("Add by URL")
        await ui.submit("Add", {"URL": studio.url})
        await page.get_by_role("button", name="@studio").click()
        await expect(ui.dialog).to_contain_text("Poster: Draws a poster.")
        await screenshots(ui, "card")
        await ui.click("Write to it")

        gate = Gate()
        replies = {
            "Write.": [Reply(["**Spring fair**: ", gate, "Saturday at ten."]), "I like it."],
            "Buy.": [
                asking("How many posters?"),
                Reply(calls=[Call("order", {"size": "*A2*"})]),
                "They come on Friday.",
            ],
        }
        model.respond_with(lambda request: replies[request.system].pop(0))
        await page.keyboard.type("@w")
        await page.keyboard.press("Tab")
        await page.keyboard.type("@")
        await expect(page.get_by_role("option")).to_have_count(3)
        await page.keyboard.press("Enter")
        await expect(ui.message).to_have_value("@studio @writer @buyer ")
        await page.keyboard.type("Plan the spring fair")
        await page.keyboard.press("Enter")
        writer, buyer, designer = (answer_of(ui, name) for name in ("writer", "buyer", "studio"))
        await expect(writer.locator("strong")).to_have_text("Spring fair")
        await expect(writer).to_contain_text("working")
        await expect(buyer).to_contain_text("needs input")
        await designer.scroll_into_view_if_needed()
        await expect(designer.get_by_role("img", name="poster.png")).to_have_js_property("naturalWidth", 192)
        await expect(designer).to_contain_text('"copies": 200')
        await expect(ui.chat.get_by_role("article", name="You")).to_contain_text("You to @studio, @writer, @buyer")
        await screenshots(ui, "team")

        await buyer.get_by_label("Your answer to @buyer").fill("200")
        await hub.kill()
        await expect(page.get_by_text("The hub does not answer")).to_be_visible()
        gate.open()
        await hub.start()
        await expect(writer).to_contain_text("Saturday at ten.")
        await ui.click("Answer", buyer)
        await expect(ui.button("Approve")).to_be_visible()
        await expect(buyer).to_contain_text('May order run with {"size": "*A2*"}?')
        await screenshots(ui, "approval")
        await ui.click("Approve", buyer)
        await expect(buyer).to_contain_text("They come on Friday.")

    await ui.click("Forward", buyer)
    for typed, recipients in [
        ("@writer why does @buyer charge twice?", "To @writer"),
        ("@writer, @studio and @buyer: go", "To @writer, @studio, @buyer"),
        ("@writer and then @buyer", "To @writer"),
        ("@writer @buyer's order is late", "To @writer"),
        ("What do you think, @studio?", "To @studio"),
    ]:
        await ui.message.fill(typed)
        await expect(page.locator(".hub-recipients")).to_have_text(recipients)
    await ui.send("@writer Review @buyer")
    await expect(writer).to_contain_text("I like it.")
    assert (
        model.requests[-1].turns[-1].text == "Review @buyer\n\nForwarded from the agent buyer:\n\nThey come on Friday."
    )

    await ui.message.fill("@studio Echo")
    await page.locator("input[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"Hi!"}
    )
    await ui.click("Data")
    await page.get_by_label("Data (JSON)").fill("[12345678901234567890]")
    await ui.click("Send")
    await expect(page.get_by_role("alert").filter(has_text="may round 12345678901234567890")).to_be_visible()
    await screenshots(ui, "composer")
    await page.get_by_label("Data (JSON)").fill("[17]")
    await ui.click("Send")
    await expect(designer).to_contain_text(re.compile(r"Echo.*17.*a\.txt.*Hi!", re.DOTALL))
    await ui.send("Wait")
    await expect(designer).to_contain_text("Mixing paint")
    await page.route("**/cancel", lambda route: route.fulfill(status=409, json={"error": {"message": "No."}}), times=1)
    await ui.click("Cancel", designer)
    await expect(designer.get_by_role("alert")).to_have_text("No.")
    await screenshots(ui, "refused")
    await ui.click("Cancel", designer)
    await expect(designer).to_contain_text("cancelled")
    await expect(page.get_by_role("alert")).to_have_count(0)

    await ui.click("New conversation")
    await page.get_by_label("Search conversations").fill("nothing like it")
    await expect(page.get_by_text("No conversation matches.")).to_be_visible()
    await page.get_by_label("Search conversations").fill("friday")
    await page.get_by_role("link", name="Plan the spring fair").click()
    await expect(buyer).to_contain_text("They come on Friday.")
    await ui.click("Delete conversation")
    await ui.submit("Delete")
    await expect(page.get_by_text("No conversation matches.")).to_be_visible()


async def test_faulty_and_hostile_agents_on_a_phone_with_tokens(blank, open_hub, new_kernel, studio):
    ui, page, kernel = blank, blank.page, await new_kernel()

    async def token(*arguments):
        return (await agentkernel("token", *arguments, "--data-dir", kernel.data_dir)).stdout.strip()

    async def sign_in(value):
        await page.get_by_label("Token").fill(value)
        await ui.click("Sign in")

    client, observer = await token("create"), await token("create", "--role", "observer")
    async with Faulty(studio.url) as faulty:
        agents = [studio.url, f"down={faulty.down_url}", f"bad={faulty.url}bad-card", f"slow={faulty.url}slow"]
        await open_hub(kernel, *agents, f"{faulty.url}slow-card", "--token", client)
        await sign_in("wrong")
        await expect(page.get_by_role("alert")).to_contain_text("The kernel refused this token.")
        await sign_in(client)
        listed = page.get_by_role("region", name="Agents")
        for text in ("No agent answers at", "is not an agent card", MARKUP, "Designs posters."):
            await expect(listed).to_contain_text(text)
        down, working = (listed.get_by_role("button", name=name) for name in ("@down", "@studio"))
        assert (await down.bounding_box())["height"] == (await working.bounding_box())["height"]
        await down.click()
        await expect(ui.dialog).to_contain_text(re.compile("No agent answers at .*check the URL"))
        await ui.click("Close", ui.dialog)
        await ui.send("@nobody Hello")
        await expect(page.get_by_role("alert")).to_contain_text("There is no agent @nobody.")
        await ui.send("@studio @down @bad @slow Hello")
        await expect(answer_of(ui, "studio")).to_contain_text("completed")
        await expect(answer_of(ui, "down")).to_contain_text("No agent answers at")
        await expect(answer_of(ui, "bad")).to_contain_text("is not an agent card")
        await expect(answer_of(ui, "slow").get_by_text("The agent is slow to answer.")).to_be_visible()
        await screenshots(ui, "faults")

        await page.set_viewport_size({"width": 390, "height": 800})
        await ui.send("@studio Misbehave")
        await expect(hostile := answer_of(ui, "studio")).to_contain_text(MARKUP)
        previews = [MARKUP, "<svg onload=", "12345678901234567890", "Notes", "The browser cannot show this file."]
        for index, text in enumerate(previews):
            await (figure := hostile.get_by_role("figure").nth(index)).scroll_into_view_if_needed()
            await expect(figure).to_contain_text(text)
        await expect(hostile.locator("img, script, iframe, object, [onload]")).to_have_count(0)
        links = await hostile.get_by_role("link").evaluate_all("links => links.map((link) => link.href)")
        assert set(links) == {f"{studio.url}fetched"}
        assert "/fetched" not in dict(studio.requests)
        async with page.expect_download() as downloading:
            await ui.button("Download", hostile).first.click()
        assert re.fullmatch(r"[^/<>\u202e]*page_gnp\.html", (await downloading.value).suggested_filename)
        assert (
            await page.evaluate("[...document.querySelectorAll('html, .scroller')].map((e) => e.scrollWidth <= 390)")
            == [True] * 2
        )
        await screenshots(ui, "hostile")

        await token("revoke", client)
        await expect(page.get_by_text("no longer accepts your token")).to_be_visible()
        await sign_in(observer)
        await expect(hostile).to_contain_text(MARKUP)
        await expect(page.get_by_role("button", name=re.compile("Send|Forward|Cancel|Delete|Create"))).to_have_count(0)
