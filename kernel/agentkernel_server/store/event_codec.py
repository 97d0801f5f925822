"""The encoding of events. The stored bytes are the sent bytes, except for merged deltas and `repeats`."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.rows import EventRow

MAX_REPEATED_BYTES = 1024
"""Metadata or input up to this size is stored with every event and approval that has it."""

RUN_ENDS = ("run.completed", "run.cancelled", "run.failed")

_START = b'{"type":"event","event_type":'
_REQUEST = _START + b'"tool.call.request"'
HOOK_REQUEST = _START + b'"hook.request"'
"""How the frame of that event begins."""
_OBSERVED = _START + b'"tool.call.observed"'


class EventContext(NamedTuple):
    """The fields that all events of one run share."""

    id_prefix: str
    session_id: str
    run_id: str
    trace_id: str

    @classmethod
    def of(cls, session_key: int, session_id: str, run_id: str = "", trace_id: str = "") -> "EventContext":
        return cls(f"evt_{session_key:x}_", session_id, run_id, trace_id)


def envelope(origin: EventContext, event_type: str, seq: int, time: str, payload: Json) -> Json:
    return {
        "type": "event",
        "event_type": event_type,
        "session_id": origin.session_id,
        "run_id": origin.run_id,
        "trace_id": origin.trace_id,
        "timestamp": time,
        "id": f"{origin.id_prefix}{seq}",
        "event_seq": seq,
        "payload": payload,
    }


class SharedFrame:
    """An event in parts, so that a large value is in memory once, however many events and readers have it."""

    __slots__ = ("_size", "parts", "weight")

    def __init__(self, parts: tuple[bytes, ...], weight: int) -> None:
        self.parts = parts
        self.weight = weight
        """The event's size without the values that an earlier event already had."""
        self._size = sum(map(len, parts))

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return b"".join(self.parts)

    def as_observed(self) -> "SharedFrame":
        return SharedFrame((as_observed(self.parts[0]), *self.parts[1:]), self.weight)


def weight_of(frame: bytes | SharedFrame) -> int:
    """Returns how many bytes of the frame count toward a reader's limit."""
    return len(frame) if isinstance(frame, bytes) else frame.weight


def as_observed(frame: bytes) -> bytes:
    return _OBSERVED + frame[len(_REQUEST) :] if frame.startswith(_REQUEST) else frame


def requested_call_id(frame: bytes) -> str | None:
    return orjson.loads(frame)["payload"]["call_id"] if frame.startswith(_REQUEST) else None


class DeltaTemplate:
    """A template for one kind of delta in one run, so that each delta costs only one string encoding and one format."""

    __slots__ = ("event_type", "fields", "origin", "template")

    def __init__(self, origin: EventContext, event_type: str, fields: Json) -> None:
        self.origin = origin
        self.event_type = event_type
        self.fields = fields
        head = {"type": "event", "event_type": event_type, **origin._asdict()}
        del head["id_prefix"]
        self.template = b'%b,"timestamp":"%%b","id":%b%%d","event_seq":%%d,"payload":{"delta":%%b,%b}' % tuple(
            part.replace(b"%", b"%%")
            for part in (orjson.dumps(head)[:-1], orjson.dumps(origin.id_prefix)[:-1], orjson.dumps(fields)[1:])
        )
        """Takes the time, the sequence number twice, and the delta as JSON."""


class DeltaBatch:
    """Consecutive deltas of one kind, stored as one event with the whole text and the length of each."""

    __slots__ = ("deltas", "first_seq", "kind", "time")

    def __init__(self, kind: DeltaTemplate, first_seq: int, time: bytes) -> None:
        self.kind = kind
        self.first_seq = first_seq
        self.time = time
        self.deltas: list[str] = []

    def row(self) -> EventRow:
        kind = self.kind
        payload = {"delta": "".join(self.deltas), **kind.fields}
        record = envelope(kind.origin, kind.event_type, self.first_seq, self.time.decode(), payload)
        if len(self.deltas) > 1:
            record["lengths"] = list(map(len, self.deltas))
        return EventRow(self.first_seq + len(self.deltas) - 1, self.first_seq, orjson.dumps(record))


def frames_of(row: EventRow, after_seq: int) -> Iterator[bytes]:
    """Returns the events of a database row, as they were sent."""
    if row.first_seq == row.last_seq:
        yield row.body
        return
    record = orjson.loads(row.body)
    text = record["payload"].pop("delta")
    origin = EventContext(
        record["id"].rpartition("_")[0] + "_", record["session_id"], record["run_id"], record["trace_id"]
    )
    template = DeltaTemplate(origin, record["event_type"], record["payload"]).template
    time = record["timestamp"].encode()
    offset = 0
    for seq, length in enumerate(record["lengths"], row.first_seq):
        if seq > after_seq:
            yield template % (time, seq, seq, orjson.dumps(text[offset : offset + length]))
        offset += length
