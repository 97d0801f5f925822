"""Fuzzes the parsers of providers' response streams.

The scripted model encodes a random reply, so the expected result is known without the parser. A harmless change to the
stream must give exactly that reply, and a change that loses content must give an error. Arbitrary damage has no single
right result, so there the tests check only that the reply can be stored, or that the error can be reported.
"""

import json
from dataclasses import dataclass

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError, classify, explain
from agentkernel_server.testing import Call, Reply, Request
from agentkernel_server.testing._apis import APIS
from agentkernel_server.testing._apis.answer import Answer, Mark
from tests.providers.streams import CASES, DONE, PROTOCOLS, Sink, outcome, pieces, read, sse
from tests.system.fuzz.fuzzing import damaged, fuzz, json_values, places_in

STREAMS = [
    (case["protocol"], reply["body"].encode()) for case in CASES for reply in case["replies"] if reply["status"] == 200
]
INSERTIONS = [b"\n", b"\r", b"\n\n", b"data:", b"event: error\n", b"[DONE]", b'"', b"\\ud83d", b"\xff", b"[" * 2000]
INSERTIONS += [b"9" * 5000, b"NaN", b"<think>", b"<tool_call>", b"\xef\xbb\xbf"]
KEY = "sk-never-shown-0123456789"

# Fragments that mean something to SSE, JSON or UTF-8. There is no "<", since the parser reads tags such as <think>.
FRAGMENTS = ["a", " ", "\n", "\r\n", "\n\ndata: ", "[DONE]", '"', "\\", "}", "é", "查询", "🙂", "\u2028", "\0"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=4).map(lambda fragments: "".join(["x", *fragments]))
tool_inputs = st.dictionaries(texts, texts | st.integers(-9, 9), max_size=2)
replies = st.builds(
    Reply,
    text=st.lists(texts, min_size=1, max_size=4),
    thinking=st.lists(texts, max_size=2),
    calls=st.lists(st.builds(Call, st.sampled_from(["look", "pay"]), tool_inputs), max_size=2),
    input_tokens=st.integers(1, 999),
    output_tokens=st.integers(1, 999),
)
on_every_api = pytest.mark.parametrize("protocol", PROTOCOLS)


@dataclass
class EncodedReply:
    events: list[bytes]
    delta_indexes: list[int]
    """The events that carry a delta."""
    ending_index: int
    """The first of the events that end the reply."""


def encode(protocol, reply):
    body = {"stream_options": {"include_usage": True}}
    request = Request(protocol, path="", headers={}, raw=b"", body=body, model="m", system="", tools=[], turns=[])
    encoded = EncodedReply([], [], 0)
    for item in APIS[protocol].stream(Answer(reply, request)):
        if item is Mark.DELTA:
            encoded.delta_indexes.append(len(encoded.events))
        elif item is Mark.ENDING:
            encoded.ending_index = len(encoded.events)
        else:
            encoded.events.append(item)
    return encoded


def split_at_random(data, body):
    return pieces(body, data.draw(st.lists(st.integers(0, len(body)), max_size=10)))


def check_content(result, reply):
    expected = {
        "text": "".join(reply.text),
        "thinking": "".join(reply.thinking),
        "calls": [(call.name, call.input) for call in reply.calls],
        "stop": "tool_use" if reply.calls else "end_turn",
    }
    assert {name: result.get(name) for name in expected} == expected, result


def check_retryable_failure(protocol, reads, reply):
    """The attempt fails, and the deltas that were sent before the failure are a prefix of the real reply."""
    sink = Sink()
    with pytest.raises(AttemptError) as failure:
        read(protocol, reads, sink=sink)
    assert failure.value.kind == "transient"
    assert "".join(reply.text).startswith(sink.joined("text"))
    assert "".join(reply.thinking).startswith(sink.joined("thinking"))
    check_reportable(failure.value)


def check_reportable(failure):
    error = explain(failure, ProviderConfig(api_key=KEY), ())
    assert KEY not in error.message
    assert len(orjson.dumps(error.payload())) < 4000


def check_storable_or_reportable(protocol, body, tagged):
    sink = Sink()
    try:
        reply = read(protocol, [body], tagged=tagged, sink=sink)
    except AttemptError as failure:
        check_reportable(failure)
    else:
        orjson.dumps([reply.content, reply.replay, reply.usage.wire(), reply.stop_reason])
        assert all(isinstance(part[name], str) for part in reply.content for name in part if name != "input")
        assert all(isinstance(part["input"], dict) for part in reply.content if part["type"] == "tool_use")
    orjson.dumps(sink.deltas)


