"""Checks the paths that a read-only command would read, and keeps recursive commands out of protected paths.

Each path is opened from the root one name at a time, with no link followed. Any error but a missing file is a refusal.
"""

import errno
import itertools
import os
import re
import shlex
import stat
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath
from agentkernel_cli.clients.tools.workspace.protected import opened
from agentkernel_cli.clients.tools.workspace.read_only import NotReadOnly, Words, parse_read_only

_TAKES_NUMBER = {"grep": ("-A", "-B", "-C", "-m"), "head": ("-c", "-n"), "tail": ("-c", "-n")}
# Linux allows one argument, here that of `bash -c`, 128 KiB.
_MAX_COMMAND_BYTES = 120_000
_MAX_CHECK_SECONDS = 20
_TOO_MANY_FILES = "it covers too many files to check; name a smaller folder, or use the glob and grep tools"


@dataclass(frozen=True)
class ReadOnlyCommand:
    text: str
    """Rebuilt from the parsed words, so that the shell cannot interpret the command differently from the parser."""
    skipped: frozenset[str]
    """The reason for each file or folder that `grep -r` or `ls -R` must skip."""


def as_read_only(command: str, folder: Folder) -> ReadOnlyCommand:
    pieces = parse_read_only(command)
    try:
        checker = _Checker(folder)
        text = " ".join(piece if isinstance(piece, str) else shlex.join(checker.checked(piece)) for piece in pieces)
    except ProtectedPath as refusal:
        raise NotReadOnly(refusal.reason) from None
    except OSError as error:
        raise NotReadOnly(f"the workspace cannot be checked ({error.strerror})") from None
    except RecursionError:
        raise NotReadOnly("its folders are nested too deeply to check") from None
    if len(os.fsencode(text)) > _MAX_COMMAND_BYTES:
        raise NotReadOnly(_TOO_MANY_FILES if checker.skipped else "it is too long")
    return ReadOnlyCommand(text, frozenset(checker.skipped))


