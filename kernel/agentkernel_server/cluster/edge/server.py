"""This node's end of the lines that it has dialled: all its own clients."""

import asyncio
import itertools
from typing import TYPE_CHECKING

from agentkernel_server.cluster.links import Line, Mesh
from agentkernel_server.cluster.messages import Sync, Synced, ToHome
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.util.tasks import wait_at_most

if TYPE_CHECKING:
    from agentkernel_server.cluster.edge.connection import EdgeConnection

_SYNC_SECONDS = 1


class EdgeServer:
    def __init__(self, mesh: Mesh, membership: Membership) -> None:
        self.mesh = mesh
        self.membership = membership
        self.by_connection: dict[str, EdgeConnection] = {}
        self._changed = asyncio.Event()
        self._numbers = itertools.count(1)
        self._syncs: dict[int, asyncio.Future[None]] = {}

    def remote_lines(self) -> list[Line]:
        return [line for line in self.mesh.dialled.values() if line.is_up and line.node_id != self.mesh.node_id]

    async def sync(self, *, reload_prompts: bool) -> None:
        """Waits until the other nodes know of a change to the tenant. One that is slow learns of it later."""
        waits = {}
        for line in self.remote_lines():
            number = next(self._numbers)
            waits[number] = self._syncs[number] = asyncio.get_running_loop().create_future()
            line.send(Sync(number, reload_prompts))
        if waits:
            await asyncio.wait(waits.values(), timeout=_SYNC_SECONDS)
        for number in waits:
            self._syncs.pop(number, None)

    async def next_change(self, timeout: float) -> None:
        """Waits for a reason to look for a host again."""
        await wait_at_most(timeout, self._changed.wait())

    def note_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def line_up(self, line: Line) -> None:
        line.send(Sync(0, reload_prompts=True))
        for home in self.by_connection.values():
            home.line_up(line)
        self.note_change()

    def line_broke(self, line: Line) -> None:
        for home in self.by_connection.values():
            home.line_broke(line)

    def receive(self, line: Line, message: ToHome) -> None:
        if isinstance(message, Synced):
            if synced := self._syncs.pop(message.number, None):
                synced.set_result(None)
        elif home := self.by_connection.get(message.connection_id):
            home.receive(line, message)
