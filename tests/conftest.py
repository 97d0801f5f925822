import itertools
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness", "tests.gateway.access.guard")

from agentkernel_server.testing import FakeModel  # noqa: E402
from tests.harness import Client, Kernel  # noqa: E402
from tests.harness.cluster import Cluster  # noqa: E402
from tests.harness.kernel import killed_at_the_end  # noqa: E402
from tests.harness.services import Postgres, Redis  # noqa: E402

# A background job ignores these signals, and the processes that tests signal would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

QUICK_RETRIES = {"AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}

# `make test` skips these folders, tests of the real model, and tests marked `slow`. `make test-slow` runs them.
SLOW_FOLDERS = [
    Path(__file__).parent / folder
    for folder in (
        "cli/a2a",
        "cli/chat",
        "cli/clients",
        "cli/evaluation",
        "cli/local_model",
        "cli/replay",
        "cli/watch",
        "cluster",
        "console",
        "gateway/ui_clients",
        "providers/cloud",
        "sdk/conformance",
        "sdk/go",
        "system/benchmarks",
        "system/deploy",
        "system/durability/faults",
        "system/examples",
        "system/fuzz",
        "system/packaging",
        "system/real_model",
    )
]


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="give the tests two nodes in place of each kernel")


@pytest.hookimpl(tryfirst=True)  # The marks must be there before -m selects by them.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("real_model") or any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker("slow")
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
    """Returns a factory for a kernel of the class `node`, or with `--cluster` for a cluster of two such nodes."""

    services = request.getfixturevalue("services") if request.config.getoption("--cluster") else None

    def deploy(folder, *flags, node=Kernel, **options):
        return Cluster(folder, services, *flags, node=node, **options) if services else node(folder, *flags, **options)

    return deploy


@pytest.fixture(scope="session")
def kernel(tmp_path_factory, deploy):
    """A kernel with no default provider. All tests share it, and each test uses its own sessions."""
    kernel = deploy(tmp_path_factory.mktemp("kernel"), "--drain-seconds", 0, env=QUICK_RETRIES).launch()
    yield kernel
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
async def new_kernel(tmp_path, deploy):
    """Starts a private kernel, for a test that needs other settings, an empty tenant or a crash."""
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
    """A scripted model. The test fails if a request is invalid, or does not extend the previous request."""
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
    closer = await Client.connect(kernel.url)
    await closer.call("session.close", session.id)
    await closer.close()
