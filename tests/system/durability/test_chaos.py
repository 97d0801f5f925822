"""Short runs of `make chaos`."""

import pytest

from tests.system.durability import bill, wrapper
from tests.system.durability.chaos import VIOLATIONS, chaos, deployed

pytestmark = [pytest.mark.slow, pytest.mark.edits_history, pytest.mark.timeout(300), pytest.mark.single_node]


@pytest.fixture
def run_chaos(model, tmp_path):
    async def run(*, kills, sessions, cluster=False, fault=None):
        async with deployed(tmp_path, model, cluster=cluster, fault=fault) as deployment:
            return await chaos(deployment, model, tmp_path, kills=kills, sessions=sessions, seed=1)

    return run


def check_no_harm(counts):
    assert bill.violations(counts, VIOLATIONS) == {}
    assert min(counts[name] for name in ("runs completed", "tool effects", "calls answered", "records exact")) >= 10
    assert min(counts["records estimated"], counts["records of deleted sessions"]) > 0


async def test_killing_kernel_and_executors_under_load_does_no_harm(run_chaos):
    counts = await run_chaos(kills=16, sessions=10)
    check_no_harm(counts)
    assert min(counts[f"records {kind}"] for kind in ("cancelled", "of errors", "of summaries", "of the fallback")) > 0


async def test_chaos_finds_repeated_effects_if_the_claim_rule_is_broken(run_chaos):
    assert (await run_chaos(kills=10, sessions=10, fault=wrapper.forget_claims))["tool effects repeated"] > 0


@pytest.mark.long
async def test_chaos_finds_unbilled_requests_if_a_crash_forgets_them(run_chaos):
    assert (await run_chaos(kills=16, sessions=10, fault=wrapper.forget_open_requests))["requests with no record"] > 0


async def test_faults_of_nodes_redis_and_postgres_under_load_do_no_harm(run_chaos):
    check_no_harm(await run_chaos(kills=6, sessions=8, cluster=True))
