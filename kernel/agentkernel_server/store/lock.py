"""One process at a time changes the sessions of a data folder."""

from pathlib import Path

from filelock import FileLock, Timeout

from agentkernel_server.errors import SetupError


def try_to_lock(data_dir: Path) -> FileLock | None:
    """Gives the lock, which the caller releases, or `None` if another process has it."""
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
