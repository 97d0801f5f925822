import psutil
import pytest

from tests.cli.local_model.processes import wait_until_gone
from tests.system.real_model.servers import EMBEDDED_MODEL

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600), pytest.mark.usefixtures("cached_model")]


async def test_with_no_provider_and_no_network_the_embedded_model_answers_and_stops_on_sigterm(new_kernel, connect):
    kernel = await new_kernel(env=EMBEDDED_MODEL | {"HF_HUB_OFFLINE": "1"})
    (server,) = psutil.Process(kernel.process.pid).children()
    assert "Starting the local model granite-4.0-350m" in kernel.log

    client = await connect(kernel)
    session = client.session("debug")
    tool = {"tool_name": "get_time", "schema": {"type": "object"}}
    await client.raw({"command": "tool.register", "session_id": "debug", "payload": tool})
    await client.raw({"command": "session.send", "session_id": "debug", "payload": {"message": "Get current time"}})
    result = {"call_id": (await session.next_call(tool_name="get_time"))["call_id"], "result": "2026-05-18 08:30:00"}
    await client.raw({"command": "tool.execute.result", "payload": result})
    assert "8:30" in (await session.event("model.completed"))["payload"]["content"]

    assert await kernel.stop() == 0
    assert not server.is_running()


async def test_the_embedded_model_dies_with_a_kernel_that_is_killed(new_kernel):
    kernel = await new_kernel(env=EMBEDDED_MODEL)
    (server,) = psutil.Process(kernel.process.pid).children()
    await kernel.kill()
    wait_until_gone(server)
