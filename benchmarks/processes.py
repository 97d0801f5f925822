"""Starting processes, and reading their CPU and memory from outside. Linux only."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import orjson
import psutil

from benchmarks.workload import BenchmarkError, Json

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"
PEERS_BIN = TOOLS / "peers" / "bin"

# A measured process gets none of the developer's keys, proxies or settings, and sends no telemetry.
_ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ} | {
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def _cpu_clock(pid: int) -> float:
    """Returns the CPU seconds of all threads, including ended ones. The clock id is that of `clock_getcpuclockid`."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_seconds_of(pid: int) -> float:
    """Returns the CPU seconds of a process and its children, including ended ones."""
    process, total = psutil.Process(pid), 0.0
    for member in (process, *process.children(recursive=True)):
        times = member.cpu_times()
        total += _cpu_clock(member.pid) + times.children_user + times.children_system
    return total


class Process:
    def __init__(self, child: asyncio.subprocess.Process) -> None:
        self.child = child
        self.pid = child.pid
        self.greeting = ""
        """The first line that the process prints, once it is ready."""
        self._status = psutil.Process(child.pid)

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.pid)

    def rss_mib(self) -> float:
        return float(self._status.memory_info().rss / 2**20)

    def descriptors(self) -> int:
        return int(self._status.num_fds())

    def pin(self, cores: set[int]) -> None:
        for thread in self._status.threads():
            os.sched_setaffinity(thread.id, cores)

    async def read_line(self) -> bytes:
        assert self.child.stdout
        if not (line := await self.child.stdout.readline()):
            raise BenchmarkError("A process ended too early.")
        return line

    async def ask(self, *order: object) -> list[Json]:
        """Sends one line of JSON to a `worker` or a `pinger`, and returns the answer."""
        assert self.child.stdin
        self.child.stdin.write(orjson.dumps(order) + b"\n")
        answer: list[Json] = orjson.loads(await self.read_line())
        return answer


@contextlib.asynccontextmanager
async def running(command: Sequence[object], env: Mapping[str, str] | None = None) -> AsyncIterator[Process]:
    """Yields the process once it is ready. On an error, adds the end of the process's log to the exception."""
    with tempfile.TemporaryFile() as log:
        child = await asyncio.create_subprocess_exec(
            *map(str, command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            cwd=ROOT,
            env={**_ENVIRONMENT, **(env or {})},
            limit=1 << 28,
        )
        try:
            process = Process(child)
            process.greeting = (await process.read_line()).decode().strip()
            yield process
        except Exception as error:
            size = os.fstat(log.fileno()).st_size
            if ending := os.pread(log.fileno(), 2000, max(0, size - 2000)).decode(errors="replace"):
                error.add_note(f"The log of {' '.join(map(str, command[2:4]))} ends:\n{ending}")
            raise
        finally:
            await _end(child)


async def _end(child: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        child.terminate()
    try:
        await asyncio.wait_for(child.communicate(), 60)
    except TimeoutError:
        child.kill()
        await child.wait()
