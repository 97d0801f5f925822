import asyncio
import json
from asyncio.subprocess import DEVNULL, PIPE

import pytest

from tests.harness import agentkernel, clean_environment
from tests.harness.kernel import COMMAND


@pytest.fixture
async def model(model):
    """A replay repeats a conversation with another prompt, which the prefix check would take for an edit."""
    model.check_prefix = False
    return model


@pytest.fixture
async def kernel(new_kernel, model):
    """A kernel of its own, since these tests use shared tools and agents, and count sessions."""
    return await new_kernel(model=model)


@pytest.fixture
def session(client):
    return client.session("ticket")


@pytest.fixture
def replay(kernel):
    """Returns the exit code and the JSON report."""

    async def replay(*flags, session_id="ticket", url=kernel.url):
        done = await agentkernel("replay", session_id, "--json", "--url", url, *flags)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, json.loads(done.stdout)

    return replay


@pytest.fixture
async def start_replay(kernel):
    processes = []

    async def start():
        command = *COMMAND, "replay", "ticket", "--url", kernel.url
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
        processes.append(await asyncio.create_subprocess_exec(*command, env=clean_environment(), **streams))
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
            await process.communicate()
