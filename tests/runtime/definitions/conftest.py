import uuid

import pytest


@pytest.fixture
def name():
    """The tests share a kernel, and so a tenant."""
    return f"agent {uuid.uuid4().hex[:8]}/é"


@pytest.fixture
def put(client, model, name):
    """Stores an agent that uses the scripted model, and returns its version."""

    async def put(name=name, provider=None, **fields):
        provider = {"base_url": model.url, "model": "scripted"} | (provider or {})
        return (await client.call("agent.put", name=name, provider=provider, **fields))["version"]

    return put
