"""The programs in the previous release's docs and examples run unchanged on this release's SDKs and kernel."""

import asyncio
import os
import re
import shutil
import signal
import sys
import textwrap

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually
from tests.harness.node import node, run
from tests.system.packaging.tools import ROOT
from tests.system.upgrade.release import Release

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

AROUND_PYTHON = """
import asyncio
from agentkernel_client import connect

async def main():
    async with connect() as kernel:
        session = kernel.session("s")
{}

asyncio.run(main())
"""
AROUND_JAVASCRIPT = """
import { connect } from "agentkernel-client";
import { z } from "zod";
const kernel = await connect();
const session = kernel.session("s");
const shop = { refund: (order, { user }) => `Refunded ${order} to ${user}` };
"""
WRITE_PID = '(await import("node:fs")).writeFileSync("pid", String(process.pid));'


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The previous release's tree and environment, with this release's three SDKs in place of its own."""
    folder = tmp_path_factory.mktemp("mixed")
    release = Release(folder)
    release.install_node_modules()
    sdk = release.tree / "sdk"
    old_sdk = sdk.rename(folder / "old-sdk")
    shutil.copytree(ROOT / "sdk", sdk, ignore=shutil.ignore_patterns("node_modules", "examples"))
    shutil.copytree(old_sdk / "go/examples", sdk / "go/examples")
    release.install(sdk / "python")
    [installed] = folder.glob("venv/lib/*/site-packages/agentkernel_client/__init__.py")
    assert installed.read_text() == (ROOT / "sdk/python/agentkernel_client/__init__.py").read_text()
    yield release
    shutil.rmtree(folder)


@pytest.fixture
async def kernel(new_kernel, model):
    return await new_kernel(model=model)


@pytest.fixture
def python(mixed, kernel, tmp_path):
    async def python(program):
        (path := tmp_path / "program.py").write_text(program)
        done = await run(sys.executable, path, cwd=tmp_path, AGENTKERNEL_URL=kernel.url)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return python


@pytest.fixture
def javascript(mixed, kernel):
    async def javascript(program):
        (path := mixed.tree / "program.mjs").write_text(program)
        done = await run(node(), path, cwd=mixed.tree, AGENTKERNEL_URL=kernel.url)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return javascript


def blocks(release, page, language):
    return re.findall(rf"```{language}\n(.*?)```", (release.tree / page).read_text(), re.DOTALL)


def in_main(*fragments):
    return AROUND_PYTHON.format(textwrap.indent("\n".join(fragments), " " * 8))


def call_then_repeat_the_result(model, tool, given):
    model.script(Reply(calls=[Call(tool, given)]))
    model.respond_with(lambda request: request.turns[-1].text)


async def check_compacts(session):
    settings = (await session.call("context.preview"))["settings"]
    assert (settings["pause_at"], settings["on_pause"]) == (75, "summarize")


def test_the_old_tests_of_examples_and_docs_pass(mixed):
    tests = [
        "tests/docs/test_frame_examples.py::test_every_example_in_the_docs_happens_as_written",
        "tests/examples/test_support_backend.py",
        "tests/sdk_js/test_sdk.py::test_the_quickstart_runs_from_a_clean_install",
        "tests/sdk_go/test_sdk.py::test_the_quickstart_runs_from_a_clean_module",
        "tests/sdk_go/test_sdk.py::test_the_manuals_examples_compile",
    ]
    passed, failures = mixed.run_tests(*tests)
    assert (failures, passed >= len(tests)) == ({}, True)


async def test_the_old_typescript_usage_still_compiles(mixed):
    options = [
        "--ignoreConfig",
        "--noEmit",
        "--strict",
        "--module",
        "nodenext",
        "--target",
        "esnext",
        "--types",
        "node",
    ]
    done = await run("node_modules/.bin/tsc", *options, "tests/sdk_js/usage.ts", cwd=mixed.tree)
    assert (done.returncode, done.stdout) == (0, "")


async def test_the_python_programs_run(mixed, python, model, client):
    [readme], [compaction] = blocks(mixed, "README.md", "python"), blocks(mixed, "docs/context.md", "python")
    first, tools, approval, blocking = blocks(mixed, "docs/sdk-python.md", "python")

    call_then_repeat_the_result(model, "get_weather", {"city": "Paris"})
    assert await python(readme) == "21 degrees and sunny"
    call_then_repeat_the_result(model, "get_time", {})
    assert re.fullmatch(r"[\d-]{10} [\d:]{8}\n", await python((mixed.tree / "examples/quickstart.py").read_text()))
    call_then_repeat_the_result(model, "weather", {"city": "Oslo"})
    assert await python(first) == "Sunny in Oslo"
    assert await python(blocking) == "Hello"

    call_then_repeat_the_result(model, "pay", {"amount": 100})
    await python(in_main(approval))
    assert model.requests[-1].turns[-1].text == "Paid 100"
    assert len((await client.call("approval.list"))["approvals"]) == 1

    call_then_repeat_the_result(model, "refund", {"order": 7})
    send = 'print((await kernel.session().send("Refund", metadata={"customer": "ada"})).content)'
    assert '"order":7,"customer":"ada"' in (await python(in_main(tools, send))).replace(" ", "")

    await python(in_main(compaction))
    await check_compacts(client.session("s"))


async def test_the_program_on_testing_passes(mixed, tmp_path):
    [program] = blocks(mixed, "docs/testing.md", "python")
    (tmp_path / "test_program.py").write_text(program)
    done = await run(sys.executable, "-m", "pytest", "--asyncio-mode=auto", cwd=tmp_path)
    assert (done.returncode, " 1 passed" in done.stdout) == (0, True), done.stdout


async def test_the_javascript_programs_run(mixed, javascript, model, client):
    first, output, shared_tool, compaction = blocks(mixed, "docs/sdk-js.md", "js")

    call_then_repeat_the_result(model, "get_time", {})
    assert re.match(r"\d{4}-\d\d-\d\dT", await javascript(first))
    model.script('{"age": 36}')
    assert await javascript(f"{AROUND_JAVASCRIPT}{output}console.log(output.age); await kernel.close();") == "36\n"

    # This program serves its tool until it gets SIGTERM.
    serving = asyncio.create_task(javascript(AROUND_JAVASCRIPT + WRITE_PID + shared_tool))

    async def is_serving():
        return serving.done() or (await client.call("tool.list"))["count"]

    await eventually(is_serving, 90)
    call_then_repeat_the_result(model, "refund", {"order": "A7"})
    session = client.session()
    run_id = await session.begin("Refund", metadata={"user": "ada"})
    approval = (await session.event("approval.updated"))["payload"]
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    assert (await session.end_of(run_id))["content"] == "Refunded A7 to ada"
    os.kill(int((mixed.tree / "pid").read_text()), signal.SIGTERM)
    await serving

    await javascript(f"{AROUND_JAVASCRIPT}{compaction}await kernel.close();")
    await check_compacts(client.session("s"))
