"""A data folder whose unfinished runs have moved to a cluster. If it finished them too, their tools would run twice."""

import os
from pathlib import Path

from agentkernel_server.errors import SetupError

_MARK = "migrated.txt"
_WORDS = "This folder's unfinished runs were copied to a cluster. No kernel starts on it while this file is here.\n"


def mark_as_migrated(data_dir: Path) -> None:
    try:
        (data_dir / _MARK).write_text(_WORDS)
    except OSError as error:
        raise SetupError(
            f"Cannot write {data_dir / _MARK} ({error.strerror}), so nothing was migrated; "
            "run this as the kernel's user, on a disk with room."
        ) from None


def check_not_migrated(data_dir: Path) -> None:
    if os.path.exists(data_dir / _MARK):
        raise SetupError(
            f"The unfinished runs in {data_dir} were migrated to a cluster, and here their tools would run again; "
            f"give --database-url and --redis-url, or if no node has served that database, delete {data_dir / _MARK}."
        )
