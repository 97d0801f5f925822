import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.console.browser import TIMEOUT_MS, chromium
from tests.harness import clean_environment
from tests.harness.node import ROOT, node

TOKEN = "a-token-for-the-use-chat-example"


@pytest.fixture(scope="module")
def browser_address(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as address:
        yield address


@pytest.fixture
async def kernel(new_kernel, model):
    return await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": TOKEN})


@pytest.fixture
def url(kernel):
    command = [node(), ROOT / "examples/use_chat/server.mjs"]
    environment = clean_environment(AGENTKERNEL_URL=kernel.url, AGENTKERNEL_TOKEN=TOKEN, PORT="0")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


@pytest.fixture
async def page(browser_address, url):
    async with async_playwright() as playwright:
        context = await (await playwright.chromium.connect_over_cdp(browser_address)).new_context()
        page, errors = await context.new_page(), []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error.message))
        await page.goto(url)
        yield page
        await context.close()
    assert errors == []


async def click(page, name):
    await page.get_by_role("button", name=name).click()


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await click(page, "Send")


async def shows(page, *lines):
    await expect(page.get_by_role("log").locator("p, legend")).to_have_text(list(lines))


async def ends_with(page, *lines):
    """Also waits until the page can send again."""
    await shows(page, *lines)
    await page.get_by_label("Message").fill("Next")
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    await shows(page, *lines)
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_an_answer_survives_a_reload_and_a_kill_of_the_kernel(page, kernel, model):
    lost = Reply(["Your kettle ", reloaded := Gate(), "has been ", Gate(), "lost."])
    model.script(Reply("One moment.", calls=[Call("my_orders", {})]), lost)
    model.script(Reply(["Your kettle has ", restarted := Gate(), "been <b>shipped</b>."]))
    earlier = "Where are my orders?", "One moment.", "my_orders: done"
    await send(page, earlier[0])
    await shows(page, *earlier, "Your kettle")
    result = model.requests[1].turns[-1].text
    assert ("kettle" in result, "bicycle" in result) == (True, False)

    await page.reload()

    await shows(page, *earlier, "Your kettle")
    reloaded.open()
    await shows(page, *earlier, "Your kettle has been")

    await kernel.kill()
    await expect(page.get_by_role("status")).to_have_text("Connecting…")
    await kernel.start()

    await shows(page, *earlier, "Your kettle has")
    restarted.open()
    await ends_with(page, *earlier, "Your kettle has been <b>shipped</b>.")


async def test_an_approval_a_stop_and_a_failure(page, model):
    model.script(Reply(calls=[Call("cancel_order", {"id": 1002})]), "It is cancelled.")
    await send(page, "Cancel the teapot")
    await shows(page, "Cancel the teapot", 'Allow cancel_order {"id":1002}?')
    await page.reload()
    await click(page, "Approve")
    lines = ["Cancel the teapot", "cancel_order: done", "It is cancelled."]
    await ends_with(page, *lines)
    assert '"status":"cancelled"' in model.requests[1].turns[-1].text

    model.script(Reply(["Once upon ", Gate(), "a time"]))
    await send(page, "A story")
    lines += ["A story", "Once upon"]
    await shows(page, *lines)
    await click(page, "Stop")
    await model.requests[2].disconnected()
    await ends_with(page, *lines)

    model.script(Failure(400), "Goodbye.")
    await send(page, "Bye")
    await expect(page.get_by_role("alert")).to_contain_text("The agent could not answer")
    await click(page, "Try again")
    await ends_with(page, *lines, "Bye", "Goodbye.")
