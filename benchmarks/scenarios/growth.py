"""Measures each cost at a usual size and a larger size. Each row's set-up returns the kernel and the work to time."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agentkernel_client import connect
from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric, scratch_folder
from benchmarks.client import Client, connected, repeat
from benchmarks.stored import stored_history, stored_sessions
from benchmarks.stored_usage import Year
from benchmarks.workload import BenchmarkError

# The highest allowed ratios of the larger cost to the usual cost, with room for noise.
_LINEAR = 12
_CONSTANT = 1.5
_VISIBLE_MESSAGES = 20


class Job(NamedTuple):
    kernel: Kernel
    work: Callable[[], Awaitable[object]]


async def _served(bench: Bench, stack: contextlib.AsyncExitStack, folder: Path | None = None) -> tuple[Kernel, Client]:
    kernel = await stack.enter_async_context(bench.kernel(data_dir=folder))
    return kernel, await stack.enter_async_context(connected(kernel.url))


@dataclass
class _Stage:
    bench: Bench
    stack: contextlib.AsyncExitStack
    kernel: Kernel
    client: Client

    async def history(self, size: int) -> list[Job]:
        return [self._turn(await self.client.new_session(messages=size))]

    async def tools(self, size: int) -> list[Job]:
        return [self._turn(await self.client.new_session(tools=size))]

    async def registering(self, size: int) -> list[Job]:
        return [Job(self.kernel, partial(self.client.new_session, tools=size))]

    async def exclusions(self, size: int) -> list[Job]:
        session_id = await self.client.new_session(messages=2 * size)
        pages = [
            await self.client.call("session.messages", session_id, page=page, limit=200)
            for page in range(2 * size // 200 + 1)
        ]
        every_other = [message["message_id"] for page in pages for message in page["messages"]][::2]

        async def work() -> None:
            await self.client.call("context.reset", session_id)
            for message_id in every_other:
                await self.client.call("context.exclude", session_id, start_message_id=message_id)

        return [Job(self.kernel, work), self._turn(session_id)]

    async def calls(self, size: int) -> list[Job]:
        sdk = await self.stack.enter_async_context(connect(self.kernel.url, token=""))
        await sdk.register(*workload.tool_functions(1))

        async def work() -> None:
            prompt = workload.prompt(10, steps=1, calls=size)
            await sdk.session().send(prompt)
            if (results := (await self.bench.mock_records())[prompt]["results"]) != size:
                raise BenchmarkError(f"The model got {results} of {size} results.")

        return [Job(self.kernel, work)]

    async def agents(self, size: int) -> list[Job]:
        kernel, client = await _served(self.bench, self.stack)
        await repeat(size, lambda number: client.call("agent.put", name=f"agent-{number}"))
        await client.call("session.update", session_id := workload.new_id(), agent="agent-0")
        return [
            Job(kernel, partial(client.turn, session_id, 10)),
            Job(kernel, lambda: client.call("agent.put", name="agent-1", description=workload.new_id())),
        ]

    async def usage(self, size: int) -> list[Job]:
        folder = self.stack.enter_context(scratch_folder())
        await Year(size, accounts=10).store_in_sqlite(folder)
        kernel, client = await _served(self.bench, self.stack, folder)
        await client.call("budget.set", account="capped", max_tokens=10**15)
        await client.call("session.update", session_id := workload.new_id(), account="capped")
        return [
            Job(kernel, partial(client.turn, session_id, 10)),
            Job(kernel, partial(client.call, "usage.summary", group_by="account")),
        ]

    async def schedules(self, size: int) -> list[Job]:
        kernel, client = await _served(self.bench, self.stack)

        async def put(name: object) -> None:
            await client.call("schedule.put", name=str(name), session_id="idle", message="Hello", cron="0 0 29 2 *")

        await repeat(size, put)
        return [Job(kernel, partial(client.turn, workload.new_id(), 10)), Job(kernel, lambda: put(workload.new_id()))]

    async def hidden(self, size: int) -> list[Job]:
        folder, session_id = await self.stack.enter_async_context(stored_history(self.bench, size + _VISIBLE_MESSAGES))
        kernel, client = await _served(self.bench, self.stack, folder)
        await client.call("context.trim.set", session_id, mode="keep_recent_messages", keep_messages=_VISIBLE_MESSAGES)
        await client.turn(session_id, 10)
        stored = (await client.call("session.get", session_id))["message_count"]
        shown = list((await self.bench.mock_records()).values())[-1]["messages"]
        if stored < size + _VISIBLE_MESSAGES or not _VISIBLE_MESSAGES <= shown <= _VISIBLE_MESSAGES + 2:
            raise BenchmarkError(f"The session has {stored} messages, and the model got {shown}.")

        async def turn_from_disk() -> None:
            await client.call("session.close", session_id)
            await client.turn(session_id, 10)

        return [Job(kernel, partial(client.turn, session_id, 10)), Job(kernel, turn_from_disk)]

    async def sessions(self, size: int) -> list[Job]:
        folder = await self.stack.enter_async_context(stored_sessions(self.bench, size))
        kernel, client = await _served(self.bench, self.stack, folder)
        return [
            Job(kernel, lambda: client.turn(workload.new_id(), 10)),
            Job(kernel, partial(client.call, "session.list")),
        ]

    async def subscribers(self, size: int) -> list[Job]:
        session_id, deltas = workload.new_id(), 100
        readers = [await self.stack.enter_async_context(connected(self.kernel.url)) for _ in range(size)]
        for reader in readers:
            await reader.call("events.subscribe", session_id, observe=True)

        async def work() -> None:
            received: list[list[str]] = [[] for _ in readers]
            ends: asyncio.Queue[None] = asyncio.Queue()
            for reader, own in zip(readers, received, strict=True):
                reader.on_delta[session_id] = own.append
                reader.on_event = lambda event: (
                    ends.put_nowait(None) if event["event_type"] == "run.completed" else None
                )
            await self.client.turn(session_id, deltas)
            for _ in readers:
                await ends.get()
            for own in received:
                workload.check_deltas(own, deltas)

        return [Job(self.kernel, work)]

    async def reply(self, size: int) -> list[Job]:
        return [Job(self.kernel, lambda: self.client.turn(workload.new_id(), size))]

    async def replay(self, size: int) -> list[Job]:
        await self.client.turn(session_id := workload.new_id(), size)
        return [Job(self.kernel, partial(self.client.replay, session_id, size))]

    def _turn(self, session_id: str) -> Job:
        return Job(self.kernel, partial(self.client.turn, session_id, 10))


class _Row(NamedTuple):
    set_up: Callable[[_Stage, int], Awaitable[list[Job]]]
    sizes: tuple[int, int]
    times: int
    """How often the work is done for one sample."""
    bounds: dict[str, float]
    """The title and the highest allowed ratio of each job."""


_ROWS = (
    _Row(_Stage.history, (200, 2000), 4, {"a turn on {} messages": _LINEAR}),
    _Row(_Stage.tools, (20, 200), 4, {"a turn with {} tools": _LINEAR}),
    _Row(_Stage.registering, (20, 200), 1, {"registering {} tools in a session": _LINEAR}),
    _Row(
        _Stage.exclusions,
        (40, 400),
        1,
        {"excluding {} messages one by one": _LINEAR, "a turn with {} exclusions": _LINEAR},
    ),
    _Row(_Stage.calls, (20, 200), 1, {"a run with {} parallel calls": _LINEAR}),
    _Row(_Stage.agents, (100, 1000), 10, {"a turn beside {} agents": _CONSTANT, "`agent.put` beside {}": _CONSTANT}),
    _Row(
        _Stage.usage,
        (10_000, 100_000),
        10,
        {"a capped turn after {} usage records": _CONSTANT, "`usage.summary` of {}": _LINEAR},
    ),
    _Row(
        _Stage.schedules,
        (500, 5000),
        10,
        {"a turn beside {} schedules": _CONSTANT, "`schedule.put` beside {}": _CONSTANT},
    ),
    _Row(
        _Stage.hidden,
        (0, 20_000),
        10,
        {"a turn with {} hidden messages": _CONSTANT, "closing and a turn from disk, with {} hidden": _CONSTANT},
    ),
    _Row(
        _Stage.sessions,
        (1000, 10_000),
        10,
        {"a first turn beside {} sessions": _CONSTANT, "a page of `session.list` among {}": _LINEAR},
    ),
    _Row(_Stage.subscribers, (10, 100), 2, {"a reply of 100 deltas to {} subscribers": _LINEAR}),
    _Row(_Stage.reply, (2000, 20_000), 1, {"a reply of {} deltas": _LINEAR}),
    _Row(_Stage.replay, (2000, 20_000), 1, {"a replay of {} deltas": _LINEAR}),
)
ROWS = {row.set_up.__name__: row for row in _ROWS}


async def _cpu_ms(job: Job, times: int) -> float:
    before = job.kernel.process.cpu_seconds()
    with job.kernel.profiling():
        for _ in range(times):
            await job.work()
    return (job.kernel.process.cpu_seconds() - before) * 1000 / times


async def _measure(bench: Bench, row: _Row) -> list[Metric]:
    metrics: list[Metric] = []
    async with contextlib.AsyncExitStack() as stack:
        stage = _Stage(bench, stack, *await _served(bench, stack))
        sizes = [size and bench.size(size, 2) for size in row.sizes]
        usual_jobs, larger_jobs = [await row.set_up(stage, size) for size in sizes]
        for (title, bound), *jobs in zip(row.bounds.items(), usual_jobs, larger_jobs, strict=True):
            name = title.format("{:,} or {:,}".format(*sizes))
            usual, larger = Metric(name, "ms", column="usual"), Metric(name, "ms", column="larger")
            for job in jobs:
                await job.work()
            for _ in bench.repeats(5):
                for metric, job in zip((usual, larger), jobs, strict=True):
                    metric.samples.append(await _cpu_ms(job, row.times))
            larger.limit = usual.median * bound
            metrics += (usual, larger)
    return metrics


async def growth(bench: Bench) -> list[Metric]:
    """CPU at ten times the history, tools, calls, sessions, agents, records, schedules, subscribers and reply"""
    rows = [row for name, row in ROWS.items() if name in (bench.only or ROWS)]
    return [metric for row in rows for metric in await _measure(bench, row)]
