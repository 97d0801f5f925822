import asyncio
import signal
import socket

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import Kernel, eventually
from tests.system.durability.checks import check_files, finish, follow, numbers, requests_of, text_of, types, with_flags

pytestmark = pytest.mark.single_node


long_drain = with_flags("--drain-seconds", 600)


async def begin_to_stop(kernel):
    kernel.process.send_signal(signal.SIGTERM)
    await eventually(lambda: "stopping; a second signal" in kernel.log)


@long_drain
async def test_sigterm_lets_a_model_call_finish_refuses_new_work_and_leaves_the_queue(kernel, session, model, join):
    model.script(Reply(["slow ", gate := Gate(), "answer"]), "second answer")
    sending = await session.start("session.send", message="one", idempotency_key="k")
    queued = await session.begin("two", if_busy="queue")
    await gate.reached()
    await begin_to_stop(kernel)

    for target in (session, session.client.session("other")):
        refusal = await target.refused("session.send", message="three", if_busy="queue")
        assert (refusal["code"], refusal["retryable"]) == ("overloaded", True)
    assert (await session.send("one", idempotency_key="k", wait=False))["status"] == "running"
    gate.open()
    assert (await session.client.result(sending))["content"] == "slow answer"
    assert await session.client.closed() == 1001
    assert await kernel.exit_code() == 0
    assert len(model.requests) == 1

    await kernel.start()
    later = await join()
    await later.end_of(queued)
    assert [text for _, text in await later.transcript()] == ["one", "slow answer", "two", "second answer"]


@long_drain
async def test_a_stopping_kernel_starts_no_summary(kernel, session, model):
    model.script("Hello", Reply([gate := Gate()]), "A summary")
    await session.send("Hi")
    await session.client.session("busy").begin("Keep the kernel up")
    await gate.reached()
    await begin_to_stop(kernel)
    refusal = await session.refused("context.summarize")
    assert (refusal["code"], refusal["retryable"], len(model.requests)) == ("overloaded", True, 2)


@long_drain
async def test_a_stopping_kernel_refuses_connections_at_once(kernel, session, model):
    model.script(Reply([Gate()]))
    await session.begin("Hi")
    await begin_to_stop(kernel)
    await session.call("session.get")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", kernel.port)).close()


@long_drain
async def test_a_stopping_kernel_takes_results_but_starts_no_tool_and_no_step(kernel, session, model, join):
    model.script(Reply(calls=[Call("t")]), Reply([gate := Gate(), "Calling"], calls=[Call("t")]))
    model.respond_with(lambda request: "done")
    waiting = session.client.session("waiting")
    await session.client.call("tool.register", tool_name="t")
    waiting_run = await waiting.begin("First")
    call = await waiting.next_call()
    run_id = await session.begin("Second")
    await gate.reached()
    await begin_to_stop(kernel)
    assert await finish(waiting, call)
    gate.open()
    assert await kernel.exit_code() == 0
    await session.client.closed()
    assert session.events("tool.call.request") == []
    assert len(model.requests) == 2

    await kernel.start()
    later = await join()
    await later.client.call("tool.register", tool_name="t")
    await later.answer()
    assert [(await later.end_of(each))["content"] for each in (run_id, waiting_run)] == ["done", "done"]
    assert len(await requests_of(later)) == 1


@long_drain
async def test_a_second_signal_cuts_model_calls_short(kernel, session, model):
    model.script(Reply([Gate()]))
    await session.begin("Hi")
    request = await model.wait_for_requests(1)
    await begin_to_stop(kernel)
    assert await kernel.stop() == 0
    await request.disconnected()


async def test_orderly_stops_lose_no_delta_leave_no_gap_and_never_fail_a_run(kernel, session, model, join):
    model.script(*[Reply([f"try {n}", Gate()]) for n in range(6)], "done")
    run_id = await session.begin("Hi")
    for attempt in range(6):
        watcher = await join()
        await follow(watcher)
        await watcher.event("model.delta", delta=f"try {attempt}")
        assert await kernel.stop() == 0
        await kernel.start()

    later = await join()
    assert (await later.end_of(run_id))["content"] == "done"
    log = await later.log()
    assert numbers(log) == list(range(1, len(log) + 1))
    assert types(log).count("model.delta") == 7
    assert text_of(log[: types(log).index("model.step")]) == "done"
    await check_files(kernel, later)


async def test_the_command_itself_exits_0_when_the_drain_runs_out_with_a_client_that_never_reads(
    tmp_path, model, connect
):
    model.script(Reply([Gate()]))
    kernel = await Kernel(tmp_path, "--base-url", model.url, "--model", "scripted", "--drain-seconds", 0.2).start()
    try:
        client = await connect(kernel)
        await client.session().begin("Hi")
        request = await model.wait_for_requests(1)
        client.socket.transport.pause_reading()
        assert (await asyncio.gather(kernel.stop(), request.disconnected()))[0] == 0
    finally:
        await kernel.kill()
    kernel.check_log()
