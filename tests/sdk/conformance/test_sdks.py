import contextlib
import signal

import pytest

from protocol.conformance.deployment import ENVIRONMENT, FLAGS, SingleKernel
from protocol.conformance.runner import SCENARIOS, run_scenario
from tests.harness.cluster import Cluster
from tests.sdk.conformance.drivers import DRIVERS


class TwoNodes:
    """Each connection goes to the next node, so the runner and the driver are on different ones."""

    def __init__(self, folder, services):
        self._cluster = Cluster(folder, services, *FLAGS, env=ENVIRONMENT)

    @property
    def url(self):
        return self._cluster.url

    def start(self):
        self._cluster.launch()

    def kill(self):
        self._cluster.end(signal.SIGKILL)

    def close(self):
        self._cluster.end()
        self._cluster.check_log()


@pytest.fixture(scope="module")
def deployment(request, tmp_path_factory):
    folder, is_cluster = tmp_path_factory.mktemp("conformance"), request.config.getoption("--cluster")
    deployment = TwoNodes(folder, request.getfixturevalue("services")) if is_cluster else SingleKernel(folder)
    with contextlib.closing(deployment):
        yield deployment


@pytest.fixture(scope="module", params=DRIVERS)
def driver(request, tmp_path_factory):
    return DRIVERS[request.param](tmp_path_factory.mktemp("driver"))


@pytest.mark.timeout(600)  # The first test may have to compile its driver.
@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_the_sdk_conforms(driver, scenario, deployment):
    await run_scenario(scenario, driver, deployment)
