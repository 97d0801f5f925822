"""Listings, cut short so that their response fits in a frame."""

from collections.abc import Iterable

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.conversation import Block, Message
from agentkernel_server.gateway.request import Request

_ENVELOPE_BYTES = 2048


class Listing:
    def __init__(self, request: Request, reserved: int = 0) -> None:
        self.room = request.services.settings.max_frame_bytes - _ENVELOPE_BYTES - reserved
        self.room -= len(str(request.request_id)) + sum(map(len, request.warnings))
        self.items: list[orjson.Fragment] = []
        self.has_more = False

    def add_encoded(self, item: bytes) -> bool:
        """False once it is full. The first item always goes in, so that a reader can get past it."""
        if self.items and len(item) >= self.room:
            self.has_more = True
            return False
        self.room -= len(item) + 1
        self.items.append(orjson.Fragment(item))
        return True

    def extend(self, items: Iterable[Json]) -> "Listing":
        for item in items:
            if not self.add_encoded(orjson.dumps(item)):
                break
        return self

    def add_message(self, wire: Json) -> bool:
        encoded = orjson.dumps(wire)
        if not self.items and len(encoded) >= self.room:
            # `text` only repeats the content, and would double a message that came in one frame.
            encoded = orjson.dumps(wire | {"text": wire["text"][:1000]})
        return self.add_encoded(encoded)


def message_wire(message: Message, session_id: str, *, hidden: bool, omit_media: bool) -> Json:
    return {
        "message_id": message.message_id,
        "session_id": session_id,
        "run_id": message.run_id,
        "role": message.role,
        "kind": message.kind,
        "content": [_without_media(block) for block in message.content] if omit_media else message.content,
        "token_estimate": message.token_estimate,
        "created_at": message.created_at,
        "metadata": message.metadata,
        "text": message.text,
        "hidden": hidden,
    }


def _without_media(block: Block) -> Block:
    if "source" in block:
        return block | {"source": block["source"] | {"data": ""}}
    if "images" in block:
        return block | {"images": [_without_media(image) for image in block["images"]]}
    return block


def page_count(total: int, limit: int) -> int:
    return -(-total // limit) if limit else 0
