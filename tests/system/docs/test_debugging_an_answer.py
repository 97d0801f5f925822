import json
import re
import shlex

import pytest

from agentkernel_server.testing import Call, Reply
from codegen import ROOT
from tests.harness import agentkernel
from tests.harness.user_tests import python, run_pytest

PAGE = (ROOT / "docs/debugging-an-answer.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def follow_the_prompt(request):
    last = request.turns[-1]
    if last.role == "user":
        return Reply(calls=[Call("order_status", {"order": 17})])
    if last.text == "Refunded":
        return "I have refunded order 17."
    return "Order 17 is on its way." if "Never" in request.system else Reply(calls=[Call("refund", {"order": 17})])


@pytest.mark.edits_history
@pytest.mark.single_node
async def test_the_page_leads_from_an_incident_to_a_regression_test(new_kernel, model, tmp_path):
    model.respond_with(follow_the_prompt)
    kernel = await new_kernel(model=model)
    shop, incident, steps, fork, candidate, fix, regression_test = blocks("python")
    (tmp_path / "shop.py").write_text(shop)

    async def output_of(program):
        done = await python(tmp_path, "-c", program, AGENTKERNEL_URL=kernel.url)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    async def command(line):
        environment = {"AGENTKERNEL_URL": kernel.url, "AGENTKERNEL_DATA_DIR": str(kernel.data_dir), "COLUMNS": "90"}
        return await agentkernel(*shlex.split(line)[1:], env=environment, cwd=tmp_path)

    assert await output_of(incident) == "I have refunded order 17.\n"
    listing, _, request = (await output_of(steps)).partition("Exact: True\n")
    assert listing.splitlines() == [f"{step} support 1 scripted completed" for step in (1, 2, 3)]
    assert json.loads(request) == model.requests[1].body
    assert await output_of(fork) == "Order 17 is on its way.\n"
    await output_of(candidate)
    replayed, exported = [await command(line) for line in blocks("sh")]
    assert (replayed.returncode, exported.returncode) == (1, 0)
    assert replayed.stdout.startswith(blocks("text")[0]), replayed.stdout

    (tmp_path / "test_refunds.py").write_text(regression_test)
    assert "assert [17] == []" in (await run_pytest(tmp_path)).stdout
    (tmp_path / "shop.py").write_text(f"{shop}\n\n{fix}")
    assert "1 passed in" in (await run_pytest(tmp_path)).stdout
