import json
import re

import pytest

from tests.harness import agentkernel

pytestmark = [pytest.mark.real_model, pytest.mark.long, pytest.mark.timeout(600)]


async def test_doctor_passes_a_model_that_neither_thinks_nor_sees(ollama, tmp_path):
    settings = (
        f"{name} = {json.dumps(value)}\n" for name, value in ollama.provider("ollama").items() if value is not None
    )
    (tmp_path / "config.toml").write_text("".join(["[profiles.local]\n", *settings]))
    ended = await agentkernel("doctor", "--data-dir", tmp_path)
    assert ended.returncode == 0, ended.stdout
    for line in ("ok +tool call", "ok +structured output", "note +The model granite does not take thinking = true"):
        assert re.search(line, ended.stdout), ended.stdout
