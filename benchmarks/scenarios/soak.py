"""A steady mix of the operations that take memory or a file descriptor and should release it."""

import asyncio
import itertools
import statistics
import sys
import time

from benchmarks import workload
from benchmarks.bench import Bench, Metric
from benchmarks.client import Client, connected
from benchmarks.workload import BenchmarkError, Json

_WORKERS = 2
_CYCLE_SECONDS = 1
_SAMPLES = 180
_LONG_LIVED = "long-lived"


async def _event(events: asyncio.Queue[Json], event_type: str) -> Json:
    while (event := await events.get())["event_type"] != event_type:
        if event["event_type"] == "run.failed":
            raise BenchmarkError(f"A run failed: {event['payload']['error']}")
    return event


async def _cycle(url: str, long_lived: Client, worker: int, number: int) -> None:
    """Makes five runs on a new connection and session, and one run on a long-lived connection and session."""
    session_id, fork_id = workload.new_id(), workload.new_id()
    events: asyncio.Queue[Json] = asyncio.Queue()
    async with connected(url) as client:
        client.on_event = events.put_nowait
        await client.turn(session_id, 20, rate=100)
        await client.replay(session_id, 20)

        await client.call("tool.register", session_id, tool_name=workload.WAIT_TOOL)
        await client.call("session.send", session_id, message=workload.prompt(0), wait=False)
        call_id = (await _event(events, "tool.call.request"))["payload"]["call_id"]
        await client.call("tool.execute.result", call_id=call_id, result=workload.prompt(10))
        await _event(events, "run.completed")

        streaming = asyncio.Event()
        client.on_delta[session_id] = lambda _: streaming.set()
        await client.call("session.send", session_id, message=workload.prompt(5000, 50), wait=False)
        await streaming.wait()
        await client.call("run.cancel", session_id)
        await _event(events, "run.cancelled")

        await client.call("session.fork", source_session_id=session_id, new_session_id=fork_id)
        await client.turn(fork_id, 100)
        await client.call("session.delete", fork_id, permanent=True)
        if number % 2:
            await client.call("session.close", session_id)
        # The client leaves in mid-reply.
        await client.call("session.send", session_id, message=workload.prompt(10, 50), wait=False)
    await long_lived.turn(f"{_LONG_LIVED}-{worker}", 10)


async def soak(bench: Bench) -> list[Metric]:
    """Memory and descriptors over 30 minutes of mixed work"""
    seconds = 30 * 60 * bench.scale
    ends, cycles = time.monotonic() + seconds, itertools.count()
    memory: list[float] = []
    descriptors: list[float] = []

    async def repeat_cycles(worker: int) -> None:
        await long_lived.call(
            "context.trim.set", f"{_LONG_LIVED}-{worker}", mode="keep_recent_messages", keep_messages=20
        )
        while (started := time.monotonic()) < ends:
            async with asyncio.timeout(120):
                await _cycle(kernel.url, long_lived, worker, next(cycles))
            await asyncio.sleep(started + _CYCLE_SECONDS - time.monotonic())

    async with bench.kernel() as kernel, connected(kernel.url) as long_lived, asyncio.TaskGroup() as workers:
        for worker in range(_WORKERS):
            workers.create_task(repeat_cycles(worker))
        for sample in range(_SAMPLES):
            await asyncio.sleep(seconds / _SAMPLES)
            memory.append(kernel.process.rss_mib())
            descriptors.append(kernel.process.descriptors())
            if sample % 6 == 5:
                print(f"{memory[-1]:.1f} MiB, {descriptors[-1]} descriptors", file=sys.stderr)

    metrics = [Metric(f"Runs in {seconds / 60:g} minutes", "", [6 * next(cycles)])]
    for name, unit, values, limit in (("Memory", "MiB", memory, 5), ("Descriptors", "", descriptors, 2)):
        # The first third fills the caches.
        early, late = values[_SAMPLES // 3 : _SAMPLES // 2], values[-_SAMPLES // 6 :]
        metrics += (
            Metric(f"{name}, minutes {seconds / 180:g} to {seconds / 120:g}", unit, early),
            Metric(f"{name}, last {seconds / 360:g} minutes", unit, late, limit=statistics.median(early) + limit),
        )
    return metrics
