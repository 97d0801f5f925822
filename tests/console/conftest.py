import pytest
from playwright.async_api import async_playwright

from tests.console.browser import Console, chromium


@pytest.fixture(scope="module")
def browser_address(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as address:
        yield address


@pytest.fixture
async def blank(browser_address):
    """A new tab at the narrowest width that the console promises. The test fails if the page has an error."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(browser_address)
        permissions = ["clipboard-read", "clipboard-write"]
        context = await browser.new_context(viewport={"width": 1024, "height": 720}, permissions=permissions)
        console = Console(await context.new_page())
        yield console
        await context.close()
    assert console.errors == []


@pytest.fixture
async def ui(blank, kernel, session):
    """The console, open on `session`."""
    return await blank.open(kernel.http_url, session.id)
