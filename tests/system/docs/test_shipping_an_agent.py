import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentkernel_server.testing import Call, Reply
from codegen import ROOT
from tests.harness import clean_environment

PAGE = (ROOT / "docs/shipping-an-agent.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
@pytest.mark.edits_history
async def test_each_command_prints_what_the_page_shows(new_kernel, model, tmp_path):
    model.script(
        Reply(calls=[Call("order_status", {"order": 7})]),
        "It has shipped.",
        Reply(calls=[Call("agent_handoff", {"agent": "billing"})]),
        Reply(calls=[Call("refund", {"order": 8})]),
        "I refunded order 8.",
        "You are welcome.",
        "Tomorrow, I hope.",
        "Hello.",
    )
    environment = clean_environment(AGENTKERNEL_URL=(await new_kernel(model=model)).url)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    (tmp_path / "app.py").write_text(*blocks("python"))
    [definitions] = blocks("toml")
    (tmp_path / "agents.toml").write_text(definitions)

    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.MULTILINE):
        if is_diff := "agents diff" in command:
            (tmp_path / "agents.toml").write_text(definitions.replace("Be brief.", "Be kind."))
        done = await asyncio.to_thread(
            subprocess.run, command, shell=True, cwd=tmp_path, env=environment, input="", capture_output=True, text=True
        )
        assert (done.stdout, done.stderr, done.returncode) == (shown, "", int(is_diff)), command

    prompts = [re.search("brief|kind|You refund", request.system)[0] for request in model.requests]
    assert prompts == [*["brief"] * 3, *["You refund"] * 3, "kind", "brief"]
    assert model.requests[0].tools == ["agent_handoff", "order_status"]
    assert model.requests[4].turns[-1].text == "Order 8 is refunded."
