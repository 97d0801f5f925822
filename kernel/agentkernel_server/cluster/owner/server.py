"""This node's end of the lines that it has answered: the guests of every node, its own among them."""

import asyncio
import contextlib

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.cluster.links import Line
from agentkernel_server.cluster.messages import (
    ClientIdentity,
    ForwardCommand,
    Open,
    Room,
    SharedToolChanged,
    Sync,
    Synced,
    ToHost,
    Yield,
)
from agentkernel_server.cluster.owner.remote_client import RemoteClient
from agentkernel_server.cluster.ownership import Ownership
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.registry import Registry
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import Tasks


class OwnerServer:
    def __init__(self, registry: Registry, trees: Ownership) -> None:
        self.registry = registry
        self.trees = trees
        self.tasks = Tasks()
        self._guests: dict[Line, dict[str, RemoteClient]] = {}
        self._registered_ms: dict[PoolKey, int] = {}
        """When the definition that each shared tool has here was registered, on whichever node."""
        self._reloading = asyncio.Lock()

    def close(self) -> None:
        for task in self.tasks:
            task.cancel()

    def line_up(self, line: Line) -> None:
        self._guests[line] = {}

    def line_broke(self, line: Line) -> None:
        for guest in self._guests.pop(line).values():
            guest.leave()

    def receive(self, line: Line, message: ToHost) -> None:
        guests = self._guests.setdefault(line, {})
        if isinstance(message, Open | ForwardCommand) and self._is_leaving_to_others(line):
            return
        if isinstance(message, Open):
            self._guest(line, message.client).open(message)
        elif isinstance(message, SharedToolChanged):
            self._share(self._guest(line, message.client), message)
        elif isinstance(message, Sync):
            self.tasks.spawn(self._sync(line, message))
        elif isinstance(message, Yield):
            self.trees.hand_over(message.tree, line.node_id)
        elif (guest := guests.get(message.connection_id)) is None:
            return
        elif isinstance(message, ForwardCommand):
            guest.run(message)
        elif isinstance(message, Room):
            guest.outbox.confirm(message.size, message.unread_bytes)
        elif message.for_good:
            guests.pop(message.connection_id).leave()
        else:
            guest.outbox.close()

    def _is_leaving_to_others(self, line: Line) -> bool:
        """Another node's commands are not refused by one that is stopping: their home sends them to the next host."""
        return self.registry.services.draining and line.node_id != self.trees.membership.node_id

    def _guest(self, line: Line, client: ClientIdentity) -> RemoteClient:
        guests = self._guests[line]
        if client.connection_id not in guests:
            guests[client.connection_id] = RemoteClient(self, line, client)
        return guests[client.connection_id]

    def stamped(self, tenant: str, tool: Tool) -> Json:
        """The terms of a shared tool that has just been registered on this node."""
        key = PoolKey(tenant, "", tool.tool_name)
        self._registered_ms[key] = max(now_ms(), self._registered_ms.get(key, 0) + 1)
        return {"tool": tool.stored(), "registered_ms": self._registered_ms[key]}

    def forget_expired_tools(self) -> None:
        offered = self.registry.services.shared_tools.of
        self._registered_ms = {
            key: ms for key, ms in self._registered_ms.items() if key.tool_name in offered(key.tenant)
        }

    def _share(self, guest: RemoteClient, message: SharedToolChanged) -> None:
        services, key = self.registry.services, PoolKey(guest.peer.tenant, "", message.tool_name)
        if message.terms is None:
            services.executors.leave(guest.peer, key)
            self.registry.pool_shrank(key)
            return
        terms = orjson.loads(message.terms)
        if is_newest := terms["registered_ms"] >= self._registered_ms.get(key, 0):
            self._registered_ms[key] = terms["registered_ms"]
        services.shared_tools.adopt(guest.peer, Tool.restore(terms["tool"], shared=True), is_newest=is_newest)
        self.registry.wake_callers(key)

    async def _sync(self, line: Line, message: Sync) -> None:
        if message.reload_prompts:
            await self.reload_prompts()
        line.send(Synced(message.number))

    async def reload_prompts(self) -> None:
        services = self.registry.services
        with contextlib.suppress(KernelError):
            async with self._reloading:
                known = dict(services.system_prompts)
                stored = await services.queries.system_prompts()
                # One that was set here during the read may be newer than what was read.
                for tenant, prompt in stored.items():
                    if services.system_prompts.get(tenant) is known.get(tenant):
                        services.system_prompts[tenant] = prompt
