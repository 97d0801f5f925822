"""What it costs to keep every step on record, and to store an agent."""

import contextlib
import statistics
from pathlib import Path

from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric, scratch_folder
from benchmarks.client import Client, connected, repeat
from benchmarks.scenarios.capacity import bytes_in
from benchmarks.stored import stored_sessions
from benchmarks.workload import BenchmarkError

_TURNS_IN_SESSION = 5
_TOOLS = 20


async def records(bench: Bench) -> list[Metric]:
    """CPU and disk that a step's record adds"""
    sessions, rounds = bench.size(20), bench.repeats(15)
    added_cpu = Metric("CPU that a step's record adds to a short turn", "%", limit=10)
    with scratch_folder() as with_records, scratch_folder() as without:
        async with contextlib.AsyncExitStack() as stack:
            pairs = [
                await _start(bench, stack, with_records, keeps_records=True),
                await _start(bench, stack, without, keeps_records=False),
            ]
            for number in rounds:
                # In turns, so that both kernels see the same machine.
                order = pairs if number % 2 else pairs[::-1]
                cpu = {kernel.data_dir: await _cpu_seconds(kernel, client, sessions) for kernel, client in order}
                added_cpu.samples.append((cpu[with_records] / cpu[without] - 1) * 100)
        steps = (len(rounds) * sessions + 1) * _TURNS_IN_SESSION
        added_disk = (bytes_in(with_records) - bytes_in(without)) / steps
    return [added_cpu, Metric("Disk that a step's record adds", "bytes", [added_disk], limit=1000)]


async def _start(
    bench: Bench, stack: contextlib.AsyncExitStack, folder: Path, *, keeps_records: bool
) -> tuple[Kernel, Client]:
    env = {"BENCH_RECORDS": "on" if keeps_records else "off"}
    kernel = await stack.enter_async_context(bench.kernel(data_dir=folder, env=env))
    client = await stack.enter_async_context(connected(kernel.url))
    for tool in workload.tool_definitions(_TOOLS):
        await client.call(
            "tool.register", tool_name=tool["name"], description=tool["description"], schema=tool["parameters"]
        )
    await _cpu_seconds(kernel, client, 1)
    run_id = (await client.call("run.list"))["runs"][0]["run_id"]
    if bool((await client.call("run.steps", run_id=run_id))["steps"]) != keeps_records:
        raise BenchmarkError("The launcher did not switch the records as it was asked to.")
    return kernel, client


async def _cpu_seconds(kernel: Kernel, client: Client, sessions: int) -> float:
    async def converse(number: int) -> None:
        session_id = workload.new_id()
        for _ in range(_TURNS_IN_SESSION):
            await client.turn(session_id, 10)

    before = kernel.process.cpu_seconds()
    with kernel.profiling():
        await repeat(sessions, converse, at_once=1)
    return kernel.process.cpu_seconds() - before


async def agents(bench: Bench) -> list[Metric]:
    """`agent.put` with no sessions and with 100,000"""
    count, puts = bench.size(100_000, 2), bench.size(50)
    async with contextlib.AsyncExitStack() as stack:
        folder = await stack.enter_async_context(stored_sessions(bench, count, agent="support"))
        kernels = [await stack.enter_async_context(bench.kernel(data_dir=each)) for each in (None, folder)]
        clients = [await stack.enter_async_context(connected(each.url)) for each in kernels]
        samples: list[list[float]] = [[], []]
        for _ in bench.repeats(7):
            for kernel, client, own in zip(kernels, clients, samples, strict=True):
                before = kernel.process.cpu_seconds()
                for _ in range(puts):
                    await client.call("agent.put", name="support", system_prompt=workload.new_id())
                own.append((kernel.process.cpu_seconds() - before) * 1000 / puts)
    return [
        Metric("CPU for `agent.put` with no sessions", "ms", samples[0]),
        Metric(
            f"The same with {count:,} sessions of that agent",
            "ms",
            samples[1],
            limit=round(1.5 * statistics.median(samples[0]), 2),
        ),
    ]
