"""A snapshot of a session's events, for replay to a reader that is behind."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.model_calls.billed_call import STORAGE_RETRY_SECONDS
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.event_codec import EventContext, envelope, frames_of
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.repeats import REPEATED_FIELDS
from agentkernel_server.store.rows import EventRow, SessionRef
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp


@dataclass(frozen=True, slots=True)
class EventSnapshot:
    """The stored events, followed by the deltas that were not stored yet."""

    address: SessionRef
    session_key: int
    current_seq: int
    unsaved: list[EventRow]

    @classmethod
    async def of(cls, session: Session) -> "EventSnapshot":
        """Hold the session lock. No await may separate reading the sequence number from reading the unsaved deltas."""
        row = await session.row()
        return cls(session.address, row.session_key, session.current_seq(row), session.deltas.unsaved())

    async def frames(
        self, queries: Queries, after_seq: int, is_awaited: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[bytes]:
        """Retries a failed read while `is_awaited()` is true, because live events follow and must leave no gap."""
        stored_through = self.unsaved[0].first_seq - 1 if self.unsaved else self.current_seq
        repeats = RepeatDecoder(queries, self.session_key)
        may_have_missed_delete = after_seq > 0  # A reader that starts from 0 has seen nothing of a deleted session.
        while after_seq < stored_through:
            try:
                if may_have_missed_delete:
                    seq, may_have_missed_delete = await queries.deleted_at_seq(self.address), False
                    if after_seq < seq <= stored_through:
                        yield _deleted_event(self.address, seq)
                        after_seq = seq
                async for row in queries.events(self.session_key, after_seq, stored_through):
                    for frame in frames_of(row, after_seq):
                        yield await repeats.decode(frame) if has_repeats(frame) else frame
                    after_seq = row.last_seq
                break
            except KernelError:
                if not is_awaited():
                    raise
                await asyncio.sleep(STORAGE_RETRY_SECONDS)
        for row in self.unsaved:
            if row.last_seq > after_seq:
                for frame in frames_of(row, after_seq):
                    yield frame


def check_cursor(cursor: int, current_seq: int) -> None:
    if cursor > current_seq:
        message = f"The cursor {cursor} is above current_seq, {current_seq}; start from session.state."
        raise KernelError("conflict", message)


def _deleted_event(address: SessionRef, seq: int) -> bytes:
    """The event was erased with the session, whose tombstone has only its number."""
    origin = EventContext.of(int.from_bytes(address.digest()[:8]), address.session_id)
    payload = {"session_id": address.session_id, "permanent": True}
    return orjson.dumps(envelope(origin, "session.deleted", seq, timestamp(now_ms()), payload))


_MAX_SUFFIX_BYTES = 128
_MAX_CACHED_EVENTS = 8


def has_repeats(body: bytes) -> bool:
    """A quick test, which user data at the end of a payload may also pass."""
    return b'"same_as":{' in body[-_MAX_SUFFIX_BYTES:]


@dataclass(slots=True)
class RepeatDecoder:
    """Restores stored events to what was sent, for one pass over a session's log."""

    queries: Queries
    session_key: int
    _payloads: dict[int, Json] = field(default_factory=dict)

    async def decode(self, body: bytes) -> bytes:
        event = orjson.loads(body)
        same_as = event["payload"].pop("same_as", None)
        if not isinstance(same_as, dict):
            return body
        for name in REPEATED_FIELDS:
            # An imported file may have been edited, so a reference may lead nowhere.
            if type(distance := same_as.get(name)) is int and 0 < distance < event["event_seq"]:
                event["payload"][name] = (await self._payload(event["event_seq"] - distance)).get(name, {})
        return orjson.dumps(event)

    async def _payload(self, seq: int) -> Json:
        payload = self._payloads.pop(seq, None)
        if payload is None:
            payload = {}
            async for row in self.queries.events(self.session_key, seq - 1, seq):
                payload = orjson.loads(row.body)["payload"]
        self._payloads[seq] = payload
        if len(self._payloads) > _MAX_CACHED_EVENTS:
            del self._payloads[next(iter(self._payloads))]
        return payload
