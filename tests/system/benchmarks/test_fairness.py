import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.bench import Bench, mock_model
from benchmarks.reporting import report, tables
from benchmarks.scenarios import fairness

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read CPU clocks that only Linux has")


async def test_a_quiet_tenant_is_measured_beside_each_kind_of_heavy_work_and_the_page_has_a_place_for_it(tmp_path):
    async with mock_model() as mock:
        metrics = await fairness.fairness(Bench(mock, chosen_repeats=1, scale=0.002))
    assert [metric.median > 0 for metric in metrics] == [True] * 11

    document = Path(shutil.copy(report.DOCUMENT, tmp_path))
    report.write_block("fairness", tables.render("fairness", metrics), document)
    assert "while another forks 100 messages | " in document.read_text()
