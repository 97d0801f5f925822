import asyncio
import json
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as WebServer

from agentkernel_cli.clients.evaluation.records import Record
from agentkernel_cli.clients.evaluation.summary import summarise
from agentkernel_client import KernelError
from agentkernel_server.testing import Call, Reply
from tests.cli.evaluation.conftest import lines_of, outcomes
from tests.harness import eventually
from tests.sdk.replies import REASON, refusing

both_forms = pytest.mark.parametrize("older", [False, True], ids=["current", "older"])


def answering(answer, *, when=lambda _: True):
    async def fault(true_answer):
        return answer if when(true_answer) else true_answer

    return fault


@both_forms
async def test_each_task_is_created_solved_timed_judged_and_deleted(serve, evaluate, model, output, agent, older):
    async with serve("right", "wrong", "silent", "broken", older=older, shared=True) as served:
        ran = await evaluate(served, agent=agent)

    right, wrong, silent, broken = lines = lines_of(output)
    assert [(line["task_id"], line["outcome"], line["score"], line["finished"]) for line in lines] == [
        ("right", "correct", 1, True),
        ("wrong", "wrong", 0, True),
        ("silent", "wrong", 0, False),
        ("broken", "error", None, None),
    ]
    assert (broken["error_type"], wrong["error"], silent["reply"]) == ("agent", None, "I would rather not.")
    assert "The model is broken" in broken["error"]
    assert [line["input_tokens"] for line in lines] == [300, 300, 100, 100]
    assert all(line["seconds"] > 0 for line in lines)
    assert [name for name, given in served.calls if given.get("session_id") == right["session_id"]] == [
        "calculate_expression",
        "submit",
        "evaluate_session",
        "close_session" if older else "delete_session",
    ]
    assert served.called("create_session")[0] == ({} if older else {"task_id": "right"})

    prompt = model.requests[0].turns[0].text
    assert prompt.startswith("right\n") and '{"unit": "größe"}' in prompt and right["session_id"] in prompt
    offered = {"bench__calculate_expression", "bench__submit"} if agent else {"calculate_expression", "submit"}
    assert {name for request in model.requests for name in request.tools if "ask" not in name.split("_")} == offered

    total = r"\?" if older else "4"
    assert re.match(rf"\[1/{total}\] right: correct, [\d.]+ s\n\[2/{total}\] wrong: wrong", ran.err)
    _, middle, slowest = sorted(line["seconds"] for line in (right, wrong, silent))
    assert ran.out.splitlines() == [
        "Tasks       4: 1 correct, 2 wrong, 1 errored",
        "Unfinished  1 of the wrong",
        "Success     25.0% of all, 33.3% of those judged",
        "Mean score  0.333",
        f"Latency     p50 {middle:.2f} s, " + ", ".join(f"{p} {slowest:.2f} s" for p in ("p90", "p95", "p99", "max")),
        "Tokens      800 in, 80 out",
    ]
    assert ran.code == 1


async def test_a_model_cannot_act_in_another_session_and_its_transcript_is_kept(
    serve, evaluate, model, output, backend
):
    model.script(Reply(calls=[Call("submit", {"answer": 42, "session_id": "another"})]), "Done.")
    async with serve("right") as served:
        assert (await evaluate(served)).code == 0
    [line] = lines_of(output)
    assert line["outcome"] == "correct"
    assert "session_id" not in json.dumps(model.requests[0].body["tools"])
    session = backend.session(line["conversation"])
    assert len((await session.messages())["messages"]) == 4
    assert (await session.tool_list())["tools"] == []


@both_forms
async def test_tasks_run_together_up_to_the_concurrency_and_each_line_is_written_at_once(
    serve, evaluate, student, output, agent, older
):
    async with serve("held 1", "held 2", "right", "beyond", older=older, shared=bool(agent)) as served:
        running = asyncio.create_task(evaluate(served, agent=agent, concurrency=2, limit=3))
        await asyncio.gather(student.gates["held 1"].reached(), student.gates["held 2"].reached())
        student.gates["held 2"].open()
        await eventually(lambda: outcomes(output) == [("held 2", "correct"), ("right", "correct")])
        student.gates["held 1"].open()
        assert (await running).code == 0
    assert (len(outcomes(output)), len(served.called("create_session")), served.most_open) == (3, 3, 2)


async def test_a_task_that_times_out_is_an_error_and_its_run_is_cancelled(
    serve, evaluate, model, output, agent, backend
):
    model.script(Reply("Very slowly.", delay=600))
    async with serve("right", shared=bool(agent)) as served:
        assert (await evaluate(served, agent=agent, timeout=0.5)).code == 1
    [line] = lines_of(output)
    assert (line["outcome"], line["error_type"]) == ("error", "timeout")
    assert line["seconds"] >= 0.499
    runs = (await backend.session(line["conversation"]).run_list())["runs"]
    assert [run["status"] for run in runs] == ["cancelled"]


