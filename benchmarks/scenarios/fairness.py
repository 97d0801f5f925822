"""Whether one tenant's heavy work delays another tenant."""

import asyncio
import contextlib
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from pathlib import Path

from agentkernel_server.store import tokens
from agentkernel_server.store.open import opened_store
from benchmarks import workload
from benchmarks.bench import Bench, Metric
from benchmarks.client import Client, connected
from benchmarks.stored import stored_history
from benchmarks.workload import BenchmarkError
from tests.harness.services import Postgres, Redis

_MAX_SLOWDOWN = 8
_MAX_WAIT_MS = 100
_LARGE_MESSAGE = "The parcel is late. " * 10_000
_FLOODED_SESSIONS = 16
_PAUSE_SECONDS = 0.005


async def fairness(bench: Bench) -> list[Metric]:
    """A quiet tenant beside another's large inserts, and its fork, redaction and delete of 50,000 messages"""
    async with _stored(bench) as (folder, session_id, messages):
        return await _measure(bench, folder, session_id, messages)


async def fairness_pg(bench: Bench) -> list[Metric]:
    """The same on one node with Postgres"""
    async with _stored(bench) as (folder, session_id, messages):
        with Postgres(fsync=True) as postgres, Redis() as redis:
            await _import(folder, postgres.url)
            return await _measure(bench, folder, session_id, messages, postgres.url, redis.url)


async def _import(folder: Path, database_url: str) -> None:
    command = ("-m", "agentkernel_cli", "import", str(folder), "--database-url", database_url)
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.DEVNULL)
    if await process.wait():
        raise BenchmarkError("The long history could not be imported into Postgres.")


@contextlib.asynccontextmanager
async def _stored(bench: Bench) -> AsyncIterator[tuple[Path, str, int]]:
    messages = 2 * bench.size(25_000)
    async with stored_history(bench, messages) as (folder, session_id):
        yield folder, session_id, messages


async def _measure(
    bench: Bench, folder: Path, session_id: str, messages: int, database_url: str = "", redis_url: str = ""
) -> list[Metric]:
    async with opened_store(folder, database_url, session_files=False) as database:
        secrets = [(await tokens.create(database, tenant, "admin", ""))[1] for tenant in ("default", "quiet")]
    flags = ("--database-url", database_url, "--redis-url", redis_url) if database_url else ()
    async with (
        bench.kernel(*flags, data_dir=folder) as kernel,
        connected(kernel.url, secrets[0]) as busy,
        connected(kernel.url, secrets[1]) as quiet,
    ):
        await quiet.turn("first", 10)  # The first turn imports the HTTP client.
        files = None if database_url else folder / "sessions"
        with kernel.profiling():
            long_history = await _beside_long_history(bench, busy, quiet, session_id, messages, files)
            return [*await _beside_inserts(bench, busy, quiet), *long_history]


async def _timed_until(done: Callable[[], bool], work: Callable[[], Awaitable[object]]) -> list[float]:
    """Repeats the work with short pauses, at least once, and returns each duration in ms."""
    times: list[float] = []
    while not (times and done()):
        started = time.monotonic()
        await work()
        times.append((time.monotonic() - started) * 1000)
        await asyncio.sleep(_PAUSE_SECONDS)
    return times


async def _beside_inserts(bench: Bench, busy: Client, quiet: Client) -> list[Metric]:
    alone = Metric("A quiet tenant's turn, alone", "ms")
    beside = Metric(f"Its turn while another inserts 200 KB messages on {_FLOODED_SESSIONS} sessions", "ms")
    slowest, speed = Metric("Its slowest turn meanwhile", "ms"), Metric("The other tenant's inserts", "MB/s")

    async def turns(seconds: float) -> list[float]:
        session_id, end = workload.new_id(), time.monotonic() + seconds
        return await _timed_until(lambda: time.monotonic() > end, lambda: quiet.turn(session_id, 10))

    async def insert_until(measured: asyncio.Future[list[float]], session_id: str) -> int:
        count = 0
        while not (count and measured.done()):
            await busy.call("session.message.insert", session_id, role="user", content=_LARGE_MESSAGE)
            count += 1
        return count

    for _ in bench.repeats(3):
        alone.samples.append(statistics.median(await turns(bench.scale)))
        session_ids, started = [workload.new_id() for _ in range(_FLOODED_SESSIONS)], time.monotonic()
        measured = asyncio.create_task(turns(2 * bench.scale))
        counts = await asyncio.gather(*(insert_until(measured, each) for each in session_ids))
        speed.samples.append(sum(counts) * len(_LARGE_MESSAGE) / 1e6 / (time.monotonic() - started))
        beside.samples.append(statistics.median(measured.result()))
        slowest.samples.append(max(measured.result()))
        for session_id, count in zip(session_ids, counts, strict=True):
            await _check_count(busy, session_id, count)
    beside.limit = _MAX_SLOWDOWN * alone.median
    return [alone, beside, slowest, speed]


async def _beside_long_history(
    bench: Bench, busy: Client, quiet: Client, source_id: str, messages: int, files: Path | None
) -> list[Metric]:
    metrics: dict[str, Metric] = {}
    alone = Metric("Its slowest write in 2 s alone", "ms")

    async def slowest_write_during(work: Coroutine[object, object, object]) -> float:
        task, session_id = asyncio.create_task(work), workload.new_id()
        waits = await _timed_until(
            task.done, lambda: quiet.call("session.message.insert", session_id, role="user", content="Hi")
        )
        await task
        return max(waits)

    async def measure(name: str, command: str, session_id: str, **payload: object) -> None:
        started, wait = time.monotonic(), Metric(f"Its slowest write while another {name}", "ms", limit=_MAX_WAIT_MS)
        slowest = await slowest_write_during(busy.call(command, session_id, **payload))
        metrics.setdefault(name, wait).samples.append(slowest)
        took = Metric(f"That `{command}` takes", "s")
        metrics.setdefault(command, took).samples.append(time.monotonic() - started)

    for _ in bench.repeats(3):
        fork = workload.new_id()
        await busy.call("session.close", source_id)
        alone.samples.append(await slowest_write_during(asyncio.sleep(2 * bench.scale)))
        await measure(
            f"forks {messages:,} messages", "session.fork", "", source_session_id=source_id, new_session_id=fork
        )
        _check_file(files, fork, messages)
        await _check_count(busy, fork, messages)
        await measure("redacts one of them", "session.message.redact", fork, message_id="msg_0")
        _check_file(files, fork, messages)
        await measure("deletes them", "session.delete", fork, permanent=True)
        if files and (files / fork).exists():
            raise BenchmarkError("The deleted session still has its folder.")
    return [alone, *metrics.values()]


async def _check_count(client: Client, session_id: str, count: int) -> None:
    if (total := (await client.call("session.messages", session_id, limit=1))["total"]) != count:
        raise BenchmarkError(f"A session has {total} messages, and {count} were stored.")


def _check_file(files: Path | None, session_id: str, count: int) -> None:
    if files and (lines := (files / session_id / "messages.jsonl").read_bytes().count(b"\n")) != count:
        raise BenchmarkError(f"A session's file has {lines} messages, and {count} were stored.")
