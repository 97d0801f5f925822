"""Short runs of `make chaos`."""

import pytest

from tests.system.durability import bill
from tests.system.durability.chaos.breaks import BREAKS
from tests.system.durability.chaos.rounds import FEATURES, VIOLATIONS, play

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.single_node]


def check_no_harm(counts):
    assert bill.violations(counts, VIOLATIONS) == {}
    # A round goes on until these have happened.
    assert [name for name in FEATURES if not counts[name]] == []


async def test_killing_kernel_and_executors_under_load_does_no_harm(tmp_path):
    check_no_harm(await play(tmp_path, kills=12, sessions=6, seed=1))


async def test_faults_of_nodes_redis_and_postgres_under_load_do_no_harm(tmp_path):
    check_no_harm(await play(tmp_path, kills=6, sessions=4, seed=1, cluster=True))


@pytest.mark.long
@pytest.mark.parametrize("name", BREAKS)
async def test_chaos_finds_a_bug_that_is_put_into_the_kernel(tmp_path, name):
    fault, unseen = BREAKS[name]
    for seed in range(1, 11):  # Some bugs show only if a kill comes at the right moment.
        (folder := tmp_path / str(seed)).mkdir()
        counts = await play(folder, kills=10, sessions=8, seed=seed, fault=fault)
        if not (unseen := {each for each in unseen if not counts[each]}):
            break
    assert unseen == set()
