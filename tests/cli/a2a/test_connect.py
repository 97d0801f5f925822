"""Other agents as tools."""

import asyncio
import json
import socket

import pytest
import uvicorn
from a2a import types as wire
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from aiohttp import web
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from agentkernel_cli.clients.a2a.outbound import connector
from agentkernel_cli.clients.connection import Connection
from agentkernel_client import KernelError, Tool, connect
from agentkernel_server.testing import Call, FakeModel, Gate, Reply
from tests.cli.a2a.agents import Gateway, Process, answer, asking, send
from tests.harness import agentkernel

TOKEN = "t" * 32


def delegating(tool, message, **ids):
    return Reply(calls=[Call(tool, {"message": message, **ids})])


async def ask(session, model, tool, message, **ids):
    """What the model is told of one call."""
    model.script(delegating(tool, message, **ids), "Noted.")
    await session.send("Go")
    text = model.requests[-1].turns[-1].text
    return json.loads(text) if text.startswith("{") else text


async def test_a_remote_agent_is_a_tool_with_progress_follow_up_turns_and_cancel(
    new_kernel, start, tmp_path, served_kernel, backend, model
):
    async with FakeModel() as far_model:
        far = await new_kernel(model=far_model, env={"AGENTKERNEL_TOKEN": TOKEN})
        gateway = await start(Gateway(tmp_path, far, '[card]\nname = "Travel desk"\ndescription = "Books trips."'))
        arguments = ("connect", f"desk={gateway.url}", gateway.url, "--url", served_kernel.url)
        process = await start(Process(tmp_path, *arguments, env={"A2A_TOKEN_DESK": TOKEN}))
        tools = {each["name"]: each["description"] for each in (await backend.tool_list())["tools"]}
        assert "Books trips." in tools["desk"]
        session = backend.session()
        assert "401" in await ask(session, model, "ask_travel_desk", "With no token")

        far_model.script(asking("Which city?"), "Booked.", "At nine.")
        asked = await ask(session, model, "desk", "Book a trip")
        assert (asked["state"], asked["message"]) == ("input-required", "Which city?")
        done = await ask(session, model, "desk", "Oslo", task_id=asked["task_id"])
        assert done == {"state": "completed", "answer": "Booked.", "context_id": asked["context_id"]}
        assert (await ask(session, model, "desk", "When?", context_id=done["context_id"]))["answer"] == "At nine."
        assert [turn.text for turn in far_model.requests[-1].turns[-3:]] == ["Oslo", "Booked.", "When?"]
        assert "was not asked" in await ask(backend.session(), model, "desk", "When?", context_id=done["context_id"])

        async with connect(far.url, token=TOKEN) as far_backend:
            stopped = asyncio.Event()

            async def search(call):
                call.progress("Searching flights")
                try:
                    await asyncio.Event().wait()
                finally:
                    stopped.set()

            await far_backend.register(Tool("search", search))
            far_model.script(Reply(calls=[Call("search")]))
            model.script(delegating("desk", "Search"))
            async for event in (run := session.stream("Go")):
                if event.payload.get("progress") == "Searching flights":
                    await run.cancel()
            await stopped.wait()
            assert (await far_backend.run_list())["runs"][-1]["status"] == "cancelled"

        gate = Gate()
        far_model.script(Reply(["Still ", gate, "here."]))
        model.script(delegating("desk", "Take your time"), "Noted.")
        async for event in session.stream("Go"):
            if event.type == "tool.call.progress" and gate is not None:
                await gateway.kill()
                gate = gate.open()
                await gateway.start()
        assert json.loads(model.requests[-1].turns[-1].text)["answer"] == "Still here."
        assert await asyncio.to_thread(process.end) == 0


async def test_two_kernels_delegate_to_each_other_and_a_cycle_stops(
    new_kernel, start, tmp_path, served_kernel, backend, gateway, connect_agent, model
):
    def pass_it_on(request):
        if (last := request.turns[-1]).role == "user":
            return delegating("ask_agentkernel", "You do it")
        return f"{request.model} < {last.text if last.is_error else json.loads(last.text)['answer']}"

    model.respond_with(pass_it_on)
    other = await new_kernel("--base-url", model.url, "--model", "other")
    other_gateway = await start(Gateway(tmp_path, other))
    await asyncio.gather(
        start(Process(tmp_path, "connect", other_gateway.url, "--url", served_kernel.url)),
        start(Process(tmp_path, "connect", gateway.url, "--url", other.url)),
    )
    assert answer(await send(await connect_agent(gateway), "Do it")) == (
        "scripted < other < scripted < other < scripted < Error: "
        "The agent was not asked, because this task has been passed on 4 times. Answer it yourself."
    )


