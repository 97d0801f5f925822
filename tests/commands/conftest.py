import asyncio
import json

import pytest

from agentkernel_server.app.node import running_kernel
from agentkernel_server.commands import dispatch, validation
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime.events import bus
from agentkernel_server.runtime.observer import NullObserver
from agentkernel_server.settings import load_settings
from agentkernel_server.store.tokens import Grant
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.tasks import Tasks
from tests.harness.client import Client


class MemoryCaller:
    """A transport with no socket. It is its own outbox, and iterating over it yields the outgoing frames."""

    is_open = has_room = True

    def __init__(self, registry, tenant, role):
        self.registry, self.outbox, self.spawn = registry, self, Tasks().spawn
        self.client = bus.Client(new_id("conn"), tenant, role, self)
        self.client.grant = Grant("token", tenant, role)
        self.unanswered, self.last_replay = 0, None
        self.receipt_key, self.is_repeat = "", False
        self._frames = asyncio.Queue()
        self.push = self.push_paced = self._frames.put_nowait
        registry.services.executors.connect(self.client)

    def room_for_calls(self):
        return 1 << 20

    def charge(self, size):
        pass

    async def send(self, text):
        request, frame = Request(self, text.encode()), json.loads(text)
        request.request_id = frame["request_id"]
        request.receipt_key, request.is_repeat = self.receipt_key, self.is_repeat
        try:
            params = dispatch.parse(request, validation.command_of(frame), frame)
            await dispatch.route(request, params)
        except KernelError as error:
            request.fail(error)
        else:
            await dispatch.run(request, params)

    async def __aiter__(self):
        while frame := await self._frames.get():
            yield frame

    async def close(self):
        self.registry.disconnect(self.client)
        self.push(b"")


@pytest.fixture
async def join(model, tmp_path):
    """Returns a function that makes a client of a kernel in this process."""
    settings = load_settings({"data_dir": tmp_path, "base_url": model.url, "model": "scripted"}, {})
    clients = []
    async with running_kernel(settings, Catalog(settings.default_provider(), {}, {}), NullObserver()) as registry:

        def join(tenant="default", role="client"):
            clients.append(Client(MemoryCaller(registry, tenant, role), hello={}))
            return clients[-1]

        yield join
        for client in clients:
            await client.close()
