"""Decodes only those fields of a forwarded frame that the cluster needs."""

from collections.abc import Callable

from msgspec import Raw, Struct, json


class EventHead(Struct, tag="event", gc=False):
    event_type: str
    session_id: str
    run_id: str
    event_seq: int
    id: str = ""


class Response(Struct, tag="response", gc=False):
    request_id: int
    """The number that the edge gave the command, not the client's id."""
    success: bool
    payload: Raw


decode_head: Callable[[bytes], EventHead | Response] = json.Decoder(EventHead | Response).decode
