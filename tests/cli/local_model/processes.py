import time

import psutil


def wait_until_gone(process, timeout=30):
    """For a process that is not our child. A container may have no init to reap it, so a zombie counts as gone."""
    deadline = time.monotonic() + timeout
    try:
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            assert time.monotonic() < deadline, f"{process} is still running."
            time.sleep(0.02)
    except psutil.NoSuchProcess:
        pass
