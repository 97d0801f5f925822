import pytest

from agentkernel_server.testing import FakeModel
from tests.testing.wire import APIS, client


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def fake():
    """Unlike the suite's shared model, this one may end a test with violations."""
    async with FakeModel() as model:
        yield model


@pytest.fixture
async def http(fake):
    async with client(fake.url) as session:
        yield session
