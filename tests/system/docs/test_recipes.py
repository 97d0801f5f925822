"""Each recipe opens with one program, and shows what it prints. Further tests check what its text promises."""

import asyncio
import re
import types

import pytest

from agentkernel_client import KernelError, connect
from agentkernel_server.testing import Call, Reply
from codegen import ROOT
from tests.harness import eventually
from tests.system.docs.pages import Page, Terminal, replaced, save_tutorial

# Hand-offs, searches for tools and seeds all change the start of a request.
pytestmark = [pytest.mark.slow, pytest.mark.edits_history]


def calling(name, **input):
    return Reply(calls=[Call(name, input)])


def todos(*done):
    tasks = zip(["Choose a name", "Write the invitation"], done, strict=True)
    return calling("set_todos", todos=[{"task": task, "done": is_done} for task, is_done in tasks])


def results(request):
    return [turn.text for turn in request.turns if turn.role == "tool"]


async def has_no_tools(client):
    return (await client.tool_list())["count"] == 0


class Recipe:
    def __init__(self, name, folder, kernel):
        page = Page(f"recipes/{name}")
        [self.program], [(self.command, self.shown)] = page.blocks("python"), page.commands()
        self.file = folder / re.search(r"Save \w+ as\s`(.*?)`", page.text)[1]
        self.file.write_text(self.program)
        self.variables = {"AGENTKERNEL_URL": kernel.url, "KERNEL_HTTP_URL": kernel.http_url} if kernel else {}
        self.terminal = Terminal(folder, **self.variables)

    async def check(self, typing=()):
        assert await self.terminal.run(self.command, typing=typing) == self.shown

    def load(self, monkeypatch):
        """Imports the program, as the reader's own backend would."""
        monkeypatch.delenv("AGENTKERNEL_TOKEN", raising=False)
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        exec(self.program, vars(module := types.ModuleType(__name__)))
        return module


@pytest.fixture
async def kernel(new_kernel, model):
    return await new_kernel("--shared-tool-seconds", 0, model=model)


@pytest.fixture
def recipe(kernel, tmp_path):
    return lambda name: Recipe(name, tmp_path, kernel)


def test_each_recipe_is_run_here():
    tested = set(re.findall(r'[Rr]ecipe\("([\w-]+)"', (ROOT / "tests/system/docs/test_recipes.py").read_text()))
    assert tested == {page.stem for page in (ROOT / "docs/recipes").glob("*.md")}


async def test_asking_the_user(recipe, kernel, model, monkeypatch):
    booking = recipe("asking-the-user")
    questions = [calling("ask_user", question=text) for text in ("For how many people?", "At what time?")]
    model.script(*questions, "I have noted a table for four at 19:30.")
    await booking.check(typing=["Four", "19:30"])
    assert results(model.requests[-1]) == ["Four", "19:30"]

    model.script(*questions, "Never mind, then.")
    backend = booking.load(monkeypatch)
    async with connect() as client:
        own, other = client.session("user-2/booking"), client.session("user-3/booking")
        first = await backend.send(own, "user-2", "Book.", "a")
        assert await backend.send(own, "user-2", "Book.", "a") == first
        with pytest.raises(KernelError, match="no run"):
            await backend.answer(other, first.run_id, first.question_id, "Ninety")
        second = await backend.answer(own, first.run_id, first.question_id, "Two")
        assert second.text == "At what time?"
        assert await backend.answer(own, first.run_id, first.question_id, "Two") == second
        assert results(model.requests[-1]) == ["Two"]
        assert (await backend.send(own, "user-2", "Forget it.", "b")).text == "Never mind, then."


async def test_a_hand_off(recipe, model):
    desk = recipe("hand-off")
    model.script(
        calling("agent_handoff", agent="billing"),
        calling("my_invoices"),
        "Yes, invoice 17 is paid.",
        "It was 40 dollars.",
        calling("agent_handoff", agent="desk"),
        "From 9 to 5.",
    )
    await desk.check()
    await desk.check()  # The same requests again get the same answers, and start no run.
    at_desk, in_billing = ["agent_handoff"], ["agent_handoff", "my_invoices"]
    assert [request.tools for request in model.requests] == [at_desk, *[in_billing] * 4, at_desk]
    assert results(model.requests[2])[-1] == '[{"invoice":17,"amount":40,"status":"paid"}]'


