"""Builds response bodies, and parses them with no socket."""

import itertools
import json
from pathlib import Path

from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.response.reply_builder import ReplyBuilder

PROTOCOLS = list(APIS)
CASES = json.loads((Path(__file__).parent / "cases.json").read_text(encoding="utf-8"))
DONE = "data: [DONE]\n\n"


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat(*deltas, finish="stop"):
    """A string is a delta of text."""
    chunks = (chunk(**({"content": delta} if isinstance(delta, str) else delta)) for delta in deltas)
    return sse(*chunks, chunk(finish)) + DONE


def call(arguments=None, name=None, **fields):
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    return {"tool_calls": [{**fields, "function": function}]}


def block(index, opening, *deltas):
    """The events of one of Anthropic's content blocks."""
    return [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text_block(index, text):
    return block(index, {"type": "text", "text": ""}, {"type": "text_delta", "text": text})


def claude(*events, stop="end_turn"):
    return sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}},
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )


def responses(*events, status="completed", **response):
    return sse(*events, {"type": f"response.{status}", "response": {"status": status, "output": [], **response}})


def item(state, index=0, **fields):
    return {"type": f"response.output_item.{state}", "output_index": index, "item": fields}


def lines(*objects):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in objects)


def pieces(body, cuts):
    places = sorted({0, len(body), *(cut for cut in cuts if cut < len(body))})
    return [body[start:end] for start, end in itertools.pairwise(places)]


class Sink:
    def __init__(self):
        self.deltas = []
        self.retries = []

    def text(self, delta):
        self.deltas.append(("text", delta))

    def thinking(self, delta):
        self.deltas.append(("thinking", delta))

    def tool_input(self, call_id, tool_name, delta):
        self.deltas.append(("input", delta))

    async def reserve(self, config, input_tokens, max_tokens):
        pass

    async def sending(self, attempt, estimate):
        pass

    def ended(self, attempt):
        pass

    async def retrying(self, retry):
        self.retries.append(retry)

    async def correcting(self, model):
        self.deltas.clear()

    def joined(self, kind):
        return "".join(delta for sent, delta in self.deltas if sent == kind)


def read(protocol, reads, *, tagged=False, sink=None):
    """Returns the reply. Raises AttemptError."""
    builder = ReplyBuilder(ProviderConfig(protocol=protocol), (), sink or Sink(), tagged=tagged)
    builder.limit.allow_request(None, 0)
    reader = APIS[protocol].reader(builder)
    for data in [reads.encode()] if isinstance(reads, str) else reads:
        if not reader.ended:
            reader.feed(data)
    reader.close()
    return builder.finish()


def outcome(protocol, reads, *, tagged=False):
    """Returns a stream's result without the kernel's random ids. Broken calls have the input None."""
    sink = Sink()
    try:
        reply = read(protocol, reads, tagged=tagged, sink=sink)
    except AttemptError as failure:
        return {"failure": failure.kind, "deltas": sink.deltas}
    for kind in ("text", "thinking"):
        assert "".join(part[kind] for part in reply.content if part["type"] == kind) == sink.joined(kind)
    assert all(delta.encode() for _, delta in sink.deltas)
    calls = [part for part in reply.content if part["type"] == "tool_use"]
    return {
        "text": sink.joined("text"),
        "thinking": sink.joined("thinking"),
        "calls": [(part["name"], None if part["id"] in reply.broken_calls else part["input"]) for part in calls],
        "ids": [reply.replay.get("ids", {}).get(part["id"]) for part in calls],
        "urls": {each["url"] for part in reply.content for each in part.get("citations", ()) if "url" in each},
        "stop": reply.stop_reason,
        "usage": (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens),
        "replay": {name: value for name, value in reply.replay.items() if name not in ("ids", "source")},
        "deltas": sink.deltas,
    }
