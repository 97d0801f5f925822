"""How long commits wait while deleted sessions are erased from a large database, and whether kills damage it."""

import asyncio
import contextlib
import itertools
import random
import re
import sqlite3
import time
from collections.abc import Awaitable
from pathlib import Path

from websockets.exceptions import ConnectionClosed

from benchmarks.bench import Bench, Metric, scratch_folder
from benchmarks.client import Client, connected, repeat
from benchmarks.workload import BenchmarkError

_SESSIONS = 1000
_rng = random.Random(1)
_numbers = itertools.count()


def _query(folder: Path, sql: str) -> list[tuple[object, ...]]:
    with contextlib.closing(sqlite3.connect(folder / "kernel.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


async def _churn(client: Client, names: list[str]) -> None:
    """Makes a session's rows grow and shrink, so that they move between pages."""
    name = _rng.choice(names)
    await client.call("session.update", name, title=name * _rng.randint(1, 40))
    await client.call("session.message.insert", name, role="user", content=name * _rng.randint(1, 40))


def _grow(folder: Path, mib: int) -> None:
    """Small rows in random order are the worst case, since most pages then have something to zero."""
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {mib * 1500})"
    with contextlib.closing(sqlite3.connect(folder / "kernel.db")) as database, database:
        database.execute("PRAGMA cache_size = -1000000")
        database.execute(
            f"INSERT INTO calls (rowid, call_id, session_key, body) {numbers} "
            "SELECT abs(random() / 4), hex(randomblob(12)), n, randomblob(abs(random() % 1000)) FROM numbers"
        )


async def _commit_until_swept(
    client: Client, folder: Path, names: list[str], title: str, deletes: Awaitable[object]
) -> list[Metric]:
    deleting = asyncio.ensure_future(deletes)
    started, longest, count = time.monotonic(), 0.0, 0
    while not deleting.done() or _query(folder, "SELECT 1 FROM chores WHERE name = 'scrub_deleted_sessions'"):
        before = time.monotonic()
        await client.call("session.message.insert", _rng.choice(names), role="user", content="Hello.")
        longest, count = max(longest, time.monotonic() - before), count + 1
    await deleting
    return [
        Metric(f"{title}: time until erased", "s", [time.monotonic() - started]),
        Metric(f"{title}: other commits meanwhile", "", [count]),
        Metric(f"{title}: longest commit", "ms", [longest * 1000]),
    ]


async def _load(client: Client, names: list[str], deleted: list[str], acknowledged: list[str]) -> None:
    with contextlib.suppress(BenchmarkError, ConnectionClosed):
        while True:
            await _churn(client, names)
            await client.call("session.message.insert", name := f"gone{next(_numbers):06}x", role="user", content=name)
            await client.call("session.delete", name, permanent=True)
            deleted.append(name)
            await client.call("session.message.insert", name := f"kept{next(_numbers):06}x", role="user", content=name)
            acknowledged.append(name)


def _count_unerased(folder: Path, deleted: list[str]) -> int:
    found = {each for path in folder.glob("kernel.db*") for each in re.findall(rb"gone\d{6}x", path.read_bytes())}
    return len({each.decode() for each in found}.intersection(deleted))


async def erasure(bench: Bench) -> list[Metric]:
    """Commit latency while deleted sessions are erased from a database of 600 MiB, then 20 kills under load"""
    deleted = [f"gone{next(_numbers):06}x" for _ in range(_SESSIONS)]
    kept = [f"kept{next(_numbers):06}x" for _ in range(_SESSIONS // 5)]
    with scratch_folder() as folder:
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            await repeat(_SESSIONS * 10, lambda _: _churn(client, deleted + kept))
            for _ in range(100):
                await client.call("session.message.insert", "large", role="user", content="x" * (1 << 20))
        _grow(folder, bench.size(600))
        return [
            Metric("Database", "MiB", [(folder / "kernel.db").stat().st_size >> 20]),
            *await _measure_deletes(bench, folder, kept, deleted),
            *await _measure_kills(bench, folder, kept, deleted),
        ]


async def _measure_deletes(bench: Bench, folder: Path, kept: list[str], deleted: list[str]) -> list[Metric]:
    async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client, connected(kernel.url) as other:
        deletes = repeat(_SESSIONS, lambda at: other.call("session.delete", deleted[at], permanent=True), 1)
        metrics = await _commit_until_swept(client, folder, kept, f"{_SESSIONS:,} deletes", deletes)
        metrics.append(Metric("Deleted sessions with text left", "", [_count_unerased(folder, deleted)], limit=0))
        large = other.call("session.delete", "large", permanent=True)
        return metrics + await _commit_until_swept(client, folder, kept, "A delete of 100 MiB of text", large)


async def _measure_kills(bench: Bench, folder: Path, kept: list[str], deleted: list[str]) -> list[Metric]:
    acknowledged: list[str] = []
    for _ in (kills := bench.repeats(20)):
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            load = asyncio.gather(*(_load(client, kept, deleted, acknowledged) for _ in range(8)))
            await asyncio.sleep(_rng.uniform(0.1, 2))
            kernel.process.child.kill()
            await load
            await kernel.process.child.wait()
    async with bench.kernel(data_dir=folder):
        stopping = time.monotonic()
    stop = Metric("A stop with the whole sweep to do", "s", [time.monotonic() - stopping])
    if (integrity := _query(folder, "PRAGMA integrity_check")) != [("ok",)]:
        raise BenchmarkError(f"The database is damaged after {len(kills)} kills: {integrity}")
    lost = set(acknowledged) - {name for (name,) in _query(folder, "SELECT session_id FROM sessions")}
    unerased, after = _count_unerased(folder, deleted), f"After {len(kills)} kills"
    return [
        stop,
        Metric(f"{after}: sessions lost, of {len(acknowledged):,}", "", [len(lost)], limit=0),
        Metric(f"{after}: deleted sessions with text left, of {len(deleted):,}", "", [unerased], limit=0),
    ]
