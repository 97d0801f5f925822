import asyncio
import re
import subprocess
import sys

from agentkernel_server.testing import Reply
from codegen import ROOT
from tests.harness import clean_environment


async def test_the_program_prints_what_the_page_shows(new_kernel, model, tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/billing.md").read_text(), re.DOTALL))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/config.toml").write_text(blocks["toml"].replace("http://127.0.0.1:8080/v1", model.url))
    model.respond_with(lambda _: Reply("Once upon a time.", input_tokens=1000, output_tokens=200))
    environment = clean_environment(AGENTKERNEL_URL=(await new_kernel(folder=tmp_path)).url)

    command = [sys.executable, "-c", blocks["python"]]
    done = await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == (blocks["text"], "")
