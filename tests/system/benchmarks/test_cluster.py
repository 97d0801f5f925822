import sys

import pytest

from benchmarks.bench import Bench, mock_model
from benchmarks.scenarios.cluster import cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read CPU clocks that only Linux has")


@pytest.mark.long
async def test_the_mark_for_a_forwarded_delta_counts_both_nodes_and_redis():
    async with mock_model() as mock:
        metrics = await cluster(Bench(mock, chosen_repeats=1, scale=0.02, hurry=True))
    medians = {metric.name: metric.median for metric in metrics}
    local, forwarded = (
        medians[f"A paced delta, {path}: CPU of the nodes"] + medians[f"A paced delta, {path}: CPU of Redis"]
        for path in ("local", "forwarded")
    )
    assert [(metric.median, metric.limit) for metric in metrics if metric.limit] == [(forwarded / local, 3)]
