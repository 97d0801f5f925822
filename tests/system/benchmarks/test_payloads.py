import sys

import pytest

from benchmarks.bench import Bench, mock_model
from benchmarks.scenarios import payloads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


async def test_a_few_clients_send_large_results_under_the_cap():
    async with mock_model() as mock:
        metrics = await payloads.crowd(Bench(mock, scale=0.04, hurry=True))
    assert metrics[0].name == "Peak with 2 such results at once"


@pytest.mark.long
async def test_every_kind_of_payload_arrives_whole_and_is_measured():
    async with mock_model() as mock:
        metrics = await payloads.payloads(Bench(mock, scale=0.02, hurry=True))
        metrics += await payloads.payloads_cluster(Bench(mock, scale=0.04, hurry=True))
    assert [len(metric.samples) for metric in metrics] == [1] * 13
