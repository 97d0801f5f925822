"""A scripted reply prepared for one request, and the helpers that the four APIs use to stream it."""

import base64
import enum
import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from agentkernel_server.testing._apis.validation import ParsedRequest
from agentkernel_server.testing._types import Call, Gate, Json, Reply, Request, Usage

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MEDIA = 1000
_ARGUMENT_PIECE = 8
_MAX_ARGUMENT_PIECES = 64
_WORD = re.compile(r"\S+\s*|\s+")


class Mark(enum.Enum):
    DELTA = enum.auto()
    """A delta comes next. `Reply.delay` is applied here."""
    ENDING = enum.auto()
    """Only the closing events follow. `Reply.cut` drops the connection here."""


Stream = Iterator[bytes | Gate | Mark]


class Answer:
    def __init__(self, reply: Reply, request: Request, parsed: ParsedRequest | None = None) -> None:
        self.digest = parsed.digest if parsed else None
        self.paused_searches = parsed.paused_searches if parsed else []
        self.searches = reply.searches
        self.refusal = reply.refusal
        self.commentary = reply.commentary
        self.model = request.model
        self.request_body = request.body
        self.text_deltas = _deltas(reply.text)
        self.thinking_deltas = _deltas(reply.thinking)
        self.text = _joined(self.text_deltas)
        self.thinking = _joined(self.thinking_deltas)
        self.calls = [(call.name, _arguments(call)) for call in reply.calls]
        self.stop_reason = reply.stop_reason or ("tool_use" if reply.calls else "end_turn")
        written = len(self.text) + len(self.thinking) + sum(len(name) + len(text) for name, text in self.calls)
        written += len(self.refusal) + len(self.commentary)
        self.usage = _usage(reply, request, written, len(self.thinking))


def _usage(reply: Reply, request: Request, written: int, thought: int) -> Usage | None:
    """Returns the counts that this API reports. `written` and `thought` are in characters."""
    body = request.body
    is_unasked = body.get("stream") and not (body.get("stream_options") or {}).get("include_usage")
    if not reply.report_usage or (request.api == "openai" and is_unasked):
        return None
    given, output, reasoning = reply.input_tokens, reply.output_tokens, reply.reasoning_tokens
    if given is None:
        given = max(estimate_input(request), reply.cache_read_tokens + reply.cache_write_tokens)
    if output is None:
        output = max(_tokens(written), reasoning or 0)
    if request.api == "ollama":
        return Usage(given, output)
    if reasoning is None:
        reasoning = 0 if request.api == "claude" else min(_tokens(thought), output)
    return Usage(given, output, reply.cache_read_tokens, reply.cache_write_tokens, reasoning)


def estimate_input(request: Request) -> int:
    characters = len(request.text)
    characters += sum(len(call.name) + len(_arguments(call)) for turn in request.turns for call in turn.calls)
    if request.tools:
        characters += len(encode(request.body["tools"]).decode())
    return _tokens(characters) + _TOKENS_PER_MEDIA * sum(len(turn.media) for turn in request.turns)


def paced(deltas: Sequence[str | Gate], frame: Callable[[str], bytes]) -> Stream:
    for delta in deltas:
        if isinstance(delta, Gate):
            yield delta
        else:
            yield Mark.DELTA
            yield frame(delta)


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def split_json(arguments: str) -> list[str]:
    size = max(_ARGUMENT_PIECE, len(arguments) // _MAX_ARGUMENT_PIECES)
    return [arguments[start : start + size] for start in range(0, len(arguments), size)]


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # A script may hold half a surrogate pair, or a huge integer.
        return json.dumps(value, separators=(",", ":")).encode()


def as_bytes(content: bytes | str) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="surrogatepass")


def named_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def sign(api: str, model: str, text: str) -> str:
    """Signs thinking text with no secret and no state, so any instance of the server can verify the signature."""
    return base64.b64encode(hashlib.sha256(encode([api, model, text])).digest()).decode()


def _deltas(content: str | Sequence[str | Gate]) -> Sequence[str | Gate]:
    return split_words(content) if isinstance(content, str) else content


def _joined(deltas: Sequence[str | Gate]) -> str:
    text = "".join(delta for delta in deltas if isinstance(delta, str))
    # Joins a surrogate pair that was split between deltas, as a client must before it sends the text back.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _arguments(call: Call) -> str:
    return call.input if isinstance(call.input, str) else encode(call.input).decode()


def _tokens(characters: int) -> int:
    return -(-characters // _CHARACTERS_PER_TOKEN)