async def test_a_long_job_continues_from_its_checkpoint_after_its_worker_is_killed(recipe, kernel, model, tmp_path):
    job = recipe("long-job")
    # Each step lasts until the test types a line.
    job.file.write_text(replaced(job.program, "asyncio.sleep(3)", "asyncio.to_thread(input)"))
    model.script(calling("export_orders", months=[1, 2, 3]), "Your three months are exported.")

    async with job.terminal.start("python export.py work") as first:
        assert await first.stdout.readline() == b"Ready\n"
        async with job.terminal.start(job.command) as caller:
            lines = [await caller.stdout.readline()]
            first.stdin.write(b"\n")
            lines.append(await caller.stdout.readline())
            first.kill()
            async with connect(kernel.url) as client:  # The outage lasts until the tool has expired.
                await eventually(lambda: has_no_tools(client))
            async with job.terminal.start("python export.py work") as second:
                for _ in range(2):
                    lines.append(await caller.stdout.readline())
                    second.stdin.write(b"\n")
                lines.append(await caller.stdout.read())

    assert b"".join(lines).decode() == job.shown
    assert sorted(path.name for path in tmp_path.glob("exports/*/*")) == ["1.csv", "2.csv", "3.csv"]
    assert results(model.requests[-1]) == ["Exported 3 months."]
    await job.check()  # A caller that comes back gets the same progress and answer.


async def test_choosing_among_hundreds_of_tools(recipe, model):
    searches = [Call("find_tools", {"query": query}) for query in ("approve invoices", 'archive "ticket', "?")]
    model.script(
        Reply(calls=searches),
        calling("invoice_approve", id=17),
        calling("ticket_archive", id=4),
        "I approved invoice 17 and archived ticket 4.",
    )
    await recipe("many-tools").check()
    assert [len(request.tools) for request in model.requests] == [1, 7, 7, 7]
    assert results(model.requests[-1])[2:] == ["No tool matches. Try other keywords.", "Done.", "Done."]


async def test_a_to_do_list_is_in_each_request_and_outlasts_a_compaction(recipe, kernel, model):
    model.script(todos(True, False), "Call it Lift-off.", todos(True, True), "Join us for Lift-off on Friday!")
    await recipe("to-do-list").check()
    assert "[x] Choose a name\n[ ] Write the invitation" in model.requests[2].turns[-1].text

    model.script("Nothing.")
    async with connect(kernel.url) as client:
        session = client.session((await client.session_list())["sessions"][0]["session_id"])
        last = (await session.messages(order="desc"))["messages"][0]
        await session.context_compact(summary="We planned a party.", through_message_id=last["message_id"])
        await session.send("What is left?")
    assert "Lift-off" not in model.requests[-1].text
    assert "[x] Choose a name\n[x] Write the invitation" in model.requests[-1].text


async def test_a_serverless_function_that_is_repeated_runs_only_the_calls_with_no_result(recipe, model, monkeypatch):
    function = recipe("serverless")
    model.script(calling("order_status", order=7), "Order 7 has shipped.")
    await function.check()
    assert results(model.requests[-1]) == ["shipped"]

    backend, orders = function.load(monkeypatch), []

    def dies_once(customer, input):
        orders.append(input["order"])
        if len(orders) == 2:
            raise SystemExit
        return backend.order_status(customer, input)

    def attempts():
        with backend.http:
            with pytest.raises(SystemExit):
                backend.handle("customer-2", "Where are they?", "a")
            return [backend.handle("customer-2", "Where are they?", "a") for _ in range(2)]

    backend.HANDLERS["order_status"] = dies_once
    model.script(calling("order_status", order=7), calling("order_status", order=8), "I found neither.")
    assert await asyncio.to_thread(attempts) == [{"status": "completed", "text": "I found neither.", "code": None}] * 2
    assert orders == [7, 8, 8]
    assert results(model.requests[-1]) == ["The customer has no such order."] * 2


@pytest.fixture
def shop_tests(tmp_path):
    save_tutorial(tmp_path)
    tests = Recipe("testing-your-backend", tmp_path, None)
    # The reader has none of this project's other plugins.
    options = f"-p agentkernel --basetemp {tmp_path / 'temporary'}"
    tests.terminal.environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": options, "COLUMNS": "80"}
    return tests


async def test_testing_your_backend(shop_tests):
    screen = await shop_tests.terminal.run(shop_tests.command)
    assert screen.partition(" in ")[0] == shop_tests.shown.partition(" in ")[0]


@pytest.mark.long
async def test_the_recipes_tests_find_a_missing_approval_and_a_missing_check(shop_tests, tmp_path):
    tools = replaced((tmp_path / "tools.py").read_text(), ', approval="blocking"', "")
    (tmp_path / "tools.py").write_text(replaced(tools, "AND customer = ?", "AND ? IS NOT NULL"))
    assert "2 failed" in await shop_tests.terminal.run(shop_tests.command, status=1)
