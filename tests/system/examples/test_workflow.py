import asyncio
import contextlib
import os
import sys
from collections import Counter

import pytest

from agentkernel_client import connect
from agentkernel_server.testing import Gate, Reply
from tests.cli.a2a.agents import Gateway
from tests.harness import agentkernel, clean_environment, eventually
from tests.system.packaging.tools import ROOT

EXAMPLE = ROOT / "examples/workflow"
STEPS = {"Announce": "draft", "Write": "title", "Review": "review", "Rewrite": "final"}
RESULT = "title(draft(tea))\n\nfinal(draft(tea), review(draft(tea)))\n"


def step_of(request):
    return STEPS[request.turns[-1].text.split()[0]]


def answer_to(request):
    """Shows which inputs the step was given."""
    inputs = [paragraph.split(":", 1)[1].strip() for paragraph in request.turns[-1].text.split("\n\n")]
    return f"{step_of(request)}({', '.join(inputs)})"


@pytest.fixture
async def example(new_kernel, model, tmp_path):
    kernel, processes = await new_kernel(model=model), []
    applied = await agentkernel("agents", "apply", EXAMPLE / "agents.toml", "--url", kernel.url)
    assert applied.returncode == 0, applied.stderr
    gateway = await Gateway(tmp_path, kernel, (EXAMPLE / "gateway.toml").read_text(), "--agent", "reviewer").start()

    async def run(stderr=asyncio.subprocess.PIPE):
        command = (sys.executable, EXAMPLE / "workflow.py", "job", "tea", "--reviewer", gateway.url)
        environment = clean_environment(AGENTKERNEL_URL=kernel.url)
        processes.append(
            await asyncio.create_subprocess_exec(
                *command, env=environment, stdout=asyncio.subprocess.PIPE, stderr=stderr
            )
        )
        return processes[-1]

    async with connect(kernel.url, token="") as client:
        yield run, client.session("workflow-job")
    for process in processes:
        if process.returncode is None:
            await kill(process)
    await gateway.kill()


async def kill(process):
    process.kill()
    await process.communicate()
    assert process.returncode == -9


async def finish(process):
    output, errors = await process.communicate()
    return process.returncode, output.decode(), errors.decode()


@contextlib.contextmanager
def full_pipe():
    """As stderr, it stops the workflow at its first report, which comes between two steps."""
    reader, writer = os.pipe()
    with open(reader), open(writer):
        os.set_blocking(writer, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, b"." * 4096)
        os.set_blocking(writer, True)
        yield writer


async def test_the_workflow_is_killed_in_and_between_steps_and_repeats_none(example, model):
    run, state = example
    gates = {name: Gate() for name in STEPS.values()}
    model.respond_with(lambda request: Reply([gates[step_of(request)], answer_to(request)]))

    async def stored(prefix):
        return (await state.store_list(prefix=prefix))["entries"]

    process = await run()
    await gates["draft"].reached()
    await kill(process)

    gates["draft"].open()
    with full_pipe() as stderr:
        process = await run(stderr)
        await eventually(lambda: stored("draft/result"), 60)
        await kill(process)
    assert [each["key"] for each in await stored("")] == ["draft/attempt", "draft/result", "topic"]

    process = await run()
    await asyncio.gather(gates["title"].reached(), gates["review"].reached())
    [task] = await eventually(lambda: stored("task/"))
    await kill(process)

    # As if the kill had come just before the task's id was stored.
    await state.store_delete(key=task["key"])
    process = await run()
    assert (await eventually(lambda: stored("task/"), 60))[0]["value"] == task["value"]
    await kill(process)

    for gate in gates.values():
        gate.open()
    assert (await finish(await run()))[:2] == (0, RESULT)
    assert Counter(map(step_of, model.requests)) == dict.fromkeys(STEPS.values(), 1)


async def test_a_failed_step_is_not_done_and_only_it_runs_again(example, model):
    run, _ = example
    failures = {"review": Reply(refusal="No."), "final": Reply("Cut of", stop_reason="max_tokens")}
    model.respond_with(lambda request: failures.pop(step_of(request), None) or answer_to(request))
    for step in ("review", "final"):
        status, output, errors = await finish(await run())
        assert (status, output, f"The step {step} failed" in errors) == (1, "", True), errors
    assert (await finish(await run()))[:2] == (0, RESULT)
    assert Counter(map(step_of, model.requests)) == {"draft": 1, "title": 1, "review": 2, "final": 2}