async def test_an_agent_that_goes_in_circles_is_wrong_and_has_not_errored(serve, evaluate, model, output, agent):
    async with serve("looping", shared=bool(agent)) as served:
        assert (await evaluate(served, agent=agent, max_steps=None if agent else 2)).code == 0
    [line] = lines_of(output)
    assert (line["outcome"], line["stopped"]) == ("wrong", "tool_loop" if agent else "budget_exceeded")
    assert agent or (len(model.requests), model.requests[1].turns[-1].is_error) == (2, True)


async def test_a_refusal_is_judged_as_no_answer(serve, evaluate, model, output, agent):
    model.script(refusing())
    async with serve("right", shared=bool(agent)) as served:
        assert (await evaluate(served, agent=agent)).code == 0
    [line] = lines_of(output)
    assert (line["outcome"], line["stopped"], line["reply"], line["refusal"]) == ("wrong", "refusal", None, REASON)


async def test_an_a2a_agent_that_asks_a_question_is_judged_as_it_stands(
    serve, evaluate, model, output, gateway, backend
):
    def ask(request):
        return Reply(calls=[Call(next(name for name in request.tools if "ask" in name), {"question": "Which?"})])

    model.respond_with(ask)
    async with serve("right") as served:
        assert "The agent finished no task" in (await evaluate(served, agent=gateway.url)).err
    [line] = lines_of(output)
    assert (line["outcome"], line["stopped"], line["reply"]) == ("wrong", "input-required", "Which?")
    assert (await backend.runtime_sessions())["sessions"] == []


async def test_an_agent_of_version_0_3_that_does_not_stream_is_polled_and_has_no_tokens(serve, evaluate, output):
    methods = []

    async def card(request):
        modes = {"defaultInputModes": ["text"], "defaultOutputModes": ["text"], "capabilities": {}, "skills": []}
        names = {"name": "Elder", "description": "Old.", "version": "1", "protocolVersion": "0.3.0"}
        return web.json_response(names | modes | {"url": str(request.url.origin()), "preferredTransport": "JSONRPC"})

    async def answer(request):
        call = await request.json()
        methods.append(call["method"])
        if call["method"] == "tasks/get":
            await served.server.call_tool("submit", {"session_id": min(served.open_sessions), "answer": 42})
        state = "completed" if call["method"] == "tasks/get" else "working"
        task = {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}}
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], "result": task})

    app = web.Application()
    app.add_routes([web.get("/.well-known/agent.json", card), web.post("/", answer)])
    async with serve("right") as served, WebServer(app) as elder:
        ran = await evaluate(served, agent=str(elder.make_url("/")))
    [line] = lines_of(output)
    assert (line["outcome"], line["agent"], line["input_tokens"]) == ("correct", "Elder", None)
    assert methods[:2] == ["message/send", "tasks/get"]
    assert "Tokens      not reported" in ran.out


@pytest.mark.parametrize(("flag", "ran"), [("abort_on_failure", 2), ("abort_on_error", 3)])
async def test_an_abort_starts_no_more_tasks(serve, evaluate, output, flag, ran):
    async with serve("right", "wrong", "broken", "beyond") as served:
        result = await evaluate(served, **{flag: True})
    assert (len(outcomes(output)), len(served.called("create_session")), result.code) == (ran, ran, 1)
    assert f"aborted after the task {outcomes(output)[-1][0]}; continue with --resume" in result.err


@both_forms
async def test_resuming_runs_only_what_is_missing_or_errored_and_sums_up_the_whole(
    serve, evaluate, student, output, older
):
    async with serve("wrong", "broken", "right", older=older) as served:
        await evaluate(served, limit=2)
        with output.open("a") as file:
            file.write('{"task_id": "right", "outc')
        student.is_fixed = True
        ran = await evaluate(served, resume=True, as_json=True)
    assert outcomes(output)[:2] == [("wrong", "wrong"), ("broken", "error")]
    assert sorted(outcomes(output)[2:]) == [("broken", "correct"), ("right", "correct")]
    expected = {"tasks": 3, "correct": 2, "wrong": 1, "errors": 0, "success_rate": 2 / 3, "input_tokens": 900}
    assert json.loads(ran.out).items() >= expected.items()
    assert ran.code == 0


async def test_a_file_that_is_there_is_never_overwritten_or_mixed_with_other_results(serve, evaluate, output):
    async with serve("silent") as served:
        await evaluate(served)
        line = output.read_text()
        for text, options, complaint in [
            (line, {}, "already exists; add --resume"),
            (line + "my notes", {"resume": True}, "eval.jsonl, line 2: It is not a result"),
            (line.replace('"ours"', '"other"'), {"resume": True}, "Its benchmark is 'other', not 'ours'"),
            (line, {"resume": True, "profile": "big"}, "Its agent is 'kernel', not 'kernel/big'"),
            (line, {"output": output / "below"}, "cannot be written"),
        ]:
            output.write_text(text)
            with pytest.raises(KernelError, match=re.escape(complaint)):
                await evaluate(served, **options)
            assert output.read_text() == text


