"""Safe terminal output. Text from a model or a tool is untrusted, and may contain escape sequences."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from cyclopts import Parameter

AsJson = Annotated[bool, Parameter(name="--json", negative=())]
Notify = Callable[[str], None]
"""Shows a message to the user."""

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Control characters, Unicode line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def readable(text: str) -> str:
    return _UNSAFE.sub(lambda found: _escaped(found[0]), text.replace("\r", ""))


def one_line(text: str) -> str:
    return readable(" ".join(text.split()))


def exact(text: str) -> str:
    """For text that a person must approve: one line, with every invisible character escaped and none dropped."""
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def input_lines(tool_input: dict[str, Any]) -> list[str]:
    """Formats a tool call's whole input. Continuation lines are marked, so that they cannot look like other fields."""
    lines = []
    for name, value in tool_input.items():
        first, *rest = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split("\n")
        lines += [exact(f"{name}: {first}"), *(f"  ↳ {exact(line)}" for line in rest)]
    return lines


def without_controls(text: str) -> str:
    return _CONTROLS.sub("", text)


def encodable(text: str) -> str:
    """Escapes each character that stdout's encoding cannot represent."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def to_stderr(text: str) -> None:
    # A closed terminal must not stop the command from cleaning up.
    with contextlib.suppress(OSError):
        print(f"agentkernel: {without_controls(text)}", file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Replaces unprintable characters with spaces, and escapes characters that stdout cannot encode."""
    return encodable("".join(character if character.isprintable() else " " for character in text))


def print_table(head: list[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [head, *([printable("-" if value in (None, "") else str(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
