"""Backups and exports. Each is a consistent snapshot, and can be taken while a kernel runs."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agentkernel_server.errors import SetupError
from agentkernel_server.store.queries.policies import ALL_OF_ANCESTORS
from agentkernel_server.store.rows import SESSION_COLUMNS, SessionRow
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.session_files.paths import folder_of
from agentkernel_server.store.sqlite.database import DATABASE_NAME, connect


def back_up(data_dir: Path, destination: Path, extra_files: Sequence[str]) -> int:
    """Makes a data folder with the database and the files in `extra_files`. Returns the number of sessions."""
    with atomic_folder(destination) as temporary:
        copy = temporary / DATABASE_NAME
        copy.touch(mode=0o600)
        # Not through `connect`, which would migrate the database under a kernel of an earlier release.
        with contextlib.closing(sqlite3.connect(data_dir / DATABASE_NAME, isolation_level=None)) as source:
            source.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(copy.absolute()),))
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as backup:
            # Makes a kernel that starts on the copy write the session files.
            count = backup.execute("UPDATE sessions SET files_dirty = 1").rowcount
        for name in extra_files:
            if (data_dir / name).is_file():
                shutil.copyfile(data_dir / name, temporary / name)
        for path in temporary.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
    return count


def export(data_dir: Path, destination: Path, tenant: str | None, session_ids: Sequence[str]) -> int:
    """Writes session folders in the layout of a data folder. Returns the number of sessions."""
    with atomic_folder(destination) as temporary, contextlib.closing(connect(data_dir)) as connection:
        connection.execute("BEGIN")
        rows = list(map(SessionRow.restore, _selected_rows(connection, tenant, session_ids)))
        for row in rows:
            folder = temporary / folder_of(row.address)
            mirror.write_folder(connection, folder, row)
            if row.address.is_child:
                mirror.add_ancestor_gates(folder, connection.execute(ALL_OF_ANCESTORS, (row.session_key,)))
    return len(rows)


def _selected_rows(connection: sqlite3.Connection, tenant: str | None, session_ids: Sequence[str]) -> Iterator[Any]:
    query = f"SELECT {SESSION_COLUMNS} FROM sessions WHERE tenant ="
    if not session_ids:
        yield from connection.execute(f"{query} coalesce(?, tenant)", (tenant,))
    for session_id in dict.fromkeys(session_ids):
        if (columns := connection.execute(f"{query} ? AND session_id = ?", (tenant, session_id)).fetchone()) is None:
            raise no_such_session(session_id, str(tenant))
        yield columns


def no_such_session(session_id: str, tenant: str) -> SetupError:
    return SetupError(f"The tenant {tenant} has no session {session_id!r}; `agentkernel sessions list` shows the ids.")


@contextlib.contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """Yields a private temporary folder. Its content moves to `destination` only if the block succeeds."""
    try:
        if os.path.lexists(destination) and not (destination.is_dir() and not any(destination.iterdir())):
            raise SetupError(f"{destination} exists already; name a new folder, or an empty one.")
        is_new = not destination.exists()
        # An empty folder may be a mount point, which cannot be replaced.
        parent = destination.parent if is_new else destination
        parent.mkdir(parents=True, exist_ok=True)
        temporary = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=parent))
        try:
            yield temporary
            if is_new:
                temporary.rename(destination)
            else:
                for path in list(temporary.iterdir()):
                    path.rename(destination / path.name)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"Cannot copy to {destination} ({cause}); check both disks, and try again.") from None
