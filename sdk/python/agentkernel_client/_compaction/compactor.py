"""Automatic compaction: when a run pauses, summarise the older messages, compact the context, and resume."""

import asyncio
from dataclasses import dataclass
from typing import TypedDict

from agentkernel_client._compaction.handles import CommandClient, CommandSession
from agentkernel_client._compaction.summaries import INSTRUCTIONS, delete_scratch_sessions, older_part, summarise
from agentkernel_client._connection import Json
from agentkernel_client._errors import KernelError, log
from agentkernel_client._event_reader import EventReader
from agentkernel_client._events import RUN_END_EVENTS
from agentkernel_client._subscriptions import Subscriptions
from agentkernel_client.types import ActiveContext, Preview

_MAX_ATTEMPTS = 3
# Another client edited the context or compacted first, or the response to a fork was lost.
_RETRYABLE_CODES = ("conflict", "not_found", "connection_lost")


class CompactionOptions(TypedDict, total=False):
    pause_at: int
    """The percentage of the context window at which to compact. Default: 75."""
    keep: int
    """The percentage of the context window to keep unsummarised. Default: a third of `pause_at`."""
    instructions: str
    """The system prompt of the summariser."""


@dataclass(slots=True)
class _Watch:
    session: CommandSession
    keep: int
    instructions: str
    reader: EventReader
    """Never read. It only keeps the subscription open."""
    task: asyncio.Task[None] | None = None
    run_id: str = ""
    """The paused run that `task` is compacting."""


class Compactor:
    def __init__(self, client: CommandClient, subscriptions: Subscriptions) -> None:
        self._client = client
        self._subscriptions = subscriptions
        self._watches: dict[str, _Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def watch(self, session_id: str, options: CompactionOptions) -> None:
        if unknown := options.keys() - CompactionOptions.__annotations__.keys():
            raise TypeError(f"auto_compact has no option {min(unknown)!r}.")
        pause_at = options.get("pause_at", 75)
        keep = options.get("keep", pause_at // 3)
        if not 0 <= keep < pause_at <= 100:
            raise ValueError(f"keep is {keep} and pause_at is {pause_at}; give percents, with keep the smaller.")
        session = self._client.session(session_id)
        await session.context_configure(pause_at=pause_at)
        reader = await self._subscriptions.open(session.id)
        reader.mark_gap()
        instructions = options.get("instructions") or INSTRUCTIONS
        watch = self._watches.setdefault(session.id, _Watch(session, keep, instructions, reader))
        watch.keep, watch.instructions = keep, instructions
        self._schedule_check(watch)

    def forget(self, session_id: str) -> None:
        if watch := self._watches.pop(session_id, None):
            self._subscriptions.close(watch.reader)
            _stop(watch)

    async def close(self) -> None:
        """Stops compacting. A paused run stays paused until another process calls `auto_compact`."""
        for session_id in list(self._watches):
            self.forget(session_id)
        if self._tasks:
            await asyncio.wait(self._tasks)

    def connected(self) -> None:
        """Checks each session, since a run may have paused while the socket was down."""
        for watch in self._watches.values():
            self._schedule_check(watch)

    def disconnected(self) -> None:
        pass

    def received(self, event: Json) -> None:
        if (watch := self._watches.get(event["session_id"])) is None:
            return
        if event["event_type"] == "run.paused":
            self._schedule_check(watch)
        elif event["event_type"] == "session.deleted":
            self.forget(event["session_id"])
        elif event["event_type"] in RUN_END_EVENTS and event["run_id"] == watch.run_id:
            _stop(watch)

    def _schedule_check(self, watch: _Watch) -> None:
        watch.task = asyncio.create_task(self._compact_and_resume(watch, after=watch.task))
        self._tasks.add(watch.task)
        watch.task.add_done_callback(self._tasks.discard)

    async def _compact_and_resume(self, watch: _Watch, after: asyncio.Task[None] | None) -> None:
        session = watch.session
        if after is not None:
            # Awaited directly, so that cancelling the newest task also cancels the earlier tasks.
            await after
        try:
            run = (await session.state(omit_media=True))["active_run"]
            if run is None or run["phase"] != "paused":
                return
            watch.run_id = run["run_id"]
            try:
                await _compact(watch)
            except KernelError as error:
                log.error("The session %r continues without compaction: %s", session.id, error)
            watch.run_id = ""
            await session.run_resume(run_id=run["run_id"])
        except KernelError as error:
            # After a lost connection, `connected` checks the session again.
            if error.code not in ("closed", "unreachable", *_RETRYABLE_CODES):
                log.error("The session %r may be left paused: %s", session.id, error)


def _stop(watch: _Watch) -> None:
    if watch.task is not None:
        watch.task.cancel()
    watch.task, watch.run_id = None, ""


async def _compact(watch: _Watch) -> None:
    view = await watch.session.context_preview(omit_media=True)
    cut = _cut_point(view["active_context"])
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            await _compact_view(watch, view)
            return
        except KernelError as error:
            if error.code not in _RETRYABLE_CODES or attempt == _MAX_ATTEMPTS:
                raise
        view = await watch.session.context_preview(omit_media=True)
        if _cut_point(view["active_context"]) != cut:
            return


async def _compact_view(watch: _Watch, view: Preview) -> None:
    session, stats = watch.session, view["stats"]
    # If the provider rejected a context far below the configured window, the real window is smaller.
    window = min(stats["window_tokens"], stats["estimated_tokens"] * 100 // (view["settings"]["pause_at"] or 100))
    if not (older := older_part(view["messages"], window * watch.keep // 100, window)):
        return
    notes = [seed["content"] for seed in view["seeds"] if seed["kind"] == "compaction_summary" and seed["enabled"]]
    summary = await summarise(session, "\n".join(notes), older, window, watch.instructions)
    # Compare the rules, not the version: the version also changes when the application edits a seed.
    now = (await session.context_preview(omit_media=True))["active_context"]
    if _visibility_rules(now) != _visibility_rules(view["active_context"]):
        raise KernelError("conflict", "The context rules kept changing while the summary was being written.")
    through = older[-1]["message_id"]
    await session.context_compact(summary=summary, through_message_id=through, expected_version=now["version"])
    await delete_scratch_sessions(session)


def _cut_point(context: ActiveContext) -> object:
    return context["rules"]["trim"], context["rules"].get("compacted_through_message_id")


def _visibility_rules(context: ActiveContext) -> Json:
    return {**context["rules"], "base_seed_ids": None}
