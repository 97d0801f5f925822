"""Reads JSON and JSON Lines files, also edited or truncated ones. Errors name the line and never quote a value."""

import codecs
import contextlib
from collections.abc import Iterator
from pathlib import Path

import orjson
import pydantic_core
from pydantic import ValidationError

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.settings import read_text
from agentkernel_server.util.text_files import to_utf8

_PADDING = b" \t\0"
# orjson reads deeper nesting than it writes, and frames wrap what is stored in a few more levels.
_WRAPPER_DEPTH = 32


class InvalidRecord(ValueError):
    """Says what is wrong with a record. `error_location` adds the file and line."""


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
        raise SetupError(f"{place}: {path} is wrong ({reason}); correct it.") from None
    except (InvalidRecord, KernelError) as error:
        raise SetupError(f"{place}: {f'in {field}, ' if field else ''}{error}") from None


def read_object(path: Path) -> Json:
    return _parse_object(read_text(path).encode(), path, 1)


class Lines:
    """The records of a JSON Lines file, each with its location. A missing file has no records."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.torn_line = 0
        """After iteration: the number of the last line if it was cut short and skipped, or else 0."""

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
                yield f"{self.path}, line {number}", _parse_object(line, self.path, number)

    def _bytes(self) -> bytes:
        try:
            return to_utf8(self.path.read_bytes())
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise SetupError(f"Cannot read {self.path} ({error.strerror}); check its permissions.") from None


def _is_cut_short(line: bytes) -> bool:
    """Whether the line is the start of a valid JSON object. A mistyped last line must be reported, not skipped."""
    try:
        pydantic_core.from_json(line)
    except ValueError as error:
        return line.startswith(b"{") and str(error).startswith("EOF while parsing")
    return False


def _parse_object(data: bytes, path: Path, first_line: int) -> Json:
    try:
        record = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "UTF-8" in error.msg:
            raise SetupError(f"{path}, line {first_line} is not UTF-8; save the file as UTF-8.") from None
        line = first_line + error.lineno - 1
        raise SetupError(
            f"{path}, line {line} is not JSON ({error.msg}, at column {error.colno}); correct it."
        ) from None
    if not isinstance(record, dict):
        raise SetupError(f"{path}, line {first_line} is not a JSON object; correct it.")
    if data.count(b"{") + data.count(b"[") > _WRAPPER_DEPTH:
        wrapped: object = record
        for _ in range(_WRAPPER_DEPTH):
            wrapped = [wrapped]
        try:
            orjson.dumps(wrapped)
        except orjson.JSONEncodeError:
            raise SetupError(f"{path}, line {first_line} is nested too deeply; flatten it.") from None
    return record
