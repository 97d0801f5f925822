import json
import re
import sys

import pytest

from agentkernel_server.telemetry.observer import is_exported
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import eventually
from tests.harness.otlp import Collector, plain

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"


@pytest.fixture
async def collector():
    async with Collector() as collector:
        yield collector


async def test_a_run_is_one_trace_under_its_caller_also_across_a_crash(new_kernel, connect, model, collector):
    standard = {"OTEL_SERVICE_NAME": "agents", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue,Bearer PRIVATE-key"}
    kernel = await new_kernel("--system-prompt", "PRIVATE prompt", model=model, env=collector.env | standard)
    session = (await connect(kernel)).session("s")
    await session.register("weather")
    model.script(
        Reply("PRIVATE aside", calls=[Call("weather", {"city": "PRIVATE"})], input_tokens=11, output_tokens=3),
        Reply("PRIVATE answer", input_tokens=20, output_tokens=5, cache_read_tokens=8),
    )
    run_id = await session.begin("PRIVATE question", traceparent=TRACEPARENT)
    call = await session.next_call()
    await eventually(lambda: collector.spans)
    await kernel.crash_and_restart()
    session = (await connect(kernel)).session("s")
    await session.call("tool.execute.result", call_id=call["call_id"], result="PRIVATE result")
    await session.end_of(run_id)
    assert await kernel.stop() == 0

    first, tool, second, run = spans = await collector.trace(run_id)
    assert [(span.name, span.kind, span.trace_id, span.parent, span.failed) for span in spans] == [
        ("chat scripted", "CLIENT", TRACE, run.id, False),
        ("execute_tool weather", "INTERNAL", TRACE, run.id, False),
        ("chat scripted", "CLIENT", TRACE, run.id, False),
        ("invoke_agent agentkernel", "INTERNAL", TRACE, CALLER, False),
    ]
    assert call["traceparent"] == f"00-{TRACE}-{tool.id}-01"
    times = [run.start, first.start, first.end, tool.start, tool.end, second.start, second.end, run.end]
    assert times == sorted(times) and tool.start < tool.end
    assert 0 <= second.attributes.pop("gen_ai.response.time_to_first_chunk") < 60
    assert second.attributes.pop("gen_ai.response.id").startswith("chatcmpl-")
    assert second.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.conversation.id": "s",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.model": "scripted",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 20,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 8,
        "gen_ai.usage.cache_creation.input_tokens": 0,
        "gen_ai.usage.reasoning.output_tokens": 0,
        "agentkernel.usage.estimated": False,
        "agentkernel.tenant": "default",
        "agentkernel.run.id": run_id,
    }
    assert (tool.attributes["gen_ai.tool.name"], tool.attributes["gen_ai.tool.call.id"]) == ("weather", call["call_id"])
    assert (run.attributes["agentkernel.run.input_tokens"], run.attributes["agentkernel.run.output_tokens"]) == (31, 8)
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in (run, first, tool, second)) == 31

    tokens = collector.histograms["gen_ai.client.token.usage"]
    assert {plain(point.attributes)["gen_ai.token.type"]: point.sum for point in tokens} == {"input": 20, "output": 5}
    assert [point.count for point in collector.histograms["gen_ai.client.operation.duration"]] == [1]
    assert run.resource["service.name"] == "agents"
    assert {headers["x-team"] for headers in collector.headers} == {"blue"}
    assert b"PRIVATE" not in collector.received
    assert "Header format invalid" in kernel.log and "PRIVATE" not in kernel.log


