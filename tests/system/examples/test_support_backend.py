import asyncio
import contextlib
import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys

import httpx
import psutil
import pytest
from playwright.async_api import async_playwright, expect

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import clean_environment, eventually
from tests.system.packaging.tools import ROOT


class Replica:
    def __init__(self, kernel, database, shared_listener):
        with shared_listener.dup() if shared_listener else socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            options = ["--app-dir", ROOT / "examples/support_backend", "--fd", str(listener.fileno())]
            self.process = subprocess.Popen(
                [sys.executable, "-m", "uvicorn", "app:app", *options],
                env=clean_environment(AGENTKERNEL_URL=kernel.url, SUPPORT_DATABASE=str(database)),
                pass_fds=[listener.fileno()],
            )

    def browser(self, customer="customer-1"):
        return httpx.AsyncClient(base_url=self.url, cookies={"customer": customer}, timeout=90, trust_env=False)

    async def ask(self, key, customer="customer-1"):
        async with self.browser(customer) as browser:
            response = await browser.post("/questions", json={"text": "Where are my orders?", "key": key})
        return response.raise_for_status().json()["run_id"]

    async def events(self, run_id, customer="customer-1", after="0"):
        async with (
            self.browser(customer) as browser,
            browser.stream("GET", f"/answers/{run_id}", headers={"last-event-id": after}) as response,
        ):
            event = {}
            async for line in response.raise_for_status().aiter_lines():
                if line:
                    event.update([line.split(": ", 1)])
                elif "data" in event:
                    yield event | {"data": json.loads(event["data"])}
                    event = {}


def text_of(events):
    return "".join(event["data"]["add"] for event in events if event["event"] == "text")


@pytest.fixture
async def kernel(new_kernel, model):
    def reply(request):
        last = request.turns[-1]
        # A model that has been talked into asking for another customer's orders.
        asking = Reply("One moment. ", calls=[Call("my_orders", {"customer": "customer-2"})])
        return ", ".join(order["item"] for order in json.loads(last.text)) if last.role == "tool" else asking

    model.respond_with(reply)
    return await new_kernel(model=model)


@pytest.fixture
async def start_replica(kernel, tmp_path):
    replicas = []

    async def start(shared_listener=None):
        replicas.append(replica := Replica(kernel, tmp_path / "support.db", shared_listener))
        async with replica.browser() as browser:
            assert "<title>Support" in (await browser.get("/")).text
        return replica

    yield start
    for replica in replicas:
        replica.process.kill()
        replica.process.wait()


@pytest.mark.parametrize("how, attempts", [(signal.SIGKILL, 2), (signal.SIGTERM, 1)], ids=["SIGKILL", "SIGTERM"])
async def test_the_answer_arrives_though_the_replica_that_runs_the_tool_is_stopped(
    start_replica, client, tmp_path, how, attempts
):
    replicas = await asyncio.gather(start_replica(), start_replica())
    with contextlib.closing(sqlite3.connect(tmp_path / "support.db")) as database:
        database.execute("BEGIN EXCLUSIVE")  # The tool waits for this lock, which keeps it in mid-call.
        run_id, seen = await replicas[0].ask("first"), []
        async with contextlib.aclosing(replicas[0].events(run_id)) as events:
            while not seen or seen[-1]["event"] != "status":
                seen.append(await anext(events))

        def one_with_the_database_open():
            return next(filter(has_the_database_open, replicas), None)

        stopped = await eventually(one_with_the_database_open)
        (other,) = set(replicas) - {stopped}
        stopped.process.send_signal(how)

        async def has_left_the_pool():
            return (await client.call("tool.list"))["tools"][0]["executors"] == 1

        await eventually(has_left_the_pool)

    assert await other.ask("first") == run_id
    seen += [event async for event in other.events(run_id, after=seen[-1]["id"])]
    assert (text_of(seen), seen[-1]["data"]) == ("One moment. kettle, teapot", {"error": None})
    log = await client.session("support:customer-1").log()
    assert sum(event["event_type"] == "tool.call.request" for event in log) == attempts
    await asyncio.to_thread(stopped.process.wait, 60)


def has_the_database_open(replica):
    return any(file.path.endswith("support.db") for file in psutil.Process(replica.process.pid).open_files())


async def test_a_customer_reads_only_their_own_orders_and_answers(start_replica):
    replica = await start_replica()
    run_id = await replica.ask("key", "customer-2")
    assert text_of([event async for event in replica.events(run_id, "customer-2")]) == "One moment. bicycle"
    async with replica.browser("customer-1") as browser:
        statuses = [(await browser.get(f"/answers/{each}")).status_code for each in (run_id, "unknown")]
    assert statuses == [404, 404]


async def test_the_page_goes_on_with_another_replica_and_takes_back_voided_text(start_replica, model):
    chromium, gate = shutil.which("chromium") or pytest.skip("needs Chromium on PATH"), Gate()
    model.script(Reply(["Wrong 🙂 ", gate, "start"], cut=True), "<b>Right</b> this time.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with async_playwright() as driver, await driver.chromium.launch(executable_path=chromium) as browser:
            first, page = await start_replica(listener), await browser.new_page()
            await page.goto(first.url)
            await page.get_by_role("button", name="Ask").click()
            await expect(page.locator(".answer")).to_have_text("Wrong 🙂", timeout=60_000)
            first.process.kill()
            gate.open()
            await start_replica(listener)
            await expect(page.locator(".answer")).to_have_text("<b>Right</b> this time.", timeout=60_000)
            await expect(page.get_by_role("textbox")).to_be_empty(timeout=60_000)


async def test_a_reload_keeps_the_conversation_and_continues_the_unfinished_answer(start_replica, model):
    chromium, gate = shutil.which("chromium") or pytest.skip("needs Chromium on PATH"), Gate()
    async with async_playwright() as driver, await driver.chromium.launch(executable_path=chromium) as browser:
        replica, page = await start_replica(), await browser.new_page()
        log, ask = page.get_by_role("log").locator("p"), page.get_by_role("button", name="Ask")
        await page.goto(replica.url)
        await page.get_by_label("Customer").select_option("customer-2")
        await ask.click()
        earlier = ["Where are my orders?", "One moment. bicycle", "Is it red?"]
        await expect(log).to_have_text(earlier[:2], timeout=60_000)
        model.script(Reply(["It is ", gate, "blue."]))
        await page.get_by_label("Question").fill("Is it red?")
        await ask.click()
        await expect(log).to_have_text([*earlier, "It is"], timeout=60_000)

        await page.reload()

        await expect(log).to_have_text([*earlier, "It is"], timeout=60_000)
        gate.open()
        await expect(log).to_have_text([*earlier, "It is blue."], timeout=60_000)
        await page.get_by_label("Customer").select_option("customer-1")
        await expect(log).to_have_count(0, timeout=60_000)
        await expect(ask).to_be_enabled(timeout=60_000)
        await expect(page.get_by_role("status")).to_be_empty()
