"""Changes text without changing its line endings. A model writes LF, whatever the file has."""

import difflib
import re
from collections import Counter

# Aligning lines takes quadratic time. Above this many, the changed lines are paired by position.
_MAX_ALIGNED_LINES = 5000


class LineEndings:
    """The line endings of one file."""

    def __init__(self, text: str) -> None:
        # Where there are LFs, a lone CR is data, as in a log of a progress bar.
        self._ending = re.compile(r"\r\n|\r|\n" if "\r" in text and "\n" not in text else r"\r\n|(?<!\r)\n")
        self._usual = next(iter(Counter(self._ending.findall(text)).most_common(1)), (None,))[0]

    def pattern(self, text: str) -> re.Pattern[str]:
        """Matches `text` with any line endings."""
        return re.compile(f"(?:{self._ending.pattern})".join(map(re.escape, self._ending.split(text))))

    def keep(self, old: str, new: str) -> str:
        """Returns `new`, with each line ended as the line of `old` that it keeps or replaces."""
        if self._usual is None:
            return new
        old_lines, old_endings = self._ending.split(old), self._ending.findall(old)
        *new_lines, rest = self._ending.split(new)
        endings = [self._usual] * len(new_lines)
        for old_range, new_range in _aligned(old_lines[:-1], new_lines):
            for old_index, new_index in zip(old_range, new_range, strict=False):
                endings[new_index] = old_endings[old_index]
        return "".join(line + ending for line, ending in zip(new_lines, endings, strict=True)) + rest


def _aligned(old: list[str], new: list[str]) -> list[tuple[range, range]]:
    """Returns the parts that correspond."""
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    old_rest, new_rest = range(start, len(old) - end), range(start, len(new) - end)
    parts = [(range(start), range(start)), (range(old_rest.stop, len(old)), range(new_rest.stop, len(new)))]
    if max(len(old_rest), len(new_rest)) > _MAX_ALIGNED_LINES:
        return [*parts, (old_rest, new_rest)]
    matcher = difflib.SequenceMatcher(None, old[start : old_rest.stop], new[start : new_rest.stop])
    return parts + [(old_rest[a:b], new_rest[c:d]) for _, a, b, c, d in matcher.get_opcodes()]


def _common_length(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))
