"""What idle schedules cost, and whether one tenant's due schedules delay other tenants."""

import asyncio
import time
from datetime import datetime
from pathlib import Path

from agentkernel_protocol.payloads.schedules import SchedulePut
from agentkernel_server.store import tokens
from agentkernel_server.store.background import schedules as stored
from agentkernel_server.store.open import opened_store
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp
from benchmarks import workload
from benchmarks.bench import Bench, Metric, scratch_folder
from benchmarks.client import Client, connected, repeat
from benchmarks.scenarios.usage import turn_ms
from benchmarks.workload import BenchmarkError

_TENANTS = ("busy", "quiet", "bystander")
_QUIET_SCHEDULES = 5
_YEAR_MS = 365 * 86_400_000


async def schedules(bench: Bench) -> list[Metric]:
    """100,000 idle schedules, and 1,000 that are due together beside other tenants"""
    count = bench.size(100_000)
    with scratch_folder() as empty, scratch_folder() as full:
        without = await _idle(bench, empty, (await _store(empty, 0))["busy"], "no schedules")
        secrets = await _store(full, count)
        beside = await _idle(bench, full, secrets["busy"], f"{count:,} idle schedules")
        idle = [metric for pair in zip(without, beside, strict=True) for metric in pair]
        return [*idle, *await _due_together(bench, full, secrets)]


async def _store(folder: Path, count: int) -> dict[str, str]:
    """Gives the busy tenant schedules that are due in a year or more. Returns a token for each tenant."""
    now = now_ms()
    async with opened_store(folder, None, session_files=False) as database:

        async def put(number: int) -> None:
            due_ms = now + _YEAR_MS + number * 1000
            given = SchedulePut(name=f"idle-{number}", session_id=f"s-{number}", message="Hi", at=timestamp(due_ms))
            await stored.put(database, "busy", given.name, given.model_dump(exclude={"name"}), now, due_ms)

        await repeat(count, put, at_once=1000)
        return {tenant: (await tokens.create(database, tenant, "admin", ""))[1] for tenant in _TENANTS}


async def _idle(bench: Bench, folder: Path, token: str, label: str) -> list[Metric]:
    start, cpu = Metric(f"From launch to a first response, with {label}", "s"), Metric(f"Idle CPU with {label}", "ms/s")
    seconds = bench.size(10)
    for _ in bench.repeats(3):
        launched = time.monotonic()
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url, token) as client:
            await client.call("schedule.list", limit=1)
            start.samples.append(time.monotonic() - launched)
            await asyncio.sleep(seconds / 5)  # Work that follows a start is not idle time.
            before = kernel.process.cpu_seconds()
            await asyncio.sleep(seconds)
            cpu.samples.append((kernel.process.cpu_seconds() - before) * 1000 / seconds)
    return [start, cpu]


async def _due_together(bench: Bench, folder: Path, secrets: dict[str, str]) -> list[Metric]:
    count = bench.size(1000)
    metrics = [
        Metric(f"{count:,} due together in one tenant: the last one's wait", "ms"),
        Metric(f"{_QUIET_SCHEDULES} due at that time in another tenant: the last one's wait", "ms"),
        Metric("A third tenant's slowest turn before that time", "ms"),
        Metric("A third tenant's slowest turn until all those runs have ended", "ms"),
    ]
    async with (
        bench.kernel(data_dir=folder) as kernel,
        connected(kernel.url, secrets["busy"]) as busy,
        connected(kernel.url, secrets["quiet"]) as quiet,
        connected(kernel.url, secrets["bystander"]) as bystander,
    ):
        await turn_ms(bystander)  # The first turn imports the HTTP client.
        for _ in bench.repeats(3):
            due_ms = now_ms() + 3000 + 5 * count
            cursors = await _put(busy, count, due_ms), await _put(quiet, _QUIET_SCHEDULES, due_ms)
            alone = []
            while now_ms() < due_ms - 500:
                alone.append(await turn_ms(bystander))
            if not alone:
                raise BenchmarkError("The schedules were stored too slowly to be due together; use a quieter machine.")
            ended = asyncio.gather(*map(_runs_ended, (busy, quiet), cursors, (count, _QUIET_SCHEDULES)))
            beside = [await turn_ms(bystander)]
            while not ended.done():
                beside.append(await turn_ms(bystander))
            await ended
            waits = await _last_fired_ms(busy, count) - due_ms, await _last_fired_ms(quiet, _QUIET_SCHEDULES) - due_ms
            for metric, sample in zip(metrics, (*waits, max(alone), max(beside)), strict=True):
                metric.samples.append(sample)
    return metrics


async def _put(client: Client, count: int, due_ms: int) -> str:
    """Returns the feed's cursor from before the schedules' runs."""
    await client.call("agent.put", name="reporter")
    fields = {"agent": "reporter", "at": timestamp(due_ms)}
    await repeat(count, lambda n: client.call("schedule.put", name=f"due-{n}", message=workload.prompt(10), **fields))
    return str((await client.call("feed.pull", cursor="now"))["next_cursor"])


async def _runs_ended(client: Client, cursor: str, count: int) -> None:
    endings: list[str] = []
    while len(endings) < count:
        page = await client.call("feed.pull", cursor=cursor, wait_ms=60_000)
        if not page["items"]:
            break
        endings += (item["type"] for item in page["items"])
        cursor = page["next_cursor"]
    if endings != ["run.completed"] * count:
        raise BenchmarkError(f"{count} schedules led to {endings.count('run.completed')} completed runs.")


async def _last_fired_ms(client: Client, count: int) -> float:
    """The due schedules' names sort before the idle ones."""
    times: list[str] = []
    cursor = None
    while len(times) < count:
        page = await client.call("schedule.list", cursor=cursor, limit=count - len(times))
        times += (schedule["last_fired_at"] for schedule in page["schedules"])
        cursor = page["next_cursor"]
    return round(datetime.fromisoformat(max(times)).timestamp() * 1000)
