"""A guest's stay with one session: taking up where it stood on the last host, and ending without a trace."""

import asyncio
from typing import TYPE_CHECKING

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_server.cluster.frames import event_head
from agentkernel_server.cluster.messages import REPORTED, Moved, Standing
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.runtime.events.bus import Registration
from agentkernel_server.runtime.events.replay import EventSnapshot
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.event_codec import as_observed, requested_call_id
from agentkernel_server.store.rows import SessionRef

if TYPE_CHECKING:
    from agentkernel_server.cluster.owner.remote_client import RemoteClient
    from agentkernel_server.cluster.ownership import Tree


class SessionAttachment:
    opening: asyncio.Task[None]

    def __init__(self, guest: "RemoteClient", session_id: str, number: int) -> None:
        self.guest = guest
        self.address = SessionRef(guest.peer.tenant, session_id)
        self.number = number
        self.tree: Tree | None = None
        self.ties: set[tuple[Registration, str]] = set()
        self.is_over = False

    @property
    def is_replaying(self) -> bool:
        follower = self.guest.peer.following.get(self.address.session_id)
        return follower is not None and follower.replays > 0

    async def restore(self, standing: Standing, cursor: int) -> None:
        """If the guest follows the session, its live events are left held, and the caller releases them."""
        peer, registry, address = self.guest.peer, self.guest.registry, self.address
        bus, executors = registry.services.bus, registry.services.executors
        runs = {name for tie, name in standing if tie == "run"}
        calls = {name: terms for (tie, name), terms in standing.items() if tie == "call"}
        if follows := bool(runs) or ("subscription", "") in standing:
            bus.hold(peer, address)
        # Before the session is loaded, which may hand its calls over.
        for (tie, name), terms in standing.items():
            if tie == "pool":
                executors.join(peer, key := PoolKey(*address, name), Tool.restore(orjson.loads(terms)))
                registry.wake_callers(key)
            elif tie == "subscription":
                bus.subscribe(peer, address, observe=orjson.loads(terms))
            elif tie == "run":
                bus.follow_run(peer, address, name, started=orjson.loads(terms))
        if not (follows or calls):
            return
        session = registry.session(address)
        async with session.lock(load=bool(runs or calls)):
            log = await EventSnapshot.of(session)
            ended = [run_id for run_id in runs if session.state.unfinished_run(run_id) is None]
            if calls:
                await self._restore_calls(session, calls)
            registry.wake([address])
        if follows:
            await self.catch_up(log, cursor, runs)
        for run_id in ended:
            bus.run_ended_for(peer, address, run_id)

    async def _restore_calls(self, session: Session, calls: dict[str, bytes]) -> None:
        """Tells the guest to stop the calls that were settled while it was cut off from the session."""
        peer, executors = self.guest.peer, session.services.executors
        open_calls = {call.call_id: call for call in session.state.open_calls if call.is_for_an_executor}
        for call_id, terms in calls.items():
            call = open_calls.get(call_id)
            if call is None:
                continue
            if self.is_over or not call.may_have_run:
                if executors.holder(call_id) is not peer:
                    peer.on_registration(self.address.session_id, "call", call_id, None)
            elif orjson.loads(terms) and executors.holder(call_id) is None:
                # So that a long call is not given up for want of an executor. One that never got it would not answer.
                executors.hold(peer, self.address, call_id)
            else:
                executors.watch(peer, self.address, call_id)
        settled = [call_id for call_id in calls if call_id not in open_calls]
        running = [call_id for call_id in settled if calls[call_id] != REPORTED]
        if running and session.state.exists:
            async with session.change() as change:
                for call_id in running:
                    change.emit_for_call(events.TOOL_CALL_CANCELLED({"call_id": call_id}), [peer])
        for call_id in settled:
            peer.on_registration(self.address.session_id, "call", call_id, None)

    async def catch_up(self, log: EventSnapshot, cursor: int, runs: set[str]) -> None:
        """Sends from the record what lies between the cursor and the live events that are being held."""
        peer, outbox, session_id = self.guest.peer, self.guest.outbox, self.address.session_id
        follower = peer.following.get(session_id)
        first_held = next(filter(None, map(event_head, map(bytes, follower.backlog if follower else ()))), None)
        async for frame in log.frames(self.guest.registry.services.queries, cursor, lambda: outbox.is_open):
            head = event_head(frame)
            assert head is not None
            is_wanted = outbox.is_open and not self.is_over and (runs or session_id in peer.subscriptions)
            if not is_wanted or (first_held is not None and head.seq >= first_held.seq):
                return
            outbox.push_paced(as_observed(frame))
            runs = runs - {head.ended_run_id} if head.ended_run_id else runs
            await outbox.room()

    def end(self, *, tell_home: bool = True) -> None:
        """The home keeps the standing, so it is not told of the ties that are cut here."""
        if self.is_over:
            return
        self.is_over, guest = True, self.guest
        executors = guest.registry.services.executors
        unsent = guest.registry.services.bus.forget(guest.peer, self.address)
        for call_id in filter(None, (requested_call_id(bytes(frame)) for frame in unsent)):
            if executors.holder(call_id) is guest.peer:
                executors.take_back(guest.peer, call_id)
                guest.registry.wake([self.address])
        for tie, name in self.ties:
            if tie == "pool":
                executors.leave(guest.peer, PoolKey(*self.address, name))
        del guest.visits[self.address.session_id]
        if self.tree is not None:
            self.tree.visits.discard(self)
        if tell_home:
            guest.outbox.send(Moved(guest.peer.connection_id, self.address.session_id, self.number))
