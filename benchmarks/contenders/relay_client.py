"""The relay only forwards bytes, so this client keeps the history, writes the request and parses the stream."""

import asyncio
from collections.abc import Callable

import orjson
from websockets.asyncio.client import connect

from benchmarks import workload
from benchmarks.relay import ID_LENGTH
from benchmarks.workload import Json, Opener, Turn


class _Stream:
    def __init__(self, on_delta: Callable[[str], None]) -> None:
        self.text: list[str] = []
        self.calls: list[Json] = []
        self.ended = asyncio.Event()
        self._on_delta = on_delta
        self._rest = b""

    def feed(self, data: bytes) -> None:
        if not data:
            self.ended.set()
        *events, self._rest = (self._rest + data).split(b"\n\n")
        for event in events:
            if event != b"data: [DONE]":
                for choice in orjson.loads(event.removeprefix(b"data: "))["choices"]:
                    if delta := choice["delta"].get("content"):
                        self.text.append(delta)
                        self._on_delta(delta)
                    self.calls += choice["delta"].get("tool_calls", ())


async def start(url: str) -> Opener:
    socket = await connect(url, compression=None, max_size=None, proxy=None, ping_interval=None)
    streams: dict[bytes, _Stream] = {}

    async def read() -> None:
        while True:
            frame = await socket.recv(decode=False)
            streams[frame[:ID_LENGTH]].feed(frame[ID_LENGTH:])

    reader = asyncio.create_task(read())

    async def open_conversation(messages: int, tools: int) -> Turn:
        if reader.done():
            reader.result()
        stream_id = workload.new_id().encode()
        history: list[Json] = [{"role": "system", "content": workload.SYSTEM_PROMPT}, *workload.history(messages)]
        offered = [{"type": "function", "function": tool} for tool in workload.tool_definitions(tools)]

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            history.append({"role": "user", "content": prompt})
            while True:
                stream = streams[stream_id] = _Stream(on_delta)
                body = {"model": workload.MODEL, "stream": True, "messages": history, "tools": offered}
                await socket.send(stream_id + orjson.dumps(body))
                await stream.ended.wait()
                if not stream.calls:
                    break
                history.append({"role": "assistant", "tool_calls": stream.calls})
                for call in stream.calls:
                    history.append({"role": "tool", "tool_call_id": call["id"], "content": workload.TOOL_RESULT})
            history.append({"role": "assistant", "content": "".join(streams.pop(stream_id).text)})

        return turn

    return open_conversation
