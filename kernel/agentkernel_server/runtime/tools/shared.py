"""Shared tools. A tenant's sessions are offered one while it has an executor, and for `shared_tool_seconds` after."""

import asyncio
from collections.abc import Mapping, Sized

from agentkernel_protocol.base import Json
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.runtime.tools.shared_policies import SharedPolicies
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import TenantTransaction

_NONE: Mapping[str, Tool] = {}


class SharedTools:
    def __init__(self, settings: Settings, database: Store, executors: Executors) -> None:
        self._settings = settings
        self._database = database
        self._executors = executors
        self.policies = SharedPolicies(database, settings.max_tools_per_session)
        self._tools: dict[str, Mapping[str, Tool]] = {}
        self._committing: list[PoolKey] = []
        """The tools whose definitions are being committed."""
        self._expiries: dict[PoolKey, asyncio.TimerHandle] = {}

    def of(self, tenant: str) -> Mapping[str, Tool]:
        """Returns a new mapping after each change, because caches detect changes by identity."""
        return self._tools.get(tenant, _NONE)

    def restore(self, stored: list[tuple[str, Json]]) -> None:
        for tenant, definition in stored:
            tool = Tool.restore(definition, shared=True)
            self._offer(tenant, tool)
            self.expire_if_unserved(PoolKey(tenant, "", tool.spec.name))

    async def register(self, client: Client, tool: Tool) -> None:
        key = PoolKey(client.tenant, "", tool.spec.name)
        earlier = self.of(client.tenant).get(key.tool_name)
        if earlier is None:
            others = {each.tool_name for each in self._committing if each.tenant == client.tenant and each != key}
            check_room(self.of(client.tenant).keys() | others if others else self.of(client.tenant), self._settings)
        tool.keep_spec_of(earlier)
        self._cancel_expiry(key)
        self._committing.append(key)
        try:
            transaction = TenantTransaction(client.tenant)
            await self.policies.write(
                transaction, key.tool_name, tool.policy, by_admin=client.role == "admin", offered=self.of(client.tenant)
            )
            transaction.put_shared_tool(key.tool_name, tool.stored())
            await self._database.commit(transaction)
            self._offer(client.tenant, tool)
            self._executors.join(client, key, tool)
        finally:
            self._committing.remove(key)
            self._cancel_expiry(key)
            self.expire_if_unserved(key)

    def adopt(self, client: Client, tool: Tool, *, is_newest: bool) -> None:
        """Registers a tool that another node has already stored."""
        key = PoolKey(client.tenant, "", tool.tool_name)
        earlier = self.of(client.tenant).get(key.tool_name)
        self._mark_if_restricted(client.tenant, tool)
        if is_newest or earlier is None:
            tool.keep_spec_of(earlier)
            self._offer(client.tenant, tool)
        self._executors.join(client, key, tool)
        self._cancel_expiry(key)

    def expire_if_unserved(self, key: PoolKey) -> None:
        if key.tool_name in self.of(key.tenant) and key not in self._expiries and not self._executors.pool_size(key):
            delay = self._settings.shared_tool_seconds
            self._expiries[key] = asyncio.get_running_loop().call_later(delay, self._expire, key)

    def close(self) -> None:
        self.policies.close()
        for key in list(self._expiries):
            self._cancel_expiry(key)

    def _offer(self, tenant: str, tool: Tool) -> None:
        self._tools[tenant] = {**self.of(tenant), tool.spec.name: tool}
        self._mark_if_restricted(tenant, tool)

    def _mark_if_restricted(self, tenant: str, tool: Tool) -> None:
        if tool.policy.mode != "never":
            self.policies.mark(PoolKey(tenant, "", tool.tool_name))

    def _cancel_expiry(self, key: PoolKey) -> None:
        if timer := self._expiries.pop(key, None):
            timer.cancel()

    def _expire(self, key: PoolKey) -> None:
        del self._expiries[key]
        expired = self.of(key.tenant)[key.tool_name]
        self._tools[key.tenant] = {name: tool for name, tool in self.of(key.tenant).items() if name != key.tool_name}
        transaction = TenantTransaction(key.tenant)
        if expired.policy.mode == "never":
            self.policies.forget_if_removed(key)
        else:
            transaction.keep_gate_of_shared_tool(key.tool_name, expired.stored())
            self.policies.mark(key)
        transaction.drop_shared_tool(key.tool_name)
        # If this fails, the next start offers the tool for another `shared_tool_seconds`.
        self._database.commit(transaction).add_done_callback(lambda done: done.exception())


def check_room(tools: Sized, settings: Settings) -> None:
    if len(tools) >= settings.max_tools_per_session:
        message = f"There are already {len(tools)} tools; unregister one, or raise max_tools_per_session."
        raise KernelError("limit_exceeded", message)
