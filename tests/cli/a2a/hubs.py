"""The hub as a process, its API as the page uses it, and agents that are not ours."""

import asyncio
import base64
import contextlib
import re
import socket
import uuid
from pathlib import Path

import httpx
import uvicorn
from a2a import types as wire
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from aiohttp import web
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from tests.cli.a2a.agents import Process
from tests.harness import eventually

PICTURE = (Path(__file__).parents[3] / "web_console/icons/192.png").read_bytes()
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


class Hub(Process):
    """A restart keeps the port."""

    def __init__(self, folder, kernel, *flags, env=None):
        self.folder = folder / "hub"
        own = ("--addr", "127.0.0.1:0", "--url", kernel.url, "--data-dir", self.folder)
        super().__init__(folder, "hub", *own, *flags, env=env)

    def launch(self):
        self.url, self.arguments[2] = re.search(r"http://([^/]+)/", super().launch().line).group(0, 1)
        return self


class Operator:
    def __init__(self, hub, token=""):
        self.hub, self.conversation = hub, ""
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def request(self, method, path, body=None, headers=None, **query):
        async with httpx.AsyncClient(base_url=self.hub.url, timeout=60, verify=False, trust_env=False) as http:
            return await http.request(method, path, json=body, params=query, headers=self.headers | (headers or {}))

    async def call(self, method, path, body=None, **query):
        response = await self.request(method, f"api/{path}", body, **query)
        assert response.status_code == 200, response.text
        return response.json()

    async def refused(self, method, path, body=None, **query):
        response = await self.request(method, f"api/{path}", body, **query)
        return f"{response.status_code} {response.json()['error']['message']}"

    async def state(self, **query):
        return await self.call("GET", "state", conversation=self.conversation, **query)

    async def agents(self):
        return {each["name"]: each for each in (await self.state())["agents"]}

    async def add(self, url, **fields):
        return await self.call("POST", "agents", {"url": url, **fields})

    async def send(self, names, text="", **fields):
        agents = await self.agents()
        to = [agents[name]["id"] for name in names.split()]
        body = {"conversation": self.conversation, "to": to, "text": text, **fields}
        self.conversation = (await self.call("POST", "messages", body))["conversation"]

    async def answer(self, name, state="completed", where=lambda entry: True):
        """Waits until the agent's newest entry is in this state."""
        seen = []

        async def check():
            entries = (await self.state())["conversation"]["entries"]
            seen[:] = [each for each in entries if each["agent_name"] == name][-1:]
            return seen[0]["state"] == state and where(seen[0])

        with contextlib.suppress(TimeoutError):
            await eventually(check)
        assert seen[0]["state"] == state and where(seen[0]), seen[0]
        return seen[0]


def text_of(entry):
    return "|".join(part.get("text", "") for part in entry["parts"] + entry["status"])


def attachment(name, media_type, data):
    return {"name": name, "type": media_type, "data": base64.b64encode(data).decode()}


class Studio(AgentExecutor):
    """An agent that is written directly on the official library. The first word of a task says what it does."""

    def __init__(self):
        self.messages, self.proceed = [], asyncio.Event()
        self.is_serving = asyncio.Event()
        self.is_serving.set()

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        text, updater = context.get_user_input(), TaskUpdater(event_queue, context.task_id, context.context_id)

        def saying(words):
            return updater.new_agent_message([wire.Part(text=words)])

        if not context.current_task:
            status = {"state": "TASK_STATE_SUBMITTED"}
            await event_queue.enqueue_event(wire.Task(id=context.task_id, context_id=context.context_id, status=status))
        match text.partition(" ")[0]:
            case "Ask":
                await updater.add_artifact([wire.Part(text="A sketch")])
                return await updater.requires_input(saying("Which colour?"))
            case "Wait":
                await updater.start_work(saying("Mixing paint"))
                await self.proceed.wait()
                parts = [wire.Part(text="Dry now")]
            case "Plan":
                picture = wire.Part(raw=PICTURE, filename="poster.png", media_type="image/png")
                parts = [picture, ParseDict({"data": {"copies": 200}}, wire.Part())]
            case "Misbehave":
                parts = [
                    wire.Part(text=f"{MARKUP} ![x]({self.url}fetched) [link](javascript:alert(3)) @writer"),
                    wire.Part(raw=MARKUP.encode(), filename="../<b>page\u202egnp.html", media_type="text/html"),
                    wire.Part(raw=b"<svg onload='alert(4)'/>", filename="logo.svg", media_type="image/svg+xml"),
                    wire.Part(raw=b'{"id": 12345678901234567890}', filename="order.json"),
                    wire.Part(raw=b"# Notes", filename="notes.md"),
                    wire.Part(raw=b"RIFF", filename="broken.wav", media_type="audio/wav"),
                    wire.Part(url=f"{self.url}fetched", filename="far.png", media_type="image/png"),
                    wire.Part(url="javascript:alert(5)"),
                ]
            case _:
                parts = context.message.parts
        await updater.add_artifact(list(parts))
        await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@contextlib.asynccontextmanager
