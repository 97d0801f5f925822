import pytest


@pytest.fixture
async def kernel(new_kernel, model):
    """Each test has its own, since hooks and purges belong to the whole tenant."""
    return await new_kernel(model=model)


@pytest.fixture
def session(client):
    return client.session("s")


@pytest.fixture
async def server(kernel, connect):
    """The connection that serves hooks. With `--cluster` it is on another node than `client`."""
    return await connect(kernel)
