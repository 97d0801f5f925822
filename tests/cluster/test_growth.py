"""What a node remembers of tools, nodes and tenants that have gone."""

from functools import partial
from unittest.mock import Mock

from agentkernel_server.cluster import node
from agentkernel_server.cluster.links import MAX_DEPARTED_NODES, Mesh
from agentkernel_server.cluster.messages import Batch
from agentkernel_server.cluster.owner.server import OwnerServer
from agentkernel_server.gateway.fairness import TenantTimeSlices
from tests.harness import eventually
from tests.harness.forks import FORKS


def report_shared_tool_names(count):
    """Runs in the node, which reloads the prompts in each round of rebalancing."""
    reload_prompts, node._REBALANCE_SECONDS = OwnerServer.reload_prompts, 0

    async def reporting(self):
        count.value = len(self._registered_ms)
        await reload_prompts(self)

    OwnerServer.reload_prompts = reporting


async def test_every_node_forgets_the_names_of_shared_tools_that_have_expired(new_cluster, on):
    cluster = new_cluster("--shared-tool-seconds", 0.1)
    counts = [FORKS.RawValue("i", 0) for _ in cluster.nodes]
    for each, count in zip(cluster.nodes, counts, strict=True):
        each.fault = partial(report_shared_tool_names, count)
    await cluster.start()
    staying, leaving = await on(cluster, None), await on(cluster, None)
    await staying.register("stays")
    for number in range(5):
        await leaving.register(f"goes{number}")
    await eventually(lambda: [count.value for count in counts] == [6, 6])
    await leaving.client.close()
    await eventually(lambda: [count.value for count in counts] == [1, 1], 10)


def test_only_the_latest_nodes_that_have_left_are_remembered():
    mesh = Mesh(Mock(), "self", 600, lambda: None)
    mesh.edge = mesh.owner = Mock()
    departed = [f"node{number}" for number in range(2 * MAX_DEPARTED_NODES)]
    for node_id in ("stays", *departed):
        mesh._receive(Batch(node_id, True, 1, 0, []))
        mesh.check_links({"stays"})
    assert list(mesh._last_link_numbers) == ["stays", *departed[MAX_DEPARTED_NODES:]]


def test_a_tenants_time_slice_lasts_only_while_it_is_in_use():
    slices = TenantTimeSlices()
    in_use = slices.of("stays")
    slices.of("goes")
    assert dict(slices._slices) == {"stays": in_use}
    assert slices.of("stays") is in_use
