"""More streams of the kinds that cases.json samples, and what holds of every stream."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentkernel_server.providers.errors import AttemptError
from tests.providers.streams import (
    CASES,
    DONE,
    PROTOCOLS,
    block,
    call,
    chat,
    chunk,
    claude,
    item,
    lines,
    outcome,
    pieces,
    read,
    responses,
    sse,
    text_block,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
A, B = ("f", {"a": 1}), ("f", {"a": 2})
ONE, TWO = '{"a":1}', '{"a":2}'
HI = chat("Hi")
USE = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
FUNCTION = {"type": "function_call", "id": "fc", "call_id": "c", "name": "f"}
SAID = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}
TEXT = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
END = {"message": {"content": ""}, "done": True}

CHAT = {
    "CRLF": (HI.replace("\n", "\r\n"), {"text": "Hi"}),
    "CR alone": (HI.replace("\n", "\r"), {"text": "Hi"}),
    "one newline between events": (HI.replace("\n\n", "\n"), {"text": "Hi"}),
    "a byte order mark": ("\ufeff" + HI, {"text": "Hi"}),
    "no newline at the end": (sse(chunk(content="Hi")) + "data: [DONE]", {"text": "Hi"}),
    "an event on several lines": ('data: {"choices":\ndata: [{"delta":{"content":"Hi"}}]}\n\n' + DONE, {"text": "Hi"}),
    "a keep-alive that is not JSON": ("data: ping\n\nid: 7\n\nevent: ping\ndata: {}\n\n" + HI, {"text": "Hi"}),
    "a finish reason and no DONE": (sse(chunk("stop", content="Hi")), {"text": "Hi", "stop": "end_turn"}),
    "a cut usage chunk after the finish": (sse(chunk("stop", content="Hi")) + 'data: {"usa', {"text": "Hi"}),
    "text after DONE": (HI + sse(chunk(content="more")), {"text": "Hi"}),
    "nulls everywhere": (
        sse({"choices": None, "usage": None, "error": None}, {"choices": [{"delta": None}]})
        + chat({"content": "Hi", "tool_calls": None, "reasoning_content": None}),
        {"text": "Hi", "replay": {}},
    ),
    "a spread-out JSON answer with calls": (
        json.dumps({"choices": [{"message": {"tool_calls": [*call(ONE, "f")["tool_calls"]] * 2}}]}, indent=2),
        {"calls": [A, A], "stop": "tool_use"},
    ),
    "usage inside the choice": (
        sse({"choices": [{"delta": {"content": "Hi"}, "usage": {"prompt_tokens": 9, "completion_tokens": 2}}]}) + DONE,
        {"usage": (9, 2, 0)},
    ),
    "content as a list": (
        chat({"content": [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Hi"}]}),
        {"text": "Hi", "thinking": "Hm"},
    ),
    "a think tag in prose": (chat("Use <think>", " tags</think>"), {"text": "Use <think> tags</think>"}),
    "the start of a think tag and no more": (chat("<thi"), {"text": "<thi"}),
    "thinking that is never closed": (chat("\n<think>Hm </thi", finish="length"), {"thinking": "Hm </thi", "text": ""}),
    "lone surrogates": (chat("a\udc00b\ud83d", "c\ud83d"), {"text": "a\ufffdb\ufffdc\ufffd"}),
    "a pair split in arguments": (
        chat(call('{"a":"\ud83d', "f", id="x"), call('\udce6"}')),
        {"calls": [("f", {"a": "📦"})]},
    ),
    "an escaped lone surrogate in arguments": (chat(call('{"a":"\\ud83d"}', "f")), {"calls": [("f", {"a": "\ufffd"})]}),
    "interleaved calls from index 1": (
        chat(
            call('{"a"', "f", id="x", index=1),
            call('{"a"', "f", id="y", index=2),
            call(":1}", index=1),
            call(":2}", index=2),
        ),
        {"calls": [A, B], "ids": ["x", "y"]},
    ),
    "interleaved calls told apart by id alone": (
        chat(call('{"a"', "f", id="x"), call('{"a"', "f", id="y"), call(":1}", id="x"), call(":2}", id="y")),
        {"calls": [A, B]},
    ),
    "interleaved calls that repeat their names": (
        chat(call('{"a"', "f", id="x"), call('{"a"', "f", id="y"), call(":1}", "f", id="x"), call(":2}", "f", id="y")),
        {"calls": [A, B]},
    ),
    "a negative index": (chat(call({"a": 1}, "f", id="x", index=-1)), {"calls": [A]}),
    "id and name on every delta": (
        chat(*(call(part, "f", id="x", index=0) for part in ('{"a"', ":1}", ""))),
        {"calls": [A]},
    ),
    "a name in pieces": (
        chat(call("", "look", id="x", index=0), call(ONE, "up", index=0)),
        {"calls": [("lookup", A[1])]},
    ),
    "a name after its id": (chat(call(id="x", index=0), call(ONE, "f", index=0)), {"calls": [A]}),
    "an id after its name": (chat(call("", "f", index=0), call(ONE, id="x", index=0)), {"calls": [A], "ids": ["x"]}),
    "a new id on each fragment": (
        chat(call('{"a"', "f", id="x", index=0), call(":1}", id="y", index=0)),
        {"calls": [A]},
    ),
    "calls with neither id nor index": (chat(call(ONE, "f"), call(TWO, "f")), {"calls": [A, B], "ids": [None, None]}),
    "a name repeated after the arguments, with no id": (
        chat(call(ONE, "f", id="x", index=0), call("", "f", index=0)),
        {"calls": [A]},
    ),
    "calls with no ids whose arguments follow their names": (
        chat(call("", "f", index=0), call(ONE, index=0), call("", "f", index=0), call(TWO, index=0)),
        {"calls": [A, B]},
    ),
    "a call repeated whole at its end": (
        chat(call('{"a": ', "f", id="x", index=0), call("1}", index=0), call(ONE, "f", id="x", index=0)),
        {"calls": [A]},
    ),
    "one id for two calls": (
        chat(call(ONE, "f", id="x", index=0), call(TWO, "f", id="x", index=1)),
        {"calls": [A, B], "ids": ["x", None]},
    ),
    "braces before the real arguments": (chat(call("{}", "f", id="x", index=0), call(ONE, index=0)), {"calls": [A]}),
    "no arguments": (chat(call(name="f", id="x"), call("null", "f", id="y")), {"calls": [("f", {}), ("f", {})]}),
    "cut arguments under the label tool_calls": (
        chat(call('{"a":', "f"), finish="tool_calls"),
        {"calls": [("f", None)]},
    ),
    "arguments that are no object": (
        chat(call("[1]", "f", id="x"), call('{"a":NaN}', "f", id="y")),
        {"calls": [("f", None)] * 2},
    ),
    "arguments too deep to store": (chat(call('{"a":' * 300 + "1" + "}" * 300, "f")), {"calls": [("f", None)]}),
    "the limit reached before any arguments": (
        chat(call(ONE, "f", id="x"), call("", "f", id="y"), finish="length"),
        {"calls": [A, ("f", None)], "stop": "max_tokens"},
    ),
    "a filtered reply": (chat("Hi", call(ONE, "f"), finish="content_filter"), {"calls": [], "stop": "refusal"}),
    "empty reasoning": (chat({"reasoning_content": ""}, "Hi"), {"replay": {"reasoning_fields": ["reasoning_content"]}}),
    "the finish reason error": (chat("Hi", finish="error"), {"failure": "transient"}),
    "an error in native_finish_reason": (
        sse({"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}) + DONE,
        {"failure": "transient"},
    ),
    "an error after the finish reason": (sse(chunk("stop"), {"error": "it broke"}), {"failure": "transient"}),
    "an overflow as plain JSON under 200": ('{"error":"Context size has been exceeded."}', {"failure": "overflow"}),
    "an error event with text": ("event: error\ndata: upstream broke\n\n" + DONE, {"failure": "transient"}),
    "a call that the server rejects": (
        sse({"error": {"code": "tool_use_failed", "type": "invalid_request_error", "status_code": 400}}),
        {"failure": "transient"},
    ),
    "a garbled event in the middle": ('data: {"choices":[{"del\n\n' + HI, {"failure": "transient"}),
    "an event of another shape": (sse({"choices": [{"delta": {"content": 5}}]}) + DONE, {"failure": "transient"}),
    "a web page": ("<html>\n<body>Sign in</body></html>", {"failure": "transient"}),
    "opaque data too deep to store": (
        chat({"extra_content": json.loads("[" * 300 + "]" * 300)}),
        {"failure": "transient"},
    ),
    "no body": ("", {"failure": "transient"}),
}
CLAUDE = {
    "no event lines, and an unknown event": (claude({"type": "news"}, *text_block(0, "Hi")), {"text": "Hi"}),
    "the whole input in the block start": (claude(*block(0, USE | {"input": {"a": 1}})), {"calls": [A]}),
    "a block opened before the last is closed": (
        claude(
            *text_block(0, "Hi")[:2],
            *block(1, USE, {"type": "input_json_delta", "partial_json": ONE}),
            *text_block(0, "!")[1:],
        ),
        {"text": "Hi!", "calls": [A]},
    ),
    "cut arguments": (
        claude(*block(0, USE, {"type": "input_json_delta", "partial_json": '{"a'}), stop="max_tokens"),
        {"calls": [("f", None)]},
    ),
    "a refusal": (claude(*block(0, USE), stop="refusal"), {"calls": [], "stop": "refusal"}),
    "failed schema enforcement": (claude(*block(0, USE), stop="schema_enforcement_failed"), {"failure": "transient"}),
    "no stop reason and no message_stop": (sse(*text_block(0, "Hi")), {"failure": "transient"}),
    "DONE in place of an end": (sse(*text_block(0, "Hi")) + DONE, {"failure": "transient"}),
    "a plain JSON answer": (
        json.dumps({"type": "message", "content": [{"type": "text", "text": "Hi"}, USE], "usage": {"input_tokens": 3}}),
        {"text": "Hi", "calls": [("f", {})], "usage": (3, 0, 0)},
    ),
}
RESPONSES = {
    "an empty closing output": (
        responses(item("added", **FUNCTION), item("done", **FUNCTION, arguments=ONE)),
        {"calls": [A], "ids": ["c"]},
    ),
    "only the closing output": (responses(output=[SAID, FUNCTION | {"arguments": ONE}]), {"text": "Hi", "calls": [A]}),
    "a closing output under other ids": (
        responses(item("added", type="message", id="x"), TEXT, output=[SAID]),
        {"text": "Hi"},
    ),
    "a plain JSON answer": (json.dumps({"status": "completed", "error": None, "output": [SAID]}), {"text": "Hi"}),
    "a phase": (
        responses(item("done", **SAID, phase="commentary")),
        {"replay": {"extras": {"0": {"phase": "commentary"}}}},
    ),
    "reasoning with only an id": (responses(item("done", type="reasoning", id="r", summary=[])), {"replay": {}}),
    "a call cut by the limit": (
        responses(item("added", **FUNCTION), status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        {"calls": [("f", None)], "stop": "max_tokens"},
    ),
    "a new reason to be incomplete": (
        responses(TEXT, status="incomplete", incomplete_details={"reason": "steered"}),
        {"text": "Hi", "stop": "steered"},
    ),
    "a failed response": (responses(TEXT, status="failed", error={"code": "server_error"}), {"failure": "transient"}),
    "an error event": (sse({"type": "error", "code": "context_length_exceeded"}), {"failure": "overflow"}),
    "no closing event": (sse(TEXT) + DONE, {"failure": "transient"}),
}
OLLAMA = {
    "raw line separators": (lines({"message": {"content": "a\u2028b"}}, END), {"text": "a\u2028b"}),
    "think tags": (lines({"message": {"content": "<think>Hm</think>\n\nHi"}}, END), {"text": "Hi", "thinking": "Hm"}),
    "no done": (lines({"message": {"content": "Hi"}}), {"failure": "transient"}),
    "a cut last line": (lines({"message": {"content": "Hi"}}, END)[:-5], {"failure": "transient"}),
    "the output limit": (
        lines({"message": {"content": "Hi"}}, END | {"done_reason": "length"}),
        {"stop": "max_tokens"},
    ),
}
STREAMS = {
    f"{protocol}: {name}": (protocol, *case)
    for protocol, cases in {"openai": CHAT, "claude": CLAUDE, "openai_responses": RESPONSES, "ollama": OLLAMA}.items()
    for name, case in cases.items()
}
BODIES = [(protocol, body.encode()) for protocol, body, _ in STREAMS.values()] + [
    (case["protocol"], reply["body"].encode()) for case in CASES for reply in case["replies"] if reply["status"] == 200
]


@pytest.mark.parametrize("name", STREAMS)
def test_an_odd_stream_is_read_as_it_was_meant(name):
    protocol, body, expected = STREAMS[name]
    result = outcome(protocol, body)
    assert {field: result.get(field) for field in expected} == expected


def test_reading_a_byte_at_a_time_changes_no_result():
    for protocol, body in BODIES:
        assert outcome(protocol, pieces(body, range(len(body)))) == outcome(protocol, [body])


@seeded
@given(st.sampled_from(BODIES), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.data())
def test_no_way_of_splitting_a_stream_into_reads_changes_its_result(stream, newline, data):
    protocol, original = stream
    body = original.replace(b"\r\n", b"\n").replace(b"\n", newline)
    cuts = data.draw(st.lists(st.integers(0, len(body)), max_size=40))
    assert outcome(protocol, pieces(body, cuts)) == outcome(protocol, [original])


FRAGMENTS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<", "</", " ", "\n", "a", '"', "\\", "📦"]


@seeded
@given(st.lists(st.sampled_from([*FRAGMENTS, '{"name":"f","arguments":{"a":"</tool_call>"}}']), max_size=12), st.data())
def test_no_way_of_splitting_text_into_deltas_changes_its_tags(fragments, data):
    text = "".join(fragments)
    units = text.encode("utf-16-le")
    cuts = data.draw(st.lists(st.integers(0, len(units) // 2), max_size=20))
    deltas = [piece.decode("utf-16-le", "surrogatepass") for piece in pieces(units, [2 * cut for cut in cuts])]
    split, whole = (outcome("openai", chat(*parts), tagged=True) | {"deltas": None} for parts in (deltas, [text]))
    assert split == whole


def test_a_tagged_call_may_hold_its_own_closing_tag_or_lack_it():
    written = '<tool_call>{"name":"f","arguments":{"a":"\\"</tool_call>"}}</tool_call>\n<tool_call>{"name":"g"}'
    result = outcome("openai", chat(*f"a < b {written}"), tagged=True)
    assert (result["text"], result["calls"]) == ("a < b ", [("f", {"a": '"</tool_call>'}), ("g", {})])


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@settings(seeded, max_examples=1000)
@given(st.sampled_from(BODIES), st.data())
def test_a_stream_with_a_wrong_value_anywhere_gives_a_storable_reply_or_a_failure(stream, data):
    protocol, body = stream
    events = []
    for line in body.splitlines():
        if (text := line.removeprefix(b"data:").strip()).startswith(b"{") and text.endswith(b"}"):
            events.append(json.loads(text))
    for holder, key in data.draw(
        st.lists(st.sampled_from(list(_places(events)) or [([0], 0)]), min_size=1, max_size=2)
    ):
        holder[key] = data.draw(
            st.sampled_from([None, 7, 2**70, True, "", "\ud800", [], [7], ["x"], {}, {"a": "\ud800"}])
        )
    try:
        reply = read(protocol, sse(*events) + DONE)
    except AttemptError:
        return
    orjson.dumps([reply.content, reply.replay])
    assert all(isinstance(part.get(name, ""), str) for part in reply.content for name in part if name != "input")
    assert isinstance(reply.stop_reason, str)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_line_without_end_is_refused_before_it_fills_memory(protocol):
    assert outcome(protocol, (b"x" * (1 << 20) for _ in range(20)))["failure"] == "too_long"
