"""Registrations of tools and hooks that a decorator has sent, since a decorator cannot await the response."""

import asyncio

from agentkernel_client._errors import KernelError
from agentkernel_client._transport.connection import Json, in_background


class Confirmations:
    def __init__(self) -> None:
        self._pending: dict[asyncio.Future[Json], str] = {}

    def add(self, response: asyncio.Future[Json], session_id: str = "") -> None:
        """A failure is raised by the next `wait`."""
        self._pending[response] = session_id
        in_background(response, lambda outcome: isinstance(outcome, KernelError) or self._pending.pop(response, None))

    async def wait(self, session_id: str | None = None) -> None:
        """Waits for the registrations that a session can use, or for all if no session is given."""
        for response in [
            each for each, owner in self._pending.items() if session_id is None or owner in (session_id, "")
        ]:
            await asyncio.wait([response])
            self._pending.pop(response, None)
            response.result()
