"""Erases a session's original folder in `imported/` when the session is deleted or a message is redacted."""

import os
import sqlite3
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from agentkernel_server.store import jobs
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.snapshots import digest_of
from agentkernel_server.store.transaction import SessionTransaction

_DOCUMENT = "original"
_JOB = "remove_original/"
_ADD_JOB = (
    f"INSERT INTO chores SELECT '{_JOB}' || trim(CAST(body AS TEXT), '\"') FROM documents "
    f"WHERE session_key = ? AND name = '{_DOCUMENT}' ON CONFLICT DO NOTHING"
)
# An import that a crash interrupted may still need the folder for its other sessions.
_DUE_JOBS = (
    f"SELECT name FROM chores WHERE name GLOB '{_JOB}*' "
    f"AND NOT EXISTS (SELECT 1 FROM chores WHERE name GLOB '{jobs.RESUME_IMPORT}/*')"
)


def note(transaction: SessionTransaction, folder: Path) -> None:
    transaction.put_document(_DOCUMENT, f"{_digest(folder)}/{quote(os.fsencode(folder.name))}")


def add_job(transaction: SessionTransaction) -> None:
    """The statement comes first, since a delete removes the document that it reads."""
    transaction.statements.insert(0, (_ADD_JOB, (transaction.row.session_key,), None))


def due_jobs(connection: sqlite3.Connection) -> list[str]:
    return [job for (job,) in connection.execute(_DUE_JOBS)]


def remove(data_dir: Path, job: str) -> None:
    """An operator may have deleted the original, and another folder may have its name by now."""
    digest, name = job.removeprefix(_JOB).split("/")
    folder = data_dir / mirror.IMPORTED_DIR / os.fsdecode(unquote_to_bytes(name))
    if not (folder / mirror.SUMMARY).is_file() or _digest(folder) != digest:
        return
    if not folder.is_symlink():
        # The summary goes last, so that the folder is still recognised after a crash.
        for each in sorted(folder.iterdir(), key=lambda path: path.name == mirror.SUMMARY):
            _remove(each)
    _remove(folder)


def _remove(path: Path) -> None:
    """Never follows a link, which leads to the user's own files."""
    if path.is_dir() and not path.is_symlink():
        mirror.remove_folder(path)
    else:
        path.unlink()


def _digest(folder: Path) -> str:
    return digest_of((folder / mirror.SUMMARY).read_bytes())
