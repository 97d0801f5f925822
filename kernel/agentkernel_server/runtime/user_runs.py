"""Limits the unfinished runs of each end user's token on this node."""

import contextlib
from collections.abc import Iterator

from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from agentkernel_server.store.rows import SessionRef

MAX_USER_RUNS = 4


class UserRuns:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._tokens_by_session: dict[SessionRef, list[str]] = {}

    def note(self, address: SessionRef, runs: list[Run]) -> None:
        """Takes all of the session's unfinished runs."""
        for token_id in self._tokens_by_session.pop(address, ()):
            self._add(token_id, -1)
        for run in runs:
            if run.user_token_id:
                self._tokens_by_session.setdefault(address, []).append(run.user_token_id)
                self._add(run.user_token_id, 1)

    @contextlib.contextmanager
    def admit(self, token_id: str, replaced: Run | None) -> Iterator[None]:
        """Commit the new run inside the block. It counts from here, or runs that start together would all pass."""
        ending = replaced is not None and replaced.user_token_id == token_id
        if self._counts.get(token_id, 0) - ending >= MAX_USER_RUNS:
            message = f"This token has {MAX_USER_RUNS} unfinished runs; wait for one, or cancel one."
            raise KernelError("overloaded", message, retryable=True, for_users=message)
        self._add(token_id, 1)
        try:
            yield
        finally:
            self._add(token_id, -1)

    def _add(self, token_id: str, count: int) -> None:
        if total := self._counts.pop(token_id, 0) + count:
            self._counts[token_id] = total
