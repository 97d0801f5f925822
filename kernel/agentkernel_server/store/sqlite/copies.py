"""Backups and exports. Each is of one moment, and a running kernel goes on meanwhile."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentkernel_server.errors import SetupError
from agentkernel_server.store.rows import SESSION_COLUMNS, SessionRow
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite.database import DATABASE_NAME, connect


def back_up(data_dir: Path, destination: Path, companions: Sequence[str]) -> int:
    """Makes a data folder with the database and the files named. Gives the number of its sessions."""
    with folder_made_whole(destination) as draft:
        copy = draft / DATABASE_NAME
        copy.touch(mode=0o600)
        # Not through `connect`, which would migrate the database under a kernel of an earlier release.
        with contextlib.closing(sqlite3.connect(data_dir / DATABASE_NAME, isolation_level=None)) as source:
            source.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(copy.absolute()),))
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as backup:
            # So that a kernel that starts on the copy writes the session files.
            count = backup.execute("UPDATE sessions SET files_dirty = 1").rowcount
        for name in companions:
            if (data_dir / name).is_file():
                shutil.copyfile(data_dir / name, draft / name)
        for path in draft.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
    return count


def export(data_dir: Path, destination: Path, tenant: str | None, session_ids: Sequence[str]) -> int:
    """Writes session folders as a data folder has them. Gives their number."""
    with folder_made_whole(destination) as draft, contextlib.closing(connect(data_dir)) as connection:
        connection.execute("BEGIN")
        rows = _chosen(connection, tenant, session_ids)
        for row in rows:
            mirror.write_folder(connection, draft / folder_of(row.address), row)
    return len(rows)


def _chosen(connection: sqlite3.Connection, tenant: str | None, session_ids: Sequence[str]) -> list[SessionRow]:
    query = f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant = coalesce(?, tenant)"
    if not session_ids:
        return [SessionRow.restore(columns) for columns in connection.execute(query, (tenant,))]
    rows = []
    for session_id in dict.fromkeys(session_ids):
        one = f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant = ? AND session_id = ?"
        if (columns := connection.execute(one, (tenant, session_id)).fetchone()) is None:
            raise no_such_session(session_id, str(tenant))
        rows.append(SessionRow.restore(columns))
    return rows


def no_such_session(session_id: str, tenant: str) -> SetupError:
    return SetupError(f"The tenant {tenant} has no session {session_id!r}; `agentkernel sessions list` gives the ids.")


@contextlib.contextmanager
def folder_made_whole(destination: Path) -> Iterator[Path]:
    """Gives a private draft, whose content arrives at the destination only if all went well."""
    try:
        if os.path.lexists(destination) and not (destination.is_dir() and not any(destination.iterdir())):
            raise SetupError(f"{destination} exists already; name a new folder, or an empty one.")
        is_new = not destination.exists()
        # An empty folder may be a mount point, which cannot be replaced.
        home = destination.parent if is_new else destination
        home.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=home))
        try:
            yield draft
            if is_new:
                draft.rename(destination)
            else:
                for path in list(draft.iterdir()):
                    path.rename(destination / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"Cannot copy to {destination} ({cause}); check both disks, and try again.") from None
