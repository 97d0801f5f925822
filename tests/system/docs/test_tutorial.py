import re
import socket
import sqlite3
from contextlib import closing

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from agentkernel_server.testing import Call, Reply
from tests.console.browser import Console, chromium
from tests.system.docs.pages import Page, Terminal, replaced, save_tutorial

PAGE = Page("tutorial")


def reply(*arguments, **options):
    return Reply(*arguments, input_tokens=300, output_tokens=20, **options)


def refunded_orders(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        return [order for (order,) in database.execute("SELECT id FROM orders WHERE status = 'refunded'")]


@pytest.mark.slow
@pytest.mark.single_node
@pytest.mark.edits_history  # The second tool arrives in the middle of the conversation.
@pytest.mark.timeout(400)  # Chromium is slow to start on a busy machine.
async def test_each_step_shows_what_the_page_says(new_kernel, model, tmp_path, tmp_path_factory):
    model.script(
        reply("Hello! How can I assist you today?"),
        reply(calls=[Call("my_orders", {})]),
        reply("Your kettle (1001) and your teapot (1002) have been delivered."),
        reply(calls=[Call("refund", {"order": 1001})]),
        reply("I have refunded order 1001."),
        reply(calls=[Call("refund", {"order": 1002})]),
        reply("I have refunded order 1002."),
    )
    _, prepare, serve = PAGE.blocks("sh")
    kernel = await new_kernel(folder=tmp_path, model=model)
    terminal = Terminal(tmp_path, AGENTKERNEL_URL=kernel.url)
    prepare = replaced(prepare, "source .venv/bin/activate\ncd ~/shop\n", "")
    terminal.environment["AGENTKERNEL_TOKEN"] = (await terminal.run(f"{prepare}echo $AGENTKERNEL_TOKEN")).split()[-1]

    save_tutorial(tmp_path)
    (tmp_path / "tools.py").write_text(PAGE.blocks("python")[0])
    for command, shown in PAGE.commands():
        if "Refund" in command:
            save_tutorial(tmp_path)
        typing, status = re.findall(r"^Allow .*\? (.*)", shown), int(shown.startswith("Failed"))
        assert await terminal.run(command, typing=typing, status=status) == shown
    assert [request.tools for request in model.requests] == [[], *[["my_orders"]] * 2, *[["my_orders", "refund"]] * 2]
    assert refunded_orders(tmp_path) == [1001]

    with socket.create_server(("127.0.0.1", 0)) as listener, chromium(tmp_path_factory.mktemp("chromium")) as address:
        terminal.environment["UVICORN_FD"] = str(listener.fileno())
        site = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with async_playwright() as playwright:
            browser = await playwright.chromium.connect_over_cdp(address)
            ui = Console(await browser.new_page())
            question = ui.chat.get_by_role("group", name="Allow refund?")
            async with terminal.start(serve, pass_fds=[listener.fileno()]):
                await ui.open(site)
                await ui.send(re.search(r"and send `(.*?)`", PAGE.text)[1])
                await expect(question).to_contain_text("1002")
            await kernel.crash_and_restart()
            async with terminal.start(serve, pass_fds=[listener.fileno()]):
                await ui.page.reload()
                await expect(question).to_contain_text("1002")
                assert refunded_orders(tmp_path) == [1001]
                await ui.click("Approve")
                await expect(ui.chat).to_contain_text("I have refunded order 1002.")
    assert refunded_orders(tmp_path) == [1001, 1002]
    # The browser logs each request that the kill cut short.
    assert [error for error in ui.errors if "net::ERR_" not in error] == []


@pytest.mark.long
async def test_without_the_demo_customer_nobody_is_signed_in(kernel, tmp_path):
    save_tutorial(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        terminal = Terminal(tmp_path, AGENTKERNEL_URL=kernel.url, UVICORN_FD=str(listener.fileno()))
        site = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            terminal.start("uvicorn web:app", pass_fds=[listener.fileno()]),
            httpx.AsyncClient(base_url=site, timeout=90, trust_env=False) as browser,
        ):
            assert [(await browser.get("/")).status_code, (await browser.post("/chat-token")).status_code] == [401, 401]
