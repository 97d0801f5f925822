"""A very cheap model server. It parses no JSON, follows the last prompt, and records the time of each write.

`GET /records` returns the record of each prompt, and clears the records.
"""

import asyncio
import itertools
import re
import time
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

import orjson
import uvloop

from benchmarks.workload import MARKER, MODEL, TOOL_RESULT, WAIT_TOOL, Json, delta, tool_definitions

_PROMPT = re.compile(MARKER.encode() + rb" (\w+) (\d+) (\d+) ([01]) (\d+) (\d+) \.")
_LENGTH = re.compile(rb"content-length: *(\d+)")
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_LISTING = {"data": [{"id": MODEL, "context_length": 100_000_000}]}
_FIRST_TOOL = tool_definitions(1)[0]["name"]
_GOLDEN_RATIO = 0.6180339887


@dataclass(slots=True)
class Record:
    """Times are of the monotonic clock, which all processes share."""

    prompt: str
    arrived: float
    messages: int
    tools: int
    results: int
    """How many results of the tool follow the prompt."""
    through_sdk: bool
    written: list[float] = field(default_factory=list)


_records: deque[Record] = deque(maxlen=4096)
_paced_streams = itertools.count()
_call_numbers = itertools.count()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _chat_event(change: Json, finish: str | None = None, **extra: object) -> bytes:
    head = {"id": "chatcmpl-0123456789", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    choice = {"index": 0, "delta": change, "logprobs": None, "finish_reason": finish}
    return _chunk(b"data: %b\n\n" % orjson.dumps({**head, "choices": [choice], **extra}))


def _claude_event(kind: str, **fields: object) -> bytes:
    return _chunk(b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields})))


@lru_cache
def _deltas(count: int, claude: bool) -> list[bytes]:
    texts = map(delta, range(count))
    if claude:
        return [_claude_event("content_block_delta", index=0, delta={"type": "text_delta", "text": t}) for t in texts]
    return [_chat_event({"content": text}) for text in texts]


def _chat_end(reason: str, input_tokens: int, count: int) -> bytes:
    usage = {"prompt_tokens": input_tokens, "completion_tokens": count, "total_tokens": input_tokens + count}
    return _chat_event({}, reason) + _chat_event({}, choices=[], usage=usage) + _chunk(b"data: [DONE]\n\n")


def _chat_ends(count: int, input_tokens: int) -> tuple[bytes, bytes]:
    return _chat_event({"role": "assistant", "content": ""}), _chat_end("stop", input_tokens, count)


def _tool_calls(name: str, count: int, input_tokens: int) -> bytes:
    """Each call has other arguments, since the kernel ends a run that repeats a call."""
    calls = []
    for index, number in zip(range(count), _call_numbers, strict=False):
        arguments = f'{{"customer": "customer {number}", "query": "late", "limit": 5}}' if name != WAIT_TOOL else "{}"
        function = {"name": name, "arguments": arguments}
        calls.append({"index": index, "id": f"call_{number}", "type": "function", "function": function})
    start = _chat_event({"role": "assistant", "content": None, "tool_calls": calls})
    return _STREAM_HEAD + start + _chat_end("tool_calls", input_tokens, 20 * count) + _chunk(b"")


def _claude_ends(count: int, input_tokens: int) -> tuple[bytes, bytes]:
    message = {"id": "msg_1", "role": "assistant", "model": MODEL, "usage": {"input_tokens": input_tokens}}
    return (
        _claude_event("message_start", message=message)
        + _claude_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        _claude_event("content_block_stop", index=0)
        + _claude_event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": count})
        + _claude_event("message_stop"),
    )


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if (head_end := self._buffer.find(b"\r\n\r\n")) < 0:
            return
        head = bytes(self._buffer[:head_end]).lower()
        end = head_end + 4 + (int(length[1]) if (length := _LENGTH.search(head)) else 0)
        if len(self._buffer) < end:
            return
        body = bytes(self._buffer[head_end + 4 : end])
        del self._buffer[:end]
        if head.startswith(b"post"):
            self._reply(head, body)
        elif head.startswith(b"get /records"):
            self._answer(list(_records))
            _records.clear()
        else:
            self._answer(_LISTING)

    def _answer(self, value: object, status: bytes = b"200 OK") -> None:
        body = orjson.dumps(value)
        head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % (status, len(body))
        self._transport.write(head + body)

    def _reply(self, head: bytes, body: bytes) -> None:
        if not (asked := _PROMPT.match(body, body.rfind(MARKER.encode()))):
            self._answer({"error": {"message": "The request holds no prompt for the mock."}}, b"400 Bad Request")
            return
        count, rate, claude = int(asked[2]), int(asked[3]), b"/messages" in head
        sizes = body.count(b'"role"'), body.count(b'"parameters"'), body.count(TOOL_RESULT.encode(), asked.end())
        record = Record(asked[0].decode(), time.monotonic(), *sizes, through_sdk=b"x-stainless" in head)
        _records.append(record)
        steps, calls = int(asked[5]), int(asked[6])
        # Any result counts here, so that a tool that fails ends the run, and then fails the check of the record.
        is_step = steps and body.count(b'"tool_call_id"', asked.end()) < steps * calls
        if is_step or not count:
            self._transport.write(_tool_calls(_FIRST_TOOL if is_step else WAIT_TOOL, calls, len(body) // 4))
            return
        start, end = (_claude_ends if claude else _chat_ends)(count, len(body) // 4)
        start, end, deltas = _STREAM_HEAD + start, end + _chunk(b""), _deltas(count, claude)
        if not rate:
            whole = b"".join((start, *deltas, end))
            record.written = [time.monotonic()] * count
            self._transport.write(whole)
            return
        self._transport.write(start)
        # Streams in lockstep share wake-ups and writes, so the prompt decides the phase, not the arrival time.
        period, now = 1 / rate, time.monotonic()
        phase = 0 if asked[4] == b"1" else next(_paced_streams) * _GOLDEN_RATIO % 1 * period
        self._pace(record, deltas, end, now + (phase - now) % period, period)

    def _pace(self, record: Record, deltas: list[bytes], end: bytes, due: float, period: float) -> None:
        def write() -> None:
            if self._transport.is_closing():
                return
            data = deltas[len(record.written)]
            record.written.append(time.monotonic())
            if len(record.written) == len(deltas):
                self._transport.write(data + end)
            else:
                self._transport.write(data)
                self._pace(record, deltas, end, due + period, period)

        asyncio.get_running_loop().call_later(due - time.monotonic(), write)


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
