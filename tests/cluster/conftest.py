"""Here each test has two nodes of its own, `a` and `b`, which talk to `model`."""

import itertools

import pytest

pytest.register_assert_rewrite(
    "tests.system.durability.checks",
    "tests.system.durability.scenarios",
    "tests.store.test_format_1",
    "tests.store.test_format_2",
)

from tests.harness import Session  # noqa: E402
from tests.harness.cluster import Cluster  # noqa: E402
from tests.harness.kernel import killed_at_the_end  # noqa: E402
from tests.system.durability.deployment import flags_for  # noqa: E402
from tests.system.durability.processes import ForkedKernel  # noqa: E402


@pytest.fixture
async def new_cluster(tmp_path, model, services):
    numbers = itertools.count(1)

    def make(*flags, services=services, **options):
        folder = tmp_path / f"cluster{next(numbers)}"
        clusters.append(Cluster(folder, services, *flags_for(model), *flags, node=ForkedKernel, **options))
        return clusters[-1]

    async with killed_at_the_end() as clusters:
        yield make


@pytest.fixture
def flags():
    """Set by `with_flags`."""
    return ()


@pytest.fixture
async def cluster(new_cluster, flags):
    return await new_cluster(*flags).start()


@pytest.fixture
def a(cluster):
    return cluster.nodes[0]


@pytest.fixture
def b(cluster):
    return cluster.nodes[1]


@pytest.fixture
def on(connect):
    """The session `s`, on a new connection to that node. With `None` for the id, commands have no session."""

    async def on(node, session_id="s", **options):
        return Session(await connect(node, **options), session_id)

    return on
