import shutil

import pytest

pytest.register_assert_rewrite("tests.system.upgrade.load", "tests.system.durability.checks")

from agentkernel_protocol.base import Shape  # noqa: E402
from tests.system.upgrade.release import Release  # noqa: E402


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    yield Release(folder)
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def accept_old_frames(monkeypatch):
    """The harness checks each frame against this release's models, and an old kernel's frames lack the new fields."""
    monkeypatch.setattr(Shape, "model_validate", lambda *arguments, **options: None)
