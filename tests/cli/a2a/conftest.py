import asyncio
import contextlib
import socket
from urllib.parse import quote

import httpx
import pytest
from a2a.client import ClientConfig, create_client

from agentkernel_client import connect
from agentkernel_server.testing import FakeModel
from tests.cli.a2a.agents import Gateway
from tests.cli.a2a.receiver import Receiver
from tests.conftest import QUICK_RETRIES
from tests.harness import Kernel


@pytest.fixture(scope="session")
def model_port():
    """Each test's model listens here in turn, so that one kernel can have it as its default provider."""
    with socket.socket() as reserved:
        # Bound, so that nobody else is given the port, but not listening.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
async def model(model_port):
    async with FakeModel(port=model_port) as model:
        yield model
    assert model.violations == []


@pytest.fixture(scope="session")
def served_kernel(tmp_path_factory, model_port):
    provider = ("--base-url", f"http://127.0.0.1:{model_port}", "--model", "scripted")
    kernel = Kernel(tmp_path_factory.mktemp("served"), *provider, "--drain-seconds", 0, env=QUICK_RETRIES)
    kernel.data_dir.mkdir(exist_ok=True)
    (kernel.data_dir / "config.toml").write_text(
        f'[profiles.big]\nprotocol = "openai"\nbase_url = "http://127.0.0.1:{model_port}"\nmodel = "big"\n'
        '[profiles.warm]\nprofile = "big"\nmodel = "kimi-k2.6"\ntemperature = 0.5'
    )
    yield kernel.launch()
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, served_kernel):
    """With no config."""
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), served_kernel).launch()
    yield gateway
    assert gateway.end() == 0
    assert "Traceback" not in gateway.log, gateway.log


@pytest.fixture
async def backend(served_kernel, model):
    async with connect(served_kernel.url, token="") as backend:
        yield backend
        while running := (await backend.runtime_sessions())["sessions"]:
            await backend.session(running[0]).close()


@pytest.fixture
async def start():
    processes = []

    async def start(process):
        processes.append(await process.start())
        return process

    yield start
    await asyncio.gather(*(process.kill() for process in processes))
    for process in processes:
        assert "Traceback" not in process.log, process.log


@pytest.fixture
async def connect_agent():
    async with contextlib.AsyncExitStack() as stack:

        async def connect_agent(gateway, *, streaming=False, binding="JSONRPC", token="", name=""):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            http = await stack.enter_async_context(httpx.AsyncClient(headers=headers, timeout=60, verify=False))
            config = ClientConfig(streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding])
            return await create_client(f"{gateway.url}agents/{quote(name, safe='')}/" if name else gateway.url, config)

        yield connect_agent


@pytest.fixture
async def receiver():
    async with Receiver() as receiver:
        yield receiver
