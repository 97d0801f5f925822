import asyncio
import http.client
import re
import signal
import socket

import pytest
from playwright.async_api import expect

from tests.harness import agentkernel, clean_environment
from tests.harness.kernel import COMMAND

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.


def get(port, path):
    """Sends a GET without normalising the path."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def test_the_kernel_serves_the_page_under_a_strict_policy_and_no_other_file(kernel):
    status, headers, body = get(kernel.port, "/?any=thing")
    assert (status, headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert b"<title>AgentKernel</title>" in body
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; ")
    assert "unsafe" not in policy and "*" not in policy
    for path in ("/web_console/../eslint.config.js", "/web_console/%2e%2e/Makefile", "/sdk/js/package.json"):
        assert get(kernel.port, path)[0] == 404, path


async def test_no_console_turns_it_off(new_kernel):
    kernel = await new_kernel("--no-console")
    assert [get(kernel.port, path)[0] for path in ("/", "/web_console/main.js", "/health")] == [404, 404, 200]


async def test_the_console_command_serves_a_kernel_elsewhere_in_light_and_dark(blank, kernel, session):
    arguments = ["console", "--url", kernel.url, "--addr", "127.0.0.1:0"]
    process = await asyncio.create_subprocess_exec(
        *COMMAND, *arguments, stdout=asyncio.subprocess.PIPE, env=clean_environment()
    )
    try:
        url = re.search(r"(http://\S+)/$", (await process.stdout.readline()).decode())[1]
        ui = await blank.open(url, session.id)
        await ui.send("From afar")
        await expect(ui.chat.get_by_role("article", name="Assistant")).to_contain_text("From afar")

        await ui.page.emulate_media(color_scheme="dark")
        await expect(ui.page.locator("html")).to_have_css("background-color", "rgb(19, 20, 24)")
        await ui.click("Switch between light and dark")
        await ui.page.reload()
        await expect(ui.page.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")
    finally:
        process.send_signal(signal.SIGTERM)
        await process.communicate()
    assert process.returncode == 0


async def test_the_console_command_says_when_no_kernel_answers_or_its_port_is_taken(kernel):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        absent, busy = await asyncio.gather(
            agentkernel("console", "--url", f"127.0.0.1:{silent.getsockname()[1]}"),
            agentkernel("console", "--url", kernel.url, "--addr", f"127.0.0.1:{taken.getsockname()[1]}"),
        )
    assert (absent.returncode, busy.returncode) == (1, 1)
    assert "agentkernel serve" in absent.stderr
    assert "choose another with --addr" in busy.stderr
