"""Scans the watched folder, leaving out what git ignores and what is protected."""

import contextlib
import hashlib
import os
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.workspace.folder import PRIVATE, Folder, Parts, ProtectedPath
from agentkernel_cli.clients.tools.workspace.gitignore import Ignores, is_ignored, parse_rules
from agentkernel_cli.clients.tools.workspace.protected import Inspector, opened

MAX_HASHED_BYTES = 1 << 20
# A file can change twice within one tick of its file system's clock, so a recent file's times prove nothing.
_COARSEST_TICK_SECONDS = 2


@dataclass
class Scan:
    """Paths are relative to the root."""

    files: dict[str, str] = field(default_factory=dict)
    """Each file's fingerprint."""
    folders: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    """The files and folders that exist, but are ignored, protected or unreadable."""

    def hides(self, path: str) -> bool:
        while path and path not in self.skipped:
            path = path.rpartition("/")[0]
        return bool(path)


def fingerprint(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


class Tree:
    def __init__(self, folder: Folder) -> None:
        self.root = folder.root
        self._folder = folder
        self._cache: dict[str, tuple[tuple[int, ...], str]] = {}
        self._outputs = set()
        for descriptor in (1, 2):
            with contextlib.suppress(OSError):
                status = os.fstat(descriptor)
                self._outputs.add((status.st_dev, status.st_ino))

    def scan(self, only: Parts = ()) -> Scan:
        """`only` restricts the scan to one path. Raises a `KernelError` if the root cannot be watched."""
        found = Scan()
        try:
            inspector = self._folder.inspector()
            pending = self._visit("", _inherited_ignores(self.root), only, inspector, found)
        except ProtectedPath as refusal:
            raise usage_error(f"{refusal.reason}; watch another folder.") from None
        except (FileNotFoundError, NotADirectoryError):
            raise usage_error(f"{self.root} was deleted or moved, so watching has stopped.") from None
        except OSError as error:
            raise usage_error(f"{self.root} cannot be read ({error.strerror}); check its permissions.") from None
        while pending:
            folder, ignores = pending.pop()
            try:
                pending += self._visit(folder, ignores, only, inspector, found)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                found.skipped.add(folder)
        if not only:
            self._cache = {path: each for path, each in self._cache.items() if path in found.files}
        return found

    def _visit(
        self, folder: str, above: Ignores, only: Parts, inspector: Inspector, found: Scan
    ) -> list[tuple[str, Ignores]]:
        """Adds a folder's files to `found`, and returns its subfolders."""
        location = self.root / folder
        ignores, subfolders = _ignores_in(location, above), []
        depth = len(location.parts) - len(self.root.parts)
        with os.scandir(location) as scan:
            entries = [entry for entry in scan if only[depth : depth + 1] in ((), (entry.name,))]
        found.folders.add(folder)
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            try:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name in PRIVATE or is_ignored((*location.parts, entry.name), is_folder, ignores):
                    found.skipped.add(path)
                elif is_folder and not inspector.folder(entry.name, entry.path):
                    subfolders.append((path, ignores))
                elif not is_folder and (value := self._fingerprint(path, entry, inspector)):
                    found.files[path] = value
                else:
                    found.skipped.add(path)
            except FileNotFoundError:
                pass
            except OSError:
                found.skipped.add(path)
        return subfolders

    def _fingerprint(self, path: str, entry: os.DirEntry[str], inspector: Inspector) -> str | None:
        """Returns `None` for a file that is not watched."""
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISLNK(status.st_mode):
            return f"link to {os.readlink(entry)}"
        if not stat.S_ISREG(status.st_mode) or (status.st_dev, status.st_ino) in self._outputs:
            return None
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (cached := self._cache.get(path)) and cached[0] == version:
            return cached[1]
        is_settled = time.time() - status.st_ctime > _COARSEST_TICK_SECONDS
        with opened(entry.path, None) as descriptor:
            if inspector.entry(entry.name, descriptor):
                return None
            is_large = status.st_size > MAX_HASHED_BYTES
            value = str(version[:3]) if is_large else fingerprint(os.read(descriptor, status.st_size))
        if is_settled:
            self._cache[path] = version, value
        return value


def _inherited_ignores(root: Path) -> Ignores:
    """The rules from the top of the repository down to the root's parent."""
    ignores: Ignores = []
    in_repository = False
    for parent in reversed(root.parents):
        if in_repository := in_repository or os.path.lexists(parent / ".git"):
            ignores = _ignores_in(parent, ignores)
    # A folder that the user names is watched even if it is ignored.
    return [] if is_ignored(root.parts, True, ignores) else ignores


def _ignores_in(folder: Path, above: Ignores) -> Ignores:
    files = [folder / ".gitignore"]
    if os.path.lexists(git := folder / ".git"):
        # In a worktree or a submodule, .git is a file that names the real folder.
        git = folder / os.fsdecode(_read(git).removeprefix(b"gitdir:").strip() or b".git")
        common = git / os.fsdecode(_read(git / "commondir").strip())
        above, files = [], [common / "info/exclude", *files]
    return [*above, *((len(folder.parts), parse_rules(data)) for file in files if (data := _read(file)))]


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError), opened(str(path), None) as descriptor:
        return os.read(descriptor, os.fstat(descriptor).st_size)
    return b""
