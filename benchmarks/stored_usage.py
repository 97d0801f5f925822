"""A year of usage records, inserted with bulk SQL and totalled with the kernel's own statements."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncpg

from agentkernel_server.store.open import opened_store
from agentkernel_server.store.postgres.connections import numbered
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.usage import periods, totals
from benchmarks.workload import BenchmarkError

_FIRST_MONTH = (2025 - 1970) * 12
_START, _END = periods.start_of("month", _FIRST_MONTH), periods.start_of("month", _FIRST_MONTH + 12)
_BATCH = 2_500_000
_DISK_BYTES_PER_RECORD = 1000
"""With the totals, the journal and the files for sorting."""


@dataclass(frozen=True)
class Year:
    """Records spread evenly over 2025, each with a random one of `accounts` accounts, 3 agents and 4 models."""

    records: int
    accounts: int

    def count(self, since: int, until: int) -> int:
        """Returns how many records are in a time range."""
        return len(range(self.records)[self._first_from(since) : self._first_from(until)])

    def _first_from(self, ms: int) -> int:
        return max(-((_START - ms) // self._interval), 0)

    @property
    def _interval(self) -> int:
        return (_END - _START) // self.records

    async def store_in_sqlite(self, folder: Path) -> None:
        self._check_disk(folder)
        async with opened_store(folder, None, session_files=False):
            pass  # Creates the tables.
        with contextlib.closing(sqlite3.connect(folder / "kernel.db")) as database:
            database.executescript("PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF")
            for sql, values in self._statements():
                with database:
                    database.execute(sql, values)

    async def store_in_postgres(self, folder: Path, url: str) -> None:
        self._check_disk(folder)
        async with opened_store(folder, url, session_files=False):
            pass
        connection = await asyncpg.connect(url)
        try:
            await connection.execute("SET work_mem = '256MB'")
            for sql, values in self._statements():
                await connection.execute(numbered(sql), *values)
            await connection.execute("VACUUM ANALYZE")  # Autovacuum would have done this during the year.
        finally:
            await connection.close()

    def _check_disk(self, folder: Path) -> None:
        if shutil.disk_usage(folder).free < (needed := self.records * _DISK_BYTES_PER_RECORD):
            raise BenchmarkError(f"The records need {needed / 1e9:.1f} GB in {folder}; free some, or lower --scale.")

    def _statements(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        months = range(_FIRST_MONTH, _FIRST_MONTH + 12)
        month = " ".join(f"WHEN ms < {periods.start_of('month', each + 1)} THEN {each}" for each in months)
        for first in range(0, self.records, _BATCH):
            end = min(first + _BATCH, self.records)
            # `draw` is the "minimal standard" random number generator, so both databases get the same records.
            insert = f"""INSERT INTO usage_records WITH RECURSIVE numbers(n, ms, draw) AS (
                SELECT CAST({first + 1} AS BIGINT), {_START + first * self._interval}, CAST({first + 1} AS BIGINT)
                UNION ALL SELECT n + 1, ms + {self._interval}, draw * 48271 % 2147483647 FROM numbers WHERE n < {end})
                SELECT '{DEFAULT_TENANT}', n, ms, CASE {month} END, -1, 'run_' || (1000000000000000 + n),
                'account-' || (draw / 12 % {self.accounts}), 'agent-' || (draw % 3), '', 'model-' || (draw % 4),
                'step', 'completed', 1000 + draw % 9001, 50 + draw % 701, draw % 997, 0, 0, 0, draw % 9999991
                FROM numbers"""
            yield insert, ()
            yield from totals.batch_statements(DEFAULT_TENANT, end)
