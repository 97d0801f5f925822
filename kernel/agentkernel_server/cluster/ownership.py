"""The agent trees that this node hosts. A lone session is a tree of one. Each has a lease, kept while it is in use."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from agentkernel_server.cluster.links import Mesh
from agentkernel_server.cluster.messages import Yield
from agentkernel_server.cluster.owner.attachment import SessionAttachment
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.lifecycle import fork_target_exists
from agentkernel_server.runtime.sessions.registry import Leases, Registry
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.store.rows import SessionRef

_IDLE_SECONDS = 60
_BORROW_SECONDS, _BORROW_PAUSE_SECONDS = 10, 0.05
_ADOPTED_TOGETHER = 16


@dataclass(slots=True, eq=False)
class Tree:
    name: str
    addresses: set[SessionRef] = field(default_factory=set)
    """Those of its sessions that have been in memory."""
    visits: set[SessionAttachment] = field(default_factory=set)
    users: int = 0
    used: float = field(default_factory=time.monotonic)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users, self.used = self.users - 1, time.monotonic()


class Ownership(Leases):
    def __init__(self, registry: Registry, membership: Membership, mesh: Mesh) -> None:
        self.membership = membership
        self._registry = registry
        self._mesh = mesh
        self._trees: dict[str, Tree] = {}

    def admit(self, address: SessionRef) -> bool:
        if tree := self._held(address.tree):
            tree.addresses.add(address)
        return tree is not None

    async def take(self, address: SessionRef) -> bool:
        return await self.lease(address) is not None

    async def lease(self, address: SessionRef) -> Tree | None:
        """`None` if another node has it. Use it before the next await."""
        await self.membership.confirm()
        await self.membership.owner(address.tree)
        return self._held(address.tree)

    def _held(self, name: str) -> Tree | None:
        if name not in self.membership.epochs:
            return None
        return self._trees.get(name) or self._trees.setdefault(name, Tree(name))

    @contextlib.asynccontextmanager
    async def borrowed(self, target: SessionRef) -> AsyncIterator[None]:
        """For a fork, whose target may be on another node because someone there is watching for it."""
        deadline = time.monotonic() + _BORROW_SECONDS
        while (tree := await self.lease(target)) is None:
            if (await self._registry.services.queries.session_row(target)).epoch:
                raise fork_target_exists()
            if time.monotonic() > deadline:
                message = "Another node has new_session_id and has not given it up; send this again."
                raise KernelError("overloaded", message, retryable=True)
            if line := self._mesh.dialled.get(await self.membership.owner(target.tree)):
                line.send(Yield(target.tree))
            await asyncio.sleep(_BORROW_PAUSE_SECONDS)
        with tree.in_use():
            yield

    def hand_to_home(self, visit: SessionAttachment) -> bool:
        """A run is cheapest on its client's node. A tree stays with other executors, who would be missed meanwhile."""
        tree, guest = visit.tree, visit.guest
        if tree is None or guest.is_local or not guest.outbox.is_open:
            return False
        if any(tie == "pool" for other in tree.visits if other is not visit for tie, _ in other.ties):
            return False
        return self.hand_over(tree.name, guest.line.node_id)

    def hand_over(self, name: str, heir: str | None) -> bool:
        """Only an idle tree moves. Its visitors' homes find the next host by themselves."""
        tree = self._held(name)
        if tree is None or not self._is_idle(tree):
            return False
        del self._trees[name]
        self._registry.forget(tree.addresses)
        self.membership.release(name, heir)
        for visit in list(tree.visits):
            visit.end()
        return True

    def _is_idle(self, tree: Tree) -> bool:
        replaying = any(visit.is_replaying for visit in tree.visits)
        return not (tree.users or replaying or any(map(self._registry.is_busy, tree.addresses)))

    def release_unused(self) -> None:
        for name in list(self.membership.epochs):
            tree = self._held(name)
            if tree is not None and time.monotonic() - tree.used > _IDLE_SECONDS and self._is_idle(tree):
                tree.used = time.monotonic()
                for visit in [visit for visit in tree.visits if not visit.ties]:
                    visit.end()
                if not tree.visits:
                    self.hand_over(name, None)

    async def adopt_orphans(self) -> None:
        """Takes up the unfinished runs that no node has. Each node goes in an order of its own, so all get some."""
        unfinished = await self._registry.services.queries.sessions_with_unfinished_runs()
        strays = [address for address in unfinished if not self._registry.is_busy(address)]
        taken = await self.membership.held_elsewhere({address.tree for address in strays}) if strays else set()
        orphans = [address for address in strays if address.tree not in taken]
        random.shuffle(orphans)
        for start in range(0, len(orphans), _ADOPTED_TOGETHER):
            await asyncio.gather(*map(self._adopt, orphans[start : start + _ADOPTED_TOGETHER]))

    async def _adopt(self, address: SessionRef) -> None:
        if await self.take(address):
            self._registry.revive(address)
