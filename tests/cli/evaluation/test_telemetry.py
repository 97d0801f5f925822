from tests.cli.evaluation.conftest import lines_of
from tests.harness.otlp import Collector, plain


async def test_spans_and_metrics_are_exported_and_the_agent_is_given_the_trace(
    serve, evaluate, output, agent, backend, monkeypatch
):
    async with Collector() as collector, serve("right", "wrong", "broken", shared=bool(agent)) as served:
        for name, value in (collector.env | {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_METRICS_EXPORTER": "otlp"}).items():
            monkeypatch.setenv(name, value)
        await evaluate(served, agent=agent)
    name, lines = "AgentKernel" if agent else "kernel", lines_of(output)
    invocation = check_spans(collector, name, lines)
    check_metrics(collector.histograms, name, lines)
    assert b"The model is broken" not in collector.received and "größe".encode() not in collector.received

    # A kernel that exports no spans passes its caller's context on to tools.
    events = (await backend.session(lines[0]["conversation"]).events_pull())["events"]
    parents = {each["payload"]["traceparent"] for each in events if each["event_type"] == "tool.call.request"}
    assert [parent.split("-")[1:3] for parent in parents] == [[invocation.trace_id, invocation.id]]


def check_spans(collector, agent, lines):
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
    assert [own(line)["eval_task"].failed for line in lines] == [False, False, True]
    assert own(broken)["eval_task"].attributes["error.type"] == "agent"
    return steps[1]


def check_metrics(histograms, agent, lines):
    def points(name, label):
        return {plain(point.attributes)[label]: (point.count, point.sum) for point in histograms[name]}

    durations = {line["outcome"]: (1, line["seconds"]) for line in lines}
    assert points("agentkernel.eval.duration", "agentkernel.eval.outcome") == durations
    assert points("agentkernel.eval.tokens", "gen_ai.token.type") == {"input": (3, 700), "output": (3, 70)}
    assert points("agentkernel.eval.score", "gen_ai.agent.name") == {agent: (2, 1)}
