"""Measures the longest time for which the kernel's event loop is blocked."""

import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks.bench import Bench, Kernel, Metric
from benchmarks.client import connected
from benchmarks.processes import running
from benchmarks.workload import BenchmarkError

MAX_STALL_MS = 50
_FIRST_CALLS = {
    "": "the first model call",
    "openai": "the first call through OpenAI's SDK",
    "anthropic": "the first call through Anthropic's SDK",
}


@contextlib.asynccontextmanager
async def watching(kernel: Kernel) -> AsyncIterator[Callable[[], Awaitable[float]]]:
    """Yields a function that returns the longest stall since its last call, in ms."""
    async with running((sys.executable, "-m", "benchmarks.pinger", kernel.url)) as pinger:

        async def longest_stall() -> float:
            return float((await pinger.ask())[0]["seconds"] * 1000)

        yield longest_stall


async def stalls(bench: Bench) -> list[Metric]:
    """The longest loop stall in first calls, a long burst, a replay and a load"""
    metrics: dict[str, Metric] = {}

    def add(during: str, stall: float) -> None:
        metric = Metric(f"Longest loop stall in {during}", "ms", limit=MAX_STALL_MS)
        metrics.setdefault(during, metric).samples.append(stall)

    for _ in bench.repeats(3):
        for vendor, during in _FIRST_CALLS.items():
            async with bench.kernel(vendor=vendor) as kernel, connected(kernel.url) as client:
                await bench.mock_records()
                async with watching(kernel) as longest_stall:
                    await client.turn("first", 10)
                    add(during, await longest_stall())
            if [record["through_sdk"] for record in (await bench.mock_records()).values()] != [bool(vendor)]:
                raise BenchmarkError(f"The request of {during} took the other path.")

    deltas, messages = bench.size(20_000), 2 * bench.size(1000)
    async with bench.kernel() as kernel, connected(kernel.url) as client:
        long_history = await client.new_session(messages)
        await client.turn(long_history, 10)
        async with watching(kernel) as longest_stall:
            for number in bench.repeats(3):
                await client.turn(f"burst-{number}", deltas)
                add(f"a reply of {deltas:,} deltas at once", await longest_stall())
                await client.replay(f"burst-{number}", deltas)
                add("its replay", await longest_stall())
                await client.call("session.close", long_history)
                await client.turn(long_history, 10)
                add(f"a turn that loads {messages:,} messages from disk", await longest_stall())
    return list(metrics.values())
