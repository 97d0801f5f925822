"""Each kind of install with no constraints file, on the oldest and the newest Python that the README names."""

import re
import shutil

import pytest

from tests.system.packaging.tools import ROOT, installed_command, uv
from tests.system.real_model.round_trip import check_tool_round_trip
from tests.system.real_model.servers import EMBEDDED_MODEL, default_gguf

PYTHONS = re.search(r"Python (3\.\d+) to (3\.\d+)", (ROOT / "README.md").read_text()).groups()

pytestmark = [
    pytest.mark.long,
    pytest.mark.real_model,
    pytest.mark.timeout(900),
    pytest.mark.usefixtures("away_from_the_checkout"),
]


@pytest.mark.parametrize("source", ["wheel", "sdist", "git_url"])
@pytest.mark.parametrize("version", PYTHONS)
async def test_an_install_makes_a_tool_round_trip(request, tmp_path, new_kernel, connect, version, source):
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"needs python{version}")
    found, venv = request.getfixturevalue(source), tmp_path / "venv"
    url = found if source == "git_url" else found.as_uri()
    uv("venv", "--no-project", "--python", python, venv)
    uv("pip", "install", "--python", venv, f"agentkernel-server[local] @ {url}")
    default_gguf()  # Downloads the model first, so that the kernel's start does not time out.

    kernel = await new_kernel(command=installed_command(venv), env=EMBEDDED_MODEL)
    await check_tool_round_trip(kernel, (await connect(kernel)).session())
    assert await kernel.stop() == 0
    shutil.rmtree(venv)
