"""Short runs of `make chaos`."""

import pytest

from tests.system.durability import wrapper
from tests.system.durability.chaos import FLAGS, VIOLATIONS, chaos, deployed

pytestmark = [pytest.mark.slow, pytest.mark.edits_history, pytest.mark.timeout(300), pytest.mark.single_node]


async def test_killing_kernel_and_executors_under_load_does_no_harm(new_kernel, model, tmp_path):
    counts = await chaos(await new_kernel(*FLAGS), model, tmp_path, kills=16, sessions=10, seed=1)
    assert {violation: counts[violation] for violation in VIOLATIONS} == dict.fromkeys(VIOLATIONS, 0)
    assert min(counts["runs completed"], counts["tool effects"], counts["calls answered"]) >= 10


async def test_chaos_finds_repeated_effects_if_the_claim_rule_is_broken(new_kernel, model, tmp_path):
    broken = await new_kernel(*FLAGS, fault=wrapper.forget_claims)
    assert (await chaos(broken, model, tmp_path, kills=10, sessions=10, seed=1))["tool effects repeated"] > 0


async def test_faults_of_nodes_redis_and_postgres_under_load_do_no_harm(model, tmp_path):
    async with deployed(tmp_path, model, cluster=True) as cluster:
        counts = await chaos(cluster, model, tmp_path, kills=6, sessions=8, seed=1)
    assert {violation: counts[violation] for violation in VIOLATIONS} == dict.fromkeys(VIOLATIONS, 0)
    assert min(counts["runs completed"], counts["tool effects"], counts["calls answered"]) >= 10
