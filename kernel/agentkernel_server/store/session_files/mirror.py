"""Writes the session files: a copy of the database for people, `grep` and `tail -f`. Never call this on the event loop.

A complete log file has one line for each of the session's rows, and the session row stores that file's size. So one
`fstat` tells whether it is safe to append. A file of any other size is repaired from the database.
"""

import contextlib
import itertools
import math
import os
import shutil
import sqlite3
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import orjson

from agentkernel_server.model import provider_secrets
from agentkernel_server.store.rows import GATE_DOCUMENT, SessionRow, message_line_start
from agentkernel_server.util.large_json import LARGE_BYTES
from agentkernel_server.util.timestamps import timestamp

FORMAT_VERSION = 1
SUMMARY, MESSAGES, EVENTS = "session.json", "messages.jsonl", "events.jsonl"
IMPORTED_DIR = "imported"
_TEMPORARY = f".{SUMMARY}.new"
_SUMMARY_FORMAT = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
_LOGS = {MESSAGES: ("messages", "position"), EVENTS: ("events", "last_seq")}
_LARGE_FILE_BYTES = 4 << 20
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)

Progress = dict[str, tuple[int, int]]
"""For each log's name: the size that it was last seen to be correct at, and the position or number of its last line."""


def append_lines(path: str, lines: list[bytes], complete_size: int, start: bytes) -> bool:
    """Returns whether the file is now complete. Writes nothing if the new lines would not make it so.

    `start` replaces each line's opening brace.
    """
    parts = [part for line in lines for part in (start, memoryview(line)[1:], b"\n")]
    size = sum(map(len, parts))
    writes = parts if size > LARGE_BYTES else [b"".join(parts)]
    try:
        descriptor = os.open(path, _APPEND, 0o600)
    except FileNotFoundError:
        return False
    try:
        return os.fstat(descriptor).st_size + size == complete_size and all(
            os.write(descriptor, data) == len(data) for data in writes
        )
    finally:
        os.close(descriptor)


def write_folder(database: sqlite3.Connection, folder: Path, row: SessionRow) -> None:
    """Makes all three files complete, whatever state they are in."""
    write_until(database, folder, row, {}, math.inf)


def write_until(
    database: sqlite3.Connection, folder: Path, row: SessionRow, progress: Progress, deadline: float
) -> bool:
    """Like `write_folder`, but returns False if it stopped at the deadline. Pass the same `progress` to continue."""
    folder.mkdir(parents=True, exist_ok=True)
    if not all(_catch_up(database, folder / name, row, progress, deadline) for name in _LOGS):
        return False
    summary = encode_summary(database, row)
    with contextlib.suppress(OSError):
        if (folder / SUMMARY).read_bytes() == summary:
            return True
    write_summary(str(folder), summary)
    return True


def remove_files(folder: Path) -> None:
    with _freeing_in_background(folder):
        for name in (MESSAGES, EVENTS, SUMMARY, _TEMPORARY):
            (folder / name).unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    if folder.exists():
        with _freeing_in_background(folder):
            shutil.rmtree(folder)


@contextlib.contextmanager
def _freeing_in_background(folder: Path) -> Iterator[None]:
    """A removed file is freed at its last close, which is slow for a large file. So another thread closes it."""
    descriptors = []
    for name in _LOGS if os.name == "posix" else ():
        with contextlib.suppress(OSError):
            if (folder / name).stat().st_size > _LARGE_FILE_BYTES:
                descriptors.append(os.open(folder / name, os.O_RDONLY))
    try:
        yield
    finally:
        for descriptor in descriptors:
            threading.Thread(target=os.close, args=(descriptor,)).start()


def _catch_up(database: sqlite3.Connection, path: Path, row: SessionRow, progress: Progress, deadline: float) -> bool:
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        kept_size, through = progress.get(path.name, (0, 0))
        if kept_size != size:
            kept_size, through = _correct_start(database, file, path.name, row, size)
        if kept_size != size:
            file.truncate(kept_size)
        file.seek(kept_size)
        is_complete = True
        with contextlib.closing(_lines(database, path.name, row, through, "ASC")) as lines:
            for at, _, parts in lines:
                file.writelines(parts)
                through = at
                if time.monotonic() > deadline:
                    is_complete = False
                    break
        if not is_complete:
            # One sync of a whole large file would keep the disk from syncing commits.
            file.flush()
            os.fsync(file.fileno())
        progress[path.name] = file.tell(), through
    return is_complete


def _correct_start(
    database: sqlite3.Connection, file: BinaryIO, name: str, row: SessionRow, size: int
) -> tuple[int, int]:
    """Finds the last line that fits in the file. If the file has the same bytes there, all up to that line is kept."""
    end = row.messages_bytes if name == MESSAGES else row.events_bytes
    if 0 < size <= end:
        for at, length, parts in _lines(database, name, row, 0, "DESC"):
            if end <= size:
                file.seek(end - length)
                return (end, at) if all(file.read(len(part)) == part for part in parts) else (0, 0)
            end -= length
    return 0, 0


