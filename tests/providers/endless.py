"""Response bodies that never end, in each API, and a server that sends one."""

import asyncio
import contextlib
import itertools

from tests.providers import streams
from tests.providers.streams import chunk, item, lines, sse


def text(api, delta):
    return {
        "openai": sse(chunk(content=delta)),
        "openai_responses": sse({"type": "response.output_text.delta", "delta": delta}),
        "claude": _claude_delta(type="text_delta", text=delta),
        "ollama": lines({"message": {"content": delta}}),
    }[api]


def thinking(api, delta):
    return {
        "openai": sse(chunk(reasoning_content=delta)),
        "openai_responses": sse({"type": "response.reasoning_text.delta", "delta": delta}),
        "claude": _claude_delta(type="thinking_delta", thinking=delta),
        "ollama": lines({"message": {"thinking": delta}}),
    }[api]


def call(api, number):
    name = f"call{number}"
    return {
        "openai": sse(chunk(**streams.call(name="pay", id=name, index=number))),
        "openai_responses": sse(item("added", number, type="function_call", call_id=name, name="pay")),
        "claude": sse(streams.block(number, {"type": "tool_use", "id": name, "name": "pay"})[0]),
        "ollama": lines({"message": {"tool_calls": [{"function": {"name": "pay"}}]}}),
    }[api]


def arguments(api, delta):
    return {
        "openai": sse(chunk(**streams.call(delta, index=0))),
        "openai_responses": sse({"type": "response.function_call_arguments.delta", "delta": delta}),
        "claude": _claude_delta(type="input_json_delta", partial_json=delta),
        "ollama": lines({"message": {"tool_calls": [{"function": {"name": "pay", "arguments": {"a": delta}}}]}}),
    }[api]


def signature(api, number, data):
    """Data that is kept for the provider, and never streamed to clients."""
    return {
        "openai": sse(chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": data}])),
        "openai_responses": sse(item("done", number, type="reasoning", id=f"r{number}", encrypted_content=data)),
        "claude": sse(streams.block(number, {"type": "thinking", "signature": data})[0]),
        "ollama": lines({"message": {"tool_calls": [{"id": data, "function": {"name": "pay"}}]}}),
    }[api]


def _claude_delta(**delta):
    return sse({"type": "content_block_delta", "index": 0, "delta": delta})


def _repeated(piece, start=""):
    return itertools.chain([start], itertools.repeat(piece * (1 + 16_384 // len(piece))))


BODIES = {
    "words": lambda api: _repeated(text(api, "word ")),
    "letters": lambda api: _repeated(text(api, "x")),
    "spaces": lambda api: _repeated(text(api, " " * 4000)),
    "large deltas": lambda api: _repeated(text(api, "x" * 4000)),
    "chinese": lambda api: _repeated(text(api, "你好" * 50)),
    "thinking": lambda api: _repeated(thinking(api, "hmm " * 1000)),
    "text and thinking in turn": lambda api: _repeated(text(api, "a") + thinking(api, "b")),
    "arguments": lambda api: _repeated(arguments(api, "word " * 20), call(api, 0)),
    "tagged call": lambda api: _repeated(text(api, "word "), text(api, "<tool_call>")),
    "calls": lambda api: (call(api, number) for number in itertools.count()),
    "signatures": lambda api: (signature(api, number, "s" * 50_000) for number in itertools.count()),
    "empty events": lambda api: _repeated(sse({"type": "ping", "padding": "p" * 4000})),
    "comments": lambda api: _repeated(f": {'p' * 4000}\n\n"),
    "one line": lambda api: _repeated("x", "data: "),
    "one document": lambda api: _repeated(f'"{"x" * 4000}",\n', '{"choices": [\n'),
}


class Server:
    """Answers each POST with the pieces of `body()`, until the client closes or `max_bytes` have been sent."""

    def __init__(self, body, max_bytes, status=200):
        self.requests = self.sent = 0
        self._body, self._max_bytes, self._status = body, max_bytes, status

    async def __aenter__(self):
        self._tasks = []
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._tasks.append(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError, EOFError, OSError), contextlib.closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"POST"):
                return
            await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
            self.requests += 1
            writer.write(b"HTTP/1.1 %d X\r\nconnection: close\r\n\r\n" % self._status)
            for piece in self._body():
                if self.sent > self._max_bytes:
                    return
                self.sent += len(data := piece.encode())
                writer.write(data)
                await writer.drain()
                await asyncio.sleep(0)
