"""How sessions and messages are encoded in database rows and in the lines of session files."""

import hashlib
import io
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.sessions import SessionStatus
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stats import SessionStats
from agentkernel_server.model.stored import known_fields
from agentkernel_server.util import large_json

DEFAULT_TENANT = "default"
GATE_DOCUMENT = "gate:"
"""The prefix of the documents that hold the approval policies of a session's unregistered tools."""
LABEL_DIGEST_BYTES = 16
KEPT_CONTEXT_VERSIONS = 20
SAME_AS_RUN: Json = {"$same_as": "run"}
"""An approval stores this in place of large run metadata. The metadata is then read from its run's row."""
_FOLDED_AT_ONCE = 1 << 16
_CHILD_ID = re.compile(r"agent_([0-9a-f]{16})_")


class SessionRef(NamedTuple):
    tenant: str
    session_id: str

    def digest(self) -> bytes:
        """Identifies the session in its tombstone, which must not contain the id."""
        return hashlib.sha256(f"{self.tenant}/{self.session_id}".encode()).digest()

    @property
    def tree(self) -> str:
        """The name of the session's tree of agents, which has one lease. A child's id contains its root's hash."""
        return f"{self.tenant}/{self._root_hash()}"

    @property
    def is_child(self) -> bool:
        return bool(_CHILD_ID.match(self.session_id))

    def child_id(self, unique: str) -> str:
        return f"agent_{self._root_hash()}_{unique}"

    def _root_hash(self) -> str:
        return found[1] if (found := _CHILD_ID.match(self.session_id)) else self.digest()[:8].hex()


@dataclass(slots=True)
class SessionRow:
    """The part of a session that every commit rewrites."""

    session_key: int
    tenant: str
    session_id: str
    epoch: int = 0
    """Incremented by each process that takes the session over; 0 until the session is stored."""
    status: SessionStatus = "active"
    created_ms: int = 0
    updated_ms: int = 0
    last_seq: int = 0
    """No higher sequence number has been sent. While a model streams, this runs ahead."""
    message_count: int = 0
    messages_bytes: int = 0
    """The size of a complete `messages.jsonl`."""
    events_bytes: int = 0
    """The size of a complete `events.jsonl`."""
    stats: SessionStats = field(default_factory=SessionStats)

    @classmethod
    def restore(cls, columns: tuple[Any, ...]) -> "SessionRow":
        row = cls(*columns[:-1])
        row.stats = SessionStats.restore(orjson.loads(columns[-1]))
        return row

    @property
    def address(self) -> SessionRef:
        return SessionRef(self.tenant, self.session_id)


SESSION_COLUMNS = (
    "session_key, tenant, session_id, epoch, status, created_ms, updated_ms, last_seq, "
    "message_count, messages_bytes, events_bytes, figures"
)


class EventRow(NamedTuple):
    """One event, or a batch of deltas."""

    last_seq: int
    first_seq: int
    body: bytes


def encode_message(message: Message) -> bytes:
    """The body has no session id, so a fork can copy rows unchanged."""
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
    return large_json.dumps(record)


def decode_message(position: int, group: int, body: bytes) -> Message:
    return Message(**known_fields(Message, orjson.loads(body)), position=position, group=group)


def message_line_start(session_id: str) -> bytes:
    """Returns what replaces a stored message's opening brace in `messages.jsonl`."""
    return b'{"session_id":%b,' % orjson.dumps(session_id)


def folded(text: str) -> bytes:
    """Returns the case-folded form in which text is searched."""
    if len(text) <= _FOLDED_AT_ONCE:
        return text.casefold().encode()
    # For text that is not ASCII, `casefold` takes twelve bytes a character.
    result = io.BytesIO()
    for start in range(0, len(text), _FOLDED_AT_ONCE):
        result.write(folded(text[start : start + _FOLDED_AT_ONCE]))
    return result.getvalue()


def label_digests(metadata: Json, account: str = "", agent: str = "") -> list[bytes]:
    """The labels of the account and the agent have shapes of their own, so they equal no label of the metadata."""
    return [
        hashlib.sha256(orjson.dumps(label, option=orjson.OPT_SORT_KEYS)).digest()[:LABEL_DIGEST_BYTES]
        for label in (*metadata.items(), *([[account]] if account else ()), *([{"agent": agent}] if agent else ()))
    ]