async def test_the_profile_is_given_to_the_kernel_and_an_unknown_one_is_refused_first(serve, evaluate, output, model):
    async with serve("right") as served:
        with pytest.raises(KernelError, match=r"--profile was refused.*no-such-profile"):
            await evaluate(served, profile="no-such-profile")
        assert not output.exists() and not served.called("create_session")
        await evaluate(served, profile="big")
    assert {request.body["model"] for request in model.requests} == {"big"}


async def test_a_warning_is_in_each_line_and_is_printed_once(serve, evaluate, output):
    async with serve("silent-1", "silent-2") as served:
        ended = await evaluate(served, profile="warm")
    warning = "The model kimi-k2.6 does not take temperature = 0.5, so it was left out."
    assert [warning in line["warnings"] for line in lines_of(output)] == [True, True]
    assert ended.err.count(f"Warning: {warning}") == 1


async def test_a_benchmark_that_fails_makes_errors_and_no_wrong_answers(serve, evaluate, output):
    async with serve("refused", "silent", "wrong", "right") as served:
        verdicts = iter([{"error": "The judge is out."}, "<html>"])

        async def judge(answer):
            return next(verdicts, answer)

        served.faults = {
            "create_session": answering({"error": "No room."}, when=lambda answer: answer["task_id"] == "refused"),
            "evaluate_session": judge,
            "delete_session": answering({"error": "Busy."}),
        }
        ran = await evaluate(served)
    assert [(line["outcome"], line["error_type"], line["error"]) for line in lines_of(output)] == [
        ("error", "benchmark", "create_session failed: No room."),
        ("error", "benchmark", "evaluate_session failed: The judge is out."),
        ("error", "benchmark", "evaluate_session gave no usable 'success' in '<html>'."),
        ("correct", None, None),
    ]
    assert ran.err.count("may be left on the benchmark. delete_session failed: Busy.") == 3


async def test_a_benchmark_that_goes_away_makes_errors(serve, evaluate, student, output):
    async with serve("held", "right") as served:
        running = asyncio.create_task(evaluate(served))
        await student.gates["held"].reached()
        await served.stop()
        student.gates["held"].open()
        ran = await running
        assert f"The session {served.open_sessions.pop()} may be left" in ran.err
    assert [line["error_type"] for line in lines_of(output)] == ["benchmark", "benchmark"]


async def test_an_older_server_may_name_no_tasks_and_end_with_a_refusal(serve, evaluate, output):
    async with serve("silent", older=True) as served:

        async def deal_two(answer):
            del answer["task_id"]
            return answer if len(served.called("create_session")) <= 2 else {"error": "No more tasks."}

        served.faults["create_session"] = deal_two
        ran = await evaluate(served)
        assert (ran.code, "No more tasks." in ran.err) == (0, True)
        served.calls.clear()
        await evaluate(served, resume=True)
        assert len(dict(outcomes(output))) == len(outcomes(output)) == 2
        assert (await evaluate(served, output=output.with_name("empty"))).code == 1


async def test_what_is_no_benchmark_or_agent_is_refused_before_any_task(serve, evaluate, output):
    async with serve("right", token="sesame") as served:
        known = {"benchmark_token": "sesame"}
        for options, complaint in [
            ({"benchmark": ""}, "There is no benchmark; give its URL"),
            ({"benchmark": "tasks.jsonl"}, "--benchmark is wrong"),
            ({}, "(HTTP 401); check --benchmark-token"),
            ({"benchmark_token": "two\nlines"}, "--benchmark-token is not one line"),
            (known | {"benchmark": served.url.removesuffix("mcp")}, "(HTTP 404); check --benchmark and its path"),
            (known | {"agent": served.url}, "(HTTP 401); check --agent-token"),
            (known | {"agent": served.url, "agent_token": "sesame"}, "has no agent card (HTTP 404)"),
            (known | {"agent": served.url, "max_steps": 2}, "are for the kernel"),
        ]:
            with pytest.raises(KernelError, match=re.escape(complaint)):
                await evaluate(served, **options)
        served.server.remove_tool("evaluate_session")
        with pytest.raises(KernelError, match="not a benchmark: it lacks evaluate_session"):
            await evaluate(served, **known)
    assert not output.exists() and not served.called("create_session")


def test_percentiles_are_by_nearest_rank_over_the_judged_tasks():
    def record(seconds, outcome):
        return Record(task_id=str(seconds), outcome=outcome, seconds=seconds, agent="kernel", started_at="")

    summary = summarise([record(900, "error"), *(record(seconds, "wrong") for seconds in range(200, 0, -1))])
    assert summary["seconds"] == {"p50": 100, "p90": 180, "p95": 190, "p99": 198, "max": 200}
    assert summary["input_tokens"] is None
