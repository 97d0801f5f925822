"""The results file: one JSON line per task. If a task has several lines, the last line counts."""

import contextlib
import json
import os
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from agentkernel_cli.clients.connection import usage_error

_OPENING = b'{"task_id": '


class Record(BaseModel):
    task_id: str
    outcome: Literal["correct", "wrong", "error"]
    score: float | None = None
    finished: bool | None = None
    error_type: Literal["benchmark", "agent", "timeout"] | None = None
    error: str | None = None
    stopped: str | None = None
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reply: str | None = None
    refusal: str | None = None
    warnings: list[str] = []
    benchmark: str | None = None
    agent: str
    session_id: str | None = None
    conversation: str | None = None
    trace_id: str | None = None
    started_at: str


class Results:
    def __init__(self, file: FileIO, records: dict[str, Record]) -> None:
        self.records = records
        self._file = file

    def judged(self) -> set[str]:
        return {task_id for task_id, record in self.records.items() if record.outcome != "error"}

    def add(self, record: Record) -> None:
        """Raises OSError."""
        line = f"{json.dumps(record.model_dump())}\n".encode()
        while line:
            line = line[self._file.write(line) :]
        self.records[record.task_id] = record


@contextlib.contextmanager
def open_results(path: Path, benchmark: str | None, agent: str, *, resume: bool) -> Iterator[Results]:
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("ab", buffering=0))
            data = path.read_bytes() if path.is_file() else b""
            if data and not resume:
                raise usage_error(f"{path} already exists; add --resume to continue it, or choose another --output.")
            *lines, last = data.split(b"\n")
            is_torn = _is_torn(last)
            records = _read(path, lines if is_torn else [*lines, last], benchmark, agent)
            if is_torn:
                os.truncate(path, len(data) - len(last))
            elif last:
                file.write(b"\n")
        except OSError as error:
            raise usage_error(f"{path} cannot be written ({error.strerror}); name another --output.") from None
        yield Results(file, records)


def _is_torn(line: bytes) -> bool:
    """Whether the line is an incomplete record, left by a crash or a full disk."""
    if not line or not _OPENING.startswith(line[: len(_OPENING)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _read(path: Path, lines: list[bytes], benchmark: str | None, agent: str) -> dict[str, Record]:
    records = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = Record.model_validate(json.loads(line))
        except ValueError:
            raise usage_error(
                f"{path}, line {number}: It is not a result; remove it, or name another --output."
            ) from None
        for kind, then, now in (("benchmark", record.benchmark, benchmark), ("agent", record.agent, agent)):
            if then != now:
                raise usage_error(f"{path}, line {number}: Its {kind} is {then!r}, not {now!r}; name another --output.")
        records[record.task_id] = record
    return records