@on_every_api
@fuzz(60)
@given(replies, st.data())
def test_line_endings_keep_alives_and_read_boundaries_do_not_change_the_reply(protocol, reply, data):
    keep_alive = data.draw(st.sampled_from([b"", b"\n" if protocol == "ollama" else b": keep-alive\n\n"]))
    line_ending = data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"]))
    events = [(event + keep_alive).replace(b"\n", line_ending) for event in encode(protocol, reply).events]
    events[0] = data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"])) + events[0]

    for reads in (events, split_at_random(data, b"".join(events))):
        result = outcome(protocol, reads)
        check_content(result, reply)
        assert result["usage"] == (reply.input_tokens, reply.output_tokens, 0)


@on_every_api
@fuzz(40)
@given(replies, st.data())
def test_a_stream_that_is_cut_before_its_ending_is_a_retryable_failure(protocol, reply, data):
    encoded = encode(protocol, reply)
    content = encoded.events[: encoded.ending_index]
    between_events = content[: data.draw(st.integers(0, len(content)))]
    body = b"".join(content)
    # A body that is cut inside its first field name cannot be told from a web page, which is not retried.
    at_any_byte = body[: data.draw(st.integers(len(content[0]), len(body)))]

    for reads in (content, between_events, split_at_random(data, at_any_byte)):
        check_retryable_failure(protocol, reads, reply)


@on_every_api
@fuzz(40)
@given(replies, st.data())
def test_a_truncated_delta_fails_the_attempt_although_the_stream_ends_normally(protocol, reply, data):
    encoded = encode(protocol, reply)
    index = data.draw(st.sampled_from(encoded.delta_indexes))
    event = encoded.events[index]
    closing_brace = event.rindex(b"}")
    cut = data.draw(st.integers(event.index(b"{") + 1, closing_brace))
    encoded.events[index] = event[:cut] + event[closing_brace + 1 :]

    check_retryable_failure(protocol, split_at_random(data, b"".join(encoded.events)), reply)


@on_every_api
@fuzz(20)
@given(replies, st.data())
def test_an_error_event_fails_the_attempt_although_the_stream_ends_normally(protocol, reply, data):
    encoded = encode(protocol, reply)
    error = orjson.dumps(APIS[protocol].error(500, "The server had an error."))
    event = error + b"\n" if protocol == "ollama" else b"data: %b\n\n" % error
    encoded.events.insert(data.draw(st.integers(0, encoded.ending_index)), event)

    check_retryable_failure(protocol, split_at_random(data, b"".join(encoded.events)), reply)


@on_every_api
@fuzz(10)
@given(replies)
def test_a_stream_of_another_api_is_not_taken_for_a_reply(protocol, reply):
    for other in set(PROTOCOLS) - {protocol}:
        assert "failure" in outcome(protocol, encode(other, reply).events), other


@fuzz(600)
@given(st.sampled_from(STREAMS), st.booleans(), st.data())
def test_a_damaged_stream_has_the_same_result_however_it_is_split(stream, tagged, data):
    protocol, original = stream
    body = data.draw(damaged(st.just(original), INSERTIONS))
    check_storable_or_reportable(protocol, body, tagged)
    cuts = data.draw(st.lists(st.integers(0, len(body)), max_size=10))
    assert outcome(protocol, pieces(body, cuts), tagged=tagged) == outcome(protocol, [body], tagged=tagged)


@fuzz(600)
@given(st.sampled_from(STREAMS), st.booleans(), st.data())
def test_wrong_missing_repeated_or_reordered_events_do_not_crash_the_parser(stream, tagged, data):
    protocol, body = stream
    lines = [line.removeprefix(b"data:").strip() for line in body.splitlines()]
    lines = [line for line in lines if line.startswith(b"{") and line.endswith(b"}")] or [b'{"error":{}}']
    events = list(map(json.loads, data.draw(st.just(lines) | st.lists(st.sampled_from(lines), min_size=1))))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places_in(events))), max_size=3)):
        holder[key] = data.draw(json_values)
    check_storable_or_reportable(protocol, (sse(*events) + DONE).encode(), tagged)


@fuzz(100)
@given(st.sampled_from(PROTOCOLS), st.sampled_from(STREAMS))
def test_a_stream_of_any_api_does_not_crash_the_parser_of_another(protocol, stream):
    check_storable_or_reportable(protocol, stream[1], False)


@fuzz(200)
@given(json_values, st.text(max_size=20), st.integers(0, 2000), st.sampled_from([200, 307, 400, 401, 429, 500]))
def test_any_error_body_is_reported_without_the_key(extra, delay, padding, status):
    body = {"error": {"message": f"{'x' * padding}{KEY}", "code": extra, "metadata": extra}}
    check_reportable(classify(body, status, {"retry-after": delay}))
