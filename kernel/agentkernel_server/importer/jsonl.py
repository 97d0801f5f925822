"""JSON and JSON Lines files as editors and crashes leave them. Every complaint names its place and quotes no value."""

import codecs
import contextlib
from collections.abc import Iterator
from pathlib import Path

import orjson
import pydantic_core
from pydantic import ValidationError

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.util.text_files import read_text

_PADDING = b" \t\0"
# orjson reads deeper nesting than it writes, and frames wrap what is stored in a few more levels.
_WRAPPING = 32


class InvalidRecord(ValueError):
    """What is wrong with a record, for `blaming` to place."""


@contextlib.contextmanager
def error_location(place: object, field: str = "") -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
        path = ".".join(filter(None, [field, *(str(part)[:80] for part in problem["loc"])]))
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
        reason = {"missing": "it is missing", "extra_forbidden": "there is no such field"}.get(problem["type"], reason)
        if problem["type"] == "union_tag_invalid":
            reason = "it is of no known type"
        raise SetupError(f"{place}: {path} is wrong ({reason}); mend it.") from None
    except (InvalidRecord, KernelError) as error:
        raise SetupError(f"{place}: {f'in {field}, ' if field else ''}{error}") from None


def read_object(path: Path) -> Json:
    return _decoded(read_text(path).encode(), path, 1)


class Lines:
    """The records of a JSON Lines file, each with its place. A file that is missing has none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.torn_line = 0
        """Once read: the number of a last line that was cut short and is left out."""

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        # As bytes, since a cut may fall inside a character.
        lines = [line.removeprefix(codecs.BOM_UTF8).strip(_PADDING) for line in self._bytes().splitlines()]
        while lines and not lines[-1]:
            lines.pop()
        if lines and _is_cut_short(lines[-1]):
            self.torn_line = len(lines)
            lines.pop()
        for number, line in enumerate(lines, 1):
            if line:
                yield f"{self.path}, line {number}", _decoded(line, self.path, number)

    def _bytes(self) -> bytes:
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise SetupError(f"Cannot read {self.path} ({error.strerror}); check its permissions.") from None
        return read_text(self.path).encode() if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else data


def _is_cut_short(line: bytes) -> bool:
    """Whether it is right as far as it goes. A mistyped last line is not, and must not vanish."""
    try:
        pydantic_core.from_json(line)
    except ValueError as error:
        return line.startswith(b"{") and str(error).startswith("EOF while parsing")
    return False


def _decoded(data: bytes, path: Path, first_line: int) -> Json:
    try:
        record = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "UTF-8" in error.msg:
            raise SetupError(f"{path}, line {first_line} is not UTF-8; save the file as UTF-8.") from None
        line = first_line + error.lineno - 1
        raise SetupError(f"{path}, line {line} is not JSON ({error.msg}, at column {error.colno}); mend it.") from None
    if not isinstance(record, dict):
        raise SetupError(f"{path}, line {first_line} is not a JSON object; mend it.")
    if data.count(b"{") + data.count(b"[") > _WRAPPING:
        wrapped: object = record
        for _ in range(_WRAPPING):
            wrapped = [wrapped]
        try:
            orjson.dumps(wrapped)
        except orjson.JSONEncodeError:
            raise SetupError(f"{path}, line {first_line} is nested too deeply; flatten it.") from None
    return record
