import asyncio
import gc
import socket
import weakref

import pytest

from agentkernel_client import Client, KernelError, Session, blocking, connect
from agentkernel_client._events import subscriptions
from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.testing import Call, Gate, Reply
from protocol.conformance.proxy import Proxy
from tests.harness import eventually

BY_HAND = {"session.send", "session.retry", "tool.register", "tool.unregister"}
BY_HAND |= {"hook.register", "events.subscribe", "events.unsubscribe"}


@pytest.mark.parametrize("kernel_class, session_class", [(Client, Session), (blocking.Client, blocking.Session)])
def test_every_command_has_a_method(kernel_class, session_class):
    missing = {
        name
        for name in COMMANDS
        if not hasattr(kernel_class, name.replace(".", "_"))
        and not hasattr(session_class, name.removeprefix("session.").replace(".", "_"))
    }
    assert missing <= BY_HAND


@pytest.mark.parametrize("opening", [connect, lambda url: asyncio.to_thread(blocking.connect, url)])
async def test_with_the_kernel_down_connecting_says_how_to_start_it(opening):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(KernelError, match=r"No kernel answers at ws://127.*agentkernel serve") as caught:
            await opening(f"127.0.0.1:{unused.getsockname()[1]}")
    assert (caught.value.code, caught.value.retryable) == ("unreachable", True)


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "ws://", "ws://127.0.0.1:port", "ws://me:hunter2@127.0.0.1"])
def test_a_malformed_url_is_refused_and_not_repeated(url):
    with pytest.raises(KernelError, match="URL is malformed") as caught:
        connect(url)
    assert "hunter2" not in str(caught.value)


async def test_a_client_says_when_it_is_not_yet_open_or_is_closed(kernel):
    sdk = connect(kernel.http_url)
    with pytest.raises(KernelError, match="not connected yet"):
        await sdk.system_stats()
    async with sdk:
        assert sdk.hello["tenant"] == "default"
    with pytest.raises(KernelError, match="is closed"):
        await sdk.session().send("Hello")


async def test_a_valid_token_connects_and_a_missing_token_is_explained(new_kernel, open_sdk, monkeypatch):
    token = "a-token-that-is-long-enough-for-the-kernel"
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": token})
    for given in ("", "wrong"):
        with pytest.raises(KernelError, match="token") as caught:
            await open_sdk(kernel, token=given, wait=60)
        assert caught.value.code == "unauthorized"
    monkeypatch.setenv("AGENTKERNEL_TOKEN", token)
    assert (await open_sdk(kernel, token=None)).hello["role"] == "admin"


async def test_a_waiting_send_outlives_a_deploy_and_a_long_outage_fails_only_clients_with_a_short_timeout(
    new_kernel, open_sdk, model
):
    kernel, gate = await new_kernel("--drain-seconds", 0, model=model), Gate()
    patient, impatient = await open_sdk(kernel), await open_sdk(kernel, retry_for=0)
    chat = patient.session()

    @patient.tool
    def get_time():
        return "noon"

    model.script(Reply(["Let ", gate]), Reply(calls=[Call("get_time", {})]), "It is noon.")
    sending = asyncio.create_task(chat.send("What time is it?"))
    await gate.reached()
    assert await kernel.stop() == 0
    with pytest.raises(KernelError) as caught:
        await impatient.system_stats()
    assert caught.value.code == "unreachable"
    await kernel.start()

    assert (await sending).content == "It is noon."
    assert (await chat.messages(role="user", query="What time"))["total"] == 1
    await eventually(lambda: impatient.is_connected)
    assert (await impatient.system_stats())["session_count"] == 1


async def test_a_command_that_is_unsafe_to_repeat_says_that_its_response_was_lost(kernel, open_sdk, chat):
    async with Proxy(kernel, {}) as proxy:
        sdk = await open_sdk(proxy)
        proxy.faults += [("cut", {"answers": "session.fork"}), ("cut", {"answers": "session.message.insert"})]
        await sdk.session(chat.id).message_insert(role="user", content="Once")
        with pytest.raises(KernelError) as caught:
            await sdk.session_fork(source_session_id=chat.id, new_session_id=f"{chat.id}-fork")
        await sdk.close()
    assert (caught.value.code, proxy.faults) == ("connection_lost", [])
    copied = await chat.client.session(f"{chat.id}-fork").messages()
    assert [message["text"] for message in copied["messages"]] == ["Once"]


async def test_nothing_is_kept_of_finished_and_abandoned_work(kernel, open_sdk, session, model, monkeypatch):
    monkeypatch.setattr(subscriptions, "_IDLE_SECONDS", 0.02)
    sdk = await open_sdk(kernel)
    chat = sdk.session(session.id)

    async def get_time():
        return "noon"

    await chat.register(get_time)
    await chat.auto_compact()
    await chat.send("What time is it?")
    async for event in chat.stream("What time is it now?"):
        await chat.run_get(run_id=event.run_id, wait=True)
        break
    await chat.release()
    references = [weakref.ref(get_time), weakref.ref(chat)]
    del get_time, chat

    def is_empty():
        gc.collect()
        kept = (sdk._subscriptions._sessions, sdk._connection._pending, sdk._executor._jobs, sdk._registry._tools)
        return not any(kept) and not any(reference() for reference in references)

    await eventually(is_empty)


async def test_a_transient_failure_that_is_retried_is_logged_once(new_kernel, model, caplog):
    kernel = await new_kernel("--max-active-runs", 1, model=model)
    model.script(Reply([gate := Gate(), "First"]))
    async with connect(kernel.url) as client:
        sends = asyncio.gather(*(client.session(name).send("Hi") for name in "abc"))
        await eventually(lambda: "max_active_runs" in caplog.text)
        gate.open()
        await sends
    assert caplog.text.count("refused session.send for now") == 1


async def test_a_frame_at_the_kernels_greatest_depth_is_read(new_kernel):
    kernel, nested = await new_kernel("--max-json-depth", 200), []
    for _ in range(196):
        nested = [nested]
    async with connect(kernel.url, token="") as sdk:
        await sdk.session("deep").store_set(key="deep", value=nested)
        await sdk.session("deep").update(metadata={"a": nested[0]})
        assert (await sdk.session("deep").store_list())["entries"][0]["value"] == nested
        assert (await sdk.session("deep").events_pull())["events"][-1]["payload"]["session"]["metadata"]["a"] == nested[
            0
        ]
