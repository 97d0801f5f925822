"""Splits a response body into JSON documents, however it is split into reads.

One parser accepts server-sent events, JSON lines and a single JSON document, since servers send any of them, under any
content type, whichever was asked for.
"""

import json
from typing import Any

import orjson

from agentkernel_server.providers.errors import AttemptError, classify

DONE = object()
"""Represents `data: [DONE]`."""

_BOM = b"\xef\xbb\xbf"
_UNREADABLE = object()
_CR, _LF = b"\r\n"


def read_leniently(data: bytes) -> Any:
    """Parses what orjson refuses: half of a surrogate pair, or bytes that are not UTF-8. Raises ValueError."""
    try:
        return json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError("nested too deeply") from None


class SseParser:
    def __init__(self, max_event_bytes: int) -> None:
        self._max_event_bytes = max_event_bytes
        self.lenient = False
        """Whether a document so far may hold a lone surrogate."""
        self._partial_line = bytearray()
        self._after_cr = False
        self._first_line = True
        self._event_name = b""
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._unframed = bytearray()
        """Lines that are no part of an event: a document that is spread over several, or a web page."""
        self._framed = False

    @property
    def is_between_events(self) -> bool:
        return not (self._partial_line or self._data or self._unframed)

    def feed(self, read: bytes) -> list[Any]:
        """Returns the documents that this read completes. An AttemptError among them marks where the stream failed."""
        is_fresh = not (self._partial_line or self._data or self._event_name or self._after_cr)
        if is_fresh and (plain := _plain_events(read)):
            self._framed, self._first_line = True, False
            return plain
        if self._after_cr and read.startswith(b"\n"):
            read = read[1:]
        self._after_cr = read.endswith(b"\r")
        lines = read.splitlines()  # Bytes split only at CR and LF, unlike text.
        rest = b"" if not lines or read.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += rest
        documents = self._parse_lines(lines)
        if len(self._partial_line) + self._data_bytes + len(self._unframed) > self._max_event_bytes:
            documents.append(AttemptError("too_long", f"it has an event of over {self._max_event_bytes >> 20} MiB"))
        return documents

    def close(self) -> list[Any]:
        """Returns the remaining documents. The body's last line or event need not be terminated."""
        documents = self._parse_lines([bytes(self._partial_line), b""])
        if self._unframed and not self._framed:
            whole = self._parse_json(bytes(self._unframed))
            if whole is not _UNREADABLE:
                documents.append(whole)
            elif not self._unframed.lstrip().startswith((b"{", b"[")):
                text = self._unframed[:20_000].decode(errors="replace")
                documents.append(classify(f"the answer is not that of a model API: {text}"))
        return documents

    def _parse_lines(self, lines: list[bytes]) -> list[Any]:
        documents: list[Any] = []
        if self._first_line and lines:
            self._first_line = False
            lines[0] = lines[0].removeprefix(_BOM)
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
                self._data_bytes += len(line)
            elif not line:
                if self._data:
                    self._dispatch(documents)
                self._event_name = b""
            elif line.startswith(b"event:"):
                if self._data and self._event_name:  # The blank line between two events is missing.
                    self._dispatch(documents)
                self._event_name = line[6:].strip()
            elif line.startswith(b"error:"):
                self._dispatch(documents)
                documents.append(self._error(line[6:]))
            elif not line.startswith((b":", b"id:", b"retry:")):
                self._bare_line(line, documents)
        return documents

    def _bare_line(self, line: bytes, documents: list[Any]) -> None:
        if line.isspace():
            return
        document = _UNREADABLE if self._unframed and not self._framed else self._parse_json(line)
        if isinstance(document, dict | list):
            self._framed = True
            documents.append(document)
        elif not self._framed:
            self._unframed += line + b"\n"
        elif line.startswith(b"{"):
            documents.append(_garbled())

    def _dispatch(self, documents: list[Any]) -> None:
        lines, self._data, self._data_bytes, self._framed = self._data, [], 0, True
        data = b"\n".join(lines)
        if self._event_name == b"error":
            documents.append(self._error(data))
            return
        document = DONE if data == b" [DONE]" else self._parse_json(data)
        if document is not _UNREADABLE:
            if self._event_name and type(document) is dict and "type" not in document:
                document["type"] = self._event_name.decode(errors="replace")
            documents.append(document)
            return
        # Some servers end each event with a single newline.
        for line in filter(None, map(bytes.strip, lines)):
            document = DONE if line == b"[DONE]" else self._parse_json(line)
            if document is not _UNREADABLE:
                documents.append(document)
            elif line.startswith((b"{", b"[")):
                documents.append(_garbled())

    def _error(self, data: bytes) -> AttemptError:
        body = self._parse_json(data)
        return classify(data.decode(errors="replace") if body is _UNREADABLE else body)

    def _parse_json(self, data: bytes) -> Any:
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
        try:
            document = read_leniently(data)
        except ValueError:
            return _UNREADABLE
        self.lenient = True
        return document


def _plain_events(read: bytes) -> list[Any] | None:
    """The fast path for the usual read: complete events, each one line of JSON. Returns None for any other read."""
    if read[:6] != b"data: " or read[-2:] != b"\n\n" or _CR in read:
        return None
    data = read[6:-2]
    try:
        if _LF not in data:
            return [orjson.loads(data)]
        events = data.split(b"\n\ndata: ")
        if read.count(b"\n") != 2 * len(events):
            return None
        if events[-1] == b"[DONE]":
            return [*map(orjson.loads, events[:-1]), DONE]
        return list(map(orjson.loads, events))
    except orjson.JSONDecodeError:
        return None


def _garbled() -> AttemptError:
    """Skipping the event would lose part of the answer unnoticed."""
    return AttemptError("transient", "its stream holds an event that is cut short or is not JSON")
