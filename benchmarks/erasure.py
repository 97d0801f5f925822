"""How long commits wait while deleted sessions are erased from a large database, and whether kills damage it.

python -m benchmarks.erasure --mib 600 --kills 20
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import re
import sqlite3
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from websockets.exceptions import ConnectionClosed

from benchmarks.bench import mock_model, scratch_folder
from benchmarks.client import Client, connected, repeat
from benchmarks.workload import MODEL, BenchmarkError

_SESSIONS = 1000
_chance = random.Random(1)
_numbers = itertools.count()


@contextlib.asynccontextmanager
async def _kernel(folder: Path, model_url: str) -> AsyncIterator[tuple[asyncio.subprocess.Process, str]]:
    flags = ("--addr", "127.0.0.1:0", "--data-dir", folder, "--log-level", "warning")
    provider = ("--protocol", "openai", "--base-url", model_url, "--model", MODEL)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "agentkernel_cli", "serve", *flags, *provider, stdout=asyncio.subprocess.PIPE
    )
    try:
        if not (process.stdout and (url := re.search(r"ws://\S+/ws", (await process.stdout.readline()).decode()))):
            raise BenchmarkError("The kernel did not start.")
        yield process, url[0]
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


def _query(folder: Path, sql: str) -> list[tuple[object, ...]]:
    with contextlib.closing(sqlite3.connect(folder / "kernel.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


async def _churn(client: Client, names: list[str]) -> None:
    """Rows grow and shrink, and so move between pages."""
    name = _chance.choice(names)
    await client.call("session.update", name, title=name * _chance.randint(1, 40))
    await client.call("session.message.insert", name, role="user", content=name * _chance.randint(1, 40))


def _grow(folder: Path, mib: int) -> None:
    """Small rows in random order are the worst case, since most pages then have something to zero."""
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {mib * 1500})"
    with contextlib.closing(sqlite3.connect(folder / "kernel.db")) as database, database:
        database.execute("PRAGMA cache_size = -1000000")
        database.execute(
            f"INSERT INTO calls (rowid, call_id, session_key, body) {numbers} "
            "SELECT abs(random() / 4), hex(randomblob(12)), n, randomblob(abs(random() % 1000)) FROM numbers"
        )


async def _commit_until_swept(client: Client, folder: Path, names: list[str], work: asyncio.Future[Any]) -> str:
    started, longest, count = time.monotonic(), 0.0, 0
    while not work.done() or _query(folder, "SELECT 1 FROM chores WHERE name = 'scrub_deleted_sessions'"):
        before = time.monotonic()
        await client.call("session.message.insert", _chance.choice(names), role="user", content="Hello.")
        longest, count = max(longest, time.monotonic() - before), count + 1
    await work
    return f"{time.monotonic() - started:.1f} s, {count} commits, the longest {longest * 1000:.0f} ms"


async def _load(client: Client, names: list[str], deleted: list[str], acknowledged: list[str]) -> None:
    with contextlib.suppress(BenchmarkError, ConnectionClosed):
        while True:
            await _churn(client, names)
            await client.call("session.message.insert", name := f"gone{next(_numbers):06}x", role="user", content=name)
            await client.call("session.delete", name, permanent=True)
            deleted.append(name)
            await client.call("session.message.insert", name := f"kept{next(_numbers):06}x", role="user", content=name)
            acknowledged.append(name)


def _traces(folder: Path, deleted: list[str]) -> int:
    found = {each for path in folder.glob("kernel.db*") for each in re.findall(rb"gone\d{6}x", path.read_bytes())}
    return len({each.decode() for each in found}.intersection(deleted))


async def _run(folder: Path, model_url: str, mib: int, kills: int) -> None:
    deleted = [f"gone{next(_numbers):06}x" for _ in range(_SESSIONS)]
    kept = [f"kept{next(_numbers):06}x" for _ in range(_SESSIONS // 5)]
    async with _kernel(folder, model_url) as (_, url), connected(url) as client:
        await repeat(_SESSIONS * 10, lambda _: _churn(client, deleted + kept))
        for _ in range(100):
            await client.call("session.message.insert", "large", role="user", content="x" * (1 << 20))
    _grow(folder, mib)
    print(f"Database: {(folder / 'kernel.db').stat().st_size >> 20} MiB")

    async with _kernel(folder, model_url) as (_, url), connected(url) as client, connected(url) as other:
        deletes = repeat(_SESSIONS, lambda at: other.call("session.delete", deleted[at], permanent=True), 1)
        print(f"{_SESSIONS} deletes:", await _commit_until_swept(client, folder, kept, asyncio.ensure_future(deletes)))
        print("Deleted sessions with text left:", _traces(folder, deleted))
        large = asyncio.ensure_future(other.call("session.delete", "large", permanent=True))
        print("A session of 100 MiB of text:", await _commit_until_swept(client, folder, kept, large))

    acknowledged: list[str] = []
    for _ in range(kills):
        async with _kernel(folder, model_url) as (process, url), connected(url) as client:
            load = asyncio.gather(*(_load(client, kept, deleted, acknowledged) for _ in range(8)))
            await asyncio.sleep(_chance.uniform(0.1, 2))
            process.kill()
            await load
            await process.wait()
    async with _kernel(folder, model_url):
        started = time.monotonic()
    print(f"A stop with the whole sweep to do: {time.monotonic() - started:.1f} s")
    lost = set(acknowledged) - {name for (name,) in _query(folder, "SELECT session_id FROM sessions")}
    print(f"After {kills} kills: integrity {_query(folder, 'PRAGMA integrity_check')}")
    print(f"Lost: {len(lost)} of {len(acknowledged)}. With text left: {_traces(folder, deleted)} of {len(deleted)}.")


async def _main(mib: int, kills: int) -> None:
    async with mock_model() as mock:
        with scratch_folder() as folder:
            await _run(folder, mock.greeting, mib, kills)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--mib", type=int, default=600)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    asyncio.run(_main(options.mib, options.kills))
