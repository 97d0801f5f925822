import uuid

import pytest

from tests.gateway.access.guard import bearer
from tests.harness import Client

OPERATOR = "the-operators-own-token"


class UserClient(Client):
    """An end user's frames lack fields that the protocol's models require."""

    def _receive(self, frame):
        self.frames.append(frame)
        if frame["type"] == "response":
            self._responses[frame["request_id"]] = frame


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, deploy):
    env = {"AGENTKERNEL_TOKEN": OPERATOR, "AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}
    kernel = deploy(tmp_path_factory.mktemp("kernel"), "--drain-seconds", 0, env=env).launch()
    yield kernel
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
async def backend(kernel, connect):
    return await connect(kernel, **bearer(OPERATOR))


@pytest.fixture
def prefix():
    return f"{uuid.uuid4().hex[:8]}/"


@pytest.fixture
async def issue(backend, model, prefix):
    """Returns a function that issues a token for `prefix`. Its agent has the same name."""
    provider = {"protocol": "openai", "base_url": model.url, "model": "secret-model"}
    await backend.call("agent.put", name=prefix, system_prompt="secret-prompt", provider=provider, toolsets=["context"])

    async def issue(**options):
        options = {"session_prefix": prefix, "agent": prefix, "account": f"{prefix}secret-account"} | options
        return (await backend.call("token.issue", metadata={"id": "secret-metadata"}, **options))["token"]

    return issue


@pytest.fixture
async def join(kernel):
    clients = []

    async def join(token):
        clients.append(await UserClient.connect(kernel.url, origin="https://shop.test", **bearer(token)))
        return clients[-1]

    yield join
    for client in clients:
        await client.drop()
