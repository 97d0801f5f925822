"""What a cluster costs: in its nodes, in Postgres and in Redis."""

import asyncio
import contextlib
import statistics
from collections.abc import Awaitable, Callable

from benchmarks.bench import Bench, Metric
from benchmarks.client import Client, connected
from benchmarks.processes import cpu_seconds_of
from tests.harness.services import Postgres, Redis

_COMPONENTS = {"nodes": "the nodes", "postgres": "Postgres", "redis": "Redis"}


async def cluster(bench: Bench) -> list[Metric]:
    """CPU a delta and a turn on two nodes, with the sender on the session's node and on the other"""
    async with contextlib.AsyncExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Redis())
        flags = ("--database-url", postgres.url, "--redis-url", redis.url)
        nodes = [await stack.enter_async_context(bench.kernel(*flags)) for _ in range(2)]
        local, forwarded = [await stack.enter_async_context(connected(node.url)) for node in nodes]
        pids = {
            "nodes": [node.process.pid for node in nodes],
            "postgres": [postgres.process.pid],
            "redis": [redis.process.pid],
        }
        meter = _Meter(pids)
        for path, sender in (("local", local), ("forwarded", forwarded)):
            for _ in bench.repeats(3):
                await _take_samples(bench, meter, path, local, sender)
    metrics = sorted(meter.metrics.values(), key=lambda metric: metric.name.partition(",")[0])
    turn, delta = (meter.metrics[f"{work}, local: CPU of Postgres"].median for work in ("A turn", "A paced delta"))
    local_costs, forwarded_costs = (meter.total(f"A paced delta, {path}") for path in ("local", "forwarded"))
    ratios = [cost / statistics.median(local_costs) for cost in forwarded_costs]
    return [
        *metrics,
        Metric("A paced delta: CPU of the nodes and Redis, forwarded over local", "times", ratios, limit=3),
        Metric("Estimate: turns a second on one core of Postgres", "", [1e3 / turn]),
        Metric("Estimate: streams at 50 deltas/s on one core of Postgres", "", [1e6 / delta / 50]),
    ]


class _Meter:
    def __init__(self, pids: dict[str, list[int]]) -> None:
        self._pids = pids
        self.metrics: dict[str, Metric] = {}

    async def measure(self, name: str, unit: str, count: int, work: Callable[[], Awaitable[object]]) -> None:
        before = self._read()
        await work()
        for place, seconds in self._read().items():
            label = f"{name}: CPU of {_COMPONENTS[place]}"
            each = (seconds - before[place]) / count * (1e3 if unit == "ms" else 1e6)
            self.metrics.setdefault(label, Metric(label, unit)).samples.append(each)

    def total(self, name: str) -> list[float]:
        """Returns the samples for the nodes plus Redis. Postgres does the same work on both paths."""
        nodes, redis = (self.metrics[f"{name}: CPU of {_COMPONENTS[place]}"].samples for place in ("nodes", "redis"))
        return [sum(pair) for pair in zip(nodes, redis, strict=True)]

    def _read(self) -> dict[str, float]:
        return {place: sum(map(cpu_seconds_of, pids)) for place, pids in self._pids.items()}


async def _take_samples(bench: Bench, meter: _Meter, path: str, owner: Client, sender: Client) -> None:
    """A session stays on the node of the connection that registered its tools."""
    turns, streams, deltas = bench.size(50), bench.size(30, 2), bench.size(200, 5)
    long = await owner.new_session(messages=2 * bench.size(74), tools=20)
    short = [await owner.new_session(tools=1) for _ in range(streams)]
    for session_id in (long, *short):
        await sender.turn(session_id, 10)

    async def take_turns() -> None:
        for _ in range(turns):
            await sender.turn(long, 10)

    def stream_together() -> Awaitable[object]:
        return asyncio.gather(*(sender.turn(each, deltas, rate=50) for each in short))

    await meter.measure(f"A delta in a burst, {path}", "µs", 40 * deltas, lambda: sender.turn(short[0], 40 * deltas))
    await meter.measure(f"A paced delta, {path}", "µs", streams * deltas, stream_together)
    await meter.measure(f"A turn, {path}", "ms", turns, take_turns)
