"""How quickly a year of usage records is summed, and whether that delays runs."""

import asyncio
import time
from datetime import datetime
from typing import get_args

from agentkernel_protocol.payloads.usage import GroupBy
from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric, scratch_folder
from benchmarks.client import Client, connected
from benchmarks.stored_usage import Year
from benchmarks.workload import BenchmarkError, Json
from tests.harness.services import Postgres, Redis

_MAX_ANSWER_MS, _MAX_TURN_MS = 1000, 250
_ACCOUNT = "account-1"
_FILTERS: dict[str, Json] = {
    "all time": {},
    "a month": {"since": "2025-06-01T00:00:00Z", "until": "2025-07-01T00:00:00Z"},
    # Nearly the most days, hours and single records that the two ends of a range can need.
    "a year less parts of two hours": {"since": "2025-01-01T00:00:01Z", "until": "2025-12-31T23:59:59Z"},
    "one account": {"account": _ACCOUNT},
}


async def usage(bench: Bench) -> list[Metric]:
    """Summaries of 10 million usage records in SQLite, beside running turns"""
    year = Year(bench.size(10_000_000, 100), bench.size(10_000, 2))
    with scratch_folder() as folder:
        await year.store_in_sqlite(folder)
        size = (folder / "kernel.db").stat().st_size / year.records
        async with bench.kernel(data_dir=folder) as kernel:
            metrics = await _measure(bench, kernel, year)
    return [*metrics, Metric("Disk for a record, with its totals", "bytes", [size])]


async def usage_pg(bench: Bench) -> list[Metric]:
    """The same with 1 million records in Postgres"""
    year = Year(bench.size(1_000_000, 100), bench.size(10_000, 2))
    with Postgres(fsync=True) as postgres, Redis() as redis:
        await year.store_in_postgres(postgres.folder, postgres.url)
        async with bench.kernel("--database-url", postgres.url, "--redis-url", redis.url) as kernel:
            return await _measure(bench, kernel, year)


async def _measure(bench: Bench, kernel: Kernel, year: Year) -> list[Metric]:
    async with connected(kernel.url) as reader, connected(kernel.url) as runner:
        await turn_ms(runner)  # The first turn imports the HTTP client.
        alone = [await turn_ms(runner) for _ in range(bench.size(200))]
        reading = asyncio.create_task(_read(bench, reader, year))
        beside = []
        while not reading.done():
            beside.append(await turn_ms(runner))
        return [
            *await reading,
            Metric("The slowest turn with no query running", "ms", [max(alone)]),
            Metric("The slowest turn beside these queries", "ms", [max(beside)], limit=_MAX_TURN_MS),
        ]


async def turn_ms(client: Client) -> float:
    started = time.monotonic()
    await client.turn(workload.new_id(), 10)
    elapsed = time.monotonic() - started
    await asyncio.sleep(0.02)  # Without a pause, the turns would take both cores from the queries.
    return elapsed * 1000


async def _read(bench: Bench, client: Client, year: Year) -> list[Metric]:
    metrics = []
    for group_by in get_args(GroupBy):
        for name, query in _FILTERS.items():
            samples = [await _slowest_page_ms(client, year, {"group_by": group_by, **query}) for _ in bench.repeats(3)]
            metrics.append(Metric(f"`usage.summary` by {group_by}, {name}", "ms", samples, limit=_MAX_ANSWER_MS))
    listing = Metric("A page of `usage.list` for one account", "ms", limit=_MAX_ANSWER_MS)
    for _ in bench.repeats(3):
        elapsed, page = await _timed(client, "usage.list", {"account": _ACCOUNT})
        if {record["account"] for record in page["records"]} != {_ACCOUNT}:
            raise BenchmarkError(f"usage.list did not return the records of {_ACCOUNT}.")
        listing.samples.append(elapsed)
    return [*metrics, listing]


async def _slowest_page_ms(client: Client, year: Year, query: Json) -> float:
    """Reads a whole summary, and checks how many requests it counts."""
    slowest, requests, cursor = 0.0, 0, None
    while True:
        elapsed, page = await _timed(client, "usage.summary", {**query, "cursor": cursor})
        slowest, requests = max(slowest, elapsed), requests + sum(group["requests"] for group in page["groups"])
        if (cursor := page["next_cursor"]) is None:
            break
    if "since" in query:
        since, until = (int(datetime.fromisoformat(query[end]).timestamp()) * 1000 for end in ("since", "until"))
        is_right = requests == year.count(since, until)
    else:  # The turns add records, with no account.
        is_right = 0 < requests < year.records if "account" in query else requests > year.records
    if not is_right:
        raise BenchmarkError(f"The summary {query} counts {requests} requests, which is wrong.")
    return slowest


async def _timed(client: Client, command: str, payload: Json) -> tuple[float, Json]:
    started = time.monotonic()
    answer = await client.call(command, **payload)
    return (time.monotonic() - started) * 1000, answer
