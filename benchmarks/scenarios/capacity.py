"""Memory, disk and start-up."""

import asyncio
import time
from pathlib import Path

from benchmarks import workload
from benchmarks.bench import Bench, Metric, scratch_folder
from benchmarks.client import connected, repeat
from benchmarks.scenarios.stalls import MAX_STALL_MS, watching
from benchmarks.stored import stored_sessions
from benchmarks.workload import BenchmarkError, Json


async def waiting(bench: Bench) -> list[Metric]:
    """Memory with 10,000 runs that wait on tools"""
    count = bench.size(10_000)
    requested: asyncio.Queue[str] = asyncio.Queue()

    def note(event: Json) -> None:
        if event["event_type"] == "tool.call.request":
            requested.put_nowait(event["payload"]["call_id"])
        elif event["event_type"] == "run.failed":
            requested.put_nowait("")

    async def start_run(number: int) -> None:
        await client.call("session.send", f"waiting-{number}", message=workload.prompt(0), wait=False)
        if not await requested.get():
            raise BenchmarkError("A run failed before it called its tool.")

    async with bench.kernel("--max-active-runs", count) as kernel, connected(kernel.url) as client:
        client.on_event = note
        await client.call("tool.register", tool_name=workload.WAIT_TOOL)
        async with watching(kernel) as longest_stall:
            with kernel.profiling():
                await repeat(count, start_run, at_once=10)
            stall = await longest_stall()
        memory = kernel.process.rss_mib()
        if (running := (await client.call("runtime.sessions"))["running_run_count"]) != count:
            raise BenchmarkError(f"{running} runs are waiting, and {count} were started.")
    return [
        Metric(f"Memory with {count:,} runs waiting on tools", "MiB", [memory], limit=300),
        Metric("Longest loop stall while they were started", "ms", [stall], limit=MAX_STALL_MS),
    ]


async def finished(bench: Bench) -> list[Metric]:
    """Memory after 10,000 finished sessions"""
    count = bench.size(10_000)
    async with bench.kernel() as kernel, connected(kernel.url) as client:
        with kernel.profiling():
            await repeat(count, lambda number: client.turn(f"finished-{number}", 10))
        return [Metric(f"Memory after {count:,} finished sessions", "MiB", [kernel.process.rss_mib()], limit=150)]


async def disk(bench: Bench) -> list[Metric]:
    """Bytes on disk for a delta of five characters"""
    sessions, deltas = bench.size(100), bench.size(500, 5)
    with scratch_folder() as folder:
        async with bench.kernel(data_dir=folder):
            pass
        empty = bytes_in(folder)
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            await repeat(sessions, lambda number: client.turn(f"disk-{number}", deltas, rate=50), at_once=sessions)
        each = (bytes_in(folder) - empty) / sessions / deltas
    return [Metric(f"Disk for a 5-character delta, in replies of {deltas} at 50/s", "bytes", [each], limit=100)]


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


async def startup(bench: Bench) -> list[Metric]:
    """Time to be ready, and to a first turn, with 100,000 stored sessions"""
    count = bench.size(100_000, 2)
    ready = Metric(f"From launch to a stored session's messages, among {count:,} sessions", "s", limit=1)
    turn = Metric("From launch to the end of a first turn, which imports the HTTP client", "s")
    async with stored_sessions(bench, count) as folder:
        for _ in bench.repeats(5):
            launched = time.monotonic()
            async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
                if len((await client.call("session.messages", "copy-1"))["messages"]) != 2:
                    raise BenchmarkError("A stored session is missing its messages.")
                ready.samples.append(time.monotonic() - launched)
                await client.turn(workload.new_id(), 10)
                turn.samples.append(time.monotonic() - launched)
    return [ready, turn]
