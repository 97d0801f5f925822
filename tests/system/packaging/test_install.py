"""Each kind of install, in a new environment outside the checkout, run from another folder."""

import sys

import httpx
import pytest

from agentkernel_server import __version__
from tests.system.packaging.tools import CONSTRAINTS, ROOT, install, installed_command, run
from tests.system.real_model.round_trip import check_tool_round_trip
from tests.system.real_model.servers import EMBEDDED_MODEL, default_gguf

pytestmark = [pytest.mark.timeout(600), pytest.mark.usefixtures("away_from_the_checkout")]


@pytest.mark.real_model
async def test_the_wheel_makes_a_tool_round_trip_on_its_embedded_model(venv, wheel, new_kernel, connect):
    install(venv, f"agentkernel-server[local] @ {wheel.as_uri()}")
    default_gguf()  # Downloads the model first, so that the kernel's start does not time out.
    kernel = await new_kernel(command=installed_command(venv), env=EMBEDDED_MODEL)
    await check_tool_round_trip(kernel, (await connect(kernel)).session())
    assert await kernel.stop() == 0


@pytest.mark.long
async def test_the_sdist_serves_without_the_local_extra(venv, sdist, new_kernel, connect, model):
    install(venv, sdist.as_uri())
    command = installed_command(venv)
    assert run(*command, "--version").split()[-1] == __version__

    kernel = await new_kernel(command=command, env=EMBEDDED_MODEL)
    assert "OPENAI_API_KEY" in kernel.log
    assert "ak-shell" in httpx.get(f"{kernel.http_url}/web_console/panels/shell/shell.js", trust_env=False).text
    session = (await connect(kernel)).session()
    assert (await session.refused("session.send", message="Hello"))["code"] == "provider_not_configured"
    await check_it_answers(session, model)


@pytest.mark.long
async def test_pip_installs_the_last_commit_from_a_git_url(venv, git_url, new_kernel, connect, model):
    install(
        venv, "--requirements", ROOT / "pyproject.toml"
    )  # Installs only the dependencies, since uv is much faster than pip.
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--constraint", CONSTRAINTS, git_url)
    kernel = await new_kernel(command=installed_command(venv))
    await check_it_answers((await connect(kernel)).session(), model)


async def check_it_answers(session, model):
    await session.use(model)
    model.script("Installed.")
    assert (await session.send("Hello"))["content"] == "Installed."
