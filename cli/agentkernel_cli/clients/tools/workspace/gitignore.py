"""Applies .gitignore files as git does: to one entry at a time, in a walk that does not enter ignored folders."""

import contextlib
from functools import lru_cache

import regex
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from agentkernel_cli.clients.text import NotText, decode_text

# A character class in pathspec's regex, apart from the `[^/]` that stands for `*` and `?`.
_CLASS = regex.compile(r"(?:\\.|\[\^/\])(*SKIP)(*FAIL)|\[\^?\]?[^\]]*\]", regex.DOTALL)


class Rules:
    """The patterns of one file."""

    def __init__(self, text: str) -> None:
        self.patterns: list[tuple[regex.Pattern[str], bool, bool]] = []
        """Each pattern, whether it ignores, and whether it is only for folders. The last line comes first."""
        for line in reversed(text.split("\n")):
            line = regex.sub(r"(?<!\\) +$", "", line.removesuffix("\r"))
            # pathspec's patterns also match what is inside a folder, which breaks a `!` for that folder or its files.
            # So they must match the whole path here, and for that a final `*` or `**` has to stand for a name.
            whole = regex.sub(r"(?<=^!?|/)\*\*$", "**/*", line.removesuffix("/"))
            whole = regex.sub(r"(?<=^!?|/)\*$", "?*", whole)
            whole = regex.sub(r"(?<!\\) $", r"\\ ", whole)  # A space before the final slash is part of the name.
            with contextlib.suppress(ValueError, regex.error):  # Git skips a bad line too.
                source, ignores = GitIgnoreSpecPattern.pattern_to_regex(whole)
                if source is not None:
                    source = _CLASS.sub(r"(?!/)\g<0>", source)  # In git, `[!a]` does not match a slash.
                    self.patterns.append((regex.compile(source, regex.DOTALL), bool(ignores), line.endswith("/")))


Ignores = list[tuple[int, Rules]]
"""The rules of each file above an entry, with the depth of the file's folder. Later files take precedence."""


@lru_cache(maxsize=1024)
def parse_rules(data: bytes) -> Rules:
    try:
        return Rules(decode_text(data))
    except NotText:
        return Rules("")


def is_ignored(parts: tuple[str, ...], is_folder: bool, ignores: Ignores) -> bool:
    verdicts = (_verdict(rules, "/".join(parts[depth:]), is_folder) for depth, rules in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


@lru_cache(maxsize=1 << 17)
def _verdict(rules: Rules, path: str, is_folder: bool) -> bool | None:
    for pattern, ignores, only_folders in rules.patterns:
        if (is_folder or not only_folders) and pattern.fullmatch(path):
            return ignores
    return None
