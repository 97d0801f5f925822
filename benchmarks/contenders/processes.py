"""Starts each contender's processes."""

import contextlib
import io
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache

from benchmarks import workload
from benchmarks.bench import Bench, Kernel
from benchmarks.processes import PEERS_BIN, ROOT, TOOLS, Process, running
from benchmarks.workload import BenchmarkError

PEERS = {
    "openai-agents": "OpenAI Agents SDK",
    "agno": "Agno",
    "pydantic-ai": "Pydantic AI",
    "langgraph": "LangGraph",
}
CONTENDERS = {
    "kernel": "AgentKernel, Python SDK",
    "js": "AgentKernel, JavaScript SDK",
    "go": "AgentKernel, Go SDK",
    "vendor": "AgentKernel through OpenAI's SDK",
    "earlier": "AgentKernel at the earlier commit",
    **PEERS,
    "relay": "Bare relay (the floor)",
}
_MINIMAL_CLIENTS = {"socket": "kernel_client", "sse": "sse_client", "ai-sdk": "ai_sdk_client"}
_WORKER = ("-m", "benchmarks.worker")
_FOLDER = ROOT / "benchmarks" / "contenders"
_SOURCE_FOLDERS = ("protocol", "kernel", "sdk/python", "cli")


@dataclass
class Contender:
    name: str
    worker: Process
    server: Process | None = None
    """If set, the worker is its client."""
    kernel: Kernel | None = None


@contextlib.asynccontextmanager
async def started(bench: Bench, name: str) -> AsyncIterator[Contender]:
    if name in PEERS:
        if not (PEERS_BIN / "python").exists():
            raise BenchmarkError("The peers are not installed; run `make bench`, or pass --only kernel,relay.")
        module = "peer_" + name.replace("-", "_")
        async with running((PEERS_BIN / "python", *_WORKER, module, bench.model_url)) as peer:
            yield Contender(name, peer)
    elif name == "relay":
        async with (
            running((sys.executable, "-m", "benchmarks.relay", bench.model_url)) as relay,
            running((sys.executable, *_WORKER, "relay_client", relay.greeting)) as client,
        ):
            yield Contender(name, client, relay)
    else:
        source = _source_at(bench.against) if name == "earlier" else ""
        async with (
            bench.kernel(vendor="openai" if name == "vendor" else "", python_path=source) as kernel,
            running(_client_command(name, kernel.url), {"PYTHONPATH": source}) as client,
        ):
            yield Contender(name, client, kernel.process, kernel)


def _client_command(name: str, url: str) -> tuple[object, ...]:
    if name == "js":
        return _tool("node"), _FOLDER / "sdk_js.mjs", url, workload.TOOL_RESULT
    if name == "go":
        return _go_program(), url, workload.TOOL_RESULT, time.time() - time.monotonic()
    return sys.executable, *_WORKER, _MINIMAL_CLIENTS.get(name, "sdk_python"), url


def _tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise BenchmarkError(f"{name} is not installed; install it, or name the other contenders with --only.")


@cache
def _go_program() -> str:
    program = str(TOOLS / "sdk_go")
    subprocess.run((_tool("go"), "build", "-o", program, _FOLDER / "sdk_go.go"), cwd=ROOT / "sdk/go", check=True)
    return program


@cache
def _source_at(commit: str) -> str:
    """Unpacks the kernel and the Python SDK of a commit, and returns the `PYTHONPATH` for them."""
    command = (_tool("git"), "archive", "--end-of-options", commit, *_SOURCE_FOLDERS)
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise BenchmarkError(f"Cannot read the commit {commit!r}; give --against one that `git log` shows.")
    shutil.rmtree(folder := TOOLS / "earlier", ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return ":".join(str(folder / each) for each in _SOURCE_FOLDERS)
