"""The approval policies of a tenant's shared tools. A policy stays when its tool expires, until an admin removes it."""

import contextlib
from collections.abc import Container

from agentkernel_server.core.state.tool import ApprovalPolicy, too_many_policies
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import policies
from agentkernel_server.store.transaction import TenantTransaction
from agentkernel_server.util.tasks import Tasks


class SharedPolicies:
    """The database decides, so all nodes agree. The cache only saves a read for tools with no policy."""

    def __init__(self, database: Store, max_policies: int) -> None:
        self._database = database
        self._max_policies = max_policies
        self._maybe_stored: dict[PoolKey, object] = {}
        """The value is new after each `mark`, so that a read which began earlier does not remove the key."""
        self._checks = Tasks()

    async def restore(self) -> None:
        for tenant, name in await policies.all_shared_names(self._database):
            self.mark(PoolKey(tenant, "", name))

    def close(self) -> None:
        for task in self._checks:
            task.cancel()

    def mark(self, key: PoolKey) -> None:
        """Call once a policy has been committed, on any node."""
        self._maybe_stored[key] = object()

    async def for_call(self, key: PoolKey) -> ApprovalPolicy:
        return await self.read(key) if key in self._maybe_stored else ApprovalPolicy()

    async def read(self, key: PoolKey) -> ApprovalPolicy:
        before = self._maybe_stored.get(key)
        if stored := await policies.shared(self._database, key.tenant, key.tool_name):
            self.mark(key)
            return ApprovalPolicy.restore(stored)
        if self._maybe_stored.get(key) is before:
            self._maybe_stored.pop(key, None)
        return ApprovalPolicy()

    def forget_if_removed(self, key: PoolKey) -> None:
        """For a tool that has expired, so that the names of removed policies do not accumulate in memory."""

        async def check() -> None:
            with contextlib.suppress(KernelError):
                await self.read(key)

        if key in self._maybe_stored:
            self._checks.spawn(check())

    async def write(
        self,
        transaction: TenantTransaction,
        name: str,
        policy: ApprovalPolicy,
        *,
        by_admin: bool,
        offered: Container[str],
    ) -> None:
        """Adds a registration's policy to its transaction. Only an admin's can weaken what is stored."""
        if policy.mode == "never":
            if by_admin:
                transaction.drop_shared_gate(name)
            return
        stored = await policies.shared(self._database, transaction.tenant, name)
        if stored is None:
            names = await policies.shared_names(self._database, transaction.tenant)
            if len(names) >= self._max_policies:
                raise too_many_policies(len(names), min(names, key=lambda each: (each in offered, each)))
        if by_admin:
            transaction.put_shared_gate(name, policy.stored(name))
        elif not policy.is_weaker_than(ApprovalPolicy.restore(stored or {})):
            transaction.replace_shared_gate(name, policy.stored(name), stored)
