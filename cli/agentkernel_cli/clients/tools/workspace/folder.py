"""Opens files without leaving the folder, and without touching anything that `protected.py` recognises.

A path is resolved first, and then opened from the root one name at a time with no link followed. So a link that is
swapped in between the two makes the open fail, and cannot redirect it.
"""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.workspace.observer import NO_OBSERVER, WriteObserver
from agentkernel_cli.clients.tools.workspace.protected import DEFAULT_DATA_DIR, Inspector, Protected, opened

Parts = tuple[str, ...]
"""A path below the root, with no link in it."""

# Files in .git can make git run programs, and the data folder holds a kernel's settings and database.
PRIVATE = frozenset([".git", DEFAULT_DATA_DIR])
_MAX_PATH_LENGTH = 4096
_MAX_FILE = 16 << 20


class Refusal(Exception):
    """The message is returned to the model as the tool's error."""


class ProtectedPath(Refusal):
    def __init__(self, path: object, kind: str) -> None:
        self.kind = kind
        self.reason = f"{path} is {kind}"
        super().__init__(f"{self.reason}, so only an approved shell command can read or change it.")


def resolve(path: Path) -> Path:
    """Returns the path with no link in it. Its end need not exist. Raises `OSError` if it cannot be resolved.

    Without `strict`, `realpath` takes any name that it cannot examine for a plain name, although it may be a link.
    """
    try:
        real = os.path.realpath(path)
        for each in (path, real):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if os.path.realpath(each, strict=True) != real:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        # `realpath` stops at the first missing name, so it has not seen the path's whole length.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.lstat(real)
    except RecursionError:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None
    return Path(real)


class Folder:
    def __init__(self, path: Path, mcp: Path | None = None, observer: WriteObserver = NO_OBSERVER) -> None:
        self.observer = observer
        try:
            self.root = resolve(path.expanduser())
            is_folder = self.root.is_dir()
        except OSError as error:
            raise usage_error(f"{path} cannot be resolved ({error.strerror}); give a folder that exists.") from None
        if not is_folder:
            raise usage_error(f"{path} is not a folder; give one that exists.")
        self._protected = Protected(self.root, mcp)

    def locate(self, path: str) -> Parts:
        if "\0" in path:
            raise Refusal("A path cannot hold a null character.")
        if len(path) > _MAX_PATH_LENGTH:
            raise Refusal(f"A path can have at most {_MAX_PATH_LENGTH} characters.")
        try:
            real = resolve(self.root / path)
        except OSError as error:
            raise Refusal(f"{path} cannot be resolved ({error.strerror}), so it cannot be used.") from None
        if not real.is_relative_to(self.root):
            raise Refusal(f"{path} leads outside {self.root}; only files in that folder can be used.")
        return real.relative_to(self.root).parts

    def inspector(self) -> Inspector:
        """For one tool call. Raises `ProtectedPath` if the root itself is protected, or is in a folder that is."""
        inspector = self._protected.now()
        for folder in (*reversed(self.root.parents), self.root):
            if kind := inspector.folder(folder.name, str(folder)):
                raise ProtectedPath(self.root, kind if folder == self.root else f"inside {folder}, {kind}")
        return inspector

    @contextlib.contextmanager
    def directory(self, parts: Parts, inspector: Inspector, *, create: bool = False) -> Iterator[int]:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        current = os.open(self.root, flags)
        try:
            for depth, name in enumerate(parts, 1):
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=current)
                parent, current = current, os.open(name, flags, dir_fd=current)
                os.close(parent)
                if kind := inspector.folder(name, ".", current):
                    raise ProtectedPath("/".join(parts[:depth]), kind)
            yield current
        finally:
            os.close(current)

    def read(self, path: str, inspector: Inspector | None = None) -> bytes:
        *parents, name = self.locate(path) or (".",)
        inspector = inspector or self.inspector()
        with self.directory(tuple(parents), inspector) as parent, opened(name, parent) as descriptor:
            status = os.fstat(descriptor)
            if kind := inspector.entry(name, descriptor):
                raise ProtectedPath(path, kind)
            if _require_file(status, path).st_size > _MAX_FILE:
                raise Refusal(f"{path} is over {_MAX_FILE >> 20} MiB; use head, tail or grep in the shell.")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read()

    def write(self, path: str, data: bytes) -> None:
        """Writes through a rename, so that a crash leaves the old file intact and other hard links are unchanged."""
        parts = self.locate(path) or (".",)
        inspector = self.inspector()
        if kind := self._protected.new_file(self.root.joinpath(*parts), data):
            raise Refusal(f"{path} would be {kind}, so only an approved shell command can write it.")
        if not PRIVATE.isdisjoint(name.casefold() for name in parts):
            raise Refusal(f"{path} decides what programs do, so only an approved shell command can change it.")
        with self.directory(parts[:-1], inspector, create=True) as parent:
            try:
                earlier = _require_file(os.stat(parts[-1], dir_fd=parent, follow_symlinks=False), path)
            except FileNotFoundError:
                earlier = None
            if earlier:
                with opened(parts[-1], parent) as descriptor:
                    if kind := inspector.entry(parts[-1], descriptor):
                        raise ProtectedPath(path, kind)
                if not earlier.st_mode & 0o222:
                    raise Refusal(f"{path} is read-only.")
            with self.observer.writing(self.root.joinpath(*parts), data):
                _replace(parent, parts[-1], data, earlier)


def _require_file(status: os.stat_result, path: str) -> os.stat_result:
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
