import contextlib

import pytest

from protocol.conformance.deployment import SingleKernel, TwoNodes
from protocol.conformance.runner import SCENARIOS, run_scenario
from tests.conformance.drivers import DRIVERS


@pytest.fixture(scope="module")
def deployment(request, tmp_path_factory):
    folder, is_cluster = tmp_path_factory.mktemp("conformance"), request.config.getoption("--cluster")
    deployment = TwoNodes(folder, request.getfixturevalue("services")) if is_cluster else SingleKernel(folder)
    with contextlib.closing(deployment):
        yield deployment


@pytest.fixture(scope="module", params=DRIVERS)
def driver(request, tmp_path_factory):
    return DRIVERS[request.param](tmp_path_factory.mktemp("driver"))


@pytest.mark.timeout(600)  # The first may have to compile its driver.
@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_the_sdk_conforms(driver, scenario, deployment):
    await run_scenario(scenario, driver, deployment)