class _Checker:
    def __init__(self, folder: Folder) -> None:
        self.skipped: set[str] = set()
        self._folder = folder
        self._inspector = folder.inspector()
        self._deadline = time.monotonic() + _MAX_CHECK_SECONDS

    def checked(self, words: Words) -> Words:
        program = words[0]
        if program in ("echo", "pwd"):
            return words
        options, paths = _options_and_operands(words)
        letters = {letter for option in options if not option.startswith("--") for letter in option}
        if program == "grep":
            if not paths:
                return words
            options += ["-e", paths.pop(0)]
        folders = {path for path in paths if self._check(path)}
        if program == "grep" and "r" in letters:
            return self._recursive_grep(options, paths, folders)
        if program == "ls" and "R" in letters and "d" not in letters:
            return self._recursive_ls(options, paths, folders, with_dot_names=not letters.isdisjoint("aA"))
        return [program, *options, "--", *paths]

    def _check(self, path: str) -> bool:
        """Returns whether the path is a folder."""
        parts = PurePosixPath(path).parts
        if path.startswith("/") or ".." in parts:
            raise NotReadOnly(f"{path} may lead outside the workspace")
        *parents, name = parts or (".",)
        try:
            with self._folder.directory(tuple(parents), self._inspector) as parent:
                mode = os.lstat(name, dir_fd=parent).st_mode
                if stat.S_ISLNK(mode):
                    raise OSError(errno.ELOOP, "It is a link")
                if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                    with opened(name, parent) as descriptor:
                        if kind := self._inspector.entry(name, descriptor):
                            raise ProtectedPath(path, kind)
                return stat.S_ISDIR(mode)
        except FileNotFoundError:
            return False
        except OSError as error:
            # Opening a link as a folder fails with ENOTDIR, as opening a file does.
            raise NotReadOnly(f"{path} has a link in it, or cannot be resolved ({error.strerror})") from None

    def _recursive_grep(self, options: Words, paths: Words, folders: set[str]) -> Words:
        """--exclude-dir goes by name alone, and would hide other folders too. So the safe paths are named instead."""
        filters = [each.split("=") for each in options[:-2] if each.startswith("--")]
        excluded = [pattern for option, pattern in filters if option == "--exclude-dir"]
        safe: Words = []
        # With no path, grep searches "." and prints names without "./".
        for path in paths or [""]:
            if paths and path not in folders:
                safe.append(path)
                continue
            if path and any(_matches_operand(path.rstrip("/"), pattern) for pattern in excluded):
                continue
            with self._folder.directory(PurePosixPath(path).parts, self._inspector) as descriptor:
                below = self._searchable(path, descriptor, excluded)
            for (option, pattern), each in itertools.product(filters, below or []):
                if _matches_operand(each, pattern) and not fnmatchcase(os.path.basename(each), pattern):
                    raise NotReadOnly(f"{option}={pattern} would match too much here; use the grep tool")
            safe += [path] if below is None else below
        if safe == (paths or [""]):
            return ["grep", *options, "--", *paths]
        return ["grep", "-H", *options, "--", *(["./-" if each == "-" else each for each in safe] or [os.devnull])]

    def _searchable(self, path: str, descriptor: int, excluded: list[str]) -> Words | None:
        """Returns `None` if all of the folder may be searched, or else the paths below it that may."""
        safe: Words = []
        is_whole = True
        for name, is_folder in self._entries(descriptor):
            # With other characters in a name, grep's matching depends on the locale.
            if is_folder and re.fullmatch("[ -~]+", name) and any(fnmatchcase(name, each) for each in excluded):
                continue
            child = os.path.join(path, name)
            try:
                with opened(name, descriptor) as entry:
                    if kind := self._inspector.entry(name, entry):
                        raise ProtectedPath(child, kind)
                    below = self._searchable(child, entry, excluded) if is_folder else None
            except (ProtectedPath, OSError) as error:
                self._skip(child, error)
                below = []
            safe += [child] if below is None else below
            is_whole &= below is None
        return None if is_whole else safe

    def _recursive_ls(self, options: Words, paths: Words, folders: set[str], *, with_dot_names: bool) -> Words:
        """Given each folder by name, ls prints what it would with -R."""
        safe: Words = []
        is_whole = True

        def add_folders_in(path: str, descriptor: int) -> None:
            nonlocal is_whole
            for name, is_folder in self._entries(descriptor):
                if is_folder and (with_dot_names or not name.startswith(".")):
                    child = os.path.join(path, name)
                    try:
                        with opened(name, descriptor) as entry:
                            if kind := self._inspector.entry(name, entry):
                                raise ProtectedPath(child, kind)
                            add_folders_in(child, entry)
                        safe.append(child)
                    except (ProtectedPath, OSError) as error:
                        self._skip(child, error)
                        is_whole = False

        for path in paths or ["."]:
            safe.append(path)
            if not paths or path in folders:
                with self._folder.directory(PurePosixPath(path).parts, self._inspector) as descriptor:
                    add_folders_in(path, descriptor)
        if is_whole:
            return ["ls", *options, "--", *paths]
        return ["ls", *(flat for each in options if (flat := each.replace("R", "")) != "-"), "--", *safe]

    def _entries(self, descriptor: int) -> list[tuple[str, bool]]:
        """Returns the names of files and folders, each with whether it is a folder. Recursion follows no link."""
        if time.monotonic() > self._deadline:
            raise NotReadOnly(_TOO_MANY_FILES)
        with os.scandir(descriptor) as scan:
            return sorted(
                (entry.name, is_folder)
                for entry in scan
                if (is_folder := entry.is_dir(follow_symlinks=False)) or entry.is_file(follow_symlinks=False)
            )

    def _skip(self, path: str, error: ProtectedPath | OSError) -> None:
        if isinstance(error, ProtectedPath):
            self.skipped.add(error.reason)
        elif not isinstance(error, FileNotFoundError):
            self.skipped.add(f"{path} cannot be checked ({error.strerror})")


def _matches_operand(path: str, pattern: str) -> bool:
    """In recursion grep matches a pattern against the last name. For an operand it tries each suffix of the path."""
    return fnmatchcase(f"/{path}", f"*/{pattern}")


def _options_and_operands(words: Words) -> tuple[Words, Words]:
    """Joins an option to its number, so that no program can take a different word for a path than we do."""
    options, operands = [], []
    arguments = iter(words[1:])
    for word in arguments:
        if word in _TAKES_NUMBER.get(words[0], ()):
            if not re.fullmatch(r"[+-]?[0-9]+[a-zA-Z]{0,3}", number := next(arguments, "")):
                raise NotReadOnly(f"{word} is not followed by a number")
            options.append(word + number)
        elif word.startswith("-"):
            options.append(word)
        else:
            operands.append(word)
    return options, operands
