"""A WebSocket proxy on loopback that records frames, and loses, holds, repeats or refuses chosen ones."""

import asyncio
import contextlib
import json
import logging

import websockets

from protocol.conformance.matching import WatchedList, matches

# Connections are cut on purpose, which the library would report with tracebacks.
_QUIET = logging.Logger("proxy", logging.CRITICAL)
_OPTIONS = {"max_size": None, "compression": None, "ping_interval": None, "logger": _QUIET}
_OVERLOADED = {
    "error": "The kernel is shutting down; send this again.",
    "code": "overloaded",
    "source": "kernel",
    "stage": "command",
    "retryable": True,
}


class Proxy:
    def __init__(self, deployment, variables):
        self.frames = WatchedList()
        """Each frame gets `from`: `client` or `kernel`. A response also gets `answers`, the name of its command."""
        self.faults = []
        """Pairs of an action and a pattern. Each applies once."""
        self.released = asyncio.Event()
        self._deployment = deployment
        self._variables = variables

    async def __aenter__(self):
        self._server = await websockets.serve(self._serve, "127.0.0.1", 0, process_request=self._admit, **_OPTIONS)
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/ws"
        return self

    async def __aexit__(self, *_):
        self.released.set()
        self._server.close()
        await self._server.wait_closed()

    async def _admit(self, client, _request):
        try:
            client.upstream = await websockets.connect(self._deployment.url, proxy=None, **_OPTIONS)
        except (OSError, websockets.WebSocketException):
            return client.respond(502, "The kernel is down.\n")
        client.connection_lost_waiter.add_done_callback(lambda _: client.upstream.transport.close())
        return None

    async def _serve(self, client):
        commands = {}
        await asyncio.gather(
            self._forward("client", client, client.upstream, commands),
            self._forward("kernel", client.upstream, client, commands),
        )

    async def _forward(self, sender, source, target, commands):
        with contextlib.suppress(websockets.ConnectionClosed):
            async for data in source:
                frame = json.loads(data) | {"from": sender}
                if sender == "client":
                    commands[frame.get("request_id")] = frame.get("command")
                elif frame["type"] == "response":
                    frame["answers"] = commands.get(frame["request_id"])
                action = self._fault_for(frame)
                self.frames.add(frame)
                if action == "cut":
                    source.transport.abort()
                    break
                if action == "refuse":
                    response = {"type": "response", "request_id": frame.get("request_id", ""), "success": False}
                    await source.send(json.dumps(response | {"payload": _OVERLOADED}))
                    continue
                if action == "hold":
                    await self.released.wait()
                for _ in range(2 if action == "repeat" else 1):
                    await target.send(data)
        target.transport.close()

    def _fault_for(self, frame):
        for position, (action, pattern) in enumerate(self.faults):
            if matches(pattern, frame, self._variables):
                del self.faults[position]
                return action
        return None
