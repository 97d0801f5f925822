"""How much memory this process uses, and how much the operating system allows it."""

import contextlib
import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_UNKNOWN_LIMIT = 8 << 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def used_bytes() -> int:
    """Returns the resident memory that no file backs, or 0 where there is no /proc."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = file.read(256).split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def allowed_bytes(root: Path = Path("/")) -> int:
    """Returns the lowest limit of the machine, the process's cgroups and its rlimits."""
    return min((*_cgroup_limits(root), *_system_limits()), default=_UNKNOWN_LIMIT)


def _system_limits() -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    yield os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            # These count address space, and orjson briefly reserves over ten times the size of a text.
            yield limit // 2


def _cgroup_limits(root: Path) -> Iterator[int]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # A group with no limit has the value "max".
                yield int((root / "sys/fs/cgroup" / mount / each / name).read_text())


@cache
def _glibc() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libc.so.6")
    except OSError:
        return None


def return_large_blocks_at_once() -> None:
    """By default, glibc learns to keep freed blocks of up to 32 MiB, in a separate heap for each thread."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)


def return_free_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)
