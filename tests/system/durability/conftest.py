"""In this folder each test has its own kernel, with `model` as the provider, and uses the session `s`."""

import itertools

import pytest

pytest.register_assert_rewrite("tests.system.durability.checks", "tests.system.durability.scenarios")

from tests.harness.kernel import killed_at_the_end  # noqa: E402
from tests.system.durability.deployment import flags_for  # noqa: E402
from tests.system.durability.processes import ForkedKernel  # noqa: E402


@pytest.fixture
async def new_kernel(tmp_path, model, deploy):
    numbers = itertools.count(1)

    async def start(*flags, fault=None):
        kernels.append(
            deploy(tmp_path / f"kernel{next(numbers)}", *flags_for(model), *flags, node=ForkedKernel, fault=fault)
        )
        return await kernels[-1].start()

    async with killed_at_the_end() as kernels:
        yield start


@pytest.fixture
def flags():
    """Set by `with_flags`."""
    return ()


@pytest.fixture
async def kernel(new_kernel, flags):
    return await new_kernel(*flags)


@pytest.fixture
def session(client):
    return client.session("s")


@pytest.fixture
def join(kernel, connect):
    """Returns a function that opens the session `s` on a new connection."""

    async def join(**options):
        return (await connect(kernel, **options)).session("s")

    return join
