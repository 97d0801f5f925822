"""What the server serves: a kernel on its own, or one node of a cluster."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from agentkernel_protocol.base import Role
from agentkernel_server.gateway.fairness import TenantTimeSlice
from agentkernel_server.gateway.websocket.connection import Connection
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.runtime.sessions.registry import Registry


@dataclass(frozen=True, slots=True)
class Node:
    registry: Registry
    connect: Callable[[Socket, Registry, str, Role, TenantTimeSlice], Connection] = Connection
    expelled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when it has lost its leases, and must start again from the record."""
    count_unreachable_nodes: Callable[[], int] = lambda: 0
