"""Runs the SDK's own tests, which are in JavaScript, and the quickstart from a clean install."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest

from agentkernel_server.testing import Call, Failure, FakeModel, Gate, Reply
from tests.harness.node import ROOT, node, run
from tests.sdk.replies import refusing

HERE = Path(__file__).parent
TOKEN = "a-token-for-the-tests-of-the-sdk"


def obey(request):
    """The tests steer the model by what they say to it. Anything else gets the demo's reply."""
    last = request.turns[-1]
    if "You summarise a conversation" in request.system:
        if "unsummarisable" in last.text:
            return Failure(400, "No summary today.")
        if "objectionable" in last.text:
            return refusing()
        # The facts that a summary must carry from piece to piece.
        return " ".join(dict.fromkeys(re.findall(r"fact\d+", last.text))) or "Nothing."
    if last.role != "user":
        return None
    verb, _, rest = last.text.partition("\n")[0].partition(" ")
    match verb:
        case "say":
            return rest
        case "call":
            calls = [each.partition("=") for each in rest.split()]
            return Reply(calls=[Call(name, given or "{}") for name, _, given in calls])
        case "stall":
            return Reply(["So far", Gate()])
        case "count":
            return Reply([f"{number} " for number in range(int(rest))])
        case "fail":
            return Failure(400, "The model says no.")
        case "overload":
            return Failure(503)
    return None


async def test_the_javascript_tests_pass(new_kernel):
    async with FakeModel() as model:
        model.respond_with(obey)
        kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": TOKEN})
        env = {"AGENTKERNEL_URL": kernel.url, "AGENTKERNEL_TOKEN": TOKEN}
        done = await run(node(), "--expose-gc", "--test-reporter=tap", HERE / "all.mjs", **env)
    assert done.returncode == 0, done.stdout + done.stderr
    declared = sum(len(re.findall(r"^test\(", path.read_text(), re.MULTILINE)) for path in HERE.glob("*.test.mjs"))
    assert f"# pass {declared}\n" in done.stdout
    assert model.violations == []


@pytest.fixture
def application(tmp_path):
    """A folder with the quickstart, beside a copy of the SDK that has no packages above it."""
    node()
    shutil.copytree(ROOT / "sdk/js", tmp_path / "sdk/js", ignore=shutil.ignore_patterns("node_modules"))
    (folder := tmp_path / "application").mkdir()
    (folder / "package.json").write_text("{}")
    shutil.copy(ROOT / "examples/quickstart.mjs", folder)
    return folder


async def install(application, *flags):
    done = await run("npm", "install", "--no-audit", "--prefer-offline", *flags, "../sdk/js", cwd=application)
    assert done.returncode == 0, done.stderr


async def test_the_quickstart_runs_from_a_clean_install(application, new_kernel, model):
    kernel, _ = await asyncio.gather(new_kernel(model=model), install(application))
    model.script(Reply(calls=[Call("get_time", {})]), "It is noon.")

    done = await run(node(), "quickstart.mjs", cwd=application, AGENTKERNEL_URL=kernel.url)

    assert (done.returncode, done.stdout, done.stderr) == (0, "It is noon.\n", "")
    assert re.match(r"\d{4}-\d\d-\d\dT", model.requests[1].turns[-1].text)


async def test_an_install_without_scripts_suggests_a_fix_that_works(application, kernel):
    await install(application, "--ignore-scripts")
    script = "await (await (await import('agentkernel-client')).connect()).close()"
    command = [node(), "--no-experimental-websocket", "--input-type=module", "--eval", script]

    assert "--install-links" in (await run(*command, cwd=application, AGENTKERNEL_URL=kernel.url)).stderr

    await install(application, "--ignore-scripts", "--install-links")
    done = await run(*command, cwd=application, AGENTKERNEL_URL=kernel.url)
    assert (done.returncode, done.stderr) == (0, "")
