"""A few worker processes for costly schemas, started when they are first needed and shared fairly among tenants."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import defaultdict

import orjson
import structlog

from agentkernel_server.errors import KernelError

log = structlog.get_logger()

_WORKERS = 4
_MAX_WORKERS_PER_TENANT = 2
_MAX_REMEMBERED = 4096
# A worker limits its own CPU time. This timeout is for a platform where it cannot, and for a worker that hangs.
_TIMEOUT_SECONDS = 30
_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_", "SYSTEMROOT", "HOME")


class SchemaPool:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_WORKERS)
        self._tenant_slots: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_MAX_WORKERS_PER_TENANT)
        )
        self._costly: dict[int, None] = {}
        """Hashes of the tenants' schemas that have killed a worker, oldest first."""
        self._costly_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Schemas that have killed a worker before are limited to one worker for each tenant."""
        self._idle: list[Process] = []

    async def validate(self, tenant: str, schema: bytes, value: bytes) -> dict[str, str] | None:
        """An empty `value` asks only whether the schema compiles. `None` means that the job killed its worker."""
        key = hash((tenant, schema))
        async with self._tenant_slots[tenant]:
            if key not in self._costly:
                if (answer := await self._run_job(tenant, schema, value)) is None:
                    self._costly[key] = None
                    if len(self._costly) > _MAX_REMEMBERED:
                        del self._costly[next(iter(self._costly))]
                return answer
        async with self._costly_locks[tenant], self._tenant_slots[tenant]:
            return await self._run_job(tenant, schema, value)

    async def _run_job(self, tenant: str, schema: bytes, value: bytes) -> dict[str, str] | None:
        async with self._slots:
            self._idle = [worker for worker in self._idle if worker.returncode is None]
            worker = self._idle.pop() if self._idle else await _start()
            assert worker.stdin
            worker.stdin.writelines((schema, b"\n", value, b"\n"))
            if (answer := await _answer_or_end(worker)) is None:
                log.warning(
                    "a schema check exceeded its time or memory limit", tenant=tenant, exit_code=worker.returncode
                )
            else:
                self._idle.append(worker)
            return answer

    async def aclose(self) -> None:
        while self._idle:
            await _end(self._idle.pop())


async def _start() -> Process:
    with contextlib.suppress(OSError):
        worker = await asyncio.create_subprocess_exec(
            # -P: a module in the working folder must not stand in for a library.
            *(sys.executable, "-P", "-m", f"{__package__}.worker"),
            stdin=PIPE,
            stdout=PIPE,
            # A crash may quote the value.
            stderr=DEVNULL,
            env={name: value for name, value in os.environ.items() if name.upper().startswith(_INHERITED)},
        )
        if await _answer_or_end(worker) is not None:
            return worker
    message = "The kernel cannot start the process that checks schemas; check its permissions and memory, then retry."
    raise KernelError("overloaded", message, retryable=True)


async def _answer_or_end(worker: Process) -> dict[str, str] | None:
    assert worker.stdout
    answer: dict[str, str] | None = None
    try:
        with contextlib.suppress(TimeoutError, orjson.JSONDecodeError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                answer = orjson.loads(await worker.stdout.readline())
    finally:
        if answer is None:
            await _end(worker)
    return answer


async def _end(worker: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        worker.kill()
    await worker.wait()
