"""Attaches a client to a session on its owner: restores the client's registrations, and removes them at the end."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_server.cluster.frames import EventHead, decode_head
from agentkernel_server.cluster.messages import RESULT_SENT, Attach, Detached, Registrations
from agentkernel_server.cluster.owner.remote_outbox import RemoteOutbox
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.runtime.events.bus import Client, Registration
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions.replay import EventSnapshot
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.event_codec import RUN_ENDS, as_observed, requested_call_id
from agentkernel_server.store.rows import SessionRef


@dataclass(slots=True, eq=False)
class Tree:
    """An agent tree whose lease this node holds."""

    name: str
    addresses: set[SessionRef] = field(default_factory=set)
    """The tree's sessions that have been in memory."""
    attachments: set["SessionAttachment"] = field(default_factory=set)
    users: int = 0
    last_used: float = field(default_factory=time.monotonic)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users, self.last_used = self.users - 1, time.monotonic()


class SessionAttachment:
    ready: asyncio.Task[None]

    def __init__(
        self, registry: Registry, client: Client, outbox: RemoteOutbox, message: Attach, on_end: Callable[[str], object]
    ) -> None:
        self.address = SessionRef(client.tenant, message.session_id)
        self.tree: Tree | None = None
        self.registrations: set[tuple[Registration, str]] = set()
        self.has_ended = False
        self._registry, self._client, self._outbox = registry, client, outbox
        self._id, self._on_end = message.attachment_id, on_end

    @property
    def is_replaying(self) -> bool:
        subscriber = self._client.following.get(self.address.session_id)
        return subscriber is not None and subscriber.replays > 0

    async def restore(self, registrations: Registrations, cursor: int) -> None:
        """If the client follows the session, its live events stay held until the caller releases them."""
        client, registry, address = self._client, self._registry, self.address
        bus, executors = registry.services.bus, registry.services.executors
        runs = {name for kind, name in registrations if kind == "run"}
        calls = {name: value for (kind, name), value in registrations.items() if kind == "call"}
        if follows := bool(runs) or ("subscription", "") in registrations:
            bus.hold(client, address)
        # Register first, because loading the session may dispatch its tool calls.
        for (kind, name), value in registrations.items():
            if kind == "pool":
                executors.join(client, key := PoolKey(*address, name), Tool.restore(orjson.loads(value)))
                registry.wake_callers(key)
            elif kind == "subscription":
                bus.subscribe(client, address, observe=orjson.loads(value))
            elif kind == "run":
                bus.follow_run(client, address, name, started=orjson.loads(value))
        if not (follows or calls):
            return
        session = registry.session(address)
        async with session.lock(load=bool(runs or calls)):
            if client.user:
                bus.close_users_of_other_accounts(address, await session.account())
            snapshot = await EventSnapshot.of(session)
            ended = [run_id for run_id in runs if session.state.unfinished_run(run_id) is None]
            if calls:
                await self._restore_calls(session, calls)
            registry.wake([address])
        if follows:
            await self.catch_up(snapshot, cursor, runs)
        for run_id in ended:
            bus.run_ended_for(client, address, run_id)

    async def _restore_calls(self, session: Session, calls: dict[str, bytes]) -> None:
        """Gives the client its open tool calls back, and cancels those that were settled while it was detached."""
        client, executors = self._client, session.services.executors
        open_calls = {call.call_id: call for call in session.state.open_calls if call.is_for_an_executor}
        for call_id, value in calls.items():
            call = open_calls.get(call_id)
            if call is None:
                continue
            if self.has_ended or not call.may_have_run or call.state == "detached":
                if executors.holder(call_id) is not client:
                    client.on_registration(self.address.session_id, "call", call_id, None)
            elif orjson.loads(value) and executors.holder(call_id) is None:
                # The client received this call and is still running it, so the call must not be abandoned.
                executors.hold(client, self.address, call_id)
            else:
                executors.watch(client, self.address, call_id)
        settled = [call_id for call_id in calls if call_id not in open_calls]
        queries, key = session.services.queries, session.state.row.session_key
        # A call that is not stored was in a commit that never happened, so its request was never sent.
        if running := [each for each in settled if calls[each] != RESULT_SENT and await queries.call(key, each)]:
            async with session.change() as change:
                for call_id in running:
                    change.emit_for_call(events.TOOL_CALL_CANCELLED({"call_id": call_id}), [client])
        for call_id in settled:
            client.on_registration(self.address.session_id, "call", call_id, None)

    async def catch_up(self, snapshot: EventSnapshot, cursor: int, runs: set[str]) -> None:
        """Replays the stored events between the cursor and the first live event that is being held."""
        client, outbox, session_id = self._client, self._outbox, self.address.session_id
        subscriber = client.following.get(session_id)
        held = map(decode_head, map(bytes, subscriber.backlog if subscriber else ()))
        first_held = next((head for head in held if isinstance(head, EventHead)), None)
        async for frame in snapshot.frames(self._registry.services.queries, cursor, lambda: outbox.is_open):
            head = decode_head(frame)
            assert isinstance(head, EventHead)
            is_wanted = outbox.is_open and not self.has_ended and (runs or session_id in client.subscriptions)
            if not is_wanted or (first_held is not None and head.event_seq >= first_held.event_seq):
                return
            outbox.push_paced(as_observed(frame))
            runs = runs - {head.run_id} if head.event_type in RUN_ENDS else runs
            await outbox.room()

    def end(self, *, notify_edge: bool = True) -> None:
        """Removes the registrations without reporting that, since the edge must restore them on the next owner."""
        if self.has_ended:
            return
        self.has_ended = True
        executors = self._registry.services.executors
        unsent = self._registry.services.bus.forget(self._client, self.address)
        for call_id in filter(None, (requested_call_id(bytes(frame)) for frame in unsent)):
            if executors.holder(call_id) is self._client:
                executors.take_back(self._client, call_id)
                self._registry.wake([self.address])
        for kind, name in self.registrations:
            if kind == "pool":
                executors.leave(self._client, PoolKey(*self.address, name))
        self._on_end(self.address.session_id)
        if self.tree is not None:
            self.tree.attachments.discard(self)
        if notify_edge:
            self._outbox.send(Detached(self._client.connection_id, self.address.session_id, self._id))
