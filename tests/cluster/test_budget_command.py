from tests.cli.test_budgets import check_a_tenant_cap_stops_every_account


async def test_a_tenant_cap_set_in_postgres_stops_every_account_on_every_node(cluster, connect, model):
    await check_a_tenant_cap_stops_every_account(cluster, connect, model)
