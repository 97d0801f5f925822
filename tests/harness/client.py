import asyncio
import itertools
import json
import uuid

import websockets

from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.events import EVENTS
from agentkernel_protocol.frames import EventFrame, Failure, Hello, ResponseFrame

TIMEOUT_SECONDS = 60


class Refused(Exception):
    def __init__(self, payload):
        super().__init__(payload)
        self.payload = payload


def check_event(frame):
    EventFrame.model_validate(frame, strict=True)
    EVENTS[frame["event_type"]][0].model_validate(frame["payload"], strict=True)


class Client:
    """One connection. `frames` lists every frame received, in order."""

    def __init__(self, socket, hello):
        self.socket = socket
        self.hello = hello
        self.frames = []
        self._ids = itertools.count(1)
        self._commands = {}
        self._responses = {}
        self._taken = set()
        self._arrived = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def connect(cls, url, **options):
        socket = await websockets.connect(url, **{"max_size": None, "proxy": None, "ping_interval": None} | options)
        hello = json.loads(await socket.recv())
        assert (hello["request_id"], hello["success"]) == ("hello", True)
        Hello.model_validate(hello["payload"], strict=True)
        return cls(socket, hello["payload"])

    async def close(self):
        await self.socket.close()
        await self._reader

    async def drop(self):
        """Disconnects with no closing handshake, as a crashed backend does."""
        self.socket.transport.abort()
        await self._reader

    async def closed(self):
        """Waits for the kernel to close the connection, and returns the close code."""
        await asyncio.wait_for(asyncio.shield(self._reader), TIMEOUT_SECONDS)
        return self.socket.close_code

    async def _read(self):
        try:
            async for data in self.socket:
                self._receive(json.loads(data))
                self._arrived.set()
        except websockets.ConnectionClosed:
            pass
        finally:
            self._arrived.set()

    def _receive(self, frame):
        self.frames.append(frame)
        if frame["type"] == "event":
            check_event(frame)
            return
        ResponseFrame.model_validate(frame, strict=True)
        request_id = frame["request_id"]
        if not frame["success"]:
            Failure.model_validate(frame["payload"], strict=True)
        elif request_id in self._commands:
            COMMANDS[self._commands[request_id]].result.model_validate(frame["payload"], strict=True)
        if request_id in self._commands:
            assert request_id not in self._responses, f"a second response: {frame}"
            self._responses[request_id] = frame

    async def until(self, find):
        """Returns the first true value of `find`, which is called again whenever frames arrive."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while not (found := find()):
                    if self._reader.done():
                        self._reader.result()
                        raise ConnectionError(f"The kernel closed the connection ({self.socket.close_code}).")
                    self._arrived.clear()
                    await self._arrived.wait()
        except TimeoutError:
            raise AssertionError(
                f"Timed out waiting for a frame. The last frames: {str(self.frames[-5:])[:3000]}"
            ) from None
        return found

    async def raw(self, frame):
        """Sends a dict, text or bytes as it is."""
        await self.socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)

    async def start(self, command, session_id=None, /, **payload):
        """Sends a command without waiting. Returns the request id to pass to `result` or `failure`."""
        request_id = f"r{next(self._ids)}"
        self._commands[request_id] = command
        await self.raw({"command": command, "request_id": request_id, "session_id": session_id, "payload": payload})
        return request_id

    async def result(self, request_id):
        response = await self.until(lambda: self._responses.get(request_id))
        if not response["success"]:
            raise Refused(response["payload"])
        return response["payload"]

    async def failure(self, request_id):
        response = await self.until(lambda: self._responses.get(request_id))
        assert not response["success"], response
        return response["payload"]

    async def call(self, command, session_id=None, /, **payload):
        return await self.result(await self.start(command, session_id, **payload))

    async def refused(self, command, session_id=None, /, **payload):
        """Sends a command that must fail, and returns the error payload."""
        return await self.failure(await self.start(command, session_id, **payload))

    async def next_frame(self, wanted):
        """Returns the first frame that satisfies `wanted` and that no earlier call has returned."""
        positions = itertools.count()
        at = next(positions)

        def find():
            nonlocal at
            while at < len(self.frames):
                if at not in self._taken and wanted(self.frames[at]):
                    self._taken.add(at)
                    return self.frames[at]
                at = next(positions)
            return None

        return await self.until(find)

    async def response(self, request_id):
        """Returns the whole response frame, for example to a command that was sent with `raw`."""
        return await self.next_frame(lambda frame: frame["type"] == "response" and frame["request_id"] == request_id)

    async def event(self, event_type, session_id=None, /, **fields):
        """Returns the next event of this type whose payload has these fields. Waits if none has arrived."""
        return await self.next_frame(
            lambda frame: (
                frame.get("event_type") == event_type
                and session_id in (None, frame["session_id"])
                and all(frame["payload"].get(name) == value for name, value in fields.items())
            )
        )

    def events(self, event_type=None, session_id=None):
        """Returns the matching events that have arrived so far."""
        return [
            frame
            for frame in self.frames
            if frame["type"] == "event"
            and event_type in (None, frame["event_type"])
            and session_id in (None, frame["session_id"])
        ]

    def session(self, session_id=None):
        return Session(self, session_id or f"s-{uuid.uuid4().hex[:12]}")


class Session:
    """A client's commands and events for one session."""

    def __init__(self, client, session_id):
        self.client = client
        self.id = session_id

    async def call(self, command, /, **payload):
        return await self.client.call(command, self.id, **payload)

    async def start(self, command, /, **payload):
        return await self.client.start(command, self.id, **payload)

    async def refused(self, command, /, **payload):
        return await self.client.refused(command, self.id, **payload)

    async def event(self, event_type, /, **fields):
        return await self.client.event(event_type, self.id, **fields)

    def events(self, event_type=None):
        return self.client.events(event_type, self.id)

    async def use(self, model, /, protocol="openai", **settings):
        """Points the session at a scripted model."""
        settings = {"protocol": protocol, "base_url": model.url, "model": "scripted", "api_key": "test-key"} | settings
        await self.call("provider.update", **settings)
        return self

    async def register(self, tool_name, **options):
        return await self.call("tool.register", tool_name=tool_name, **options)

    async def send(self, message, **options):
        """Sends a message and waits for the run to end."""
        return await self.call("session.send", message=message, **options)

    async def begin(self, message, **options):
        """Sends a message and returns the run id without waiting for the run."""
        return (await self.send(message, wait=False, **options))["run_id"]

    async def end_of(self, run_id):
        return await self.call("run.get", run_id=run_id, wait=True)

    async def next_call(self, **fields):
        return (await self.event("tool.call.request", **fields))["payload"]

    async def answer(self, result="ok", **fields):
        """Sends a result for the next tool call that this connection is asked to run. Returns that call."""
        call = await self.next_call(**fields)
        await self.client.call("tool.execute.result", call_id=call["call_id"], result=result)
        return call

    async def insert(self, role, content):
        return (await self.call("session.message.insert", role=role, content=content))["message_id"]

    async def messages(self, **query):
        return (await self.call("session.messages", **{"limit": 200} | query))["messages"]

    async def transcript(self):
        return [(message["role"], message["text"]) for message in await self.messages()]

    async def log(self):
        events = (await self.call("events.pull"))["events"]
        for event in events:
            check_event(event)
        return events
