"""`agentkernel eval` as a process."""

import asyncio
import json
import signal
import subprocess

from agentkernel_cli.mcp_bridge.serving import serve_mcp
from agentkernel_client import connect
from tests.a2a.agents import Gateway
from tests.evaluation.conftest import ACTIONS_ONLY, lines_of, outcomes
from tests.harness import agentkernel, clean_environment, eventually
from tests.harness.kernel import COMMAND
from tests.operations.collector import Collector, plain


async def test_the_environment_gives_options_and_a_flag_beats_it(serve, served_kernel, pupil, output, tmp_path):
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
        await asyncio.gather(pupil.gates["held 1"].reached(), pupil.gates["held 2"].reached())
        pupil.gates["held 2"].open()
        await eventually(lambda: '"wrong"' in output.read_text())
        pupil.gates["held 1"].open()
        ran = await running
    assert (ran.returncode, json.loads(ran.stdout)["tasks"], json.loads(ran.stdout)["correct"]) == (1, 3, 2)
    assert "aborted after the task wrong" in ran.stderr


async def test_a_bad_variable_is_named():
    ran = await agentkernel("eval", env={"AGENTKERNEL_EVAL_TIMEOUT": "0"})
    assert ran.returncode == 2 and "AGENTKERNEL_EVAL_TIMEOUT" in ran.stderr


async def test_ctrl_c_cancels_the_runs_deletes_the_sessions_and_keeps_the_results(
    serve, served_kernel, pupil, output, backend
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
        await asyncio.gather(pupil.gates["held"].reached(), creating.wait())
        process.send_signal(signal.SIGINT)
        await eventually(has_no_runs)
        interrupted.set()
        out, err = await process.communicate()
    assert (process.returncode, outcomes(output)) == (130, [("right", "correct")])
    assert len(served.called("delete_session")) == 3
    assert b"1: 1 correct" in out and err.endswith(b"It was interrupted; go on with --resume.\n")


async def test_spans_and_metrics_are_exported_and_the_kernel_joins_each_trace(
    serve, new_kernel, model, pupil, start, tmp_path
):
    async with Collector() as collector, serve("right", "wrong", "broken") as served:
        kernel = await new_kernel(model=model, env=collector.env | {"OTEL_METRICS_EXPORTER": "none"})
        gateway = await start(Gateway(tmp_path, kernel, ACTIONS_ONLY))
        async with connect(kernel.url, token="") as sharer, serve_mcp(sharer, tmp_path / "servers.json", print):
            for name, flags in ("kernel", ["--url", kernel.url]), ("AgentKernel", ["--agent", gateway.url]):
                output = tmp_path / f"{name}.jsonl"
                await agentkernel("eval", "--benchmark", served.url, "--output", output, *flags, env=collector.env)
                await check_spans(collector, name, lines_of(output))
                check_metrics(collector.histograms, name, lines_of(output))
    assert b"The model is broken" not in collector.received and "größe".encode() not in collector.received


async def check_spans(collector, agent, lines):
    right, _, broken = lines

    def own(line):
        spans = [span for span in collector.spans if span.trace_id == line["trace_id"]]
        return {span.name: span for span in spans if span.resource["service.name"] == "agentkernel-eval"}

    *steps, task = own(right).values()
    assert [step.name for step in steps] == [
        "create_session",
        f"invoke_agent {agent}",
        "evaluate_session",
        "delete_session",
    ]
    assert (task.name, task.parent, task.failed, {step.parent for step in steps}) == ("eval_task", "", False, {task.id})
    assert task.attributes == {
        "agentkernel.eval.benchmark": "ours",
        "agentkernel.eval.task.id": "right",
        "agentkernel.eval.outcome": "correct",
        "agentkernel.eval.score": 1,
        "gen_ai.agent.name": agent,
    }
    assert steps[1].attributes == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        "gen_ai.conversation.id": right["conversation"],
        "gen_ai.usage.input_tokens": 300,
        "gen_ai.usage.output_tokens": 30,
    }
    [run] = await eventually(lambda: [span for span in collector.spans if span.parent == steps[1].id])
    assert (run.name, run.trace_id) == ("invoke_agent agentkernel", right["trace_id"])
    assert [own(line)["eval_task"].failed for line in lines] == [False, False, True]
    assert own(broken)["eval_task"].attributes["error.type"] == "agent"


def check_metrics(histograms, agent, lines):
    def points(name, label):
        return {plain(point.attributes)[label]: (point.count, point.sum) for point in histograms[name]}

    durations = {line["outcome"]: (1, line["seconds"]) for line in lines}
    assert points("agentkernel.eval.duration", "agentkernel.eval.outcome") == durations
    assert points("agentkernel.eval.tokens", "gen_ai.token.type") == {"input": (3, 700), "output": (3, 70)}
    assert points("agentkernel.eval.score", "gen_ai.agent.name") == {agent: (2, 1)}
