import pytest

from tests.gateway.access.guard import bearer, new_token


@pytest.fixture
def join(connect):
    """Connects with a new token."""

    async def join(kernel, tenant="default", role="admin", **options):
        return await connect(kernel, **bearer(new_token(kernel, tenant, role)), **options)

    return join
