"""This node as an owner: passes the messages of its inbound links to a `RemoteClient` for each client."""

import asyncio
import contextlib

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.hooks import HookResult
from agentkernel_server.cluster import messages
from agentkernel_server.cluster.links import Link
from agentkernel_server.cluster.owner.ownership import Ownership
from agentkernel_server.cluster.owner.remote_client import RemoteClient
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import Tasks


class OwnerServer:
    def __init__(self, ownership: Ownership) -> None:
        self.registry = ownership.registry
        self.ownership = ownership
        self.tasks = Tasks()
        self._clients: dict[Link, dict[str, RemoteClient]] = {}
        self._registered_ms: dict[PoolKey, int] = {}
        """When this node's definition of each shared tool was registered, on any node."""
        self._reloading = asyncio.Lock()

    def close(self) -> None:
        for task in self.tasks:
            task.cancel()

    def link_up(self, link: Link) -> None:
        self._clients[link] = {}

    def link_down(self, link: Link) -> None:
        for remote in self._clients.pop(link).values():
            remote.disconnect()

    def receive(self, link: Link, message: messages.ToOwner) -> None:
        clients = self._clients.setdefault(link, {})
        if isinstance(message, messages.Attach | messages.ForwardCommand) and self._drops_commands(link):
            return
        if isinstance(message, messages.Attach):
            self._client(link, message.identity).attach(message)
        elif isinstance(message, messages.SharedToolChanged):
            self._on_shared_tool_changed(self._client(link, message.identity), message)
        elif isinstance(message, messages.Sync):
            self.tasks.spawn(self._sync(link, message))
        elif isinstance(message, messages.RequestLease):
            self.ownership.transfer(message.tree, link.node_id)
        elif (remote := clients.get(message.connection_id)) is None:
            return
        elif isinstance(message, messages.ForwardCommand):
            remote.run(message)
        elif isinstance(message, messages.HookAnswered):
            self.registry.services.hooks.answer(remote.client, HookResult.model_validate_json(message.result))
        elif isinstance(message, messages.WindowUpdate):
            remote.outbox.confirm(message.size, message.unread_bytes)
        elif isinstance(message, messages.CommandsSynced):
            remote.on_commands_synced(message.number)
        else:
            self._on_client_closed(link, remote, message)

    def _on_client_closed(self, link: Link, remote: RemoteClient, message: messages.ClientClosed) -> None:
        if message.is_node_stopping:  # The client needs time to reconnect to another node, as after a crash.
            self.registry.services.executors.note_cut_off()
        if message.is_final:
            self._clients[link].pop(message.connection_id).disconnect()
        else:
            remote.outbox.close()
            self.registry.services.hooks.disconnect(remote.client)

    def _drops_commands(self, link: Link) -> bool:
        """A draining node drops other nodes' commands without an error. Their edge resends them to the next owner."""
        return self.registry.services.draining and link.node_id != self.ownership.membership.node_id

    def _client(self, link: Link, identity: messages.ClientIdentity) -> RemoteClient:
        clients = self._clients[link]
        if identity.connection_id not in clients:
            clients[identity.connection_id] = RemoteClient(identity, link, self.ownership, self.tasks, self._stamp)
        return clients[identity.connection_id]

    def _stamp(self, tenant: str, tool: Tool) -> Json:
        """Returns a newly registered shared tool with a timestamp, so that all nodes agree on the latest definition."""
        key = PoolKey(tenant, "", tool.tool_name)
        self._registered_ms[key] = max(now_ms(), self._registered_ms.get(key, 0) + 1)
        return {"tool": tool.stored(), "registered_ms": self._registered_ms[key]}

    def forget_expired_tools(self) -> None:
        offered = self.registry.services.shared_tools.of
        self._registered_ms = {
            key: ms for key, ms in self._registered_ms.items() if key.tool_name in offered(key.tenant)
        }

    def _on_shared_tool_changed(self, remote: RemoteClient, message: messages.SharedToolChanged) -> None:
        services, key = self.registry.services, PoolKey(remote.client.tenant, "", message.tool_name)
        if message.kind == "hook":
            if message.value is None:
                services.executors.leave_hook(remote.client, message.tool_name)
            else:
                services.hooks.join(remote.client, message.tool_name, orjson.loads(message.value))
            return
        if message.value is None:
            services.executors.leave(remote.client, key)
            self.registry.pool_shrank(key)
            return
        value = orjson.loads(message.value)
        if is_newest := value["registered_ms"] >= self._registered_ms.get(key, 0):
            self._registered_ms[key] = value["registered_ms"]
        services.shared_tools.adopt(remote.client, Tool.restore(value["tool"], shared=True), is_newest=is_newest)
        self.registry.wake_callers(key)

    async def _sync(self, link: Link, message: messages.Sync) -> None:
        if message.reload_prompts:
            await self.reload_prompts()
        link.send(messages.Synced(message.number))

    async def reload_prompts(self) -> None:
        services = self.registry.services
        with contextlib.suppress(KernelError):
            async with self._reloading:
                services.hooks.tenants |= await services.queries.tenants_with_hooks()
                known = dict(services.system_prompts)
                stored = await services.queries.system_prompts()
                # A prompt that was set on this node during the query may be newer than the query's result.
                for tenant, prompt in stored.items():
                    if services.system_prompts.get(tenant) is known.get(tenant):
                        services.system_prompts[tenant] = prompt
