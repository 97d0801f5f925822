import pytest


@pytest.fixture
async def kernel(new_kernel, model):
    """Each test has its own, since schedules and the feed belong to the whole tenant."""
    return await new_kernel(model=model)
