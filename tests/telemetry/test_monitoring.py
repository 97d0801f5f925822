import asyncio
import re
import resource
import signal
import sys

import psutil
import pytest

from agentkernel_server import __version__
from agentkernel_server.testing import Call, Failure, Gate, Reply
from codegen import ROOT
from tests.gateway.access.guard import new_token
from tests.harness import eventually
from tests.harness.monitoring import Scrape, get


async def test_metrics_count_what_happened_and_are_all_in_the_manual(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session("PRIVATE")
    await session.register("weather")
    model.script(
        Failure(500),
        Reply(calls=[Call("weather"), Call("PRIVATE")], input_tokens=11, output_tokens=3),
        Reply("Cold.", input_tokens=20, output_tokens=5, cache_read_tokens=8),
        Failure(401),
        Reply([gate := Gate()]),
    )
    run_id = await session.begin("Weather?")
    await session.answer()
    await session.end_of(run_id)
    await session.refused("session.send", message="Again")
    await session.begin("Once more")
    await gate.reached()

    count = await Scrape.of(kernel)
    assert count("runs_total", tenant="default", status="completed", code="") == 1
    assert count("runs_total", status="failed", code="provider_auth") == 1
    assert count("run_seconds_count") == count("runs_total") == 2
    tokens = {kind: count("tokens_total", model="scripted", type=kind) for kind in count.values("tokens_total", "type")}
    assert tokens == {"input": 31, "output": 8, "cache_read": 8}
    assert count("tool_calls_total", tool="weather", outcome="ok") == 1
    assert count("tool_calls_total", tool="unknown", outcome="not_run") == 1
    assert count("model_retries_total", model="scripted", code="provider_error") == 1
    assert count("first_token_seconds_count") == count("model_call_seconds_count") == 2
    first_token_ms = sum(step["payload"]["first_token_ms"] for step in session.events("model.step"))
    assert count("first_token_seconds_sum") == pytest.approx(first_token_ms / 1000)
    assert count("commit_seconds_count") >= 8 and count("commit_seconds_sum") > 0
    assert [count(name) for name in ("runs_unfinished", "connections", "sessions_in_memory", "ready")] == [1] * 4
    assert "PRIVATE" not in count.text
    manual = (ROOT / "docs/operations.md").read_text()
    assert [name for name in re.findall(r"# TYPE agentkernel_(\w+)", count.text) if f"`{name}`" not in manual] == []

    await kernel.crash_and_restart()
    await model.wait_for_requests(6)
    assert (await Scrape.of(kernel))("runs_recovered_total") == 1


async def test_labels_are_bounded_a_stall_shows_and_tokens_guard_the_metrics(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)

    async def run_on(name):
        await (await client.session().use(model, model=name)).send("Hi")

    await run_on(odd := 'a"b\\c{d}')
    await asyncio.gather(*(run_on(f"model-{number}") for number in range(34)))
    count = await Scrape.of(kernel)
    models = count.values("first_token_seconds_count", "model")
    assert len(models) == 31 and odd in models
    assert count("first_token_seconds_count", model="other") == 5

    kernel.process.send_signal(signal.SIGSTOP)
    await eventually(lambda: psutil.Process(kernel.process.pid).status() == psutil.STATUS_STOPPED)
    await asyncio.sleep(1.5)  # The length of the stall.
    kernel.process.send_signal(signal.SIGCONT)
    await eventually(lambda: "the event loop stalled" in kernel.log)
    count = await Scrape.of(kernel)
    assert count("loop_lag_seconds_count") > count("loop_lag_seconds_bucket", le="1.0")

    tokens = [None, new_token(kernel, role="client"), new_token(kernel, "acme"), new_token(kernel)]
    assert [(await get(kernel, "/metrics", token)).status_code for token in tokens] == [401, 403, 403, 200]
    assert (await get(kernel, "/health")).json() == {"ok": True, "service": "agentkernel", "version": __version__}
    assert (await get(kernel, "/ready")).json() == {"ready": True}


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_a_full_disk_makes_the_kernel_unready_until_it_detects_free_space(new_kernel, connect):
    kernel = await new_kernel()
    session = (await connect(kernel)).session()
    await session.insert("user", "Hi")

    def limit_files(size):
        psutil.Process(kernel.process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async def is_ready():
        return (await get(kernel, "/ready")).status_code == 200

    async def has_tried_again():
        return (await Scrape.of(kernel))("commit_failures_total") > 1

    limit_files((kernel.data_dir / "kernel.db-wal").stat().st_size)
    assert (await session.refused("session.message.insert", role="user", content="More"))["code"] == "storage_error"
    await eventually(has_tried_again)
    answer = await get(kernel, "/ready")
    assert (answer.status_code, answer.json()) == (503, {"ready": False, "reason": "storage"})
    assert (await get(kernel, "/health")).status_code == 200
    assert (await Scrape.of(kernel))("ready") == 0

    limit_files(resource.RLIM_INFINITY)
    await eventually(is_ready)
    assert [kernel.log.count(words) for words in ("commit failed", "commits succeed again")] == [1, 1]
