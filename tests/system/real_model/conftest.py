"""Tests in other folders may import these fixtures. Each folder that does so starts servers of its own."""

import pytest

from tests.system.real_model.servers import default_gguf, llama_cpp_server, ollama_server


@pytest.fixture(scope="session")
def cached_model():
    """Downloads the model first, so that the kernel's start does not time out."""
    return default_gguf()


@pytest.fixture(scope="session")
def llama_cpp():
    with llama_cpp_server() as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with ollama_server(tmp_path_factory.mktemp("ollama")) as server:
        yield server
