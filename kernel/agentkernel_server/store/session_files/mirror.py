"""The session files: a copy of the record for people, `grep` and `tail -f`. All of this runs off the event loop.

A complete log file is exactly the session's rows, one a line, and the session row knows its size. So one `fstat`
tells whether appending is right, and any other size is mended from the database.
"""

import contextlib
import itertools
import os
import sqlite3
import sys
from collections.abc import Iterable
from pathlib import Path

import orjson

from agentkernel_server.model import provider_secrets
from agentkernel_server.store.rows import SessionRow, message_line_start
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.util.clock import timestamp

FORMAT_VERSION = 1
SUMMARY, MESSAGES, EVENTS = "session.json", "messages.jsonl", "events.jsonl"
IMPORTED_DIR = "imported"
_DRAFT = f".{SUMMARY}.new"
_SUMMARY_FORMAT = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
_LOGS = {MESSAGES: ("messages", "position"), EVENTS: ("events", "last_seq")}
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


def mirror(database: sqlite3.Connection, folder: str, change: SessionTransaction) -> None:
    """Brings the files up to a transaction that has just been committed."""
    row = change.row
    if change.creates:
        os.makedirs(folder, exist_ok=True)
    try:
        in_step = all(
            _append(f"{folder}/{name}", lines, size)
            for name, lines, size in (
                (MESSAGES, change.message_lines, row.messages_bytes),
                (EVENTS, change.event_lines, row.events_bytes),
            )
            if lines or change.rewrites_summary
        )
    except FileNotFoundError:
        in_step = False
    if not in_step:
        write_folder(database, Path(folder), row)
    elif change.rewrites_summary:
        _write_summary(folder, _summary(database, row))


def _append(path: str, lines: list[bytes], complete_size: int) -> bool:
    data = b"\n".join(lines) + b"\n" if lines else b""
    descriptor = os.open(path, _APPEND, 0o600)
    try:
        return os.fstat(descriptor).st_size + len(data) == complete_size and os.write(descriptor, data) == len(data)
    finally:
        os.close(descriptor)


def write_folder(database: sqlite3.Connection, folder: Path, row: SessionRow) -> None:
    """Makes all three files complete, whatever state they are in."""
    folder.mkdir(parents=True, exist_ok=True)
    _catch_up(database, folder / MESSAGES, row, row.messages_bytes, message_line_start(row.session_id))
    _catch_up(database, folder / EVENTS, row, row.events_bytes, b"{")
    summary = _summary(database, row)
    with contextlib.suppress(OSError):
        if (folder / SUMMARY).read_bytes() == summary:
            return
    _write_summary(str(folder), summary)


def _catch_up(database: sqlite3.Connection, path: Path, row: SessionRow, complete_size: int, start: bytes) -> None:
    table, order = _LOGS[path.name]

    def lines(condition: str, number: int) -> Iterable[tuple[int, bytes]]:
        query = f"SELECT {order}, body FROM {table} WHERE session_key = ? AND {order} {condition}"
        return ((at, start + body[1:] + b"\n") for at, body in database.execute(query, (row.session_key, number)))

    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        kept_size, kept_through = 0, 0
        if 0 < size <= complete_size:
            # Walk back to the last line that is wholly in the file. If it reads the same there, keep all up to it.
            end = complete_size
            for at, line in lines(f"> ? ORDER BY {order} DESC", 0):
                if end <= size:
                    file.seek(end - len(line))
                    if file.read(len(line)) == line:
                        kept_size, kept_through = end, at
                    break
                end -= len(line)
        if kept_size != size:
            file.truncate(kept_size)
        file.seek(kept_size)
        file.writelines(line for _, line in lines(f"> ? ORDER BY {order}", kept_through))


def _summary(database: sqlite3.Connection, row: SessionRow) -> bytes:
    key = (row.session_key,)
    query = "SELECT name, body FROM documents WHERE session_key = ? AND name IN ('settings', 'context')"
    documents = {name: orjson.loads(body) for name, body in database.execute(query, key)}
    settings, context = documents["settings"], documents["context"]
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
        "seeds": context.pop("seeds"),
        "context": context,
    }
    return orjson.dumps(summary, option=_SUMMARY_FORMAT)


def mask_summary(folder: Path) -> None:
    """Removes provider secrets from a `session.json` that the first release wrote, and any draft that a crash left."""
    try:
        (folder / _DRAFT).unlink(missing_ok=True)
        summary = orjson.loads((folder / SUMMARY).read_bytes())
        provider = summary["settings"]["provider"]
        masked = provider_secrets.masked(provider)
    except (FileNotFoundError, NotADirectoryError):
        return
    except (ValueError, LookupError, TypeError, AttributeError):
        # Damaged, or written by someone else. If the session has secrets, its dirty mark gets the file rewritten.
        return
    if masked != provider:
        summary["settings"]["provider"] = masked
        _write_summary(str(folder), orjson.dumps(summary, option=_SUMMARY_FORMAT))


def _write_summary(folder: str, summary: bytes) -> None:
    draft = f"{folder}/{_DRAFT}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=len(summary)) as file:
        if sys.platform == "linux":
            # Else ext4 writes the file out during the rename. The dirty mark covers it until it is synced.
            with contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, len(summary))
        file.write(summary)
    os.replace(draft, f"{folder}/{SUMMARY}")


def sync_folder(folder: Path) -> None:
    for name in (SUMMARY, MESSAGES, EVENTS):
        with (folder / name).open("r+b") as file:
            os.fsync(file.fileno())


def set_aside(data_dir: Path, row: SessionRow) -> Path | None:
    """Moves whatever is in the place of a new session's folder to `imported/`, since it is not ours to rewrite."""
    folder = data_dir / folder_of(row.address)
    return folder.rename(free_place_on_shelf(data_dir, folder.name)) if os.path.lexists(folder) else None


def free_place_on_shelf(data_dir: Path, wanted: str) -> Path:
    shelf = data_dir / IMPORTED_DIR
    shelf.mkdir(exist_ok=True)
    names = itertools.chain([wanted], (f"{wanted}.{number}" for number in itertools.count(2)))
    return next(shelf / name for name in names if not os.path.lexists(shelf / name))
