"""A session's `shared_tools`: the names and globs that choose among its tenant's shared tools."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from agentkernel_server.errors import KernelError

_MAX_GLOBS = 256
_MAX_CHARACTERS = 8192
_MAX_COSTLY_CHARACTERS = 128


def _globs(choices: Sequence[str]) -> list[str]:
    return [choice for choice in set(choices) if "*" in choice or "?" in choice or "[" in choice]


def _costly_characters(glob: str) -> int:
    """The text after a `*` is tried at each position of each name, and a `[` is slow to compile."""
    found = re.search(r"\*.|\[", glob, re.DOTALL)
    return len(glob) - found.start() if found else 0


def check_choices(choices: Sequence[str]) -> None:
    globs = _globs(choices)
    if (
        len(globs) > _MAX_GLOBS
        or sum(map(len, globs)) > _MAX_CHARACTERS
        or sum(map(_costly_characters, globs)) > _MAX_COSTLY_CHARACTERS
    ):
        raise KernelError(
            "limit_exceeded",
            "shared_tools has too many globs, or too long ones; list names instead, or globs with one * at the end.",
        )


def chooser(choices: Sequence[str]) -> Callable[[str], bool]:
    names, globs = set(choices), _globs(choices)
    pattern = re.compile("|".join(map(fnmatch.translate, sorted(globs)))) if globs else None
    return lambda name: name in names or (pattern is not None and pattern.match(name) is not None)
