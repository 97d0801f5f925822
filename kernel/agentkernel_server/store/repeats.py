"""Large values that many events repeat: run metadata, session metadata and a call's input.

Only the first event stores such a value. A later event stores `{}` in its place, and its payload ends with, for
example, `"same_as": {"run_metadata": 3}`: the value is in the event whose number is lower by 3. The distance is
relative because an import may renumber a session's events.
"""

from typing import NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.event_codec import MAX_REPEATED_BYTES, SharedFrame

REPEATED_FIELDS = ("input", "run_metadata", "session_metadata")


def has_run_metadata(event_type: str, payload: Json) -> bool:
    """Whether the event has its own run's metadata. A later run may announce the end of a deferred approval."""
    if event_type == "approval.updated":
        return payload.get("status") == "pending"
    return event_type in ("tool.call.request", "tool.call.detached")


def run_metadata_distance(payload: Json) -> int:
    """Returns how far back the event is that stores this event's run metadata. An imported event may be malformed."""
    same_as = payload.get("same_as")
    distance = same_as.get("run_metadata") if isinstance(same_as, dict) else None
    return distance if type(distance) is int and 0 < distance < 2**48 else 0


class _Stored(NamedTuple):
    value: Json
    encoded: bytes
    seq: int


class RepeatEncoder:
    """Remembers which of a session's events store the values that are in use."""

    def __init__(self) -> None:
        self._metadata: dict[str, _Stored] = {}
        self._inputs: dict[str, _Stored] = {}

    def encode(self, event: Json) -> tuple[bytes, bytes | SharedFrame]:
        """Returns what to store and what to send, for an event whose payload has a `call_id`."""
        payload, seq = event["payload"], event["event_seq"]
        large = {
            name: found for name in REPEATED_FIELDS if name in payload and (found := self._find(payload, name, seq))
        }
        if not large:
            frame = orjson.dumps(event)
            return frame, frame
        head = orjson.dumps(event | {"payload": {name: payload[name] for name in payload if name not in large}})[:-2]
        sent, stored = [head], [head]
        for name, each in large.items():
            key = b',"%b":' % name.encode()
            sent += (key, each.encoded)
            stored += (key, each.encoded if each.seq == seq else b"{}")
        if same_as := {name: seq - each.seq for name, each in large.items() if each.seq != seq}:
            stored += (b',"same_as":', orjson.dumps(same_as))
        body = b"".join((*stored, b"}}"))
        return body, SharedFrame((*sent, b"}}"), len(body))

    def forget_inputs(self) -> None:
        self._inputs.clear()

    def _find(self, payload: Json, name: str, seq: int) -> _Stored | None:
        known, key = (self._inputs, payload["call_id"]) if name == "input" else (self._metadata, name)
        value, earlier = payload[name], known.get(key)
        if earlier is not None and earlier.value is value:
            return earlier
        encoded = orjson.dumps(value)
        if len(encoded) <= MAX_REPEATED_BYTES:
            return None
        if earlier is None or earlier.encoded != encoded:
            earlier = _Stored(value, encoded, seq)
        known[key] = earlier._replace(value=value)
        return known[key]
