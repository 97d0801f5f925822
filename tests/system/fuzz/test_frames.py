"""Every frame from a client gets exactly one response, never an `internal` error, and the kernel keeps serving."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.frames import Failure, ResponseFrame
from agentkernel_server.commands import validation
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from tests.gateway.access.guard import bearer, new_token
from tests.harness import Kernel
from tests.harness.client import check_event
from tests.system.fuzz.fuzzing import damaged, fuzz, json_values

SENT = [name for name in COMMANDS if name not in ("provider.update", "provider.models")]
FRAMES = [
    b'{"command":"session.message.insert","session_id":7,"payload":{"role":"user","content":"\\ud83d\\udce6\xc3\xa9"}}',
    b'{"command":"tool.register","request_id":"r","payload":{"tool_name":"t","schema":{"type":"object"}}}',
    b'{"command":"events.subscribe","request_id":1,"payload":{"cursors":{"7":0},"session_ids":["a",2]}}',
]
INSERTIONS = [
    b'"',
    b"\\",
    b"\\ud800",
    b"\xed\xa0\x80",
    b"\xef\xbb\xbf",
    b"\xff",
    b"[" * 2000,
    b"9" * 400,
    b"NaN",
    b"\0",
]
PLAUSIBLE = {
    "string": st.sampled_from(["a", "b", "*", "%_\\", "../a"]),
    "integer": st.sampled_from([0, 1, 2, 99, 2**31, 2**53 - 1, 2**63 - 1]),
    "number": st.sampled_from([0, 0.5, 100]),
    "boolean": st.booleans(),
    "null": st.none(),
}


def plausible(schema, root):
    """Generates values that usually fit the schema, so that a command passes validation, and sometimes any JSON."""
    if "$ref" in schema:
        return plausible(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        fitting = st.one_of([plausible(each, root) for each in schema["anyOf"]])
    elif "enum" in schema:
        fitting = st.sampled_from(schema["enum"])
    elif "properties" in schema:
        fields = {name: plausible(each, root) for name, each in schema["properties"].items()}
        required = {name: fields.pop(name) for name in schema.get("required", ())}
        fitting = st.fixed_dictionaries(required, optional=fields)
    elif schema.get("type") == "array":
        fitting = st.lists(plausible(schema.get("items", {}), root), max_size=3)
    elif schema.get("type") == "object":
        fitting = st.dictionaries(st.sampled_from(["a", "type", "pattern", "", '"\0']), json_values, max_size=2)
    else:
        fitting = PLAUSIBLE.get(schema.get("type"), json_values)
    return st.integers(0, 9).flatmap(lambda draw: json_values if draw == 5 else fitting)


@functools.cache
def frames_of(name):
    schema = COMMANDS[name].params.model_json_schema()
    schema.get("properties", {}).pop("wait_ms", None)  # The answer could take a minute.
    fields = {
        "command": st.just(name),
        "request_id": st.just("fuzzed"),
        "session_id": st.sampled_from(["a", "a", "b", 7, None, "../\ud800"]),
        "payload": plausible(schema, schema),
    }
    return st.fixed_dictionaries(fields)


@pytest.fixture(scope="module")
def socket(tmp_path_factory):
    """A connection to a kernel that has no provider. It is no operator's, so no generated address is ever called."""
    kernel = Kernel(tmp_path_factory.mktemp("fuzzed")).launch()
    try:
        # Pings would draw from `random` in another thread, which Hypothesis takes for a flaky strategy.
        token = bearer(new_token(kernel, tenant="fuzzed"))
        with connect(kernel.url, proxy=None, max_size=None, ping_interval=None, **token) as socket:
            socket.recv()
            yield socket
    finally:
        assert kernel.end() == 0
    kernel.check_log()


def answer_to(socket, data):
    socket.send(data)
    while (frame := json.loads(socket.recv(60)))["type"] == "event":
        check_event(frame)
    ResponseFrame.model_validate(frame, strict=True)
    if not frame["success"]:
        assert Failure.model_validate(frame["payload"], strict=True).code not in ("internal", "storage_error")
    return frame


@fuzz(300)
@given(damaged(st.sampled_from(FRAMES), INSERTIONS))
def test_damaged_bytes_get_exactly_one_answer(socket, data):
    answer_to(socket, data)
    assert answer_to(socket, b'{"command":"system.stats","request_id":"next"}')["request_id"] == "next"


@fuzz(400)
@given(st.sampled_from(SENT).flatmap(frames_of))
def test_any_payload_gets_an_answer_that_fits_the_protocol(socket, frame):
    answer = answer_to(socket, json.dumps(frame))
    assert answer["request_id"] == "fuzzed"
    if answer["success"]:
        COMMANDS[frame["command"]].result.model_validate(answer["payload"], strict=True)


@fuzz(100)
@given(frames_of("provider.update"))
def test_a_provider_update_is_read_or_refused_as_invalid(frame):
    try:
        params, _ = validation.params_of(COMMANDS["provider.update"], frames.decode(json.dumps(frame).encode()))
    except KernelError as error:
        assert error.code == "invalid_request"
    else:
        params.model_dump_json()


@fuzz(300)
@given(st.lists(st.sampled_from(["\\\\", "\\ud83d", "\\uDCE6", "\\uD800", "\\u0041", "ud83d", '\\"', "é"]), max_size=8))
def test_only_lone_surrogates_are_replaced(pieces):
    text = f'{{"a":"{"".join(pieces)}"}}'
    expected = json.loads(text)["a"].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert frames.decode(text.encode()) == {"a": expected}
