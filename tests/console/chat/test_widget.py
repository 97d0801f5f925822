"""The chat widget, in a page of another origin that has a strict Content Security Policy."""

import base64
import contextlib
import itertools
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.console.chat.test_chat import PIXEL
from tests.gateway.access.guard import bearer, new_token
from tests.harness import agentkernel, eventually

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

CUSTOMERS = itertools.count(1)
MARKUP = "<img src=x onerror=alert(1)>"
POLICY = (
    "default-src 'none'; script-src 'self' {kernel}; style-src {kernel}; connect-src {kernel}; img-src data:; "
    "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
PAGE = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<script type="module" src="{kernel}/widget/agentkernel-chat.js"></script>
<agentkernel-chat session="{session}" heading="Acme support"></agentkernel-chat>
<script src="/page.js"></script>
"""
# A classic script runs before the module, and so before the element is upgraded.
SET_GET_TOKEN = 'document.querySelector("agentkernel-chat").getToken = () => issueToken();'


@contextlib.contextmanager
def website(kernel_url, session_id, script):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_script = self.path == "/page.js"
            self.send_response(200)
            self.send_header("Content-Type", "text/javascript" if is_script else "text/html")
            self.send_header("Content-Security-Policy", POLICY.format(kernel=kernel_url))
            self.end_headers()
            self.wfile.write((script if is_script else PAGE.format(kernel=kernel_url, session=session_id)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://localhost:{server.server_port}"
        finally:
            server.shutdown()


class Site:
    """A customer's tab, and the backend that issues the customer's tokens."""

    def __init__(self, ui, servers):
        self.ui = ui
        self.page = ui.page
        self.issued = 0
        self.prose = ui.chat.locator(".prose")
        self.status = ui.page.locator("agentkernel-chat .announcer")
        self._servers = servers

    async def open(self, kernel, admin, model, script=SET_GET_TOKEN, **grant):
        self.kernel, self.admin, self.grant = kernel, admin, grant
        self.session = await admin.session(f"customer/{next(CUSTOMERS)}/main").use(model)
        await admin.call("agent.put", name="support", system_prompt="You help the customers of Acme.")
        await self.page.expose_function("issueToken", self.issue)
        await self.page.goto(self._servers.enter_context(website(kernel.http_url, self.session.id, script)))
        return self

    async def issue(self):
        self.issued += 1
        grant = {"session_id": self.session.id, "agent": "support", "account": "customer"} | self.grant
        return (await self.admin.call("token.issue", **grant))["token"]

    def expect_refusals(self, status):
        """The browser logs each refused request as an error."""
        refusals = [error for error in self.ui.errors if f"status of {status}" in error]
        assert refusals
        self.ui.errors[:] = [error for error in self.ui.errors if error not in refusals]


@pytest.fixture(scope="module")
def kernel_with_tokens(tmp_path_factory, deploy):
    without_console = {"AGENTKERNEL_CONSOLE": "false"}
    kernel = deploy(tmp_path_factory.mktemp("widget"), "--drain-seconds", 0, env=without_console).launch()
    yield kernel, new_token(kernel)
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
async def open_site(blank, kernel_with_tokens, connect, model):
    kernel, token = kernel_with_tokens
    with contextlib.ExitStack() as servers:
        site = Site(blank, servers)

        async def open_site(**options):
            await site.open(kernel, await connect(kernel, **bearer(token)), model, **options)
            return site, blank

        yield open_site


def results(model):
    return [turn.text for turn in model.requests[-1].turns if turn.role == "tool"]


async def test_an_answer_streams_as_markdown_and_has_each_word_once_after_a_reload_and_a_kill(open_site, model):
    site, ui = await open_site()
    await expect(ui.chat.get_by_text("How can I help?")).to_be_visible()
    gate = Gate()
    model.script(Reply(["Your **order** ", gate, "has ", Gate()]), f"Your **order** has shipped. {MARKUP}")
    await ui.message.fill(f"Where is it? {MARKUP}")
    await ui.message.press("Enter")
    await expect(site.prose.locator("strong")).to_have_text("order")
    await expect(ui.message).to_have_value("")

    await ui.page.reload()
    await expect(site.prose).to_have_text(["Your order"])
    gate.open()
    await expect(site.prose).to_have_text(["Your order has"])

    await site.kernel.kill()
    await expect(ui.page.get_by_text("Reconnecting…")).to_be_visible()
    await site.kernel.start()
    await expect(site.status).to_contain_text("has shipped")
    await expect(ui.chat.get_by_role("article")).to_have_text(
        [f"Where is it? {MARKUP}", f"Your order has shipped. {MARKUP}"]
    )
    await expect(ui.page.get_by_text("Reconnecting…")).to_be_hidden()
    await expect(ui.button("Stop")).to_be_hidden()
    # The browser logs each request that the kill cut short.
    ui.errors[:] = [error for error in ui.errors if not re.search("ERR_INCOMPLETE_CHUNKED|ERR_EMPTY_RESPONSE", error)]


async def test_a_double_click_decides_one_approval_and_the_input_is_exact(open_site, model):
    site, ui = await open_site(can_approve=True)
    await site.session.register("refund", approval="blocking")
    orders = [9007199254740993, 9007199254740995, 9007199254740997]
    model.script(Reply(calls=[Call("refund", {"order": order}) for order in orders]), "One is refunded.")
    await ui.send("Refund them")
    request = ui.chat.get_by_role("group", name="Allow refund?")
    await expect(request).to_contain_text(str(orders[0]))

    # A slow double-click: its second click comes when the next approval is ready.
    await ui.button("Approve").click()
    assert (await site.session.answer("The bank's secret"))["input"] == {"order": orders[0]}
    await expect(request).to_contain_text(str(orders[1]))
    await ui.button("Approve").hover()
    await expect(ui.button("Approve")).to_be_enabled()
    await ui.page.mouse.down(click_count=2)
    await ui.page.mouse.up(click_count=2)

    # A double tap: a separate click, as soon as the next approval appears.
    await ui.chat.evaluate("""log => new MutationObserver((_, observer) => {
        const request = log.querySelector("fieldset");
        if (!request?.textContent.includes("997")) return;
        observer.disconnect();
        request.querySelector(".primary").click();
    }).observe(log, { childList: true, subtree: true })""")
    await ui.button("Deny").press("Enter")
    await expect(request).to_contain_text(str(orders[2]))
    await expect(ui.message).to_be_focused()
    await ui.page.reload()
    await ui.click("Deny")

    await expect(site.prose).to_have_text(["One is refunded."])
    await expect(ui.chat.locator(".badge")).to_have_text(["done", "denied", "denied"])
    assert "secret" not in await ui.chat.text_content()


async def test_questions_and_other_calls_are_answered_by_the_user_or_by_the_page(open_site, model):
    tools = """document.querySelector("agentkernel-chat").tools = {
        read_cart: { description: "Reads the cart.", run: async ({ shelf }) => ({ shelf, items: 2 }) },
        open_map: { description: "Opens the map.", run() { throw new Error("There is no map."); } },
    };"""
    site, ui = await open_site(script=SET_GET_TOKEN + tools, show=["tools", "thinking"])
    await site.session.register("sign", external=True)
    model.script(
        Reply(
            thinking="I should ask.", calls=[Call("ask_user", {"question": "Which size?", "choices": ["S", MARKUP]})]
        ),
        Reply(calls=[Call("read_cart", {"shelf": "a"}), Call("open_map"), Call("ask_user", {"question": "Colour?"})]),
        Reply(calls=[Call("sign", {"form": 7})]),
        "Ordered.",
    )
    await ui.send("A shirt")
    await ui.click(MARKUP)
    await expect(ui.chat.locator(".badge")).to_have_text(["done", "failed"])
    await expect(site.status).to_have_text("Colour?")
    await ui.send("Teal")
    await expect(ui.chat.get_by_role("group", name="sign needs your answer")).to_contain_text('"form": 7')
    await ui.chat.get_by_label("Answer", exact=True).fill("Ada")
    await ui.click("Send answer")
    await expect(site.status).to_have_text("Ordered.")
    size, cart, failure, colour, signature = results(model)
    assert (size, cart, colour, signature) == (MARKUP, '{"shelf":"a","items":2}', "Teal", "Ada")
    assert "There is no map." in failure

    await ui.page.reload()
    await expect(ui.chat.locator(".bubble")).to_have_text(["A shirt", MARKUP, "Teal"])
    await ui.chat.get_by_text("Thinking").click()
    await expect(ui.chat.get_by_text("I should ask.")).to_be_visible()
    await ui.chat.get_by_text("read_cart").click()
    await expect(ui.chat.locator(".call .code:visible")).to_have_text(
        ['{ "shelf": "a" }', '{ "shelf": "a", "items": 2 }']
    )


async def test_a_page_tool_runs_once_through_a_reload_and_in_another_browser(open_site, connect, model):
    tools = """document.querySelector("agentkernel-chat").tools = {
        pay: { description: "Pays.", run: () => new Promise((resolve) => window.finish = resolve) },
    };"""
    site, ui = await open_site(script=SET_GET_TOKEN + tools)
    model.script(Reply(calls=[Call("pay"), Call("ask_user", {"question": "A receipt?", "choices": ["No"]})]), "Paid.")
    await ui.send("Pay")
    await eventually(lambda: ui.page.evaluate("'finish' in window"))
    await site.kernel.crash_and_restart()
    site.admin = await connect(site.kernel, **bearer(new_token(site.kernel)))

    async with await ui.page.context.browser.new_context() as browser:
        other = await browser.new_page()
        await other.expose_function("issueToken", site.issue)
        for load in (lambda: other.goto(ui.page.url), other.reload):
            async with other.expect_response(lambda response: response.url.endswith("tool.call.status")):
                await load()
            await expect(other.get_by_role("button", name="No", exact=True)).to_be_visible()
        await ui.page.evaluate("finish('Done')")
        await expect(ui.chat.locator(".badge")).to_have_text(["done"])
        await expect(other.locator(".badge")).to_have_text(["done"])
        await other.get_by_role("button", name="No", exact=True).click()
        await expect(other.locator(".announcer")).to_have_text("Paid.")
        assert not await other.evaluate("'finish' in window")
    assert results(model) == ["Done", "No"]


async def test_after_a_reload_the_outcome_of_a_page_tool_is_unknown_unless_it_is_idempotent(open_site, model):
    tools = """const run = (name) => () => {
        localStorage.runs = (localStorage.runs ?? "") + name;
        return localStorage.runs.endsWith(name + name) ? "Again" : new Promise(() => {});
    };
    document.querySelector("agentkernel-chat").tools = {
        look: { description: "Looks.", idempotent: true, run: run("look,") },
        pay: { description: "Pays.", run: run("pay,") },
    };"""
    site, ui = await open_site(script=SET_GET_TOKEN + tools)
    model.script(Reply(calls=[Call("look")]), Reply(calls=[Call("pay")]), "I will check.")
    await ui.send("Pay")
    for runs in ("look,", "look,look,pay,"):
        await eventually(lambda runs=runs: ui.page.evaluate("(runs) => localStorage.runs === runs", runs))
        await ui.page.reload()
    await expect(ui.chat.locator(".badge")).to_have_text(["done", "waiting"])

    await ui.send("Did it work?")

    await expect(site.status).to_have_text("I will check.")
    assert await ui.page.evaluate("localStorage.runs") == "look,look,pay,"
    assert results(model)[0] == "Again" and "outcome is unknown" in results(model)[1]


async def test_files_reach_the_model_and_a_run_is_retried_interrupted_and_stopped_on_a_dark_phone(open_site, model):
    site, ui = await open_site()
    await ui.page.set_viewport_size({"width": 375, "height": 667})
    await ui.page.emulate_media(color_scheme="dark")
    await expect(ui.page.locator("agentkernel-chat")).to_have_css("background-color", "rgb(19, 20, 24)")
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)},
        {"name": "main.rs", "mimeType": "", "buffer": "fn main() {}".encode("utf-16")},
        {"name": "a.bin", "mimeType": "application/octet-stream", "buffer": b"PK\x03\x04\x00"},
    ]
    await ui.page.locator("input[type=file]").set_input_files(files)
    await expect(ui.page.get_by_role("alert")).to_contain_text("a.bin cannot be attached")
    model.script(
        Failure(400, "Not today."),
        Reply([f"{'w' * 200}\n\n```\n{'x' * 200}\n```\n\n", "Line\n\n" * 40, "The end", Gate()]),
        Reply(["Well, ", Gate()]),
        Reply(calls=[Call("ask_user", {"question": "More?", "choices": ["Yes"]})]),
    )
    await ui.send("Look")
    await expect(ui.chat).to_contain_text("could not answer")
    await ui.click("Try again")
    await expect(ui.chat.get_by_text("The end")).to_be_in_viewport()
    await expect(ui.chat.get_by_role("img")).to_have_js_property("naturalWidth", 1)
    assert model.requests[-1].turns[-1].media == ["image/png"]
    assert "fn main() {}" in model.requests[-1].text
    assert await ui.chat.evaluate("log => log.scrollWidth <= log.clientWidth")

    await ui.click("Stop")
    await expect(ui.chat).to_contain_text(re.compile(r"The end\s*Stopped\.$"))
    await expect(ui.message).to_be_focused()
    await ui.send("Go on")
    await expect(ui.chat).to_contain_text("Well,")
    await ui.send("Be brief")
    await expect(ui.button("Yes")).to_be_visible()
    await ui.click("Stop")
    await expect(ui.chat).to_contain_text(re.compile(r"Go on\s*Well,\s*Be brief\s*More\?\s*Stopped\.$"))
    assert (await site.session.call("session.state"))["active_run"] is None


async def test_a_token_that_ends_in_mid_answer_is_renewed(open_site, connect, model):
    site, ui = await open_site(script="")
    # A user's token ends with its issuer. Unlike a short life, that cannot happen too early on a slow machine.
    issuer, lasting = new_token(site.kernel), site.admin
    site.admin = await connect(site.kernel, **bearer(issuer))
    await ui.page.evaluate(f"customElements.whenDefined('agentkernel-chat').then(() => {{ {SET_GET_TOKEN} }})")
    gate = Gate()
    model.script(Reply(["One ", gate, "two."]))
    await ui.send("Count")
    await expect(site.prose).to_have_text(["One"])
    site.admin = lasting
    await agentkernel("token", "revoke", issuer, *site.kernel.where)
    await eventually(lambda: site.issued == 2)
    gate.open()
    await expect(site.status).to_have_text("One two.")
    await expect(ui.chat.get_by_role("article")).to_have_text(["Count", "One two."])
    site.expect_refusals(401)


async def test_a_refused_token_is_reported_and_a_message_whose_response_is_lost_is_sent_once(open_site, model):
    script = "document.querySelector('agentkernel-chat').getToken = () => window.isSignedIn ? issueToken() : 'wrong';"
    site, ui = await open_site(script=script)
    await expect(ui.chat).to_contain_text("could not sign you in")
    await ui.page.evaluate("window.isSignedIn = true")
    await ui.click("Try again")
    await expect(ui.chat.get_by_text("How can I help?")).to_be_visible()
    site.expect_refusals(401)

    await ui.page.evaluate("""() => {
        const real = fetch;
        window.fetch = async (request) => {
            window.fetch = real;
            await real(request);
            throw new TypeError("Failed to fetch");
        };
    }""")
    model.script("Hello.")
    await ui.send("Hi")
    await expect(ui.page.get_by_role("alert")).to_contain_text("cannot be reached")
    await ui.click("Send")
    await expect(ui.chat.get_by_role("article")).to_have_text(["Hi", "Hello."])
    assert await site.session.transcript() == [("user", "Hi"), ("assistant", "Hello.")]


async def test_a_question_that_another_page_has_answered_shows_that_answer(open_site, model):
    site, ui = await open_site()
    model.script(Reply(calls=[Call("ask_user", {"question": "Which colour?", "choices": ["Red", "Blue"]})]), "Noted.")
    await ui.send("A shirt")
    await expect(site.status).to_have_text("Which colour?")
    [call] = (await site.session.call("tool.call.list"))["calls"]
    async with await ui.page.context.browser.new_context() as browser:
        other = await browser.new_page()
        await other.expose_function("issueToken", site.issue)
        await other.goto(ui.page.url)
        await other.get_by_role("button", name="Red", exact=True).click()
        await expect(other.locator(".announcer")).to_have_text("Noted.")

    await ui.click("Blue")
    await expect(site.status).to_have_text("Noted.")
    await expect(ui.chat.locator(".bubble")).to_have_text(["A shirt", "Red"])
    assert (await site.session.call("tool.call.status", call_id=call["call_id"]))["result"] == "Red"
