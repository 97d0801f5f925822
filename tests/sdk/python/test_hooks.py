import asyncio
import threading

import pytest

from agentkernel_client import Blocked, HookRequest, KernelError, blocking
from agentkernel_server.testing import Call, Reply
from tests.harness import eventually


@pytest.fixture
def name(session):
    """The tests share a kernel, and hooks belong to the whole tenant."""
    return f"hook-{session.id}"


async def test_a_hook_screens_each_point_and_its_requests_stay_out_of_the_stream(sdk, chat, model, name):
    requests = []

    @sdk.hook(name=name)
    async def mask(text, request):
        requests.append(request)
        return text.replace("secret", "***")

    @chat.tool
    def look():
        return "found secret"

    await chat.update(hooks=dict.fromkeys(("input", "tool_result", "output"), name), metadata={"plan": "gold"})
    model.script(Reply(calls=[Call("look", {})]), "said secret")
    run = chat.stream("my secret", metadata={"user": 7})
    events = [event async for event in run]

    assert [model.requests[-1].turns[at].text for at in (0, -1)] + [run.text] == ["my ***", "found ***", "said ***"]
    assert "secret" not in repr(events)
    assert [request.point for request in requests] == ["input", "tool_result", "output"]
    metadata = {"run_metadata": {"user": 7}, "session_metadata": {"plan": "gold"}}
    where = {"session_id": chat.id, "run_id": run.id}
    assert requests[1] == HookRequest(name=name, point="tool_result", tool_name="look", **where, **metadata)


async def test_a_hook_that_fails_blocks_the_text_and_nothing_quotes_it(sdk, chat, name, caplog):
    @sdk.hook(name=name)
    def check(text):
        if text == "rude":
            raise Blocked("Be kind.")
        if text == "secret error":
            raise ValueError(text)
        return {"secret bytes": text.encode(), "false": False, "erase": "-", "fine": None}[text]

    await chat.update(hooks={"input": name})
    failed = "The hook failed; see the log of the process that serves it."
    for text, reason in {"rude": "Be kind.", "secret error": failed, "secret bytes": failed, "false": failed}.items():
        with pytest.raises(KernelError) as caught:
            await chat.send(text)
        assert (caught.value.code, caught.value.message.partition(": ")[2]) == ("blocked", reason)
    for text in ("erase", "fine"):
        await chat.message_insert(role="user", content=text)
    assert [message["text"] for message in (await chat.messages())["messages"]] == ["-", "fine"]
    assert f"raised ValueError at {__file__}:" in caplog.text
    assert "secret" not in caplog.text


async def test_a_bad_hook_is_refused_with_the_reason(sdk, chat, name):
    for function, options, reason in [(lambda text: text, {}, "name="), (lambda: None, {"name": name}, "declare")]:
        with pytest.raises(TypeError, match=reason):
            sdk.hook(function, **options)
    sdk.hook(str.strip, name=name, timeout_ms=0)
    with pytest.raises(KernelError, match="timeout_ms"):
        await chat.send("Hi")


async def test_a_request_that_a_drop_cuts_off_is_answered_after_the_reconnect(sdk, chat, model, name):
    asked = []

    @sdk.hook(name=name)
    async def shout(text):
        asked.append(text)
        if len(asked) == 1:
            sdk._connection.drop()
            await asyncio.Event().wait()
        return text.upper()

    await chat.update(hooks={"input": name})
    model.script("Hello")
    await chat.send("hi")
    assert [request.turns[0].text for request in model.requests] == ["HI"]


async def test_a_result_is_sent_again_until_the_hook_answers_and_the_tool_runs_once(sdk, chat, model, name, caplog):
    runs = []

    @sdk.hook(name=name, timeout_ms=1)
    async def stuck(text):
        await asyncio.Event().wait()

    @chat.tool
    def look():
        runs.append(1)
        return "found"

    await chat.update(hooks={"tool_result": name})
    model.script(Reply(calls=[Call("look", {})]), "Done.")
    run = await chat.stream("Look")
    await eventually(lambda: "will be sent again" in caplog.text)
    sdk.hook(str.upper, name=name)
    await run.result()
    assert (model.requests[-1].turns[-1].text, runs) == ("FOUND", [1])


async def test_a_refused_result_is_given_up_when_its_call_ends(sdk, chat, model, name, caplog):
    @sdk.hook(name=name, timeout_ms=1)
    async def stuck(text):
        await asyncio.Event().wait()

    chat.tool(lambda: "found", name="look")
    await chat.update(hooks={"tool_result": name})
    model.script(Reply(calls=[Call("look", {})]))
    run = await chat.stream("Look")
    await eventually(lambda: "will be sent again" in caplog.text)
    await run.cancel()
    await sdk.close(30)
    assert "unfinished" not in caplog.text


async def test_a_blocking_clients_hook_answers_while_every_tool_slot_is_taken(kernel, session, model, name):
    def converse():
        with blocking.connect(kernel.url, max_concurrent_tools=1) as sdk:
            chat, other = sdk.session(session.id), sdk.session()
            sdk.hook(lambda text: f"{text} in {threading.current_thread().name}", name=name)
            other.update(hooks={"input": name})

            @chat.tool
            def note():
                other.message_insert(role="user", content="screened")

            chat.send("Note it")
            return [message["text"] for message in other.messages()["messages"]]

    model.script(Reply(calls=[Call("note", {})]), "Done.")
    assert await asyncio.to_thread(converse) == [f"screened in {name}"]
