"""The pytest plugin. pytest loads it in every project that installs the package, so it imports the rest on demand."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agentkernel_cli.admin.scripted_kernel import ScriptedKernel


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "agentkernel(protocol='openai', profiles=()): the API of the `scripted_kernel` fixture's model, and the names "
        "of your own profiles, which lead to that model",
    )


@pytest.fixture
def scripted_kernel(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator["ScriptedKernel"]:
    """A new AgentKernel whose model is scripted. It has `url` and `model`, and `connect()` reaches it by default."""
    from agentkernel_cli.admin.scripted_kernel import running

    marker = request.node.get_closest_marker("agentkernel")
    arguments, options = (marker.args, marker.kwargs) if marker else ((), {})
    with running(tmp_path_factory.mktemp("agentkernel"), *arguments, **options) as kernel:
        monkeypatch.setenv("AGENTKERNEL_URL", kernel.url)
        monkeypatch.delenv("AGENTKERNEL_TOKEN", raising=False)
        yield kernel
    if violations := kernel.model.violations:
        pytest.fail("\n".join(["The scripted model has violations:", *violations]), pytrace=False)
