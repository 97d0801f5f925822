"""Listings, cut short so that their response fits in a frame."""

from collections.abc import Iterable

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError

_ENVELOPE_BYTES = 2048


class Listing:
    def __init__(self, request: Request, reserved: int = 0) -> None:
        self.room = request.services.settings.max_frame_bytes - _ENVELOPE_BYTES - reserved
        self.room -= len(str(request.request_id)) + sum(map(len, request.warnings))
        self.items: list[orjson.Fragment] = []
        self.has_more = False

    def add_encoded(self, item: bytes) -> bool:
        """Returns false if the page is full. The first item is always added, so that paging can advance."""
        if self.items and len(item) >= self.room:
            self.has_more = True
            return False
        self.room -= len(item) + 1
        self.items.append(orjson.Fragment(item))
        return True

    def extend(self, items: Iterable[object]) -> "Listing":
        for item in items:
            if not self.add_encoded(orjson.dumps(item)):
                break
        return self

    def take_room(self, item: object) -> bool:
        """For an optional item elsewhere in the response. Returns whether it fits beside the items so far."""
        size = len(orjson.dumps(item)) + 1
        fits = size <= self.room
        if fits:
            self.room -= size
        return fits

    def add_message(self, wire: Json) -> bool:
        encoded = orjson.dumps(wire)
        if not self.items and len(encoded) >= self.room:
            # `text` only repeats the content, and would double the size of a message that just fit in a frame.
            encoded = orjson.dumps(wire | {"text": wire["text"][:1000]})
        return self.add_encoded(encoded)


def page_count(total: int, limit: int) -> int:
    return -(-total // limit) if limit else 0


def position_of(request: Request, cursor: str | None) -> int:
    """For a list in commit order, whose cursor is a number."""
    cursor = cursor or "0"
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        message = f"cursor is not one that {request.command_name} returned; pass next_cursor unchanged."
        raise KernelError("invalid_request", message)
    return int(cursor)
