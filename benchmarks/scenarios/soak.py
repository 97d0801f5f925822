"""A steady mix of all that takes memory or a descriptor and should give it back."""

import asyncio
import itertools
import statistics
import sys
import time

from benchmarks import workload
from benchmarks.bench import Bench, Figure
from benchmarks.client import Client, connected
from benchmarks.workload import BenchmarkError, Json

_LANES = 2
_VISIT_SECONDS = 1
_SAMPLES = 180
_LONG_LIVED = "long-lived"


async def _event(events: asyncio.Queue[Json], event_type: str) -> Json:
    while (event := await events.get())["event_type"] != event_type:
        if event["event_type"] == "run.failed":
            raise BenchmarkError(f"A run failed: {event['payload']['error']}")
    return event


async def _visit(url: str, resident: Client, lane: int, number: int) -> None:
    """Five runs, on a new connection and a new session, and one on a connection and a session that last."""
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
    await resident.turn(f"{_LONG_LIVED}-{lane}", 10)


async def soak(bench: Bench) -> list[Figure]:
    """Memory and descriptors over 30 minutes of mixed work"""
    seconds = 30 * 60 * bench.scale
    ends, visits = time.monotonic() + seconds, itertools.count()
    memory: list[float] = []
    descriptors: list[float] = []

    async def keep_visiting(lane: int) -> None:
        await resident.call("context.trim.set", f"{_LONG_LIVED}-{lane}", mode="keep_recent_messages", keep_messages=20)
        while (started := time.monotonic()) < ends:
            async with asyncio.timeout(120):
                await _visit(kernel.url, resident, lane, next(visits))
            await asyncio.sleep(started + _VISIT_SECONDS - time.monotonic())

    async with bench.kernel() as kernel, connected(kernel.url) as resident, asyncio.TaskGroup() as lanes:
        for lane in range(_LANES):
            lanes.create_task(keep_visiting(lane))
        for sample in range(_SAMPLES):
            await asyncio.sleep(seconds / _SAMPLES)
            memory.append(kernel.process.rss_mib())
            descriptors.append(kernel.process.descriptors())
            if sample % 6 == 5:
                print(f"{memory[-1]:.1f} MiB, {descriptors[-1]} descriptors", file=sys.stderr)

    figures = [Figure(f"Runs in {seconds / 60:g} minutes", "", [6 * next(visits)])]
    for name, unit, values, limit in (("Memory", "MiB", memory, 5), ("Descriptors", "", descriptors, 2)):
        # The first third fills the caches.
        early, late = values[_SAMPLES // 3 : _SAMPLES // 2], values[-_SAMPLES // 6 :]
        figures += (
            Figure(f"{name}, minutes {seconds / 180:g} to {seconds / 120:g}", unit, early),
            Figure(f"{name}, last {seconds / 360:g} minutes", unit, late, limit=statistics.median(early) + limit),
        )
    return figures
