"""Large data folders, made in seconds: a little is stored through the protocol, and then copied."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path

import orjson

from benchmarks.bench import Bench, scratch_folder
from benchmarks.client import connected
from benchmarks.workload import BenchmarkError

_CHANGED = {
    "session_key": "session_key + n",
    "session_id": "'copy-' || n",
    "run_id": "run_id || n",
    "finish_order": "finish_order + n",
    "files_dirty": "0",
}


@contextlib.asynccontextmanager
async def stored_sessions(bench: Bench, count: int, agent: str = "") -> AsyncIterator[Path]:
    """Yields a data folder of `count` sessions, each with one turn. The copies have no files, which would be slow."""
    with scratch_folder() as folder:
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            if agent:
                await client.call("agent.put", name=agent)
                await client.call("session.update", "original", agent=agent)
            await client.turn("original", 10)
        _copy(folder, count - 1)
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            if (listed := (await client.call("session.list"))["total"]) != count:
                raise BenchmarkError(f"The kernel lists {listed} sessions, and {count} were stored.")
        yield folder


@contextlib.asynccontextmanager
async def stored_history(bench: Bench, messages: int) -> AsyncIterator[tuple[Path, str]]:
    """Yields a data folder and a session id. The folder has no database, so the next kernel imports the session."""
    with scratch_folder() as folder:
        async with bench.kernel(data_dir=folder) as kernel, connected(kernel.url) as client:
            session_id = await client.new_session(messages=2)
        path = folder / "sessions" / session_id / "messages.jsonl"
        pair = list(map(orjson.loads, path.read_bytes().splitlines()))
        copies = (pair[at % 2] | {"message_id": f"msg_{at}"} for at in range(messages))
        path.write_bytes(b"".join(orjson.dumps(copy) + b"\n" for copy in copies))
        for database_file in folder.glob("kernel.db*"):
            database_file.unlink()
        yield folder, session_id


def _copy(folder: Path, copies: int) -> None:
    numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
    with contextlib.closing(sqlite3.connect(folder / "kernel.db")) as database, database:
        database.execute("PRAGMA cache_size = -200000")
        for table in ("sessions", "documents", "messages", "events", "runs"):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(_CHANGED.get(column, column) for column in columns)
            database.execute(f"INSERT INTO {table} {numbers} SELECT {values} FROM numbers, {table}", (copies,))
        database.execute("UPDATE tenants SET finished_runs = finished_runs + ?", (copies,))
