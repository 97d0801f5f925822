"""The files that guard a data folder: a lock, so only one process changes its sessions, and a migration marker."""

import os
from pathlib import Path

from filelock import FileLock, Timeout

from agentkernel_server.errors import SetupError

_MARKER = "migrated.txt"
_MARKER_TEXT = (
    "This folder's unfinished runs were copied to a cluster. No kernel starts on it while this file is here.\n"
)


def try_to_lock(data_dir: Path) -> FileLock | None:
    """Returns the lock, which the caller must release, or `None` if another process holds the lock."""
    lock = FileLock(data_dir / "kernel.lock", blocking=False)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        return None
    except OSError as error:
        raise SetupError(
            f"Cannot use {data_dir} ({error.strerror}); give --data-dir a folder that can be written."
        ) from None
    return lock


def mark_as_migrated(data_dir: Path) -> None:
    try:
        (data_dir / _MARKER).write_text(_MARKER_TEXT)
    except OSError as error:
        raise SetupError(
            f"Cannot write {data_dir / _MARKER} ({error.strerror}), so nothing was migrated; "
            "run this as the kernel's user, and check that the disk has free space."
        ) from None


def check_not_migrated(data_dir: Path) -> None:
    if os.path.exists(data_dir / _MARKER):
        raise SetupError(
            f"The unfinished runs in {data_dir} were migrated to a cluster, and here their tools would run again; "
            f"give --database-url and --redis-url, or if no node has served that database, delete {data_dir / _MARKER}."
        )
