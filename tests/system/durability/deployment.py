"""The flags for a kernel under test, and the cluster that the chaos test uses."""

import asyncio
import signal

from tests.harness import eventually
from tests.harness.cluster import Cluster
from tests.harness.services import query
from tests.system.durability.processes import ForkedKernel

# Long timeouts, so that no timer changes a tool call unless the test sets a shorter one.
_DEFAULTS = (
    *("--claim-seconds", 600, "--shared-tool-seconds", 600, "--ping-seconds", 600),
    *("--drain-seconds", 0, "--provider-retry-base-ms", 5),
)


def flags_for(model):
    """Returns the flags that make the scripted `model` the default provider."""
    return "--base-url", model.url, "--model", "scripted", *_DEFAULTS


class BalancedCluster(Cluster):
    """Three nodes with short leases that really expire. Set `proxy` to the nginx in front of the nodes."""

    proxy = None

    def __init__(self, folder, services, *flags, rng, fault=None):
        # nginx names the site in Host, which a kernel with no token would refuse.
        flags = (*flags, "--lease-seconds", 3, "--no-auth", True, "--ping-seconds", 5)
        super().__init__(folder, services, *flags, size=3, node=ForkedKernel, fault=fault)
        self._postgres, self._redis = services
        self._chance = rng

    @property
    def url(self):
        return self.proxy.url

    @property
    def http_url(self):
        return self.proxy.http_url

    @property
    def faults(self):
        """The faults that chaos may inject, by name. Each function returns after undoing its fault."""
        return {
            "node kills": lambda: self._replace_a_node(signal.SIGKILL),
            "node stops": lambda: self._replace_a_node(signal.SIGTERM),
            "node freezes": self._freeze_a_node,
            "Redis restarts": lambda: asyncio.to_thread(self._redis.restart),
            "Postgres restarts": lambda: asyncio.to_thread(self._postgres.restart),
        }

    async def _replace_a_node(self, number):
        node = self._chance.choice(self.nodes)
        await asyncio.to_thread(node.end, number)
        await asyncio.to_thread(self.launch_node, node)

    async def _freeze_a_node(self):
        node = self._chance.choice(self.nodes)
        node.process.send_signal(signal.SIGSTOP)
        try:
            find = ("SELECT 1 FROM nodes WHERE node_id = $1", self.node_id(node))

            async def is_evicted():
                return not await asyncio.to_thread(query, self.database_url, *find)

            await eventually(is_evicted, 120)
            # The freeze lasts a little longer, so that other nodes have time to take over the sessions.
            await asyncio.sleep(0.5)
        finally:
            node.process.send_signal(signal.SIGCONT)