async def studio_agent(version="1.0", streaming=True):
    agent, listener = Studio(), socket.create_server(("127.0.0.1", 0))
    agent.url, agent.requests = f"http://127.0.0.1:{listener.getsockname()[1]}/", []
    card = wire.AgentCard(
        name="Studio",
        description="Designs posters.",
        version="1",
        supported_interfaces=[{"url": agent.url, "protocol_binding": "JSONRPC", "protocol_version": version}],
        capabilities={"streaming": streaming},
        skills=[{"id": "poster", "name": "Poster", "description": "Draws a poster.", "tags": ["art"]}],
        default_input_modes=["*/*"],
        default_output_modes=["*/*"],
    )
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    app = Starlette(
        routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
    )

    async def recording(scope, receive, send):
        agent.requests.append((scope["path"], dict(scope["headers"]).get(b"authorization")))
        await agent.is_serving.wait()
        await app(scope, receive, send)

    options = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 1}
    server = uvicorn.Server(uvicorn.Config(recording, **options))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield agent
    finally:
        agent.proceed.set()
        agent.is_serving.set()
        server.should_exit = True
        await serving
        await handler.aclose()


class Faulty:
    """Serves agents at /NAME/ that each fail in one way. `elsewhere` is an origin that nobody added."""

    def __init__(self, elsewhere):
        self.elsewhere, self.messages = elsewhere, []

    def question(self):
        """Another each time, as if someone else kept answering."""
        return f"May I pay bill {uuid.uuid4()}?"

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._take, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/"
        self._unused = socket.socket()
        self._unused.bind(("127.0.0.1", 0))
        self.down_url = f"http://127.0.0.1:{self._unused.getsockname()[1]}/"
        return self

    async def __aexit__(self, *_):
        self._unused.close()
        await self._runner.cleanup()

    async def _take(self, request):
        fault = request.path.split("/")[1]
        if request.method == "POST":
            body = await request.json()
            if "message" in body["params"]:
                self.messages.append(body["params"]["message"])
        match request.method, fault:
            case ("GET", "slow-card") | ("POST", "slow"):
                await asyncio.Event().wait()
            case ("GET", "bad-card") | ("POST", "garbled"):
                return web.Response(text=MARKUP)
            case "GET", "odd-card":
                return web.json_response({"name": "Odd", "skills": "x"})
            case ("GET", "moved-card") | ("POST", "moved"):
                return web.Response(status=307, headers={"Location": self.elsewhere})
            case "POST", "fickle":
                status = {"state": "TASK_STATE_INPUT_REQUIRED", "message": {"parts": [{"text": self.question()}]}}
                task = {"id": "task", "contextId": "context", "status": status}
                result = {"task": task} if "message" in body["params"] else task
                return web.json_response({"jsonrpc": "2.0", "id": body["id"], "result": result})
            case "POST", "huge":
                return web.Response(body=b" " * 33 * 2**20)
        url = self.elsewhere if fault == "elsewhere" else f"{self.url}{fault}/"
        interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return web.json_response({"name": fault, "description": MARKUP, "supportedInterfaces": [interface]})
