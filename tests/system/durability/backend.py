"""A minimal application that follows the protocol's recovery rules. It shares no code with the SDKs."""

import asyncio
import contextlib
import uuid
from collections import defaultdict

import websockets

from tests.harness import Client, Refused, Session
from tests.harness.client import TIMEOUT_SECONDS

DETACH = object()
"""A tool returns this to let go of its call."""
LOST = (OSError, EOFError, websockets.WebSocketException)


class Backend:
    """Reconnects, re-registers, resumes from cursors, claims a call before running it, and resends lost commands.

    `tools` maps each shared tool to its options. `run` is the async function that executes a call.
    """

    def __init__(self, deployment, tools=None, run=None):
        self.seen = defaultdict(list)
        """The events of each followed session, over all connections."""
        self.conflicts = 0
        """How often a cursor was above the log's end."""
        self._deployment = deployment
        self._tools = tools or {}
        self._run = run
        self._client = None
        self._connected = asyncio.Event()
        self._arrived = asyncio.Event()
        self._tasks = []

    async def __aenter__(self):
        self._tasks.append(asyncio.create_task(self._stay_connected()))
        return self

    async def __aexit__(self, *error):
        for task in self._tasks:
            task.cancel()
        outcomes = await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._client is not None:
            await self._client.drop()
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome

    async def _stay_connected(self):
        while True:
            with contextlib.suppress(*LOST):
                client = self._client = await Client.connect(self._deployment.url)
                client.frames = _Tap(self._receive)
                try:
                    await self._resume(client)
                    self._connected.set()
                    await asyncio.shield(client._reader)
                except Refused as refusal:
                    assert refusal.payload["retryable"], refusal
                finally:
                    self._connected.clear()
                    await client.drop()
            await asyncio.sleep(0.01)

    async def _resume(self, client):
        """Subscribes before registering. Otherwise an early tool request would move the cursor past unseen events."""
        cursors = {each: events[-1]["event_seq"] if events else 0 for each, events in self.seen.items()}
        try:
            if cursors:
                await client.call("events.subscribe", cursors=cursors, observe=True)
        except Refused as refusal:
            if refusal.payload["code"] != "conflict":
                raise
            self.conflicts += 1
            await client.call("events.subscribe", session_ids=list(cursors), observe=True)
        for name, options in self._tools.items():
            await client.call("tool.register", tool_name=name, **options)

    def _receive(self, frame):
        if frame["type"] != "event":
            return
        if frame["session_id"] in self.seen:
            self.seen[frame["session_id"]].append(frame)
            self._arrived.set()
        if frame["event_type"] == "tool.call.request":
            self._tasks.append(asyncio.create_task(self._execute(frame["payload"])))

    async def _execute(self, call):
        named, claim = {"call_id": call["call_id"]}, {"claim_id": uuid.uuid4().hex}
        if call["ack"] and not (await self.call("tool.call.ack", **named, **claim))["claimed"]:
            return
        if (result := await self._run(call)) is DETACH:
            await self.call("tool.call.detach", **named, **claim)
        else:
            await self.call("tool.execute.result", **named, result=result)

    async def call(self, command, session_id=None, /, **payload):
        """Resends the command until it is answered, so the command must be safe to repeat."""
        while True:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._connected.wait()
            try:
                return await self._client.call(command, session_id, **payload)
            except Refused as refusal:
                # A failure with usage is that of a run, which a repeated send would only report again.
                if not refusal.payload["retryable"] or "usage" in refusal.payload:
                    raise
            except LOST:
                pass
            await asyncio.sleep(0.01)

    def session(self, session_id):
        return Session(self, session_id)

    async def follow(self, session_id):
        """Subscribes to a new session, and returns the session."""
        self.seen[session_id] = []
        await self.call("events.subscribe", session_id, mode="add", observe=True)
        return self.session(session_id)

    async def until(self, find):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not (found := find()):
                self._arrived.clear()
                await self._arrived.wait()
        return found

    async def event(self, event_type, session_id, /, **fields):
        """Returns the first event of this type whose payload has these fields."""

        def fits(event):
            return event["event_type"] == event_type and fields.items() <= event["payload"].items()

        return await self.until(lambda: next(filter(fits, self.seen[session_id]), None))


class _Tap(list):
    """Replaces a client's `frames` list, and passes each appended frame to `receive`."""

    def __init__(self, receive):
        super().__init__()
        self.append = receive
