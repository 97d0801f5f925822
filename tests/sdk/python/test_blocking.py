import asyncio
import inspect
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentkernel_client
from agentkernel_client import KernelError, blocking
from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import clean_environment


@pytest.mark.parametrize("name", ["Client", "Session", "Run", "Feed"])
def test_it_has_the_async_client_s_methods_with_the_same_parameters(name):
    def surface(owner):
        return {
            name: list(inspect.signature(member).parameters) if callable(member) else None
            for name, member in inspect.getmembers(owner)
            if not name.startswith("_")
        }

    assert surface(getattr(blocking, name)) == surface(getattr(agentkernel_client, name))


def test_it_connects_with_the_same_options():
    assert inspect.signature(blocking.connect).parameters == inspect.signature(agentkernel_client.connect).parameters


async def test_it_streams_while_a_handler_uses_the_same_client(kernel, session, model):
    def converse():
        with blocking.connect(kernel.url) as sdk:
            chat = sdk.session(session.id)

            @chat.tool
            def count_messages() -> int:
                return chat.get()["message_count"]

            @chat.tool
            async def would_deadlock():
                chat.get()

            run = chat.stream("Count")
            return [event.text for event in run if event.text], run.result().tool_calls_made, next(chat.events(0)).seq

    model.script(Reply(calls=[Call("count_messages", {}), Call("would_deadlock", {})]), Reply(["Two ", "so far."]))
    assert await asyncio.to_thread(converse) == (["Two ", "so far."], 2, 1)
    count, refusal = (turn.text for turn in model.requests[-1].turns[-2:])
    assert count == "2" and "plain def" in refusal


async def test_threads_share_one_client(kernel, session, model):
    def converse():
        with blocking.connect(kernel.url) as sdk, ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda text: sdk.session(session.id).send(text, if_busy="queue").content, "abcdefgh"))

    model.respond_with(lambda request: request.turns[-1].text.upper())
    assert await asyncio.to_thread(converse) == list("ABCDEFGH")


async def test_closing_frees_a_waiting_thread_and_stops_the_client_s_thread(kernel, session, model):
    model.script(Reply(["Once ", gate := Gate()]))
    sdk = await asyncio.to_thread(blocking.connect, kernel.url)
    waiting = asyncio.create_task(asyncio.to_thread(sdk.session(session.id).send, "Hello"))
    await gate.reached()
    await asyncio.to_thread(sdk.close)
    with pytest.raises(KernelError, match="closed"):
        await waiting
    with pytest.raises(KernelError, match="closed"):
        sdk.system_stats()
    assert "agentkernel-client" not in [thread.name for thread in threading.enumerate()]


FORKING = """
import os, sys
from agentkernel_client import KernelError, blocking

kernel = blocking.connect()
if os.fork() == 0:
    try:
        kernel.system_stats()
    except KernelError as error:
        print(error)
    sys.exit()
os.wait()
print(kernel.session().get()["message_count"])
"""


async def test_a_forked_worker_is_told_to_connect_for_itself_and_both_exit_unclosed(kernel):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", FORKING, env=clean_environment(AGENTKERNEL_URL=kernel.url), stdout=asyncio.subprocess.PIPE
    )
    child, parent = (await process.communicate())[0].decode().splitlines()
    assert ("connect in each worker" in child, parent, process.returncode) == (True, "0", 0)
