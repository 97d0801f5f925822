"""What the gateway serves: a standalone kernel, or one node of a cluster."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from agentkernel_server.gateway.fairness import TenantTimeSlice
from agentkernel_server.gateway.websocket.connection import Connection
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.store.tokens import Grant


@dataclass(frozen=True, slots=True)
class Node:
    registry: Registry
    connect: Callable[[Socket, Registry, Grant, TenantTimeSlice], Connection] = Connection
    evicted: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the node has lost its leases, and must reload its state from the database."""
    count_unreachable_nodes: Callable[[], int] = lambda: 0
