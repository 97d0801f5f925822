import pytest

from agentkernel_server.util.byte_budget import ByteBudget
from agentkernel_server.util.process_memory import allowed_bytes


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "5000\n"},
        {
            "proc/self/cgroup": "0::/a/b\n",
            "sys/fs/cgroup/a/b/memory.max": "max\n",
            "sys/fs/cgroup/a/memory.max": "5000",
        },
        {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n"},
    ],
)
def test_the_limit_comes_from_the_cgroup_or_its_parents(tmp_path, files):
    assert allowed_bytes(tmp_path) > 5000
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert allowed_bytes(tmp_path) == 5000


async def test_a_tenant_waits_in_order_for_its_own_share_and_never_for_one_other_tenant():
    budget = ByteBudget(10)
    huge, second, third, other = [budget.reserve(*each) for each in (("a", 50), ("a", 8), ("a", 8), ("b", 5))]
    assert [each.is_held for each in (huge, second, third, other)] == [True, False, False, True]
    assert (budget.has_delayed("a"), budget.has_delayed("b")) == (True, False)
    huge.release()
    huge.release()
    assert (second.is_held, third.is_held) == (True, False)
    third.release()
    assert (budget.has_waiters, budget.has_delayed("a")) == (False, True)
    second.release()
    assert not budget.has_delayed("a")


async def test_many_tenants_are_bounded_together_and_take_turns():
    budget = ByteBudget(10)
    first = [budget.reserve(tenant, 10) for tenant in "abcd"]
    again = budget.reserve("a", 10)
    assert [each.is_held for each in first] == [True, True, False, False]
    first[0].release()
    assert [each.is_held for each in (first[2], first[3], again)] == [True, False, False]
