"""Which sessions the connection follows, and whose feeds get their events."""

import asyncio
import contextlib
import weakref
from dataclasses import dataclass, field

from agentkernel_client._errors import KernelError
from agentkernel_client._events import RUN_ENDINGS, RUN_OPENINGS
from agentkernel_client._feeds import Feed
from agentkernel_client._link import Json, Link, in_background

_LINGER_SECONDS = 5
# An observer is never made to stand in for a tool's absent executor.
_OBSERVE = {"mode": "add", "observe": True}


@dataclass(slots=True)
class _Subscription:
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    error: KernelError | None = None
    seq: int = 0
    feeds: weakref.WeakSet[Feed] = field(default_factory=weakref.WeakSet)
    """Weak, so that a stream that its reader walked away from ends its subscription."""
    runs: set[str] = field(default_factory=set)
    recently_used: bool = True


class Subscriptions:
    """Starts and ends subscriptions in batches, since the kernel orders each such command with all others."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sessions: dict[str, _Subscription] = {}
        self._wanted: list[str] = []
        self._work = asyncio.Event()

    async def open(self, session_id: str) -> Feed:
        """A feed of all that happens from now on."""
        if failure := self._link.failure:
            raise KernelError(*failure.args)
        if (subscription := self._sessions.get(session_id)) is None:
            subscription = self._sessions[session_id] = _Subscription()
            self._wanted.append(session_id)
            self._work.set()
        subscription.recently_used = True
        await subscription.settled.wait()
        if subscription.error is not None:
            raise KernelError(*subscription.error.args)
        feed = Feed(self._link, session_id, subscription.seq)
        subscription.feeds.add(feed)
        return feed

    def close(self, feed: Feed) -> None:
        if subscription := self._sessions.get(feed.session_id):
            subscription.feeds.discard(feed)

    async def tend(self) -> None:
        """Runs until the link has ended."""
        loop = asyncio.get_running_loop()
        next_sweep = loop.time() + _LINGER_SECONDS
        while self._wanted or self._link.failure is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(next_sweep):
                    await self._work.wait()
            self._work.clear()
            if loop.time() >= next_sweep:
                await self._sweep()
                next_sweep = loop.time() + _LINGER_SECONDS
            if self._wanted:
                await self._subscribe()

    async def _subscribe(self) -> None:
        batch, self._wanted = {each: self._sessions[each] for each in self._wanted}, []
        try:
            answer = await self._link.request("events.subscribe", _OBSERVE | {"session_ids": list(batch)})
            for session_id, subscription in batch.items():
                subscription.seq = max(subscription.seq, answer["current_seq_by_session"][session_id])
        except KernelError as error:
            for session_id in batch:
                self._sessions.pop(session_id).error = error
        for subscription in batch.values():
            subscription.recently_used = True
            subscription.settled.set()

    async def _sweep(self) -> None:
        idle = []
        for session_id, each in list(self._sessions.items()):
            # While a run that this connection started goes on, only the subscription keeps it an observer.
            if each.settled.is_set() and not (each.recently_used or each.feeds or each.runs):
                idle.append(session_id)
                del self._sessions[session_id]
            each.recently_used = False
        if idle:
            with contextlib.suppress(KernelError):
                await self._link.request("events.unsubscribe", {"session_ids": idle})

    def connected(self) -> None:
        standing = {session_id: each for session_id, each in self._sessions.items() if each.settled.is_set()}

        def subscribed(answer: Json | KernelError) -> None:
            if not isinstance(answer, KernelError):
                for session_id, subscription in standing.items():
                    subscription.seq = answer["current_seq_by_session"][session_id]
            elif answer.code != "connection_lost":
                self._link.drop()

        if standing:
            payload = _OBSERVE | {"session_ids": list(standing)}
            in_background(self._link.request("events.subscribe", payload, persistence="never"), subscribed)

    def disconnected(self) -> None:
        self._work.set()
        for subscription in self._sessions.values():
            subscription.runs.clear()
            for feed in subscription.feeds:
                feed.interrupt()

    def received(self, event: Json) -> None:
        if subscription := self._sessions.get(event["session_id"]):
            subscription.seq = max(subscription.seq, event["event_seq"])
            if event["event_type"] in RUN_OPENINGS:
                subscription.runs.add(event["run_id"])
            elif event["event_type"] in RUN_ENDINGS:
                subscription.runs.discard(event["run_id"])
            for feed in subscription.feeds:
                feed.push(event)
