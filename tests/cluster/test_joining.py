import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.store.postgres.database import open_postgres
from agentkernel_server.store.postgres.leases import Membership
from tests.harness import eventually
from tests.harness.services import Postgres, query


async def test_a_node_that_fails_to_join_leaves_no_connection_open():
    with Postgres() as postgres:
        membership = Membership(postgres.url, 600)
        async with open_postgres(postgres.url, membership):
            query(postgres.url, "ALTER TABLE nodes ADD CHECK (false)")
            with pytest.raises(SetupError):
                await membership.join()

        connections = "SELECT FROM pg_stat_activity WHERE application_name = $1"
        await eventually(lambda: not query(postgres.url, connections, membership.node_id), timeout=10)
