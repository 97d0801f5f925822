"""Fuzzes two kinds of connection: an end user's, and one that takes its frames in batches."""

import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from agentkernel_protocol.users import USER_COMMANDS
from tests.gateway.access.guard import bearer, new_token
from tests.harness import Kernel
from tests.system.fuzz.fuzzing import fuzz
from tests.system.fuzz.test_frames import SENT, answer_to, frames_of

SECRET = "only for the backend"
# Around the limits of a WebSocket header's three forms, and of a batch.
SIZES = [1, 100, 8000, 16_000, 16_300, 32_500, 33_000, 200_000]


def call(socket, command, session_id=None, /, **payload):
    answer = answer_to(socket, json.dumps({"command": command, "session_id": session_id, "payload": payload}))
    assert answer["success"], answer
    return answer["payload"]


def opened(kernel, token, **headers):
    headers |= bearer(token)["additional_headers"]
    return connect(kernel.url, proxy=None, max_size=None, ping_interval=None, additional_headers=headers)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """It has no provider, and no token is an operator's, so no generated address is ever called."""
    kernel = Kernel(tmp_path_factory.mktemp("fuzzed")).launch()
    try:
        yield kernel
    finally:
        assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture(scope="module")
def backend(kernel):
    with opened(kernel, new_token(kernel, tenant="fuzzed"), **{"AgentKernel-Batch": "1"}) as socket:
        socket.recv()
        call(socket, "agent.put", name="helper", system_prompt=SECRET)
        call(socket, "session.message.insert", "b", role="user", content=SECRET)
        for size in SIZES:
            call(socket, "session.message.insert", f"size-{size}", role="user", content="x" * size)
        yield socket


@pytest.fixture(scope="module")
def user_token(backend):
    call(backend, "session.update", "a", agent="helper", account="u", metadata={"note": SECRET})
    return call(backend, "token.issue", session_id="a", agent="helper", account="u", ttl_seconds=86_400)["token"]


@pytest.fixture(scope="module")
def user(kernel, user_token):
    with opened(kernel, user_token) as socket:
        socket.recv()
        yield socket


@pytest.fixture(scope="module")
def http(kernel):
    with httpx.Client(base_url=kernel.http_url, timeout=60, trust_env=False) as http:
        yield http


@fuzz(100)
@given((st.sampled_from(sorted(USER_COMMANDS)) | st.sampled_from(SENT)).flatmap(frames_of))
def test_an_end_user_gets_only_the_open_commands_and_nothing_of_the_backends(backend, user, frame):
    answer = answer_to(user, json.dumps(frame))
    assert SECRET not in json.dumps(answer)
    if answer["success"]:
        assert frame["command"] in USER_COMMANDS
        # To unsubscribe reads nothing, and its response repeats the id.
        assert answer["payload"].get("session_id", "") in ("", "a") or frame["command"] == "events.unsubscribe"
    assert [each["text"] for each in call(backend, "session.messages", "b")["messages"]] == [SECRET]


@fuzz(50)
@given(st.data())
def test_a_damaged_user_token_is_refused(http, user_token, data):
    start = data.draw(st.integers(0, len(user_token)))
    middle = data.draw(st.sampled_from([b"", b"A", b"_", b"=", b"%00", b"\xff", b"a b", b"A" * 4000]))
    token = user_token[:start].encode() + middle + user_token[start + data.draw(st.integers(0, 3)) :].encode()
    headers = {b"Authorization": (b"Bearer " + token).strip()}
    response = http.post("/v1/commands/session.messages", json={"session_id": "a"}, headers=headers)
    assert (response.status_code == 401) == (token != user_token.encode())


@fuzz(40)
@given(st.lists(st.sampled_from(SIZES), min_size=2, max_size=12))
def test_batches_hold_each_frame_once_and_stay_small(backend, sizes):
    for number, size in enumerate(sizes):
        backend.send(json.dumps({"command": "session.messages", "request_id": number, "session_id": f"size-{size}"}))
    frames = []
    while len(frames) < len(sizes):
        message = json.loads(text := backend.recv(60))
        assert isinstance(message, dict) or len(text) < 33 * 1024
        frames += message if isinstance(message, list) else [message]
    texts = sorted((int(each["request_id"]), each["payload"]["messages"][0]["text"]) for each in frames)
    assert texts == [(number, "x" * size) for number, size in enumerate(sizes)]