@pytest.mark.edits_history
async def test_spans_show_failures_cancellations_and_child_agents(new_kernel, connect, model, collector, tmp_path):
    (tmp_path / "data").mkdir()
    spare = f'[profiles.spare]\nprotocol = "claude"\nbase_url = "{model.url}"\nmodel = "spare"\n'
    (tmp_path / "data/config.toml").write_text(spare)
    client = await connect(await new_kernel(model=model, env=collector.env, folder=tmp_path))

    def outcomes(spans):
        assert all(span.failed == ("error.type" in span.attributes) for span in spans)
        return [(span.name, span.attributes.get("error.type")) for span in spans]

    session = client.session()
    await session.call("provider.update", fallbacks=["spare"])
    model.script(Failure(500), Failure(401), Reply(calls=[Call("made_up")]), Failure(401), Failure(401))
    spans = await collector.trace((await session.refused("session.send", message="Hi"))["run_id"])
    assert outcomes(spans) == [
        ("chat spare", None),
        ("execute_tool unknown", "not_run"),
        ("chat spare", "provider_auth"),
        ("invoke_agent agentkernel", "provider_auth"),
    ]
    assert spans[0].attributes["gen_ai.provider.name"] == "anthropic"
    assert [event["error.type"] for event in spans[0].events] == ["provider_error", "provider_auth"]
    assert (spans[-1].parent, spans[-1].trace_id) == ("", session.events("run.failed")[0]["trace_id"])

    session = client.session()
    model.script(Reply(["So far", gate := Gate()]))
    cancelled, withdrawn = await session.begin("Hi"), await session.begin("More", if_busy="queue")
    await gate.reached()
    for run_id in (withdrawn, cancelled):
        await session.call("run.cancel", run_id=run_id)
    assert outcomes(await collector.trace(withdrawn)) == [("invoke_agent agentkernel", None)]
    chat, run = await collector.trace(cancelled)
    assert (chat.attributes["error.type"], run.attributes["agentkernel.run.status"]) == ("cancelled", "cancelled")

    session = client.session()
    await session.call("session.update", toolsets=["agents"])
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Help"}), Call("agent_wait")]), "Helped", "Done")
    spans = await collector.trace((await session.send("Lead"))["run_id"])
    child, parent = (span for span in spans if span.name.startswith("invoke_agent"))
    assert child.parent == parent.id
    assert {"execute_tool agent_spawn", "execute_tool agent_wait"} < {span.name for span in spans}


async def test_the_sampler_decides_content_is_opt_in_and_a_silent_collector_holds_nothing_up(
    new_kernel, connect, model, collector
):
    env = {
        "OTEL_TRACES_SAMPLER": "parentbased_always_off",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    kernel = await new_kernel(model=model, env=collector.env | env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600"})
    client = await connect(kernel)
    flags = []
    for traceparent in (None, "not one", f"00-{TRACE}-{CALLER}-00", TRACEPARENT):
        session = client.session()
        await session.register("weather")
        model.script(Reply(calls=[Call("weather", {"city": "Oslo"})]), "Cold.")
        run_id = await session.begin("Weather?", traceparent=traceparent)
        flags.append((await session.answer("-3"))["traceparent"][-2:])
        await session.end_of(run_id)
    assert flags == ["00", "00", "00", "01"]
    await collector.trace(run_id)
    first, tool, second, _ = (span.attributes for span in collector.spans)
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}]
    assert json.loads(first["gen_ai.input.messages"]) == asked
    assert (tool["gen_ai.tool.call.arguments"], tool["gen_ai.tool.call.result"]) == ('{"city":"Oslo"}', "-3")
    assert [message["role"] for message in json.loads(second["gen_ai.input.messages"])] == ["tool"]
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "Cold."}]

    collector.answering.clear()
    assert (await client.session().send("Hi", traceparent=TRACEPARENT))["status"] == "completed"
    assert await kernel.stop() == 0
    assert "collector did not answer" in kernel.log


async def test_with_no_endpoint_the_sdk_is_not_loaded_and_executors_get_the_callers_own_span(
    new_kernel, connect, model
):
    kernel = await new_kernel(model=model, env={"PYTHONPROFILEIMPORTTIME": "1"})
    session = (await connect(kernel)).session()
    await session.register("t")
    model.script(Reply(calls=[Call("t")]))
    await session.begin("Hi", traceparent=TRACEPARENT)
    assert (await session.next_call())["traceparent"] == TRACEPARENT
    assert "prometheus_client" in kernel.log and "opentelemetry" not in kernel.log


async def test_without_the_otel_extra_the_kernel_serves_and_says_what_to_install(new_kernel, collector):
    code = "import sys; sys.modules['opentelemetry'] = None; import agentkernel_cli.__main__"
    kernel = await new_kernel("--log-format", "text", env=collector.env, command=(sys.executable, "-c", code))
    assert re.search(r"\[warning *\] .* install the kernel's extra `otel`", kernel.log)


@pytest.mark.parametrize(
    ("variables", "exported"),
    [
        ({}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "http://c.test"}, ["TRACES", "METRICS"]),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "https://c.test/v1/traces"}, ["TRACES"]),
        ({"EXPORTER_OTLP_ENDPOINT": "http://c.test", "METRICS_EXPORTER": "none"}, ["TRACES"]),
        ({"EXPORTER_OTLP_ENDPOINT": "http://c.test", "EXPORTER_OTLP_PROTOCOL": "grpc"}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "c.test:4318"}, []),
        ({"TRACES_EXPORTER": "otlp"}, []),
    ],
)
def test_a_signal_is_exported_only_to_an_http_endpoint_that_was_named(variables, exported):
    environ = {f"OTEL_{name}": value for name, value in variables.items()}
    assert [signal for signal in ("TRACES", "METRICS") if is_exported(signal, environ)] == exported
