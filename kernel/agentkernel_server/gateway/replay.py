"""A session's events as they stood at one moment, for a reader that is behind."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.model_call import STORAGE_RETRY_SECONDS
from agentkernel_server.runtime.session import Session
from agentkernel_server.store.events import frames_of
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.records import EventRow
from agentkernel_server.store.repeats import RepeatDecoder, has_repeats


@dataclass(frozen=True, slots=True)
class Log:
    """The events that were stored, then deltas that were not yet."""

    session_key: int
    current_seq: int
    unsaved: list[EventRow]

    @classmethod
    async def of(cls, session: Session) -> "Log":
        """Within a turn. Nothing is awaited after the moment."""
        row = await session.row()
        return cls(
            row.session_key, session.deltas.seq if session.unfinished_runs else row.last_seq, session.deltas.unsaved()
        )

    async def frames(
        self, queries: Queries, after_seq: int, is_awaited: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[bytes]:
        """While it `is_awaited`, it outwaits a failure of storage: live events are to follow, and must leave no gap."""
        stored_through = self.unsaved[0].first_seq - 1 if self.unsaved else self.current_seq
        repeats = RepeatDecoder(queries, self.session_key)
        while after_seq < stored_through:
            try:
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

    def check_cursor(self, cursor: int) -> None:
        if cursor > self.current_seq:
            message = f"The cursor {cursor} is above current_seq, {self.current_seq}; start from session.state."
            raise KernelError("conflict", message)
