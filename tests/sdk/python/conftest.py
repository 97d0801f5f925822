import contextlib

import pytest

import agentkernel_client


@pytest.fixture
async def open_sdk():
    """Connects SDK clients, and closes them at the end."""
    async with contextlib.AsyncExitStack() as stack:

        async def open_sdk(target, **options):
            sdk = await agentkernel_client.connect(target.url, **{"token": ""} | options)
            stack.push_async_callback(sdk.close, 0)
            return sdk

        yield open_sdk


@pytest.fixture
async def sdk(kernel, open_sdk):
    return await open_sdk(kernel)


@pytest.fixture
def chat(sdk, session):
    """The SDK's handle on `session`, which talks to `model`."""
    return sdk.session(session.id)
