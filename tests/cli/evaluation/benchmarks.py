"""The example server in the test's own loop, and a model that does as each question says."""

import asyncio
import contextlib
import json
import re
import socket
from collections import defaultdict

import uvicorn
from mcp import types

from agentkernel_server.testing import Call, Failure, Gate, Reply
from examples.benchmark_server import Task, benchmark


class Served:
    """Each task's question is its id, and its answer is 42."""

    def __init__(self, ids, *, older=False, token=None):
        tasks = {each: Task(each, each, ["42"], {"unit": "größe"}) for each in ids}
        self.server = benchmark("ours", tasks, older=older)
        self.token = token
        self.calls = []
        self.faults = {}
        """For each tool name, an async function that takes the real answer and returns the answer to send."""
        self.open_sessions = set()
        self.most_open = 0
        self._call_tool, self.server.call_tool = self.server.call_tool, self._watch

    def called(self, name):
        return [given for each, given in self.calls if each == name]

    async def _watch(self, name, arguments, *rest, **options):
        self.calls.append((name, arguments))
        answer = json.loads((await self._call_tool(name, arguments, *rest, **options)).content[0].text)
        if name in ("delete_session", "close_session"):
            self.open_sessions.remove(arguments["session_id"])
        if name in self.faults:
            answer = await self.faults[name](answer)
        if name == "create_session" and "session_id" in answer:
            self.open_sessions.add(answer["session_id"])
            self.most_open = max(self.most_open, len(self.open_sessions))
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return types.CallToolResult(content=[types.TextContent(text=text)])

    @contextlib.asynccontextmanager
    async def listening(self):
        inner = self.server.streamable_http_app()

        async def app(scope, receive, send):
            if (
                self.token
                and "headers" in scope
                and (b"authorization", f"Bearer {self.token}".encode()) not in scope["headers"]
            ):
                await send({"type": "http.response.start", "status": 401})
                return await send({"type": "http.response.body"})
            await inner(scope, receive, send)

        self.http = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=0))
        self.http.capture_signals = contextlib.nullcontext
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            self._serving = asyncio.create_task(self.http.serve([listener]))
            try:
                yield self
            finally:
                await self.stop()

    async def stop(self):
        self.http.should_exit = True
        await self._serving


class Student:
    """Behaves as the first word of the question says. Each model call costs 100 tokens in and 10 out."""

    def __init__(self):
        self.gates = defaultdict(Gate)
        self.is_fixed = False

    def __call__(self, request):
        prompt = request.turns[0].text
        question, step = prompt.partition("\n")[0], sum(turn.role == "assistant" for turn in request.turns)
        kind = "right" if self.is_fixed else question.split()[0]

        def reply(text="", **calls):
            made = []
            for ending, given in calls.items():
                name = next(name for name in request.tools if name.endswith(ending))
                # The kernel's own tools are bound to the session, and an A2A agent's are not.
                session = {"session_id": re.search(r"is (s\w{8})\.", prompt)[1]} if "__" in name else {}
                made.append(Call(name, given | session))
            return Reply(text, calls=made, input_tokens=100, output_tokens=10)

        if kind == "silent":
            return reply("I would rather not.")
        if kind == "looping":
            return reply(calculate_expression={"expression": "1 / 0"})
        if step == 0:
            return reply(calculate_expression={"expression": "6 * 8" if kind == "wrong" else "6 * 7"})
        if kind == "broken":
            return Failure(400, "The model is broken.")
        if step == 1:
            answer = {"answer": json.loads(request.turns[-1].text)["observation"]}
            return reply(["Wait. ", self.gates[question]] if kind == "held" else "", submit=answer)
        return reply("Done.")
