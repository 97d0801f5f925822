"""What every scenario uses: the command-line options, the mock model, and kernels to measure."""

import asyncio
import contextlib
import itertools
import shutil
import signal
import sqlite3
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks import workload
from benchmarks.processes import TOOLS, Process, running
from benchmarks.workload import Json

SCRATCH = TOOLS / "bench"
"""Inside the checkout, because the system's temporary folder may be in memory, where a commit costs nothing."""
_profile_numbers = itertools.count(1)


@dataclass
class Metric:
    name: str
    unit: str
    samples: list[float] = field(default_factory=list)
    column: str = ""
    limit: float | None = None
    """The target. It is met if the median is no higher."""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[min(len(values) * percent // 100, len(values) - 1)]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH, prefix="data-") as name:
        yield Path(name)
        # Deleting thousands of folders in sequence takes minutes on a disk that discards each freed block.
        with ThreadPoolExecutor(32) as threads:
            threads.map(shutil.rmtree, Path(name).glob("sessions/*"))


def mock_model() -> contextlib.AbstractAsyncContextManager[Process]:
    return running((sys.executable, "-m", "benchmarks.mock_model"))


@dataclass
class Kernel:
    process: Process
    data_dir: Path
    waits_for_deferred_work: bool
    is_profiled: bool

    @property
    def url(self) -> str:
        return self.process.greeting.split()[-1]

    @contextlib.contextmanager
    def profiling(self) -> Iterator[None]:
        """Wraps the measured work, so that a profile excludes imports, set-up and warm-up."""
        if self.is_profiled:
            self.process.child.send_signal(signal.SIGUSR1)
        yield
        if self.is_profiled:
            self.process.child.send_signal(signal.SIGUSR2)

    async def settled(self) -> None:
        """Waits for the deferred file sync, which runs some seconds after a session's last change."""
        with contextlib.closing(sqlite3.connect(f"{self.data_dir.as_uri()}/kernel.db?mode=ro", uri=True)) as database:
            while self.waits_for_deferred_work:
                if not database.execute("SELECT 1 FROM sessions WHERE files_dirty = 1 LIMIT 1").fetchall():
                    return
                await asyncio.sleep(0.25)


@dataclass
class Bench:
    mock: Process
    scenario: str = ""
    chosen_repeats: int | None = None
    scale: float = 1
    only: Sequence[str] = ()
    """Limits the run to these contenders, or these rows of `growth`. Empty means all."""
    hurry: bool = False
    profiles: bool = False
    against: str = ""
    """An earlier commit, whose kernel and SDK are one more contender."""

    @property
    def model_url(self) -> str:
        return self.mock.greeting

    def repeats(self, usual: int) -> range:
        return range(self.chosen_repeats or usual)

    def size(self, usual: int, minimum: int = 1) -> int:
        return max(round(usual * self.scale), minimum)

    async def mock_records(self) -> dict[str, Json]:
        async with aiohttp.request("GET", self.model_url.replace("/v1", "/records")) as response:
            return {record["prompt"]: record for record in await response.json()}

    @contextlib.asynccontextmanager
    async def kernel(
        self,
        *flags: object,
        vendor: str = "",
        data_dir: Path | None = None,
        env: Mapping[str, str] | None = None,
        python_path: str = "",
    ) -> AsyncIterator[Kernel]:
        """Starts a kernel with default settings and `flags`. With a `vendor`, requests use that vendor's SDK."""
        env = dict(env or {})
        if vendor:
            env |= {"BENCH_VENDOR_URL": self.model_url, f"{vendor.upper()}_API_KEY": workload.API_KEY}
            flags += ("--profile", vendor, "--protocol", "openai" if vendor == "openai" else "claude")
        else:
            flags += ("--protocol", "openai", "--base-url", self.model_url, "--api-key", workload.API_KEY)
        if is_profiled := self.profiles and not python_path:
            env["BENCH_PROFILE"] = str(SCRATCH / f"{self.scenario}-{next(_profile_numbers)}.pstats")
        with scratch_folder() as scratch:
            folder = data_dir or scratch
            command = (sys.executable, "-m", "benchmarks.launcher" if env else "agentkernel_cli", "serve")
            flags += ("--addr", "127.0.0.1:0", "--data-dir", folder)
            flags += ("--model", workload.MODEL, "--system-prompt", workload.SYSTEM_PROMPT)
            async with running((*command, *flags), env | {"PYTHONPATH": python_path}) as process:
                yield Kernel(process, folder, not self.hurry, is_profiled)
