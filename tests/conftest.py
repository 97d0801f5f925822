import itertools
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.harness", "tests.gateway.access.guard")

from agentkernel_server.testing import FakeModel  # noqa: E402
from tests.harness import Client, Kernel  # noqa: E402
from tests.harness.cluster import Cluster  # noqa: E402
from tests.harness.kernel import killed_at_the_end  # noqa: E402
from tests.harness.services import Postgres, Redis  # noqa: E402

# In a background job these are ignored, and the processes that tests send them to would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

QUICK_RETRIES = {"AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="give the tests two nodes in place of each kernel")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--cluster"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("single_node")])
        items[:] = [item for item in items if not item.get_closest_marker("single_node")]


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def services():
    with Postgres() as postgres, Redis() as redis:
        yield postgres, redis


@pytest.fixture(scope="session")
def deploy(request):
    """Makes a kernel of the class `node`, or with `--cluster` two of them that act as one."""

    services = request.getfixturevalue("services") if request.config.getoption("--cluster") else None

    def deploy(folder, *flags, node=Kernel, **options):
        return Cluster(folder, services, *flags, node=node, **options) if services else node(folder, *flags, **options)

    return deploy


@pytest.fixture(scope="session")
def kernel(tmp_path_factory, deploy):
    """Shared by all tests, each in sessions of its own. It has no default provider."""
    kernel = deploy(tmp_path_factory.mktemp("kernel"), "--drain-seconds", 0, env=QUICK_RETRIES).launch()
    yield kernel
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
async def new_kernel(tmp_path, deploy):
    """Starts kernels of the test's own: for other settings, for what a whole tenant sees, and for crashes."""
    numbers = itertools.count(1)

    async def start(*flags, env=None, folder=None, model=None, **options):
        if model is not None:
            flags = ("--base-url", model.url, "--model", "scripted", *flags)
        folder = folder or tmp_path / f"kernel{next(numbers)}"
        kernels.append(deploy(folder, *flags, env=QUICK_RETRIES | (env or {}), **options))
        return await kernels[-1].start()

    async with killed_at_the_end() as kernels:
        yield start


@pytest.fixture
async def model(request):
    """A strict scripted model. The test fails if it refused a request, or if one did not extend the last."""
    async with FakeModel(check_prefix=not request.node.get_closest_marker("edits_history")) as model:
        yield model
    assert model.violations == []


@pytest.fixture
async def connect():
    clients = []

    async def connect(kernel, **options):
        clients.append(await Client.connect(kernel.url, **options))
        return clients[-1]

    yield connect
    for client in clients:
        await client.drop()


@pytest.fixture
async def client(kernel, connect):
    return await connect(kernel)


@pytest.fixture
async def session(kernel, client, model):
    """A new session of the shared kernel that talks to `model`."""
    session = await client.session().use(model)
    yield session
    # A run left behind would go on calling a model that is gone.
    janitor = await Client.connect(kernel.url)
    await janitor.call("session.close", session.id)
    await janitor.close()
