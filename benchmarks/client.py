"""A minimal client of the kernel, which parses each frame and passes it to a callback."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable

import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from benchmarks import workload
from benchmarks.workload import BenchmarkError, Json


class Client:
    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.on_delta: dict[str, Callable[[str], None]] = {}
        """Callbacks by session id."""
        self.on_event: Callable[[Json], None] = lambda event: None
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Json]] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, url: str, token: str = "") -> "Client":
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        socket = await connect(
            url,
            additional_headers=headers,
            compression=None,
            max_size=None,
            proxy=None,
            ping_interval=None,
            open_timeout=60,
        )
        await socket.recv()  # The greeting.
        return cls(socket)

    async def close(self) -> None:
        await self.socket.close()
        await self._reader

    async def call(self, command: str, session_id: str = "", /, **payload: object) -> Json:
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        frame = {"command": command, "request_id": number, "session_id": session_id, "payload": payload}
        await self.socket.send(orjson.dumps(frame), text=True)
        response = await answer
        result: Json = response["payload"]
        if not response["success"]:
            raise BenchmarkError(f"{command} failed: {result['error']}")
        return result

    async def turn(self, session_id: str, deltas: int, rate: int = 0) -> None:
        """Runs one turn, and checks that every delta arrived."""
        received: list[str] = []
        self.on_delta[session_id] = received.append
        await self.call("session.send", session_id, message=workload.prompt(deltas, rate))
        del self.on_delta[session_id]
        workload.check_deltas(received, deltas)

    async def replay(self, session_id: str, deltas: int) -> None:
        """Replays a session that has had one reply, and checks that every delta arrived."""
        received: list[str] = []
        self.on_delta[session_id] = received.append
        await self.call("events.subscribe", mode="add", cursors={session_id: 0}, observe=True)
        await self.call("events.unsubscribe", session_id)
        del self.on_delta[session_id]
        workload.check_deltas(received, deltas)

    async def new_session(self, messages: int = 0, tools: int = 0) -> str:
        session_id = workload.new_id()
        history = workload.history(messages)
        await repeat(messages, lambda at: self.call("session.message.insert", session_id, **history[at]))
        for tool in workload.tool_definitions(tools):
            described = {"tool_name": tool["name"], "description": tool["description"], "schema": tool["parameters"]}
            await self.call("tool.register", session_id, **described)
        return session_id

    async def _read(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                frame = orjson.loads(await self.socket.recv(decode=False))
                if frame["type"] == "response":
                    if not (answer := self._answers.pop(frame["request_id"])).done():
                        answer.set_result(frame)
                elif frame["event_type"] != "model.delta":
                    self.on_event(frame)
                elif on_delta := self.on_delta.get(frame["session_id"]):
                    on_delta(frame["payload"]["delta"])
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(BenchmarkError(f"The kernel closed the connection ({self.socket.close_code})."))


@contextlib.asynccontextmanager
async def connected(url: str, token: str = "") -> AsyncIterator[Client]:
    async with contextlib.AsyncExitStack() as stack:
        client = await Client.open(url, token)
        stack.push_async_callback(client.close)
        yield client


async def repeat(count: int, work: Callable[[int], Awaitable[object]], at_once: int = 50) -> None:
    """Starts `work(0)`, `work(1)` and so on, in order."""
    numbers = iter(range(count))

    async def worker() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(worker() for _ in range(at_once)))
