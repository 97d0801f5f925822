import pytest

pytest.register_assert_rewrite("tests.access.guard")

from tests.access.guard import bearer, new_token  # noqa: E402


@pytest.fixture
def join(connect):
    """Connects with a new token."""

    async def join(kernel, tenant="default", role="admin", **options):
        return await connect(kernel, **bearer(new_token(kernel, tenant, role)), **options)

    return join
