"""Each of these pages opens with a program, and shows what it prints."""

import asyncio
import re
import subprocess
import sys

import pytest

from agentkernel_server.testing import Call, Reply
from codegen import ROOT
from tests.harness import clean_environment

STORY = Reply("Once upon a time.", input_tokens=1000, output_tokens=200)
REPLIES = {
    "billing": [STORY] * 3,
    "hooks": [Reply("Let me look.", calls=[Call("find_payment", {"order": 7})]), "It was paid with 4000000000000002."],
    "erasure": ["Noted."] * 2,
    "schedules": ["All is well."],
}


@pytest.mark.parametrize("page", REPLIES)
async def test_the_program_prints_what_the_page_shows(new_kernel, model, tmp_path, page):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/config.toml").write_text(blocks.get("toml", "").replace("http://127.0.0.1:8080/v1", model.url))
    model.script(*REPLIES[page])
    model.respond_with(lambda _: "All is well.")  # The daily report may fall due during the test.
    kernel = await new_kernel(folder=tmp_path, model=None if "toml" in blocks else model)

    command, environment = [sys.executable, "-c", blocks["python"]], clean_environment(AGENTKERNEL_URL=kernel.url)
    done = await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == (blocks["text"], "")
