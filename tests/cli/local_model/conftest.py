import socket
import threading

import pytest

from agentkernel_cli.admin.local_model.convert import granite_to_gguf
from tests.cli.local_model.fake_hub import FakeHub
from tests.cli.local_model.tiny_granite import write_tiny_granite


@pytest.fixture(scope="session")
def tiny_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-source")
    write_tiny_granite(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_gguf(tiny_source, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny 模型.gguf"
    granite_to_gguf(tiny_source, path, name="tiny")
    return path


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, on a machine that is offline unless the test asks for `hub`."""
    monkeypatch.setenv("AGENTKERNEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        yield tmp_path / "cache"


@pytest.fixture
def hub(cache, tiny_source, tiny_gguf, monkeypatch):
    repos = {
        "ibm-granite/granite-4.0-350m": {path.name: path.read_bytes() for path in tiny_source.iterdir()},
        "acme/tiny": {"q8/tiny.gguf": tiny_gguf.read_bytes(), "README.md": b"# Tiny"},
    }
    with FakeHub(repos) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server
        server.may_finish.set()
        server.shutdown()
