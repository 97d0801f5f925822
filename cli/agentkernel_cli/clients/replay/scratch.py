"""The temporary sessions of a replay, and their removal.

Each replay has one session that only holds a tool. While the kernel counts an executor for that tool, the replay is
alive. So a later replay can tell the sessions of a killed replay from those of one that is still running.
"""

import asyncio
import re
import secrets
from collections.abc import Coroutine
from typing import Any, Self

from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Client, KernelError, Session

_PREFIX = "agentkernel-replay-"
_SESSION_ID = re.compile(rf"({_PREFIX}[0-9a-f]{{32}})(-[0-9]+)?")
_CLEANUP_SECONDS = 10


class Scratch:
    def __init__(self, kernel: Client) -> None:
        self._kernel = kernel
        self._marker = kernel.session(_PREFIX + secrets.token_hex(16))
        self._sessions: list[Session] = []
        self._creations: list[asyncio.Task[object]] = []

    async def __aenter__(self) -> Self:
        await _delete_abandoned(self._kernel)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            async with asyncio.timeout(_CLEANUP_SECONDS):
                await asyncio.gather(*self._creations, return_exceptions=True)
                while self._sessions:
                    await self.delete(self._sessions[-1])
        except (KernelError, TimeoutError) as error:
            # A token that may not delete could not create a session either.
            if not (isinstance(error, KernelError) and error.code == "forbidden"):
                to_stderr(f"The sessions {self._marker.id}* could not be deleted; the next replay deletes them.")

    async def fork(self, source: dict[str, Any]) -> Session:
        """`source` has the other fields of `session.fork`."""
        if not self._creations:
            await self._create(self._marker, self._marker.register(_replay_is_running))
        fork = self._kernel.session(f"{self._marker.id}-{len(self._creations)}")
        fields = source | {"new_session_id": fork.id, "temporary": True}
        await self._create(fork, self._kernel.call("session.fork", fields))
        return fork

    async def delete(self, session: Session) -> None:
        await session.delete(permanent=True)
        self._sessions.remove(session)

    async def _create(self, session: Session, command: Coroutine[Any, Any, object]) -> None:
        """The command outlives a cancellation. Otherwise it could create its session after the cleanup."""
        self._sessions.append(session)
        self._creations.append(asyncio.create_task(command))
        await asyncio.shield(self._creations[-1])


def _replay_is_running() -> None:
    """Has an executor while the replay that owns this session is connected. No model is offered this tool."""


async def _delete_abandoned(kernel: Client) -> None:
    by_marker: dict[str, set[str]] = {}
    page, pages = 0, 1
    while page < pages:
        listing = await kernel.session_list(query=_PREFIX, limit=100, page=page)
        for summary in listing["sessions"]:
            if found := _SESSION_ID.fullmatch(summary["session_id"]):
                by_marker.setdefault(found[1], set()).add(found[0])
        page, pages = page + 1, listing["pages"]
    for marker, session_ids in by_marker.items():
        tools = (await kernel.session(marker).tool_list())["tools"]
        if not any(tool["executors"] for tool in tools if not tool["shared"]):
            for session_id in session_ids:
                await kernel.session(session_id).delete(permanent=True)
