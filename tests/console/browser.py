"""Chromium, and a page of the console as its user sees it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from urllib.parse import urlencode

import pytest
from playwright.async_api import expect

# Every wait is for something to appear, so a long limit costs nothing but a slow failure.
TIMEOUT_MS = 40_000
expect.set_options(timeout=TIMEOUT_MS)

_FLAGS = [
    "--headless",
    "--remote-debugging-port=0",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium(profile):
    """Yields Chromium's debugging address. Playwright cannot own the process: each test has its own event loop."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    log = profile / "chromium.log"
    with log.open("w") as output:
        process = subprocess.Popen([path, *flags, "about:blank"], stdout=output, stderr=output, process_group=0)
    try:
        deadline = time.monotonic() + 90
        while not (found := re.search(r"DevTools listening on (\S+)\n", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield found[1]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Console:
    """Records uncaught errors and errors that the browser logs, such as Content-Security-Policy violations."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.on("console", self._logged)
        self.chat = page.get_by_role("log", name="Conversation")
        self.panel = page.get_by_role("tabpanel")
        self.dialog = page.get_by_role("dialog")
        self.sessions = page.get_by_role("navigation", name="Sessions")
        self.message = page.get_by_role("textbox", name="Message", exact=True)

    def _logged(self, message):
        # A browser logs each failed connection, and no page can stop that.
        is_outage = any(each in message.text for each in ("WebSocket connection to", "ERR_CONNECTION", "ERR_EMPTY"))
        if message.type == "error" and not is_outage:
            self.errors.append(message.text)

    async def open(self, url, session_id=None, tab="chat"):
        await self.page.goto(f"{url}/#{urlencode({'session': session_id, 'tab': tab})}" if session_id else url)
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    async def click(self, name, within=None):
        await self.button(name, within).click()

    async def tab(self, name):
        await self.page.get_by_role("tab", name=name).click()

    async def send(self, text, button="Send"):
        await self.message.fill(text)
        await self.click(button)

    async def submit(self, button, fields=None):
        """Fills the open dialog by its labels, and waits for it to close."""
        for label, value in (fields or {}).items():
            await self.dialog.get_by_label(label, exact=True).fill(value)
        await self.click(button, self.dialog)
        await expect(self.dialog).to_have_count(0)
