import asyncio
import json
import re
import sys

import pytest

from tests.harness import clean_environment
from tests.system.packaging.tools import CONSTRAINTS, ROOT, run, uv


@pytest.mark.timeout(600)
async def test_the_python_quickstart_runs_where_pip_has_installed_only_the_sdk(new_kernel, model, tmp_path):
    uv("venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", "--constraint", CONSTRAINTS, ROOT / "sdk/python")
    installed = {each["name"].lower().replace("_", "-") for each in json.loads(run(*pip, "list", "--format=json"))}
    of_pydantic = {"annotated-types", "pydantic-core", "typing-extensions", "typing-inspection"}
    assert installed - of_pydantic == {"agentkernel-client", "docstring-parser", "pydantic", "websockets"}
    assert list((tmp_path / "venv").glob("lib/*/site-packages/agentkernel_client/py.typed"))

    environment = clean_environment(AGENTKERNEL_URL=(await new_kernel(model=model)).url)
    answer = await asyncio.to_thread(run, python, "-I", ROOT / "examples/quickstart.py", env=environment, cwd=tmp_path)
    assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", answer)
