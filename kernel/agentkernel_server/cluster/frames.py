"""Reading the heads of frames that the kernel has encoded, without parsing them."""

import re
from typing import NamedTuple

import orjson

from agentkernel_server.commands.request import RequestId

_EVENT = re.compile(
    rb'{"type":"event","event_type":"([^"]*)","session_id":("(?:[^"\\]|\\.)*"),"run_id":"([^"]*)".*?"event_seq":(\d+)'
)
_RESPONSE = re.compile(rb'{"type":"response","request_id":(\d+),')
_ENDINGS = (b"run.completed", b"run.cancelled", b"run.failed")


class EventHead(NamedTuple):
    session_id: str
    seq: int
    ended_run_id: str | None


def event_head(frame: bytes) -> EventHead | None:
    if (found := _EVENT.match(frame)) is None:
        return None
    return EventHead(orjson.loads(found[2]), int(found[4]), found[3].decode() if found[1] in _ENDINGS else None)


def split_response(frame: bytes) -> tuple[int, bytes]:
    """A guest's response: the number of its command, and the outcome, which is all that follows."""
    found = _RESPONSE.match(frame)
    assert found is not None
    return int(found[1]), frame[found.end() :]


def joined_response(request_id: RequestId, outcome: bytes) -> bytes:
    return b'{"type":"response","request_id":%b,%b' % (orjson.dumps(request_id), outcome)


def is_success(outcome: bytes) -> bool:
    return outcome.startswith(b'"success":true')
