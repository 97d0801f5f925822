"""What the server serves: a kernel on its own, or one node of a cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from agentkernel_protocol.base import Role
from agentkernel_server.gateway.connection import Connection
from agentkernel_server.gateway.fairness import Share
from agentkernel_server.gateway.socket import Socket
from agentkernel_server.providers.catalog import Catalog
from agentkernel_server.runtime.kernel import running_kernel
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.settings import Settings


@dataclass(frozen=True, slots=True)
class Node:
    registry: Registry
    connect: Callable[[Socket, Registry, str, Role, Share], Connection] = Connection
    expelled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when it has lost its leases, and must start again from the record."""
    count_unreachable_nodes: Callable[[], int] = lambda: 0


@contextlib.asynccontextmanager
async def alone(settings: Settings, catalog: Catalog, observer: Observer) -> AsyncIterator[Node]:
    async with running_kernel(settings, catalog, observer) as registry:
        yield Node(registry)
