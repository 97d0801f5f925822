"""The compaction recipe: when a run pauses, summarise the older part, compact, and resume."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from agentkernel_client._errors import KernelError, log
from agentkernel_client._events import RUN_ENDINGS
from agentkernel_client._feeds import Feed
from agentkernel_client._link import Json
from agentkernel_client._subscriptions import Subscriptions
from agentkernel_client._summaries import INSTRUCTIONS, delete_leftovers, older_part, summarise
from agentkernel_client.types import ActiveContext, Preview

if TYPE_CHECKING:
    from agentkernel_client._session import Session

_ATTEMPTS = 3
# Someone else edited the context or finished first, or a fork's answer was lost.
_WORTH_ANOTHER_LOOK = ("conflict", "not_found", "connection_lost")


class CompactionOptions(TypedDict, total=False):
    pause_at: int
    """The percent of the window at which to compact; absent: 75."""
    keep: int
    """The percent of the window that stays word for word; absent: a third of `pause_at`."""
    instructions: str
    """The system prompt of the summariser."""


@dataclass(slots=True)
class _Watch:
    session: "Session"
    keep: int
    instructions: str
    feed: Feed
    """Only holds the subscription."""
    task: asyncio.Task[None] | None = None
    run_id: str = ""
    """The paused run that `task` works for."""


class Compactor:
    def __init__(self, subscriptions: Subscriptions) -> None:
        self._subscriptions = subscriptions
        self._watches: dict[str, _Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def watch(self, session: "Session", options: CompactionOptions) -> None:
        if unknown := options.keys() - CompactionOptions.__annotations__.keys():
            raise TypeError(f"auto_compact has no option {min(unknown)!r}.")
        pause_at = options.get("pause_at", 75)
        keep = options.get("keep", pause_at // 3)
        if not 0 <= keep < pause_at <= 100:
            raise ValueError(f"keep is {keep} and pause_at is {pause_at}; give percents, with keep the smaller.")
        await session.context_configure(pause_at=pause_at)
        feed = await self._subscriptions.open(session.id)
        feed.interrupt()
        instructions = options.get("instructions") or INSTRUCTIONS
        watch = self._watches.setdefault(session.id, _Watch(session, keep, instructions, feed))
        watch.keep, watch.instructions = keep, instructions
        self._look(watch)

    def forget(self, session_id: str) -> None:
        if watch := self._watches.pop(session_id, None):
            self._subscriptions.close(watch.feed)
            _stop(watch)

    async def close(self) -> None:
        """A paused run stays paused, for the next process that opts in."""
        for session_id in list(self._watches):
            self.forget(session_id)
        if self._tasks:
            await asyncio.wait(self._tasks)

    def connected(self) -> None:
        """A run may have paused while the socket was down."""
        for watch in self._watches.values():
            self._look(watch)

    def disconnected(self) -> None:
        pass

    def received(self, event: Json) -> None:
        if (watch := self._watches.get(event["session_id"])) is None:
            return
        if event["event_type"] == "run.paused":
            self._look(watch)
        elif event["event_type"] == "session.deleted":
            self.forget(event["session_id"])
        elif event["event_type"] in RUN_ENDINGS and event["run_id"] == watch.run_id:
            _stop(watch)

    def _look(self, watch: _Watch) -> None:
        watch.task = asyncio.create_task(self._relieve(watch, after=watch.task))
        self._tasks.add(watch.task)
        watch.task.add_done_callback(self._tasks.discard)

    async def _relieve(self, watch: _Watch, after: asyncio.Task[None] | None) -> None:
        session = watch.session
        if after is not None:
            # Awaited directly, so that cancelling the newest cancels them all.
            await after
        try:
            run = (await session.state(omit_media=True))["active_run"]
            if run is None or run["phase"] != "paused":
                return
            watch.run_id = run["run_id"]
            try:
                await _compact(watch)
            except KernelError as error:
                log.error("The session %r goes on uncompacted: %s", session.id, error)
            watch.run_id = ""
            await session.run_resume(run_id=run["run_id"])
        except KernelError as error:
            # After a lost connection, `connected` looks again.
            if error.code not in ("closed", "unreachable", *_WORTH_ANOTHER_LOOK):
                log.error("The session %r may be left paused: %s", session.id, error)


def _stop(watch: _Watch) -> None:
    if watch.task is not None:
        watch.task.cancel()
    watch.task, watch.run_id = None, ""


async def _compact(watch: _Watch) -> None:
    view = await watch.session.context_preview(omit_media=True)
    cut = _cut(view["active_context"])
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await _compact_view(watch, view)
            return
        except KernelError as error:
            if error.code not in _WORTH_ANOTHER_LOOK or attempt == _ATTEMPTS:
                raise
        view = await watch.session.context_preview(omit_media=True)
        if _cut(view["active_context"]) != cut:
            return


async def _compact_view(watch: _Watch, view: Preview) -> None:
    session, stats = watch.session, view["stats"]
    # A provider that refused a view well inside the window has a smaller one than the kernel was told.
    window = min(stats["window_tokens"], stats["estimated_tokens"] * 100 // (view["settings"]["pause_at"] or 100))
    if not (older := older_part(view["messages"], window * watch.keep // 100, window)):
        return
    notes = [seed["content"] for seed in view["seeds"] if seed["kind"] == "compaction_summary" and seed["enabled"]]
    summary = await summarise(session, "\n".join(notes), older, window, watch.instructions)
    # The version alone would also refuse the summary for a seed that the application has changed meanwhile.
    now = (await session.context_preview(omit_media=True))["active_context"]
    if _hiding(now) != _hiding(view["active_context"]):
        raise KernelError("conflict", "Its rules kept changing while it was summarised.")
    through = older[-1]["message_id"]
    await session.context_compact(summary=summary, through_message_id=through, expected_version=now["version"])
    await delete_leftovers(session)


def _cut(context: ActiveContext) -> object:
    return context["rules"]["trim"], context["rules"].get("compacted_through_message_id")


def _hiding(context: ActiveContext) -> Json:
    return {**context["rules"], "base_seed_ids": None}