class Foreign(AgentExecutor):
    def __init__(self):
        self.began, self.cancelled = asyncio.Event(), asyncio.Event()

    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "Greet":
            return await event_queue.enqueue_event(
                wire.Message(message_id="m", role="ROLE_AGENT", parts=[{"text": "Hi"}])
            )
        status = {"state": "TASK_STATE_SUBMITTED"}
        await event_queue.enqueue_event(wire.Task(id=context.task_id, context_id=context.context_id, status=status))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if text == "Fail":
            return await updater.failed(updater.new_agent_message([wire.Part(text="Out of stock")]))
        if text == "Hang":
            self.began.set()
            await asyncio.Event().wait()
        await updater.add_artifact([ParseDict({"data": {"sum": 3}}, wire.Part())])
        await updater.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.set()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@pytest.fixture
async def foreign():
    """The official library's own server, as a 0.3 agent that does not stream and has the older card path."""
    agent, listener = Foreign(), socket.create_server(("127.0.0.1", 0))
    agent.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    interface = wire.AgentInterface(url=agent.url, protocol_binding="JSONRPC", protocol_version="0.3")
    card = wire.AgentCard(name="Old Shop", description="Sells.", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    routes = create_agent_card_routes(card, card_url="/.well-known/agent.json")
    app = Starlette(routes=routes + create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    serving = asyncio.create_task(server.serve([listener]))
    yield agent
    server.should_exit = True
    await serving
    await handler.aclose()


async def test_an_older_agent_that_does_not_stream_is_polled_and_cancelled(
    foreign, start, tmp_path, served_kernel, backend, model
):
    await start(Process(tmp_path, "connect", foreign.url, "--url", served_kernel.url))
    session = backend.session()
    assert await ask(session, model, "ask_old_shop", "Greet") == {"state": "completed", "message": "Hi"}
    assert (await ask(session, model, "ask_old_shop", "Add"))["answer"] == '{"sum": 3}'
    failure = await ask(session, model, "ask_old_shop", "Fail")
    assert failure.startswith('Error: {"state":"failed","message":"Out of stock"')
    model.script(delegating("ask_old_shop", "Hang"))
    run = await session.stream("Go")
    await foreign.began.wait()
    await run.cancel()
    await foreign.cancelled.wait()


async def test_a_card_is_printed_as_json(gateway):
    printed = await agentkernel("a2a", "card", gateway.url)
    assert (printed.returncode, json.loads(printed.stdout)["name"]) == (0, "AgentKernel")


async def test_an_agent_that_cannot_be_used_is_refused_with_the_reason(receiver, gateway, served_kernel, monkeypatch):
    def card(url, binding="JSONRPC"):
        return web.json_response({"name": "A", "url": url, "preferredTransport": binding})

    monkeypatch.setenv("A2A_TOKEN_SHOP", "secret")
    for agents, answers, words in [
        (["shop"], [], "should be an http"),
        ([receiver.url], [web.Response(status=404), web.Response(status=404)], "no agent card .HTTP 404"),
        ([receiver.url], [web.Response(status=401)], "A2A_TOKEN_NAME"),
        ([receiver.url], [web.Response(text="<html>")], "not an agent card"),
        ([receiver.url], [web.json_response({"status": "ok"})], "not an agent card"),
        ([receiver.url], [web.json_response({"name": 5, "skills": "x"})], '"name" is not a string'),
        ([receiver.url], [web.json_response({"name": "A", "securitySchemes": {"a": 5}})], "a field has the wrong type"),
        ([receiver.url], [card(receiver.url, "GRPC")], "neither JSON-RPC nor REST"),
        ([f"shop={receiver.url}"], [card(gateway.url)], "would send its token elsewhere"),
        ([gateway.url, f"{gateway.url}.well-known/agent.json"], [], "Two agents would be the tool ask_agentkernel"),
    ]:
        receiver.answers = answers
        with pytest.raises(KernelError, match=words):
            await connector.serve(Connection(url=served_kernel.url), agents, 4)
