"""Takes, transfers and releases this node's leases. A lease covers an agent tree: a session and its child agents."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator

from agentkernel_server.cluster.links import Mesh
from agentkernel_server.cluster.messages import RequestLease
from agentkernel_server.cluster.owner.attachment import Tree
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.registry import Leases, Registry
from agentkernel_server.runtime.sessions.lifecycle import fork_target_exists
from agentkernel_server.store.postgres.leases import Membership
from agentkernel_server.store.rows import SessionRef

_IDLE_SECONDS = 60
_FORK_LEASE_TIMEOUT_SECONDS, _FORK_LEASE_RETRY_SECONDS = 10, 0.05
_ADOPTION_BATCH_SIZE = 16


class Ownership(Leases):
    def __init__(self, registry: Registry, membership: Membership, mesh: Mesh) -> None:
        self.membership = membership
        self.registry = registry
        self._mesh = mesh
        self._trees: dict[str, Tree] = {}

    def admit(self, address: SessionRef) -> bool:
        if tree := self._held(address.tree):
            tree.addresses.add(address)
        return tree is not None

    async def take(self, address: SessionRef) -> bool:
        return await self.lease(address) is not None

    async def lease(self, address: SessionRef) -> Tree | None:
        """Returns the tree, or `None` if another node owns it. The result is valid only until the next await."""
        await self.membership.confirm()
        await self.membership.owner(address.tree)
        return self._held(address.tree)

    def _held(self, name: str) -> Tree | None:
        if name not in self.membership.epochs:
            return None
        return self._trees.get(name) or self._trees.setdefault(name, Tree(name))

    @contextlib.asynccontextmanager
    async def lease_fork_target(self, target: SessionRef) -> AsyncIterator[None]:
        """Holds the lease of a fork's new session. Another node may have it, if a client there has subscribed to it."""
        deadline = time.monotonic() + _FORK_LEASE_TIMEOUT_SECONDS
        while (tree := await self.lease(target)) is None:
            if (await self.registry.services.queries.session_row(target)).epoch:
                raise fork_target_exists()
            if time.monotonic() > deadline:
                message = "Another node has new_session_id and has not given it up; send this again."
                raise KernelError("overloaded", message, retryable=True)
            if link := self._mesh.outbound.get(await self.membership.owner(target.tree)):
                link.send(RequestLease(target.tree))
            await asyncio.sleep(_FORK_LEASE_RETRY_SECONDS)
        with tree.in_use():
            yield

    def transfer(self, name: str, new_owner: str | None) -> bool:
        """Gives up the lease if the tree is idle. The edges of attached clients then look up the next owner."""
        tree = self._held(name)
        if tree is None or not self._is_idle(tree):
            return False
        del self._trees[name]
        self.registry.forget(tree.addresses)
        self.membership.release(name, new_owner)
        for attachment in list(tree.attachments):
            attachment.end()
        return True

    def _is_idle(self, tree: Tree) -> bool:
        replaying = any(attachment.is_replaying for attachment in tree.attachments)
        return not (tree.users or replaying or any(map(self.registry.is_busy, tree.addresses)))

    def release_unused(self) -> None:
        for name in list(self.membership.epochs):
            tree = self._held(name)
            if tree is not None and time.monotonic() - tree.last_used > _IDLE_SECONDS and self._is_idle(tree):
                tree.last_used = time.monotonic()
                for attachment in [attachment for attachment in tree.attachments if not attachment.registrations]:
                    attachment.end()
                if not tree.attachments:
                    self.transfer(name, None)

    async def adopt_orphans(self) -> None:
        """Resumes the unfinished runs that have no owner, in random order, so that the nodes share them."""
        unfinished = await self.registry.services.queries.sessions_with_unfinished_runs()
        not_running_here = [address for address in unfinished if not self.registry.is_busy(address)]
        trees = {address.tree for address in not_running_here}
        taken = await self.membership.held_elsewhere(trees) if trees else set()
        orphans = [address for address in not_running_here if address.tree not in taken]
        random.shuffle(orphans)
        for start in range(0, len(orphans), _ADOPTION_BATCH_SIZE):
            await asyncio.gather(*map(self._adopt, orphans[start : start + _ADOPTION_BATCH_SIZE]))

    async def _adopt(self, address: SessionRef) -> None:
        if await self.take(address):
            self.registry.revive(address)
