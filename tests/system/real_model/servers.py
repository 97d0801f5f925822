"""Real servers of the real model, on loopback, with one thread each so that they stay fast on a busy machine."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from agentkernel_cli.admin.local_model import local_model
from agentkernel_cli.admin.local_model.sources import obtain

CONTEXT_TOKENS = 4096
# Lets a test kernel start its own embedded model, as one with no provider does outside the tests.
EMBEDDED_MODEL = {"AGENTKERNEL_EMBEDDED_MODEL": "true", "AGENTKERNEL_LOCAL_THREADS": "1"}


@dataclass(frozen=True)
class ModelServer:
    base_url: str
    model: str
    api_key: str | None = None

    def provider(self, protocol):
        """The payload of a `provider.update` that points a session at this server."""
        return {
            "protocol": protocol,
            "base_url": self.base_url,
            "api_key": self.api_key,
            "model": self.model,
            "temperature": 0,
            "max_tokens": 128,
            "context_window_tokens": CONTEXT_TOKENS,
        }


def default_gguf():
    """Returns the path of the default model in the user's cache. The first call downloads the model."""
    return obtain(None).path


@contextmanager
def llama_cpp_server():
    with local_model(None, context_tokens=CONTEXT_TOKENS, threads=1) as model:
        yield ModelServer(model.base_url, model.name, model.api_key)


@contextmanager
def ollama_server(folder):
    """Keeps all of Ollama's files in `folder`. Skips the test if Ollama or the Modelfile is not there."""
    program, modelfile = _find_ollama()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    settings = [line for line in modelfile.read_text().splitlines() if not line.startswith("FROM ")]
    (folder / "Modelfile").write_text("\n".join([f'FROM "{default_gguf()}"', *settings, ""]))
    log = folder / "ollama.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [program, "serve"], env=environment, stdout=output, stderr=output, start_new_session=True
        ) as server,
    ):
        try:
            _wait_until_it_answers(server, url, log)
            command = [program, "create", "granite", "--file", folder / "Modelfile"]
            created = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert created.returncode == 0, created.stderr
            yield ModelServer(url, "granite")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # The group holds the model's runner too.
            # pytest keeps its last three temporary folders, and this is a copy of the model.
            shutil.rmtree(folder / "models", ignore_errors=True)


def _find_ollama():
    program = shutil.which(os.environ.get("AGENTKERNEL_TEST_OLLAMA") or "ollama")
    modelfile = Path(os.environ.get("AGENTKERNEL_TEST_MODELFILE", ""))
    missing = []
    if not program:
        missing.append("Ollama (on PATH, or named by AGENTKERNEL_TEST_OLLAMA)")
    if not modelfile.is_file():
        missing.append("a Modelfile with Granite 4.0's chat template (named by AGENTKERNEL_TEST_MODELFILE)")
    if missing:
        pytest.skip(f"needs {' and '.join(missing)}")
    return program, modelfile


def _wait_until_it_answers(server, url, log):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            httpx.get(f"{url}/api/version", trust_env=False).raise_for_status()
            return
        time.sleep(0.05)
    pytest.fail(f"Ollama did not start:\n{log.read_text()}")
