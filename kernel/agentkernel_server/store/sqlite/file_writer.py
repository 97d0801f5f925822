"""Keeps the session files in sync with SQLite. It runs on the writer thread, and catches up after a failed write."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

import structlog

from agentkernel_server.store.rows import SESSION_COLUMNS, SessionRow, message_line_start
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite.slices import Slices, run_all
from agentkernel_server.store.transaction import SessionTransaction

log = structlog.get_logger()

# Commits wait for a slice of a long repair.
_SLICE_SECONDS = 0.003


class SessionFileWriter:
    def __init__(self, connection: sqlite3.Connection, data_dir: Path) -> None:
        self._connection = connection
        self._data_dir = data_dir
        self._failed_sessions: set[int] = set()
        self._outdated_summaries: set[int] = set()
        self._repairs: dict[int, mirror.Progress] = {}
        """By session key, the repairs that are in progress."""

    def folder_exists(self, row: SessionRow) -> bool:
        return os.path.lexists(f"{self._data_dir}/{folder_of(row.address)}")

    def move_stray_folder(self, row: SessionRow) -> None:
        """Moves whatever is at a new session's path to `imported/`, since the kernel must not overwrite it."""
        query = "SELECT 1 FROM sessions WHERE tenant = ? AND session_id = ?"
        if self.folder_exists(row) and not self._connection.execute(query, row.address).fetchone():
            folder = self._data_dir / folder_of(row.address)
            target = folder.rename(mirror.unused_imported_path(self._data_dir, folder.name))
            log.warning("moved a folder that was in a new session's place", session_id=row.session_id, to=str(target))

    def after_commit(self, change: SessionTransaction) -> bool:
        """Returns False if the files need more work than an append. The caller must then run `complete`."""
        row = change.row
        folder = f"{self._data_dir}/{folder_of(row.address)}"
        if change.outdates_summary:
            self._outdated_summaries.add(row.session_key)
        if change.rewrites_lines:
            self._repairs.pop(row.session_key, None)
        try:
            if row.session_key in self._failed_sessions or not _append(folder, change):
                return False
            if change.rewrites_summary:
                mirror.write_summary(folder, mirror.encode_summary(self._connection, row))
        except Exception as error:
            self._record_failure(row, error)
        return True

    def complete(self, session_key: int) -> Slices[SessionRow | None]:
        """Brings a session's files up to date, and yields wherever commits may run, the session's own too.

        Returns the row that the files now match, or `None` if they do not.
        """
        query = f"SELECT {SESSION_COLUMNS} FROM sessions WHERE session_key = ?"
        try:
            while (columns := self._connection.execute(query, (session_key,)).fetchone()) is not None:
                row = SessionRow.restore(columns)
                folder, progress = self._data_dir / folder_of(row.address), self._repairs.setdefault(session_key, {})
                self._outdated_summaries.discard(session_key)
                try:
                    if mirror.write_until(self._connection, folder, row, progress, time.monotonic() + _SLICE_SECONDS):
                        self._failed_sessions.discard(session_key)
                        return row
                except Exception as error:
                    self._record_failure(row, error)
                    return None
                yield
            self._outdated_summaries.discard(session_key)
            return None
        finally:
            self._repairs.pop(session_key, None)

    def write_outdated_summaries(self) -> None:
        for session_key in list(self._outdated_summaries):
            with contextlib.suppress(sqlite3.Error):
                run_all(self.complete(session_key))

    def _record_failure(self, row: SessionRow, error: Exception) -> None:
        if row.session_key not in self._failed_sessions:
            log.warning("cannot write the session's files; will catch up", session_id=row.session_id, error=str(error))
        self._failed_sessions.add(row.session_key)


def _append(folder: str, change: SessionTransaction) -> bool:
    """Appends the transaction's lines to the two logs. Returns False if a log needs repair."""
    if change.creates:
        os.makedirs(folder, exist_ok=True)
    return all(
        mirror.append_lines(f"{folder}/{name}", lines, size, start)
        for name, lines, size, start in (
            (
                mirror.MESSAGES,
                change.message_lines,
                change.row.messages_bytes,
                message_line_start(change.row.session_id),
            ),
            (mirror.EVENTS, change.event_lines, change.row.events_bytes, b"{"),
        )
        if lines or change.rewrites_summary
    )
