"""Many detached calls, through the Python SDK and across a crash."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from agentkernel_client import Client, connect
from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric, scratch_folder
from benchmarks.client import connected, repeat
from benchmarks.processes import Process, running
from benchmarks.workload import BenchmarkError, Json

_REPLY_DELTAS = 2


async def questions(bench: Bench) -> list[Metric]:
    """10,000 open questions, across a kill -9 of the kernel and the worker"""
    count = bench.size(10_000)
    with scratch_folder() as folder, scratch_folder() as notes:
        record = notes / "handled.txt"
        async with _deployment(bench, folder, record) as (kernel, worker):
            idle_worker = worker.rss_mib()
            with kernel.profiling():
                asked = await _ask(kernel, count)
            kernel_memory, worker_growth = kernel.process.rss_mib(), worker.rss_mib() - idle_worker
            for process in (kernel.process, worker):
                process.child.kill()
                await process.child.wait()

        launched = time.monotonic()
        async with _deployment(bench, folder, record) as (kernel, _), connect(kernel.url, token="") as backend:
            calls = [call async for call in backend.open_calls(state="detached")]
            listed = time.monotonic()
            if sorted(call["call_id"] for call in calls) != asked:
                raise BenchmarkError(f"The {len(calls)} calls that are open after the restart are not those asked.")
            await repeat(count, lambda at: _answer(backend, calls[at]["call_id"], calls[at]["run_id"]))
            answered = time.monotonic()
            if (await backend.tool_call_list())["calls"]:
                raise BenchmarkError("A call is still open after all were answered.")
        if (handled := sorted(record.read_text(encoding="utf-8").split())) != asked:
            raise BenchmarkError(f"Handlers ran {len(handled)} times for {count} calls, and each must run once.")
    return [
        Metric(f"Memory with {count:,} open questions", "MiB", [kernel_memory], limit=300),
        Metric("Growth of the Python worker that detached them", "MiB", [worker_growth]),
        Metric("After a kill -9 of both, from launch until all are listed", "s", [listed - launched]),
        Metric("Answering them all, until each run has completed", "s", [answered - listed]),
    ]


@contextlib.asynccontextmanager
async def _deployment(bench: Bench, folder: Path, record: Path) -> AsyncIterator[tuple[Kernel, Process]]:
    async with (
        bench.kernel(data_dir=folder) as kernel,
        running((sys.executable, "-m", "benchmarks.question_worker", kernel.url, record)) as worker,
    ):
        yield kernel, worker


async def _ask(kernel: Kernel, count: int) -> list[str]:
    """Starts the runs, and returns the sorted ids of their calls once all are detached."""
    detached: asyncio.Queue[str] = asyncio.Queue()
    asked: list[str] = []

    def note(event: Json) -> None:
        if event["event_type"] == "tool.call.detached":
            detached.put_nowait(event["payload"]["call_id"])
        elif event["event_type"] in ("run.failed", "tool.call.result"):
            detached.put_nowait("")

    async def start_run(number: int) -> None:
        await client.call("session.send", f"question-{number}", message=workload.prompt(0), wait=False)
        asked.append(await detached.get())
        if not asked[-1]:
            raise BenchmarkError("A run failed, or its call ended, before the call was detached.")

    async with connected(kernel.url) as client:
        client.on_event = note
        await repeat(count, start_run, at_once=10)
    return sorted(asked)


async def _answer(backend: Client, call_id: str, run_id: str) -> None:
    # The mock follows the last prompt in a request, so the reply shows that the answer reached the model.
    is_accepted = await backend.answer(call_id, workload.prompt(_REPLY_DELTAS))
    run = await backend.run_get(run_id=run_id, wait=True)
    if not is_accepted or run["status"] != "completed":
        raise BenchmarkError(f"The run {run_id} is {run['status']}, and its answer was accepted: {is_accepted}.")
    if run["content"] != "".join(map(workload.delta, range(_REPLY_DELTAS))):
        raise BenchmarkError(f"The run {run_id} ended with {run['content']!r}, which is not the reply to its answer.")
