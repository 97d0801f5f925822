"""The tools `glob` and `grep`, and the overview of a folder. The tools' docstrings are sent to the model."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import regex
from wcmatch import glob

from agentkernel_cli.clients.tools.workspace.files import MAX_OUTPUT, lines_of, read_text
from agentkernel_cli.clients.tools.workspace.folder import PRIVATE, Folder, Parts, ProtectedPath, Refusal
from agentkernel_cli.clients.tools.workspace.gitignore import Ignores, is_ignored, parse_rules
from agentkernel_cli.clients.tools.workspace.protected import Inspector

_LISTED_FILES = 100
_MAX_LINE = 300
_SEARCH_SECONDS = 30
_MATCH_SECONDS = 1


class Search:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def glob(self, pattern: str, path: str = ".") -> str:
        """List the workspace's files whose names fit a pattern.

        Args:
            pattern: Such as *.py, which fits at any depth, or src/**/*.{js,ts}.
            path: The folder to look in.
        """
        return _capped(self._files(path, pattern, self._folder.inspector()), "No file fits.")

    def grep(self, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
        """Search the text of the workspace's files. Gives path:line:text for each match.

        It skips what git ignores, a kernel's data and MCP files.

        Args:
            pattern: A regular expression.
            path: The file or folder to look in.
            glob: Only files whose names fit this.
        """
        try:
            wanted = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
        except regex.error as error:
            raise Refusal(f"pattern is not a regular expression ({error}); put \\ before a literal mark.") from None

        def matches() -> Iterator[str]:
            inspector = self._folder.inspector()
            for name in self._files(path, glob, inspector):
                try:
                    lines = lines_of(read_text(self._folder.read(name, inspector), name))
                except (Refusal, OSError):
                    if self._folder.locate(path) == tuple(name.split("/")):
                        raise
                    continue
                for number, line in enumerate((each.rstrip("\r\n") for each in lines), 1):
                    if found := wanted.search(line, timeout=_MATCH_SECONDS, concurrent=True):
                        start = 0 if len(line) <= _MAX_LINE else max(found.start() - _MAX_LINE // 2, 0)
                        yield f"{name}:{number}:{line[start : start + _MAX_LINE]}"

        return _capped(matches(), "Nothing matches.")

    def overview(self) -> str:
        """Lists the top two levels of the folder. If there are too many entries, the top level has priority."""
        try:
            inspector = self._folder.inspector()
        except ProtectedPath as refusal:
            return f"[{refusal}]"
        ignores = self._ignores((), [], inspector)
        top = self._entries((), ignores, inspector)
        below = (
            entry
            for parts, is_folder in top
            if is_folder
            for entry in self._entries(parts, self._ignores(parts, ignores, inspector), inspector)
        )
        entries = [*top, *islice(below, _LISTED_FILES + 1)]
        names = sorted(_shown(parts) + "/" * is_folder for parts, is_folder in entries[:_LISTED_FILES])
        more = ["[There are more; glob lists them.]"] if len(entries) > _LISTED_FILES else []
        return "\n".join(names + more) or "[It is empty.]"

    def _files(self, path: str, pattern: str, inspector: Inspector) -> Iterator[str]:
        start, fits = self._folder.locate(path), _matcher(pattern.removeprefix(f"{self._folder.root}/"))
        if not self._is_folder(path, start, inspector):
            yield "/".join(start)
            return
        ignores: Ignores = []
        for depth in range(len(start)):
            ignores = self._ignores(start[:depth], ignores, inspector)
        # If the caller names an ignored folder, search it anyway.
        pending = [(start, [] if is_ignored(start, True, ignores) else ignores)]
        deadline = time.monotonic() + _SEARCH_SECONDS
        while pending:
            folder, above = pending.pop()
            ignores = self._ignores(folder, above, inspector)
            entries = self._entries(folder, ignores, inspector)
            pending += [(parts, ignores) for parts, is_folder in reversed(entries) if is_folder]
            for parts, is_folder in entries:
                if time.monotonic() > deadline:
                    raise TimeoutError
                if not is_folder and fits("/".join(parts[len(start) :])):
                    yield "/".join(parts)

    def _is_folder(self, path: str, parts: Parts, inspector: Inspector) -> bool:
        """Raises if the path is missing, or is a folder that cannot be searched."""
        try:
            with self._folder.directory(parts[:-1], inspector) as parent:
                status = os.lstat(parts[-1] if parts else ".", dir_fd=parent)
        except (FileNotFoundError, NotADirectoryError):
            raise Refusal(f"There is no {path}.") from None
        if not stat.S_ISDIR(status.st_mode):
            return False
        with self._folder.directory(parts, inspector):
            return True

    def _entries(self, folder: Parts, ignores: Ignores, inspector: Inspector) -> list[tuple[Parts, bool]]:
        """Returns each entry, and whether it is a folder. A link does not count as a folder, so it is not followed."""
        try:
            with self._folder.directory(folder, inspector) as descriptor, os.scandir(descriptor) as scan:
                found = [((*folder, entry.name), entry.is_dir(follow_symlinks=False)) for entry in scan]
        except (ProtectedPath, OSError):
            return []
        return sorted(each for each in found if each[0][-1] not in PRIVATE and not is_ignored(*each, ignores))

    def _ignores(self, folder: Parts, above: Ignores, inspector: Inspector) -> Ignores:
        path = "/".join((*folder, ".gitignore"))
        with contextlib.suppress(Refusal, OSError):
            return [*above, (len(folder), parse_rules(self._folder.read(path, inspector)))]
        return above


def _matcher(pattern: str) -> Callable[[str], bool]:
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE
    choices = [regex.compile(each) for each in glob.translate(pattern.removeprefix("./"), flags=flags)[0]]
    return lambda name: any(choice.match(name, timeout=_MATCH_SECONDS) for choice in choices)


def _shown(parts: Parts) -> str:
    return _printable("/".join(parts))


def _printable(text: str) -> str:
    """A file's name need not be UTF-8, and may hold a line break."""
    return text.encode(errors="replace").decode().replace("\n", "\\n")


def _capped(lines: Iterable[str], if_none: str) -> str:
    text = ""
    try:
        for line in lines:
            if len(text) + len(line) > MAX_OUTPUT:
                return f"{text}[There are more; narrow the search.]"
            text += f"{_printable(line)}\n"
    except TimeoutError:
        return f"{text}[The search was stopped for taking too long; narrow it, or simplify the pattern.]"
    return text or if_none
