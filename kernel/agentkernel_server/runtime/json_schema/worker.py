"""The process that checks costly schemas. A job is two lines of JSON, the schema and the value. The answer is one line.

The process exits when its input closes, as it does however the kernel dies, or when a job uses too much time or memory.
"""

import contextlib
import functools
import os
import signal
import sys

import orjson

from agentkernel_server.runtime.json_schema import compile

CPU_SECONDS = 2
MEMORY_BYTES = 512 << 20
_SMALL_VALUE_BYTES = 2048


@functools.lru_cache(maxsize=32)
def _compiled(schema: bytes) -> compile.Compiled:
    return compile.Compiled(orjson.loads(schema))


def _answer(schema: bytes, encoded: bytes) -> dict[str, str]:
    try:
        validator = _compiled(schema)
    except compile.Unusable as error:
        return {"unusable": str(error)}
    if not encoded.strip() or validator.is_valid(value := orjson.loads(encoded)):
        return {}
    try:
        return {"problem": validator.problems(value, only_first=len(encoded) > _SMALL_VALUE_BYTES)}
    except compile.Undecided:
        return {"undecided": ""}


def _limit_resources() -> None:
    # A service manager signals every process of the kernel, but the kernel needs this worker until it has drained.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        os.nice(5)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def _allow_cpu(seconds: float) -> None:
    """The signal's default action ends the process even inside Rust. CPU time does not run out on a busy machine."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)


def main() -> None:
    _limit_resources()
    jobs, answers = sys.stdin.buffer, sys.stdout.buffer
    answer: dict[str, str] = {}
    while True:
        # The first answer belongs to no job, and tells the pool that the process has started.
        answers.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
        answers.flush()
        if not (schema := jobs.readline()):
            return
        encoded = jobs.readline()
        _allow_cpu(CPU_SECONDS)
        answer = _answer(schema, encoded)
        _allow_cpu(0)


if __name__ == "__main__":
    main()
