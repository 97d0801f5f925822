import asyncio
import contextlib
import os

import pytest

import agentkernel_client
from agentkernel_cli.clients.tools.options import ToolOptions, session_tools
from tests.cli.clients.driving import Agent, Process
from tests.harness import clean_environment
from tests.harness.kernel import COMMAND


@pytest.fixture
def agent(session, model):
    return Agent(session, model)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keeps the developer's own MCP settings and logins out of the tests."""
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setattr("pathlib.Path.home", lambda: path)
    monkeypatch.setenv("XDG_STATE_HOME", str(path / "state"))
    return path


@pytest.fixture
def config(tmp_path):
    return tmp_path / "mcp.json"


@pytest.fixture
def notes():
    return []


@pytest.fixture
async def with_tools(kernel, session, notes):
    """Serves tools to the session as `agentkernel run` does, but without starting a process."""
    async with agentkernel_client.connect(kernel.url, token="") as sdk, contextlib.AsyncExitStack() as stack:
        yield lambda **flags: stack.enter_async_context(
            session_tools(sdk.session(session.id), ToolOptions(**flags), notes.append)
        )


@pytest.fixture
async def start(kernel, tmp_path):
    """Starts a command, and waits until it serves."""
    processes = []

    async def start(*arguments, env=None):
        log = tmp_path / f"client{len(processes)}.log"
        with log.open("wb") as errors:
            child = await asyncio.create_subprocess_exec(
                *COMMAND,
                *map(os.fspath, arguments),
                env=clean_environment(**{"AGENTKERNEL_URL": kernel.url} | (env or {})),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
            )
        processes.append(Process(child, log))
        assert (await child.stdout.readline()).startswith(b"Serving"), log.read_text()
        return processes[-1]

    yield start
    for process in processes:
        await process.stop()
    for process in processes:
        assert "Traceback" not in process.notes, process.notes
