"""This node as an edge: passes the messages of its outbound links to its clients' connections."""

import asyncio
import itertools

from agentkernel_server.cluster.links import Link, LinkHandler, Mesh
from agentkernel_server.cluster.messages import Sync, Synced, ToEdge
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.util.tasks import wait_at_most

_SYNC_SECONDS = 1


class EdgeServer:
    def __init__(self, mesh: Mesh, membership: Membership) -> None:
        self.mesh = mesh
        self.membership = membership
        self.connections: dict[str, LinkHandler] = {}
        self._changed = asyncio.Event()
        self._numbers = itertools.count(1)
        self._syncs: dict[int, asyncio.Future[None]] = {}

    def remote_links(self) -> list[Link]:
        return [link for link in self.mesh.outbound.values() if link.is_up and link.node_id != self.mesh.node_id]

    async def sync(self, *, reload_prompts: bool) -> None:
        """Waits until the other nodes have processed a change to the tenant, but not long for a slow node."""
        waits = {}
        for link in self.remote_links():
            number = next(self._numbers)
            waits[number] = self._syncs[number] = asyncio.get_running_loop().create_future()
            link.send(Sync(number, reload_prompts))
        if waits:
            await asyncio.wait(waits.values(), timeout=_SYNC_SECONDS)
        for number in waits:
            self._syncs.pop(number, None)

    async def next_change(self, timeout: float) -> None:
        """Waits for a change of nodes or links, after which an owner may be reachable."""
        await wait_at_most(timeout, self._changed.wait())

    def note_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def link_up(self, link: Link) -> None:
        link.send(Sync(0, reload_prompts=True))
        for connection in self.connections.values():
            connection.link_up(link)
        self.note_change()

    def link_down(self, link: Link) -> None:
        for connection in self.connections.values():
            connection.link_down(link)

    def receive(self, link: Link, message: ToEdge) -> None:
        if isinstance(message, Synced):
            if synced := self._syncs.pop(message.number, None):
                synced.set_result(None)
        elif connection := self.connections.get(message.connection_id):
            connection.receive(link, message)
