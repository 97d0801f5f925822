"""`agentkernel eval` as a process."""

import asyncio
import json
import signal
import subprocess

from tests.cli.evaluation.conftest import outcomes
from tests.harness import agentkernel, clean_environment, eventually
from tests.harness.kernel import COMMAND


async def test_the_environment_gives_options_and_a_flag_beats_it(serve, served_kernel, student, output, tmp_path):
    async with serve("held 1", "held 2", "wrong", "beyond") as served:
        output.write_text("\n")
        env = {"AGENTKERNEL_URL": served_kernel.url} | {
            f"AGENTKERNEL_EVAL_{name}": value
            for name, value in {
                "BENCHMARK": served.url,
                "AGENT": "",
                "MAX_STEPS": "",
                "LIMIT": "1",
                "CONCURRENCY": "2",
                "TIMEOUT": "90.5",
                "ABORT_ON_FAILURE": "true",
                "RESUME": "1",
            }.items()
        }
        running = asyncio.create_task(agentkernel("eval", "--limit", 4, "--json", env=env, cwd=tmp_path))
        await asyncio.gather(student.gates["held 1"].reached(), student.gates["held 2"].reached())
        student.gates["held 2"].open()
        await eventually(lambda: '"wrong"' in output.read_text())
        student.gates["held 1"].open()
        ran = await running
    assert (ran.returncode, json.loads(ran.stdout)["tasks"], json.loads(ran.stdout)["correct"]) == (1, 3, 2)
    assert "aborted after the task wrong" in ran.stderr


async def test_a_bad_variable_is_named():
    ran = await agentkernel("eval", env={"AGENTKERNEL_EVAL_TIMEOUT": "0"})
    assert ran.returncode == 2 and "AGENTKERNEL_EVAL_TIMEOUT" in ran.stderr


async def test_ctrl_c_cancels_the_runs_deletes_the_sessions_and_keeps_the_results(
    serve, served_kernel, student, output, backend
):
    async with serve("right", "held", "being created", "beyond") as served:
        creating, interrupted = asyncio.Event(), asyncio.Event()

        async def slowly(answer):
            if answer["task_id"] == "being created":
                creating.set()
                await interrupted.wait()
            return answer

        async def has_no_runs():
            return not (await backend.runtime_sessions())["sessions"]

        served.faults["create_session"] = slowly
        flags = ["--benchmark", served.url, "--url", served_kernel.url, "--output", output, "--concurrency", "2"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(*COMMAND, "eval", *flags, env=clean_environment(), **pipes)
        await asyncio.gather(student.gates["held"].reached(), creating.wait())
        process.send_signal(signal.SIGINT)
        await eventually(has_no_runs)
        interrupted.set()
        out, err = await process.communicate()
    assert (process.returncode, outcomes(output)) == (130, [("right", "correct")])
    assert len(served.called("delete_session")) == 3
    assert b"1: 1 correct" in out and err.endswith(b"The evaluation was interrupted; continue with --resume.\n")
