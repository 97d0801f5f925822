from agentkernel_server.store.open import opened_store
from tests.store.test_usage_totals import check_summaries_equal_plain_sums


async def test_a_summary_equals_a_plain_sum_on_postgres(services, tmp_path):
    postgres, _ = services
    async with opened_store(tmp_path, postgres.new_database(), session_files=False) as database:
        await check_summaries_equal_plain_sums(database)