def _lines(
    database: sqlite3.Connection, name: str, row: SessionRow, after: int, direction: str
) -> Generator[tuple[int, int, Iterable[bytes]], None, None]:
    """Yields each line's position, length and bytes. A large line is read in parts, to save memory."""
    table, order = _LOGS[name]
    start = message_line_start(row.session_id) if name == MESSAGES else b"{"
    query = (
        f"SELECT {order}, rowid, length(body), CASE WHEN length(body) <= {LARGE_BYTES} THEN body END FROM {table} "
        f"WHERE session_key = ? AND {order} > ? ORDER BY {order} {direction}"
    )
    with contextlib.closing(database.execute(query, (row.session_key, after))) as rows:
        for at, rowid, length, body in rows:
            parts = _large_line(database, table, rowid, start) if body is None else (start + body[1:] + b"\n",)
            yield at, len(start) + length, parts


def _large_line(database: sqlite3.Connection, table: str, rowid: int, start: bytes) -> Iterator[bytes]:
    yield start
    with database.blobopen(table, "body", rowid, readonly=True) as blob:
        blob.seek(1)
        while part := blob.read(LARGE_BYTES):
            yield part
    yield b"\n"


def encode_summary(database: sqlite3.Connection, row: SessionRow) -> bytes:
    key = (row.session_key,)
    names = f"name IN ('settings', 'context') OR name LIKE '{GATE_DOCUMENT}%'"
    query = f"SELECT name, body FROM documents WHERE session_key = ? AND ({names}) ORDER BY name"
    documents = {name: orjson.loads(body) for name, body in database.execute(query, key)}
    settings, context = documents.pop("settings"), documents.pop("context")
    # An export may read settings whose secrets no kernel has moved yet.
    settings["provider"] = provider_secrets.masked(settings["provider"])
    tools = database.execute("SELECT body FROM tools WHERE session_key = ? ORDER BY name", key)
    summary = {
        "format_version": FORMAT_VERSION,
        "session_id": row.session_id,
        "session_type": "chat",
        "title": settings.pop("title"),
        "status": row.status,
        "active_context_id": context["context_id"],
        "created_at": timestamp(row.created_ms),
        "updated_at": timestamp(row.updated_ms),
        "metadata": settings.pop("metadata"),
        "usage": row.stats.usage,
        "settings": settings,
        "tools": [orjson.Fragment(body) for (body,) in tools],
        **({"gates": list(documents.values())} if documents else {}),
        "seeds": context.pop("seeds"),
        "context": context,
    }
    return orjson.dumps(summary, option=_SUMMARY_FORMAT)


def add_ancestor_gates(folder: Path, rows: Iterable[Iterable[bytes]]) -> None:
    """For an export of a child agent, which may be imported without its ancestors. Each row is a tool or a gate."""
    stored = (orjson.loads(body) for (body,) in rows)
    fields = ("tool_name", "approval", "approval_when")
    gates = [{name: each.get(name) for name in fields} for each in stored if each.get("approval", "never") != "never"]
    summary = orjson.loads((folder / SUMMARY).read_bytes()) | {"ancestor_gates": gates}
    write_summary(str(folder), orjson.dumps(summary, option=_SUMMARY_FORMAT))


def mask_summary(folder: Path) -> None:
    """Removes provider secrets from a `session.json` of the first release, and deletes a leftover temporary file."""
    try:
        (folder / _TEMPORARY).unlink(missing_ok=True)
        summary = orjson.loads((folder / SUMMARY).read_bytes())
        provider = summary["settings"]["provider"]
        masked = provider_secrets.masked(provider)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError, AttributeError):
        # Missing, damaged or from another program. If the session has secrets, `files_dirty` gets the file rewritten.
        return
    if masked != provider:
        summary["settings"]["provider"] = masked
        write_summary(str(folder), orjson.dumps(summary, option=_SUMMARY_FORMAT))


def write_summary(folder: str, summary: bytes) -> None:
    temporary = f"{folder}/{_TEMPORARY}"
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=len(summary)) as file:
        if sys.platform == "linux":
            # Otherwise ext4 flushes the file during the rename. `files_dirty` stays set until the file is synced.
            with contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, len(summary))
        file.write(summary)
    os.replace(temporary, f"{folder}/{SUMMARY}")


def sync_folder(folder: Path) -> None:
    for name in (SUMMARY, MESSAGES, EVENTS):
        with (folder / name).open("r+b") as file:
            os.fsync(file.fileno())


def unused_imported_path(data_dir: Path, name: str) -> Path:
    """Returns a path in `imported/` that does not exist yet: `name`, `name.2` and so on."""
    parent = data_dir / IMPORTED_DIR
    parent.mkdir(exist_ok=True)
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    return next(parent / each for each in names if not os.path.lexists(parent / each))
