"""What the gateway serves: a standalone kernel, or one node of a cluster."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from agentkernel_server.gateway.connection import Connection, Peer
from agentkernel_server.runtime.registry import Registry


@dataclass(frozen=True, slots=True)
class Node:
    registry: Registry
    connect: Callable[[Peer, Registry], Connection] = Connection
    evicted: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the node has lost its leases, and must reload its state from the database."""
    count_unreachable_nodes: Callable[[], int] = lambda: 0
