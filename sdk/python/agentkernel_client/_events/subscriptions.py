"""Tracks which sessions the connection subscribes to, and passes their events to the readers."""

import asyncio
import contextlib
import weakref
from dataclasses import dataclass, field

from agentkernel_client._errors import KernelError
from agentkernel_client._events.event import RUN_END_EVENTS, RUN_START_EVENTS
from agentkernel_client._events.reader import EventReader
from agentkernel_client._transport.connection import Connection, Json, in_background

_IDLE_SECONDS = 5
# The kernel never picks an observer as the fallback executor for a tool.
_OBSERVE = {"mode": "add", "observe": True}


@dataclass(slots=True)
class _Subscription:
    ready: asyncio.Event = field(default_factory=asyncio.Event)
    error: KernelError | None = None
    seq: int = 0
    references: list[weakref.ref[EventReader]] = field(default_factory=list)
    """Weak, so that an abandoned stream ends its subscription. A `WeakSet` is too slow to iterate for each delta."""
    runs: set[str] = field(default_factory=set)
    recently_used: bool = True

    def readers(self) -> list[EventReader]:
        """Also forgets the readers that were abandoned."""
        alive = [reader for reference in self.references if (reader := reference()) is not None]
        self.references = list(map(weakref.ref, alive))
        return alive


class Subscriptions:
    """Subscribes and unsubscribes in batches, because the kernel runs each such command in order with all others."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sessions: dict[str, _Subscription] = {}
        self._queued: list[str] = []
        self._wakeup = asyncio.Event()

    async def open(self, session_id: str) -> EventReader:
        """Returns a reader of the session's events from now on."""
        if failure := self._connection.failure:
            raise KernelError(*failure.args)
        if (subscription := self._sessions.get(session_id)) is None:
            subscription = self._sessions[session_id] = _Subscription()
            self._queued.append(session_id)
            self._wakeup.set()
        subscription.recently_used = True
        await subscription.ready.wait()
        if subscription.error is not None:
            raise KernelError(*subscription.error.args)
        reader = EventReader(self._connection, session_id, subscription.seq)
        subscription.references.append(weakref.ref(reader))
        return reader

    def close(self, reader: EventReader) -> None:
        if subscription := self._sessions.get(reader.session_id):
            with contextlib.suppress(ValueError):
                subscription.references.remove(weakref.ref(reader))

    async def run(self) -> None:
        """Sends the batches until the connection is permanently closed."""
        loop = asyncio.get_running_loop()
        next_sweep = loop.time() + _IDLE_SECONDS
        while self._queued or self._connection.failure is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(next_sweep):
                    await self._wakeup.wait()
            self._wakeup.clear()
            if loop.time() >= next_sweep:
                await self._unsubscribe_idle()
                next_sweep = loop.time() + _IDLE_SECONDS
            if self._queued:
                await self._subscribe()

    async def _subscribe(self) -> None:
        batch, self._queued = {each: self._sessions[each] for each in self._queued}, []
        try:
            response = await self._connection.request("events.subscribe", _OBSERVE | {"session_ids": list(batch)})
            for session_id, subscription in batch.items():
                subscription.seq = max(subscription.seq, response["current_seq_by_session"][session_id])
        except KernelError as error:
            for session_id in batch:
                self._sessions.pop(session_id).error = error
        for subscription in batch.values():
            subscription.recently_used = True
            subscription.ready.set()

    async def _unsubscribe_idle(self) -> None:
        idle = []
        for session_id, each in list(self._sessions.items()):
            # Stay subscribed during a run, or this connection could become a fallback executor for that run.
            if each.ready.is_set() and not (each.readers() or each.recently_used or each.runs):
                idle.append(session_id)
                del self._sessions[session_id]
            each.recently_used = False
        if idle:
            with contextlib.suppress(KernelError):
                await self._connection.request("events.unsubscribe", {"session_ids": idle})

    def connected(self) -> None:
        active = {session_id: each for session_id, each in self._sessions.items() if each.ready.is_set()}

        def subscribed(response: Json | KernelError) -> None:
            if not isinstance(response, KernelError):
                for session_id, subscription in active.items():
                    subscription.seq = response["current_seq_by_session"][session_id]
            elif response.code != "connection_lost":
                self._connection.drop()

        if active:
            payload = _OBSERVE | {"session_ids": list(active)}
            in_background(self._connection.request("events.subscribe", payload, retry_policy="never"), subscribed)

    def disconnected(self) -> None:
        self._wakeup.set()
        for subscription in self._sessions.values():
            subscription.runs.clear()
            for reader in subscription.readers():
                reader.mark_gap()

    def received(self, event: Json) -> None:
        # A hook's request is not part of the session's log, and has text that is not screened yet.
        if event["event_type"] != "hook.request" and (subscription := self._sessions.get(event["session_id"])):
            if event["event_type"] in RUN_START_EVENTS:
                subscription.runs.add(event["run_id"])
            elif event["event_type"] in RUN_END_EVENTS:
                subscription.runs.discard(event["run_id"])
            self.pass_on(event)

    def pass_on(self, event: Json) -> None:
        if subscription := self._sessions.get(event["session_id"]):
            if event["event_seq"] > subscription.seq:
                subscription.seq = event["event_seq"]
            for reference in subscription.references:
                if (reader := reference()) is not None:
                    reader.push(event)
