"""Runs the same work on the kernel, the frameworks and the relay, alternating between them."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric, percentile
from benchmarks.contenders.processes import CONTENDERS, Contender, started
from benchmarks.workload import BenchmarkError, Json

TRANSPORTS = {"socket": "WebSocket", "sse": "SSE, `session.send`", "ai-sdk": "SSE, the AI SDK's endpoint"}


@dataclass(frozen=True)
class Load:
    conversations: int
    turns: int
    deltas: int
    rate: int = 0
    in_step: bool = False
    messages: int = 0
    tools: int = 0
    steps: int = 0
    """How many tool calls, one after another, come before the deltas. If there are any, costs are for each."""
    by_turn: bool = False
    """Whether costs are for each turn. By default they are for each delta."""

    @property
    def unit(self) -> tuple[str, float]:
        """The unit of a cost, and the factor from the seconds of the whole load to that unit."""
        turns = self.conversations * self.turns
        if self.steps or self.by_turn:
            return "ms", 1e3 / turns / (self.steps or 1)
        return "µs", 1e6 / turns / self.deltas


def _latencies(load: Load, turns: list[Json], records: dict[str, Json], through_sdk: bool) -> list[float]:
    """Checks that the request and the reply arrived complete, and returns the added latencies in seconds."""
    if len(turns) != load.conversations * load.turns:
        raise BenchmarkError(f"Only {len(turns)} turns were reported.")
    latencies = []
    for turn in turns:
        workload.check_deltas(turn["deltas"], load.deltas)
        record = records[turn["prompt"]]
        if record["messages"] < load.messages + 2 or record["tools"] != load.tools:
            raise BenchmarkError(f"The model got {record['messages']} messages and {record['tools']} tools.")
        if through_sdk and not record["through_sdk"]:
            raise BenchmarkError("The request did not go through the vendor's SDK.")
        if record["results"] != load.steps:
            raise BenchmarkError(f"The model got {record['results']} of {load.steps} results.")
        if load.steps:
            latencies.append(turn["seconds"] / load.steps)
        elif load.by_turn:
            latencies.append(turn["seconds"] - (record["written"][-1] - record["arrived"]))
        else:
            latencies += (got - sent for got, sent in zip(turn["times"], record["written"], strict=True))
    return latencies


class _Samples:
    def __init__(self, bench: Bench, contender: Contender, load: Load) -> None:
        self._bench, self._contender, self._load = bench, contender, load
        self._settling: asyncio.Task[None] | None = None
        self.metrics: dict[str, Metric] = {}

    async def warm_up(self) -> None:
        load = replace(self._load, turns=min(self._load.turns, 3), deltas=min(self._load.deltas, 200), rate=0)
        await self._open(load)
        await self._run(load)
        if kernel := self._contender.kernel:
            self._settling = asyncio.create_task(kernel.settled())

    async def take(self) -> None:
        contender, load = self._contender, self._load
        measured = contender.server or contender.worker
        await self.finish()
        await self._open(load)
        client_before, before = contender.worker.cpu_seconds(), measured.cpu_seconds()
        with contender.kernel.profiling() if contender.kernel else contextlib.nullcontext():
            await self._run(load)
        after, client_after = measured.cpu_seconds(), contender.worker.cpu_seconds()

        turns, records = await contender.worker.ask("report"), await self._bench.mock_records()
        latencies = _latencies(load, turns, records, contender.name == "vendor")
        for percent in (50, 99):
            self._add(f"p{percent}", "ms", percentile(latencies, percent) * 1000)
        client = client_after - client_before
        if contender.kernel:
            self._settling = asyncio.create_task(self._add_with_deferred_work(contender.kernel, before, client))
        elif contender.server:
            self._add_cpu(cpu=after - before + client, server=after - before, client=client)
        else:
            self._add_cpu(cpu=client)

    async def finish(self) -> None:
        if self._settling:
            await self._settling

    async def _add_with_deferred_work(self, kernel: Kernel, before: float, client: float) -> None:
        await kernel.settled()
        server = kernel.process.cpu_seconds() - before
        self._add_cpu(cpu=server + client, server=server, client=client)

    async def _open(self, load: Load) -> None:
        history, tools = workload.history(load.messages), workload.tool_definitions(load.tools)
        await self._contender.worker.ask("open", load.conversations, history, tools)
        if load.messages:
            # A conversation that long would have had a turn before.
            await self._run(replace(load, turns=1))

    async def _run(self, load: Load) -> None:
        prompt = partial(workload.prompt, load.deltas, load.rate, in_step=load.in_step, steps=load.steps)
        prompts = [[prompt() for _ in range(load.turns)] for _ in range(load.conversations)]
        await self._contender.worker.ask("run", prompts)

    def _add_cpu(self, **seconds_by_column: float) -> None:
        unit, factor = self._load.unit
        for column, seconds in seconds_by_column.items():
            self._add(column, unit, seconds * factor)

    def _add(self, column: str, unit: str, value: float) -> None:
        self.metrics.setdefault(column, Metric(self._contender.name, unit, column=column)).samples.append(value)


async def _compare(bench: Bench, load: Load, repeats: int) -> list[Metric]:
    # A vendor's SDK only makes the request, so it changes nothing for a delta.
    applies = {"vendor": load.by_turn, "earlier": bool(bench.against)}
    names = [
        name for name in CONTENDERS if applies.get(name, True) and name in (*(bench.only or CONTENDERS), "earlier")
    ]
    return await _measure(bench, names, load, repeats)


async def _measure(bench: Bench, names: Iterable[str], load: Load, repeats: int) -> list[Metric]:
    async with contextlib.AsyncExitStack() as stack:
        everyone = []
        for name in names:
            contender = await stack.enter_async_context(started(bench, name))
            everyone.append(samples := _Samples(bench, contender, load))
            await samples.warm_up()
        for _ in bench.repeats(repeats):
            for samples in everyone:
                await samples.take()
        for samples in everyone:
            await samples.finish()
    return [metric for samples in everyone for metric in samples.metrics.values()]


def _burst_load(bench: Bench) -> Load:
    return Load(1, 4, bench.size(2000))


def _paced_load(bench: Bench) -> Load:
    return Load(bench.size(30, 2), 1, bench.size(200, 5), rate=50)


async def burst(bench: Bench) -> list[Metric]:
    """CPU a delta when four replies of 2,000 deltas each arrive at once"""
    return await _compare(bench, _burst_load(bench), repeats=5)


async def paced(bench: Bench) -> list[Metric]:
    """CPU a delta for 30 streams of 200 deltas, at 50 a second each"""
    return await _compare(bench, _paced_load(bench), repeats=5)


async def lockstep(bench: Bench) -> list[Metric]:
    """The same, with the streams in step"""
    return await _compare(bench, replace(_paced_load(bench), in_step=True), repeats=3)


async def sse(bench: Bench) -> list[Metric]:
    """CPU a delta over the WebSocket and over both kinds of SSE, in a burst and paced"""
    return [
        replace(metric, name=f"{title}: {TRANSPORTS[metric.name]}")
        for title, load in (("In a burst", _burst_load(bench)), ("Paced", _paced_load(bench)))
        for metric in await _measure(bench, TRANSPORTS, load, repeats=5)
    ]


async def turn(bench: Bench) -> list[Metric]:
    """CPU a turn on 200 messages and 20 tools"""
    # History grows by two messages a turn, so it begins short enough for the mean to be 200.
    load = Load(1, bench.size(50), 10, messages=2 * bench.size(74), tools=20, by_turn=True)
    return await _compare(bench, load, repeats=9)


async def tools(bench: Bench) -> list[Metric]:
    """CPU a tool step, in 10 runs at once that each make 20 calls, one after another"""
    return await _compare(bench, Load(bench.size(10, 2), 1, 10, tools=1, steps=bench.size(20, 2)), repeats=9)


async def streams(bench: Bench) -> list[Metric]:
    """Added latency for 200 streams at 50 deltas a second, with the kernel on one core"""
    load = Load(bench.size(200), 1, bench.size(250, 5), rate=50)
    cores = os.sched_getaffinity(0)
    own = {max(cores)}
    async with started(replace(bench, hurry=True), "socket") as contender:
        assert contender.kernel
        contender.kernel.process.pin(own)
        samples = _Samples(bench, contender, load)
        try:
            for other in (bench.mock, contender.worker):
                other.pin(cores - own or own)
            await samples.warm_up()
            for _ in bench.repeats(3):
                await samples.take()
            await samples.finish()
        finally:
            bench.mock.pin(cores)
    name = f"{load.conversations} streams at 50 deltas/s on one core"
    share = [micros * load.conversations * load.rate / 1e4 for micros in samples.metrics["server"].samples]
    return [
        Metric(f"{name}: added latency, p99", "ms", samples.metrics["p99"].samples, limit=50),
        Metric(f"{name}: added latency, p50", "ms", samples.metrics["p50"].samples),
        Metric(f"{name}: share of the core", "%", share),
    ]
