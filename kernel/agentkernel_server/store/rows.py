"""How sessions and messages are written in rows and lines."""

import hashlib
import os
import re
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message

DEFAULT_TENANT = "default"
LABEL_DIGEST_BYTES = 16
SAME_AS_RUN: Json = {"$same_as": "run"}
"""What an approval stores in place of large run metadata, which the row of its call's run has."""
_CHILD_ID = re.compile(r"agent_([0-9a-f]{16})_")


class SessionRef(NamedTuple):
    tenant: str
    session_id: str

    def digest(self) -> bytes:
        """Stands for the session in its tombstone, which must not keep the id."""
        return hashlib.sha256(f"{self.tenant}/{self.session_id}".encode()).digest()

    @property
    def tree(self) -> str:
        """The name of its agent tree, which is leased as one. A child agent's id holds its root's mark."""
        return f"{self.tenant}/{self._root_mark()}"

    def child_id(self, unique: str) -> str:
        return f"agent_{self._root_mark()}_{unique}"

    def _root_mark(self) -> str:
        return found[1] if (found := _CHILD_ID.match(self.session_id)) else self.digest()[:8].hex()


@dataclass(slots=True)
class SessionRow:
    """The part of a session that every commit rewrites."""

    session_key: int
    tenant: str
    session_id: str
    epoch: int = 0
    """Raised by each process that takes the session over; 0 until the session is stored."""
    status: str = "active"
    created_ms: int = 0
    updated_ms: int = 0
    last_seq: int = 0
    """No higher sequence number has been sent. While a model streams, this runs ahead."""
    message_count: int = 0
    messages_bytes: int = 0
    """The size of a complete `messages.jsonl`."""
    events_bytes: int = 0
    """The size of a complete `events.jsonl`."""
    figures: Json = field(default_factory=dict)

    @classmethod
    def new(cls, address: SessionRef, last_seq: int) -> "SessionRow":
        key = time.time_ns() // 1000 * 1024 + int.from_bytes(os.urandom(2)) % 1024
        return cls(key, *address, last_seq=last_seq)

    @classmethod
    def restore(cls, columns: tuple[Any, ...]) -> "SessionRow":
        row = cls(*columns[:-1])
        row.figures = orjson.loads(columns[-1])
        return row

    @property
    def address(self) -> SessionRef:
        return SessionRef(self.tenant, self.session_id)


SESSION_COLUMNS = (
    "session_key, tenant, session_id, epoch, status, created_ms, updated_ms, last_seq, "
    "message_count, messages_bytes, events_bytes, figures"
)


class EventRow(NamedTuple):
    """One event, or a span of deltas."""

    last_seq: int
    first_seq: int
    body: bytes


def encode_message(message: Message) -> bytes:
    """Without the session id, so that a fork copies rows as they are."""
    record = {
        "message_id": message.message_id,
        "run_id": message.run_id,
        "role": message.role,
        "kind": message.kind,
        "content": message.content,
        "token_estimate": message.token_estimate,
        "created_at": message.created_at,
        "metadata": message.metadata,
    }
    if message.replay:
        record["replay"] = message.replay
    return orjson.dumps(record)


def decode_message(position: int, group: int, body: bytes) -> Message:
    record = orjson.loads(body)
    del record["kind"]
    return Message(**record, position=position, group=group)


def message_line_start(session_id: str) -> bytes:
    """Takes the place of a stored message's opening brace in `messages.jsonl`."""
    return b'{"session_id":%b,' % orjson.dumps(session_id)


def folded(text: str) -> bytes:
    """The form in which text is searched, in any case and any script."""
    return text.casefold().encode()


def label_digests(metadata: Json) -> list[bytes]:
    return [
        hashlib.sha256(orjson.dumps(label, option=orjson.OPT_SORT_KEYS)).digest()[:LABEL_DIGEST_BYTES]
        for label in metadata.items()
    ]
