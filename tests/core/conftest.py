import pytest

from tests.core.world import World


@pytest.fixture
def world():
    return World()
