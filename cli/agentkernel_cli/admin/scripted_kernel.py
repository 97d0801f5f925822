"""A kernel process and its scripted model, for the pytest plugin."""

import contextlib
import json
import os
import re
import site
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from agentkernel_server.errors import SetupError
from agentkernel_server.providers.config.profiles import BUILTINS
from agentkernel_server.testing import FakeModel

# What Python needs to start. Any other variable could hold a key, a proxy or a setting.
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR")
# Without these, the clouds' SDKs would ask the machine's metadata service for credentials.
_NO_CLOUD_CREDENTIALS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}
_START_SECONDS = 60


@dataclass(frozen=True)
class ScriptedKernel:
    url: str
    model: FakeModel
    """The kernel's default provider."""
    data_dir: Path
    """Also holds the kernel's log, `kernel.log`."""


@contextlib.contextmanager
def running(folder: Path, protocol: str = "openai", profiles: Sequence[str] = ()) -> Iterator[ScriptedKernel]:
    if isinstance(profiles, str):
        raise TypeError(f"profiles is a list; write [{profiles!r}].")
    # The model has its own thread, so that it also answers while a test blocks.
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(FakeModel()) as model:
        provider = f'protocol = {json.dumps(protocol)}\nbase_url = "{model.url}"\nmodel = "fake-model"\n'
        # No built-in profile keeps its address, so that a test's messages never reach a real provider.
        tables = (
            f"[profiles.{json.dumps(name, ensure_ascii=False)}]\n{provider}cloud_credentials = false\n"
            for name in dict.fromkeys([*BUILTINS, *profiles])
        )
        (folder / "config.toml").write_text("".join([provider, *tables]), encoding="utf-8")
        with _kernel(folder) as url:
            yield ScriptedKernel(url, model, folder)


@contextlib.contextmanager
def _kernel(folder: Path) -> Iterator[str]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "agentkernel_cli",
        "serve",
        "--addr",
        "127.0.0.1:0",
        "--data-dir",
        str(folder),
    ]
    command += "--provider-retry-base-ms", "5"
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _NO_CLOUD_CREDENTIALS
    environment |= {"HOME": str(folder), "USERPROFILE": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    log_path = folder / "kernel.log"
    with (
        log_path.open("wb") as log,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as child,
    ):
        deadline = threading.Timer(_START_SECONDS, child.kill)
        try:
            deadline.start()
            assert child.stdout is not None
            found = re.search(r"ws://\S+", child.stdout.readline().decode())
            deadline.cancel()
            if not found:
                raise SetupError(f"The kernel did not start:\n{log_path.read_text(encoding='utf-8')}")
            yield found[0]
        finally:
            deadline.cancel()
            child.kill()
