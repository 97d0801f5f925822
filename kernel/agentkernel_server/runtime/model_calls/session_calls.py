"""The model calls that a session has in progress: at most one for its run's step, and any summaries."""

import asyncio
from collections.abc import Callable

from agentkernel_server.core.billing import records
from agentkernel_server.core.change import Change
from agentkernel_server.core.view import summaries
from agentkernel_server.runtime.model_calls.billed_call import BilledCall, CallingSession
from agentkernel_server.runtime.model_calls.model_call import ModelCall
from agentkernel_server.runtime.model_calls.summary_call import PauseSummary, SummaryCall


class SessionCalls:
    """Use it only while holding the session lock."""

    __slots__ = ("_finished", "_for_pause", "step", "summaries")

    def __init__(self) -> None:
        self.step: ModelCall | None = None
        self.summaries: dict[str, SummaryCall] = {}
        """A summary stays here, and keeps its session in memory, until all of its usage is stored."""
        self._for_pause: PauseSummary | None = None
        self._finished: list[str] = []

    @property
    def all(self) -> list[BilledCall]:
        return [self.step, *self.summaries.values()] if self.step else [*self.summaries.values()]

    def add_summary(self, call: SummaryCall, wake: Callable[[], None]) -> None:
        self.summaries[call.call_id] = call
        call.task.add_done_callback(lambda _: wake())

    def save(self, change: Change) -> None:
        for call in self.all:
            call.save(change)
        self._finished = [call_id for call_id, call in self.summaries.items() if call.task.done()]
        for call_id in self._finished:
            records.close(change, call_id, "cancelled")
        records.close_lost_calls(change, self.summaries)

    def committing(self) -> None:
        for call in self.all:
            call.has_open_request = False

    def saved(self) -> None:
        for call in self.all:
            call.saved()
        for call_id in self._finished:
            del self.summaries[call_id]

    def follow_pause(self, session: CallingSession, wake: Callable[[], None]) -> None:
        """Starts or abandons the summary for a paused run."""
        run = session.state.active if summaries.is_due(session.state) else None
        if (call := self._for_pause) and (run is None or run.run_id != call.payer.run_id or call.task.done()):
            call.abandon()
            self._for_pause = None
        if run is not None and self._for_pause is None and not session.services.draining:
            self._for_pause = PauseSummary(session, run)
            self.add_summary(self._for_pause, wake)

    async def stop(self, *, all_summaries: bool) -> None:
        """Closes the streams of the run's calls, so that the next change can record their usage."""
        calls = self.all if all_summaries else filter(None, (self.step, self._for_pause))
        if tasks := [call.task for call in calls]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
