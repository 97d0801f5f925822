import re

import psutil

from codegen import ROOT
from tests.harness.user_tests import run_pytest

UNUSED = """
import sys

def test_nothing_is_imported(request):
    assert request.config.pluginmanager.has_plugin("agentkernel")
    loaded = {name for name in sys.modules if name.startswith(("agentkernel", "aiohttp", "anyio", "pydantic"))}
    assert loaded == {"agentkernel_cli", "agentkernel_cli.pytest_plugin"}
"""

ISOLATED = """
import pytest
from agentkernel_client.blocking import connect

@pytest.mark.parametrize("again", [False, True])
def test_the_kernel_is_new_and_has_nothing_ambient(scripted_kernel, again):
    with connect() as kernel:
        assert kernel.session_list()["total"] == 0
        assert not any(profile["has_key"] for profile in kernel.provider_models()["profiles"])
        kernel.session().send("Hello")
    [request] = scripted_kernel.model.requests
    assert (request.system, request.model, request.headers.get("authorization")) == ("", "fake-model", None)
"""

BUILT_IN = """
from agentkernel_client.blocking import connect
from agentkernel_server.providers.config.profiles import BUILTINS

def test_no_profile_leaves_the_scripted_model(scripted_kernel):
    with connect() as kernel:
        for name in BUILTINS:
            session = kernel.session()
            session.provider_update(profile=name, model="any")
            assert session.provider_get()["provider"]["base_url"].startswith(scripted_kernel.model.url), name
            session.send("Hello")
    assert len(scripted_kernel.model.requests) == len(BUILTINS)
"""

ASYNC = """
import pytest
from agentkernel_client import connect
from agentkernel_server.testing import Gate, Reply

@pytest.mark.asyncio
@pytest.mark.agentkernel(protocol="claude", profiles=["anthropic", 'my "own"'])
async def test_a_gate_works_across_threads(scripted_kernel):
    model, first, second = scripted_kernel.model, Gate(), Gate()
    model.script(Reply(["One", first, "two", second]))
    async with connect() as kernel:
        await kernel.agent_put(name="support", provider={"profile": "anthropic", "fallbacks": ['my "own"']})
        run = await kernel.session().stream("Hello", agent="support")
        request = await model.wait_for_requests(1)
        await first.reached()
        first.open()
        await second.reached()
        await run.cancel()
        await request.disconnected()
    assert request.api == "claude"
"""

FAILING = """
import pytest
from agentkernel_client import KernelError
from agentkernel_client.blocking import connect

def test_a_responder_fails(scripted_kernel):
    scripted_kernel.model.respond_with(lambda request: 1 / 0)
    with connect() as kernel, pytest.raises(KernelError):
        kernel.session().send("Hello")

@pytest.mark.agentkernel(protocol="pigeon")
def test_the_kernel_cannot_start(scripted_kernel):
    pass
"""


async def outcome(folder, source, *arguments, **environment):
    (folder / "test_user.py").write_text(source)
    done = await run_pytest(folder, *arguments, **environment)
    kernels = [each for each in psutil.process_iter(["cmdline"]) if str(folder) in " ".join(each.info["cmdline"] or ())]
    assert kernels == []
    return done.stdout + done.stderr


async def test_a_test_that_does_not_use_the_plugin_imports_none_of_the_package(tmp_path):
    assert "1 passed in" in await outcome(tmp_path, UNUSED)


async def test_the_example_in_the_docs_passes_with_no_other_plugin(tmp_path):
    example = re.search(r"## With pytest.*?```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)[1]
    assert "1 passed in" in await outcome(tmp_path, example)


async def test_no_key_or_setting_of_the_developer_reaches_the_kernel(tmp_path):
    (tmp_path / ".aicore").mkdir()
    (tmp_path / ".aicore/config.toml").write_text('system_prompt = "From the folder"')
    ambient = dict.fromkeys(("OPENAI_API_KEY", "AGENTKERNEL_API_KEY", "AGENTKERNEL_TOKEN", "AGENTKERNEL_MODEL"), "mine")
    assert "2 passed in" in await outcome(tmp_path, ISOLATED, AGENTKERNEL_URL="not a URL", **ambient)


async def test_every_built_in_profile_leads_to_the_scripted_model(tmp_path):
    assert "1 passed in" in await outcome(tmp_path, BUILT_IN)


async def test_it_works_with_pytest_asyncio_and_another_api(tmp_path):
    assert "1 passed in" in await outcome(tmp_path, ASYNC, "-p", "asyncio")


async def test_violations_and_a_failed_start_are_reported(tmp_path):
    output = await outcome(tmp_path, FAILING)
    assert "1 passed, 2 errors in" in output
    assert "ZeroDivisionError" in output
    assert re.search(r"The kernel did not start:\n.*protocol", output)
