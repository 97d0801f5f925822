"""Whatever a provider sends comes to a reply that can be stored, or to a failure that can be told."""

import json

import orjson
from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError, classify, explain
from tests.providers.streams import CASES, DONE, PROTOCOLS, Sink, outcome, pieces, read, sse
from tests.system.fuzz.fuzzing import damaged, fuzz, json_values, places_in

STREAMS = [
    (case["protocol"], reply["body"].encode()) for case in CASES for reply in case["replies"] if reply["status"] == 200
]
INSERTIONS = [b"\n", b"\r", b"\n\n", b"data:", b"event: error\n", b"[DONE]", b'"', b"\\ud83d", b"\xff", b"[" * 2000]
INSERTIONS += [b"9" * 5000, b"NaN", b"<think>", b"<tool_call>", b"\xef\xbb\xbf"]
KEY = "sk-never-shown-0123456789"


def check_told(failure):
    error = explain(failure, ProviderConfig(api_key=KEY), ())
    assert KEY not in error.message
    assert len(orjson.dumps(error.payload())) < 4000


def check_read(protocol, body, tagged):
    sink = Sink()
    try:
        reply = read(protocol, [body], tagged=tagged, sink=sink)
    except AttemptError as failure:
        check_told(failure)
    else:
        orjson.dumps([reply.content, reply.replay, reply.usage.wire(), reply.stop_reason])
        assert all(isinstance(part[name], str) for part in reply.content for name in part if name != "input")
        assert all(isinstance(part["input"], dict) for part in reply.content if part["type"] == "tool_use")
    orjson.dumps(sink.deltas)


@fuzz(600)
@given(st.sampled_from(STREAMS), st.booleans(), st.data())
def test_a_damaged_stream_comes_to_the_same_however_it_is_split(stream, tagged, data):
    protocol, original = stream
    body = data.draw(damaged(st.just(original), INSERTIONS))
    check_read(protocol, body, tagged)
    cuts = data.draw(st.lists(st.integers(0, len(body)), max_size=10))
    assert outcome(protocol, pieces(body, cuts), tagged=tagged) == outcome(protocol, [body], tagged=tagged)


@fuzz(600)
@given(st.sampled_from(STREAMS), st.booleans(), st.data())
def test_events_may_be_wrong_missing_repeated_or_out_of_order(stream, tagged, data):
    protocol, body = stream
    texts = [line.removeprefix(b"data:").strip() for line in body.splitlines()]
    texts = [text for text in texts if text.startswith(b"{") and text.endswith(b"}")] or [b'{"error":{}}']
    events = list(map(json.loads, data.draw(st.just(texts) | st.lists(st.sampled_from(texts), min_size=1))))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places_in(events))), max_size=3)):
        holder[key] = data.draw(json_values)
    check_read(protocol, (sse(*events) + DONE).encode(), tagged)


@fuzz(100)
@given(st.sampled_from(PROTOCOLS), st.sampled_from(STREAMS))
def test_a_server_may_answer_in_another_api(protocol, stream):
    check_read(protocol, stream[1], False)


@fuzz(200)
@given(json_values, st.text(max_size=20), st.integers(0, 2000), st.sampled_from([200, 307, 400, 401, 429, 500]))
def test_any_error_body_is_told_without_the_key(extra, delay, padding, status):
    body = {"error": {"message": f"{'x' * padding}{KEY}", "code": extra, "metadata": extra}}
    check_told(classify(body, status, {"retry-after": delay}))
