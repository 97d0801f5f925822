"""A session's events, each once and in order, whatever happens to the connection and however slowly they are read.

A feed holds a cursor and a short queue of live events. When that queue has a hole, because the socket dropped or the
reader fell behind, the feed reads the kernel's log from its cursor. So no reader can make the client grow.
"""

import asyncio
import contextlib
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from agentkernel_client._errors import KernelError
from agentkernel_client._link import Json, Link, in_background

PAGE = 500
RUN_OPENINGS = ("run.queued", "run.started")
RUN_ENDINGS = ("run.completed", "run.cancelled", "run.failed")
_MOST_QUEUED = 2000
_LINGER_SECONDS = 5
# An observer is never made to stand in for a tool's absent executor.
_OBSERVE = {"mode": "add", "observe": True}


@dataclass(frozen=True, slots=True)
class Event:
    """One of the protocol's events. A tool call is always `tool.call.request`, whoever runs it."""

    type: str
    payload: dict[str, Any]
    seq: int
    session_id: str
    run_id: str
    timestamp: str
    text: str = ""
    """New text of the answer; empty for any other event."""
    thinking: str = ""
    voided: str = ""
    """The end of the text so far, which the model is about to write anew: take it off the screen."""
    voided_thinking: str = ""


class Transcript:
    """Turns frames into events, and knows which text a retry or a restart voids."""

    def __init__(self) -> None:
        self._step: dict[str, list[str]] = {"text": [], "thinking": []}

    def read(self, frame: Json) -> Event:
        kind, payload = frame["event_type"], frame["payload"]
        extra = {}
        if kind == "model.delta" and (pieces := self._step.get(payload["event_type"])) is not None:
            pieces.append(payload["delta"])
            extra = {payload["event_type"]: payload["delta"]}
        elif kind in ("run.retrying", "run.resumed", "model.step", "run.started"):
            if kind in ("run.retrying", "run.resumed"):
                extra = {"voided": "".join(self._step["text"]), "voided_thinking": "".join(self._step["thinking"])}
            self._step = {"text": [], "thinking": []}
        elif kind == "tool.call.observed":
            kind = "tool.call.request"
        where = (frame["event_seq"], frame["session_id"], frame["run_id"], frame["timestamp"])
        return Event(kind, payload, *where, **extra)


class Feed:
    def __init__(self, link: Link, session_id: str, cursor: int) -> None:
        self.session_id = session_id
        self.cursor = cursor
        self.live: deque[Json] = deque()
        self._link = link
        self._page: deque[Json] = deque()
        self._has_hole = not link.is_connected
        """Whether events are missing after those in `live`."""
        self._pulling = self._pulled = False
        self._news = asyncio.Event()

    @property
    def is_drained(self) -> bool:
        return not (self.live or self._has_hole)

    def push(self, frame: Json) -> None:
        if len(self.live) >= _MOST_QUEUED:
            self._has_hole = True
        if not self._has_hole:
            self.live.append(frame)
        self._news.set()

    def interrupt(self) -> None:
        self._has_hole = True
        self._news.set()

    def rewind(self, cursor: int) -> None:
        self.cursor = cursor
        self.live.clear()
        self.interrupt()

    async def pull(self, since_seq: int) -> Json:
        return await self._link.request("events.pull", {"since_seq": since_seq, "limit": PAGE}, self.session_id)

    async def next(self) -> Json | None:
        """Gives `None` each time that it has caught up from the log. Cancelling it loses nothing."""
        while True:
            if self._page:
                frame = self._page.popleft()
            elif self._pulling:
                page = await self.pull(self.cursor)
                self._page.extend(page["events"])
                self._pulling, self._pulled = page["has_more"], True
                continue
            elif self._pulled:
                self._pulled = False
                return None
            elif self.live:
                frame = self.live.popleft()
            elif self._has_hole:
                # Live events are kept from before the log is read, so the two overlap and leave no seam.
                self._has_hole, self._pulling = False, True
                continue
            else:
                self._news.clear()
                await self._news.wait()
                continue
            if frame["event_seq"] > self.cursor:
                self.cursor = frame["event_seq"]
                return frame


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
