import shutil
import sys

import pytest

from tests.system.packaging.tools import ROOT, run, uv


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, ROOT)  # The wheel is built from the sdist, so both must be whole.
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    (path,) = dist.glob("*.whl")
    return path


@pytest.fixture(scope="session")
def sdist(dist):
    (path,) = dist.glob("*.tar.gz")
    return path


@pytest.fixture
def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout, and this tree is not one")
    if not shutil.which("git"):
        pytest.skip("needs git")
    return f"git+{ROOT.as_uri()}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"


@pytest.fixture
def venv(tmp_path):
    """A new, empty virtual environment outside the checkout."""
    folder = tmp_path / "venv"
    uv("venv", "--no-project", "--python", sys.executable, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
