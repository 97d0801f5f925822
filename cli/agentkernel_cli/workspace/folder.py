"""Opening files without leaving a folder.

A path is resolved first, and then opened from the root one name at a time with no link followed. So a link that is
swapped in between the two makes the open fail, and cannot redirect it.
"""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentkernel_cli.connection import unusable

Parts = tuple[str, ...]
"""A path below the root, with no link in it."""

# Git runs what its folder says, and a kernel's holds its settings and its record.
PRIVATE = frozenset([".git", ".aicore"])
_LARGEST_FILE = 16 << 20


class Refusal(Exception):
    """A sentence for the model."""


class Folder:
    def __init__(self, path: Path, read_only: Iterable[Path] = ()) -> None:
        self.root = Path(os.path.realpath(path.expanduser()))
        if not self.root.is_dir():
            raise unusable(f"{path} is not a folder; give one that exists.")
        self._read_only = {os.path.realpath(each.expanduser()).casefold() for each in read_only}

    def locate(self, path: str) -> Parts:
        if "\0" in path:
            raise Refusal("A path cannot hold a null character.")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise Refusal(f"{path} leads outside {self.root}; only files in that folder can be used.")
        return real.relative_to(self.root).parts

    @contextlib.contextmanager
    def directory(self, parts: Parts, *, create: bool = False) -> Iterator[int]:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        current = os.open(self.root, flags)
        try:
            for name in parts:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=current)
                parent, current = current, os.open(name, flags, dir_fd=current)
                os.close(parent)
            yield current
        finally:
            os.close(current)

    def read(self, path: str) -> bytes:
        *parents, name = self.locate(path) or (".",)
        with self.directory(tuple(parents)) as parent:
            # Opening a named pipe would otherwise wait for its writer.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            status = _of_a_file(os.fstat(descriptor), path)
            if status.st_size > _LARGEST_FILE:
                raise Refusal(f"{path} is over {_LARGEST_FILE >> 20} MiB; use head, tail or grep in the shell.")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read()
        finally:
            os.close(descriptor)

    def write(self, path: str, data: bytes) -> None:
        """By a rename, so that a crash leaves the old file whole, and a hard link's other names are not written to."""
        parts = self.locate(path) or (".",)
        is_private = not PRIVATE.isdisjoint(name.casefold() for name in parts)
        if is_private or str(self.root.joinpath(*parts)).casefold() in self._read_only:
            raise Refusal(f"{path} decides what programs do, so only an approved shell command can change it.")
        with self.directory(parts[:-1], create=True) as parent:
            try:
                earlier = _of_a_file(os.stat(parts[-1], dir_fd=parent, follow_symlinks=False), path)
            except FileNotFoundError:
                earlier = None
            if earlier and not earlier.st_mode & 0o222:
                raise Refusal(f"{path} is read-only.")
            _replace(parent, parts[-1], data, earlier)


def _of_a_file(status: os.stat_result, path: str) -> os.stat_result:
    if stat.S_ISDIR(status.st_mode):
        raise Refusal(f"{path} is a folder; glob lists the files in it.")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(f"{path} is not an ordinary file.")
    return status


def _replace(parent: int, name: str, data: bytes, earlier: os.stat_result | None) -> None:
    draft = f".agentkernel-{secrets.token_hex(8)}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent), "wb") as file:
            if earlier:
                os.fchmod(file.fileno(), earlier.st_mode & 0o777)
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), earlier.st_uid, earlier.st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)
