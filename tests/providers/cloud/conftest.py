import json

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.harness.certificates import certificate
from tests.providers.cloud.servers import Platform, TokenEndpoint, serving


@pytest.fixture
async def platform(model):
    platform = Platform(model)
    async with serving(platform.handle) as platform.url:
        yield platform


@pytest.fixture
async def new_kernel(new_kernel):
    """Sends all that is not for loopback to a proxy that forwards nothing, and fails the test if anything came."""
    strays = []

    async def refuse(request):
        strays.append(request.raw_path)
        return web.Response(status=403)

    async with serving(refuse) as proxy:
        guard = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        yield lambda *flags, env, **options: new_kernel(*flags, env=guard | env, **options)
    assert strays == []


@pytest.fixture
def tokens():
    return TokenEndpoint()


@pytest.fixture(scope="session")
def private_key():
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return rsa.generate_private_key(65537, 2048).private_bytes(pem, form, serialization.NoEncryption()).decode()


@pytest.fixture
async def signed_in(platform, tokens, private_key, tmp_path):
    """The environment of a machine with a Google service account and an Azure workload identity."""
    files = certificate(tmp_path, "tokens")
    async with serving(tokens.handle, files) as url:
        account = {
            "type": "service_account",
            "project_id": "own-project",
            "client_email": "kernel@own-project.invalid",
            "private_key": private_key,
            "token_uri": f"{url}/token",
        }
        (tmp_path / "account.json").write_text(json.dumps(account))
        (tmp_path / "assertion").write_text("made-up-assertion")
        yield {
            "REQUESTS_CA_BUNDLE": str(files[0]),
            "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"),
            "CLOUD_ML_REGION": "us-east5",
            "ANTHROPIC_VERTEX_BASE_URL": platform.url,
            "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
            "AZURE_AUTHORITY_HOST": url,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
            "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "assertion"),
            "ANTHROPIC_FOUNDRY_BASE_URL": platform.url,
            "AZURE_OPENAI_ENDPOINT": platform.url,
        }
