"""Text made safe for a terminal. A model or a tool has read strangers' words, so what it says counts as theirs."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from cyclopts import Parameter

AsJson = Annotated[bool, Parameter(name="--json", negative=())]
Note = Callable[[str], None]
"""Takes a sentence for the user."""

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Controls, the marks that reorder a line, and the separators that only some libraries take for line ends.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def readable(text: str) -> str:
    return _STEERING.sub(lambda found: _escaped(found[0]), text.replace("\r", ""))


def one_line(text: str) -> str:
    return readable(" ".join(text.split()))


def exact(text: str) -> str:
    """For what a person approves: on one line, with nothing dropped and nothing invisible."""
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def input_lines(tool_input: dict[str, Any]) -> list[str]:
    """All of a call's input. A value's further lines are marked, so that none can pose as another field."""
    lines = []
    for name, value in tool_input.items():
        first, *rest = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split("\n")
        lines += [exact(f"{name}: {first}"), *(f"  ↳ {exact(line)}" for line in rest)]
    return lines


def without_controls(text: str) -> str:
    return _CONTROLS.sub("", text)


def encodable(text: str) -> str:
    """With an escape for each character that stdout's encoding lacks."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def to_stderr(text: str) -> None:
    # A terminal that has been closed must not keep a command from cleaning up.
    with contextlib.suppress(OSError):
        print(f"agentkernel: {without_controls(text)}", file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Stored text must not steer the terminal, nor fail in its encoding."""
    return encodable("".join(character if character.isprintable() else " " for character in text))


def print_table(head: list[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [head, *([printable("-" if value in (None, "") else str(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
